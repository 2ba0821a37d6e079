"""Tables that are Python objects: frames, records, and mappings of columns."""

import contextlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.sources.reader.cells import Cells, Score
from bellmark.sources.reader.columns import INDEX
from bellmark.states.labels import hashable

_OUTCOME = ("probability", "next_state", "reward", "terminated")
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


@contextlib.contextmanager
def any_time_zone() -> Iterator[None]:
    """Polars refuses a zone such as +05:30 unless it is told not to. Only the instants matter."""
    ours = _ANY_ZONE not in os.environ
    os.environ.setdefault(_ANY_ZONE, "1")
    try:
        yield
    finally:
        if ours:
            os.environ.pop(_ANY_ZONE, None)


def from_memory(source: Any, name: str, first_row: int, score: Score) -> Cells:
    try:
        with any_time_zone():
            columns = [(str(header), *_series(each)) for header, each in _columns(source, score)]
        body = pl.DataFrame({str(at): each for at, (_, each, _) in enumerate(columns)})
    except ModelError:
        raise
    except (TypeError, ValueError, OverflowError, RecursionError, pl.exceptions.PolarsError) as why:
        raise ModelError(
            f"Cannot read {name} as a table ({why}). Give a path, a data frame, "
            "a list of records or a mapping of columns."
        ) from None
    headers = [
        ("timestamp" if column.dtype in (pl.Date, pl.Datetime) else INDEX)
        if header in (INDEX, "__index_level_0__")
        else header
        for header, column, _ in columns
    ]
    unheaded = headers == list(map(str, range(len(headers))))
    as_json = {at for at, (_, _, mixed) in enumerate(columns) if mixed}
    return Cells(name, None if unheaded else headers, body.lazy(), first_row, True, None, as_json)


def _columns(source: Any, score: Score) -> list[tuple[Any, Any]]:
    if hasattr(source, "iloc"):  # pandas, whose own conversion needs Arrow and refuses tuples
        frame = source if hasattr(source, "columns") else source.to_frame()
        return [*_index_columns(frame), *frame.items()]
    if outcomes := _outcome_rows(source):
        return _columns(outcomes, score)
    if isinstance(source, Mapping):
        return _mapped_columns(source, score)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return list(enumerate(source.T))
    if isinstance(source, list | tuple):
        rows = list(map(_as_record, source))
        if not all(isinstance(row, Mapping) for row in rows):
            return list(enumerate(zip(*source, strict=True)))
        headers = dict.fromkeys(header for row in rows for header in row)
        return [(header, [row.get(header) for row in rows]) for header in headers]
    if source is None or isinstance(source, io.IOBase):
        raise TypeError("it is None" if source is None else "it is an open file")
    table = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
    return [(column.name, column) for column in table]


def _as_record(row: Any) -> Any:
    if hasattr(row, "__dataclass_fields__"):
        return {name: getattr(row, name) for name in row.__dataclass_fields__}
    return row._asdict() if hasattr(row, "_asdict") else row


def _outcome_rows(source: Any) -> list[dict[str, Any]]:
    """The rows of `P[state][action]` or `P[state, action]`, if that is what `source` is.

    Each lists `(probability, next_state[, reward[, terminated]])`, or maps each next state to the
    rest of those.
    """
    rows: list[dict[str, Any]] = []
    paired = False
    for key, value in _items(source):
        if not isinstance(value, Mapping | list | tuple):
            return []
        paired = isinstance(key, tuple) and len(key) == 2 and bool(_outcomes(value))
        rows += [{"state": key}] * (not value)
        for action, listed in [(key[1], value)] if paired else _items(value):
            if (outcomes := _outcomes(listed)) is None:
                return []
            pair = {"state": key[0] if paired else key, "action": action}
            rows += (pair | dict(zip(_OUTCOME, each, strict=False)) for each in outcomes)
    if not any("probability" in row for row in rows):
        return []
    if not paired:
        _check_order(rows)
    return rows


def _check_order(rows: list[dict[str, Any]]) -> None:
    """In `P[action][state]`, the next states are the inner keys rather than the outer ones."""
    moves = [row for row in rows if "next_state" in row and not row.get("terminated")]
    outer, inner = ({str(row[key]) for row in rows if key in row} for key in ("state", "action"))
    reached = {str(row["next_state"]) for row in moves}
    if not (reached <= inner and (reached - outer or reached == inner < outer)):
        return
    # But an action may be named for the state that it aims at.
    if sum(row["probability"] * (1 if _is_aimed(row) else -1) for row in moves) <= 0:
        raise ModelError(
            "The next states match the inner keys and not the outer ones, so this seems to be "
            "P[action][state]. Give P[state][action]. If it already is, write its keys as pairs, "
            "as in P[state, action]."
        )


def _is_aimed(row: dict[str, Any]) -> bool:
    return str(row["action"]) == str(row["next_state"])


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return container.items()
    return enumerate(container) if isinstance(container, list | tuple) else ()


def _outcomes(listed: Any) -> list[Any] | None:
    if isinstance(listed, Mapping):
        rests = (each if isinstance(each, list | tuple) else (each,) for each in listed.values())
        listed = [(*rest[:1], state, *rest[1:]) for state, rest in zip(listed, rests, strict=True)]
    if not isinstance(listed, list | tuple):
        return None
    sound = (
        isinstance(each, list | tuple) and 2 <= len(each) <= 4 and isinstance(each[0], Real)
        for each in listed
    )
    return list(listed) if all(sound) else None


def _index_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    index, headed = frame.index, list(frame.columns) != list(range(frame.shape[1]))
    for level, name in enumerate(index.names):
        if name is None and headed and getattr(index, "step", None) != 1:
            name = INDEX if level == 0 else f"level_{level}"
        if name is not None and name not in frame.columns:
            yield name, index.get_level_values(level).to_series()


def _mapped_columns(source: Mapping[Any, Any], score: Score) -> list[tuple[Any, Any]]:
    """A mapping of columns, or any of the forms that pandas' `to_dict` and `to_json` give."""
    if {"schema", "data"} <= source.keys():
        return _columns(source["data"], score)
    if {"columns", "data"} <= source.keys():
        names, index = source.get("index_names", [None]), source.get("index", ())
        levels = zip(*index, strict=True) if len(names) > 1 else [index] * bool(index)
        return [
            *zip((name or INDEX for name in names), levels, strict=False),
            *zip(source["columns"], zip(*source["data"], strict=True), strict=True),
        ]
    parts = list(source.values())
    if any(hasattr(each, "columns") for each in parts):
        raise TypeError("it holds frames, and from_arrays takes a matrix for each action")
    if parts and all(hasattr(each, "iloc") for each in parts):
        shuffled = not all(each.index.equals(parts[0].index) for each in parts)
        if shuffled and all(each.index.is_unique for each in parts):
            parts = [each.to_dict() for each in parts]
    if not (parts and all(isinstance(each, Mapping) for each in parts)):
        return list(source.items())
    inner = list(dict.fromkeys(key for each in parts for key in each))
    if score(list(map(str, inner[:1000]))) > score(list(map(str, source))[:1000]):
        return [(INDEX, list(source)), *_columns(parts, score)]
    columns = ([each.get(key) for key in inner] for each in parts)
    return [(INDEX, inner), *zip(source, columns, strict=True)]


def _series(values: Any) -> tuple[pl.Series, bool]:
    """A column, and whether its values, being of mixed types, are held as JSON."""
    if hasattr(values, "iloc"):
        if values.dtype.name in ("category", "str", "string"):  # few objects for many rows
            codes, levels = values.factorize()
            series, mixed = _series([*levels, None])
            return series.gather(codes), mixed
        values = values.dt.to_timestamp() if hasattr(values.dtype, "freq") else values
        values = values.dt.tz_convert(None) if hasattr(values.dtype, "tz") else values
        plain = values.to_numpy()
        values = plain if plain.dtype != object else np.where(values.isna(), None, plain)
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        values = values.ravel() if values.shape[1:] == (1,) else values
        values = pl.Series(values, nan_to_null=values.ndim == 1)
    elif hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        values = values if isinstance(values, pl.Series) else pl.Series(values)
    if not isinstance(values, pl.Series) or values.dtype == pl.Object:
        return _from_objects(list(values))
    values = values.ext.storage() if values.dtype.is_extension() else values
    if isinstance(values.dtype, pl.Datetime):
        values = values.to_physical().cast(pl.Datetime(values.dtype.time_unit))
    return values, False


def _from_objects(values: list[Any]) -> tuple[pl.Series, bool]:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or any(issubclass(kind, datetime | np.ndarray) for kind in kinds):
        values = list(map(_plain, values))
        kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, Fraction) for kind in kinds):
        return _from_objects(
            [float(each) if isinstance(each, Fraction) else each for each in values]
        )
    if kinds == {int, float} and all(abs(each or 0) < 2**53 for each in values):
        return pl.Series(values, dtype=pl.Float64, strict=False), False
    if len(kinds) > 1 or any(issubclass(kind, tuple | list | dict) for kind in kinds):
        return pl.Series([None if each is None else to_json(each) for each in values]), True
    series = pl.Series(values)
    if series.dtype == pl.Object:  # such as pandas' intervals
        series = pl.Series([None if each is None else str(each) for each in values])
    return series, False


def _plain(value: Any) -> Any:
    """None for any of pandas' marks for a blank, and a time as it is in UTC."""
    if type(value).__name__ == "NAType" or (isinstance(value, float | datetime) and value != value):
        return None
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value.item() if isinstance(value, np.number | np.ndarray) and not value.ndim else value


def to_json(label: Any) -> str:
    """`label` as JSON, where a tuple is a list. Anything that JSON lacks becomes its text."""
    return json.dumps(hashable(label), ensure_ascii=False, separators=(",", ":"), default=str)
