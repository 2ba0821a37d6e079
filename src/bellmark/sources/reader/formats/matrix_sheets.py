"""A workbook that has a matrix for each action on a sheet of its own."""

import re
from functools import partial

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError, brief
from bellmark.sources.reader.cells import Cells, Score, top_rows
from bellmark.sources.reader.columns import REWARDS, TABLE, names_cost, plain, role_of
from bellmark.sources.reader.formats.matrices import (
    SAMPLE,
    by_action,
    by_position,
    headed_by,
    labels_in,
    spread_columns,
    state_column,
    with_state_header,
)
from bellmark.sources.reader.numerals import loose_numbers

_TOTALS = ["total", "totals", "sum"]
_state_of = partial(state_column, columns={}, any_first=True)


def header_score(texts: pl.DataFrame) -> Score:
    """A matrix is headed by its first full row, which may be numbers and lack its corner."""
    width = max((sum(map(bool, row)) for row in top_rows(texts)), default=0)

    def score(row: list[str]) -> int:
        filled = sum(map(bool, row))
        return 100 + min(filled, width - 1) if filled > 1 or (row and not row[0]) else 0

    return score


def are_matrices(sheets: dict[str, pl.DataFrame]) -> bool:
    """Whether some sheet goes from states to states, and none is a table that names its actions."""
    square = False
    for title, texts in sheets.items():
        cells = Cells.under(title, top_rows(texts), header_score(texts), by_position(texts).slice)
        if _is_for_rewards(title, cells):
            continue
        if _is_square(cells):
            square = True
        elif {"state", "action"} <= {role_of(name, TABLE) for name in cells.headers or []}:
            return False
    return square


def by_sheet(name: str, sheets: dict[str, Cells]) -> Cells:
    """One table from the matrices, whose actions are the sheets' titles, with their rewards."""
    paying = [title for title, cells in sheets.items() if _is_for_rewards(title, cells)]
    square = [title for title in sheets if title not in paying and _is_square(sheets[title])]
    states = [label for title in square for label in _row_labels(sheets[title])]
    bodies, notes = {}, []
    for title, cells in sheets.items():
        headers = cells.headers or []
        if title not in square and title not in paying and headed_by(headers, None, square):
            paying.append(title)
        elif title not in paying and headed_by(headers, None, states):
            bodies[title] = _outcomes(cells, states).with_columns(action=pl.lit(title))
        elif title not in paying:
            notes.append(f"{cells.name} is not headed by the states, and is left out.")
    if len(paying) > 1:
        raise ModelError(f"{name} has rewards on the sheets {brief(paying)}. Put them on one.")
    body = pl.concat(bodies.values(), how="diagonal")
    origins, body = body["row"].to_numpy(), body.drop("row")
    starts = np.cumsum([0, *map(len, bodies.values())]).tolist()
    pages = [(start, sheets[title].name) for start, title in zip(starts, bodies, strict=False)]
    joined = Cells(
        name, body.columns, by_position(body), 0, notes=notes, origins=origins, pages=pages
    )
    for title in paying:
        cells, headers = sheets[title], sheets[title].headers or []
        if headed_by(headers, None, list(bodies)):
            cells = with_state_header(cells, _state_of(headers) or 0, {})
        value = "cost" if any(map(names_cost, title.split())) else "reward"
        joined.rewards = by_action(cells, bodies, {}, value)
    return joined


def _is_for_rewards(title: str, cells: Cells) -> bool:
    """An action may be called "r" or "cut costs", but then its sheet is square."""
    if len(title) > 1 and role_of(title, REWARDS) == "reward":
        return True
    words = re.findall(r"[^\W_]+", title)
    return any(role_of(word, REWARDS) == "reward" for word in words) and not _is_square(cells)


def _row_labels(cells: Cells) -> list[str]:
    state = _state_of(cells.headers or [])
    return [] if state is None else labels_in(cells, state)


def _is_square(cells: Cells) -> bool:
    """Whether the rows and the header name the same states, with no column of actions."""
    headers, labels = cells.headers or [], _row_labels(cells)
    named = headed_by(headers, None, labels)
    named.pop(_state_of(headers) or 0, None)
    others = sum(map(bool, headers)) - 1
    if not named or 2 * len(named) < min(len(labels), others) or "action" in map(plain, headers):
        return False
    sample = cells.body.head(SAMPLE).select(map(str, named)).collect().unpivot()["value"]
    return bool(2 * loose_numbers(sample).count() > sample.count())


def _outcomes(cells: Cells, states: list[str]) -> pl.DataFrame:
    """A sheet's outcomes, under our own headers and with their rows' numbers."""
    headers, sample = cells.headers or [], cells.body.head(SAMPLE).collect()
    state = _state_of(headers) or 0
    others = [at for at, name in enumerate(headers) if at != state and name]
    named = headed_by(headers, others, states)
    wanted = {"state", "next_state", "probability"}
    for at in (at for at in others if at not in named and plain(headers[at]) not in _TOTALS):
        if role_of(headers[at], TABLE) == "reward":
            wanted.add(headers[at])
        elif loose_numbers(sample[str(at)]).is_between(0, 100, "right").any():
            named[at] = headers[at]  # a state with no rows of its own
    long = spread_columns(with_state_header(cells, state, {}), named, "next_state", "probability")
    columns = {name: str(at) for at, name in enumerate(long.headers or []) if name in wanted}
    total = pl.col("state").str.to_lowercase().str.strip_chars(" :").is_in(_TOTALS)
    rows = long.body.select(**columns, row=pl.Series(long.origins)).collect()
    rows = rows.filter(pl.col("next_state").is_not_null(), ~total.fill_null(False))
    if rows.is_empty():
        raise ModelError(f"{cells.name} has no chances under its states. Fill it in, or remove it.")
    return rows
