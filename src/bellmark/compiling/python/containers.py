"""Stand-ins for lists and tuples. Code that raises is left to Python."""

from typing import Any

from bellmark.compiling.python.rules import methods_of, rule, stands_in
from bellmark.compiling.python.searching import position
from bellmark.compiling.python.sequences import (
    UNROLLED,
    append,
    as_tuple,
    members,
    new_list,
    shorten,
)
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import Declined, Node, Number, Ref, Split


@rule(list)
def _copied_list(path: Path, source: Any = ()) -> Any:
    items = members(path, source)
    return NotImplemented if items is None else new_list(path, *items)


@stands_in(list)
def _list(source: Any) -> list[Any]:
    items: list[Any] = []
    for each in source:
        append(items, each)
    return items


@rule(tuple)
def _copied_tuple(path: Path, source: Any = ()) -> Any:
    return NotImplemented if (items := members(path, source)) is None else items


@stands_in(tuple)
def _tuple(source: Any) -> Any:
    return as_tuple(_list(source))


@rule("exactly")
def _exactly(path: Path, source: Any, count: int) -> Any:
    if (items := members(path, source)) is not None and len(items) != count:
        raise Declined
    return NotImplemented if items is None else items


@stands_in("exactly")
def _unpacked(source: Any, count: int) -> Any:
    return _first(_list(source), count)


@rule()
def _first(path: Path, items: Any, count: int) -> Any:
    if isinstance(size := getattr(path.content(items), "length", None), Number):
        raise Split(size, [count])
    if (size or len(path.content(items).parts)) != count:
        raise Declined
    shorten(path, items, count)
    return members(path, items)


@stands_in("starred")
def _starred(source: Any, before: int, after: int) -> Any:
    items = list(source)
    end = len(items) - after
    if end < before:
        raise ValueError
    return (*_unpacked(items[:before], before), items[before:end], *_unpacked(items[end:], after))


@stands_in("give_to")
def _give_to(value: Any, container: Any, method: str) -> None:
    getattr(container, method)(value)


@stands_in("formatted")
def _formatted(value: Any, form: str, conversion: int) -> str:
    return format((str, repr, ascii)[conversion - 1](value) if conversion else value, form)


def joined(cls: type, first: Any, second: Any) -> Any:
    return cls(extended(list(first), second))


def extended(items: list[Any], more: Any) -> list[Any]:
    for each in list(more):
        append(items, each)
    return items


@rule(extended)
def _extended_at_once(path: Path, items: Any, more: Any) -> Any:
    """With no loop, which deep in others would not be unrolled."""
    ours, theirs = members(path, items), members(path, more)
    if ours is None or theirs is None or not isinstance(items, Ref) or len(ours) > 8 * UNROLLED:
        return NotImplemented
    path.heap[items.key] = Node(list, ours + theirs)
    return items


def repeated(cls: type, items: Any, times: int) -> Any:
    return cls([each for _ in range(times) for each in items])


def in_order(how: Any, first: Any, second: Any) -> Any:
    """A comparison of two sequences, which their first unequal items decide."""
    for at in range(min(len(first), len(second))):
        if first[at] != second[at]:
            return how(first[at], second[at])
    return how(len(first), len(second))


def _bound(given: Any, size: int, otherwise: int, least: int) -> int:
    if given is None:
        return otherwise
    return max(given + size, least) if given < 0 else min(given, size + least)


def places(key: slice, size: int) -> range:
    step = 1 if key.step is None else key.step
    if step > 0:
        return range(_bound(key.start, size, 0, 0), _bound(key.stop, size, size, 0), step)
    return range(_bound(key.start, size, size - 1, -1), _bound(key.stop, size, -1, -1), step)


def sliced(source: Any, key: slice) -> Any:
    items = [source[at] for at in places(key, len(source))]
    if isinstance(source, str):
        return "".join(items)
    return items if isinstance(source, list) else as_tuple(items)


def spliced(items: list[Any], key: slice, new: Any) -> None:
    replaced = places(key, len(items))
    if replaced.step != 1:
        raise NotImplementedError
    rest = list(new) + items[max(replaced.start, replaced.stop) :]
    shorten(items, replaced.start)
    extended(items, rest)


def in_range(numbers: range, value: int) -> bool:
    low, high, step = numbers.start, numbers.stop, numbers.step
    inside = low <= value < high if step > 0 else high < value <= low
    return bool(inside and (abs(step) == 1 or (value - low) % step == 0))


def is_listed(keys: Any, key: Any) -> bool:
    return position(keys, key) >= 0


def contains(source: Any, key: Any) -> bool:
    return position(list(source), key) >= 0


@methods_of(tuple, list, range)
class _SequenceMethods:
    def index(self: Any, value: Any) -> int:
        if isinstance(self, range):
            at = (value - self.start) // self.step if in_range(self, value) else -1
        else:
            at = position(self, value)
        if at < 0:
            raise ValueError
        return at

    def count(self: Any, value: Any) -> int:
        return sum(bool(each == value) for each in self)

    def copy(self: Any) -> list[Any]:
        return list(self)

    append = append

    def extend(self: Any, more: Any) -> None:
        extended(self, more)

    def insert(self: Any, at: int, value: Any) -> None:
        self[at:at] = [value]

    def pop(self: Any, at: int = -1) -> Any:
        value, last = self[at], len(self) - 1
        for later in range(at + last + 1 if at < 0 else at, last):
            self[later] = self[later + 1]
        shorten(self, last)
        return value

    def remove(self: Any, value: Any) -> None:
        self.pop(self.index(value))

    def reverse(self: Any) -> None:
        self[:] = self[::-1]

    def sort(self: Any, key: Any = None, reverse: bool = False) -> None:
        keys = list(self) if key is None else [key(each) for each in self]
        for end in range(1, len(self)):
            at = end
            while at > 0 and (keys[at - 1] < keys[at] if reverse else keys[at] < keys[at - 1]):
                keys[at - 1], keys[at] = keys[at], keys[at - 1]
                self[at - 1], self[at] = self[at], self[at - 1]
                at -= 1
