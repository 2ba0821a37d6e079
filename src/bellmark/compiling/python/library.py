"""Library functions that depend on their arguments alone.

With constant arguments one is called at compile time. Otherwise, unless the compiler has its own
version, the machine code calls back to Python for it, and remembers the answers.
"""

import _thread
import builtins
import contextlib
import ctypes
import enum
import fractions
import functools
import itertools
import math
import operator
import statistics
import sys
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.packing import Packing
from bellmark.compiling.python.objects import Huge, frozen, lifted, settle, thawed
from bellmark.compiling.python.rules import rule
from bellmark.compiling.tracing import memory
from bellmark.compiling.tracing.kinds import COUNT, opened, stored
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import Buffer, Node, Number, rewritten, unknowns

_NAMES = {
    builtins: "abs all any ascii bool callable chr divmod enumerate float format frozenset "
    "hasattr int isinstance len list max min ord pow range repr reversed round slice sorted str "
    "sum tuple zip",
    operator: "abs add and_ contains eq floordiv ge getitem gt invert is_ le lshift lt matmul mod "
    "mul ne neg not_ or_ pos pow rshift sub truediv xor",
    itertools: "accumulate chain combinations combinations_with_replacement pairwise permutations "
    "product",
    statistics: "fmean mean median pstdev pvariance stdev variance",
    fractions: "Fraction",
    np: "all allclose any append arange argmax argmin argsort around array array_equal asarray "
    "average bool_ clip concatenate convolve count_nonzero cumprod cumsum diff digitize dot eye "
    "flatnonzero flip float64 full inner int64 interp isclose linspace max mean median min ones "
    "ones_like outer polyval prod roll round searchsorted sort std sum var where zeros zeros_like",
    np.linalg: "norm",
}
_PURE = {getattr(module, name) for module, names in _NAMES.items() for name in names.split()}
_PURE |= set(filter(callable, vars(math).values()))
_READING = {"get", "keys", "values", "items", "index", "count", "copy", "tolist", "item", "astype"}
_READING |= {"sum", "min", "max", "mean", "argmax", "argmin", "any", "all", "cumsum", "dot", "prod"}
_OF_DISTRIBUTIONS = {"pmf", "pdf", "logpmf", "logpdf", "cdf", "sf", "ppf", "mean", "std", "var"}
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_REMEMBERED = 100_000


def is_pure(function: Any) -> bool:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
    if isinstance(function, np.ufunc | enum.EnumMeta):
        return True
    if isinstance(function, BuiltinMethodType) and not isinstance(owner, type(sys) | type):
        unchanging = isinstance(owner, str | int | float | frozenset | np.generic)
        return unchanging or (
            name in _READING and isinstance(owner, tuple | list | dict | range | np.ndarray)
        )
    if _is_distribution(owner) and isinstance(function, MethodType):
        return name in _OF_DISTRIBUTIONS
    return _is_distribution(function) or (type(function).__hash__ is not None and function in _PURE)


def _is_distribution(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.stats") and hasattr(value, "cdf")


def evaluated(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        return function(*arguments, **keywords)


@rule(split=0)
def ask(path: Path, function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Have Python work out `function`, which gives numbers, each time that it is needed."""
    code, given = path.code, frozen(path, (arguments, tuple(keywords.values())))
    settle(given)
    name = getattr(function, "__name__", "a library")
    if any(
        isinstance(each, Buffer) and isinstance(each.length, Number) for each in unknowns(given)
    ):
        raise Unsupported(f"calls {name} on a list whose length varies")
    given = _in_registers(path, given)
    question = Packing(opened(given))

    def answer(words: tuple[float, ...]) -> Any:
        positional, named = question.decode(words)
        return evaluated(function, positional, dict(zip(keywords, named, strict=True)))

    reply = Packing(stored([lifted(_an_answer(answer, question.width, name))]))
    if not reply.width:
        raise Unsupported(f"calls {name}, which does not give numbers")
    address = Number(int, code.scratch(max(question.width, reply.width)), 0, COUNT.high)
    memory.store(code, address, 0, given, question.kind)
    code.kept.append(callback := _callback(answer, question.width, reply))
    entry = ctypes.cast(callback, ctypes.c_void_p).value or 0
    code.guard(code.emit(f"icmp ne i64 {code.call(entry, 'i64', f'i64 {address.register}')}, 0"))
    return thawed(path, memory.load(code, address, 0, reply.kind))


def _in_registers(path: Path, value: Any) -> Any:
    """`value`, with each row of a table in it read out."""
    return rewritten(
        value, lambda each: _read_out(path, each) if isinstance(each, Buffer) else each
    )


def _read_out(path: Path, run: Buffer) -> Any:
    items = tuple(_in_registers(path, memory.item(path.code, run, at)) for at in range(run.length))
    return Node(Huge(np.array), (items,)) if run.type is np.ndarray else items


def _an_answer(answer: Any, width: int, name: str) -> Any:
    """The answer to some question, which shows what kind of thing all answers are."""
    for words in (2.0,) * width, (1.0,) * width, (0.5,) * width, tuple(range(1, width + 1)):
        with contextlib.suppress(Exception):
            return answer(words)
    raise Unsupported(f"calls {name} in a way that the compiler does not know")


def _callback(answer: Any, width: int, reply: Packing) -> Any:
    asked = ctypes.c_double * width

    @functools.lru_cache(_REMEMBERED)
    def remembered(question: bytes) -> bytes:
        return reply.encode(answer(tuple(asked.from_buffer_copy(question)))).tobytes()

    def respond(address: int) -> int:
        try:
            words = remembered(ctypes.string_at(address, 8 * width))
        except KeyboardInterrupt:  # it cannot pass through machine code
            _thread.interrupt_main()
            return 0
        except Exception:
            return 0
        ctypes.memmove(address, words, len(words))
        return len(words)

    return _CALLBACK(respond)
