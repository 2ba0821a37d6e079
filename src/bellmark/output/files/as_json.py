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


def dumps(value: Any) -> str:
    """JSON has no NaN or infinity, so each is null, and `with_signs` tells them apart."""
    match value:
        case str() | bool() | None:
            return json.dumps(value)
        case int():
            return str(int(value))
        case Result():
            return dumps(value.fields())
        case ResultTable():
            table = with_signs(with_parts(value, lambda states: True))
            row = ", ".join(json.dumps(name).replace("%", "%%") + ": %s" for name in table)
            rows = zip(*map(_texts, table.values()), strict=True)
            return f"[{', '.join(map(f'{{{row}}}'.__mod__, rows))}]"
        case Mapping():
            pairs = (f"{json.dumps(str(k))}: {dumps(v)}" for k, v in with_signs(value).items())
            return f"{{{', '.join(pairs)}}}"
        case tuple() | list():
            return f"[{', '.join(map(dumps, value))}]"
        case Labels() | np.ndarray() if getattr(value, "ndim", 1):
            return f"[{', '.join(_texts(value))}]"
        case np.generic() | np.ndarray():
            return dumps(value.item())
        case float() if not math.isfinite(value):
            return "null"
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("bellmark."):
        return dumps(dataclasses.asdict(value))  # type: ignore[arg-type]
    return json.dumps(value if isinstance(value, float) else str(value))


def _texts(column: Any) -> list[str]:
    """Each entry as JSON. Python's own text for numbers, and for lists of them, is that already."""
    if isinstance(column, tuple):
        return list(map([*_texts(column[0]), "null"].__getitem__, column[1].tolist()))
    if isinstance(column, Labels) and are_integer_rows(column):
        return list(map(str, column.items.tolist()))
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iuf":
        return list(map(str, np.where(np.isfinite(column), column.astype(object), "null")))
    return list(map(dumps, column.tolist() if isinstance(column, np.ndarray) else column))


def with_signs(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    """After a field with an infinity in it, `NAME_infinite` gives its sign, and 0 where finite."""
    signed = {}
    for name, field in fields.items():
        signed[name] = field
        if np.isinf(numbers := _floats(field)).any():
            signed[f"{name}_infinite"] = np.isposinf(numbers) * 1 - np.isneginf(numbers)
    return signed


def _floats(field: Any) -> np.ndarray:
    """A number, or a list, array or series of them. Anything else has none."""
    if isinstance(field, list) and all(isinstance(each, float | None) for each in field):
        return np.array(field, float)
    numbers = np.asarray(field if isinstance(field, float) or hasattr(field, "dtype") else ())
    return numbers if numbers.dtype.kind == "f" else np.empty(0)
