"""How far chance may have moved the values in a fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bellmark.base.interval import Interval
from bellmark.offline.fit import Fit, Worth
from bellmark.offline.tally import ratio

BORROWED_ROWS = 4.0
"""A variance is mixed with this many rows' worth of that of the level above."""

_SURPRISES = 2.0
"""The log may just have missed this many steps as surprising as the most surprising in it."""

_MOST_FREEDOM = 30
"""However long the log, a variance may rest on its few rarest steps."""


@dataclass(frozen=True)
class Noise:
    """The variance of one step's return, which is its reward and the value of where it leads."""

    seen: np.ndarray
    """For each pair, in its own rows."""
    pooled: float
    """In the log at large, counting the differences between actions."""
    unseen: float
    """What events too rare to have been logged could add to any pair."""

    @classmethod
    def of(cls, fit: Fit, later: np.ndarray) -> "Noise":
        surprise = fit.returns(later)
        q = fit.tally.per_pair(fit.probability * surprise)
        surprise -= q[fit.tally.pair]
        seen = fit.tally.per_pair(fit.probability * surprise**2) + fit.reward_noise
        advantage = q - fit.usual(q)
        pooled = fit.visits @ (seen + advantage**2) / max(_freedom(fit), 1)
        surprise += advantage[fit.tally.pair]
        largest = np.max(surprise**2, where=fit.probability > 0, initial=fit.reward_noise.max())
        return cls(seen, float(pooled), _SURPRISES * float(largest) / len(fit.log))


def variance(fit: Fit, worth: Worth, less: Worth | None = None) -> float:
    """The variance of `worth.total`, or of its excess over `less.total`, by the delta method.

    Each pair's mean return counts as often as the pair is used, and pairs err independently. A
    pair with few rows borrows one row's worth of variance from the rest of the log.
    """
    influence, reach = np.zeros(len(fit.probability)), np.zeros(len(fit.visits))
    now, guessed = np.zeros(fit.size + 1), 0.0
    for sign, each in [(1, worth)] if less is None else [(1, worth), (-1, less)]:
        for use, later in zip(each.use, each.later, strict=True):
            influence += sign * use[fit.tally.pair] * fit.returns(later)
            reach += sign * use
        now += sign * each.now
        guessed += sign * each.visits[:, -1].sum()
    noise, rows = Noise.of(fit, worth.later[len(worth.later) // 2]), fit.samples
    borrowed = fit.reward_noise + noise.pooled / rows + noise.unseen
    total = np.sum((fit.scatter(influence) + reach**2 * borrowed) / rows)
    # Where the typical state stands in, the truth could be like any state.
    total += guessed**2 * _spread(worth.now, fit.visited)
    log, starts = fit.log, int(fit.log.begins.sum())
    if log.given_start is None and not log.objective.average and starts > 1:
        total += _spread(now, fit.start) / (starts - 1)
    return float(total)


def practice_variance(fit: Fit, logged: Worth) -> float:
    """What it adds that the logged frequencies are only a sample of the practice."""
    influence = np.zeros(len(fit.visits))
    for visits, later in zip(logged.visits, logged.later, strict=True):
        influence += visits[fit.pair_state] * fit.q(later)
    spread = fit.per_state(fit.practice * (influence - fit.usual(influence)) ** 2)
    return float(ratio(spread, fit.state_visits).sum())


def interval(fit: Fit, estimate: float, variance: float) -> Interval:
    """The 95% interval round `estimate`."""
    freedom = min(_freedom(fit), _MOST_FREEDOM)
    # With no state seen twice, or no reward at all, nothing says how large the errors could be.
    if freedom < 1 or not fit.log.reward.any():
        return Interval(estimate + 0.0, -np.inf, np.inf)
    rounding = 1e-9 * abs(estimate)
    half = float(stdtrit(freedom, 0.975) * np.sqrt(variance)) + rounding
    return Interval(estimate + 0.0, estimate - half, estimate + half)


def _freedom(fit: Fit) -> int:
    return len(fit.log) - int(np.count_nonzero(fit.state_visits))


def _spread(values: np.ndarray, shares: np.ndarray) -> float:
    return float(shares @ (values - shares @ values) ** 2)
