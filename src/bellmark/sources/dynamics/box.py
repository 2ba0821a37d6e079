"""Every combination of the values of a state's parts, numbered with the last part fastest."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.compiling.offers import quickest
from bellmark.model.actions import listed_labels
from bellmark.states.labels import Labels, from_numpy
from bellmark.states.layout import state_type
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace, checked_names

OUTSIDE = -1
_NEAR = 1e-9  # relative to a part's range: 0.1 + 0.2 is the level 0.3
_REMEMBERED = 1_000_000


@dataclass(frozen=True, eq=False)
class StateBox:
    names: tuple[str, ...]
    """Empty if a state is one plain value."""
    levels: tuple[Sequence[Any], ...]

    @classmethod
    def of(cls, states: Any) -> "StateBox":
        named = isinstance(states, Mapping)
        if named and not states:
            raise ModelError("states names no part of the state.", _EXAMPLE)
        if isinstance(states, list | tuple) and any(isinstance(e, list | range) for e in states):
            raise ModelError(f"The parts in {brief(states)} have no names.", _EXAMPLE)
        given = states.items() if named else [("the state", states)]
        return cls(
            checked_names(list(states)) if named else (), tuple(_levels(*each) for each in given)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return StateBox, (self.names, self.levels)

    @cached_property
    def size(self) -> int:
        # `len` overflows on a range so long that the box must be refused.
        return math.prod(levels.index(levels[-1]) + 1 for levels in self.levels)

    @cached_property
    def _strides(self) -> tuple[int, ...]:
        return tuple(math.prod(map(len, self.levels[at + 1 :])) for at in range(len(self.levels)))

    @cached_property
    def state_at(self) -> Callable[[int], Any]:
        """The state with a given number, as the user's code takes it."""
        parts, last = tuple(zip(self.levels, self._strides, strict=True)), self.size - 1
        cls = state_type(self.names) if self.names else None

        def state_at(code: int) -> Any:
            code = max(0, min(code, last))  # which tells the compiler how large it can be
            values = [levels[code // stride % len(levels)] for levels, stride in parts]
            return values[0] if cls is None else cls(*values)

        return state_at

    @cached_property
    def code_of(self) -> Callable[[Any], int]:
        """The number of a state as the user's code gives it, or `OUTSIDE`."""
        finders, names, strides = tuple(map(_finder, self.levels)), self.names, self._strides
        fields = frozenset(names)

        @lru_cache(_REMEMBERED)
        def numbered(values: tuple[Any, ...]) -> int:
            if len(values) != len(finders):
                return OUTSIDE
            code = 0
            for at in range(len(finders)):
                if (position := finders[at](values[at])) < 0:
                    return OUTSIDE
                code += position * strides[at]
            return code

        def code_of(state: Any) -> int:
            if not names or not isinstance(state, (tuple, list, dict, np.ndarray)):
                return numbered((state,))
            if isinstance(state, dict):
                if len(state) != len(names) or not all(name in state for name in names):
                    return OUTSIDE
                return numbered(tuple([state[name] for name in names]))
            if frozenset(getattr(type(state), "_fields", ())) == fields:
                return numbered(tuple([getattr(state, name) for name in names]))
            return numbered(tuple(state))

        return code_of

    def is_lottery(self, start: Any) -> bool:
        """Whether `start` gives the probabilities of states, and is not one itself."""
        return isinstance(start, Mapping) and set(start) != set(self.names)

    def fault(self, state: Any) -> str:
        """Why `state` is not in the box."""
        values = state if self.names and isinstance(state, tuple | list) else (state,)
        if len(values) == len(self.levels):
            for name, levels, value in zip(self.names or ["it"], self.levels, values, strict=True):
                if StateBox((), (levels,)).code_of(value) == OUTSIDE:
                    return f"{name} is {brief(value)}, which is not in {brief(levels)}"
        return f"a state has the parts {brief(self.names)}"

    def labels(self, codes: np.ndarray | None) -> Labels:
        """Of the states with these numbers, or of all."""
        if not self.names:
            whole = Labels(self.levels[0])
            return whole if codes is None else Labels(whole.take(codes))
        parts = list(map(_part, self.names, self.levels))
        columns = [
            part.encode(list(levels)) for part, levels in zip(parts, self.levels, strict=True)
        ]
        largest = max(np.abs(column).max() for column in columns)
        is_real = any(part.kind == "real" for part in parts) or np.isnan(np.hstack(columns)).any()
        kind = float if is_real else np.min_scalar_type(-int(largest) - 1)
        matrix = np.empty((self.size if codes is None else len(codes), len(parts)), kind)
        for at, (column, stride) in enumerate(zip(columns, self._strides, strict=True)):
            if codes is None:
                matrix.reshape(-1, len(column), stride, len(parts))[..., at] = column[:, None]
            else:
                matrix[:, at] = column[codes // stride % len(column)]
        return Labels(matrix, StateSpace.of_parts(parts))


_EXAMPLE = Remedy(
    "Give {states}, for instance.", states={"stock": range(41), "open": [True, False]}
)


def _levels(name: str, given: Any) -> Sequence[Any]:
    if isinstance(given, range) and given:
        return given
    listed = None if isinstance(given, Mapping) else listed_labels(given)
    if not listed:
        raise ModelError(
            f"The values of {name} must be a range or a list, not {brief(given)}.", _EXAMPLE
        )
    values = list(map(from_numpy, listed))
    if len(set(values)) < len(values) or any(each != each for each in values):
        raise ModelError(f"The values of {name} must be distinct and not NaN: {brief(given)}.")
    return quickest(values)


def _part(name: str, levels: Sequence[Any]) -> Part:
    part = Part.of(list(levels), name)
    return Part.category(name, levels) if part.kind == "category" else part


def _finder(levels: Sequence[Any]) -> Callable[[Any], int]:
    """A function that gives a value's position, and is as quick as these levels allow."""
    if isinstance(levels, range) and levels.step == 1:
        low, high = levels.start, levels.stop

        def in_range(value: Any) -> int:
            if isinstance(value, (str, tuple, type(None))) or not low <= value < high:
                return OUTSIDE
            return int(value) - low if value == int(value) else OUTSIDE

        return in_range
    positions = {level: at for at, level in enumerate(levels)}
    if not all(isinstance(each, Real) for each in levels) or float not in map(type, levels):
        return lambda value: positions.get(value, OUTSIDE)
    rising = sorted(map(float, levels))
    order = [positions[each] for each in rising]
    near = min(_NEAR * max(map(abs, rising)), np.diff(rising).min(initial=np.inf) / 4)

    def nearest(value: Any) -> int:
        if isinstance(value, (str, tuple, type(None))):
            return OUTSIDE
        at = min(bisect_left(rising, value - near), len(rising) - 1)
        return order[at] if abs(rising[at] - value) <= near else OUTSIDE

    return nearest
