"""Columns as small whole numbers, so that any function of one is a table to look up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from bellmark.offline.logged.steps import ratio

_QUANTILES, _EVEN_STEPS = 256, 128
MOST_LEVELS, _MERGED_LEVELS = 100, 20
_WILD = 3
"""A number is wild if it is this many times the range of most of its column outside it."""
_KNOTS, _CURVES = 8, 8
_MOST_CODES = 2**16 - 2


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """Codes a number by the narrow band that it falls in, and a category by its level.

    The last code is a blank's, and the one before it that of a level that is not listed.
    """

    points: np.ndarray
    """A category's levels, or the mean of each band."""
    shares: np.ndarray
    """Of the rows, for each code."""
    groups: np.ndarray
    """For each of the `points`, which level it counts as. For a plain number, all are 0."""
    edges: np.ndarray | None = None
    """Between a number's bands."""

    @classmethod
    def of(
        cls, values: np.ndarray, action: np.ndarray, named: bool, cuts: Sequence[float] | None
    ) -> "CodedColumn":
        """Values that are `named` are levels. A number has `cuts`, which no band straddles."""
        known, edges = np.isfinite(values), None
        points, level, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        if not named and len(points) > _QUANTILES:
            # Bands are narrow in both rows and width, to keep long tails.
            rank = np.cumsum(counts) * _QUANTILES // (counts.sum() + 1)
            rank += (_tamed(points, counts) * _EVEN_STEPS).astype(np.int64)
            band = np.unique(rank, return_inverse=True)[1]
            points = np.bincount(band, counts * points) / np.bincount(band, counts)
        groups = _merged(level, counts, action[known]) if named else np.zeros(len(points), int)
        size = groups.max(initial=-1) + 1
        if cuts is not None and len(points) <= _MOST_CODES:
            size, edges = len(points), points[:-1] / 2 + points[1:] / 2
            for cut in cuts:
                edges[(points[:-1] < cut) & (cut <= points[1:])] = cut
        codes = cls(points, np.empty(size + 2), groups, edges).encode(values)
        return cls(points, np.bincount(codes, None, size + 2) / len(values), groups, edges)

    @property
    def is_category(self) -> bool:
        return self.edges is None

    def encode(self, values: np.ndarray) -> np.ndarray:
        points, blank = self.points, len(self.shares) - 1
        if self.edges is not None:
            codes = np.searchsorted(self.edges, values, side="right")
        else:
            at = np.searchsorted(points, values)
            listed = np.append(points, np.nan)[at] == values
            codes = np.where(listed, np.append(self.groups, 0)[at], blank - 1)
        return np.where(np.isnan(values), blank, codes).astype(np.uint16)

    def peers(self, cuts: Sequence[float], count: int) -> np.ndarray:
        """For each code, `count` that are spread evenly through the rows of its bin."""
        own = np.append(np.searchsorted(cuts, self.points, "right"), [len(cuts) + 1] * 2)
        sizes, ranks = np.bincount(own, self.shares), (np.arange(count) + 0.5) / count
        below = (np.cumsum(sizes) - sizes)[own, None] + sizes[own, None] * ranks
        return np.searchsorted(np.cumsum(self.shares)[:-1], below).astype(np.uint16)

    @cached_property
    def levels(self) -> np.ndarray:
        """A flag for each level that the rows have, less its mean. A blank is one."""
        level = np.arange(len(self.shares)) if self.is_category else np.append(self.groups, [0, -1])
        seen = np.unique(level[self.shares > 0])
        flags = level[:, None] == (seen if len(seen) > 2 else seen[1:])
        return flags - self.shares @ flags

    @cached_property
    def curves(self) -> np.ndarray:
        """Uncorrelated functions of a number: a straight line, and then ever more wavy splines."""
        count = len(self.points)
        if self.is_category or count < 2:
            return np.empty((len(self.shares), 0))
        from sklearn.preprocessing import SplineTransformer

        shares = self.shares[:count] / self.shares[:count].sum()
        rank = np.cumsum(shares) - shares / 2
        line = _tamed(self.points, shares)
        # Knots are spaced by a blend of rank and value, and wavier splines cost more.
        spline = SplineTransformer(n_knots=_KNOTS).fit_transform((rank + line)[:, None])
        bends = np.diff(np.eye(spline.shape[1]), 2, axis=0)
        smoothest = np.linalg.eigh(bends.T @ bends)[1][:, 2:]
        raw = np.column_stack([np.ones(count), line, spline @ smoothest])[
            :, : min(count, _CURVES + 1)
        ]
        root = np.sqrt(shares + 1e-9)[:, None]
        curves = np.zeros((len(self.shares), raw.shape[1] - 1))
        curves[:count] = (np.linalg.qr(root * raw)[0] / root)[:, 1:]
        return curves


def is_a_name(values: np.ndarray, cluster: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a number works as a name does, like that of a shop.

    That is so if, in one of `targets`, its values differ from their neighbours beyond chance.
    """
    known = np.flatnonzero(np.isfinite(values))
    points, level = np.unique(values[known], return_inverse=True)
    if not _CURVES + 1 < len(points) < 0.7 * len(known):
        return False
    once = np.unique(level * (cluster.max() + 1.0) + cluster[known], return_index=True)[1]
    level, near = level[once], np.arange(len(points) - 2) + np.arange(3)[:, None]
    counts, gaps = np.bincount(level)[near], np.diff(points[near], axis=0)
    bend = np.array([-gaps[1], gaps.sum(axis=0), -gaps[0]])  # is 0 for a straight line
    for target in targets[:, known[once]]:
        sums, squares = (np.bincount(level, target**power)[near] for power in (1, 2))
        rows = counts.sum(axis=0)
        variance = (squares.sum(axis=0) - sums.sum(axis=0) ** 2 / rows) / (rows - 1)
        variance = np.where(variance > 1e-9, variance * np.sum(bend**2 / counts, axis=0), 0)
        z2 = ratio(np.sum(bend * sums / counts, axis=0) ** 2, variance)[variance > 0]
        # A few large jumps are thresholds, which trees find.
        if np.sum(np.minimum(z2, 9) - 1) > 3 * np.sqrt(4 * len(z2)):
            return True
    return False


def _tamed(points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Rising `points` scaled to run from 0 to 1, with any wild ones drawn in."""
    low, high = points[np.searchsorted(np.cumsum(counts) / counts.sum(), [0.01, 0.99])]
    if high > low:
        points = points.clip(low - _WILD * (high - low), high + _WILD * (high - low))
    return (points - points[0]) / np.ptp(points)


def _merged(level: np.ndarray, counts: np.ndarray, action: np.ndarray) -> np.ndarray:
    """A code for each level. Beyond the commonest, they share one.

    If the practice differs among those, they share a few by how often they take an action. Among
    levels that are alike in that, the level cannot pass for an effect of the action.
    """
    codes = np.argsort(np.argsort(-counts, kind="stable"))
    rare = codes >= MOST_LEVELS
    if rare.any():
        codes[rare] = MOST_LEVELS
        taken = sparse.coo_array((np.ones(len(level)), (level, action))).toarray()[rare]
        usual, rows = taken.sum(axis=0) / taken.sum(), counts[rare, None]
        excess = np.sum((taken - rows * usual) ** 2 / (rows * usual * (1 - usual) + 1e-9), axis=0)
        if chdtrc(len(rows) - 1, excess.max()) < 1e-3:
            share = taken[:, excess.argmax()] / counts[rare]
            codes[rare] += np.unique(np.rint(share * _MERGED_LEVELS), return_inverse=True)[1]
    return codes


@dataclass(frozen=True, eq=False)
class ModelTerm:
    """A few features: the products of those that each of `tables` gives for its column's code."""

    kind: str
    columns: tuple[int, ...] = ()
    tables: tuple[np.ndarray, ...] = ()

    @cached_property
    def width(self) -> int:
        return math.prod(table.shape[1] for table in self.tables)

    def features(self, codes: np.ndarray) -> np.ndarray:
        """A row for each feature, from a row of `codes` for each column."""
        product = np.ones((1, codes.shape[1]))
        for at, (column, table) in enumerate(zip(self.columns, self.tables, strict=True)):
            factor = np.take(table.T, codes[column], axis=1)
            product = (product[:, None] * factor).reshape(-1, codes.shape[1]) if at else factor
        return product


CONSTANT = ModelTerm("constant")


def features(terms: Sequence[ModelTerm], codes: np.ndarray) -> np.ndarray:
    """Those of all the `terms`, a row for each."""
    rows, at = np.empty((sum(term.width for term in terms), codes.shape[1])), 0
    for term in terms if codes.shape[1] else ():
        rows[at : (at := at + term.width)] = term.features(codes)
    return rows
