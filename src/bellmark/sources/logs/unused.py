"""Questions about a log's unused columns, where one may change what its rows mean."""

import re

import numpy as np
import polars as pl

from bellmark.model.mdp import ROUNDING
from bellmark.sources.reader.columns import plain
from bellmark.sources.reader.formats import unreadable
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.values import distinct

_SAMPLE = 20_000
_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")
_NAMES_AN_OWNER = re.compile(
    "(machine|unit|asset|device|vehicle|serial|patient|subject|participant|customer|user|player"
    "|game|case|run|seed)(id|no|nr|number|name)?"
)
_NAMES_A_COUNTER = re.compile(
    "(year|quarter|month|week|day|hour|period|stage|turn|round|cycle|visit|move)(no|nr|number)?"
)


def ask_about_links(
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
    columns = _unused_columns(sheet, rows)
    counters = [name for name in columns if _NAMES_A_COUNTER.fullmatch(plain(name))]
    clock = [sheet.column(at).gather(rows) for at in sheet.roles.get("time", [])]
    clock = clock or [columns[name] for name in counters]
    given = sheet.reading.columns or {}

    for name in (name for name in columns if name not in counters and "episode" not in given):
        if "episode" in sheet.roles:
            if _reuses_episodes(name, columns[name], rows, linked):
                own = sheet.header("episode")
                return _ask(sheet, name, "tell episodes apart", "episode", [name, own], own)
        elif _owns_rows(name, columns[name], clock, rows, linked):
            return _ask(sheet, name, "tell episodes apart", "episode", name, None)
    if not {*sheet.roles, *given} & {"step", "time"} and len(counters) == 1:
        (name,) = counters
        counts = _numbers(columns[name])
        if _counts_steps(counts, episode if "episode" in sheet.roles else None, linked):
            _ask(sheet, name, "count the steps of an episode", "step", name, None)


def ask_if_interleaved(
    sheet: Sheet, order: np.ndarray | slice, state: np.ndarray, next_state: np.ndarray
) -> None:
    """Next states show whose the rows are: each is the state on its owner's next row."""
    settled = "episode" in {*sheet.roles, *(sheet.reading.columns or {})}
    if settled or not sheet.unused or "next_state" not in sheet.roles:
        return
    rows = np.arange(len(sheet))[order]
    rows = rows[rows < _SAMPLE]

    def breaks(owner: np.ndarray) -> float:
        together = np.argsort(owner, kind="stable")
        own, same = rows[together], np.diff(owner[together]) == 0
        broken = (next_state[own[:-1]] != state[own[1:]])[same]
        return float(broken.mean()) if 2 * len(broken) >= len(rows) else 1.0

    if breaks(np.zeros(len(rows))) > 0.2:
        for name, column in _unused_columns(sheet, rows).items():
            owner = distinct(column)[0]
            if breaks(owner) < 0.05 and np.count_nonzero(np.diff(owner)) > owner.max() + 1:
                return _ask(sheet, name, "tell episodes apart", "episode", name, None)


def ask_if_a_table(sheet: Sheet, state: np.ndarray, action: np.ndarray) -> None:
    """A transition table has every column of a log, but its rows are not equally common."""
    settled = {*sheet.roles, *(sheet.reading.columns or {})} & {"episode", "step", "time"}
    if settled or not sheet.unused or "next_state" not in sheet.roles or len(sheet) > _SAMPLE:
        return
    rows = np.flatnonzero((state >= 0) & (action >= 0))
    _, pair = np.unique(np.stack([state[rows], action[rows]]), axis=1, return_inverse=True)
    for name, column in _unused_columns(sheet, rows).items():
        shares = _numbers(column)
        whole = abs(np.bincount(pair, shares) - 1) <= ROUNDING
        if whole.all() and ((shares > 0) & (shares < 1)).any():
            sheet.findings.faults.append(
                f"In {sheet.name}, the column {name!r} sums to 1 for each state and action, as "
                "in a transition table. If it is one, solve it as a table, with "
                f"columns={{'probability': {name!r}}}. If it is a log, give "
                "columns={'episode': None}."
            )


def _unused_columns(sheet: Sheet, rows: np.ndarray) -> dict[str, pl.Series]:
    filed = rows if sheet.kept is None else sheet.kept[rows]
    try:
        sample = sheet.cells.body.head(int(filed.max(initial=0)) + 1).collect()[filed]
    except pl.exceptions.PolarsError as error:
        raise unreadable(sheet.name, error) from None
    columns = {name: sample[str(sheet.headers.index(name))] for name in sheet.unused}
    return {
        name: column
        for name, column in columns.items()
        if not (column.dtype.is_object() or column.dtype.is_nested() or column.dtype == pl.Binary)
    }


def _numbers(column: pl.Series) -> np.ndarray:
    return column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()


def _owns_rows(
    name: str, column: pl.Series, clock: list[pl.Series], rows: np.ndarray, linked: np.ndarray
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
    return bool(clock) and _different(*clock) < _different(*clock, column) == len(column)


def _reuses_episodes(name: str, column: pl.Series, rows: np.ndarray, linked: np.ndarray) -> bool:
    """Whether episodes are numbered afresh for each value of `column`, as for each seed."""
    changes, seams = (np.diff(distinct(column)[0]) != 0)[linked], (np.diff(rows) != 1)[linked]
    at_seams = np.array_equal(changes, seams) and 2 * seams.sum() < len(seams)
    return bool(changes.any() and (at_seams or _NAMES_AN_OWNER.fullmatch(plain(name))))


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


def _ask(sheet: Sheet, name: str, purpose: str, role: str, yes: object, no: object) -> None:
    """The question comes first, since its answer may settle the other faults."""
    sheet.findings.faults.insert(
        0,
        f"In {sheet.name}, the column {name!r} seems to {purpose}. If it does, give "
        f"columns={{{role!r}: {yes!r}}}, and otherwise columns={{{role!r}: {no!r}}}.",
    )
