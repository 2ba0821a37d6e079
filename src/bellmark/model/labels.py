"""The user's names for states and actions, and their positions."""

import contextlib
import copy
import difflib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError


class Labels(Sequence[Any]):
    """Distinct labels in a fixed order. It reads like a tuple, with fast lookup.

    `items` is a `range`, a 2-D integer array whose rows stand for tuples, or any iterable of
    hashable values. The first two make no Python object per label until one is needed.
    """

    def __init__(self, items: Iterable[Hashable] | np.ndarray) -> None:
        self.items: Any
        if isinstance(items, Labels):
            self.items = items.items
        elif isinstance(items, np.ndarray):
            if items.ndim == 1:
                self.items = tuple(items.tolist())
            else:
                whole = items.ndim == 2 and items.dtype.kind in "iu"
                self.items = items if whole else hashable(items)
        else:
            self.items = items if isinstance(items, range) else tuple(items)

    def find(self, label: Any) -> int | None:
        """The position of `label`, or None."""
        if isinstance(self.items, range):
            whole = type(label) is int or (isinstance(label, Real) and float(label).is_integer())
            return self.items.index(int(label)) if whole and int(label) in self.items else None
        try:
            return self._positions.get(label)
        except TypeError:
            pass
        # An environment's arrays are labelled flat, and a simulator's keep their shape.
        forms = [label, label.ravel()] if isinstance(label, np.ndarray) else [label]
        with contextlib.suppress(TypeError):
            for key in map(hashable, forms):
                if key in self._positions:
                    return self._positions[key]
        return None

    def position(self, label: Any, kind: str = "state") -> int:
        """The position of `label`, or an error that suggests what was meant."""
        found = self.find(label)
        if found is None:
            names = {str(each).lower(): each for each in islice(self, 2000)}
            close = difflib.get_close_matches(str(label).lower(), names, n=1, cutoff=0.7)
            hint = f"Did you mean {names[close[0]]!r}?" if close else f"The {kind}s are {self!r}."
            raise ModelError(f"Unknown {kind} {label!r}. {hint}")
        return found

    def take(self, positions: np.ndarray) -> list[Any]:
        """The labels at `positions`."""
        if isinstance(self.items, np.ndarray):
            return list(zip(*self.items[positions].T.tolist(), strict=True))
        return list(map(self.items.__getitem__, positions.tolist()))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self, range(len(self)), strict=True))

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        return self.position(value, "label")

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return tuple(Labels(self.items[position]))
        item = self.items[position]
        return tuple(item.tolist()) if isinstance(self.items, np.ndarray) else item

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.items, np.ndarray):
            return zip(*self.items.T.tolist(), strict=True)
        return iter(self.items)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels | tuple | list | range):
            return NotImplemented
        return self is other or (len(self) == len(other) and tuple(self) == tuple(other))

    def __repr__(self) -> str:
        if len(self) <= 12:
            return repr(tuple(self))
        return f"({', '.join(map(repr, self[:8]))}, ... {len(self):,} in all)"


def hashable(value: Any) -> Hashable:
    """`value` as a label: arrays and lists become tuples, and NumPy numbers plain ones.

    A dict becomes its pairs in the order of their keys, so that equal dicts are one label.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda pair: str(pair[0]))
    elif isinstance(value, set):
        return frozenset(value)
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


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
    raise ModelError(f"The {kind} {value!r} cannot be hashed. Use a tuple or a string.")


def detached(state: Any) -> Any:
    """`state` as it is now, even if a simulator's next step changes it in place."""
    return state if is_hashable(state) else copy.deepcopy(state)
