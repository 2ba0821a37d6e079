"""Whether a case is like any in the log."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.states.parts import UNKNOWN
from bellmark.states.space import StateSpace

_MARGIN = 0.1
"""The share of its logged range by which a number may lie outside it."""
_MOST_TOGETHER, _MOST_POINTS = 4, 5_000


@dataclass(frozen=True, eq=False)
class Familiarity:
    """The range of each part of the logged states, and some of the states themselves."""

    low: np.ndarray
    high: np.ndarray
    has_blanks: np.ndarray
    levels: dict[int, np.ndarray]
    """For each category, the codes that were logged."""
    together: np.ndarray
    """The numeric parts whose combination must also be near one of the `points`."""
    points: np.ndarray

    @classmethod
    def of(
        cls, space: StateSpace, matrix: np.ndarray, rows: np.ndarray, important: Sequence[int] = ()
    ) -> "Familiarity":
        """From the `rows` of `matrix` that were logged."""
        low, high = np.full((2, len(space.parts)), np.nan)
        has_blanks, levels = np.zeros(len(low), np.bool_), {}
        for at, part in enumerate(space.parts):
            values = matrix[rows, at].astype(np.float64)
            known = values[~np.isnan(values)]
            has_blanks[at] = len(known) < len(values)
            if part.kind == "category":
                levels[at] = np.unique(known)
            elif len(known):
                low[at], high[at] = known.min(), known.max()
        together = [
            at for at in important if np.isfinite(high[at] - low[at]) and high[at] > low[at]
        ]
        together = together[:_MOST_TOGETHER] * (len(together) > 1)
        points = np.column_stack([matrix[rows, at] for at in together] or [np.empty(0)])
        points = points[np.argsort(points[:, 0])][:: 1 + len(rows) // _MOST_POINTS]
        points = points[~np.isnan(points).any(axis=1)]
        return cls(low, high, has_blanks, levels, np.array(together, np.int64), points)

    def strange_parts(self, matrix: np.ndarray) -> np.ndarray:
        """For each case and part, whether the log has nothing like its value."""
        margin = _MARGIN * (self.high - self.low)
        strange = ~((matrix >= self.low - margin) & (matrix <= self.high + margin))
        for at, known in self.levels.items():
            strange[:, at] = (matrix[:, at] == UNKNOWN) | ~np.isin(matrix[:, at], known)
        strange = np.where(np.isnan(matrix), ~self.has_blanks, strange)
        whole = np.flatnonzero(np.isfinite(matrix[:, self.together]).all(axis=1))
        if len(self.points) > 1 and len(whole):
            tree, spread, reach = self._neighbours
            far = np.isinf(tree.query(matrix[whole][:, self.together] / spread, 1, 0, 2, reach)[0])
            strange[whole[far, None], self.together] = True
        return strange

    @cached_property
    def _neighbours(self) -> tuple[Any, np.ndarray, float]:
        """A case is far if it is twice as far from the log as any logged one is from the rest."""
        from scipy.spatial import KDTree

        spread = np.where(np.ptp(self.points, axis=0) > 0, self.points.std(axis=0), 1)
        tree = KDTree(self.points / spread)
        return tree, spread, max(2 * tree.query(tree.data, 2)[0].max(), 1.0)
