"""Python values as vectors of float64, which is how they pass to and from compiled code."""

import math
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
    MAYBE,
    NUMBERS,
    SURELY,
    Buffer,
    Declined,
    Node,
    Number,
    Split,
    TailCall,
    Variant,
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


class Forms(dict[tuple[int, float], Any]):
    """A vector cannot tell 1 from 1.0 or True. Where a place may hold several types, a number is
    read as Python first gave it there, or else as a float if floats have been there.
    """

    def note(self, at: int, value: Any) -> None:
        if NUMBERS[type(value)] is float:
            self[at, math.inf] = math.inf
        else:
            self.setdefault((at, float(value)), NUMBERS[type(value)](value))

    def read(self, at: int, word: float) -> Any:
        is_float = (at, math.inf) in self or not word.is_integer()
        return self.get((at, word), word if is_float else int(word))


class Packing:
    """How values of one kind are written as `width` numbers. Equal values have equal vectors.

    `read` and `write` do the same in compiled code as they do in Python.
    """

    def __init__(self, kind: Any, examples: Iterable[Any] = ()) -> None:
        self._examples = list(examples)
        self._take(kind)

    def _take(self, kind: Any) -> None:
        self.kind, self.width, forms = kind, len(leaves(kind)), Forms()
        self.decode, self._decode_as_made = (_decoder(kind, 0, forms, x) for x in (False, True))
        self._append = _encoder(kind, forms)
        self.written: list[Any] = []
        """What traced code writes. It declines where that is not of this kind."""
        self.encode_all(self._examples)  # which notes their forms

    @classmethod
    def of(cls, examples: Iterable[Any]) -> "Packing":
        listed = list(examples)
        return cls(_covering(map(lifted, listed)), listed)

    def widen(self) -> bool:
        """Cover all that was `written`. If that changes anything, the code must be traced again."""
        before = self.kind
        self._take(_covering([before, *self.written]))
        return not same(before, self.kind)

    @property
    def is_tuple_of_ints(self) -> bool:
        kinds = self.kind if type(self.kind) is tuple else ()
        return bool(kinds) and all(
            isinstance(each, Number) and each.type is int and not each.may_be_bool for each in kinds
        )

    def _words(self, value: Any) -> list[float]:
        try:
            self._append(value, words := list[float]())
        except (TypeError, ValueError):
            raise Unpackable(self, value) from None
        return words

    def encode(self, value: Any) -> np.ndarray:
        return np.array(self._words(value))

    def encode_all(self, values: Sequence[Any]) -> np.ndarray:
        return np.array(list(map(self._words, values))).reshape(len(values), self.width)

    def read(self, vector: np.ndarray) -> Any:
        """Unlike `decode`, this gives NumPy's scalars where the user's code would have them."""
        return self._decode_as_made(vector.tolist())

    def write(self, out: np.ndarray, at: int, value: Any) -> None:
        out[at : at + self.width] = self._words(value)


class Unpackable(Exception):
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
        if isinstance(each, Buffer):
            raise Unsupported("has states or actions that are lists of several lengths")
        if isinstance(each, Variant):
            # Lists and arrays count as tuples, and the types of arrays as their numbers do.
            sizes = [len(o) for o in map(_items, each.options) if o is not None]
            sizes += [-1 for o in each.options if o in (bool, int, float)]
            odd = [o for o in each.options if isinstance(o, Real) and not is_number(o)]
            if len(set(sizes)) < len(sizes) or (odd and len(odd) < len(each.options)):
                raise Unsupported("has states or actions that are equal but of different types")
            _refuse_ambiguity(each.options)
        keys = each.parts[0] if isinstance(each, Node) and each.head is METHODS[dict] else ()
        if any(isinstance(key, Variant) for key in parts(keys) or ()):
            raise Unsupported("has states that are dicts with different keys")
    for label in _labels(kind):
        if not isinstance(label, str | bytes | range | type | Enum | None):
            raise Unsupported(f"has states or actions that hold a {type(label).__name__}")


def _items(kind: Any) -> Any:
    if isinstance(kind, Node) and kind.head is METHODS[np.ndarray]:
        return parts(kind.parts[1])
    return parts(kind) if isinstance(kind, tuple) or getattr(kind, "head", None) is list else None


def _labels(kind: Any) -> Iterator[Any]:
    if isinstance(kind, Variant) or parts(kind) is not None:
        for each in kind.options if isinstance(kind, Variant) else parts(kind) or ():
            yield from _labels(each)
    elif not isinstance(kind, Number):
        yield kind


def _encoder(kind: Any, forms: Forms) -> Callable[[Any, list[float]], None]:
    """What appends a value's words to a list, and raises if it is of another kind."""
    inner = kind.options if isinstance(kind, Variant) else parts(kind) or ()
    encoders, own = [_encoder(each, forms) for each in inner], family(kind)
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
        if _has_several_types(kind):
            forms.note(len(words), value)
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
        if isinstance(kind, Variant)
        else of_parts
    )


def _has_several_types(kind: Number) -> bool:
    return kind.type is Real or kind.may_be_bool


def _decoder(kind: Any, at: int, forms: Forms, numpy: bool) -> Callable[[Sequence[float]], Any]:
    if isinstance(kind, Number):
        if _has_several_types(kind):
            return lambda row: forms.read(at, row[at])
        # In doubt, an int is Python's, which cannot overflow, and a float NumPy's, which takes / 0.
        is_numpy = numpy and kind.numpy >= (MAYBE if kind.type is float else SURELY)
        cast = np.dtype(kind.type).type if is_numpy else kind.type
        return lambda row: cast(row[at])
    inner = kind.options if isinstance(kind, Variant) else parts(kind)
    if inner is None:
        return lambda row: kind
    starts = accumulate(
        (len(leaves(each)) for each in inner), initial=at + isinstance(kind, Variant)
    )
    decoders = [_decoder(*each, forms, numpy) for each in zip(inner, starts, strict=False)]
    if isinstance(kind, Variant):
        return lambda row: decoders[int(row[at])](row)
    make = maker(kind)
    return lambda row: make([decode(row) for decode in decoders])


@rule(Packing.read)
def _read(path: Path, packing: Packing, vector: Buffer) -> Any:
    value = memory.load(path.code, vector.address, 0, packing.kind)
    if any(isinstance(each, Node) for option in options(value) for each in unknowns(option)):
        return TailCall(_settled, (value,))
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
        if isinstance(each, Variant) and not is_constant(each.options):
            raise Split(each)
        if isinstance(each, Node) and isinstance(each.head, Huge):
            raise Declined
    sizes = [len(each) for each in options(packing.kind) if isinstance(each, tuple)]
    if isinstance(value, Buffer) and isinstance(value.length, Number) and len(sizes) > 1:
        raise Split(value.length, sizes)
    fitted = _fitted(path, value, packing.kind)
    if not any(isinstance(each, Buffer) for each in unknowns(value)):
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
    if isinstance(value, Variant):
        known = set(map(family, options(kind)))
        for at, option in enumerate(value.options):
            if family(option) not in known:
                require(code, compare(code, operator.ne, value.tag, at))
        return value
    for option in options(kind):
        inner = parts(option)
        if isinstance(value, Buffer) and inner is not None and type_of(path, option) is value.type:
            if not isinstance(value.length, Number) and value.length != len(inner):
                continue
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
