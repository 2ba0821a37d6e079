"""One part of a state, and a column of its values as numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from bellmark.states.layout import CONTAINERS, Misfit

UNKNOWN = -1
"""The code of a value that is not among a category's levels. That of a blank is NaN."""

_EXACT = 2**53  # float64 tells whole numbers apart up to here
_FLAGS = {bool, np.bool_}


@dataclass(frozen=True)
class Part:
    """A number from `low` to `high`, or a category, whose code is its position in `levels`."""

    name: str = ""
    kind: Literal["integer", "real", "category"] = "real"
    low: float = -math.inf
    high: float = math.inf
    levels: tuple[Any, ...] = ()

    @classmethod
    def category(cls, name: str, levels: Sequence[Any]) -> "Part":
        return cls(name, "category", 0, max(len(levels) - 1, 0), tuple(levels))

    @classmethod
    def of(cls, values: Any, name: str = "") -> "Part":
        """The part that has just these `values`: a sequence, an array or a frame's column."""
        values = _plain(values)
        if isinstance(values, np.ndarray):
            kinds = {values.dtype.type}
        else:
            values = [each for each in _distinct(values) if not is_blank(each)]
            kinds = set(map(type, values))
        if kinds and kinds <= _FLAGS:
            return cls.category(name, (False, True))
        if all(issubclass(kind, Real) for kind in kinds):
            low, high = _extremes(values)
            if not all(issubclass(kind, Integral) for kind in kinds):
                return cls(name, "real", float(low), float(high))
            if low == -math.inf or max(-low, high) < _EXACT:
                return cls(name, "integer", low, high)
        levels = np.unique(values).tolist() if isinstance(values, np.ndarray) else values
        try:
            return cls.category(name, sorted(levels))
        except TypeError:
            return cls.category(name, sorted(levels, key=repr))

    def encode(self, values: Any) -> np.ndarray:
        values = _plain(values)
        if self.kind == "category":
            return self._codes(values.tolist() if isinstance(values, np.ndarray) else values)
        if not isinstance(values, np.ndarray):
            kinds = set(map(type, values)) - {type(None), np.bool_}
            if not all(issubclass(kind, Real) for kind in kinds):
                raise Misfit
        return np.asarray(values, np.float64)

    def _codes(self, values: Sequence[Any]) -> np.ndarray:
        try:
            found = map(self._code_of.get, values, repeat(UNKNOWN))
            codes = np.fromiter(found, np.float64, len(values))
        except TypeError:  # not hashable
            raise Misfit from None
        for row in np.flatnonzero(codes == UNKNOWN).tolist():
            if is_blank(values[row]):
                codes[row] = np.nan
            elif isinstance(values[row], CONTAINERS) and not self._has_containers:
                raise Misfit
        return codes

    @cached_property
    def _code_of(self) -> dict[Any, float]:
        return {None: np.nan} | {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _has_containers(self) -> bool:
        return any(isinstance(level, tuple) for level in self.levels)

    def decode(self, codes: np.ndarray) -> list[Any]:
        """A blank number comes back as NaN, and a blank category as None."""
        blank = np.isnan(codes)
        filled = np.where(blank, UNKNOWN, codes)
        if self.kind == "category":
            return list(map([*self.levels, None].__getitem__, filled.astype(np.int64).tolist()))
        whole = self.kind == "integer" and (codes.dtype.kind != "f" or not (filled % 1).any())
        values: list[Any] = filled.astype(np.int64 if whole else np.float64).tolist()
        for row in np.flatnonzero(blank).tolist():
            values[row] = math.nan  # always this one object, so that equal states compare equal
        return values


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _plain(values: Any) -> Any:
    """An array of numbers, or else a sequence of Python values, with None for a frame's blanks."""
    if isinstance(values, tuple | list):
        return values
    if hasattr(values, "null_count"):  # Polars
        if values.dtype.is_decimal():
            values = values.cast(float)
        exact = values.dtype.is_float() or (values.dtype.is_numeric() and not values.null_count())
        return values.to_numpy() if exact else values.to_list()
    if hasattr(values, "isna") and getattr(values.dtype, "char", "O") in "OMm":  # pandas
        return values.to_numpy(object, na_value=None).tolist()
    array = np.asarray(values)
    return array if array.dtype.kind in "biuf" and array.ndim == 1 else array.tolist()


def _distinct(values: Sequence[Any]) -> Sequence[Any]:
    """Where 1 and 1.0 both occur, both are kept, since the second makes the part real."""
    if float in set(map(type, values)):
        return [value for _, value in set(zip(map(type, values), values, strict=True))]
    return list(set(values))


def _extremes(values: Any) -> tuple[Any, Any]:
    if isinstance(values, np.ndarray) and len(values):
        values = [np.fmin.reduce(values).item(), np.fmax.reduce(values).item()]
    known = [each for each in values if not is_blank(each)]
    return min(known, default=-math.inf), max(known, default=math.inf)
