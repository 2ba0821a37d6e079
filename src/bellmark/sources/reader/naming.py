"""Cells as the labels of states and actions."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.sources.reader.loading import REMARK
from bellmark.sources.reader.numerals import loose_numbers
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.spelling import lookalikes, match_labels
from bellmark.sources.reader.values import MISSING, distinct, spread
from bellmark.states.labels import Labels, hashable

FORMULA = r"\s*[=+\-@＝＋－＠]"
"""Text that starts like this is written with an apostrophe in front, to keep it from being run."""

WHOLE = r"^(0|-?[1-9][0-9]{0,17})([.,]0)?$"
_SCIENTIFIC = r"^-?[0-9]\.[0-9]{4,}e\+[0-9]{2}$"  # as NumPy and MATLAB save any number
_FEW, _WORDS = 1000, re.compile(r"(?!(?i:inf|nan))[A-Za-z][A-Za-z-]*")
FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!")


def read_part(sheet: Sheet, positions: tuple[int, ...]) -> tuple[np.ndarray, Labels]:
    """The labels that some columns share, and the position of each of their cells in turn."""
    columns = [sheet.column(at) for at in positions]
    as_json = [at in sheet.cells.as_json for at in positions]
    if len(set(as_json)) > 1 or len({column.dtype for column in columns}) > 1:
        if sheet.cells.typed or any(column.dtype.is_float() for column in columns):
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
    codes, labels = read_part(sheet, (position,))
    (other,) = set(positions) - {position}
    own, wanted = sheet.column(position).dtype, sheet.column(other).dtype
    if (own, wanted) == (pl.Float32, pl.Float64):
        return codes, [float(str(np.float32(label))) for label in labels]
    if position in sheet.cells.as_json or not isinstance(own, pl.String | pl.Categorical | pl.Enum):
        return codes, labels
    _, known = read_part(sheet, (other,))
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
    real = texts.str.extract(_SCIENTIFIC, 0).cast(pl.Float64)
    digits = real.cast(pl.String).fill_null(texts.str.replace(r"^−", "-"))
    whole = digits.str.extract(WHOLE).cast(pl.Int64)
    if whole.head(leading).null_count() > texts.head(leading).null_count():
        return texts.to_list()
    return [text if number is None else number for text, number in zip(texts, whole, strict=True)]


def reads_back(texts: pl.Series, typed: bool) -> bool:
    """Whether labels that are these `texts` come back the same from plain cells."""
    words = filter(_WORDS.fullmatch, texts.head(_FEW).to_list())
    if len({each.lower().replace("-", "") for each in words}) == len(texts):
        return True  # the usual case, for which Polars would take longer than the export
    changed = texts.str.contains(r"^$|^[\s'\"]|\s$|\p{Cc}|^−\d|_x[[:xdigit:]]{4}_")
    changed |= (texts != texts.str.normalize("NFC")) | texts.is_in(FORMULA_ERRORS)
    changed |= (texts.str.contains(WHOLE) | texts.str.contains(REMARK)) & (not typed)
    numeric = loose_numbers(texts.head(2000)).is_not_null()
    return not (changed.any() or numeric.sum() > len(numeric) / 3 or lookalikes(Labels(texts)))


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


def is_missing_word(labels: Labels) -> np.ndarray:
    """Which labels are words, such as NA, that programs write for an empty cell."""
    return np.array([isinstance(each, str) and each.lower() in MISSING for each in labels], bool)
