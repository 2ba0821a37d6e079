"""Rules for the length, items and iteration of tuples, lists, ranges, strings and arrays."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Set, ValuesView
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.objects import CHANGES_OUTSIDE, special_method, type_of
from bellmark.compiling.python.rules import rule
from bellmark.compiling.tracing import memory
from bellmark.compiling.tracing.arithmetic import calculate, compare, operand, pick, require, within
from bellmark.compiling.tracing.kinds import COUNT
from bellmark.compiling.tracing.path import Path, Place, Progress
from bellmark.compiling.tracing.values import (
    EXACT,
    Buffer,
    Declined,
    Node,
    Number,
    Ref,
    Split,
    TailCall,
    Value,
    Variant,
    can_change,
    is_constant,
    is_number,
    is_whole,
    number,
    parts,
    same,
)

UNROLLED = 32
"""Loops over constants are unrolled while all those in progress make no more turns than this."""

_SEQUENCES = (tuple, list, range, str, np.ndarray)


def members(path: Path, sequence: Any) -> tuple[Any, ...] | None:
    """The items of a tuple, or of a list made here whose length is known."""
    content = path.content(sequence)
    if isinstance(content, Node):
        return content.parts if content.head is list else None
    return tuple(content) if isinstance(content, tuple) else None


@rule("new_tuple", split=0)
def _new_tuple(path: Path, *items: Any) -> tuple[Any, ...]:
    return items


@rule("new_list", split=0)
def new_list(path: Path, *items: Any) -> Ref:
    return path.new(Node(list, items))


@rule(range)
def _range(path: Path, *bounds: Any) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(step, Number) and is_whole(step):
        raise Split(step, [each for each in range(-8, 9) if step.low <= each <= step.high and each])
    ends = (within(path.code, whole(end), -EXACT, EXACT) for end in (start, stop))
    return Node(range, (*ends, range(0, 0, step).step))


def whole(index: Any) -> Any:
    if is_whole(index):
        return index
    if is_number(index) and number(index).type is not float:
        raise Unsupported("counts with a number that is an int on some paths and a float on others")
    raise Declined


@rule(len)
def length(path: Path, sequence: Any) -> Any:
    content, code = path.content(sequence), path.code
    if method := special_method(content, "__len__"):
        return TailCall(method, (sequence,))
    if isinstance(content, Buffer):
        return content.length
    if isinstance(content, Node) and content.head is range:
        start, stop, step = content.parts
        span = calculate(code, operator.sub, *((stop, start) if step > 0 else (start, stop)))
        if abs(step) > 1:
            span = calculate(code, operator.add, span, abs(step) - 1)
            span = calculate(code, operator.floordiv, span, abs(step))
        kind = replace(COUNT, high=max(number(span).high, 0))
        return pick(code, compare(code, operator.gt, span, 0), span, 0, kind)
    if (items := members(path, sequence)) is not None:
        return len(items)
    if not isinstance(content, Collection):
        raise Declined
    return len(content)


def item_at(path: Path, sequence: Any, index: Any) -> Any:
    """`sequence[index]`, for an index from 0 up to its length."""
    content, code = path.content(sequence), path.code
    if isinstance(content, Buffer):
        return memory.item(code, content, index)
    if type_of(path, content) is range:
        start, stop, step = parts(content) or (content.start, content.stop, content.step)
        if not isinstance(start, Number) and not isinstance(index, Number):
            return start + step * int(index)
        a, b = number(start), number(stop)
        low, high = (a.low, b.high - 1) if step > 0 else (b.low + 1, a.high)
        offset = code.emit(f"mul nsw i64 {operand(code, index, int)}, {step}")
        register = code.emit(f"add nsw i64 {operand(code, start, int)}, {offset}")
        return Number(int, register, low, max(low, high))
    items = content.parts if isinstance(content, Node) else content
    if not isinstance(index, Number):
        return items[int(index)]
    cases = range(max(index.low, 0), min(index.high + 1, len(items)))
    if not cases:
        raise Declined
    if is_constant(items) and not (len(items) <= UNROLLED and any(map(_is_irregular, items))):
        return memory.item(code, memory.table(code, items), index)
    if is_constant(items) or can_change(items):
        raise Split(index, cases)
    found = items[cases[0]]
    for case in cases[1:]:
        found = memory.select(code, compare(code, operator.eq, index, case), items[case], found)
    return found


def _is_irregular(value: Any) -> bool:
    """Whether a table of such values is worth less than knowing which one is meant."""
    if isinstance(value, list):
        return not all(map(is_number, value))
    return isinstance(value, dict | set) or any(map(_is_irregular, parts(value) or ()))


def checked_index(path: Path, sequence: Any, index: Any) -> Any:
    code, size = path.code, length(path, sequence)
    if number(whole(index)).low < 0:
        wrapped = calculate(code, operator.add, index, size)
        index = memory.select(code, compare(code, operator.lt, index, 0), wrapped, index)
    require(code, compare(code, operator.lt, index, size))
    return within(code, index, 0, number(size).high - 1)


def indexed(path: Path, sequence: Any, index: Any) -> Any:
    """`sequence[index]` for one whole number."""
    if not issubclass(type_of(path, sequence), _SEQUENCES):
        if isinstance(sequence, Value) or sequence is None or is_number(sequence):
            raise Declined
        raise Unsupported(f"looks into a {type(sequence).__name__}")
    if type_of(path, sequence) is np.ndarray and is_number(index) and may_be_bool(index):
        raise Unsupported("indexes an array with a truth value")
    try:
        return item_at(path, sequence, checked_index(path, sequence, index))
    except Split:
        size = length(path, sequence)
        raise Split(index, range(max(index.low, -size), min(index.high + 1, size))) from None


def may_be_bool(value: Any) -> bool:
    return number(value).type is bool or number(value).may_be_bool


def _own(path: Path, items: Any) -> Any:
    if not isinstance(items, Ref):
        raise Unsupported(CHANGES_OUTSIDE)
    return path.content(items)


@rule(split=2)
def set_item(path: Path, items: Any, index: Any, value: Any) -> None:
    content, code = _own(path, items), path.code
    place = checked_index(path, items, index)
    if isinstance(content, Buffer):
        path.heap[items.key] = run = memory.able_to_hold(code, content, value)
        return memory.put(code, run, place, value)
    if isinstance(place, Number) and can_change((content, value)):
        raise Split(index, range(max(index.low, -place.high - 1), place.high + 1))
    changed = (
        memory.select(code, compare(code, operator.eq, place, at), value, old)
        for at, old in enumerate(content.parts)
    )
    path.heap[items.key] = Node(list, tuple(changed))
    return None


@rule(split=1)
def append(path: Path, items: Any, value: Any) -> None:
    if isinstance(content := _own(path, items), Buffer):
        path.heap[items.key] = memory.appended(path.code, content, value)
    else:
        path.heap[items.key] = Node(list, (*content.parts, value))


@rule()
def shorten(path: Path, items: Any, size: Any) -> None:
    """Keep the first `size` items, of at least that many."""
    if isinstance(content := _own(path, items), Buffer) and isinstance(size, Number):
        path.heap[items.key] = replace(content, length=within(path.code, size, 0, EXACT))
    elif isinstance(size, Number):
        raise Split(size, range(len(content.parts) + 1))
    else:
        path.heap[items.key] = Node(list, tuple(item_at(path, items, at) for at in range(size)))


@rule()
def as_tuple(path: Path, items: Ref) -> Any:
    """A list that nothing else refers to, as a tuple."""
    content = path.content(items)
    return replace(content, type=tuple) if isinstance(content, Buffer) else content.parts


@rule(iter)
def _iterator(path: Path, source: Any) -> Any:
    content = path.content(source)
    if isinstance(content, Node) and isinstance(content.head, Place | Progress):
        return source
    if isinstance(source, Mapping | Set | ValuesView):
        source = tuple(source)
    elif method := special_method(source, "__iter__"):
        return (
            TailCall(method, (source,))
            if isinstance(source, Value)
            else _iterator(path, (*source,))
        )
    elif not issubclass(type_of(path, source), _SEQUENCES):
        if source is None or is_number(source):
            raise Declined
        raise Unsupported(f"reads through a {type_of(path, source).__name__}")
    size = length(path, source)
    heads = (each.head for each in path.heap if isinstance(each, Node))
    turns = math.prod(head.length or 1 for head in heads if isinstance(head, Progress))
    has_unknowns = members(path, source) is not None and not is_constant(members(path, source))
    if not isinstance(size, Number) and (has_unknowns or turns * size <= UNROLLED or size < 2):
        return path.new(Node(Progress(0, size), (source, 0)))
    if isinstance(source, tuple):  # unlike a tuple, a list is not looked into at every merge
        source = interned(path, source)
    return path.new(Node(Progress(None, 1), (source, 0)))


def interned(path: Path, items: tuple[Any, ...]) -> list[Any]:
    """One list for the same items, so that paths that made them apart are seen to agree."""
    known = path.code.tables.setdefault((len(items), "lists"), [])
    if (found := next((each for each in known if same(tuple(each), items)), None)) is None:
        known.append(found := list(items))
    return found


def advanced(path: Path, iterator: Ref, may_unroll: bool) -> tuple[Any, Callable[[], Any]]:
    """Whether the iterator has another item, and a function that takes it."""
    code, content = path.code, path.content(iterator)
    (unrolled, size), (sequence, index) = content.head, content.parts
    if isinstance(sequence, Variant):
        raise Split(sequence)
    end = length(path, sequence)
    if isinstance(end, Number) or (not may_unroll and is_constant(members(path, sequence))):
        unrolled, size = None, 1

    def take() -> Any:
        place = replace(index, high=number(end).high - 1) if isinstance(index, Number) else index
        found = item_at(path, sequence, place)
        if isinstance(index, Number):
            following: Any = replace(COUNT, register=code.emit(f"add nsw i64 {index.register}, 1"))
        else:
            following = index + 1
        head = Progress(None if unrolled is None else following, size)
        path.heap[iterator.key] = Node(head, (sequence, following))
        return found

    return compare(code, operator.lt, index, end), take
