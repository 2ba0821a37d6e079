"""Reading a state, and finding it in a list."""

import base64
import bisect
import zlib
from numbers import Real
from typing import Any, NamedTuple

import numpy as np


class NoAction(ValueError):
    """The policy does not cover a state."""


def unpack(dtype: str, shape: tuple[int, ...], text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(shape)


def as_label(value: Any) -> Any:
    """Arrays, lists and dicts as tuples, so that they can be looked up."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        value = sorted(value.items(), key=lambda pair: str(pair[0]))
    if isinstance(value, list | tuple):
        return tuple(map(as_label, value))
    return frozenset(value) if isinstance(value, set) else value


def by_name(state: Any, names: tuple[Any, ...]) -> Any:
    """The values under `names` in a dict, a named tuple or a frame's row, if it has any of them."""
    if fields := getattr(state, "_names", None) or getattr(state, "_fields", None):
        state = dict(zip(fields, state, strict=True))
    if hasattr(state, "keys") and set(state.keys()).intersection(names):
        return [state[name] for name in names]
    return None


def flattened(state: Any, layout: Any) -> list[Any]:
    """A layout is None for one value, the size of an array, or some keys and their layouts."""
    if layout is None:
        return [state]
    if isinstance(layout, int):
        return np.reshape(state, layout).tolist()
    keys, children = layout
    if keys and isinstance(state, tuple) and all(type(each) is tuple for each in state):
        state = dict(state) if tuple(each[0] for each in state) == keys else state
    if (members := by_name(state, keys)) is None:
        members = np.ravel(state) if hasattr(state, "shape") and not any(children) else state
    if isinstance(members, str | dict):
        raise TypeError
    pairs = zip(members, children, strict=True)
    return [part for member, child in pairs for part in flattened(member, child)]


class Reader(NamedTuple):
    """Turns a state into numbers. A category is its code in `levels` or -1, and a blank is NaN."""

    layout: Any
    names: tuple[str, ...]
    levels: tuple[Any, ...]
    """For each part, its levels' codes, or None if it is a number."""
    bins: tuple[Any, ...] = ()
    """For each part that is binned, the low end, high end and code of each bin."""
    plain: tuple[Any, ...] = ()
    """States that are mere labels. All their parts are blank."""

    def row(self, state: Any) -> np.ndarray:
        try:
            return np.array([self._code(*each) for each in enumerate(self._parts(state))], "<f8")
        except (TypeError, ValueError, KeyError):
            parts = f" Its parts are {self.names!r}." * bool(self.names)
            raise ValueError(f"{state!r:.200} is not a state.{parts}") from None

    def _parts(self, state: Any) -> list[Any]:
        if self.plain and as_label(state) in self.plain:
            return [None] * len(self.levels)
        if self.layout is None and self.names and isinstance(state, tuple | list):
            return list(state) if len(state) == 1 else [state]
        try:
            named = by_name(state, self.names)
        except KeyError:  # it may be nested
            named = None
        return flattened(state, self.layout) if named is None else named

    def _code(self, part: int, value: Any) -> float:
        value, levels = as_label(value), self.levels[part]
        if value is None or value != value:
            return np.nan
        if levels is None:
            return value + 0.0
        if self.bins and (bins := self.bins[part]) and isinstance(value, Real):
            low, high, code = bins[bisect.bisect_right(bins, (value, np.inf, np.inf)) - 1]
            return code if low <= value < high else -1
        return levels.get(value, -1)


def keys_of(rows: np.ndarray) -> np.ndarray:
    """Each row as one value that can be sorted."""
    return np.ascontiguousarray(rows, "<f8").view(f"V{8 * rows.shape[1]}")[:, 0]


class Listing(NamedTuple):
    """Numbers some states: first `rows`, which are in the order of their keys, then `others`."""

    reader: Reader
    rows: np.ndarray
    others: dict[Any, int]

    def find(self, state: Any) -> int:
        """The number of `state`, or -1."""
        if (label := as_label(state)) in self.others:
            return self.others[label]
        if not len(self.rows):
            return -1
        keys, key = keys_of(self.rows), keys_of(self.reader.row(state)[None])
        place = min(int(np.searchsorted(keys, key)[0]), len(keys) - 1)
        return place if keys[place] == key[0] else -1


def stage_of(stage: int, stages: int) -> int:
    if stages > 1 and stage not in range(stages):
        raise ValueError(f"stage must be from 0 to {stages - 1}, not {stage!r}.")
    return int(stage) if stages > 1 else 0
