"""One policy that does what a mixture of policies does.

In each state it takes each action in proportion to the mixture's visits with that action, and so
has the same visits (Derman and Strauch, 1966). Where chains settle for good, the long-run shares
decide in the states that have any, and the passing visits elsewhere (Hordijk and Kallenberg, 1984).
That may come to other classes than the mixture does, so the policy is always checked.
"""

from itertools import combinations

import numpy as np

from bellmark.model.policies.table import TablePolicy
from bellmark.planning.graph import end_components
from bellmark.planning.induced_chain import induced_chain
from bellmark.planning.limits.lagrangian import Candidate
from bellmark.planning.limits.limit import ROUNDING
from bellmark.planning.limits.master import Master
from bellmark.planning.limits.search import NOISE, ColumnGeneration
from bellmark.planning.linalg.long_run import LongRun
from bellmark.planning.optimum import offered_only
from bellmark.planning.table import ModelTable
from bellmark.planning.timing import reweighted

Mixture = dict[Candidate, float]

_PATIENCE = 12  # hybrids in a row, for each limit, that leave no fewer states at random


def thinned(search: ColumnGeneration) -> Master:
    """A mixture as good, whose policies differ in no more states than there are limits, if found.

    Policies that are best at the same prices differ only by ties, so a hybrid of two is as good.
    It takes the place of one, which about halves their differences.
    """
    master, rng, idle = search.master, np.random.default_rng(0), 0
    least = master.surplus - search.aim / 4
    while idle < _PATIENCE * len(search.limits):
        columns = list(mixture := master.mixture())
        ties = {two: _ties(*two, mixture) for two in combinations(columns, 2)}
        spread = np.count_nonzero(sum(ties.values()))
        counts = np.array([np.count_nonzero(each) - 1 for each in ties.values()]).clip(0)
        if spread < len(columns) or not counts.any():
            break
        one, other = two = list(ties)[rng.choice(len(ties), p=counts / counts.sum())]
        pairs = np.where(one.counted > 0, one.pairs, other.pairs)
        pairs = np.where((one.counted > 0) | (other.counted > 0), pairs, search.latest.pairs)
        places = rng.permutation(np.flatnonzero(ties[two]))
        half = places[: len(places) // 2]
        pairs.flat[half] = other.pairs.flat[half]
        hybrid, idle = search.lagrangian.candidate(pairs), idle + 1
        if (
            np.isfinite(hybrid.totals).all()
            and (trial := master.including(hybrid)).surplus >= least
        ):
            master, mixture = trial, trial.mixture()
            now = np.count_nonzero(sum(_ties(*two, mixture) for two in combinations(mixture, 2)))
            idle = 0 if now < spread else idle
    return master


def _ties(one: Candidate, other: Candidate, mixture: Mixture) -> np.ndarray:
    """The states in which two policies act differently, often enough to matter."""
    flow = np.minimum(mixture[one] * one.counted, mixture[other] * other.counted)
    return _counts(flow * (one.pairs != other.pairs), one.counted.sum())


def _counts(flow: np.ndarray, total: float) -> np.ndarray:
    """All the flows but some that together are only rounding."""
    return flow > NOISE * total / (np.count_nonzero(flow) or 1)


def plain(search: ColumnGeneration, mixture: Mixture) -> TablePolicy:
    """The policy of `mixture`, without the choices that are only rounding."""
    choices = search.lagrangian.mdp.choices
    flows = _flows(search, {column: share for column, share in mixture.items() if share > ROUNDING})
    leads = flows == choices.reduce(np.maximum, flows)[:, choices.pair_state]
    return _policy(search, flows * (leads | _counts(flows * ~leads, flows.sum())))


def whole(search: ColumnGeneration, mixture: Mixture) -> TablePolicy:
    return _policy(search, _flows(search, mixture))


def roaming(search: ColumnGeneration, mixture: Mixture) -> TablePolicy:
    """With rare random moves, which join the classes of an end component and keep their shares."""
    return _policy(search, _flows(search, mixture, _rarity(search)))


def _rarity(search: ColumnGeneration) -> float:
    """A share of the time too small to change the weighted totals by the aim."""
    stake = search.master.weights @ np.ptp(search.lagrangian.stages[0].rows, axis=1)
    return min(search.aim / 8 / (stake or 1.0), 1e-6)


def _policy(search: ColumnGeneration, flows: np.ndarray) -> TablePolicy:
    mdp, choices = search.lagrangian.mdp, search.lagrangian.mdp.choices
    totals = choices.reduce(np.add, flows)[:, choices.pair_state]
    stage, pair = np.nonzero(totals == 0)  # where the mixture never goes, the prices decide
    priced = offered_only(mdp, search.latest.pairs[:, :-1])
    flows[stage, pair] = priced[stage, choices.pair_state[pair]] == pair
    if np.count_nonzero(flows) == np.count_nonzero(priced >= 0):
        return TablePolicy(choices, np.where(priced >= 0, choices.best_pairs(flows), -1))
    return TablePolicy(choices, reweighted(mdp, flows / np.where(totals, totals, 1), back=True))


def _flows(search: ColumnGeneration, mixture: Mixture, roaming: float = 0.0) -> np.ndarray:
    """The visits to each pair, with a line for each stage."""
    table = search.lagrangian.stages[0].table
    flows = np.zeros((2, len(search.latest.pairs), len(table.reward)))
    for column, share in mixture.items():
        for flow, visits in zip(flows, column.visits, strict=True):
            stage, state = np.nonzero(visits)
            flow[stage, column.pairs[stage, state]] += share * visits[stage, state]
    passing, settled = flows
    if not settled.any():
        return passing
    if roaming:
        settled += roaming * _random_walk(table, settled[0])
    return np.where(np.bincount(table.owner, settled[0])[table.owner] > 0, settled, passing)


def _random_walk(table: ModelTable, settled: np.ndarray) -> np.ndarray:
    """The long-run shares of a random walk in each end component where `settled` has some."""
    number, inside = end_components(table, np.ones(len(settled), np.bool_))
    owner = table.owner
    weights = inside / np.maximum(np.bincount(owner, inside)[owner], 1)
    shares = LongRun(induced_chain(table, weights)[0]).class_shares
    masses = np.bincount(number[owner] + 1, settled)[number[owner] + 1]
    return masses * weights * shares[owner]
