"""A result's fields as one JSON object."""

import dataclasses
import json
import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from bellmark.model.result import Result, ResultTable
from bellmark.output.parts import are_integer_rows, with_parts
from bellmark.states.labels import Labels


def dumps(value: Any) -> str:
    """JSON has no NaN or infinity, so each is null, and `with_signs` tells them apart."""
    match value:
        case str() | bool() | None:
            return json.dumps(value)
        case int():
            return str(int(value))
        case Result():
            return dumps(value.fields())
        case ResultTable() if value:
            table = with_signs(with_parts(value, lambda states: True))
            forms, columns = zip(*map(_slots, table.values()), strict=True)
            keys = (json.dumps(name).replace("%", "%%") for name in table)
            row = ", ".join(map("{}: {}".format, keys, forms))
            rows = zip(*chain(*columns), strict=True)
            return f"[{', '.join(map(f'{{{row}}}'.__mod__, rows))}]"
        case Mapping():
            pairs = (f"{json.dumps(str(k))}: {dumps(v)}" for k, v in with_signs(value).items())
            return f"{{{', '.join(pairs)}}}"
        case tuple() | list():
            return f"[{', '.join(map(dumps, value))}]"
        case Labels() | np.ndarray() if getattr(value, "ndim", 1):
            form, columns = _slots(value)
            return f"[{', '.join(map(form.__mod__, zip(*columns, strict=True)))}]"
        case np.generic() | np.ndarray():
            return dumps(value.item())
        case float() if not math.isfinite(value):
            return "null"
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("bellmark."):
        return dumps(dataclasses.asdict(value))  # type: ignore[arg-type]
    return json.dumps(value if isinstance(value, float) else str(value))


def _slots(column: Any) -> tuple[str, list[Any]]:
    """A % format for one entry, and the columns that fill it. Numbers go in as they are."""
    labels, rows = column if isinstance(column, tuple) else (column, np.arange(len(column)))
    if isinstance(labels, Labels) and are_integer_rows(labels) and rows.min(initial=0) >= 0:
        parts = labels.items.T[:, rows].tolist()
        return f"[{', '.join(['%d'] * len(parts))}]", parts
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iuf":
        cells = column.tolist()
        for row in np.flatnonzero(~np.isfinite(column)).tolist():
            cells[row] = "null"
        return "%s", [cells]
    texts = list(map(dumps, labels.tolist() if isinstance(labels, np.ndarray) else labels))
    return "%s", [map([*texts, "null"].__getitem__, rows.tolist())]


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
