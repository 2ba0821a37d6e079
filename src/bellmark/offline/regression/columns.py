"""Columns as small whole numbers, so that any function of one is a table to look up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_QUANTILES, _EVEN_STEPS, _MOST_LEVELS = 256, 128, 100
_KNOTS, _CURVES = 8, 8


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """Codes a number by the narrow band that it falls in, and a category by its level.

    The last code is a blank's. A category's rarest levels share the one before it.
    """

    is_category: bool
    points: np.ndarray
    """A category's commonest levels, or the mean of each band."""
    shares: np.ndarray
    """Of the rows, for each code."""

    @classmethod
    def of(cls, values: np.ndarray, is_category: bool) -> "CodedColumn":
        distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        if is_category:
            points = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        elif len(distinct) <= _QUANTILES:
            points = distinct
        else:  # bands are narrow in both rows and width, so that long tails keep their shape
            rank = np.cumsum(counts) * _QUANTILES // (counts.sum() + 1)
            rank += ((distinct - distinct[0]) / np.ptp(distinct) * _EVEN_STEPS).astype(np.int64)
            band = np.unique(rank, return_inverse=True)[1]
            points = np.bincount(band, counts * distinct) / np.bincount(band, counts)
        codes = cls(is_category, points, np.empty(0)).encode(values)
        return cls(is_category, points, np.bincount(codes, None, len(points) + 2) / len(values))

    def encode(self, values: np.ndarray) -> np.ndarray:
        points = self.points
        if self.is_category:
            codes = np.searchsorted(points, values)
            codes[np.append(points, np.nan)[codes] != values] = len(points)
        else:
            codes = np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)
        return np.where(np.isnan(values), len(points) + 1, codes).astype(np.uint16)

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
        from sklearn.preprocessing import SplineTransformer

        count = len(self.points)
        if self.is_category or count < 2:
            return np.empty((len(self.shares), 0))
        shares = self.shares[:count] / self.shares[:count].sum()
        line = (self.points - self.points[0]) / np.ptp(self.points)
        rank = np.cumsum(shares) - shares / 2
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
