"""Iterations for x = b + discount * P x. Each updates `x` and its `residual` in place.

Where the chain never ends, a constant is its slowest error, and also one that is solved for at
once. So residuals are kept centred over the `live` states, and what is taken from them is given
apart. With no `live` states, nothing is.
"""

from collections.abc import Callable, Iterator
from itertools import count
from math import isfinite

import numpy as np

from bellmark.model.digest import reordered_sums

Steps = Iterator[tuple[float, float]]
"""After each step, the residual's sum of squares, and the constant just taken from it."""

Apply = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""For a residual, a step that should remove it, and the matrix times that step."""


def sweeps(
    expect: Callable[[np.ndarray], np.ndarray],
    discount: float,
    live: np.ndarray,
    x: np.ndarray,
    residual: np.ndarray,
) -> Steps:
    """Iterative policy evaluation, which is as good as any where the chain mixes fast."""
    while True:
        yield _sweep(x, residual, expect(residual), discount, live)


def bicgstab(apply: Apply, live: np.ndarray, x: np.ndarray, residual: np.ndarray) -> Steps:
    """Van der Vorst (1992), by half iterations. It stops if it breaks down."""
    shadow, direction = residual.copy(), residual.copy()
    rho = dot(shadow, residual)
    while True:
        step, effect = apply(direction)
        mean = centre(effect, live)
        alpha = _ratio(rho, dot(shadow, effect))
        if not alpha:
            return
        yield _advance(x, residual, alpha, step, effect, 1.0), -alpha * mean
        step, second = apply(residual)
        mean = centre(second, live)
        omega = _ratio(dot(second, residual), dot(second, second))
        if not omega:
            return
        yield _advance(x, residual, omega, step, second, 1.0), -omega * mean
        rho, before = dot(shadow, residual), rho
        _redirect(direction, residual, effect, rho / before * alpha / omega, omega)


def gcr(apply: Apply, window: int, live: np.ndarray, x: np.ndarray, residual: np.ndarray) -> Steps:
    """The least residual along each step and the last few (Eisenstat, Elman and Schultz, 1983).

    It needs the fewest steps, and takes any `apply`, but each step costs more than BiCGStab's.
    """
    steps, effects, means = np.empty((window, len(x))), np.empty((window, len(x))), np.empty(window)
    for done in count():
        found = _gcr(x, residual, *apply(residual), live, steps, effects, means, done)
        if not isfinite(found[0]):
            return
        yield found


def _ratio(above: float, below: float) -> float:
    return above / below if below and isfinite(above / below) else 0.0


@reordered_sums
def centre(vector: np.ndarray, live: np.ndarray) -> float:
    """Take away the mean over the `live` states, and give it."""
    total = count = 0.0
    for state in range(len(live)):
        total += vector[state] * live[state]
        count += live[state]
    mean = total / max(count, 1.0)
    for state in range(len(live)):
        vector[state] -= mean * live[state]
    return mean


@reordered_sums
def normalise(residual: np.ndarray, live: np.ndarray) -> tuple[float, float]:
    """Centre it, and scale it to keep its squares within range. Gives the mean and the scale."""
    level, scale, share = centre(residual, live), 0.0, 1 / len(residual)
    for state in range(len(residual)):
        scale += abs(residual[state]) * share
    for state in range(len(residual) if scale else 0):
        residual[state] /= scale
    return level, scale


@reordered_sums
def restore(
    x: np.ndarray,
    residual: np.ndarray,
    scale: float,
    live: np.ndarray,
    level: float,
    discount: float,
) -> bool:
    """Undo `normalise`, and say if `x` is finite. Adding the residual is one more sweep."""
    shift, is_finite = level / (1 - discount), True
    for state in range(len(x)):
        x[state] = scale * (x[state] + residual[state])
    for state in range(len(live)):
        x[state] += shift if live[state] else 0.0
    for state in range(len(x)):
        is_finite &= abs(x[state]) < np.inf
    return is_finite


@reordered_sums
def _sweep(
    x: np.ndarray, residual: np.ndarray, ahead: np.ndarray, discount: float, live: np.ndarray
) -> tuple[float, float]:
    mean, squares = centre(ahead, live), 0.0
    for state in range(len(x)):
        x[state] += residual[state]
        residual[state] = discount * ahead[state]
        squares += residual[state] * residual[state]
    return squares, discount * mean


@reordered_sums
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for state in range(len(left)):
        total += left[state] * right[state]
    return total


@reordered_sums
def _advance(
    x: np.ndarray,
    residual: np.ndarray,
    length: float,
    step: np.ndarray,
    effect: np.ndarray,
    sign: float,
) -> float:
    squares = 0.0
    for state in range(len(x)):
        x[state] += sign * length * step[state]
    for state in range(len(x)):  # apart, since `step` may be the residual itself
        residual[state] -= length * effect[state]
        squares += residual[state] * residual[state]
    return squares


@reordered_sums
def _gcr(
    x: np.ndarray,
    residual: np.ndarray,
    step: np.ndarray,
    effect: np.ndarray,
    live: np.ndarray,
    steps: np.ndarray,
    effects: np.ndarray,
    means: np.ndarray,
    done: int,
) -> tuple[float, float]:
    slot, mean = done % len(means), centre(effect, live)
    own_step, own_effect = steps[slot], effects[slot]
    for state in range(len(x)):
        own_step[state] = step[state]
    for other in range(min(done, len(means))):
        if other != slot:
            along = dot(effect, effects[other])
            _advance(own_step, effect, along, steps[other], effects[other], -1.0)
            mean -= along * means[other]
    scale = 1 / np.sqrt(dot(effect, effect))
    for state in range(len(x)):
        own_step[state], own_effect[state] = scale * own_step[state], scale * effect[state]
    length, means[slot] = dot(own_effect, residual), scale * mean
    if not np.isfinite(length):
        return np.nan, 0.0
    return _advance(x, residual, length, own_step, own_effect, 1.0), -length * means[slot]


@reordered_sums
def _redirect(
    direction: np.ndarray, residual: np.ndarray, effect: np.ndarray, beta: float, omega: float
) -> None:
    for state in range(len(direction)):
        direction[state] = residual[state] + beta * (direction[state] - omega * effect[state])
