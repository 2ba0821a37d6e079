"""Compiling a user's own function, apart from the kernels that call it."""

import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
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
    keys, count = list(example) if isinstance(example, dict) else None, len(example)

    class DictsAsTuples(compiler.Compiler):
        """Numba's dicts are no quicker than Python's, so a literal one keeps only its values."""

        def compile_extra(self, source: Any) -> Any:
            code = compiler.run_frontend(source)
            for block in code.blocks.values():
                for line in block.find_insts(ir.Assign):
                    if getattr(line.value, "op", None) == "build_map":
                        named, values = zip(*line.value.items, strict=True)
                        if [code.infer_constant(name) for name in named] == keys:
                            line.value = ir.Expr.build_tuple(list(values), line.loc)
            code._definitions = ir_utils.build_definitions(code.blocks)
            return self.compile_ir(code)

    try:
        size, kind = len(state), np.dtype(type(state[0])).type
        options = {"boundscheck": True, "pipeline_class": DictsAsTuples}
        own = numba.njit(getattr(function, "py_func", function), **options)
        call = numba.njit(lambda state, action: own(state)) if unary else own

        def fill_from_tuple(numbers: Any, results: Any) -> None:
            position = 0
            for number in numba.literal_unroll(numbers):
                results[position] = number
                position += 1  # noqa: SIM113 - an unrolled loop cannot enumerate

        def fill_from_list(numbers: Any, results: Any) -> None:
            for position in range(count):
                results[position] = numbers[position]

        fill = numba.njit(fill_from_tuple if isinstance(example, tuple | dict) else fill_from_list)

        def attempt(vector: Any, action: int, results: Any) -> bool:
            state = to_fixed_tuple(numba.carray(vector, size, np.float64).astype(kind), size)
            numbers = call(state, actions[action])
            if len(numbers) != count:
                return False
            fill(numbers, numba.carray(results, count, np.float64))
            total = 0.0
            for number in numba.carray(results, count, np.float64):
                total += number
            return bool(np.isfinite(total))

        risky = numba.njit(attempt)

        def guarded(vector: Any, action: int, results: Any) -> int:
            try:
                return risky(vector, action, results)
            except Exception:
                return 0

        with warnings.catch_warnings(action="ignore"):
            return numba.cfunc(types.int64(types.voidptr, types.int64, types.voidptr))(guarded)
    except Exception:  # Numba refuses code with errors of many kinds
        return None
