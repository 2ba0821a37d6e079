"""Cells as the labels of states and actions."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.model.bins import cut, with_bins
from bellmark.model.frames import label_series
from bellmark.model.labels import Labels, hashable
from bellmark.model.log import number_keys
from bellmark.sources.reader.columns import plain, position_of
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.values import MISSING, distinct, numbers, spread

Bins = Mapping[str, int | Sequence[float]]
"""For a column's name, how many bins to make or the edges between them."""

FORMULA = r"\s*[=+\-@＝＋－＠]"
"""Text that starts like this is written with an apostrophe in front, to keep it from being run."""

WHOLE = r"^(0|-?[1-9][0-9]{0,17})([.,]0)?$"
_MOST_TYPED = 100_000
"""More labels than this were written by a program, which spaces them all alike."""
FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")


def read_labels(sheet: Sheet, *roles: str, bins: Bins | None = None) -> tuple[Labels, np.ndarray]:
    """The labels that `roles` share, and for each role every row's position (-1 if empty)."""
    present = [role for role in roles if role in sheet.roles]
    if len({len(sheet.roles[role]) for role in present}) > 1:
        raise ModelError(
            f"In {sheet.name}, the state is in {sheet.header('state')!r} but the next state is in "
            f"{sheet.header('next_state')!r}. In columns=, give as many for one as for the other."
        )
    binned = _binned_columns(sheet, roles[0], bins or {})
    parts = [
        _bin(sheet, positions, binned[positions[0]])
        if positions[0] in binned
        else _read_part(sheet, positions)
        for positions in zip(*(sheet.roles[role] for role in present), strict=True)
    ]
    codes, labels = parts[0] if len(parts) == 1 else _combine(parts)
    codes = codes.astype(np.int32, copy=False).reshape(len(present), -1)
    if len(present) < len(roles):
        codes = np.vstack([codes, np.full(len(sheet), -1, np.int32)])
    return with_bins(labels), codes


def _binned_columns(sheet: Sheet, role: str, bins: Bins) -> dict[int, Any]:
    if not isinstance(bins, Mapping):
        raise ModelError("bins maps a column's name to a count or edges, as in {'age': [2, 5]}.")
    parts = sheet.roles[role]
    headers = [sheet.headers[at] for at in parts]

    def part(name: str) -> int:
        if len(parts) == 1 and plain(name) == role:
            return parts[0]
        return parts[position_of(name, headers, f"Cannot bin {name!r}: the {role}")]

    return {part(str(name)): how for name, how in bins.items()}


def _bin(sheet: Sheet, positions: tuple[int, ...], bins: Any) -> tuple[np.ndarray, Labels]:
    header = sheet.headers[positions[0]]
    if not sheet.column(positions[0]).dtype.is_nested() and positions[0] not in sheet.cells.as_json:
        return _bin_numbers(
            np.concatenate([numbers(sheet, at)[0] for at in positions]), bins, header
        )
    codes, labels = _read_part(sheet, positions)
    try:
        table = np.array(list(labels), np.float64)
    except (TypeError, ValueError):
        raise ModelError(
            f"Cannot bin {header!r} in {sheet.name}: its cells must be numbers, or lists of "
            "equally many numbers. Give each part of the state a column of its own."
        ) from None
    columns = np.atleast_2d(table.T)
    parts = [_bin_numbers(spread(column, codes, np.nan), bins, header) for column in columns]
    return parts[0] if table.ndim == 1 else _combine(parts)


def _bin_numbers(values: np.ndarray, bins: Any, header: str) -> tuple[np.ndarray, Labels]:
    values[np.isinf(values)] = np.nan
    codes, names = cut(values, bins, header)
    codes, used = distinct(pl.Series(codes).replace(-1, None))
    return codes, Labels(names[at] for at in used)


def _read_part(sheet: Sheet, positions: tuple[int, ...]) -> tuple[np.ndarray, Labels]:
    columns = [sheet.column(at) for at in positions]
    as_json = [at in sheet.cells.as_json for at in positions]
    if len(set(as_json)) > 1 or len({column.dtype for column in columns}) > 1:
        if sheet.cells.typed:
            return _merge([_read_beside(sheet, at, positions) for at in positions])
        columns = [column.cast(pl.String) for column in columns]
    whole = pl.concat(columns)
    codes, values = distinct(whole.fill_nan(None) if whole.dtype.is_float() else whole)
    if values.dtype.is_integer() and len(values) and values[-1] - values[0] == len(values) - 1:
        return codes, Labels(range(values[0], values[-1] + 1))
    if values.dtype.is_integer():
        return codes, Labels(values.to_list())
    if any(as_json):
        items = _from_json(sheet, positions[0], values.cast(pl.String))
    elif values.dtype == pl.String:
        _refuse_formula_errors(sheet, positions, codes, values)
        items = _from_text(values, int(codes[: len(sheet)].max()) + 1, sheet.cells.typed)
    elif values.dtype.is_float() and (values % 1 == 0).all():
        items = list(map(int, values))
    else:
        items = list(map(hashable, values.to_list()))
    return _merge([(codes, items)])


def _read_beside(
    sheet: Sheet, position: int, positions: tuple[int, ...]
) -> tuple[np.ndarray, Sequence[Any]]:
    """One of a frame's columns, whose labels must match those of a column of another type.

    A frame's reader types each column alone, so one word such as "end" turns 7 into "7".
    """
    codes, labels = _read_part(sheet, (position,))
    (other,) = set(positions) - {position}
    own, wanted = sheet.column(position).dtype, sheet.column(other).dtype
    if (own, wanted) == (pl.Float32, pl.Float64):
        return codes, [float(str(np.float32(label))) for label in labels]
    if position in sheet.cells.as_json or not isinstance(own, pl.String | pl.Categorical | pl.Enum):
        return codes, labels
    _, known = _read_part(sheet, (other,))
    items = list(labels)
    if wanted.is_numeric() and len(known):
        texts = pl.Series(items, dtype=pl.String)
        readings = [texts.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64)]
        candidates = zip(readings[0], readings[1].fill_nan(None), items, strict=True)
        items = [next(each for each in row if each is not None) for row in candidates]
    found = match_labels(Labels(items), known).tolist()
    return codes, [item if at < 0 else known[at] for item, at in zip(items, found, strict=True)]


def _refuse_formula_errors(
    sheet: Sheet, positions: tuple[int, ...], codes: np.ndarray, values: pl.Series
) -> None:
    failed = values.is_in(FORMULA_ERRORS).to_numpy()
    for at, column in zip(positions, codes.reshape(len(positions), -1), strict=True):
        if failed.any():
            sheet.fault(
                spread(failed, column, False),
                f"the {sheet.headers[at]} is the error of a spreadsheet's formula. Mend the cell.",
            )


def _from_text(values: pl.Series, leading: int, typed: bool) -> list[Any]:
    """Labels as typed, but for padding. The first `leading` decide whether 7 is a number."""
    texts = values.str.strip_chars().replace("", None)
    if typed:
        return texts.to_list()
    texts = texts.str.normalize("NFC").str.replace(f"^'({FORMULA})", "${1}")
    whole = texts.str.replace(r"^−", "-").str.extract(WHOLE).cast(pl.Int64)
    if whole.head(leading).null_count() > texts.head(leading).null_count():
        return texts.to_list()
    return [text if number is None else number for text, number in zip(texts, whole, strict=True)]


def _from_json(sheet: Sheet, position: int, values: pl.Series) -> list[Any]:
    items = []
    for text in values:
        try:
            item = hashable(json.loads(text)) if text.strip() else None
            items.append(_NONE if item is None and text.strip() else item)
        except (ValueError, RecursionError):
            raise ModelError(
                f"In {sheet.name}, the {sheet.headers[position]} {text[:60]!r} is not JSON, as the "
                "json_labels column says it is. Put text in double quotes, and a tuple in [ ]."
            ) from None
    return items


_NONE = object()
"""Stands for the label None while None itself marks an empty cell."""


def _merge(parts: Sequence[tuple[np.ndarray, Sequence[Any]]]) -> tuple[np.ndarray, Labels]:
    """Run the parts' rows together, giving equal labels one position."""
    items = dict.fromkeys(item for _, labels in parts for item in labels)
    items.pop(None, None)
    if len(parts) == 1 and len(items) == len(parts[0][1]) and set(map(type, items)) == {str}:
        return parts[0][0], Labels(items)
    ordered = sorted(items) if set(map(type, items)) == {int} else list(items)
    positions = dict(zip(ordered, range(len(ordered)), strict=True))
    codes = [
        spread(np.array([positions.get(item, -1) for item in labels], np.int32), codes, -1)
        for codes, labels in parts
    ]
    if _NONE in positions:
        ordered[positions[_NONE]] = None
    return np.concatenate(codes), Labels(ordered)


def _combine(parts: list[tuple[np.ndarray, Labels]]) -> tuple[np.ndarray, Labels]:
    """Tuples of the parts. A row with any part empty has no label."""
    filled = np.logical_and.reduce([codes >= 0 for codes, _ in parts])
    combined, members = np.zeros(filled.sum(), np.int32), np.zeros((1, 0), np.int64)
    for codes, labels in parts:
        keys, combined = number_keys(combined.astype(np.int64) * len(labels) + codes[filled])
        earlier, latest = np.divmod(keys, max(len(labels), 1))
        members = np.column_stack([members[earlier], latest])
    result = np.full(len(filled), -1, np.int32)
    result[filled] = combined
    columns = [labels.take(members[:, at]) for at, (_, labels) in enumerate(parts)]
    return result, Labels(zip(*columns, strict=True))


def lookalikes(labels: Labels, numerals: bool = True) -> list[list[int]]:
    """Groups of labels that differ only in case, spacing or a full stop, or as 07 does from 7."""
    if isinstance(labels.items, range | np.ndarray):
        return []
    texts = label_series(labels)
    if texts.dtype == pl.List(pl.String):
        texts = texts.list.join("\0")
    if texts.dtype != pl.String:
        return []
    folded = texts.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\w)\.$", "${1}")
    if len(folded) <= _MOST_TYPED:
        # Only between words, since on a board such as "x_o" or "x  o" every mark counts.
        folded = (
            folded.str.replace_all(r"\p{Cf}", "")
            .str.replace_all(r"(\pL{2})(?:\s+|[_-])(\pL{2})", "${1} ${2}")
            .str.replace_all(r"(\pL{3})(?:\s+|_)(\d)", "${1}${2}")
        )
    if numerals:
        folded = folded.cast(pl.Float64, strict=False).cast(pl.String).fill_null(folded)
    groups = defaultdict(list)
    for position in folded.is_duplicated().arg_true():
        groups[folded[position]].append(position)
    return list(groups.values())


def match_labels(found: Labels, known: Labels) -> np.ndarray:
    """Where each label of one file is among those of another, or -1. 7 matches "7"."""
    positions = list(map(known.find, found))
    if None in positions:
        by_text = {_spelling(label): at for at, label in enumerate(known)}
        pairs = zip(found, positions, strict=True)
        positions = [by_text.get(_spelling(label), -1) if at is None else at for label, at in pairs]
    return np.array(positions, np.int32)


def is_missing_word(labels: Labels) -> np.ndarray:
    """Which labels are words, such as NA, that programs write for an empty cell."""
    return np.array([isinstance(each, str) and each.lower() in MISSING for each in labels], bool)


def _spelling(label: Any) -> str:
    return str(label).replace(", ", ",").replace("'", "")
