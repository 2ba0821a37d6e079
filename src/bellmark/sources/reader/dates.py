"""Cells as steps, dates and times, of which only the order matters."""

import re
from datetime import UTC, datetime

import numpy as np
import polars as pl
from dateutil.parser import parse

from bellmark.base.messages import Remedy, Setting
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.values import distinct, has_numbers, numbers, shown_cell

_CLOCK = r"(?i)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d:?\d*))?"
_IN_YEAR = r"^(\d{4})[- ]?[QW](\d\d?)$"  # a quarter or a week, which dateutil does not read
_IN_NUMBERS = re.compile(r"(?:\w+,? )?(\d\d?)[-/.] ?\d\d?[-/.]")


def moments(sheet: Sheet, position: int) -> tuple[np.ndarray, bool]:
    """Numbers that sort as a column of steps or times does, and whether it holds dates."""
    column, header = sheet.column(position), sheet.headers[position]
    dated = column.dtype.is_temporal()
    if not dated and not has_numbers(column):
        codes, texts = distinct(column)
        dated = (
            texts.cast(pl.String)
            .str.contains(r"\d[-/:]\d|\d\.\d+\.\d|\d[ -]\pL{3}|\pL{3}[ -]\d|\d[- ]?[QW]\d|^Q\d")
            .any()
        )
        if dated:
            times = _dates(sheet, header, texts.cast(pl.String))
            column = times.extend_constant(None, 1).gather(codes)
    if dated or column.dtype.is_integer():
        unknown, keys = column.is_null().to_numpy(), column.to_physical().fill_null(0).to_numpy()
        keys = keys.astype(np.int64, copy=False)  # unsigned numbers could never be seen to fall
    else:
        keys, reported = numbers(sheet, position)
        unknown = np.isnan(keys) & ~reported
    sheet.fault(
        unknown,
        lambda row: (
            f"the {header} is {shown_cell(sheet.column(position)[row])}. Give a number, or a date "
            "written like the others (2025-01-31 14:30 is safest)."
        ),
    )
    return keys, dated


def _dates(sheet: Sheet, header: str, texts: pl.Series) -> pl.Series:
    """`texts` as times. Only their order matters, so readings that agree on it are all good."""
    texts = texts.str.replace(r"^(Q\d)[- /](\d{4})$", "${2}${1}")
    if texts.str.contains(_IN_YEAR).all():
        year, part = (texts.str.extract(_IN_YEAR, at).cast(pl.Int64) for at in (1, 2))
        return 100_000 * year + part
    # Days and minutes recur where whole times do not, so each is parsed once.
    clock = texts.str.extract(_CLOCK, 0).fill_null("0:00")
    day, days = distinct(texts.str.replace(f"T?{_CLOCK}", "").str.strip_chars())
    minute, minutes = distinct(clock.str.replace(r"^(\d+:\d\d):[\d.]+", "${1}"))
    seconds = clock.str.extract(r"^\d+:\d\d:([\d.]+)").cast(pl.Float64).fill_null(0)
    of_day = pl.Series([_moment(f"1970-01-01 {each}") for each in minutes], dtype=pl.Int64)
    of_day = of_day.gather(minute) + (1e6 * seconds).round().cast(pl.Int64)
    orders = {None: ("month", "day", "year"), False: ("month",), True: ("day",)}
    readings = [
        pl.Series([_moment(each or "1970", first) for each in days], dtype=pl.Int64).gather(day)
        for first in orders[sheet.reading.day_first]
    ]
    best, *others = sorted((each + of_day for each in readings), key=pl.Series.null_count)
    differing = (each for each in others if not (each.has_nulls() or each.equals(best)))
    if any((each.rank() != best.rank()).any() for each in differing):
        sheet.refuse(
            f"dates such as {texts[0]!r} in {header!r} could have the day or the month first.",
            Remedy("Give {} or {}.", Setting("day_first", True), Setting("day_first", False)),
        )
    return best


def _moment(text: str, first: str = "year") -> int | None:
    """Microseconds since 1970, if `text` is a date whose first number can be the `first` part."""
    lead = _IN_NUMBERS.match(text)
    order = {f"{first}first": True} if lead and first != "month" else {}
    try:
        time = parse(text, default=datetime(4, 1, 1, tzinfo=UTC), tzinfos=_offset, **order)
    except (ValueError, OverflowError):
        return None
    dotted = first == "month" and "." in text  # nobody writes the month first with dots
    if time.year == 4 or (lead and (dotted or int(lead[1]) != getattr(time, first) % 100)):
        return None
    return round(time.timestamp() * 1e6)


def _offset(name: str | None, seconds: int | None) -> int:
    return seconds or 0
