"""Compiling a user's own function, apart from the kernels that call it."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from numba import literal_unroll
from numba.core import compiler, ir, ir_utils, types
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple


@intrinsic
def call_native(typing_context: Any, address: Any, vector: Any, action: Any, results: Any) -> Any:
    """From a kernel, call the `native_function` at `address`. The kernel can still be cached."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def data(at: int) -> Any:
            return context.make_array(signature.args[at])(context, builder, arguments[at]).data

        passed = data(1), arguments[2], data(3)
        kind = llvm.FunctionType(arguments[2].type, [each.type for each in passed])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), passed)

    return types.int64(types.int64, vector, types.int64, results), generate


def native_function(
    function: Callable[..., Any], state: Any, actions: tuple[Any, ...], example: Any, unary: bool
) -> Any:
    """A user's `function(state, action)` as a C function, or None if Numba cannot compile it.

    It takes the state as a float64 vector, the action's position, and a vector for the numbers
    that `function` gives, which are like `example`. It gives 0 if it fails.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            pipeline = _dicts_as_tuples(list(example) if isinstance(example, dict) else None)
            plain = getattr(function, "py_func", function)
            own = _inner(plain, boundscheck=True, pipeline_class=pipeline)
            call = _inner(lambda state, action: own(state)) if unary else own
            return _for_c(call, state, actions, example)
    except Exception:  # Numba refuses code with errors of many kinds
        return None


def _inner(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def _dicts_as_tuples(keys: list[Any] | None) -> type:
    """Numba's dicts are no quicker than Python's, so one written with `keys` keeps only values."""

    class Pipeline(compiler.Compiler):
        def compile_extra(self, function: Any) -> Any:
            code = compiler.run_frontend(function)
            for block in code.blocks.values():
                for line in block.find_insts(ir.Assign):
                    if getattr(line.value, "op", None) == "build_map":
                        names, values = zip(*line.value.items, strict=True)
                        if list(map(code.infer_constant, names)) != keys:
                            raise TypeError("The names are not always the same.")
                        line.value = ir.Expr.build_tuple(list(values), line.loc)
            code._definitions = ir_utils.build_definitions(code.blocks)
            return self.compile_ir(code)

    return Pipeline


def _for_c(call: Any, state: Any, actions: tuple[Any, ...], example: Any) -> Any:
    size, count = len(state), len(example)
    fill = _from_tuple if isinstance(example, tuple | dict) else _from_list
    convert = _unchanged if isinstance(state[0], float) else _whole

    def attempt(vector: Any, action: int, results: Any) -> bool:
        try:
            state = to_fixed_tuple(convert(numba.carray(vector, size, np.float64)), size)
            numbers = call(state, actions[action])
            if len(numbers) != count:
                return False
            return math.isfinite(fill(numbers, numba.carray(results, count, np.float64)))
        except Exception:
            return False

    return numba.cfunc(types.int64(types.voidptr, types.int64, types.voidptr))(attempt)


@_inner
def _unchanged(vector: np.ndarray) -> np.ndarray:
    return vector


@_inner
def _whole(vector: np.ndarray) -> np.ndarray:
    return vector.astype(np.int64)


@_inner
def _from_tuple(numbers: Any, results: np.ndarray) -> float:
    """Copy `numbers`, which may be of mixed types, and give their sum."""
    position, total = 0, 0.0
    for number in literal_unroll(numbers):
        results[position] = number
        position, total = position + 1, total + results[position]
    return total


@_inner
def _from_list(numbers: Any, results: np.ndarray) -> float:
    total = 0.0
    for position in range(len(results)):
        results[position] = numbers[position]
        total += results[position]
    return total
