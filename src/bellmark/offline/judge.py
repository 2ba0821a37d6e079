"""The one way in which a policy is judged from a log.

Each row gets a doubly robust score: the model's value of the start, plus the row's surprise
weighted by how much more the policy would meet such a row than the log does (Kallus and Uehara,
"Double reinforcement learning", 2020). Their sum is right if either the values or the weights
are. Scores are summed by cluster, and the spread of those sums gives the interval. A policy that
was chosen from the log is scored only on clusters that had no part in the choice.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bellmark.base.interval import Interval
from bellmark.model.log import Log
from bellmark.offline.logged.steps import LoggedSteps, ratio
from bellmark.offline.model import Model, TargetPolicy, Valuation, practice_of

_SURPRISES = 2.0
"""The log may just have missed this many steps as surprising as the most surprising in it."""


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
    """The variance that it adds to copy the practice from its logged frequencies."""

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.score + other.score,
            self.weight + other.weight,
            np.maximum(self.missed, other.missed),
            max(self.largest, other.largest),
            self.doubt + other.doubt,
        )

    def __sub__(self, other: "Scores") -> "Scores":
        opposite = {name: -getattr(other, name) for name in ("score", "weight", "doubt")}
        return self + dataclasses.replace(other, **opposite)

    @property
    def estimate(self) -> float:
        return float(self.score.sum())

    def variance(self, steps: LoggedSteps) -> float:
        """That of the estimate, by the spread of the clusters' sums alone."""
        return float(np.sum(self._sums(steps) ** 2))

    def _sums(self, steps: LoggedSteps) -> np.ndarray:
        return np.bincount(steps.cluster, self.score - _start_shares(steps) * self.estimate)

    def interval(self, steps: LoggedSteps, variance: float = 0.0, above: float = 0.0) -> Interval:
        """The 95% interval, with some more `variance`, and reaching further `above`."""
        estimate, sums = self.estimate, self._sums(steps)
        sizes = np.bincount(steps.cluster, self.weight**2)
        # With one cluster, or no reward at all, nothing says how large the errors could be.
        if len(sums) < 2 or not steps.reward.any() or np.isinf(self.missed).any():
            return Interval(estimate + 0.0, -np.inf, np.inf)
        typical_weight = sizes.sum() / max(np.abs(self.weight).sum(), 1e-300)
        variance += sums @ sums * len(sums) / (len(sums) - 1) + self.weight**2 @ self.missed
        variance += _SURPRISES * (typical_weight * self.largest) ** 2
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
    """The scores of `rows`, which are among `steps`. Without `rows`, those that made the model."""
    held_out, rows = rows is not None, steps if rows is None else rows
    each, outcome = rows.distinct, rows.outcome
    # Weights, and what they multiply, summed over the stages: where advised, and where kept.
    advised, kept = np.zeros((2, 3, len(each)))
    policies = [(p[each.state, each.action], 1 - p.sum(axis=1)[each.state]) for p in target]
    for stage, (said, (taken, keeping)) in enumerate(
        zip(valuation.predict(each), itertools.cycle(policies))
    ):
        lost = np.isnan(said.next_value)
        if stage == 0:
            # Rows that show their next state stand for those that do not.
            going = np.bincount(outcome, rows.goes_on)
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

    discount, scale = rows.discount * rows.goes_on, steps.scale / len(steps)
    chance = model.propensity(each)[outcome] if rows.propensity is None else rows.propensity
    inverse = ratio(np.ones(len(rows)), chance)
    weight, onward, base = (
        scale * (a[outcome] * inverse + k[outcome]) for a, k in zip(advised, kept, strict=True)
    )
    # A row that outweighs a standard error is cut down to one (Ionides, 2008), and the variance
    # that it would have added is counted from the usual surprise in place of its own.
    excess = np.maximum(np.abs(weight) / (np.sqrt(len(steps)) * np.abs(weight).mean() or 1), 1)
    values = valuation.values
    start = values[rows.state] if steps.given_start is None else steps.given_start @ values
    scores = (weight * rows.reward + discount * onward - base) / excess
    scores += _start_shares(steps, rows) * steps.scale * start

    surprise = rows.reward + discount * first_onward[outcome] - first.action_value[outcome]
    leverage = np.zeros(len(rows)) if held_out else model.leverage(each)[outcome]
    missed = np.full(len(rows), np.inf)
    if (freedom := len(rows) - leverage.sum()) > 0.5:
        missed = (leverage + excess**2 - 1) * (surprise @ surprise / freedom)
    # How far the actions differ is itself known only as well as the rows show it.
    differences = (first.action_value - first.value)[outcome] ** 2 + np.nan_to_num(missed, posinf=0)
    return Scores(
        scores,
        weight / excess,
        missed,
        float(np.abs(surprise).max()),
        steps.scale * valuation.doubt * len(rows) / len(steps),
        float((scale * kept[0][outcome]) ** 2 @ differences),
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
    """The improvement over the practice of a choice that was made `without_each_fold` in turn."""
    rowwise, parts = np.zeros((3, len(steps))), []
    for fold, (model, target) in enumerate(choices):
        held_out = steps.cluster % folds == fold
        rows = steps.take(np.flatnonzero(held_out))
        changed, usual = (
            score(model, each, model.follow(each), steps, rows)
            for each in (target, practice_of(steps))
        )
        gain = changed - usual
        rowwise[:, held_out] = gain.score, gain.weight, gain.missed
        parts.append((gain.largest, gain.doubt))
    largest, doubt = zip(*parts, strict=True)
    scores, weight, missed = rowwise
    return Scores(scores, weight, missed, max(largest), sum(doubt))


def spanning(fair: Interval, own: Interval) -> Interval:
    """For a chosen policy: `fair` speaks of choices from fewer rows, and its `own` flatter it."""
    return Interval(fair.estimate, min(fair.low, own.low), max(fair.high, own.high))


def signed(interval: Interval, log: Log) -> Interval:
    """An interval of rewards in the log's own terms, which may be costs."""
    if not log.objective.minimize:
        return interval
    return Interval(0.0 - interval.estimate, 0.0 - interval.high, 0.0 - interval.low)


def _start_shares(steps: LoggedSteps, rows: LoggedSteps | None = None) -> np.ndarray | float:
    """How much each row has to say about where episodes start. They sum to 1."""
    if steps.given_start is not None:
        return 1 / len(steps)
    return (steps if rows is None else rows).begins / steps.begins.sum()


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
