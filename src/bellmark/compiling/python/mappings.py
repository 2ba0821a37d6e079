"""Stand-ins for dicts and sets. They search their keys one by one, as few keys deserve."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from bellmark.compiling.python.rules import methods_of, rule, stands_in
from bellmark.compiling.python.searching import position
from bellmark.compiling.python.sequences import new_list
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import Node

_MISSING: Any = object()


def looked_up(mapping: Any, key: Any) -> Any:
    """`mapping[key]` for a mapping from outside the function."""
    if (at := position(mapping, key)) < 0:
        raise KeyError
    return _values_of(mapping)[max(at, 0)]


@rule()
def _values_of(path: Path, mapping: Any) -> list[Any]:
    return path.code.tables.setdefault((id(mapping), "values"), (list(mapping.values()), mapping))[
        0
    ]


@dataclass(frozen=True, eq=False)
class _DictView:
    """Of a dict's keys, its values or both. It shows later changes too."""

    _first: list[Any]
    _second: Any

    def __len__(self) -> int:
        return len(self._first)

    def __iter__(self) -> Iterator[Any]:
        is_single = self._second is None
        return iter(self._first) if is_single else zip(self._first, self._second, strict=False)


@methods_of(dict)
@dataclass(frozen=True)
class Dict:
    """A dict made in traced code. The methods that only read also serve those from outside."""

    _keys: list[Any]
    _values: list[Any]
    _factory: Any
    _stands_for: ClassVar = dict

    @staticmethod
    def _as_python(keys: list[Any], values: list[Any], factory: Any) -> dict[Any, Any]:
        return dict(zip(keys, values, strict=True))

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __contains__(self, key: Any) -> bool:
        return position(self._keys, key) >= 0

    def __getitem__(self, key: Any) -> Any:
        if (at := position(self._keys, key)) >= 0:
            return self._values[at]
        if self._factory is None:
            raise KeyError
        self[key] = value = self._factory()
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        if (at := position(self._keys, key)) >= 0:
            self._values[at] = value
        else:
            self._keys.append(key)
            self._values.append(value)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 - this is `get`

    def keys(self) -> Any:
        return _DictView(self._keys, None)

    def values(self) -> Any:
        return _DictView(self._values, None)

    def items(self) -> Any:
        return _DictView(self._keys, self._values)

    def copy(self) -> "Dict":
        return Dict(list(self._keys), list(self._values), self._factory)

    def update(self, other: Any = (), /, **more: Any) -> None:
        for source in other, more:
            for key, value in source.items() if isinstance(source, dict) else source:
                self[key] = value

    def pop(self, key: Any, default: Any = _MISSING) -> Any:
        if default is not _MISSING and key not in self:
            return default
        self._keys.pop(at := self._keys.index(key))
        return self._values.pop(at)


@stands_in(dict)
def _dict(source: Any = (), /, **more: Any) -> Dict:
    (made := Dict([], [], None)).update(source)
    made.update(more)
    return made


@stands_in(collections.defaultdict)
def _default_dict(factory: Any) -> Dict:
    return Dict([], [], factory)


@stands_in("new_dict")
def _new_dict(flat: tuple[Any, ...]) -> Dict:
    return _dict(zip(flat[::2], flat[1::2], strict=True)) if flat else Dict([], [], None)


@rule("named_values", split=0)
def named_values(path: Path, *values_then_names: Any) -> Node:
    *values, names = values_then_names
    listed = dict(zip(names, values, strict=True))
    return Node(Dict, (new_list(path, *listed), new_list(path, *listed.values()), None))


@methods_of(set)
@dataclass(frozen=True)
class Set:
    """A set made in traced code. Only Python knows its order, so it cannot be read through."""

    _items: list[Any]
    _stands_for: ClassVar = set

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: Any) -> bool:
        return position(self._items, item) >= 0

    def add(self, item: Any) -> None:
        if item not in self:
            self._items.append(item)

    def update(self, items: Any) -> None:
        for item in items:
            self.add(item)


@stands_in(set)
def _set(items: Any = ()) -> Set:
    (made := Set([])).update(items)
    return made
