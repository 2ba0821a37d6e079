"""Whether a table or a regression suits a log, and whether a table needs the stage."""

import numpy as np
from scipy.special import fdtrc

from bellmark.base.arrays import number_keys
from bellmark.offline.logged.situations import Situations
from bellmark.offline.logged.steps import LoggedSteps, ratio
from bellmark.offline.regression.cases import Coding
from bellmark.offline.regression.model import least_squares
from bellmark.offline.terms.sample import TrainingRows
from bellmark.offline.terms.search import search
from bellmark.offline.terms.smooth import Dictionary

_FEW_PAIRS, _PLENTY = 8, 200
"""A table with this few pairs, or this many rows for each, has nothing to gain from smoothing."""
_FEW_STATES = 50
"""Curves through so few states guess at the rest, and over many steps their errors compound."""
_SLIGHT = 0.005
"""The share of a target's variance that is too little to need a table."""
_MOST_ROWS, _ENOUGH_STATES = 20_000, 1_000
_RECURRING = 0.05
"""The least share of rows that must repeat another cluster's pair, for a table to be of use."""


def pairs_of(steps: LoggedSteps) -> np.ndarray:
    """Numbers each row's state and action."""
    each = steps.distinct
    return number_keys(each.state.astype(np.int64) * steps.actions + each.action)[1][steps.outcome]


def is_table_sized(steps: LoggedSteps) -> bool:
    pairs, states = pairs_of(steps).max() + 1, np.count_nonzero(np.bincount(steps.state))
    is_small = steps.goes_on.any() and states <= min(_FEW_STATES, len(steps) / 3)
    return bool(is_small or pairs <= _FEW_PAIRS or len(steps) >= _PLENTY * pairs)


def table_adds(steps: LoggedSteps, situations: Situations) -> bool:
    """Whether a regression's errors are foretold by those of other clusters in the same pair.

    It is asked of the reward, and of how steps move. What the pairs add must be beyond chance,
    and large enough to be worth the noise of a mean for each.
    """
    pair = pairs_of(steps)
    rows_a_pair, some_cluster = len(steps) / (pair.max() + 1), np.empty(pair.max() + 1, np.int64)
    some_cluster[pair] = steps.cluster
    if np.mean(some_cluster[pair] != steps.cluster) < _RECURRING:
        return False
    # Whole states keep their repeats, but curves could pass through every one of too few.
    few = steps.state % (1 + min(len(steps) // _MOST_ROWS, steps.states // _ENOUGH_STATES)) == 0
    steps = (steps.take(np.flatnonzero(few)) if few.any() else steps).sample(2 * _MOST_ROWS)
    # Where steps lead from one numbered state to another, levels are only a worse table.
    coding = Coding.of(steps, situations, {}, names=not steps.goes_on.any())
    cases, dictionary = coding.cases_of(situations), Dictionary(coding.columns)
    shown = steps.take(np.flatnonzero(steps.goes_on & (steps.next_state >= 0)))
    matrix, position = situations.labels.matrix, situations.position
    moves = np.nan_to_num(1.0 * matrix[position[shown.next_state]] - matrix[position[shown.state]])
    spread = np.sqrt(np.sum(moves**2, axis=0) / max(len(moves), 1))
    probe = np.round(moves @ ratio(np.random.default_rng(0).uniform(1, 2, len(spread)), spread), 6)
    lasts = steps.discount * ~steps.terminated
    for rows, target in (shown, probe), (steps, steps.reward), (steps, lasts):
        if len(target) < 2 or not np.ptp(target):
            continue
        shares = np.bincount(rows.action, None, rows.actions) / len(rows)
        sample = TrainingRows(
            cases.codes.take(rows.state, axis=1),
            rows.action,
            target[:, None],
            np.ones(len(rows)),
            rows.cluster,
            np.broadcast_to(shares, (len(rows), rows.actions)),
        )
        # Trees on a lone column would only be a table by another name.
        found = search(dictionary, sample, quick=len(dictionary.columns) == 1)
        predicted = least_squares(found, sample).predict(cases.take(rows.state))
        left = target - predicted[np.arange(len(rows)), rows.action]
        shared, z = _shared_variance(left, pairs_of(rows), rows.cluster)
        noise = max(left @ left / len(left) - shared, 0) / rows_a_pair
        if z > 2 and shared > max(noise / 4, _SLIGHT * target.var()):
            return True
    return False


def stage_matters(steps: LoggedSteps, stage: np.ndarray) -> bool:
    """Whether rows of one state differ by their `stage`, in action, reward or where they lead."""
    pair, every, noise = pairs_of(steps), slice(None), np.random.default_rng(0).random
    shown = (steps.next_state >= 0) | steps.terminated
    leads = noise(steps.states + 1)[np.where(steps.terminated, -1, steps.next_state)]
    return any(
        _differ(target[rows], group[rows], stage[rows])
        for target, group, rows in [
            (steps.reward, pair, every),
            (leads, pair, shown),
            (noise(steps.actions)[steps.action], steps.state, every),
        ]
    )


def _differ(target: np.ndarray, group: np.ndarray, stage: np.ndarray) -> bool:
    """The F test of whether stages differ within groups, at a level of 1 in 1,000."""
    if not len(target):
        return False
    cell = number_keys(group.astype(np.int64) * (stage.max() + 1) + stage)[1]
    coarse, fine = (ratio(np.bincount(g, target), np.bincount(g))[g] for g in (group, cell))
    between, within = np.sum((fine - coarse) ** 2), np.sum((target - fine) ** 2)
    added, left = cell.max() + 1 - np.count_nonzero(np.bincount(group)), len(cell) - cell.max() - 1
    if not added or not left or between <= 1e-12 * (target @ target):
        return False
    return bool(fdtrc(added, left, between * left / (added * within + 1e-300 * between)) < 1e-3)


def _shared_variance(
    left: np.ndarray, pair: np.ndarray, cluster: np.ndarray
) -> tuple[float, float]:
    """The mean product of errors that share a pair but not a cluster, and its z score."""
    keys, cell = number_keys(pair.astype(np.int64) * (cluster.max() + 1) + cluster)

    def products(each: np.ndarray) -> float:
        return float(np.sum(np.bincount(keys // (cluster.max() + 1), each) ** 2) - each @ each)

    sums = np.bincount(cell, left / (scale := np.abs(left).max() or 1.0))
    total, spread = products(sums), np.sqrt(max(2 * products(sums**2), 1e-300))
    return scale**2 * total / max(products(1.0 * np.bincount(cell)), 1), total / spread
