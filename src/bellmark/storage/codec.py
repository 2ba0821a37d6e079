"""Values as JSON and arrays, and back again. Only the types in `schema` are ever constructed.

JSON's own values stand for themselves. Anything else is `{form: content}`.
"""

import collections
import datetime
import decimal
import fractions
import functools
import json
import sys
import uuid
import zoneinfo
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.states.layout import field_names, state_type
from bellmark.storage.schema import SCHEMA, fields_of, maker_of, tag_of

MAX_DEPTH = 100


def _with_zone(moment: Any) -> Any:
    """In the hour that a zone repeats, a time does not equal itself at a fixed offset."""
    zone = getattr(moment.tzinfo, "key", None)
    return [moment.isoformat(), zone, moment.fold] if zone else moment.isoformat()


def _in_zone(kind: Any, content: Any) -> Any:
    if isinstance(content, str):
        return kind.fromisoformat(content)
    moment = kind.fromisoformat(content[0])
    try:
        return moment.replace(tzinfo=zoneinfo.ZoneInfo(content[1]), fold=content[2])
    except zoneinfo.ZoneInfoNotFoundError:  # not on this machine, so the offset must do
        return moment


_PLAIN = {type(None), bool, int, float, str}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SIMPLE: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    bytes: ("bytes", bytes.hex, bytes.fromhex),
    complex: ("complex", repr, complex),
    range: ("range", lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    datetime.date: ("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: ("time", _with_zone, functools.partial(_in_zone, datetime.time)),
    datetime.datetime: ("datetime", _with_zone, functools.partial(_in_zone, datetime.datetime)),
    datetime.timedelta: (
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    decimal.Decimal: ("decimal", str, decimal.Decimal),
    fractions.Fraction: (
        "fraction",
        fractions.Fraction.as_integer_ratio,
        lambda parts: fractions.Fraction(int(parts[0]), int(parts[1])),
    ),
    uuid.UUID: ("uuid", str, uuid.UUID),
}
_READERS = {form: read for form, _, read in _SIMPLE.values()}


class Unstorable(ModelError):
    """A value has no form in a file."""


class Unknown(Exception):
    """A file names a form, type or field that this version does not have."""


class Encoder:
    """Arrays and Bellmark's objects are numbered, so that what is shared stays shared.

    `given` objects are not stored: the decoder must be given the same list.
    """

    def __init__(self, given: Iterable[Any] = ()) -> None:
        self.arrays: list[np.ndarray] = []
        self.objects: list[Any] = []
        self.met = list(given)
        """Whatever has a number. Holding it here keeps its `id` its own."""
        self._known = {id(each): {"given": number} for number, each in enumerate(self.met)}
        self._depth = 0

    def encode(self, value: Any, field: str = "") -> Any:
        """`field` is the name under which one of Bellmark's objects holds the value."""
        if type(value) in _PLAIN:
            return value
        if id(value) in self._known:
            return self._known[id(value)]
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise Unstorable(f"A value is nested over {MAX_DEPTH} deep. Use flatter labels.")
            return self.form(value, field)
        finally:
            self._depth -= 1

    def form(self, value: Any, field: str) -> Any:
        kind: Any = type(value)
        if kind is list or kind is tuple:
            return self._sequence(value)
        if kind in _SIMPLE:
            name, write, _ = _SIMPLE[kind]
            return {name: write(value)}
        if kind is set or kind is frozenset:  # sorted, since their order varies by process
            return {kind.__name__: sorted(map(self.encode, value), key=json.dumps)}
        if isinstance(value, np.generic) and value.dtype.kind != "V":
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            form = "array" if value.flags.writeable else "frozen"
            return self.remember(value, {form: len(self.arrays) - 1})
        if tag := tag_of(kind):
            return self.object(value, tag, fields_of(value, tag))
        if isinstance(value, Mapping):
            return {"dict": [self._sequence(list(value)), self._sequence(list(value.values()))]}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            home = [] if kind.__module__.startswith("bellmark.") else [kind.__module__]
            parts = self._sequence(list(value))
            return {"named": [kind.__name__, field_names(value), parts, *home]}
        return self.foreign(value, field)

    def foreign(self, value: Any, field: str) -> Any:
        """The form of a value that is none of the above."""
        raise Unstorable(
            f"A file cannot hold the {type(value).__name__} {repr(value)[:80]}. As labels, use "
            "numbers, text, bytes, dates, None, or tuples and frozensets of those."
        )

    def object(self, value: Any, tag: str, fields: dict[str, Any]) -> Any:
        encoded = {name: self.encode(each, name) for name, each in fields.items()}
        self.objects.append({"type": tag, "fields": encoded})
        return self.remember(value, {"object": len(self.objects) - 1})

    def remember(self, value: Any, form: Any) -> Any:
        self.met.append(value)
        self._known[id(value)] = form
        return form

    def _sequence(self, items: Any) -> Any:
        kinds = set(map(type, items))
        if kinds <= _PLAIN:
            content = items
        elif kinds == {tuple} and set(map(type, chain.from_iterable(items))) <= _PLAIN:
            content = {"tuples": items}
        else:
            content = list(map(self.encode, items))
        return {"tuple": content} if type(items) is tuple else content


class Decoder:
    def __init__(self, arrays: list[np.ndarray], given: Iterable[Any] = ()) -> None:
        self.arrays, self.given = arrays, list(given)
        self.objects: list[Any] = []

    def read(self, manifest: dict[str, Any]) -> Any:
        """An object refers only to earlier ones, so they are made in order."""
        for entry in manifest["objects"]:
            fields = {name: self.decode(each) for name, each in entry["fields"].items()}
            self.objects.append(self.build(entry["type"], fields))
        return self.decode(manifest["value"])

    def build(self, tag: str, fields: dict[str, Any]) -> Any:
        if tag not in SCHEMA:
            raise Unknown(f"type {tag[:80]!r}")
        for name in fields.keys() - SCHEMA[tag].fields.split():
            raise Unknown(f"field {name[:80]!r} of {tag}")
        return maker_of(tag)(fields["*"]) if "*" in fields else maker_of(tag)(**fields)

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return value if set(map(type, value)) <= _PLAIN else list(map(self.decode, value))
        if type(value) is not dict:
            return value
        ((form, content),) = value.items()
        if form in _COLLECTIONS:
            return _COLLECTIONS[form](self.decode(content))
        if form in _READERS:
            return _READERS[form](content)
        match form:
            case "object":
                return self.objects[content]
            case "given":
                return self.given[content]
            case "array" | "frozen":
                self.arrays[content].flags.writeable = form == "array"
                return self.arrays[content]
            case "tuples":
                return list(map(tuple, content))
            case "dict":
                return dict(zip(*map(self.decode, content), strict=True))
            case "scalar":
                return np.ndarray((), _plain_type(content[0]), bytes.fromhex(content[1]))[()]
            case "named":
                name, fields, parts, *home = content
                return _named_tuple(name, tuple(fields), *home)._make(self.decode(parts))
        raise Unknown(f"form {form[:80]!r}")


def _plain_type(name: str) -> np.dtype:
    if (dtype := np.dtype(name)).kind not in "biufcmMSU":
        raise ValueError(f"{name} is not the type of a scalar")
    return dtype


def _named_tuple(name: str, fields: tuple[str, ...], home: str = "") -> Any:
    """The user's class if their program has it. Nothing is imported for it."""
    own = getattr(sys.modules.get(home), "__dict__", {}).get(name)
    fits = isinstance(own, type) and issubclass(own, tuple) and getattr(own, "_fields", 0) == fields
    return own if fits else _stand_in(name, fields)


@functools.lru_cache(maxsize=256)
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    """Its instances are equal to those of the user's class."""
    return state_type(fields) if name == "State" else collections.namedtuple(name, fields)
