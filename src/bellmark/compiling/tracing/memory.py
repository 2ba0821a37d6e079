"""Values as rows of numbers: in registers where paths meet, and as float64 words in memory."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.tracing.arithmetic import (
    calculate,
    compare,
    convert,
    flag,
    operand,
    pick,
    within,
)
from bellmark.compiling.tracing.code import Code, Phi
from bellmark.compiling.tracing.kinds import COUNT, family, join, leaves, opened, options, stored
from bellmark.compiling.tracing.values import (
    EXACT,
    Buffer,
    Node,
    Number,
    Variant,
    is_whole,
    number,
    parts,
    same,
    with_parts,
)

_MOST_ENTRIES = 200_000  # of a table that is neither an array nor a list of plain numbers
_LEAST_ROOM = 8


def flatten(code: Code, value: Any, kind: Any) -> list[Any]:
    """A number for each of `leaves(kind)`. A constant needs no code, and gives constants."""
    if isinstance(kind, Number):
        return [] if kind.register else [convert(code, value, kind.type)]
    if isinstance(kind, Variant):
        return [] if kind.tag.register else _flatten_choice(code, value, kind)
    if isinstance(kind, Buffer):
        run = value
        if isinstance(value, Node) or not _same_words(value.element, kind.element):
            run = copied(code, value, kind.element)
        fields = (run.address, run.length, run.room), (kind.address, kind.length, kind.room)
        return flatten(code, *fields)
    pairs = zip(parts(value) or (), parts(kind) or (), strict=False)
    return [leaf for part, its_kind in pairs for leaf in flatten(code, part, its_kind)]


def _flatten_choice(code: Code, value: Any, kind: Variant) -> list[Any]:
    places = {family(option): at for at, option in enumerate(kind.options)}
    moved = [places.get(family(option), 0) for option in options(value)]
    if not isinstance(value, Variant):
        row: list[Any] = [moved[0]]
    elif moved == list(range(len(moved))):
        row = [value.tag]
    else:
        row = [item(code, table(code, moved), value.tag)]
    given = {family(option): option for option in options(value)}
    for option in kind.options:
        if family(option) in given:
            row += flatten(code, given[family(option)], option)
        else:
            row += [0] * len(leaves(option))
    return row


def _same_words(narrow: Any, wide: Any) -> bool:
    """Whether memory written for one kind can be read as a wider one."""
    if isinstance(narrow, Buffer) and isinstance(wide, Buffer):
        alike = len(leaves(narrow)) == len(leaves(wide))
        return alike and _same_words(narrow.element, wide.element)
    if isinstance(narrow, Number) and isinstance(wide, Number):
        return True
    ours, theirs = parts(narrow), parts(wide)
    if ours is not None and theirs is not None:
        return len(ours) == len(theirs) and all(map(_same_words, ours, theirs))
    return same(narrow, wide)


def rebuild(kind: Any, row: Iterator[Any]) -> Any:
    """The value of `kind` whose leaves are in the registers that `row` gives."""
    if isinstance(kind, Number):
        return kind if kind.register else replace(kind, register=next(row))
    if isinstance(kind, Variant) and not kind.tag.register:
        return Variant(rebuild(kind.tag, row), rebuild(kind.options, row))
    if isinstance(kind, Buffer):
        return Buffer(
            kind.type, kind.element, *rebuild((kind.address, kind.length, kind.room), row)
        )
    inner = parts(kind)
    return kind if inner is None else with_parts(kind, [rebuild(each, row) for each in inner])


def select(code: Code, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, with no branch."""
    if not isinstance(condition, Number):
        return first if condition else second
    kind = join(first, second)
    rows = zip(flatten(code, first, kind), flatten(code, second, kind), leaves(kind), strict=True)
    return rebuild(kind, (pick(code, condition, *row).register for row in rows))


def _word(code: Code, address: Any, position: Any) -> str:
    start = code.pointer(number(address).register)
    return code.emit(f"getelementptr double, ptr {start}, i64 {operand(code, position, int)}")


def load(code: Code, address: Any, position: Any, kind: Any) -> Any:
    """The value of `kind` whose words begin at `position`."""
    first = _word(code, address, position)

    def read(at: int, leaf: Number) -> str | None:
        word = code.emit(
            f"load double, ptr {code.emit(f'getelementptr double, ptr {first}, i64 {at}')}"
        )
        if leaf.type is bool:
            return flag(code.emit(f"fcmp une double {word}, 0.0")).register
        return code.emit(f"fptosi double {word} to i64") if leaf.type is int else word

    return rebuild(kind, (read(*each) for each in enumerate(leaves(kind))))


def store(code: Code, address: Any, position: Any, value: Any, kind: Any) -> None:
    words = [operand(code, leaf, Real) for leaf in flatten(code, value, kind)]
    first = _word(code, address, position)
    for at, word in enumerate(words):
        code.do(
            f"store double {word}, ptr {code.emit(f'getelementptr double, ptr {first}, i64 {at}')}"
        )


def _start(code: Code, element: Any, index: Any) -> Any:
    width = len(leaves(element))
    return Number(int, code.emit(f"mul nsw i64 {operand(code, index, int)}, {width}"), 0, EXACT)


def item(code: Code, run: Buffer, index: Any) -> Any:
    """`run[index]`, for an index that is known to be in range."""
    return load(code, run.address, _start(code, run.element, index), run.element)


def put(code: Code, run: Buffer, index: Any, value: Any) -> None:
    store(code, run.address, _start(code, run.element, index), value, run.element)


def copied(code: Code, source: Node | Buffer, element: Any, room: Any = None) -> Buffer:
    """A new list of the items of `source`, each as a value of the kind `element`."""
    length = len(source.parts) if isinstance(source, Node) else source.length
    room = calculate(code, operator.add, length, _LEAST_ROOM) if room is None else room
    size = calculate(code, operator.mul, within(code, room, 0, 2**32), 8 * len(leaves(element)))
    address = replace(COUNT, register=code.allocate(number(size).register))
    run = Buffer(list, element, address, length, room)
    if isinstance(source, Node):
        for index, each in enumerate(source.parts):
            put(code, run, index, each)
        return run
    before, head = code.current, code.block()
    code.do(f"br label %{head}")
    code.current = head
    at = replace(COUNT, register=(counter := Phi(code, "i64")).register)
    code.current, after = code.branch(number(compare(code, operator.lt, at, length)).register)
    put(code, run, at, item(code, source, at))
    following = code.emit(f"add i64 {at.register}, 1")
    counter.sources = {before: "0", code.current: following}
    code.do(f"br label %{head}")
    code.current = after
    return run


def able_to_hold(code: Code, run: Buffer, value: Any) -> Buffer:
    element = stored([run.element, value])
    if _same_words(run.element, element):
        return replace(run, element=element)
    return copied(code, run, element, run.room)


def appended(code: Code, run: Buffer, value: Any) -> Buffer:
    run = able_to_hold(code, run, value)
    full = number(compare(code, operator.ge, run.length, run.room))
    code.current, spare = code.branch(full.register)
    room = calculate(code, operator.add, calculate(code, operator.mul, run.length, 2), _LEAST_ROOM)
    sources = [(copied(code, run, run.element, room), code.current), (run, spare)]
    after = code.block()
    for _, code.current in sources:
        code.do(f"br label %{after}")
    code.current = after
    address, room = Phi(code, "i64"), Phi(code, "i64")
    address.sources = {block: each.address.register for each, block in sources}
    room.sources = {block: number(each.room).register for each, block in sources}
    length = code.emit(f"add nsw i64 {number(run.length).register}, 1")
    grown = rebuild((COUNT,) * 3, iter((address.register, length, room.register)))
    longer = Buffer(list, run.element, *grown)
    put(code, longer, run.length, value)
    return longer


def table(code: Code, data: Sequence[Any] | np.ndarray) -> Buffer:
    """A copy in memory of data from outside the function, which can then be read at any index."""
    key = repr(data.__array_interface__) if isinstance(data, np.ndarray) else id(data)
    if key not in code.tables:
        element, words = _words(code, data)
        run = Buffer(type(data), element, replace(COUNT, register=code.array(words)), len(data))
        code.tables[key] = run, data
    return code.tables[key][0]


def _words(code: Code, data: Any) -> tuple[Any, np.ndarray]:
    if isinstance(data, np.ndarray) and data.dtype.kind not in "UO":
        return _array_words(code, data)
    if len(kinds := set(map(type, data))) == 1 and kinds <= {int, float}:
        element, words = _array_words(code, np.array(data))
        return replace(element, numpy=False), words
    if len(data) > _MOST_ENTRIES:
        raise Unsupported(f"reads from over {_MOST_ENTRIES:,} entries that are not in an array")
    entries = [_entry(code, each) for each in data]
    element = opened(reduce(join, entries)) if entries else None
    rows = [[convert(code, leaf, Real) for leaf in flatten(code, e, element)] for e in entries]
    if any(isinstance(leaf, Number) for row in rows for leaf in row):
        raise Unsupported("reads nested lists that hold different kinds of things")
    return element, np.array(rows, np.float64)


def _entry(code: Code, value: Any) -> Any:
    if isinstance(value, tuple):
        return with_parts(value, [_entry(code, each) for each in value])
    if type(value) not in (list, np.ndarray):
        return value
    # All rows of numbers have one layout, even if a row is all one number.
    entries = [_entry(code, each) for each in value]
    element = stored(entries) if entries else stored([0])
    words = np.array([flatten(code, each, element) for each in entries], np.float64)
    code.kept.append(words)
    return Buffer(type(value), element, words.ctypes.data, len(value))


def _array_words(code: Code, array: np.ndarray) -> tuple[Any, np.ndarray]:
    if array.dtype.type not in (np.bool_, np.int64, np.float64):
        raise Unsupported(f"reads an array of {array.dtype}, not of int64, float64 or bool")
    element: Any = opened(number(array.dtype.type(0)))
    if is_whole(element) and array.size:
        element = replace(element, low=int(array.min()), high=int(array.max()))
        if max(-element.low, element.high) > EXACT:
            raise Unsupported("reads whole numbers of over 15 digits")
    words = np.array(array, np.float64, order="C")
    for axis in range(array.ndim - 1, 0, -1):  # each row is found through its address
        code.kept.append(words)
        rows = np.zeros((*array.shape[:axis], 2))
        starts = words.ctypes.data + words.strides[axis - 1] * np.arange(rows.size // 2)
        rows[..., 0] = starts.reshape(array.shape[:axis])
        element, words = Buffer(np.ndarray, element, COUNT, array.shape[axis], COUNT), rows
    return element, words
