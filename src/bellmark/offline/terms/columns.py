"""Columns as small whole numbers, so that any function of one is a table to look up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

_QUANTILES, _EVEN_STEPS = 256, 128
_MOST_LEVELS, _MERGED_LEVELS = 100, 20
_WILD = 3
"""A number is wild if it is this many times the range of most of its column outside it."""
_KNOTS, _CURVES = 8, 8


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """Codes a number by the narrow band that it falls in, and a category by its level.

    The last code is a blank's, and the one before it that of a level that is not listed.
    """

    points: np.ndarray
    """A category's levels, or the mean of each band."""
    shares: np.ndarray
    """Of the rows, for each code."""
    level_codes: np.ndarray | None = None
    """For a category, the code of each of its `points`."""

    @classmethod
    def of(cls, values: np.ndarray, is_category: bool, action: np.ndarray) -> "CodedColumn":
        known, level_codes = np.isfinite(values), None
        points, level, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        size = len(points)
        if is_category:
            level_codes = _merged(level, counts, action[known])
            size = level_codes.max(initial=-1) + 1
        elif size > _QUANTILES:  # bands are narrow in both rows and width, to keep long tails
            rank = np.cumsum(counts) * _QUANTILES // (counts.sum() + 1)
            rank += (_tamed(points, counts) * _EVEN_STEPS).astype(np.int64)
            band = np.unique(rank, return_inverse=True)[1]
            points = np.bincount(band, counts * points) / np.bincount(band, counts)
            size = len(points)
        codes = cls(points, np.empty(size + 2), level_codes).encode(values)
        return cls(points, np.bincount(codes, None, size + 2) / len(values), level_codes)

    @property
    def is_category(self) -> bool:
        return self.level_codes is not None

    def encode(self, values: np.ndarray) -> np.ndarray:
        points, blank = self.points, len(self.shares) - 1
        if self.level_codes is None:
            codes = np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)
        else:
            at = np.searchsorted(points, values)
            listed = np.append(points, np.nan)[at] == values
            codes = np.where(listed, np.append(self.level_codes, 0)[at], blank - 1)
        return np.where(np.isnan(values), blank, codes).astype(np.uint16)

    @cached_property
    def levels(self) -> np.ndarray:
        """A flag for each code that the rows have, less its mean. Of a number, only for blanks."""
        seen = np.flatnonzero(self.shares)
        if not self.is_category:
            seen = seen[seen > len(self.points)]
        seen = seen[self.shares[seen] < 1]
        flags = np.eye(len(self.shares))[:, seen] - self.shares[seen]
        return flags[:, :1] if len(seen) == 2 else flags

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
    rare = codes >= _MOST_LEVELS
    if rare.any():
        codes[rare] = _MOST_LEVELS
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
