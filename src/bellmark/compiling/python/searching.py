"""Rules for whether two values are equal, and for where one is in a collection."""

import dataclasses
import math
import operator
from collections.abc import Sequence
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.objects import settle, special_method, type_of
from bellmark.compiling.python.rules import rule
from bellmark.compiling.python.sequences import members
from bellmark.compiling.tracing import memory
from bellmark.compiling.tracing.arithmetic import calculate, compare, logic
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import (
    Buffer,
    Node,
    Number,
    TailCall,
    Variant,
    is_constant,
    is_number,
    is_whole,
    unknowns,
)

_FEW = 12  # keys are tried one by one up to here, and beyond it if no grid can hold them
_MOST_TRIED = 500
_MOST_CELLS = 5_000_000
_LABELS = (str, bytes, Enum, type(None), list, dict, set, frozenset, range)


def equal(path: Path, first: Any, second: Any) -> Any:
    """`first == second`, with no branch."""
    code = path.code
    if is_constant(first) and is_constant(second):
        return bool(first == second)
    for one, other in (first, second), (second, first):
        if isinstance(one, Variant):
            found: Any = False
            for at, option in enumerate(one.options):
                if (matches := equal(path, option, other)) is not False:
                    chosen = logic(
                        code, operator.and_, compare(code, operator.eq, one.tag, at), matches
                    )
                    found = logic(code, operator.or_, found, chosen)
            return found
    if all(is_number(each) or isinstance(each, int) for each in (first, second)):
        return compare(code, operator.eq, first, second)
    ours, theirs = _compared(path, first), _compared(path, second)
    if ours is None or theirs is None or ours[0] != theirs[0] or len(ours[1]) != len(theirs[1]):
        return False
    each_equal = (equal(path, a, b) for a, b in zip(ours[1], theirs[1], strict=True))
    return reduce(lambda a, b: logic(code, operator.and_, a, b), each_equal, True)


def _compared(path: Path, value: Any) -> tuple[Any, Sequence[Any]] | None:
    """The sort of container that `value` is, with its items. None for a number or a label."""
    cls: Any = type_of(path, value)
    items = value if type(value) is list else members(path, value)
    if items is not None and not special_method(value, "__eq__"):
        return tuple if issubclass(cls, tuple) else list, items
    if dataclasses.is_dataclass(cls) and cls.__eq__.__code__.co_filename == "<string>":
        listed = dataclasses.fields(cls)
        own = value.parts if isinstance(value, Node) else [getattr(value, f.name) for f in listed]
        return cls, [part for part, field in zip(own, listed, strict=True) if field.compare]
    is_label = isinstance(value, _LABELS) and not isinstance(value, float)
    if is_number(value) or (is_label and not special_method(value, "__eq__")):
        return None
    raise Unsupported(f"compares a {cls.__name__}")


@rule(split=1)
def position(path: Path, keys: Any, key: Any) -> Any:
    """Where `key` first is among `keys`, or -1."""
    if isinstance(path.content(keys), Buffer):
        return TailCall(_search, (keys, key))
    listed = members(path, keys)
    listed = tuple(keys) if listed is None else listed
    if is_constant(listed) and len(listed) > _FEW and not is_constant(key):
        settle(key)
        if all(map(is_whole, unknowns(key))) and (found := _in_grid(path, listed, key)) is not None:
            return found
        if len(listed) > _MOST_TRIED:
            raise Unsupported(f"searches over {_MOST_TRIED} keys that are not whole numbers")
    found = -1
    for at in reversed(range(len(listed))):
        found = memory.select(path.code, equal(path, listed[at], key), at, found)
    return found


def _search(keys: Any, key: Any) -> int:
    at = 0
    for each in keys:
        if each == key:
            return at
        at += 1  # noqa: SIM113 - less to trace than enumerate
    return -1


def _in_grid(path: Path, keys: tuple[Any, ...], key: Any) -> Any:
    """Look `key` up in an array with an axis for each of its unknown numbers, if one is small."""
    code, found = path.code, {at: _coordinates(each, key) for at, each in enumerate(keys)}
    if not (found := {at: point for at, point in found.items() if point is not None}):
        return -1
    points = np.array(list(found.values()))
    low, sizes = points.min(axis=0).tolist(), (np.ptp(points, axis=0) + 1).tolist()
    if math.prod(sizes) > _MOST_CELLS:
        return None
    grid = np.full(math.prod(sizes) + 1, -1)  # the last cell is for all that lies outside
    cells = np.ravel_multi_index(tuple((points - low).T), sizes)
    cells, first = np.unique(cells, return_index=True)
    grid[cells] = np.array(list(found))[first]
    cell: Any = 0
    inside: Any = True
    for value, least, size in zip(unknowns(key), low, sizes, strict=True):
        offset = calculate(code, operator.sub, value, least)
        for how, end in (operator.ge, 0), (operator.lt, size):
            inside = logic(code, operator.and_, inside, compare(code, how, offset, end))
        cell = calculate(code, operator.add, calculate(code, operator.mul, cell, size), offset)
    return memory.item(
        code, memory.table(code, grid), memory.select(code, inside, cell, len(grid) - 1)
    )


def _coordinates(candidate: Any, key: Any) -> list[int] | None:
    """The values for the unknowns in `key` that would make it `candidate`."""
    if isinstance(key, Number):
        is_real = isinstance(candidate, int | float | np.number | np.bool_)
        return [int(candidate)] if is_real and float(candidate).is_integer() else None
    if is_constant(key):
        return [] if candidate == key else None
    if not isinstance(candidate, tuple) or len(candidate) != len(key):
        return None
    found = list(map(_coordinates, candidate, key))
    return None if None in found else [each for some in found for each in some or ()]
