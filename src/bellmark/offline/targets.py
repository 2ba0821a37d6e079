"""Any policy, as probabilities in the states of a log."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from bellmark.base.errors import ModelError
from bellmark.model.policies.forms import as_policy
from bellmark.model.policies.policy import FallbackPolicy, Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.offline.advice import Advice
from bellmark.offline.estimator import Estimator
from bellmark.offline.model import KEEP, TargetPolicy
from bellmark.offline.regression.policy import RegressionPolicy
from bellmark.states.frames import frame
from bellmark.states.labels import Labels

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, actions and probabilities. An action is a position among the log's, or -1 if unknown."""
_UNKNOWN = object()


def target_of(estimator: Estimator, given: Any) -> TargetPolicy:
    """Where advice is to keep the practice, or a function gives None, this log's is kept."""
    policy, steps, situations = as_policy(given), estimator.steps, estimator.situations
    policy.check_stages(estimator.log.objective)
    asked = np.bincount(steps.state, minlength=steps.states) > 0
    if estimator.coding is not None:
        asked[steps.next_state[steps.goes_on & (steps.next_state >= 0)]] = True
    stages = []
    for stage in range(policy.stages):
        in_stage = situations.stage is None or policy.stages == 1 or situations.stage == stage
        states = np.flatnonzero(asked & in_stage)
        rows, action, share = _ask(estimator, given, states, stage)
        if situations.offered is not None:
            action = np.where(situations.offered[states[rows], action], action, -1)
        places = states[rows], action % (steps.actions + 1)
        stages.append(sparse.csr_array((share, places), (steps.states, steps.actions + 1)))
    return stages if situations.stage is None else [sum(stages[1:], stages[0])]


def states_for(
    estimator: Estimator, policy: Policy, states: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """The labels to ask `policy` about: the raw ones, but for a mapping of bins."""
    log, situations = estimator.log, estimator.situations
    rule = getattr(policy, "rule", None)
    if (
        log.raw is not None
        and isinstance(rule, Mapping)
        and not any(k in log.raw.states for k in rule)
    ):
        return log.states, estimator.bins[states]
    return situations.labels, situations.position[states]


def _ask(estimator: Estimator, given: Any, states: np.ndarray, stage: int) -> Entries:
    policy, actions = as_policy(given), estimator.log.choices.actions
    labels, positions = states_for(estimator, policy, states)
    offered = None if (all_offers := estimator.situations.offered) is None else all_offers[states]
    if not len(states):
        return states, states, np.empty(0)
    if isinstance(given, Advice) or isinstance(policy, RegressionPolicy):
        many = frame(state=(labels, positions)) if labels.names else labels.take(positions)
        own = given.log.choices.actions if isinstance(given, Advice) else given.known_actions
        number = actions.positions(list(own))
        offered = None if offered is None else offered[:, number] & (number >= 0)
        if isinstance(given, Advice):
            action = given.decide(many, stage, offered)[0]
            rows = np.flatnonzero(action != KEEP)
            return rows, number[action[rows]], np.ones(len(rows))
        rows, action = np.nonzero(shares := given.shares(given.space.encode(many), stage, offered))
        return rows, number[action], shares[rows, action]
    if offered is None and (answer := _at_once(policy)):
        action = actions.positions(answer(labels.take(positions), stage))
        return np.arange(len(states)), action, np.ones(len(states))
    entries = [(0, 0, 0.0)]
    for row, state in enumerate(labels.subset(positions)):
        allowed = None if offered is None else set(actions.take(np.flatnonzero(offered[row])))
        for choice, share in _shares(policy, state, stage, allowed).items():
            found = actions.find(choice)
            entries += [(row, -1 if found is None else found, share)] * (choice is not None)
    rows, action, shares = map(np.array, zip(*entries, strict=True))
    return rows, action, shares


def _at_once(policy: Policy) -> Callable[[Any, int], list[Any]] | None:
    """What gives the one action of each of many states, if the policy has that."""
    if isinstance(policy, TablePolicy):
        return policy.listed_actions if policy.deterministic else None
    is_greedy = type(policy).actions not in (Policy.actions, FallbackPolicy.actions)
    return policy.actions if is_greedy and not policy.is_code else None


def _shares(policy: Policy, state: Any, stage: int, allowed: set[Any] | None) -> dict[Any, float]:
    """To have no answer is to do something unknown, which matters if the policy gets there."""
    try:
        shares = policy.probabilities(state, stage)
        if allowed is not None and not shares.keys() <= allowed | {None}:
            shares = policy._masked(shares, state, stage, allowed)
    except ModelError:
        shares = {}
    return {action: p / sum(shares.values()) for action, p in shares.items()} or {_UNKNOWN: 1.0}
