"""The user's names for states and actions, and their positions."""

import contextlib
import copy
import difflib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.states.layout import CONTAINERS, VALUE, Misfit, has_names, keyed, state_type
from bellmark.states.parts import Part
from bellmark.states.row_index import RowIndex
from bellmark.states.space import StateSpace

_PLAIN = frozenset({int, str, tuple})
_BLOCK = 65_536
"""The most rows of a matrix that become Python objects unasked."""
_DICT_ENTRIES_PER_SEARCH = 30
"""What one search of a matrix costs. A dict is built once the searches have cost as much."""


class Labels(Sequence[Any]):
    """Distinct labels in a fixed order. It reads like a tuple, with fast lookup.

    `items` is a `range`, any iterable of hashable values, or a matrix, whose rows are tuples of
    integers unless `given_space` encoded them. A range or a matrix makes no Python object per
    label until one is needed.
    """

    def __init__(
        self, items: Iterable[Hashable] | np.ndarray, given_space: StateSpace | None = None
    ) -> None:
        self.items: Any
        self._lookups = 0
        self.given_space = space = given_space
        if isinstance(items, Labels):
            self.items, self.given_space = items.items, space or items.given_space
        elif not isinstance(items, np.ndarray):
            self.items = items if isinstance(items, range) else tuple(items)
        elif items.ndim == 2 and (space or items.dtype.kind in "iu"):
            self.items = items
        else:
            self.items = hashable(items) if items.ndim > 1 else tuple(items.tolist())

    @classmethod
    def of_columns(cls, columns: Mapping[str, Any]) -> "Labels":
        """States from a column for each part, whose rows are distinct."""
        space = StateSpace.of_columns(columns)
        codes = list(map(Part.encode, space.parts, columns.values()))
        return cls(np.column_stack(codes) if codes else np.empty((1, 0)), space)

    @cached_property
    def space(self) -> StateSpace:
        """The labels' parts."""
        if self.given_space is not None:
            return self.given_space
        if isinstance(self.items, range):
            return StateSpace.of([*self.items[:1], *self.items[-1:]])
        if isinstance(self.items, np.ndarray):
            return StateSpace.of_parts(list(map(Part.of, self.items.T)))
        return StateSpace.of(self.items)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of the parts, found without describing labels that can have none."""
        if self.given_space is None:
            if not isinstance(self.items, tuple):
                return ()
            kinds = {kind for kind in set(map(type, self.items)) if issubclass(kind, tuple)}
            first = next((each for each in self.items if type(each) is tuple), ()) if kinds else ()
            if kinds <= {tuple} and not (first and type(first[0]) is tuple):
                return ()
        return self.space.names

    @cached_property
    def plain(self) -> np.ndarray:
        """Which labels have no parts, as "end" has none among tuples."""
        if self.space.layout == VALUE or not isinstance(self.items, tuple):
            return np.zeros(len(self), np.bool_)
        return np.array([not isinstance(each, tuple) for each in self.items])

    @cached_property
    def matrix(self) -> np.ndarray:
        """A row of numbers for each label, of any numeric type. It is NaN for a `plain` one."""
        if isinstance(self.items, np.ndarray):
            return self.items
        if isinstance(self.items, range) and self.space.is_numeric:
            return np.arange(self.items.start, self.items.stop, self.items.step)[:, None]
        matrix = np.full((len(self), len(self.space.parts)), np.nan)
        matrix[~self.plain] = self.space.encode(self.take(np.flatnonzero(~self.plain)))
        return matrix

    def named(self, names: Sequence[str] | None) -> "Labels":
        """The same labels with these names for their parts. Plain tuples become named ones."""
        if names is None:
            return self
        items, space = self.items, self.space.named(names)
        if isinstance(items, tuple) and space.layout.is_flat:
            make = state_type(space.names)._make
            ours = (tuple, state_type(self.names))
            items = [make(each) if type(each) in ours else each for each in items]
        return type(self)(items, space)

    def subset(self, positions: np.ndarray) -> "Labels":
        """The labels at `positions`, with the same parts."""
        if isinstance(self.items, np.ndarray):
            return Labels(self.items[positions], self.space)
        return Labels(self.take(positions), self.given_space)

    def find(self, label: Any) -> int | None:
        """The position of `label`, or None. A state may come as a dict or a frame's row."""
        in_order = type(label) in _PLAIN or getattr(label, "_names", None) == self.names
        if not in_order and has_names(label) and self.names:
            try:  # by name, since its parts may come in another order
                return self._find_as_it_is(hashable(self.space.laid_out(label)))
            except Misfit:  # the names of nested parts are not a named tuple's own
                return None if self.space.layout.is_flat else self._find_as_it_is(hashable(label))
        found = self._find_as_it_is(label)
        if found is None and (hasattr(label, "shape") or isinstance(label, (*CONTAINERS, set))):
            # An environment's arrays are labelled flat, and a simulator's keep their shape.
            for form in (label, np.ravel(label)) if hasattr(label, "shape") else (label,):
                if (found := self._find_as_it_is(hashable(form))) is not None:
                    return found
            with contextlib.suppress(Misfit):
                return self._find_as_it_is(hashable(self.space.laid_out(label)))
        if found is None and self.given_space and self.space.layout.keys and len(self.names) == 1:
            return self._find_as_it_is((label,))  # a lone part may be given by itself
        return found

    def _find_as_it_is(self, label: Any) -> int | None:
        if isinstance(self.items, range):
            whole = type(label) is int or (isinstance(label, Real) and float(label).is_integer())
            return self.items.index(int(label)) if whole and int(label) in self.items else None
        in_matrix = isinstance(self.items, np.ndarray)
        self._lookups += 1
        if not in_matrix or len(self) <= _BLOCK + _DICT_ENTRIES_PER_SEARCH * self._lookups:
            with contextlib.suppress(TypeError):
                if (found := self._positions.get(label)) is not None:
                    return found
        if not in_matrix and _has_nan(label):
            return self._with_nan.get(repr(hashable(label)))
        if not in_matrix or not self.space.fits(label):
            return None
        found = self._index.find(self.space.row(label)[None]).item()
        return None if found < 0 else found

    def positions(self, states: Any) -> np.ndarray:
        """The position of each of a list, an array or a frame of states; -1 where it is unknown."""
        if isinstance(states, Labels):
            same = isinstance(states.items, np.ndarray) and states.space.is_numeric
            in_order = not (states.names and self.names) or states.names == self.names
            states = states.items if same and in_order else list(states)
        is_frame = hasattr(states, "columns")
        if is_frame or hasattr(states, "shape") or not isinstance(self.items, tuple):
            with contextlib.suppress(ModelError):
                if not self.plain.any():
                    return self._index.find(self.space.encode(states))
        if is_frame and self.plain.any() and "state" in states.columns:
            states = states["state"]
        if isinstance(states, list) and set(map(type, states)) <= _PLAIN:
            with contextlib.suppress(KeyError, TypeError):
                return np.fromiter(map(self._positions.__getitem__, states), np.int64, len(states))
        found = map(self.find, self.space.each(states))
        return np.array([-1 if each is None else each for each in found], np.int64)

    def could_hold(self, label: Any) -> bool:
        """Whether `label` is of the same kind as these are, though it may not be among them."""
        space = self.space
        if space.layout != VALUE or space.is_numeric:
            return space.fits(label)
        kinds = {type(hashable(each)) for each in space.parts[0].levels}
        return type(hashable(space.normal(label))) in kinds

    def position(self, label: Any, kind: str = "state") -> int:
        """The position of `label`, or an error that suggests what was meant."""
        found = self.find(label)
        if found is None:
            raise ModelError(self.unknown(label, kind))
        return found

    def unknown(self, label: Any, kind: str = "state") -> str:
        """The message for a label that is not here."""
        names = {str(each).lower(): each for each in map(keyed, islice(self, 2000))}
        close = difflib.get_close_matches(str(label)[:200].lower(), names, n=1, cutoff=0.7)
        hint = f"Did you mean {names[close[0]]!r}?" if close else f"The {kind}s are {self!r}."
        if self.names and isinstance(label, tuple | Mapping):  # its parts may be what is wrong
            spans = [
                f"{p.name} from {p.low:g} to {p.high:g}" for p in self.space.parts if not p.levels
            ]
            form = f"A {kind} is ({', '.join(self.names)})"
            hint = f"{', with '.join([form, ' and '.join(spans)]) if spans else form}. {hint}"
        return f"Unknown {kind} {brief(label)}. {hint}"

    def take(self, positions: np.ndarray) -> list[Any]:
        """The labels at `positions`."""
        if isinstance(self.items, np.ndarray):
            return self.space.decode(self.items[positions])
        return list(map(self.items.__getitem__, positions.tolist()))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def _with_nan(self) -> dict[str, int]:
        """NaN equals no other NaN, so labels that hold one are known by how they are written."""
        return {repr(hashable(each)): at for at, each in enumerate(self) if _has_nan(each)}

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.space, self.matrix)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        return self.position(value, "label")

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(self.items, np.ndarray):
            rows = self.space.decode(np.atleast_2d(self.items[position]))
            return tuple(rows) if isinstance(position, slice) else rows[0]
        return tuple(self.items[position]) if isinstance(position, slice) else self.items[position]

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.items, np.ndarray):
            return chain.from_iterable(self[at : at + _BLOCK] for at in range(0, len(self), _BLOCK))
        return iter(self.items)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels | tuple | list | range):
            return NotImplemented
        return self is other or (len(self) == len(other) and tuple(self) == tuple(other))

    def __repr__(self) -> str:
        if len(self) <= 12:
            return repr(tuple(map(keyed, self)))
        return f"({', '.join(repr(keyed(x)) for x in self[:8])}, ... {len(self):,} in all)"


def hashable(value: Any) -> Hashable:
    """`value` as a label: arrays and lists become tuples, and NumPy numbers plain ones.

    A dict becomes its pairs in the order of their keys, so that equal dicts are one label.
    """
    if hasattr(value, "tolist"):  # NumPy's, and JAX's too
        value = value.tolist()
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda pair: str(pair[0]))
    elif isinstance(value, set):
        return frozenset(value)
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


def from_numpy(value: Any) -> Any:
    """`value`, with Python's numbers in place of NumPy's, in a plain tuple too."""
    if type(value) is tuple:
        return tuple(map(from_numpy, value))
    return value.item() if isinstance(value, np.generic) else value


def _has_nan(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_has_nan, label))
    return isinstance(label, float | np.floating) and label != label


def is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def as_label(value: Any, kind: str = "state") -> Any:
    """`value` itself if it can be hashed, and otherwise its `hashable` form."""
    if is_hashable(value) or is_hashable(value := hashable(value)):
        return value
    raise ModelError(f"The {kind} {brief(value)} cannot be hashed. Use a tuple or a string.")


def detached(state: Any) -> Any:
    """`state` as it is now, even if a simulator's next step changes it in place."""
    return state if is_hashable(state) else copy.deepcopy(state)
