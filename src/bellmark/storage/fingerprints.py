"""Telling whether two calls ask for the same work, even where they hold a user's functions."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import json
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from bellmark.storage.codec import Encoder


class Describer(Encoder):
    """Encodes anything, though not so that it could be read back."""

    def __init__(self) -> None:
        super().__init__()
        self.code: list[Any] = []
        """Whatever was met that has no form in a file."""
        self._read: dict[str, list[Any]] = {}
        self._rebound: set[str] = set()

    def digest(self, value: Any) -> str:
        objects, arrays = len(self.objects), len(self.arrays)
        digest = hashlib.sha256(json.dumps([self.encode(value), self.objects[objects:]]).encode())
        for array in self.arrays[arrays:]:
            digest.update(f"{array.dtype}{array.shape}".encode())
            # Field by field, since the padding between them is arbitrary.
            for part in [array[name] for name in array.dtype.names or ()] or [array]:
                digest.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        return digest.hexdigest()

    def constants(self) -> dict[str, str]:
        """A digest of each outer number that the functions met so far read and never assign."""
        kept = self._read.keys() - self._rebound
        return {name: Describer().digest(self._read[name]) for name in sorted(kept)}

    def foreign(self, value: Any, field: str) -> Any:
        self.code.append(value)
        name = getattr(value, "__qualname__", type(value).__qualname__)
        self.remember(value, name)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            return self.object(value, name, fields)
        if isinstance(value, functools.partial):
            bound = [*value.args, *value.keywords.values()]
            return [self.encode(value.func), self.encode(_numbers(bound))]
        function = getattr(value, "__func__", value)
        if isinstance(function, FunctionType) and not str(function.__module__).startswith(
            "bellmark."
        ):
            self._note_surroundings(function)
            code, defaults = function.__code__, function.__defaults__ or ()
            return [name, code.co_code.hex(), self.encode(_numbers([*code.co_consts, *defaults]))]
        # A Gymnasium environment knows the options that it was made with.
        return [name, self.encode(getattr(getattr(value, "spec", None), "kwargs", None))]

    def _note_surroundings(self, function: FunctionType) -> None:
        code = function.__code__
        outer = {name: function.__globals__.get(name) for name in code.co_names}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                outer[name] = cell.cell_contents
        for name, value in outer.items():
            if _is_number(value):
                self._read.setdefault(name, []).append(value)
        stores = ("STORE_GLOBAL", "STORE_DEREF")
        self._rebound |= {
            each.argval for each in dis.get_instructions(code) if each.opname in stores
        }


def _is_number(value: Any) -> bool:
    """Or a tuple of them."""
    if isinstance(value, tuple):
        return all(map(_is_number, value))
    return type(value) in (int, float) or isinstance(value, np.number)


def _numbers(values: Iterable[Any]) -> list[Any]:
    return list(filter(_is_number, values))


def alike(first: Any, second: Any) -> bool:
    """Whether two things hold equal data, and the very same code."""
    one, other = Describer(), Describer()
    return one.digest(first) == other.digest(second) and one.code == other.code
