"""Questions about a log's unused columns, where one may say which rows follow each other."""

import re

import numpy as np
import polars as pl

from bellmark.sources.columns import plain
from bellmark.sources.formats import unreadable
from bellmark.sources.sheet import Sheet
from bellmark.sources.values import distinct

_SAMPLE = 20_000
_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")
_NAMES_AN_OWNER = re.compile(
    "(machine|unit|asset|device|vehicle|serial|patient|subject|participant|customer|user|player"
    "|game|case)(id|no|nr|number|name)?"
)
_NAMES_A_COUNTER = re.compile(
    "(year|quarter|month|week|day|hour|period|stage|turn|round|cycle|visit|move)(no|nr|number)?"
)


def ask_about_unused(
    sheet: Sheet, order: np.ndarray | slice, begins: np.ndarray, flagged: np.ndarray
) -> None:
    """Rows of many machines or people must not pass for one long story, nor jumbled for ordered.

    `order` and `begins` are those of `arrange`, and `flagged` marks the rows that end an episode.
    """
    if not sheet.unused or {"step", "next_state"} & sheet.roles.keys():
        return
    rows = np.arange(len(sheet))[order]
    places = np.flatnonzero(rows < _SAMPLE)
    rows, episode = rows[places], np.cumsum(begins)[places]
    linked = (np.diff(places) == 1) & (np.diff(episode) == 0) & ~flagged[rows[:-1]]
    filed = rows if sheet.kept is None else sheet.kept[rows]
    try:
        sample = sheet.cells.body.head(int(filed.max()) + 1).collect()[filed]
    except pl.exceptions.PolarsError as error:
        raise unreadable(sheet.name, error) from None
    columns = {name: sample[str(sheet.headers.index(name))] for name in sheet.unused}
    columns = {
        name: column
        for name, column in columns.items()
        if not (column.dtype.is_object() or column.dtype.is_nested())
    }
    counters = [name for name in columns if _NAMES_A_COUNTER.fullmatch(plain(name))]
    clock = [sample[str(at)] for at in sheet.roles.get("time", [])]
    settled = {*sheet.roles, *(sheet.reading.columns or {})}

    if "episode" not in settled:
        for name in columns:
            times = clock or [columns[each] for each in counters]
            if name not in counters and _owns_rows(name, columns[name], times, rows, linked):
                return _ask(sheet, name, "tell episodes apart", "episode")
    if not settled & {"step", "time"} and len(counters) == 1:
        counts = columns[counters[0]].cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
        if _counts_steps(counts, episode if "episode" in sheet.roles else None, linked):
            _ask(sheet, counters[0], "count the steps of an episode", "step")


def _owns_rows(
    name: str, column: pl.Series, times: list[pl.Series], rows: np.ndarray, linked: np.ndarray
) -> bool:
    owner, owners = distinct(column)
    changes = np.diff(owner) != 0
    if len(owners) > len(owner) / 2 or not (changes & linked).any():
        return False
    if _NAMES_AN_ID.search(name) or _NAMES_AN_OWNER.fullmatch(plain(name)):
        return True
    filed_together = np.count_nonzero(np.diff(owner[rows.argsort()])) < len(owners)
    if filed_together and changes.sum() >= len(owners):  # ordering by time has mixed them
        return True
    return bool(times) and _different(*times) < _different(*times, column) == len(column)


def _counts_steps(counts: np.ndarray, episode: np.ndarray | None, linked: np.ndarray) -> bool:
    """Whether `counts` is a counter that the present order of the rows goes against."""
    rises, after = np.diff(counts)[linked], counts[1:][linked]
    if not (rises < 0).any() or np.isnan(counts).any():
        return False
    if episode is None:
        return bool((after[rises <= 0] == counts.min()).all() and (rises == 1).mean() > 0.5)
    once_each = _different(pl.Series(episode), pl.Series(counts)) == len(counts)
    return once_each and bool((rises < 0).mean() > 1 / 3)


def _different(*columns: pl.Series) -> int:
    return pl.DataFrame({str(at): column for at, column in enumerate(columns)}).n_unique()


def _ask(sheet: Sheet, name: str, purpose: str, role: str) -> None:
    """The question comes first, since its answer may settle the other faults."""
    sheet.findings.faults.insert(
        0,
        f"In {sheet.name}, the column {name!r} seems to {purpose}. If it does, give "
        f"columns={{{role!r}: {name!r}}}, and otherwise columns={{{role!r}: None}}.",
    )
