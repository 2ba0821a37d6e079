"""Stand-ins for the functions that read through a collection."""

import bisect
import functools
import itertools
import math
import operator
import sys
from collections.abc import Iterator
from numbers import Real
from typing import Any

from bellmark.compiling.python.rules import rule, stands_in
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import NEVER, SURELY, is_number, number

_MISSING: Any = object()


@rule()
def _nature(path: Path, value: Any) -> tuple[type | None, int]:
    return (number(value).type, number(value).numpy) if is_number(value) else (None, NEVER)


@stands_in(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    """From 3.12, a total that is one of Python's floats keeps what it loses, to add at the end."""
    total, lost, is_float = start, 0.0, _nature(start)[0] is float
    for each in items:
        before, total = total, total + each
        if sys.version_info >= (3, 12) and _nature(total)[0] in (float, Real):
            lost = _with_loss(lost, before, each, total, is_float)
            is_float = is_float or _nature(each)[0] is float or not _is_whole(each)
    return total + lost if lost and math.isfinite(lost) else total


def _with_loss(lost: float, before: Any, each: Any, total: float, is_float: bool) -> float:
    """Where the answer turns on a type that is not known, Python is left to give it."""
    kind, numpy = _nature(each)[0], _nature(total)[1]
    loss = before - total + each if abs(before) >= abs(each) else each - total + before
    is_int = kind in (bool, int) and sys.version_info < (3, 14)
    if numpy == SURELY or is_int or _nature(before)[0] in (bool, int):
        loss = 0.0
    may_be_int = not is_float or (kind is Real and _is_whole(each))
    if (numpy and (loss or lost)) or (loss and may_be_int):
        raise NotImplementedError
    return float(lost + loss)


def _is_whole(value: Any) -> bool:
    return bool(value == math.floor(value))


@stands_in(math.prod)
def _product_of(items: Any, start: Any = 1) -> Any:
    return _reduce(operator.mul, items, start)


@stands_in(functools.reduce)
def _reduce(function: Any, items: Any, start: Any = _MISSING) -> Any:
    rest = iter(items)
    total = next(rest) if start is _MISSING else start
    for each in rest:
        total = function(total, each)
    return total


def _best(better: Any, *values: Any, key: Any = None, default: Any = _MISSING) -> Any:
    rest = iter(values[0] if len(values) == 1 else values)
    for best in rest:
        score = best if key is None else key(best)
        for each in rest:
            if better(its_score := each if key is None else key(each), score):
                best, score = each, its_score
        return best
    if default is _MISSING:
        raise ValueError
    return default


stands_in(min)(functools.partial(_best, operator.lt))
stands_in(max)(functools.partial(_best, operator.gt))


@stands_in(any)
def _any(items: Any) -> bool:
    for each in items:  # noqa: SIM110 - this is `any`
        if each:
            return True
    return False


@stands_in(all)
def _all(items: Any) -> bool:
    return not _any(not each for each in items)


@stands_in(next)
def _next(iterator: Any, default: Any = _MISSING) -> Any:
    for each in iterator:
        return each
    if default is _MISSING:
        raise StopIteration
    return default


@stands_in(sorted)
def _sorted(items: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    cannot_tie = key is None or key is repr  # so the order of a set would not show
    listed = list(items._items if isinstance(items, set) and cannot_tie else items)  # type: ignore[attr-defined]
    listed.sort(key=key, reverse=reverse)
    return listed


@stands_in(reversed)
def _reversed(items: Any) -> Iterator[Any]:
    for at in range(len(items) - 1, -1, -1):
        yield items[at]


@stands_in(enumerate)
def _enumerate(items: Any, start: int = 0) -> Iterator[Any]:
    for each in items:
        yield start, each
        start += 1


@stands_in(zip)
def _zip(first: Any, *others: Any, strict: bool = False) -> Iterator[Any]:
    rest = iter(_zip(*others, strict=strict) if len(others) > 1 else others[0] if others else ())
    for each in first:
        if not others:
            yield (each,)
            continue
        for more in rest:
            yield (each, *more) if len(others) > 1 else (each, more)
            break
        else:
            if strict:
                raise ValueError
            return
    if strict and _any(True for _ in rest):
        raise ValueError


@stands_in(map)
def _map(function: Any, *sources: Any) -> Iterator[Any]:
    return (function(*each) for each in _zip(*sources))


@stands_in(filter)
def _filter(test: Any, items: Any) -> Iterator[Any]:
    return (each for each in items if (test or bool)(each))


@stands_in(itertools.accumulate)
def _accumulate(items: Any, func: Any = operator.add) -> Iterator[Any]:
    rest = iter(items)
    for total in rest:
        yield total
        for each in rest:
            yield (total := func(total, each))


@stands_in(itertools.pairwise)
def _pairwise(items: Any) -> Iterator[Any]:
    rest = iter(items)
    for before in rest:
        for each in rest:
            yield before, each
            before = each


@stands_in(itertools.chain)
def _chain(*sources: Any) -> Iterator[Any]:
    return (each for source in sources for each in source)


@stands_in(itertools.product)
def _product(*sources: Any, repeat: int = 1) -> Iterator[Any]:
    return _combined(tuple([tuple(source) for source in sources]) * repeat)


def _combined(sources: tuple[Any, ...]) -> Iterator[Any]:
    if not sources:
        yield ()
        return
    for each in sources[0]:
        for rest in _combined(sources[1:]):
            yield (each, *rest)


stands_in(operator.itemgetter)(lambda key: lambda items: items[key])


def _bisect(goes_before: Any, items: Any, value: Any) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if goes_before(value, items[middle]) else (middle + 1, high)
    return low


stands_in(bisect.bisect_right)(functools.partial(_bisect, operator.lt))
stands_in(bisect.bisect_left)(functools.partial(_bisect, operator.le))
