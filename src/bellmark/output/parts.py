"""A column for each named part of the state."""

from collections.abc import Callable

import numpy as np

from bellmark.model.result import ResultTable
from bellmark.states.frames import PREFIXES, part_headers
from bellmark.states.labels import Labels


def with_parts(
    table: ResultTable, keep_whole: Callable[[Labels], object], as_cells: bool = False
) -> ResultTable:
    """`table` with its states spread over columns, after the whole ones where those are kept.

    `as_cells` makes a blank part an empty cell, where it would otherwise be the label None.
    """
    spread, parts = ResultTable(), {}
    for name, column in table.items():
        named = name in PREFIXES and isinstance(column, tuple) and column[0].names
        if not named or keep_whole(column[0]):
            spread[name] = column
        if named:
            states, rows = column
            headers = [PREFIXES[name] + each for each in part_headers(states.names, table)]
            if are_integer_rows(states) and rows.min(initial=0) >= 0:
                spread |= zip(headers, states.items.T[:, rows].astype(np.int64), strict=True)
                continue
            if id(states) not in parts:
                parts[id(states)] = [
                    _column(states, at, as_cells) for at in range(len(states.names))
                ]
            for header, (values, places) in zip(headers, parts[id(states)], strict=True):
                cells = np.append(places, np.nan if values is None else -1)[rows]
                spread[header] = cells if values is None else (values, cells)
    return spread


def _column(states: Labels, at: int, as_cells: bool) -> tuple[Labels | None, np.ndarray]:
    """`part_of`, or with no labels the numbers themselves, since real ones seldom recur."""
    codes = states.matrix[:, at]
    blank = np.isnan(codes) & ~states.plain
    if states.space.parts[at].kind == "real" and as_cells and not np.isinf(codes).any():
        return None, codes
    values, places = part_of(states, at)
    if as_cells and blank.any():
        return Labels(values[:-1]), np.where(blank, -1, places)
    return values, places


def part_of(states: Labels, at: int) -> tuple[Labels, np.ndarray]:
    """The values of one part, in order, and each state's among them; -1 if it has no parts."""
    part, codes = states.space.parts[at], states.matrix[:, at]
    distinct = np.unique(codes[~states.plain])
    values = part.decode(distinct.astype(np.float64))
    places = np.where(states.plain, -1, np.searchsorted(distinct, codes))
    return Labels(None if each != each else each for each in values), places


def are_integer_rows(labels: Labels) -> bool:
    """Whether `labels.items` is a matrix whose rows are, as they stand, the labels' tuples."""
    whole = isinstance(labels.items, np.ndarray) and labels.items.dtype.kind in "iu"
    return whole and labels.space.is_numeric and labels.space.layout.is_flat
