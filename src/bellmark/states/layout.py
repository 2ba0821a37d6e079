"""How a state nests its parts: in tuples, named tuples, dicts and arrays."""

import collections
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

CONTAINERS = (tuple, list, Mapping, np.ndarray)


class Misfit(Exception):
    """A value is not laid out as a state is."""


@dataclass(frozen=True)
class Layout:
    """A single value, or a container of `children`. Its values, in order, are the parts."""

    form: Literal["value", "tuple", "dict", "array"] = "value"
    children: tuple["Layout", ...] = ()
    keys: tuple[Any, ...] = ()
    """A dict's keys, or a named tuple's fields."""
    shape: tuple[int, ...] = ()
    dtype: str = ""

    @classmethod
    def of(cls, state: Any) -> "Layout":
        if isinstance(state, Mapping):
            keys = tuple(sorted(state, key=str))
            return cls("dict", tuple(cls.of(state[key]) for key in keys), keys)
        if _is_frozen_dict(state):
            return cls.of(dict(state))
        if isinstance(state, tuple | list):
            return cls("tuple", tuple(map(cls.of, state)), field_names(state))
        if getattr(state, "shape", ()) and (array := np.asarray(state)).dtype.kind in "biuf":
            return cls("array", shape=array.shape, dtype=array.dtype.str)
        return cls.of(state.tolist()) if isinstance(state, np.ndarray) else VALUE

    @classmethod
    def flat(cls, size: int, keys: Sequence[str] = ()) -> "Layout":
        return cls("tuple", (VALUE,) * size, tuple(keys))

    @functools.cached_property
    def size(self) -> int:
        nests = self.form in ("tuple", "dict")
        return sum(child.size for child in self.children) if nests else math.prod(self.shape)

    @functools.cached_property
    def is_flat(self) -> bool:
        return self.form == "tuple" and all(child == VALUE for child in self.children)

    def paths(self) -> list[tuple[Any, ...]]:
        """The keys or positions that lead to each part."""
        if self.form in ("value", "array"):
            return list(np.ndindex(self.shape))
        keys = self.keys or range(len(self.children))
        pairs = zip(keys, self.children, strict=True)
        return [(key, *path) for key, child in pairs for path in child.paths()]

    def parts(self, state: Any) -> list[Any]:
        """The values in `state`, which may use a list, a tuple or an array for one another."""
        if self.form == "value":
            return [state.item() if getattr(state, "shape", None) == () else state]
        if self.form == "array":
            return self.numbers(state).tolist()
        members = zip(self.children, self._members(state), strict=True)
        return [part for child, member in members for part in child.parts(member)]

    def numbers(self, state: Any) -> np.ndarray:
        """The values in an array, which may also come flat."""
        try:
            array = np.asarray(state)
        except ValueError:  # ragged
            raise Misfit from None
        if array.dtype.kind not in "biuf" or array.shape not in (self.shape, (self.size,)):
            raise Misfit
        return array.ravel()

    def _members(self, state: Any) -> Sequence[Any]:
        if self.keys and _is_frozen_dict(state) and {*dict(state)} == {*self.keys}:
            state = dict(state)
        if self.keys and (named := by_name(state, self.keys)) is not None:
            return named
        if getattr(state, "shape", ()):
            state = (np.ravel(state) if self.is_flat else np.asarray(state)).tolist()
        if not isinstance(state, tuple | list) or len(state) != len(self.children):
            raise Misfit
        return state

    def build(self, parts: Iterator[Any]) -> Any:
        """The state made of the next `size` of `parts`."""
        if self.form == "value":
            return next(parts)
        if self.form == "array":
            return np.fromiter(parts, self.dtype, self.size).reshape(self.shape)
        members = [child.build(parts) for child in self.children]
        if self.form == "dict":
            return dict(zip(self.keys, members, strict=True))
        return state_type(self.keys)._make(members) if self.keys else tuple(members)


VALUE = Layout()


def _is_frozen_dict(state: Any) -> bool:
    """Whether `state` is what `hashable` makes of a dict with text for keys."""
    if type(state) not in (tuple, _FrozenDict):
        return False
    if not all(type(pair) is tuple and len(pair) == 2 for pair in state):
        return False
    keys = [key for key, _ in state]
    return set(map(type, keys)) == {str} and keys == sorted(set(keys))


def keyed(label: Any) -> Any:
    """`label` for a user's function or a message: one that was made of a dict reads as a dict."""
    nested = type(label) is tuple and label and type(label[0]) is tuple
    return _FrozenDict(label) if nested and _is_frozen_dict(label) else label


class _FrozenDict(tuple[Any, ...]):
    """A dict's pairs, which it still equals, and which also gives a value by its key."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return dict(self)[key] if type(key) is str else tuple.__getitem__(self, key)

    def __repr__(self) -> str:
        return repr(dict(self))


def field_names(state: Any) -> tuple[str, ...]:
    """The names in a named tuple, or none."""
    return getattr(state, "_names", None) or getattr(state, "_fields", ())


def has_names(state: Any) -> bool:
    return hasattr(state, "_fields") or hasattr(state, "keys") or hasattr(state, "columns")


def by_name(state: Any, names: Sequence[Any]) -> list[Any] | None:
    """The values under `names` in a dict, a named tuple or a frame's row, if it has them all."""
    if fields := field_names(state):
        state = dict(zip(fields, state, strict=True))
    elif hasattr(state, "columns"):  # a frame of one row
        state = {name: next(iter(state[name])) for name in state.columns if len(state) == 1}
    elif not hasattr(state, "keys"):
        return None
    known = set(state.keys())
    if known.issuperset(names):
        return [state[name] for name in names]
    if known.intersection(names):  # read by position, the names that it does have could clash
        raise Misfit
    return None


@functools.cache
def state_type(names: tuple[str, ...]) -> Any:
    """The named tuple whose parts are `names`. It equals a plain tuple of the same values."""
    fields = [re.sub(r"\W+", "_", name) for name in names]
    base = collections.namedtuple("State", fields, rename=True)  # type: ignore[misc]
    return type("State", (_Named, base), {"__slots__": (), "_names": names})


class _Named(tuple[Any, ...]):
    __slots__ = ()
    _names: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is str:
            return dict(zip(self._names, self, strict=True))[key]
        return tuple.__getitem__(self, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._names, tuple(self))

    def __repr__(self) -> str:
        pairs = zip(self._names, self, strict=True)
        return f"({', '.join(f'{name}={value!r}' for name, value in pairs)})"

    def __str__(self) -> str:
        return str(tuple(self))


def _named(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return state_type(names)._make(values)
