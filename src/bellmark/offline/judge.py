"""The one way in which a policy is judged from a log.

Each row gets a doubly robust score: the model's value of the start, plus the row's surprise
weighted by how much more the policy would meet such a row than the log does (Kallus and Uehara,
"Double reinforcement learning", 2020). Their sum is right if either the values or the weights
are. Scores are summed by cluster, and the spread of those sums gives the interval. A policy that
was chosen from the log is scored only on clusters that had no part in the choice.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bellmark.base.interval import Interval
from bellmark.model.log import Log
from bellmark.offline.logged.steps import LoggedSteps, ratio
from bellmark.offline.model import SURPRISES, Model, TargetPolicy, Valuation, practice_of


@dataclass(frozen=True)
class Scores:
    """An estimate as a sum over rows. Scores of two policies on the same rows may be subtracted."""

    score: np.ndarray
    weight: np.ndarray
    """What each row's surprise is multiplied by."""
    missed: np.ndarray
    """The variance of a row's surprise that its score hides, as if the model was fitted to it."""
    largest: float
    """The largest surprise."""
    doubt: float
    """As in `Valuation`."""
    resampling: float = 0.0
    """The variance that it adds to copy the practice, or to choose afresh, from other rows."""

    def __add__(self, other: "Scores", sign: np.ufunc = np.add) -> "Scores":
        return Scores(
            sign(self.score, other.score),
            sign(self.weight, other.weight),
            np.maximum(self.missed, other.missed),
            max(self.largest, other.largest),
            sign(self.doubt, other.doubt),
        )

    def __sub__(self, other: "Scores") -> "Scores":
        return self.__add__(other, np.subtract)

    @property
    def estimate(self) -> float:
        return float(self.score.sum())

    def variance(self, steps: LoggedSteps) -> float:
        """That of the estimate, by the spread of the clusters' sums alone."""
        return float(np.sum(self._sums(steps) ** 2))

    def _sums(self, steps: LoggedSteps) -> np.ndarray:
        """Each cluster's scores, less its share of the estimate, which goes by its starts."""
        starts = np.bincount(steps.cluster, steps.begins if steps.given_start is None else None)
        return np.bincount(steps.cluster, self.score) - self.estimate * starts / starts.sum()

    def interval(self, steps: LoggedSteps, variance: float = 0.0, above: float = 0.0) -> Interval:
        """The 95% interval, with some more `variance`, and reaching further `above`."""
        estimate, sums = self.estimate, self._sums(steps)
        sizes = np.bincount(steps.cluster, self.weight**2)
        # With one cluster, or no reward at all, nothing says how large the errors could be.
        if len(sums) < 2 or not steps.reward.any() or np.isinf(self.missed).any():
            return Interval(estimate + 0.0, -np.inf, np.inf)
        typical_weight = sizes.sum() / max(np.abs(self.weight).sum(), 1e-300)
        variance += sums @ sums * len(sums) / (len(sums) - 1) + self.weight**2 @ self.missed
        variance += SURPRISES * (typical_weight * self.largest) ** 2
        half = stdtrit(_freedom(sums, sizes), 0.975) * np.sqrt(variance + self.doubt**2)
        half = float(half) + 1e-9 * abs(estimate)
        return Interval(estimate + 0.0, estimate - half, estimate + half + above)


def score(
    model: Model,
    target: TargetPolicy,
    valuation: Valuation,
    steps: LoggedSteps,
    rows: LoggedSteps | None = None,
) -> Scores:
    """The scores of `rows`, which are among `steps`, or of them all."""
    rows = steps if rows is None else rows
    each, counts = rows.distinct, np.bincount(rows.outcome)
    # Weights, and what they multiply, summed over the stages: where advised, and where kept.
    advised, kept = np.zeros((2, 3, len(each)))
    policies = [(p[each.state, each.action], 1 - p.sum(axis=1)[each.state]) for p in target]
    for stage, (said, (taken, keeping)) in enumerate(
        zip(valuation.predict(each), itertools.cycle(policies))
    ):
        lost = np.isnan(said.next_value)
        if stage == 0:
            # Rows that show their next state stand for those that do not.
            going = counts * each.goes_on
            stretch = max(going.sum(), 1) / max(going @ ~lost, 1)
        onward = said.expected_next_value
        onward = onward + stretch * np.where(lost, 0, said.next_value - onward)
        for sums, share, base in (advised, taken, said.action_value), (kept, keeping, said.value):
            weight = said.occupancy * share
            sums[0] += weight
            sums[1] += weight * onward
            sums[2] += weight * base
        if stage == 0:
            first, first_onward = said, onward

    # Rows that differ only in their rewards share the rest of the work.
    own: Any = slice(None)
    to_rows: Any = rows.outcome
    kinds, chance = each, model.propensity(each)
    if rows.propensity is not None or rows.is_timed:
        own, to_rows, kinds, counts = rows.outcome, slice(None), rows, np.ones_like(rows.outcome)
        chance = chance[own] if rows.propensity is None else rows.propensity
    discount, scale = kinds.discount * kinds.goes_on, steps.scale / len(steps)
    weight, onward, base = scale * (ratio(advised[:, own], chance) + kept[:, own])
    # A row that outweighs a standard error is cut down to one (Ionides, 2008), and the variance
    # that it would have added is counted from the usual surprise in place of its own.
    most = np.sqrt(len(steps)) * (counts @ np.abs(weight)) / len(rows)
    excess = np.maximum(np.abs(weight) / (most or 1), 1)
    weight = (weight / excess)[to_rows]
    scores = weight * rows.reward + ((discount * onward - base) / excess)[to_rows]
    if steps.given_start is None:
        began = np.flatnonzero(rows.begins)
        scores[began] += steps.scale * valuation.values[rows.state[began]] / steps.begins.sum()
    else:
        scores += scale * (steps.given_start @ valuation.values)

    surprise = rows.reward + (discount * first_onward[own] - first.action_value[own])[to_rows]
    leverage = model.leverage(each)[own] if model.steps is steps else np.zeros(len(kinds))
    missed = np.full(len(kinds), np.inf)
    if (freedom := len(rows) - counts @ leverage) > 0.5:
        missed = (leverage + excess**2 - 1) * (surprise @ surprise / freedom)
    # How far the actions differ is itself known only as well as the rows show it.
    differences = (first.action_value - first.value)[own] ** 2 + np.nan_to_num(missed, posinf=0)
    return Scores(
        scores,
        weight,
        missed[to_rows],
        float(max(surprise.max(), -surprise.min())),
        steps.scale * valuation.doubt * len(rows) / len(steps),
        float(counts * (scale * kept[0, own]) ** 2 @ differences),
    )


def score_policy(model: Model, target: TargetPolicy) -> Scores:
    """The scores of a policy that owes nothing to the log."""
    return score(model, target, model.follow(target), model.steps)


def without_each_fold(steps: LoggedSteps, folds: int) -> Iterator[LoggedSteps]:
    """The clusters are dealt into `folds`."""
    return (steps.take(np.flatnonzero(steps.cluster % folds != fold)) for fold in range(folds))


def cross_fit(
    steps: LoggedSteps, folds: int, choices: Iterable[tuple[Model, TargetPolicy]]
) -> Scores:
    """The improvement over the practice of a choice that was made `without_each_fold` in turn.

    Each comes with the model to score it by.
    """
    (scores, weight, missed), parts = np.zeros((3, len(steps))), []
    practice, worth = practice_of(steps), []
    usual: Any = lru_cache(1)(lambda model: model.follow(practice))
    for fold, (model, target) in enumerate(choices):
        rows = steps.take(held_out := np.flatnonzero(steps.cluster % folds == fold))
        gain = score(model, target, valuation := model.follow(target), steps, rows)
        gain -= score(model, practice, usual(model), steps, rows)
        scores[held_out], weight[held_out], missed[held_out] = gain.score, gain.weight, gain.missed
        parts.append((gain.largest, gain.doubt))
        if model.steps is steps:  # by one model, the values differ only as the choices do
            worth.append(steps.scale * steps.start @ valuation.values)
    largest, doubt = zip(*parts, strict=True)
    unsteady = float(np.var(worth, ddof=1)) if worth else 0.0
    return Scores(scores, weight, missed, max(largest), sum(doubt), unsteady)


def spanning(fair: Interval, own: Interval) -> Interval:
    """For a chosen policy: `fair` speaks of choices from fewer rows, and its `own` flatter it."""
    return Interval(fair.estimate, min(fair.low, own.low), max(fair.high, own.high))


def signed(interval: Interval, log: Log) -> Interval:
    """An interval of rewards in the log's own terms, which may be costs."""
    if not log.objective.minimize:
        return interval
    return Interval(0.0 - interval.estimate, 0.0 - interval.high, 0.0 - interval.low)


def _freedom(sums: np.ndarray, sizes: np.ndarray) -> float:
    """Satterthwaite's degrees of freedom, which are few if a few clusters decide the variance.

    They may do so by their weights, or by what happened in them, as when rewards are rare.
    """
    freedom = len(sums) - 1.0
    if sizes.any():
        shares = sizes / sizes.sum()
        freedom = min(freedom, 1 / (shares @ shares) - 1)
    if sums @ sums > 0:
        shares = sums**2 / (sums @ sums)
        freedom = min(freedom, 2 / max(shares @ shares - 1 / len(sums), 1e-12))
    return max(freedom, 1.0)
