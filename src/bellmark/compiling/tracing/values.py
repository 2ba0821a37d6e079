"""What stands for a Python value while a function is traced.

Whatever is known at compile time stands for itself, and a tuple may hold any mix of the two.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellmark.compiling.obstacles import Unsupported

LARGEST = 2**63 - 1
EXACT = 2**53
"""Up to here, every whole number is a float64."""

NEVER, MAYBE, SURELY = range(3)
NUMBERS = {bool: bool, int: int, float: float, np.bool_: bool, np.int64: int, np.float64: float}


class Declined(Exception):
    """This path through the function is left to Python, which will usually raise."""


class Split(Exception):
    """The present step needs `value` as a constant, so it is traced again for each of `cases`."""

    def __init__(self, value: "Variant | Number", cases: Sequence[int] = ()) -> None:
        self.value = value
        self.cases = range(len(value.options)) if isinstance(value, Variant) else cases


class Value:
    """Something that is known only at run time. Without its register it is a *kind* of value."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Number(Value):
    type: type
    """`bool`, `int`, `float`, or `Real` for a float that Python may hold as an equal int."""
    register: str | None = None
    low: int = -LARGEST
    high: int = LARGEST
    numpy: int = NEVER
    """Whether Python holds it as a NumPy scalar, which follows other rules here and there."""
    may_be_bool: bool = False
    """Whether, on some paths, Python holds this int or `Real` as an equal bool."""


@dataclass(frozen=True, slots=True)
class Ref(Value):
    """Something that can change, such as a list that the function made. A path holds its state."""

    key: int


@dataclass(frozen=True, slots=True, eq=False)
class Node(Value):
    """An object made of `parts`. Its `head` is its class, or says what else it is."""

    head: Any
    parts: tuple[Any, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Variant(Value):
    """The one of `options` at position `tag`: a string label, say, or either a tuple or None."""

    tag: Number
    options: tuple[Any, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Buffer(Value):
    """A sequence in memory, with `room` for so many items of the kind `element`."""

    type: type
    element: Any
    address: Any
    length: Any
    room: Any = 0


class TailCall(NamedTuple):
    """An operation's answer when it is to be found by tracing `function`."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any] | None = None


def is_number(value: Any) -> bool:
    if type(value) is int:
        return abs(value) <= LARGEST
    return type(value) is Number or type(value) in NUMBERS


def is_whole(value: Any) -> bool:
    return (is_number(value) or isinstance(value, int)) and number(value).type in (bool, int)


def number(value: Any) -> Number:
    """`value` as a `Number`, whose register is a literal if it is a constant."""
    if isinstance(value, Number):
        return value
    kind = NUMBERS.get(type(value), int if isinstance(value, int) else None)
    if kind is None or (kind is int and abs(int(value)) > LARGEST):
        raise Unsupported(f"computes with a value of type {type(value).__name__}")
    numpy = SURELY if isinstance(value, np.generic) else NEVER
    if kind is float:
        return Number(float, f"0x{np.float64(value).view(np.uint64):016X}", numpy=numpy)
    return Number(kind, str(int(value)), int(value), int(value), numpy)


def wider(first: type, second: type) -> type:
    """The type of a number that is of one type on some paths and of the other on the rest."""
    if first is second:
        return first
    return int if {first, second} == {bool, int} else Real


def parts(value: Any) -> tuple[Any, ...] | None:
    return value if isinstance(value, tuple) else value.parts if type(value) is Node else None


def with_parts(value: Any, new: Iterable[Any]) -> Any:
    if type(value) is Node:
        return Node(value.head, tuple(new))
    return tuple.__new__(type(value), new)


def rewritten(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to all that has no parts."""
    inner = parts(value)
    if inner is None:
        return change(value)
    return with_parts(value, [rewritten(each, change) for each in inner])


def unknowns(value: Any) -> Iterator[Value]:
    """All in `value` that is not a constant, outermost first."""
    if isinstance(value, Value):
        yield value
    for each in parts(value) or ():
        yield from unknowns(each)


def is_constant(value: Any) -> bool:
    return next(unknowns(value), None) is None


def can_change(value: Any) -> bool:
    return any(type(each) is Ref for each in unknowns(value))


def same(first: Any, second: Any) -> bool:
    """Whether the two stand for one value, or are one kind."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, Node):
        return first.head == second.head and same(first.parts, second.parts)
    if isinstance(first, Variant | Buffer):
        return all(same(getattr(first, name), getattr(second, name)) for name in first.__slots__)
    if isinstance(first, float):
        return first == second and math.copysign(1, first) == math.copysign(1, second)
    return isinstance(first, Number | Ref | int | str | range | np.generic) and first == second
