"""How Bellmark's own code is compiled.

* `kernel` and `lean_kernel` compile a function that Python calls, and cache it on disk.
* `inline` marks a helper for use inside kernels. Called from Python, it is plain Python.
* `record` lets kernels call the methods of a `NamedTuple`. The record's class picks the code at
  compile time, so one loop serves many rules at no cost, and can still be cached.

Kernels release the GIL, so Python threads run them in parallel.
"""

import contextlib
import gc
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, config, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, register_jitable

from bellmark._cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Reference counting makes a tight loop over records several times slower. Without it a function
# cannot allocate, and must not return an array to code that does count.
_LEAN = {"_nrt": False, "error_model": "numpy"}

wide: Callable[[Any], int] = cast(Any, np.int64)
"""In a kernel `int(x)` keeps a narrow integer narrow. This makes it the usual 64 bits."""


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function`, which may allocate arrays. `options` go to `numba.njit`."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    compiled = _dispatcher(function, **options)
    compiled._cache = KernelCache(function)
    compiled.compile = _uncollected()(compiled.compile)
    return compiled


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """The compiler makes so many objects that collecting garbage takes a sixth of its time."""
    with global_compiler_lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


_machine_code: dict[tuple[Any, bytes], Any] = {}


def specialised(kernel: Function, *arguments: Any) -> Function:
    """`kernel` for arguments of these types only, which it does not check.

    For nested records, working out the types takes 30 times as long as the call itself.
    """
    try:
        key = kernel, compute_fingerprint(arguments)
    except (NotImplementedError, ValueError):  # a user's record may hold anything
        return kernel
    if key not in _machine_code:
        _machine_code[key] = cast(Any, kernel).compile(tuple(map(numba.typeof, arguments)))
    return _machine_code[key]


def lean_kernel(function: Function, **options: Any) -> Function:
    """Compile `function`, which allocates nothing and returns only numbers."""
    return kernel(function, **_LEAN, **options)


def inline(function: Function) -> Function:
    """Let kernels call `function`, which allocates nothing and returns no array."""
    return register_jitable(forceinline=True, **_LEAN)(function)


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    if not config.DISABLE_JIT:
        return numba.njit(function, **options)
    with _switched_on():
        compiled = numba.njit(function, **options)
    compiled.compile = _switched_on()(compiled.compile)
    return compiled


@contextlib.contextmanager
def _switched_on() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is for debugging a user's own code. Kernels cannot run as Python."""
    with global_compiler_lock:
        before, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = before


_methods: dict[FunctionType, Any] = {}
_names: Counter[str] = Counter()


def record(cls: Class) -> Class:
    """Let kernels call the methods of `cls`, a `NamedTuple` or a subclass of one.

    The methods follow the rules of `inline`.
    """
    # Numba tells records apart by name, so a class defined again in a notebook needs a new one.
    _names[cls.__name__] += 1
    cls.__name__ += "_" * (_names[cls.__name__] - 1)
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and name[0] != "_" and method not in _methods:
            _methods[method] = _compile_method(method)
    return cls


def record_like(model: type) -> Callable[[Class], Class]:
    """`record`, taking missing methods from `model`, since a `NamedTuple` can have no base."""

    def complete(cls: Class) -> Class:
        for name, method in vars(model).items():
            if isinstance(method, FunctionType) and method in _methods and not hasattr(cls, name):
                setattr(cls, name, method)
        return record(cls)

    return complete


def _compile_method(method: FunctionType) -> Any:
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = _dispatcher(method, **options, **_LEAN)

    @lower_builtin(method, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if len(arguments) < len(signature.args):  # Numba leaves out a receiver with no fields
            arguments = [context.make_tuple(builder, signature.args[0], ()), *arguments]
        implementation = context.get_function(types.Dispatcher(compiled), signature)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, arguments)

    return compiled


@templates.infer_getattr
class _RecordMethods(templates.AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method: Any = getattr(owner.instance_class, name, None)
        if not isinstance(method, FunctionType) or method not in _methods:
            return None
        callee = types.Dispatcher(_methods[method])

        class MethodCall(templates.AbstractTemplate):
            key = staticmethod(method)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                plain = (owner, *map(types.unliteral, arguments))
                return callee.get_call_type(self.context, plain, keywords).as_method()

        return types.BoundFunction(MethodCall, owner)


def struct(**fields: Any) -> np.dtype:
    """A NumPy type whose `fields` kernels read and write as attributes."""
    return np.dtype(list(fields.items()), align=True)


@intrinsic
def call_python(typing_context: Any, address: Any) -> Any:
    """From a kernel, call the Python function whose `id` is `address`, with no arguments.

    Data passes through arrays that both sides hold. An exception leaves the kernel as it would
    leave Python code. The kernel's caller must keep the function alive.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), ())
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """From a kernel, start to fetch `array[index]` from memory. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [place, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep close, data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate
