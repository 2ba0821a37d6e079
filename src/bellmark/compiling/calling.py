"""How kernels call a user's compiled code: by address, so that they can still be cached."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


@intrinsic
def call_native(
    typing_context: Any, address: Any, state: Any, action: Any, out: Any, rng: Any
) -> Any:
    """Call the compiled function at `address` on a state's vector and an action's position.

    It writes its results in `out` and gives their count. A negative count means that it declines:
    it has left the generator at `rng` as it was, and the call is to be made in Python.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def data(at: int) -> Any:
            return context.make_array(signature.args[at])(context, builder, arguments[at]).data

        passed = data(1), arguments[2], data(3), arguments[4]
        kind = ir.FunctionType(arguments[0].type, [each.type for each in passed])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), passed)

    return types.int64(types.int64, state, types.int64, out, types.int64), generate
