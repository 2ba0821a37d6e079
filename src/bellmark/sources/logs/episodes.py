"""Putting a log's rows in order, and finding where each run of them starts."""

import re

import numpy as np
import polars as pl

from bellmark.base.messages import Remedy, Setting
from bellmark.sources.reader.dates import moments
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.states import read_labels

_TIME_OF_DAY = re.compile(r"\s*(1899-12-3\d )?\d+:\d")
"""A workbook gives a time with no date the last days of 1899."""
_VAGUE = re.compile(r"(?i)(t|time)\s*([(\[].*)?")
_NO_TIME = Setting("columns", {"time": None})
_LEAST_DATE = 19_000_000
"""Dates pass this however they are numbered: as 20250131, or in seconds or less since 1970."""


def read_owners(sheet: Sheet) -> np.ndarray | None:
    """A number for each row's value in the episode column, if there is one."""
    if "episode" not in sheet.roles:
        return None
    _, owner = read_labels(sheet, "episode")
    sheet.fault(owner < 0, f"the {sheet.header('episode')} is missing. Fill it in.")
    return owner


def arrange(
    sheet: Sheet, owner: np.ndarray | None, linked: bool
) -> tuple[np.ndarray | slice, np.ndarray]:
    """The order in which the rows happened and, in that order, which of them begin an episode.

    They are `linked` if each row is to give the next state of the one before.
    """
    episode = np.zeros(len(sheet), np.int32) if owner is None else owner
    order = _sorted_by([episode])
    counter = None
    if "step" in sheet.roles:
        counter, _ = moments(sheet, sheet.roles["step"][0])
        by_step = _sorted_by([episode, counter])
        if not _ties([episode, counter], by_step).any():
            _ask_if_it_orders(sheet, "step", counter, episode, order)
            return by_step, _begins(episode[by_step])
    if "time" in sheet.roles:
        keys, dated = zip(*(moments(sheet, at) for at in sheet.roles["time"]), strict=True)
        if counter is None and not any(dated) and _restarts(keys[0][order], episode[order]):
            counter = keys[0]
        else:
            order = _order_in_time(sheet, episode, list(keys), order)
            if linked and counter is None and not episode.any():
                _ask_if_a_panel(sheet, list(keys), order)
    begins = _begins(episode[order])
    if counter is not None:
        steps = counter[order]
        back = np.append(False, steps[1:] <= steps[:-1]) & ~begins
        wrong = back & (steps != steps.min())
        if "episode" in sheet.roles:
            wrong |= back & (steps == np.roll(steps, 1))
        sheet.fault(
            np.arange(len(sheet))[order][wrong],
            lambda row: (
                f"step {counter[row]:g} neither follows the step before it nor starts again from "
                f"{steps.min():g}. Remove a repeated row,"
            ),
            Remedy(
                "or name a column that tells episodes apart: {columns}.", columns={"episode": ...}
            ),
        )
        begins |= back
    return order, begins


def skipped_steps(sheet: Sheet, order: np.ndarray | slice, begins: np.ndarray) -> np.ndarray:
    """Which rows come after a gap in a step counter that otherwise rises by 1."""
    gaps = np.zeros(len(sheet), np.bool_)
    if "step" in sheet.roles and not sheet.findings.faults:
        rises = np.diff(moments(sheet, sheet.roles["step"][0])[0][order])
        within = ~begins[1:]
        if 2 * np.sum(within & (rises == 1)) > within.sum():
            gaps[1:] = within & (rises > 1)
    return gaps


def _order_in_time(
    sheet: Sheet, episode: np.ndarray, times: list[np.ndarray], filed: np.ndarray | slice
) -> np.ndarray | slice:
    order, rows = _sorted_by([episode, *times]), np.arange(len(sheet))
    moved = rows[order] != rows[filed]
    if moved.any() and _passes_midnight(sheet, times[0][filed], episode[filed]):
        sheet.refuse(
            f"{sheet.header('time')!r} has no dates, and seems to run past midnight.",
            Remedy("Add the dates, or give {} if the rows are in order.", _NO_TIME),
        )
    elif moved.any() and not _ask_if_it_orders(sheet, "time", times[0], episode, filed):
        sheet.note(f"the rows are put in order of {sheet.header('time')!r}.")
        # The file's own order settles ties only in episodes where it is the order in time.
        shuffled = np.isin(episode[order], episode[order][moved])
        sheet.fault(
            rows[order][_ties([episode, *times], order) & shuffled],
            f"the {sheet.header('time')} is the same as on another row, so their order is unknown.",
            Remedy(
                "Sort the rows, name the episodes with {}, or give {} if the rows are in order.",
                Setting("columns", {"episode": ...}),
                _NO_TIME,
            ),
        )
    return order


def _ask_if_a_panel(sheet: Sheet, times: list[np.ndarray], order: np.ndarray | slice) -> None:
    """One story has one decision at a time. Where most rows share theirs, there may be several."""
    if "episode" in (sheet.reading.columns or {}) or sheet.findings.faults:
        return
    tied = _ties(times, order)
    if not tied[1:].all() and np.mean(tied | np.roll(tied, -1)) > 0.5:
        sheet.refuse(
            f"most rows share their {sheet.header('time')!r} with others, as if several machines "
            "or people took turns, and nothing says whose row is whose.",
            Remedy(
                "Add a column that does, and give {}. If the rows are one story, give {}.",
                Setting("columns", {"episode": ...}),
                Setting("columns", {"episode": None}),
            ),
        )


def _ask_if_it_orders(
    sheet: Sheet, role: str, keys: np.ndarray, episode: np.ndarray, filed: np.ndarray | slice
) -> bool:
    """A column such as `t` or `time` that jumps about may be a temperature or a duration."""
    header, cell = sheet.header(role), str(sheet.column(sheet.roles[role][0])[0])
    if role in (sheet.reading.columns or {}) or not _VAGUE.fullmatch(header):
        return False
    within = ~_begins(episode[filed])[1:]
    rises = np.diff(keys[filed])[within]
    dated = keys.min() > _LEAST_DATE and not _TIME_OF_DAY.match(cell)
    if dated or (rises >= 0).all() or (rises <= 0).all():
        return False
    spacing = np.diff(keys[_sorted_by([episode, keys])])[within]
    if np.isclose(spacing, np.median(spacing)).mean() > 0.9:  # a shuffled counter
        return False
    ways = (Setting("columns", {role: each}) for each in (header, None))
    remedy = Remedy("If it gives the order of the rows, give {}, and otherwise {}.", *ways)
    sheet.refuse(f"{header!r} goes up and down within an episode.", remedy)
    return True


def _passes_midnight(sheet: Sheet, times: np.ndarray, episode: np.ndarray) -> bool:
    """Whether the times are of day alone, and only ever fall from late to early."""
    first, *others = sheet.roles["time"]
    if others or not _TIME_OF_DAY.match(str(sheet.column(first)[0])):
        return False
    rises = np.diff(times)[~_begins(episode)[1:]]
    return bool((rises > 0).any() and (-rises[rises < 0] > np.ptp(times) / 2).all())


def _restarts(times: np.ndarray, episode: np.ndarray) -> bool:
    """Whether `times` is a counter, which only ever falls back to where it began."""
    falls = np.append(False, times[1:] < times[:-1]) & ~_begins(episode)
    return bool(falls.any() and times[0] == times.min() and (times[falls] == times[0]).all())


def _sorted_by(keys: list[np.ndarray]) -> np.ndarray | slice:
    """A stable order, which costs nothing to apply if the rows are in it already."""
    in_order = np.ones(len(keys[0]) - 1, np.bool_)
    for key in reversed(keys):
        in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & in_order)
    if in_order.all():
        return slice(None)
    columns = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
    return (
        columns.select(pl.arg_sort_by(columns.columns, maintain_order=True)).to_series().to_numpy()
    )


def _ties(keys: list[np.ndarray], order: np.ndarray | slice) -> np.ndarray:
    return np.logical_and.reduce([~_begins(key[order]) for key in keys])


def _begins(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])
