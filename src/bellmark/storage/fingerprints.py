"""Telling whether two calls ask for the same work, even where they hold a user's functions."""

import dataclasses
import enum
import hashlib
import json
from types import CodeType
from typing import Any

import numpy as np

from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels
from bellmark.storage.codec import Encoder
from bellmark.storage.recipes import recipe_for


class Describer(Encoder):
    """Encodes anything, though not so that it could be read back."""

    def __init__(self) -> None:
        super().__init__()
        self.code: list[Any] = []
        """Whatever was met that has no form in a file, and may do or hold more than is seen."""

    def digest(self, value: Any) -> str:
        objects, arrays = len(self.objects), len(self.arrays)
        digest = hashlib.sha256(json.dumps([self.encode(value), self.objects[objects:]]).encode())
        for array in self.arrays[arrays:]:
            digest.update(f"{array.dtype}{array.shape}".encode())
            # Field by field, since the padding between them is arbitrary.
            for part in [array[name] for name in array.dtype.names or ()] or [array]:
                digest.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        return digest.hexdigest()

    def form(self, value: Any, field: str) -> Any:
        # A Gymnasium environment counts as code, since even a stock one may be edited.
        recipe = None if isinstance(value, Simulator) and value.hidden_state else recipe_for(value)
        return self.object(value, *recipe) if recipe else super().form(value, field)

    def foreign(self, value: Any, field: str) -> Any:
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.encode(value.co_consts)]
        if isinstance(value, enum.Enum | str | int | float):
            return repr(value)
        kind: Any = type(value)
        name = str(getattr(value, "__qualname__", kind.__qualname__))
        self.remember(value, name)
        frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
        if not (frozen and kind.__module__.startswith("bellmark.")):
            self.code.append(value)
        if frozen:
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(kind)}
            return self.object(value, name, fields)
        return name


class _Content(Describer):
    """Sets labels aside, since equal ones may be held in several ways, with names or without."""

    def __init__(self) -> None:
        super().__init__()
        self.labels: list[Labels] = []

    def form(self, value: Any, field: str) -> Any:
        if isinstance(value, Labels):
            return self.labels.append(value)
        return super().form(value, field)

    def object(self, value: Any, tag: str, fields: dict[str, Any]) -> Any:
        return super().object(value, tag, fields | {"compiled": None})  # how it was built


def alike(first: Any, second: Any) -> bool:
    """Whether two things hold equal data, and the very same code."""
    one, other = _Content(), _Content()
    return (
        one.digest(first) == other.digest(second)
        and one.code == other.code
        and all(map(_equal, one.labels, other.labels))
    )


def _equal(one: Labels, other: Labels) -> bool:
    return Describer().digest(one) == Describer().digest(other) or list(one) == list(other)
