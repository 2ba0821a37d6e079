"""Ranges that were guessed from random play, which a good policy often leaves."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record

_MOST_OUTSIDE = 0.1
"""The share of states that may lie beyond the ranges, and so be taken for those on the edge."""


@record
class Coverage(NamedTuple):
    """Each of the first two arrays has a row for the low ends and one for the high."""

    bounds: np.ndarray
    """Infinite where they were not guessed."""
    reached: np.ndarray
    counts: np.ndarray
    """The states since the last review, and those of them that were outside."""

    def note(self, vector: np.ndarray) -> None:
        outside = False
        for axis in range(self.bounds.shape[1]):
            outside |= not self.bounds[0, axis] <= vector[axis] <= self.bounds[1, axis]
            self.reached[0, axis] = min(self.reached[0, axis], vector[axis])
            self.reached[1, axis] = max(self.reached[1, axis], vector[axis])
        self.counts[0] += 1
        self.counts[1] += outside


def coverage_of(basis: Any, guessed: np.ndarray | None) -> Coverage:
    if guessed is None or not guessed.any():
        return Coverage(np.zeros((2, 0)), np.zeros((2, 0)), np.zeros(2, np.int64))
    ranges = np.array([basis.low, basis.high])
    return Coverage(np.where(guessed, ranges, [[-np.inf], [np.inf]]), ranges, np.zeros(2, np.int64))


def widened(basis: Any, coverage: Coverage) -> Any:
    """`basis` over all that was reached and a margin, if too much was outside. Otherwise None."""
    (bounds, reached, counts), ranges = coverage, np.array([basis.low, basis.high])
    (states, outside), counts[:] = counts.tolist(), 0
    if outside <= _MOST_OUTSIDE * states:
        return None
    margin = np.diff(reached, axis=0) * [[-0.25], [0.25]]
    low, high = np.where(np.isfinite(bounds) & (reached != ranges), reached + margin, ranges)
    return dataclasses.replace(basis, low=low, high=high)
