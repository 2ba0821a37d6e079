"""Stand-ins for NumPy on numbers and on arrays with one axis."""

import ctypes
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
from bellmark.compiling.python.objects import settle, type_of
from bellmark.compiling.python.rules import methods_of, rule, stands_in
from bellmark.compiling.python.sequences import members
from bellmark.compiling.tracing.arithmetic import MACHINE, convert, flag, operand, truncated
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import Call, Number, Run, is_constant, is_number, number

_TYPES: dict[Any, Any] = {np.dtype(kind): kind for kind in (bool, int, float)}
_MANY = (np.ndarray, list, tuple, range)
_POINTER_OF = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@rule()
def scalar(path: Path, value: Any, kind: type) -> Any:
    """`value` as NumPy's bool, int64 or float64."""
    if not isinstance(value, Number):
        return np.dtype(kind).type(value)
    if kind is bool and value.type is not bool:
        return Call(operator.ne, (replace(value, numpy=True), 0))
    cast = truncated(path.code, value) if kind is int else convert(path.code, value, kind)
    return replace(cast, numpy=True)


for _kind in _TYPES:
    rule(_kind.type)(partial(scalar, kind=_TYPES[_kind]))


@rule()
def _element_type(path: Path, cells: Any, dtype: Any) -> type:
    if dtype is not None:
        if np.dtype(dtype) not in _TYPES:
            raise Unsupported(f"makes an array of {np.dtype(dtype)}, not of int64, float64 or bool")
        return _TYPES[np.dtype(dtype)]
    items = members(path, cells)
    settle(items)
    items = (path.content(cells).element,) if items is None else items
    if not all(map(is_number, items)):
        raise Unsupported("makes an array that is not one row of numbers")
    kinds = {number(each).type for each in items} or {float}
    if Real in kinds and float not in kinds:
        raise Unsupported("makes an array that is of ints on some paths and of floats on others")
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
stands_in(np.append)(lambda a, b: array([*_listed(a), *_listed(b)]))
stands_in(np.where)(lambda test, a, b: mapped(lambda t, x, y: _either(t, x, y), test, a, b))
stands_in(np.clip)(lambda value, low, high: _clipped(value, low, high))


def _listed(value: Any) -> Any:
    return value if isinstance(value, _MANY) else [value]


def _either(test: Any, first: Any, second: Any) -> Any:
    return scalar(first if test else second, _element_type([first, second], None))


def _clipped(value: Any, low: Any, high: Any) -> Any:
    value = value if low is None else np.maximum(value, low)
    return value if high is None else np.minimum(value, high)


def mapped(function: Any, *values: Any) -> Any:
    """`function` of the items at each place. A number stands at all places."""
    sizes = [len(each) for each in values if isinstance(each, _MANY)]
    if not sizes:
        return function(*values)
    if min(sizes) != max(sizes):
        raise NotImplementedError
    return array([function(*[_at(each, at) for each in values]) for at in range(sizes[0])])


def _at(value: Any, at: int) -> Any:
    return value[at] if isinstance(value, _MANY) else value


_AS_UFUNC = {operator.invert: np.invert, operator.pow: np.power}


def operate(how: Any, *values: Any) -> Any:
    if how is operator.pow and isinstance(values[1], int) and values[1] == 2:
        return mapped(operator.mul, values[0], values[0])
    return mapped(_AS_UFUNC.get(how, how), *values)


def update(how: Any, target: "Array", other: Any) -> "Array":
    if (result := operate(how, target, other))._kind is not target._kind:
        raise NotImplementedError
    target[:] = result
    return target


def call_ufunc(path: Path, ufunc: Any, *values: Any) -> Any:
    """NumPy's own compiled loop is called, since its last digits may not be the C library's."""
    if any(issubclass(type_of(path, each), _MANY) for each in values):
        return Call(mapped, (ufunc, *values))
    if not all(map(is_number, values)) or (ufunc.nin, ufunc.nout) != (len(values), 1):
        return NotImplemented
    code, types = path.code, [number(each).type for each in values]
    if set(types) == {int} and ufunc in _ON_INTS:
        return Call(_on_ints, (_ON_INTS[ufunc], *values))
    given = [np.dtype(float if kind is Real else kind) for kind in types]
    dtypes, loop = ufunc._resolve_dtypes_and_context((*given, None))
    kinds: list[Any] = [_TYPES.get(each) for each in dtypes]
    if None in kinds or (int in kinds and ufunc is np.power):  # that loop may raise
        return NotImplemented
    ufunc._get_strided_loop(loop)
    function, context, data = (ctypes.c_int64 * 3).from_address(
        _POINTER_OF(loop, b"numpy_1.24_ufunc_call_info")
    )
    cells, addresses = [code.scratch(8) for _ in kinds], code.pointer(code.scratch(len(kinds)))
    for at, cell in enumerate(cells):
        code.do(
            f"store i64 {cell}, ptr {code.emit(f'getelementptr i64, ptr {addresses}, i64 {at}')}"
        )
    for value, kind, cell in zip(values, kinds, cells, strict=False):
        word = int if kind is bool else kind
        code.do(f"store {MACHINE[word]} {operand(code, value, word)}, ptr {code.pointer(cell)}")
    sizes = code.array(np.array([1])), code.array(np.array([each.itemsize for each in dtypes]))
    before, after = code.symbol(context, loop), code.symbol(data, loop) if data else 0
    code.call(
        function, "i32", f"i64 {before}", f"ptr {addresses}", *(f"i64 {e}" for e in (*sizes, after))
    )
    kind = Real if kinds[-1] is float and Real in types and float not in types else kinds[-1]
    result = code.emit(f"load {MACHINE[kind]}, ptr {code.pointer(cells[-1])}")
    return flag(result, True) if kind is bool else Number(kind, result, numpy=True)


_ON_INTS = {np.minimum: min, np.maximum: max, np.absolute: abs}


def _on_ints(function: Any, *values: int) -> Any:
    return scalar(function(*values), int)


def selected(path: Path, source: Any, key: Any) -> Any:
    """`source[key]` for an array from outside, and a key that is not one number."""
    if not isinstance(key, tuple):
        return Call(_taken, (source, key))
    if isinstance(source, Run) or not all(is_number(e) or type(e) is slice for e in key):
        return Call(_taken_in_turn, (source, key))
    unknown = [axis for axis, each in enumerate(key) if not is_constant(each)]
    known = tuple(each for each in key if is_constant(each))
    view = np.moveaxis(source, unknown, range(len(unknown)))[(slice(None),) * len(unknown) + known]
    return Call(_taken_in_turn, (view, tuple(key[axis] for axis in unknown)))


def _taken_in_turn(source: Any, key: tuple[Any, ...]) -> Any:
    for each in key[:-1]:
        source = source[range(-(2**40), 2**40).index(each) - 2**40]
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
        if not isinstance(key, (slice, *_MANY)):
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
        if cells._kind is float and len(cells) >= 8:  # from there NumPy adds in another order
            return ask(np.sum, cells)
        total = scalar(0, float if cells._kind is float else int)
        for each in cells:
            total = total + each
        return total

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


def _place_of_best(cells: Any, better: Any) -> Any:
    best = 0
    for at, each in enumerate(cells):
        if each != each:
            raise NotImplementedError
        best = at if better(each, cells[best]) else best
    return scalar(best, int)


for _name in ["sum", "mean", "cumsum", "dot", "argmax", "argmin", "max", "min", "any", "all"]:
    stands_in(getattr(np, _name))(getattr(Array, _name))
