"""What a call comes to: a value at once, or a frame to trace."""

import collections
import functools
import inspect
import random
from collections.abc import Iterator
from enum import EnumMeta
from itertools import accumulate, chain, islice, pairwise
from types import BuiltinMethodType, CellType, CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, NamedTuple

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python import arrays, containers, draws, iteration, mappings, operators  # noqa: F401
from bellmark.compiling.python.library import ask, evaluated, is_pure
from bellmark.compiling.python.objects import (
    CHANGES_OUTSIDE,
    construct,
    frozen,
    is_record,
    lifted,
    lowered,
    methods_for,
    settle,
    special_method,
    thawed,
    type_of,
)
from bellmark.compiling.python.rules import RULES, STAND_INS, Lowering, rule
from bellmark.compiling.python.sequences import UNROLLED, interned, members, new_list
from bellmark.compiling.python.ufuncs import call_ufunc
from bellmark.compiling.tracing.bytecode import NULL, program_of
from bellmark.compiling.tracing.path import CallFrame, Path
from bellmark.compiling.tracing.values import (
    Declined,
    Node,
    Number,
    Ref,
    Split,
    TailCall,
    Variant,
    can_change,
    is_constant,
    is_whole,
    number,
    unknowns,
)

_MOST_ITEMS = 200_000  # that a constant iterator, such as a product of ranges, may give
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# What these give may be, or go on reading, a list that they were given. A copy would not do.
_SHARING = {min, max, enumerate, zip, reversed, chain, accumulate, pairwise, np.asarray, np.flip}
_ATTRIBUTES = {1: 0, 2: 1, 8: 2}  # the flags of MAKE_FUNCTION, and the part that each sets


class Definition(NamedTuple):
    """The head of a function made in traced code. Its parts are globals, defaults and cells."""

    code: CodeType


def closure(code: CodeType, names: dict[str, Any], flags: int, attributes: list[Any]) -> Node:
    function = Node(Definition(code), ((), None, (), names))
    for flag, value in zip((bit for bit in (1, 2, 4, 8) if flags & bit), attributes, strict=True):
        function = _with_attribute(None, value, function, flag)
    return function


@rule("with_attribute", split=0)
def _with_attribute(path: Path | None, value: Any, function: Node, flag: int) -> Node:
    own = enumerate(function.parts)
    return Node(function.head, tuple(value if at == _ATTRIBUTES.get(flag) else p for at, p in own))


@rule("call_with")
def _call_with(path: Path, first: Any, second: Any, arguments: Any, keywords: Any) -> TailCall:
    function, named = second if first is NULL else first, None if keywords is NULL else keywords
    if (listed := members(path, arguments)) is None:
        if isinstance(size := getattr(path.content(arguments), "length", None), Number):
            raise Split(size, range(min(size.high, 8) + 1))
        return TailCall(_call_with_list, (function, arguments, named))
    return TailCall(function, listed, _by_name(path, named))


def _call_with_list(function: Any, arguments: Any, keywords: Any) -> Any:
    return _call_with(function, None, list(arguments), keywords)


def _by_name(path: Path, keywords: Any) -> dict[str, Any]:
    if not isinstance(keywords, Node):
        return {} if keywords is None else dict(keywords)
    return dict(zip(*(path.content(each).parts for each in keywords.parts[:2]), strict=True))


def resolve(path: Path, call: TailCall) -> Any:
    """The first that applies: the function itself on constants, a rule, a stand-in, its code."""
    result: Any = call
    while isinstance(result, TailCall):
        result = _resolve_once(path, result.function, result.arguments, result.keywords or {})
    return result


def _resolve_once(path: Path, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if isinstance(function, Variant):
        raise Split(function)
    if isinstance(function, Node) and function.head is MethodType:
        return TailCall(function.parts[0], (function.parts[1], *arguments), keywords)
    pure = not isinstance(function, Node) and is_pure(function)
    given = (*arguments, *keywords.values())
    if pure and is_constant(given) and _are_inert(function, arguments, keywords):
        return _folded(path, function, arguments, keywords)
    key = function if type(function).__hash__ is not None else None
    found = RULES.get(key)
    if isinstance(function, np.ufunc) and not keywords:
        found = Lowering(functools.partial(call_ufunc, function), None)
    if found is not None:
        for each in given[: found.split]:
            if isinstance(each, Variant):
                raise Split(each)
        if (result := found.apply(path, *arguments, **keywords)) is not NotImplemented:
            return result
    if pure and _are_known(path, key, given) and _are_inert(function, arguments, keywords):
        positional, named = lowered(frozen(path, (arguments, tuple(keywords.values()))))
        return _folded(path, function, positional, dict(zip(keywords, named, strict=True)))
    if key in STAND_INS:
        return TailCall(STAND_INS[key], arguments, keywords)
    return _other(path, TailCall(function, arguments, keywords), pure)


def _other(path: Path, call: TailCall, pure: bool) -> Any:
    function, arguments, keywords = call.function, call.arguments, call.keywords or {}
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, _GENERATORS):
        raise Unsupported("draws from a generator other than the rng that it is given")
    if isinstance(function, BuiltinMethodType) and (cls := methods_for(type(owner))):
        if not pure:
            raise Unsupported(CHANGES_OUTSIDE)
        if hasattr(cls, name):
            return TailCall(getattr(cls, name), (owner, *arguments), keywords)
    if pure:
        settle(frozen(path, arguments))
        if isinstance(owner, str) or function in (str, format, repr) or isinstance(function, type):
            return _by_cases(path, call)
        return ask(path, function, *arguments, **keywords)
    if isinstance(function, MethodType):
        if name == "_make" and is_record(owner):
            return TailCall(_make, (owner, *arguments))
        return TailCall(function.__func__, (owner, *arguments), keywords)
    if isinstance(function, functools.partial):
        return TailCall(
            function.func, (*function.args, *arguments), {**function.keywords, **keywords}
        )
    if isinstance(function, FunctionType) or type_of(path, function) is FunctionType:
        return frame_for(path, call)
    if is_record(function):
        return construct(function, arguments, keywords)
    if hasattr(function, "cache_info") or hasattr(function, "py_func"):  # remembered, or Numba's
        return TailCall(function.__wrapped__, arguments, keywords)
    if not isinstance(function, type) and (method := special_method(function, "__call__")):
        return TailCall(method, (function, *arguments), keywords)
    raise Unsupported(f"calls {name or 'a ' + type(function).__name__}")


def _make(cls: Any, items: Any) -> Any:
    return cls(*containers._unpacked(items, len(cls._fields)))


def _by_cases(path: Path, call: TailCall) -> Any:
    """Text, or an object such as a member of an enumeration, is made for each value it can have."""
    if type_of(path, call.arguments[0]) is GeneratorType:
        return TailCall(_on_list, (call.function, *call.arguments))
    for each in filter(is_whole, unknowns(frozen(path, call.arguments))):
        if isinstance(call.function, EnumMeta):
            raise Split(number(each), [member.value for member in call.function])  # type: ignore[var-annotated]
        if (known := number(each)).high - known.low <= 2 * UNROLLED and not known.may_be_bool:
            raise Split(known, range(known.low, known.high + 1))
    made = call.function.__name__ if isinstance(call.function, type) else "text"
    raise Unsupported(f"makes {made} from a number")


def _on_list(function: Any, items: Any) -> Any:
    return function(list(items))


def _are_inert(function: Any, arguments: Any, keywords: dict[str, Any]) -> bool:
    """Whether a call with these would run no function of the user's and use up nothing."""
    given = (*arguments, *keywords.values())
    calls_back = function in (min, max, sorted, accumulate)
    if calls_back and any(callable(each) and not is_pure(each) for each in given):
        return False
    return "out" not in keywords and not any(isinstance(each, Iterator) for each in given)


def _are_known(path: Path, function: Any, values: tuple[Any, ...]) -> bool:
    """Whether `values` are constants, or lists and arrays of constants for which copies serve."""
    inner = [path.content(each) for each in values if isinstance(each, Ref | tuple)]
    if any(map(can_change, inner)) or (function in _SHARING and can_change(values)):
        return False
    found = unknowns(frozen(path, values))
    return all(isinstance(e, Node) and e.head in (list, slice, arrays.Array) for e in found)


def _folded(path: Path, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", "")
    if name == "getitem" and isinstance(arguments[0], collections.defaultdict):
        return TailCall(mappings.looked_up, arguments)
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        raise Unsupported(CHANGES_OUTSIDE)
    try:
        result = evaluated(function, arguments, keywords)
    except Exception:
        raise Declined from None
    if isinstance(result, Iterator):
        if len(items := list(islice(result, _MOST_ITEMS + 1))) > _MOST_ITEMS:
            raise Unsupported(f"reads through over {_MOST_ITEMS:,} combinations")
        return TailCall(iter, (interned(path, tuple(items)),))
    # What is newly made belongs to the function, which may change it.
    is_slice = name == "getitem" and isinstance(arguments[1], slice)
    if name in ("getitem", "get", "min", "max") and not is_slice:
        return result
    if type(result) is list:
        return (
            new_list(path, *result)
            if len(result) <= 8 * UNROLLED
            else TailCall(containers._list, (result,))
        )
    if type(result) is dict:
        return mappings.named_values(path, *result.values(), tuple(result))
    if type(result) is np.ndarray and result.base is None and 0 < result.size <= 8 * UNROLLED:
        return result if any(result is each for each in arguments) else thawed(path, lifted(result))
    return result


def frame_for(path: Path, call: TailCall) -> CallFrame:
    function, keywords = call.function, call.keywords or {}
    if isinstance(function, Node):
        code, (defaults, named, cells, names) = function.head.code, function.parts
    else:
        code, names, cells = function.__code__, function.__globals__, function.__closure__ or ()
        defaults, named = function.__defaults__, function.__kwdefaults__
    plain = not (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or keywords)
    if plain and len(call.arguments) == code.co_argcount and not code.co_kwonlyargcount:
        variables = dict(zip(code.co_varnames, call.arguments, strict=False))
    else:
        twin = FunctionType(code, {}, None, defaults, tuple(CellType() for _ in cells))
        twin.__kwdefaults__ = _by_name(path, named)
        try:
            bound = inspect.signature(twin).bind(*call.arguments, **keywords)
        except TypeError:
            raise Unsupported(
                "makes a call with arguments that the compiler does not know"
            ) from None
        bound.apply_defaults()
        variables = dict(bound.arguments)
        if code.co_flags & inspect.CO_VARKEYWORDS:
            name, rest = variables.popitem()
            variables[name] = mappings.named_values(path, *rest.values(), tuple(rest))
    variables.update(zip(code.co_freevars, cells, strict=True))
    return CallFrame(program_of(code), names, variables, [])
