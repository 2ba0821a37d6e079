"""Values as Python source. A user's text is only ever inside a string literal that Python made."""

import base64
import datetime
import decimal
import fractions
import math
import uuid
import zlib
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief

RUNTIME = "bellmark.standalone.runtime"

_WIDTH, _MOST_LISTED, _DEEPEST = 100, 24, 20
_FROM_TEXT = {
    datetime.date: "datetime.date.fromisoformat",
    datetime.time: "datetime.time.fromisoformat",
    datetime.datetime: "datetime.datetime.fromisoformat",
    decimal.Decimal: "decimal.Decimal",
    fractions.Fraction: "fractions.Fraction",
    uuid.UUID: "uuid.UUID",
}


class Writer:
    """Also notes the `modules` that its source needs: the standard library's and the runtime's."""

    def __init__(self) -> None:
        self.modules: set[str] = set()

    def source(self, value: Any, depth: int = 0) -> str:
        kind: Any = type(value)
        if value is None or kind is bool:
            return repr(value)
        if isinstance(value, np.ndarray):
            return self._array(value, depth)
        if isinstance(value, np.bool_ | np.number):
            return self.source(value.item(), depth)
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{float.__repr__(value)}')"
        for plain in (str, int, float, bytes):
            if isinstance(value, plain):  # a subclass's own repr could say anything
                return plain.__repr__(value)
        if kind in _FROM_TEXT:
            self.modules.add(kind.__module__)
            return f"{_FROM_TEXT[kind]}({str(value)!r})"
        if kind is datetime.timedelta:
            self.modules.add("datetime")
            return repr(value)
        return self._container(value, depth)

    def _container(self, value: Any, depth: int) -> str:
        kind = type(value)

        def inner(each: Any) -> str:
            return self.source(each, depth + 1)

        if kind.__module__.startswith(RUNTIME):
            self.modules.add(kind.__module__)
            items = [
                f"{name}={inner(each)}"
                for name, each in value._asdict().items()
                if not _is_default(each, kind._field_defaults.get(name, ...))
            ]
            return _enclosed(f"{kind.__name__}(", items, ")", depth)
        if isinstance(value, tuple):
            items = list(map(inner, value))
            return f"({items[0]},)" if len(items) == 1 else _enclosed("(", items, ")", depth)
        if isinstance(value, frozenset):
            return _enclosed("frozenset([", sorted(map(inner, value)), "])", depth)
        if isinstance(value, dict):
            return _enclosed("{", [f"{inner(k)}: {inner(v)}" for k, v in value.items()], "}", depth)
        raise ModelError(
            f"A module that stands alone cannot hold the {kind.__name__} {brief(value)}. As "
            "labels, use numbers, text, bytes, dates, None, or tuples and frozensets of those."
        )

    def _array(self, array: np.ndarray, depth: int) -> str:
        dtype = array.dtype.newbyteorder("<").str
        if array.ndim == 1 and len(array) <= _MOST_LISTED:
            return f"np.array({self.source(tuple(array.tolist()), depth)}, {dtype!r})"
        text = base64.b64encode(zlib.compress(array.astype(dtype).tobytes(), 3)).decode()
        lines = "".join(f"{text[at : at + _WIDTH]}\n" for at in range(0, len(text), _WIDTH))
        return f'unpack({dtype!r}, {array.shape}, """\n{lines}""")'


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def _enclosed(opening: str, items: list[str], closing: str, depth: int) -> str:
    if sum(map(len, items)) + 2 * len(items) + len(opening) + 4 * depth < _WIDTH - 20:
        return f"{opening}{', '.join(items)}{closing}"
    margin = "    " * min(depth, _DEEPEST)
    lines = "".join(f"{margin}    {item},\n" for item in items)
    return f"{opening}\n{lines}{margin}{closing}"
