"""A model under a fixed policy: a Markov chain that pays rewards."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.messages import Message
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.planning.graph import can_reach, closed_classes
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.long_run import LongRun, gain_and_bias
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.table import ModelTable, measure_rewards, tables_of
from bellmark.planning.timing import reweighted


class StageWeights(Sequence[np.ndarray]):
    """Each pair's probability: one row, or one for each stage, which is made when it is needed."""

    def __init__(self, mdp: MDP, policy: Policy) -> None:
        policy = policy.over(mdp.objective.horizon)
        policy.check_stages(mdp.objective)
        self._choices, self._policy = mdp.choices, policy
        by_stage = isinstance(policy, TablePolicy) and policy.stages > 1 and not mdp.staged
        try:
            self._rows = None if by_stage else policy.weights_on(mdp.choices)
        except ModelError as error:
            if mdp.unpruned is not None:
                why = "An action that may lead to a state with no feasible action is not available."
                error.message = Message(error.message, why)
            raise
        if self._rows is not None:
            mdp.choices.check_offered(self._rows)

    def __len__(self) -> int:
        return self._policy.stages if self._rows is None else len(self._rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, stage: Any) -> Any:
        if self._rows is not None:
            return self._rows[stage if len(self) > 1 else 0]
        own = cast(TablePolicy, self._policy)
        return TablePolicy(own.choices, own.table[stage], own.learned).weights_on(self._choices)[0]


def induced_chain(table: ModelTable, weights: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The chain that takes each pair with its weight, and each state's expected reward."""
    taken = np.flatnonzero(weights)
    rows, shares = table.rows.take(taken), weights[taken]
    first_taken = np.searchsorted(taken, table.first_pair)
    probability = rows.probability * np.repeat(shares, rows.lengths)
    owner = np.repeat(np.arange(table.size), np.diff(first_taken))
    reward = np.bincount(owner, shares * table.reward[taken], table.size)
    return Rows.of(rows.first[first_taken], rows.target, probability), reward


def exact_measures(mdp: MDP, policy: Policy) -> dict[str, float]:
    """Each measure under `policy`, from the start: summed or averaged as the reward is."""
    if not (names := mdp.measure_names):
        return {}
    if not mdp.stored:
        mdp, policy = mdp.following(mdp.as_table(policy))  # type: ignore[attr-defined]
    weights, objective = StageWeights(mdp, policy), mdp.objective
    sums, chain_at = np.zeros((len(names), len(mdp.states) + 1)), stage_chains(mdp, weights, names)
    for stage in reversed(range(objective.horizon or 1)):
        chain, discount, paid = chain_at(stage)
        for row, amounts in zip(sums, paid[1:], strict=True):
            if objective.horizon:
                row[:] = amounts + discount * chain.expect(row)
            elif objective.average:
                row[:] = gain_and_bias(chain, amounts, patient=True)[0]
            else:
                row[:] = expected_sums(chain, amounts, discount)[0]
    return {name: from_start(mdp, row[:-1]) + 0.0 for name, row in zip(names, sums, strict=True)}


def stage_chains(
    mdp: MDP, weights: StageWeights, names: Sequence[str] = ()
) -> Callable[[int], tuple[Rows, float, list[np.ndarray]]]:
    """For each stage: the chain, its discount, and each state's reward and then these measures."""
    table_at = tables_of(mdp)

    def made(stage: int) -> tuple[Rows, float, list[np.ndarray]]:
        table, shares = table_at(stage), reweighted(mdp, weights[stage])
        chain, reward = induced_chain(table, shares)
        amounts = (shares * measure_rewards(mdp.at(stage), name) for name in names)
        paid = [np.bincount(mdp.choices.pair_state, each, table.size) for each in amounts]
        return chain, table.discount, [reward, *paid]

    only = None if mdp.staged or len(weights) > 1 else made(0)
    return lambda stage: only or made(stage)


def from_start(mdp: MDP, values: np.ndarray) -> float:
    """The mean of `values` over the start. An infinite one elsewhere does not spoil it."""
    starts = mdp.start > 0
    with np.errstate(invalid="ignore"):
        return float((mdp.start[starts] * values[starts]).sum())


def expected_sums(
    chain: Rows, reward: np.ndarray, discount: float
) -> tuple[np.ndarray, np.ndarray]:
    """The expected sum of `reward` from each state, and at discount 1, whether it may never end.

    A sum is infinite where the chain may settle in a class that gains or loses, and NaN where it
    has no limit.
    """
    if discount < 1:
        return Equations(chain, discount).solve(reward), np.zeros(chain.size, np.bool_)
    ended = chain.lengths == 0
    if can_reach(chain, ended).all():
        return Equations(chain, 1.0).solve(reward), np.zeros(chain.size, np.bool_)
    classes = closed_classes(chain)
    settled = classes >= 0
    rises, falls = (np.isin(classes, classes[settled & each]) for each in (reward > 0, reward < 0))
    if (both := rises & falls).any():
        gain = LongRun(chain).mean(reward)
        noise = 1e-12 * np.abs(reward[both]).max()
        rises, falls = rises & ~(both & (gain < -noise)), falls & ~(both & (gain > noise))
    up, down = can_reach(chain, rises), can_reach(chain, falls)
    finite = ~(settled | up | down)
    passing = chain.take(np.where(finite, np.arange(chain.size), -1))
    values = Equations(passing, 1.0).solve(np.where(finite, reward, 0.0))
    values = np.select([up & down, up, down], [np.nan, np.inf, -np.inf], values)
    return values, can_reach(chain, settled & ~ended)
