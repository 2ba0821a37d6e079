"""A result's fields as one JSON object."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.model.labels import Labels
from bellmark.model.result import Result, ResultTable
from bellmark.output.parts import are_integer_rows, with_parts


def dumps(fields: Mapping[str, Any]) -> str:
    """JSON has no NaN or infinity, so each is null, and `with_signs` tells them apart."""
    return json.dumps(_plain(fields), allow_nan=False)


def with_signs(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    """After a field with an infinity in it, `NAME_infinite` gives its sign, and 0 where finite."""
    signed = {}
    for name, field in fields.items():
        signed[name] = field
        numbers = np.asarray(field) if isinstance(field, float | np.ndarray) else np.empty(0)
        if numbers.dtype.kind == "f" and np.isinf(numbers).any():
            signed[f"{name}_infinite"] = np.isposinf(numbers) * 1 - np.isneginf(numbers)
    return signed


def _plain(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case str() | int() | None:
            return value
        case Result():
            return _plain(value.fields())
        case ResultTable():
            table = with_signs(with_parts(value, lambda states: True))
            rows = zip(*map(_cells, table.values()), strict=True)
            return [dict(zip(table, row)) for row in rows]  # noqa: B905 - a keyword is slow here
        case Labels() if isinstance(value.items, range):
            return list(value)
        case Labels() if are_integer_rows(value):
            return value.items.tolist()
        case np.ndarray() | np.generic():
            if value.dtype.kind == "f":
                return np.ma.masked_invalid(value).tolist()
            return value.tolist() if value.dtype.kind in "biuU" else _plain(value.tolist())
        case list() | tuple() | Labels():
            return list(map(_plain, value))
        case Mapping():
            return {str(key): _plain(each) for key, each in with_signs(value).items()}
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("bellmark."):
        return _plain(dataclasses.asdict(value))  # type: ignore[arg-type]
    return str(value)


def _cells(column: Any) -> Any:
    if isinstance(column, tuple):
        return map([*_plain(column[0]), None].__getitem__, column[1].tolist())
    return _plain(column if isinstance(column, np.ndarray) else list(column))
