"""Policies for kernels: compiled where that is possible, and otherwise asked in Python."""

import contextlib
import functools
from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Adapter, Environment
from bellmark.environments.simulator import SimulatorAdapter
from bellmark.model.policies.policy import NeverMet, Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.states.numbering import Numbering, numbered


class Chooser(Protocol):
    """A `record` that stands for a policy."""

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        """The position of the chosen action among those available."""


@record
class Uniform(NamedTuple):
    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        first, last = environment.pairs(state)
        return rng.below(last - first)


@record
class Weighted(NamedTuple):
    weights: np.ndarray
    """The probability of each pair, with a row for each stage or one for all."""

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        first, last = environment.pairs(state)
        chosen, draw, row = first, rng.uniform(), min(stage, len(self.weights) - 1)
        for pair in range(first, last):
            weight = self.weights[np.uint64(row), np.uint64(pair)]
            chosen = pair if draw >= 0.0 and weight > 0.0 else chosen
            draw -= weight
        return chosen - first


@record
class Asked(NamedTuple):
    on_choose: int
    mail: np.ndarray

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        self.mail[0], self.mail[1] = stage, rng.uniform()
        call_python(self.on_choose)
        return int(self.mail[0])


@record
class LookedUp(NamedTuple):
    """A table over the states of compiled dynamics. Whatever is amiss is left to Python."""

    numbering: Numbering
    actions: np.ndarray
    """For each stage and state."""
    learned: bool
    otherwise: Asked

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        numbering, (first, last) = self.numbering, environment.pairs(state)
        environment.observe(state, numbering.rows[numbering.size[0]])
        number, chosen = numbering.find(), NONE
        row = stage if len(self.actions) > 1 else 0
        if number == NONE:
            chosen = first if self.learned else NONE
        elif row < len(self.actions):
            for pair in range(first, last):
                if environment.action(state, pair) == self.actions[row, number]:
                    chosen = pair
        if chosen == NONE:
            return self.otherwise.choose(environment, state, stage, rng)
        rng.bits()  # as asking does, so that a seed gives the same steps either way
        return chosen - first


def chooser_for(policy: Policy | None, adapter: Adapter) -> Chooser:
    """`policy`, or acting at random. It is good for as long as `adapter` lasts."""
    if policy is None:
        return Uniform()
    policy = policy.over(adapter.objective.horizon)
    if adapter.choices is not None:
        policy.check_stages(adapter.objective)
        adapter.choices.check_offered(weights := policy.weights_on(adapter.choices))
        return Weighted(np.array(weights, np.float64, order="C"))
    own = compiled_chooser(policy, adapter) if adapter.compiled else None
    return asked(policy, adapter) if own is None else own


@functools.singledispatch
def compiled_chooser(policy: Policy, adapter: Any) -> Chooser | None:
    """`policy` on the vectors of a compiled simulator, for the kinds that register a way."""
    return None


@compiled_chooser.register(TablePolicy)
def _looked_up(policy: TablePolicy, adapter: Any) -> Chooser | None:
    if type(policy) is not TablePolicy or not policy.deterministic:
        return None
    choices, table = policy.choices, policy.table
    with contextlib.suppress(ModelError, TypeError, ValueError):  # they are not this one's states
        numbering, _ = numbered(adapter.identities_of(choices.states))
        positions = np.array(adapter.engine.meet(list(choices.actions)))
        actions = np.where(table < 0, NONE, positions[choices.pair_action[table]])
        if len(numbering.known) == len(choices.states):
            return LookedUp(numbering, actions, policy.learned, asked(policy, adapter))
    return None


def asked(policy: Policy, adapter: Any) -> Asked:
    mail = np.zeros(2)
    view: Any = mail.data

    def choose() -> None:
        view[0] = _choice(policy, adapter, int(view[0]), view[1])

    adapter.callbacks.append(choose)
    return Asked(id(choose), mail)


def _choice(policy: Policy, adapter: SimulatorAdapter, stage: int, draw: float) -> int:
    state, offered = adapter.label(0), adapter.offered(0)
    if policy.stages == 1:
        stage = 0
    elif stage == policy.stages:
        raise ModelError(
            f"The policy has {stage:,} stages, but an episode went on beyond them.",
            Remedy("Give {horizon}.", horizon=stage),
        )
    try:
        shares = policy.probabilities(state, stage)
    except NeverMet:  # the simulator has shown that this is a state
        return 0
    if adapter.masked and not all(map(offered.__contains__, shares)):
        scores = policy.preferences(state, stage)
        kept = {action: share for action, share in shares.items() if action in offered}
        # Only a policy that ranks actions which it would not take can say what comes next best.
        if not kept and (scores.keys() - shares.keys() or getattr(policy, "learned", False)):
            kept = {max(offered, key=lambda action: scores.get(action, -np.inf)): 1.0}
        shares, draw = kept or shares, draw * sum(kept.values())
    if len(shares) == 1 and (action := next(iter(shares))) in offered:
        return offered.index(action)
    if not shares or not all(map(offered.__contains__, shares)):
        chosen = next((action for action in shares if action not in offered), None)
        raise ModelError(
            f"The policy chose {brief(chosen)} in state {brief(state)}. "
            f"Choose from {brief(tuple(offered))}."
        )
    adapter.policy_drew = True
    for action, share in shares.items():  # noqa: B007 - the last takes any rounding
        if (draw := draw - share) < 0:
            break
    return offered.index(action)
