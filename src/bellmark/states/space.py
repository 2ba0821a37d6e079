"""The one description of a problem's states: their parts, with names, kinds and ranges."""

import dataclasses
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief, counted
from bellmark.base.messages import Remedy
from bellmark.states.layout import CONTAINERS, VALUE, Layout, Misfit, by_name, state_type
from bellmark.states.parts import Part


@dataclass(frozen=True)
class StateSpace:
    """Turns states into a matrix, with a row for each state and a column for each part, and back.

    A category is coded by its position among the part's levels, or as -1. A blank is NaN.
    """

    parts: tuple[Part, ...]
    layout: Layout

    @classmethod
    def of(cls, states: Sequence[Any], names: Sequence[str] | None = None) -> "StateSpace":
        """The space that has just these `states`.

        Plain labels may stand beside tuples, as "end" often does, and have no parts. If the
        states have no other layout in common, each is one value of a category.
        """
        space = _common_space(states) or cls((Part.of(list(states)),), VALUE)
        return space if names is None else space.named(names)

    @classmethod
    def of_parts(cls, parts: Sequence[Part]) -> "StateSpace":
        """States that are tuples of `parts`, which are named tuples if the parts have names."""
        return cls(tuple(parts), Layout.flat(len(parts), [p.name for p in parts if p.name]))

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any]) -> "StateSpace":
        """States whose parts have the values in `columns`. A lone part is a state by itself."""
        parts = tuple(Part.of(values, name) for name, values in columns.items())
        return cls(parts, VALUE) if len(parts) == 1 else cls.of_parts(parts)

    @classmethod
    def of_frame(cls, rows: Any) -> "StateSpace":
        """How a frame's rows read as states where nothing else says: one column is the state."""
        names = ["state"] if "state" in rows.columns else list(map(str, rows.columns))
        if len(names) > 1:
            return cls.of_parts(list(map(Part, names)))
        return cls((Part(),), VALUE)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts if part.name)

    @cached_property
    def low(self) -> np.ndarray:
        return np.array([part.low for part in self.parts], np.float64)

    @cached_property
    def high(self) -> np.ndarray:
        return np.array([part.high for part in self.parts], np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a state that is an array, and otherwise the number of parts."""
        return self.layout.shape or (len(self.parts),)

    @cached_property
    def is_numeric(self) -> bool:
        return all(part.kind != "category" for part in self.parts)

    @cached_property
    def are_numbers(self) -> np.ndarray:
        """Which parts are numbers or flags."""
        return np.array(
            [p.kind != "category" or p.levels == (False, True) for p in self.parts], bool
        )

    @property
    def titles(self) -> list[str]:
        """What a picture calls each part, whether or not it has a name."""
        unnamed = [f"state[{at}]" for at in range(len(self.parts))]
        return list(self.names) or (unnamed if len(unnamed) > 1 else ["state"])

    def named(self, names: Sequence[str]) -> "StateSpace":
        names = checked_names(names)
        if len(names) != len(self.parts):
            raise ModelError(
                f"A state has {counted(len(self.parts), 'part')}, so it cannot take "
                f"{counted(len(names), 'name')}.",
                Remedy("Give {state_names} one for each.", state_names=...),
            )
        pairs = zip(self.parts, names, strict=True)
        parts = tuple(dataclasses.replace(part, name=name) for part, name in pairs)
        plain = self.layout.is_flat and self.layout.keys in ((), self.names)
        return StateSpace(parts, Layout.flat(len(names), names) if plain else self.layout)

    def within(self, low: Any = -math.inf, high: Any = math.inf) -> "StateSpace":
        """The same parts, with their numbers bounded by `low` and `high`."""
        bounds = (np.broadcast_to(np.ravel(each), len(self.parts)).tolist() for each in (low, high))
        parts = (
            part if part.kind == "category" else Part(part.name, part.kind, least, most)
            for part, least, most in zip(self.parts, *bounds, strict=True)
        )
        return StateSpace(tuple(parts), self.layout)

    def fits(self, state: Any) -> bool:
        """Whether `state` is laid out as a state is, whatever its values."""
        try:
            self._row(state)
        except Misfit:
            return False
        return True

    def row(self, state: Any) -> np.ndarray:
        try:
            return self._row(state)
        except Misfit:
            raise ModelError(f"{brief(state)} is not a state. A state is {self}.") from None

    def encode(self, states: Any) -> np.ndarray:
        """`states` is a list, an array with a row for each, or a frame."""
        if self.is_numeric and isinstance(states, np.ndarray) and states.dtype.kind in "biuf":
            lone = len(self.parts) == 1 and states.ndim == 1
            if lone or states.shape[1:] in (self.shape, (len(self.parts),)):
                return states.reshape(len(states), len(self.parts)).astype(np.float64, order="C")
        try:
            matrix = np.empty((len(states), len(self.parts)))
            for at, column in enumerate(self.columns(states)):
                matrix[:, at] = self.parts[at].encode(column)
        except Misfit:  # one at a time, which finds the state at fault
            return np.array([self.row(state) for state in self.each(states)])
        return matrix

    def decode(self, matrix: np.ndarray) -> list[Any]:
        if self.is_numeric and matrix.dtype.kind in "iu":
            columns = matrix.T.tolist()
        else:
            columns = list(map(Part.decode, self.parts, matrix.T))
        if self.layout == VALUE:
            return columns[0]
        rows = zip(*columns, strict=True) if columns else [()] * len(matrix)
        if not self.layout.is_flat:
            return [self.layout.build(iter(row)) for row in rows]
        kind = state_type(self.layout.keys) if self.layout.keys else None
        return list(map(functools.partial(tuple.__new__, kind), rows) if kind else rows)

    def columns(self, states: Any) -> Sequence[Any]:
        """Each part's values in many `states`."""
        if hasattr(states, "columns"):
            if (names := self._columns_in(list(states.columns))) is not None:
                return [states[name] for name in names]
            states = states["state"]
        if hasattr(states, "tolist") or hasattr(states, "to_list"):
            states = states.to_list() if hasattr(states, "to_list") else states.tolist()
        kinds = set(map(type, states))
        if self.layout == VALUE and not any(issubclass(kind, CONTAINERS) for kind in kinds):
            return [states]
        in_order = self.layout.is_flat and kinds <= {tuple, list, state_type(self.layout.keys)}
        if not (in_order and set(map(len, states)) == {len(self.parts)}):
            states = list(map(self.values_in, states))
        return [list(map(operator.itemgetter(at), states)) for at in range(len(self.parts))]

    def each(self, states: Any) -> Sequence[Any]:
        """Many `states` as a list, with a frame's or an array's rows laid out as states are."""
        if hasattr(states, "columns"):
            columns = (
                each.to_list() if hasattr(each, "to_list") else each
                for each in self.columns(states)
            )
            return [self.layout.build(iter(row)) for row in zip(*columns, strict=True)]
        if self.layout.form != "array" and hasattr(states, "shape"):
            states = states.to_list() if hasattr(states, "to_list") else states.tolist()
            return [self.normal(state) if isinstance(state, list) else state for state in states]
        return list(states)

    def laid_out(self, state: Any) -> Any:
        """`state` in this space's own layout. Raises `Misfit` if it lacks the parts."""
        return self.layout.build(iter(self.values_in(state)))

    def normal(self, state: Any) -> Any:
        """`laid_out`, or `state` as it is if it lacks the parts."""
        try:
            return self.laid_out(state)
        except Misfit:
            return state

    def values_in(self, state: Any) -> list[Any]:
        if self.names and (named := self._by_name(state)) is not None:
            return [VALUE.parts(each)[0] for each in named]
        if self.layout == VALUE and self.names and isinstance(state, tuple | list):
            return list(state) if len(state) == 1 else [state]
        return self.layout.parts(state)

    def _by_name(self, state: Any) -> list[Any] | None:
        try:
            return by_name(state, self.names)
        except Misfit:
            if self.layout.keys in ((), self.names):
                raise
            return None  # it may be nested, under the layout's own keys

    def _row(self, state: Any) -> np.ndarray:
        if type(state) in (tuple, np.ndarray) and self._as_array is not None:
            try:  # a simulator's every step comes this way
                return self._as_array.numbers(state).astype(np.float64)
            except Misfit:
                pass  # it may have blanks
        values = self.values_in(state)
        if self.is_numeric:
            return self.parts[0].encode(values) if values else np.empty(0)
        return np.concatenate([p.encode([v]) for p, v in zip(self.parts, values, strict=True)])

    @cached_property
    def _as_array(self) -> Layout | None:
        in_order = self.layout.is_flat or self.layout.form == "array"
        return Layout("array", shape=self.shape) if in_order and self.is_numeric else None

    def _columns_in(self, headers: list[Any]) -> list[Any] | None:
        """Which of a frame's columns hold the parts; None if one column holds whole states."""
        names = [f"state_{n}" if f"state_{n}" in headers else n for n in self.names]
        missing = [name for name in names if name not in headers]
        if (names and not missing) or not self.parts:
            return names
        if "state" in headers:
            return None
        if not names and len(headers) == len(self.parts):
            return headers
        raise ModelError(
            f"The frame has no column {(missing or ['state'])[0]!r}. A state is {self}, and the "
            f"columns are {brief(tuple(headers))}."
        )

    def __str__(self) -> str:
        if self.names:
            return f"({', '.join(self.names[:12])}{', ...' * (len(self.names) > 12)})"
        if self.layout == VALUE:
            return "a number" if self.is_numeric else "a label"
        if self.layout.form == "array":
            return f"an array of shape {self.shape}"
        return f"a {self.layout.form} of {counted(len(self.parts), 'value')}"


def checked_names(names: Any) -> tuple[str, ...]:
    given = (names,) if isinstance(names, str) or not np.iterable(names) else tuple(names)
    if not all(isinstance(name, str) and name for name in given) or len(set(given)) < len(given):
        raise ModelError(
            f"The state's parts cannot be called {brief(names)}.",
            Remedy("Give {state_names} a different name for each.", state_names=...),
        )
    return given


def by_position(start: Any, names: Any) -> Any:
    """A dict with just these `names` as the state that it stands for. Anything else is as it is."""
    if not (names and isinstance(start, Mapping) and {*start} == {*checked_names(names)}):
        return start
    values = tuple(start[name] for name in checked_names(names))
    return values if len(values) > 1 else values[0]


def _common_space(states: Sequence[Any]) -> StateSpace | None:
    nested = list(filter(_is_nested, states))
    if not nested:
        return None
    # A named tuple says more than the plain ones that are equal to it.
    layout = Layout.of(next((each for each in nested if hasattr(each, "_fields")), nested[0]))
    names = ["_".join(map(str, path)) * bool(layout.keys) for path in layout.paths()]
    try:
        if layout.form == "array":
            numbers = np.array([layout.numbers(each) for each in nested])
            kind: Any = "real" if numbers.dtype.kind == "f" else "integer"
            space = StateSpace((Part("", kind),) * layout.size, layout)
            return space.within(*(f(numbers, axis=0).astype(float) for f in (np.min, np.max)))
        columns = StateSpace(tuple(map(Part, names)), layout).columns(nested)
        parts = tuple(map(Part.of, columns, names))
    except (Misfit, TypeError):
        return None
    return StateSpace(parts, layout) if len(parts) == layout.size else None


def _is_nested(state: Any) -> bool:
    return isinstance(state, CONTAINERS) or bool(getattr(state, "shape", ()))
