"""Python values as vectors of float64, which is how they pass to and from compiled code."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.objects import Huge, frozen, lifted, maker, thawed, type_of
from bellmark.compiling.python.rules import METHODS, rule
from bellmark.compiling.python.sequences import checked_index
from bellmark.compiling.tracing import memory
from bellmark.compiling.tracing.arithmetic import calculate, compare, require, within
from bellmark.compiling.tracing.kinds import family, leaves, options, stored
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import (
    EXACT,
    NUMBERS,
    Call,
    Choice,
    Declined,
    Node,
    Number,
    Run,
    Split,
    is_constant,
    is_number,
    is_whole,
    number,
    parts,
    same,
    unknowns,
    wider,
    with_parts,
)

_MOST_NUMBERS = 300


class Packing:
    """How values of one kind are written as `width` numbers. Equal values have equal vectors.

    `read` and `write` do the same in compiled code as they do in Python.
    """

    def __init__(self, kind: Any) -> None:
        self._take(kind)

    def _take(self, kind: Any) -> None:
        self.kind, self.width, self.decode = kind, len(leaves(kind)), _decoder(kind, 0)
        self._append = _encoder(kind)
        self.written: list[Any] = []
        """What traced code writes. It declines where that is not of this kind."""

    @classmethod
    def of(cls, examples: Iterable[Any]) -> "Packing":
        return cls(_covering(map(lifted, examples)))

    def widen(self) -> bool:
        """Cover all that was `written`. If that changes anything, the code must be traced again."""
        before = self.kind
        self._take(_covering([before, *self.written]))
        return not same(before, self.kind)

    @property
    def is_tuple_of_ints(self) -> bool:
        kinds = self.kind if type(self.kind) is tuple else ()
        return bool(kinds) and all(isinstance(each, Number) and each.type is int for each in kinds)

    def _words(self, value: Any) -> list[float]:
        try:
            self._append(value, words := list[float]())
        except (TypeError, ValueError):
            raise Misfit(self, value) from None
        return words

    def encode(self, value: Any) -> np.ndarray:
        return np.array(self._words(value))

    def encode_all(self, values: Sequence[Any]) -> np.ndarray:
        return np.array(list(map(self._words, values))).reshape(len(values), self.width)

    def read(self, vector: np.ndarray) -> Any:
        return self.decode(vector.tolist())

    def write(self, out: np.ndarray, at: int, value: Any) -> None:
        out[at : at + self.width] = self._words(value)


class Misfit(Exception):
    def __init__(self, packing: Packing, value: Any) -> None:
        self.packing, self.value = packing, value


def _covering(values: Iterable[Any]) -> Any:
    _refuse_ambiguity(kind := stored(values))
    if len(leaves(kind)) > _MOST_NUMBERS:
        raise Unsupported(f"has states or actions of over {_MOST_NUMBERS} numbers")
    return kind


def _refuse_ambiguity(kind: Any) -> None:
    """A kind must have a fixed width, and one vector for values that Python holds to be equal."""
    for each in unknowns(kind):
        if isinstance(each, Run):
            raise Unsupported("has states or actions that are lists of several lengths")
        if isinstance(each, Choice):
            sizes = [len(option) for option in each.options if isinstance(option, tuple)]
            odd = [o for o in each.options if isinstance(o, Real) and not is_number(o)]
            if len(set(sizes)) < len(sizes) or (odd and len(odd) < len(each.options)):
                raise Unsupported("has states or actions that are equal but of different types")
            _refuse_ambiguity(each.options)
        keys = each.parts[0] if isinstance(each, Node) and each.head is METHODS[dict] else ()
        if any(isinstance(key, Choice) for key in parts(keys) or ()):
            raise Unsupported("has states that are dicts with different keys")
    for label in _labels(kind):
        if not isinstance(label, str | bytes | range | type | Enum | None):
            raise Unsupported(f"has states or actions that hold a {type(label).__name__}")


def _labels(kind: Any) -> Iterator[Any]:
    if isinstance(kind, Choice) or parts(kind) is not None:
        for each in kind.options if isinstance(kind, Choice) else parts(kind) or ():
            yield from _labels(each)
    elif not isinstance(kind, Number):
        yield kind


def _encoder(kind: Any) -> Callable[[Any, list[float]], None]:
    """What appends a value's words to a list, and raises if it is of another kind."""
    inner = kind.options if isinstance(kind, Choice) else parts(kind) or ()
    encoders, own = list(map(_encoder, inner)), family(kind)
    blanks = [[0.0] * len(leaves(each)) for each in inner]
    families = list(map(family, inner))
    types = {
        each
        for each, plain in NUMBERS.items()
        if isinstance(kind, Number) and wider(kind.type, plain) is kind.type
    }

    def of_number(value: Any, words: list[float]) -> None:
        if type(value) not in types or (NUMBERS[type(value)] is int and abs(value) > EXACT):
            raise TypeError
        words.append(float(value) + 0.0)

    def of_choice(value: Any, words: list[float]) -> None:
        words.append(float(tag := families.index(family(lifted(value)))))
        for at, blank in enumerate(blanks):
            encoders[at](value, words) if at == tag else words.extend(blank)

    def of_parts(value: Any, words: list[float]) -> None:
        if family(value := value if isinstance(value, tuple | Node) else lifted(value)) != own:
            raise TypeError
        for encode, part in zip(encoders, parts(value) or (), strict=True):
            encode(part, words)

    return (
        of_number
        if isinstance(kind, Number)
        else of_choice
        if isinstance(kind, Choice)
        else of_parts
    )


def _decoder(kind: Any, at: int) -> Callable[[Sequence[float]], Any]:
    if isinstance(kind, Number):
        cast = float if kind.type is Real else kind.type
        return lambda row: cast(row[at])
    inner = kind.options if isinstance(kind, Choice) else parts(kind)
    if inner is None:
        return lambda row: kind
    starts = accumulate(
        (len(leaves(each)) for each in inner), initial=at + isinstance(kind, Choice)
    )
    decoders = list(map(_decoder, inner, starts))
    if isinstance(kind, Choice):
        return lambda row: decoders[int(row[at])](row)
    make = maker(kind)
    return lambda row: make([decode(row) for decode in decoders])


@rule(Packing.read)
def _read(path: Path, packing: Packing, vector: Run) -> Any:
    value = memory.load(path.code, vector.address, 0, packing.kind)
    if any(isinstance(each, Node) for option in options(value) for each in unknowns(option)):
        return Call(_settled, (value,))
    return value


def _settled(value: Any) -> Any:
    return _thawed(value)


@rule()
def _thawed(path: Path, value: Any) -> Any:
    return thawed(path, value)


@rule(Packing.write, split=3)
def _write(path: Path, packing: Packing, out: Any, at: Any, value: Any) -> None:
    code, value = path.code, frozen(path, value)
    for each in unknowns(value):
        if isinstance(each, Choice) and not is_constant(each.options):
            raise Split(each)
        if isinstance(each, Node) and isinstance(each.head, Huge):
            raise Declined
    fitted = _fitted(path, value, packing.kind)
    if not any(isinstance(each, Run) for each in unknowns(value)):
        packing.written += [value] * _is_worth_covering(packing.kind, value)
    elif fitted is not _UNFIT:
        packing.written.append(fitted)
    if fitted is _UNFIT:
        raise Declined
    if packing.width:
        checked_index(path, out, calculate(code, operator.add, at, packing.width - 1))
        memory.store(code, path.content(out).address, at, fitted, packing.kind)


def _is_worth_covering(kind: Any, value: Any) -> bool:
    """A tuple of a length never seen comes from a case that cannot arise, more likely than not."""
    sizes = [len(option) for option in options(kind) if isinstance(option, tuple)]
    if not isinstance(value, tuple) or not sizes:
        return True
    twins = [o for o in options(kind) if isinstance(o, tuple) and len(o) == len(value)]
    return bool(twins) and all(map(_is_worth_covering, twins[0], value))


_UNFIT: Any = object()


def _fitted(path: Path, value: Any, kind: Any) -> Any:
    """`value` in the form of `kind`. The code declines where it turns out not to fit."""
    code = path.code
    if isinstance(value, Choice):
        known = set(map(family, options(kind)))
        for at, option in enumerate(value.options):
            if family(option) not in known:
                require(code, compare(code, operator.ne, value.tag, at))
        return value
    for option in options(kind):
        inner = parts(option)
        if isinstance(value, Run) and inner is not None and type_of(path, option) is value.type:
            require(code, compare(code, operator.eq, value.length, len(inner)))
            value = with_parts(option, [memory.item(code, value, at) for at in range(len(inner))])
        if isinstance(value, Node) and value.head is range and isinstance(option, range):
            for ours, theirs in zip(
                value.parts, (option.start, option.stop, option.step), strict=True
            ):
                require(code, compare(code, operator.eq, ours, theirs))
            value = option
        if family(option) != family(value):
            continue
        if is_number(value):
            if wider(option.type, number(value).type) is not option.type:
                return _UNFIT
            if is_whole(value):
                return within(code, value, -EXACT, EXACT)
            require(code, compare(code, operator.eq, value, value))  # NaN equals nothing
            return calculate(code, operator.add, value, 0.0)  # -0.0 is the same state as 0.0
        if inner is None:
            return value
        if len(inner) == len(own := parts(value) or ()):
            fitted = [_fitted(path, *pair) for pair in zip(own, inner, strict=True)]
            return _UNFIT if any(each is _UNFIT for each in fitted) else with_parts(value, fitted)
    return _UNFIT
