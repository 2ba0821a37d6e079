"""Questions about a log's unused columns, where one may change what its rows mean."""

import copy
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import bdtrc

from bellmark.base.errors import brief
from bellmark.base.messages import Remedy, Setting
from bellmark.model.per_state import ROUNDING
from bellmark.sources.logs.rows import LogRows
from bellmark.sources.reader.cells import unreadable
from bellmark.sources.reader.columns import INDEX
from bellmark.sources.reader.numerals import lowered
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.values import TRUE, distinct

_SAMPLE = 20_000
_MANY_OWNERS, _ENOUGH = 20, 5
_IF_ENDINGS = Remedy(
    "If those are endings, add a terminated column that is true on their last rows. Otherwise give "
    "{columns}.",
    columns={"terminated": None},
)


def ask_about_links(
    sheet: Sheet, order: np.ndarray | slice, begins: np.ndarray, flagged: np.ndarray
) -> None:
    """Rows of many machines or people must not pass for one long story, nor jumbled for ordered.

    `order` and `begins` are those of `arrange`, and `flagged` marks the rows that end an episode.
    """
    if not sheet.spare or "next_state" in sheet.roles:
        return
    rows, given = np.arange(len(sheet))[order], sheet.reading.columns or {}
    within = ~flagged[rows[:-1]]
    if not begins[1:].any():
        # Only their order links the rows, so any column that changes along it may divide them.
        for name, column in () if "episode" in given else _spare_columns(sheet, rows, within):
            divides = (column.ne_missing(column.shift()).to_numpy()[1:] & within).any()
            if divides and ("episode" not in sheet.roles or 2 * column.n_unique() <= len(rows)):
                return _ask_whose(sheet, name)
    elif "step" not in sheet.roles:
        # Flags that only ever close their episodes show that the rows are in order.
        closing = ~within & begins[1:] & ~begins[:-1]
        in_order = closing.sum() >= _ENOUGH and (within | begins[1:]).all()
        timed = in_order or {*sheet.roles, *given} & {"step", "time"}
        places = np.flatnonzero(rows < _SAMPLE)
        rows, episode = rows[places], np.cumsum(begins)[places]
        linked = (np.diff(places) == 1) & (np.diff(episode) == 0) & ~flagged[rows[:-1]]
        for name, column in _spare_columns(sheet, rows):
            own = sheet.header("episode") if "episode" in sheet.roles else None
            if own and "episode" not in given and _reuses_episodes(column, rows, episode, linked):
                return _ask(sheet, name, "tell episodes apart", "episode", [name, own], own)
            if not timed and _is_clock(column, episode, linked):
                return _ask(sheet, name, "order the steps of an episode", "step", name, None)


def _ask_whose(sheet: Sheet, name: str) -> None:
    own = [sheet.headers[at] for at in sheet.roles.get("episode", [])]
    names = brief(list(sheet.spare.values()))[1:-1]
    sheet.refuse(
        f"only their order links the rows, and columns are left over: {names}.",
        Remedy(
            "If one says whose row it is, name it, as in {}. If one counts each episode's steps, "
            "give {}, and if one is true where an episode ends, {}. If the rows are one story, "
            "give {}.",
            Setting("columns", {"episode": [name, *own] if own else name}),
            Setting("columns", {"step": ...}),
            Setting("columns", {"terminated": ...}),
            Setting("columns", {"episode": None}),
        ),
    )


def ask_about_owners(sheet: Sheet, action: np.ndarray) -> None:
    """Where each user keeps to one action, their rows are not independent trials of it."""
    if "episode" in {*sheet.roles, *(sheet.reading.columns or {})}:
        return
    rows = np.flatnonzero(action[:_SAMPLE] >= 0)
    shares = np.bincount(action[rows]) / max(len(rows), 1)
    for name, column in _spare_columns(sheet, rows):
        owner = distinct(column)[0] + 1
        together = np.argsort(owner, kind="stable")
        same = (np.diff(owner[together]) == 0) & (owner[together][1:] > 0)
        changes = np.diff(action[rows][together])[same] != 0
        many = np.sum(np.bincount(owner) > 1) >= max(_MANY_OWNERS, 2 * len(shares))
        if many and changes.mean() < 0.2 * (1 - shares @ shares):
            return _ask(sheet, name, "say whose row it is", "episode", name, None)


def ask_if_interleaved(
    sheet: Sheet, order: np.ndarray | slice, state: np.ndarray, next_state: np.ndarray
) -> None:
    """Next states show whose the rows are: each is the state on its owner's next row."""
    settled = "episode" in {*sheet.roles, *(sheet.reading.columns or {})}
    if settled or not sheet.spare or "next_state" not in sheet.roles:
        return
    rows = np.arange(len(sheet))[order]
    rows = rows[rows < _SAMPLE]

    def breaks(owner: np.ndarray) -> float:
        together = np.argsort(owner, kind="stable")
        own, same = rows[together], np.diff(owner[together]) == 0
        broken = (next_state[own[:-1]] != state[own[1:]])[same]
        return float(broken.mean()) if 2 * len(broken) >= len(rows) else 1.0

    if breaks(np.zeros(len(rows))) > 0.2:
        for name, column in _spare_columns(sheet, rows):
            owner = distinct(column)[0]
            if breaks(owner) < 0.05 and np.count_nonzero(np.diff(owner)) > owner.max() + 1:
                return _ask(sheet, name, "tell episodes apart", "episode", name, None)


def ask_about_flags(sheet: Sheet, rows: LogRows) -> None:
    """A column that leaves its usual value only where episodes stop may say which have ended."""
    if "terminated" in {*sheet.roles, *(sheet.reading.columns or {})} or rows.last.all():
        return
    among, waiting = copy.copy(rows), sheet.spare
    among.keep(rows.source < _SAMPLE)
    # The episodes that ended may all be filed last, so a column that is constant is read on.
    for part in (among, rows)[: 1 + (len(sheet) > _SAMPLE)]:
        constant = set[str]()
        for name, column in _spare_columns(sheet, part.source, spare=waiting) if waiting else ():
            if not column.ne_missing(column[:1]).any():
                constant.add(name)
            elif _marks_stops(sheet, part, name, column) or _marks_short(sheet, part, name, column):
                return
        waiting = {at: name for at, name in waiting.items() if name in constant}


def _marks_stops(sheet: Sheet, rows: LogRows, name: str, column: pl.Series) -> bool:
    """Ask if the column's unusual values are on last rows, as a flag's or a reason's are."""
    last = rows.last
    marked = column.ne_missing(column.filter(~last).mode().sort()[:1]).to_numpy()
    count, hits = marked.sum(), np.sum(marked & last)
    # With nothing to divide the rows, a stop shows only where the next start differs.
    enough = count if {"episode", "step"} & sheet.roles.keys() else min(count / 2, last.sum() - 1)
    if hits < max(enough, 1) or rows.truncated[marked].all():
        return False
    # A few marks may be all that a small log has, so less is asked of them if none is astray.
    if bdtrc(hits - 1, count, last.mean()) > (0.05 / len(sheet.spare) if hits == count else 0.001):
        return False
    marks = column.filter(marked).unique(maintain_order=True)
    if lowered(marks).is_in(TRUE).fill_null(False).all():
        _ask(sheet, name, "mark the endings", "terminated", name, None)
    elif np.ptp(rows.step[marked]) and not marks.has_nulls():  # no clock, and no missing sequel
        problem = f"the column {name!r} is {brief(marks[0])} only where an episode stops."
        sheet.refuse(problem, _IF_ENDINGS)
    else:
        return False
    return True


def _marks_short(sheet: Sheet, rows: LogRows, name: str, column: pl.Series) -> bool:
    """Ask if the column has one value in every episode of full length, and never in the others.

    So it is when an outcome is copied to all of its episode's rows.
    """
    lengths, outcome = rows.step[rows.last], column.filter(rows.last)
    if len(np.unique(lengths)) < 3:  # two groups may be followed for different times
        return False
    short = lengths < lengths.max()
    marked = outcome.ne_missing(outcome.filter(~short).mode().sort()[:1]).to_numpy()
    changes = column.ne_missing(column.shift()).to_numpy() & ~rows.first
    # Some episodes end on the very step at which they would have been cut off.
    if changes.any() or not marked[short].all() or rows.truncated[rows.last][short].all():
        return False
    if marked[~short].mean() > 0.5 or marked.mean() ** short.sum() > 0.001:
        return False
    full = brief(outcome.filter(~marked)[0])
    sheet.refuse(f"episodes stop early only where the column {name!r} is not {full}.", _IF_ENDINGS)
    return True


def ask_if_a_table(sheet: Sheet, state: np.ndarray, action: np.ndarray) -> None:
    """A transition table has every column of a log, but its rows are not equally common."""
    settled = {*sheet.roles, *(sheet.reading.columns or {})} & {"episode", "step", "time"}
    if settled or not sheet.spare or "next_state" not in sheet.roles or len(sheet) > _SAMPLE:
        return
    rows = np.flatnonzero((state >= 0) & (action >= 0))
    _, pair = np.unique(np.stack([state[rows], action[rows]]), axis=1, return_inverse=True)
    for name, column in _spare_columns(sheet, rows):
        shares = _numbers(column)
        whole = abs(np.bincount(pair, shares) - 1) <= ROUNDING
        if whole.all() and ((shares > 0) & (shares < 1)).any():
            ways = Setting("columns", {"probability": name}), Setting("columns", {"episode": None})
            sheet.refuse(
                f"the column {name!r} sums to 1 for each state and action.",
                Remedy(
                    "If this is a transition table, read it as one with {}. For a log, give {}.",
                    *ways,
                ),
            )


def _spare_columns(
    sheet: Sheet,
    rows: np.ndarray,
    within: np.ndarray | slice = slice(None),
    spare: dict[int, str] | None = None,
) -> Iterator[tuple[str, pl.Series]]:
    """The columns with no role, and last a frame's index, unless it only numbers the rows.

    It may start afresh, but not `within` an episode.
    """
    filed = rows if sheet.kept is None else sheet.kept[rows]
    cells = sheet.cells.body.head(int(filed.max(initial=0)) + 1)
    wanted = sorted((spare or sheet.spare).items(), key=lambda each: each[1] == INDEX)
    for batch in wanted[:1], wanted[1:]:  # the first is often enough
        try:
            sample = cells.select(str(at) for at, _ in batch).collect()
        except pl.exceptions.PolarsError as error:
            raise unreadable(sheet.name, error) from None
        for (_, name), column in zip(batch, sample, strict=True):
            plain = not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary))
            if name == INDEX and plain:
                counts = _numbers(column.gather(np.sort(filed)))
                falls = (np.diff(counts) <= 0)[within].any()
                ordered = {"step", "time"} & sheet.roles.keys() or not falls
                plain = not ordered or bool(np.isnan(_numbers(column.drop_nulls())).any())
            if plain:
                yield name, column.gather(filed)


def _numbers(column: pl.Series) -> np.ndarray:
    return column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()


def _reuses_episodes(
    column: pl.Series, rows: np.ndarray, episode: np.ndarray, linked: np.ndarray
) -> bool:
    """Whether episodes are numbered afresh for each value of `column`, as for each seed."""
    value, values = distinct(column)
    changes, seams = (np.diff(value) != 0)[linked], (np.diff(rows) != 1)[linked]
    at_seams = np.array_equal(changes, seams) and 2 * seams.sum() < len(seams)
    filed, count = value[rows.argsort()], len(values)
    in_turn = 1 < count < len(rows) / episode.max() / 2 and (filed[count:] == filed[:-count]).all()
    return bool(changes.any() and (at_seams or in_turn))


def _is_clock(column: pl.Series, episode: np.ndarray, linked: np.ndarray) -> bool:
    """Whether `column` has dates or counts that the present order of the rows goes against."""
    iso = column.dtype == pl.String and column.str.contains(r"^\d{4}-\d\d-\d\d").all()
    dated = iso or column.dtype in (pl.Date, pl.Datetime)
    counts = column.rank("dense").cast(pl.Float64).to_numpy() if dated else _numbers(column)
    if linked.sum() < 4 or np.isnan(counts).any() or (np.diff(counts)[linked] < 0).mean() < 1 / 3:
        return False
    spacing = np.diff(counts[np.lexsort((counts, episode))])[np.diff(episode) == 0]
    # Values that recur between episodes would now and then recur within one, unless they count.
    sizes, shares = np.bincount(episode), np.unique(counts, return_counts=True)[1]
    repeats_due = (sizes @ (sizes - 1)) / 2 * (shares @ (shares - 1)) / len(counts) ** 2
    return bool(spacing.all() and (dated or np.ptp(spacing) == 0 or repeats_due > np.log(1000)))


def _ask(sheet: Sheet, name: str, purpose: str, role: str, yes: object, no: object) -> None:
    ways = (Setting("columns", {role: each}) for each in (yes, no))
    remedy = Remedy("If it does, give {}, and otherwise {}.", *ways)
    sheet.refuse(f"the column {name!r} seems to {purpose}.", remedy)
