"""Calling NumPy's own compiled loops, whose last digits may not be those of the C library."""

import ctypes
from numbers import Real
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.arrays import MANY, TYPES, mapped, power, power_of_items, scalar
from bellmark.compiling.python.library import ask
from bellmark.compiling.python.objects import type_of
from bellmark.compiling.python.rules import rule
from bellmark.compiling.tracing.arithmetic import MACHINE, flag, operand
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import SURELY, Number, TailCall, is_number, number

_POINTER_OF = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_ON_INTS = {np.minimum: min, np.maximum: max, np.absolute: abs}
_ALIKE = {*_ON_INTS, np.add, np.subtract, np.negative, np.floor, np.ceil, np.trunc, np.sign}
"""These give equal results for an int and for the equal float."""


def call_ufunc(ufunc: Any, path: Path, *values: Any) -> Any:
    if ufunc is np.power:
        return TailCall(power, (ufunc, *values))
    if any(issubclass(type_of(path, each), MANY) for each in values):
        return TailCall(mapped, (ufunc, *values))
    return _call_loop(ufunc, path, *values)


@rule(power_of_items)
def _power_of_items(path: Path, *values: Any) -> Any:
    found = _call_loop(np.power, path, *values)
    return TailCall(ask, (np.power, *values)) if found is NotImplemented else found


def _call_loop(ufunc: Any, path: Path, *values: Any) -> Any:
    if not all(map(is_number, values)) or (ufunc.nin, ufunc.nout) != (len(values), 1):
        return NotImplemented
    code, types = path.code, [number(each).type for each in values]
    if set(types) == {int} and ufunc in _ON_INTS:
        return TailCall(_on_ints, (_ON_INTS[ufunc], *values))
    may_be_ints = Real in types and float not in types
    if may_be_ints and ufunc not in _ALIKE and any(each[-2:] == ">l" for each in ufunc.types):
        raise Unsupported(f"calls {ufunc.__name__} on what is an int on some paths only")
    given = [np.dtype(float if kind is Real else kind) for kind in types]
    dtypes, loop = ufunc._resolve_dtypes_and_context((*given, None))
    kinds: list[Any] = [TYPES.get(each) for each in dtypes]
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
    kind = Real if kinds[-1] is float and may_be_ints else kinds[-1]
    result = code.emit(f"load {MACHINE[kind]}, ptr {code.pointer(cells[-1])}")
    return flag(result, True) if kind is bool else Number(kind, result, numpy=SURELY)


def _on_ints(function: Any, *values: int) -> Any:
    return scalar(function(*values), int)
