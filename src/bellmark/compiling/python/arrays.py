"""Stand-ins for NumPy on numbers and on arrays with one axis."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.containers import places
from bellmark.compiling.python.library import ask
from bellmark.compiling.python.objects import settle
from bellmark.compiling.python.rules import methods_of, rule, stands_in
from bellmark.compiling.python.sequences import may_be_bool, members
from bellmark.compiling.tracing.arithmetic import convert, truncated
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import (
    SURELY,
    Buffer,
    Number,
    TailCall,
    is_constant,
    is_number,
    number,
)

TYPES: dict[Any, Any] = {np.dtype(kind): kind for kind in (bool, int, float)}
MANY = (np.ndarray, list, tuple, range)


@rule()
def scalar(path: Path, value: Any, kind: type) -> Any:
    """`value` as NumPy's bool, int64 or float64."""
    if not isinstance(value, Number):
        return np.dtype(kind).type(value)
    if kind is bool and value.type is not bool:
        return TailCall(operator.ne, (replace(value, numpy=SURELY), 0))
    cast = truncated(path.code, value) if kind is int else convert(path.code, value, kind)
    return replace(cast, numpy=SURELY, may_be_bool=False)


for _kind in TYPES:
    rule(_kind.type)(partial(scalar, kind=TYPES[_kind]))


@rule()
def _element_type(path: Path, cells: Any, dtype: Any) -> type:
    if dtype is not None:
        if np.dtype(dtype) not in TYPES:
            raise Unsupported(f"makes an array of {np.dtype(dtype)}, not of int64, float64 or bool")
        return TYPES[np.dtype(dtype)]
    items = members(path, cells)
    settle(items)
    items = (path.content(cells).element,) if items is None else items
    if not all(map(is_number, items)):
        raise Unsupported("makes an array that is not one row of numbers")
    kinds = {number(each).type for each in items} or {float}
    if float not in kinds and (Real in kinds or (int in kinds and all(map(may_be_bool, items)))):
        raise Unsupported("makes an array that is of one type on some paths, and another on others")
    return next(kind for kind in (float, int, bool) if kind in kinds)


@stands_in(np.array)
def array(items: Any, dtype: Any = None) -> "Array":
    kind = _element_type(cells := list(items), dtype)
    return Array(range(len(cells)), [scalar(each, kind) for each in cells], kind)


@stands_in(np.asarray)
def _as_array(items: Any, dtype: Any = None) -> Any:
    kept = isinstance(items, np.ndarray) and (dtype is None or items.dtype == dtype)
    return items if kept else array(items, dtype)


@stands_in(np.full)
def _full(size: int, value: Any, dtype: Any = None) -> "Array":
    return array([value] * size, dtype)


stands_in(np.zeros)(lambda size, dtype=float: _full(size, 0, dtype))
stands_in(np.ones)(lambda size, dtype=float: _full(size, 1, dtype))
stands_in(np.arange)(lambda *bounds: array(range(*bounds), int))
stands_in(np.concatenate)(lambda rows: array([each for row in rows for each in row]))
stands_in(np.flip)(lambda items: _as_array(items)[::-1])
stands_in(np.where)(lambda test, a, b: mapped(_either, test, a, b))
stands_in(np.clip)(lambda value, low, high: _clipped(value, low, high))


def _listed(value: Any) -> Any:
    return value if isinstance(value, MANY) else [value]


def _either(test: Any, first: Any, second: Any) -> Any:
    return scalar(first if test else second, _element_type([first, second], None))


def _clipped(value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def mapped(function: Any, *values: Any) -> Any:
    """`function` of the items at each place. A number stands at all places."""
    sizes = [len(each) for each in values if isinstance(each, MANY)]
    if not sizes:
        return function(*values)
    if min(sizes) != max(sizes):
        raise NotImplementedError
    return array([function(*[_at(each, at) for each in values]) for at in range(sizes[0])])


def _at(value: Any, at: int) -> Any:
    return value[at] if isinstance(value, MANY) else value


def operate(how: Any, *values: Any) -> Any:
    if how is operator.pow:
        return power(how, *values)
    return mapped(np.invert if how is operator.invert else how, *values)


def power(how: Any, base: Any, exponent: Any) -> Any:
    """Given one of a few exponents for all items, NumPy takes a short cut with other digits."""
    if how is operator.pow and isinstance(exponent, int) and exponent == 2:
        return mapped(operator.mul, base, base)
    if isinstance(exponent, MANY) or exponent not in (-1, 0.5, 2):
        return mapped(power_of_items, base, exponent)
    return ask(how, base, exponent)


def power_of_items(base: Any, exponent: Any) -> Any:
    """Stands for NumPy's loop. See ufuncs.py."""


def update(how: Any, target: "Array", other: Any) -> "Array":
    if (result := operate(how, target, other))._kind is not target._kind:
        raise NotImplementedError
    target[:] = result
    return target


def selected(path: Path, source: Any, key: Any) -> Any:
    """`source[key]` for an array from outside, and a key that is not one number."""
    if not isinstance(key, tuple):
        return TailCall(_taken, (source, key))
    if isinstance(source, Buffer) or not all(is_number(e) or type(e) is slice for e in key):
        return TailCall(_taken_in_turn, (source, key))
    unknown = [axis for axis, each in enumerate(key) if not is_constant(each)]
    known = tuple(each for each in key if is_constant(each))
    view = np.moveaxis(source, unknown, range(len(unknown)))[(slice(None),) * len(unknown) + known]
    return TailCall(_taken_in_turn, (view, tuple(key[axis] for axis in unknown)))


def _taken_in_turn(source: Any, key: tuple[Any, ...]) -> Any:
    for each in key[:-1]:
        if isinstance(each, (slice, *MANY)):
            raise NotImplementedError
        source = source[each]
    return source[key[-1]]


def _taken(source: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return Array(places(key, len(source)), source, _element_type([source[0]], None))
    if _element_type(list(key), None) is bool:
        return array(
            [each for each, wanted in zip(source, key, strict=True) if wanted], source.dtype
        )
    return array([source[at] for at in key])


@methods_of(np.ndarray)
@dataclass(frozen=True)
class Array:
    """Some `_places` of a list, so that a slice shares its cells. Most methods serve any array."""

    _places: Any
    _cells: Any
    _kind: type
    _stands_for: ClassVar = np.ndarray

    @staticmethod
    def _as_python(places: Any, cells: Any, kind: type) -> np.ndarray:
        return np.array([cells[at] for at in places], kind)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[Any]:
        return (self._cells[at] for at in self._places)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return Array(self._places[key], self._cells, self._kind)
        return (
            _taken(self, key)
            if isinstance(key, (np.ndarray, list))
            else self._cells[self._places[key]]
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, (slice, *MANY)):
            self._cells[self._places[key]] = scalar(value, self._kind)
            return
        chosen = self._places[key] if isinstance(key, slice) else _taken(array(self._places), key)
        for at, each in zip(chosen, mapped(lambda _, each: each, chosen, value), strict=True):
            self._cells[at] = scalar(each, self._kind)

    @property
    def size(self) -> int:
        return len(array(self))

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @property
    def dtype(self) -> Any:
        return _element_type([self[0]], None)

    def astype(self, dtype: Any) -> "Array":
        return array(self, dtype)

    def copy(self) -> "Array":
        return array(self)

    def tolist(self) -> list[Any]:
        return [self.dtype(each) for each in self]

    def sum(self) -> Any:
        cells = array(self)
        total, done = scalar(0, float if cells._kind is float else int), 0
        if cells._kind is float and len(cells) >= 8:  # NumPy keeps eight running sums
            if len(cells) > 128:
                return ask(np.sum, cells) if _is_known(len(cells)) else _left_to_python()
            sums, done = [cells[at] for at in range(8)], 8
            while done + 8 <= len(cells):
                sums, done = [sums[at] + cells[done + at] for at in range(8)], done + 8
            a, b, c, d, e, f, g, h = sums
            total = (a + b + (c + d)) + (e + f + (g + h))
        for at in range(done, len(cells)):
            total = total + cells[at]
        return total

    def prod(self) -> Any:
        return math.prod(array(self), start=scalar(1, int))

    def mean(self) -> Any:
        return Array.sum(array(self, float)) / len(self)

    def cumsum(self) -> "Array":
        total: Any = 0
        return array([total := total + each for each in array(self)])

    def dot(self, other: Any) -> Any:
        products = mapped(operator.mul, self, other)
        return products.sum() if products._kind is int else ask(np.dot, self, other)

    def argmax(self) -> Any:
        return _place_of_best(array(self), operator.gt)

    def argmin(self) -> Any:
        return _place_of_best(array(self), operator.lt)

    def max(self) -> Any:
        return array(self)[Array.argmax(self)]

    def min(self) -> Any:
        return array(self)[Array.argmin(self)]

    def any(self) -> Any:
        return scalar(any(_listed(self)), bool)

    def all(self) -> Any:
        return scalar(all(_listed(self)), bool)

    clip = _clipped


@rule()
def _is_known(path: Path, value: Any) -> bool:
    return is_constant(value)


def _left_to_python() -> Any:
    raise NotImplementedError


def _place_of_best(cells: Any, better: Any) -> Any:
    best = 0
    for at, each in enumerate(cells):
        if each != each:
            raise NotImplementedError
        best = at if better(each, cells[best]) else best
    return scalar(best, int)


for _name in [
    "sum",
    "prod",
    "mean",
    "cumsum",
    "dot",
    "argmax",
    "argmin",
    "max",
    "min",
    "any",
    "all",
]:
    stands_in(getattr(np, _name))(getattr(Array, _name))
