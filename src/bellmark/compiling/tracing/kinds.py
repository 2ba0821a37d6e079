"""The least kind that covers two values, for where paths meet and for what is kept in memory."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.tracing.values import (
    EXACT,
    LARGEST,
    MAYBE,
    Buffer,
    Node,
    Number,
    Ref,
    Variant,
    is_number,
    number,
    parts,
    rewritten,
    same,
    wider,
    with_parts,
)

COUNT = Number(int, None, 0, EXACT)
"""The kind of a length or an address."""

_MOST_OPTIONS = 300


def family(value: Any) -> Any:
    """Values of one family share their registers in a `Variant`."""
    if is_number(value):
        return Number
    if isinstance(value, Buffer):
        return Buffer, value.type
    if isinstance(value, Node):
        return (Buffer, list) if value.head is list else (value.head, len(value.parts))
    if isinstance(value, tuple):
        return type(value), len(value)
    if isinstance(value, str):
        return str(value)
    return (type(value), value) if isinstance(value, Ref | int | range | bytes) else id(value)


def options(value: Any) -> tuple[Any, ...]:
    return value.options if isinstance(value, Variant) else (value,)


def choice(alternatives: Iterable[Any]) -> Variant:
    """The kind that is any of `alternatives`, of which no two are of one family."""
    listed = tuple(alternatives)
    if len(listed) > _MOST_OPTIONS:
        raise Unsupported(f"chooses among more than {_MOST_OPTIONS} labels or objects")
    return Variant(Number(int, None, 0, len(listed) - 1), listed)


def join(first: Any, second: Any, widen: bool = False) -> Any:
    """With `widen`, a range that must grow does so at once, so that a loop is traced few times."""
    if first is second:
        return first
    if Variant in (type(first), type(second)) or family(first) != family(second):
        if same(first, second):
            return first
        found: dict[Hashable, Any] = {}
        for option in map(opened, (*options(first), *options(second))):
            key = family(option)
            found[key] = join(found.get(key, option), option, widen)
        return choice(found.values())
    ours, theirs = parts(first), parts(second)
    if ours is not None and theirs is not None and len(ours) == len(theirs):
        return with_parts(first, [join(a, b, widen) for a, b in zip(ours, theirs, strict=True)])
    if same(first, second):
        return first
    if is_number(first):
        return _join_numbers(number(first), number(second), widen)
    if isinstance(first, Node | Buffer):
        return _join_sequences(first, second, widen)
    return first


def _join_numbers(a: Number, b: Number, widen: bool) -> Number:
    kind, numpy = wider(a.type, b.type), a.numpy if a.numpy == b.numpy else MAYBE
    may_be_bool = kind is not bool and (bool in (a.type, b.type) or a.may_be_bool or b.may_be_bool)
    if kind not in (bool, int):
        return Number(kind, numpy=numpy, may_be_bool=may_be_bool)
    low, high = min(a.low, b.low), max(a.high, b.high)
    if widen and kind is int:
        low = low if low == a.low else 0 if low >= 0 else -LARGEST
        high = high if high == a.high else LARGEST
    return Number(kind, None, low, high, numpy, may_be_bool)


def _join_sequences(first: Node | Buffer, second: Node | Buffer, widen: bool) -> Buffer:
    if isinstance(first, Buffer) and isinstance(second, Buffer):
        element = join(first.element, second.element, widen)
        length = first.length if same(first.length, second.length) else COUNT
        return Buffer(first.type, element, COUNT, opened(length), COUNT)
    items = [each.parts if isinstance(each, Node) else [each.element] for each in (first, second)]
    return Buffer(list, stored([*items[0], *items[1]]), COUNT, COUNT, COUNT)


def opened(value: Any) -> Any:
    """The kind of `value`, in which only constants stay as they are."""

    def without_register(each: Any) -> Any:
        if isinstance(each, Number):
            return replace(each, register=None)
        if isinstance(each, Variant):
            return choice(map(opened, each.options))
        if isinstance(each, Buffer):
            return Buffer(each.type, each.element, COUNT, opened(each.length), COUNT)
        return each

    return rewritten(value, without_register)


def stored(values: Iterable[Any]) -> Any:
    """The kind of memory that holds `values`, and any like them but for their numbers."""

    def any_number(each: Any) -> Any:
        if isinstance(each, Variant):
            return choice(rewritten(option, any_number) for option in each.options)
        if isinstance(each, Ref):
            raise Unsupported("keeps lists or dicts in a list whose length varies")
        if not is_number(each):
            return each
        kind = number(each)
        bounds = {bool: (0, 1), int: (-EXACT, EXACT)}.get(kind.type, (-LARGEST, LARGEST))
        return replace(kind, register=None, low=bounds[0], high=bounds[1])

    return rewritten(opened(reduce(join, values)), any_number)


def leaves(kind: Any) -> list[Number]:
    """The numbers that it takes to say which value of `kind` is meant."""
    if isinstance(kind, Number):
        return [kind] if kind.register is None else []
    if isinstance(kind, Variant):
        inner = () if kind.tag.register else (kind.tag, *kind.options)
    elif isinstance(kind, Buffer):
        inner = (kind.address, kind.length, kind.room)
    else:
        inner = parts(kind) or ()
    return [leaf for each in inner for leaf in leaves(each)]
