"""Judging each action's measured advantage in the light of the whole log (empirical Bayes).

In units of its state's noise, an action's true value is taken to be its state's level, plus
`slope` times how often it is chosen there, plus a normal effect of variance `spread`. The log
decides both: `slope` is positive where the usual action tends to be the better one, and `spread`
is small where the choice of action hardly matters.
"""

from dataclasses import dataclass

import numpy as np

from bellmark.offline.table.empirical import EmpiricalModel

_SPREADS = np.append(0, np.geomspace(0.003, 3, 16) ** 2)
_SLOPE_SCALE = 9.0
"""The prior variance of the slope, as a multiple of the spread."""
_SLOPE_VARIATION = 0.1
_SAMPLE_PAIRS = 20_000


@dataclass(frozen=True)
class Belief:
    """For each pair, its advantage over the logged practice, once chance is allowed for."""

    mean: np.ndarray
    error: np.ndarray
    surprise: float
    """Twice the log of the likelihood ratio against the view that no action matters."""


def shrink(model: EmpiricalModel, measured: np.ndarray, variance: np.ndarray) -> Belief:
    """From each pair's `measured` value and that measurement's variance."""
    spread, slope, slope_variance, surprise = _fit_prior(model, measured, variance)
    weight = 1 / (variance + spread)
    total = model.per_state(weight)[model.pair_state]
    value, habit = (
        each - model.per_state(weight * each)[model.pair_state] / total
        for each in (measured, model.practice)
    )
    trust = spread * weight
    lean = (1 - trust) * habit
    mean = trust * value + slope * lean
    unsure = against_practice(model, trust * variance)
    # The slope is a trend, and need not hold in every state. Where it says that what is seldom
    # done is better, it is never enough alone: the state's own rows must add to it.
    variation = slope**2 * (1.0 if slope < 0 else _SLOPE_VARIATION)
    unsure += (lean - model.usual(lean)) ** 2 * (slope_variance + variation)
    return Belief(mean - model.usual(mean), np.sqrt(unsure), surprise)


def against_practice(model: EmpiricalModel, variance: np.ndarray) -> np.ndarray:
    """The variance of each pair's excess over the practice, if pairs err independently."""
    return np.maximum(
        (1 - 2 * model.practice) * variance + model.usual(model.practice * variance), 0
    )


def _fit_prior(
    model: EmpiricalModel, measured: np.ndarray, variance: np.ndarray
) -> tuple[float, float, float, float]:
    """The spread, the slope, the slope's variance and the surprise, by restricted likelihood."""
    counts = model.choices.counts
    states = np.flatnonzero(counts > 1)
    states = states[:: 1 + counts[states].sum() // _SAMPLE_PAIRS]
    if not len(states):
        return 0.0, 0.0, 0.0, 0.0
    sizes = counts[states]
    first = np.cumsum(sizes) - sizes
    pairs = np.repeat(model.choices.first_pair[states] - first, sizes) + np.arange(sizes.sum())

    # Each row of these arrays tries one of the spreads.
    weight = 1 / (variance[pairs] + _SPREADS[:, None])
    total = np.add.reduceat(weight, first, axis=1)
    value, habit = (
        each - np.repeat(np.add.reduceat(weight * each, first, axis=1) / total, sizes, axis=1)
        for each in (measured[pairs], model.practice[pairs])
    )
    prior = 1 / (_SLOPE_SCALE * _SPREADS + 1e-12)
    precision = (weight * habit**2).sum(axis=1) + prior
    slope = (weight * habit * value).sum(axis=1) / precision
    flat = (np.log(weight) - weight * value**2).sum(axis=1) - np.log(total).sum(axis=1)
    sloped = flat + slope**2 * precision - np.log(precision / prior)

    likelihood = sloped[1:] / 2
    chance = np.exp(likelihood - likelihood.max())
    chance /= chance.sum()
    mean_slope = chance @ slope[1:]
    return (
        np.exp(chance @ np.log(_SPREADS[1:])),
        mean_slope,
        chance @ (1 / precision[1:] + (slope[1:] - mean_slope) ** 2),
        sloped.max() - flat[0],
    )
