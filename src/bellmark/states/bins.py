"""States made of binned numbers. A bin's label, such as "[2, 5)", is all that defines it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.states.labels import Labels
from bellmark.states.layout import Misfit
from bellmark.states.parts import UNKNOWN, Part
from bellmark.states.space import StateSpace

_EDGE = r"(-?(?:inf|\d+(?:\.\d+)?(?:e[+-]\d+)?))"
_BIN = re.compile(rf"\[{_EDGE}, {_EDGE}\)")


class BinnedLabels(Labels):
    """Labels that are bins, or tuples with bins among their parts. `find` takes raw values too."""

    def find(self, label: Any) -> int | None:
        if (found := super().find(label)) is not None:
            return found
        try:
            return super().find(self._binned(self.space.values_in(label)))
        except Misfit:
            return None

    def positions(self, states: Any) -> np.ndarray:
        try:
            matrix = self.raw_space.encode(list(states) if isinstance(states, Labels) else states)
        except ModelError:  # they are the bins' own labels
            return super().positions(states)
        for at, bins in enumerate(self.bins):
            if bins:
                lows, highs, names = zip(*bins, strict=True)
                values, codes = matrix[:, at], self.space.parts[at].encode(names)
                inside = np.searchsorted(lows, values, side="right") - 1
                codes = np.where(
                    (inside < 0) | (values >= np.take(highs, inside)), UNKNOWN, codes[inside]
                )
                matrix[:, at] = np.where(np.isnan(values), np.nan, codes)
        return self._index.find(matrix)

    def could_hold(self, label: Any) -> bool:
        return self.raw_space.fits(label) or super().could_hold(label)

    @cached_property
    def raw_space(self) -> StateSpace:
        """The states before they are binned."""
        pairs = zip(self.space.parts, self.bins, strict=True)
        return StateSpace(
            tuple(Part(p.name) if bins else p for p, bins in pairs), self.space.layout
        )

    def _binned(self, values: list[Any]) -> Any:
        return self.space.layout.build(map(_bin_of, values, self.bins))

    @cached_property
    def bins(self) -> list[list[tuple[float, float, str]]]:
        """For each part of the state, its bins in order."""
        return [sorted(filter(None, map(_bounds, part.levels))) for part in self.space.parts]


def with_bins(labels: Labels) -> Labels:
    """`labels`, accepting raw values if they name bins."""
    named = any(_bounds(part) for label in labels[:100] for part in _parts(label))
    return BinnedLabels(labels) if named else labels


def cut(values: np.ndarray, bins: int | Sequence[float], name: str) -> tuple[np.ndarray, list[str]]:
    """The bin of each value (-1 for NaN), and the bins' labels.

    `bins` is the edges between bins, or how many bins of about equal counts to make.
    """
    known = ~np.isnan(values)
    if isinstance(bins, Sequence | np.ndarray) and not isinstance(bins, str):
        edges = [check_number(f"Each bin edge of {name!r}", edge) for edge in bins]
        if any(low >= high for low, high in pairwise(edges)):
            raise ModelError(f"The bin edges of {name!r} must rise, unlike {list(bins)}.")
    else:
        count = check_count(f"The number of bins of {name!r}", bins, 1, 10_000)
        edges = _even_edges(values[known], count) if known.any() else []
    names = [repr(edge).removesuffix(".0") for edge in (-np.inf, *edges, np.inf)]
    codes = np.where(known, np.searchsorted(edges, values, side="right"), -1)
    return codes, [f"[{low}, {high})" for low, high in pairwise(names)]


def _even_edges(values: np.ndarray, count: int) -> list[float]:
    """Quantiles, rounded to a small part of the narrowest bin so that they read well."""
    points = np.unique(np.quantile(values, np.linspace(0, 1, count + 1)))
    if len(points) < 2:
        return []
    digits = 2 - int(np.floor(np.log10(np.diff(points).min())))
    edges = [round(point, digits) for point in points[1:-1].tolist()]
    return edges if edges or count == 1 else [float(points.mean())]


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def _bounds(part: Any) -> tuple[float, float, str] | None:
    match = _BIN.fullmatch(part) if isinstance(part, str) else None
    return (float(match[1]), float(match[2]), part) if match else None


def _bin_of(part: Any, bins: list[tuple[float, float, str]]) -> Any:
    if bins and isinstance(part, Real):
        if part != part:
            return None
        low, high, name = bins[bisect_right(bins, float(part), key=lambda each: each[0]) - 1]
        if low <= float(part) < high:
            return name
    return part
