"""Tables kept as matrices, spread into a row for each entry so that they are read as any other."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.model.per_state import ROUNDING
from bellmark.sources.reader.cells import OVERFLOW, Cells
from bellmark.sources.reader.columns import (
    INDEX,
    REWARDS,
    TABLE,
    Columns,
    header_for,
    plain,
    role_of,
)
from bellmark.sources.reader.numerals import loose_numbers

_MOST_ROWS, SAMPLE = 100_000, 200
_PREFIX = re.compile(r"(?i)(?:to|next|p|pr|prob|probability)[\s_:.(\[]+(.+?)[)\]]?")


def by_next_state(cells: Cells, columns: Columns) -> Cells:
    """`cells` with a row for each outcome, if they have a column for each next state."""
    headers = cells.headers or []
    roles = {role_of(name, TABLE) for name in headers} | {*filter(columns.get, columns)}
    state = state_column(headers, columns)
    if state is None or {"next_state", "probability"} <= roles:
        return cells
    labels = labels_in(cells, state)
    chosen = {plain(str(name)) for name in columns.values()} | {"action", "reward"}
    free = [at for at, name in enumerate(headers) if at != state and plain(name) not in chosen]
    named = headed_by(headers, free, labels)
    if 2 * len(named) < len(labels) or not named:
        return cells
    sample = cells.body.head(SAMPLE).collect()

    def shares(at: int) -> np.ndarray:
        return loose_numbers(sample[str(at)]).fill_null(0).to_numpy()

    totals = np.sum(list(map(shares, named)), axis=0)
    whole = 100 if totals.max() > 50 else 1
    if (abs(totals[totals != 0] / whole - 1) > ROUNDING).any():
        # The other columns of chances are states with no rows of their own.
        prefixed = any(
            label != headers[at] and _PREFIX.fullmatch(headers[at]) for at, label in named.items()
        )
        for at in (at for at in free if at not in named and headers[at] not in ("", INDEX)):
            own, role = shares(at), role_of(headers[at], TABLE)
            fits = own.any() and (own >= 0).all() and np.mean(own + totals <= whole * 1.001) > 0.9
            if fits and role not in ("action", "reward", "start_probability"):
                bare = _PREFIX.fullmatch(headers[at]) if prefixed else None
                named[at], totals = bare[1] if bare else headers[at], totals + own
    sound = np.mean(abs(totals / whole - 1) <= ROUNDING) > 0.5
    if not sound and (len(labels) < 2 or len(named) < len(labels)):
        return cells
    return spread_columns(
        with_state_header(cells, state, columns), named, "next_state", "probability"
    )


def by_action(
    cells: Cells, actions: Iterable[Any], columns: Columns, value: str = "reward"
) -> Cells:
    """`cells` with a row for each reward, if they have a column for each of the `actions`."""
    headers = cells.headers or []
    state = state_column(headers, columns)
    free = [at for at, name in enumerate(headers) if at != state and name]
    named = headed_by(headers, free, list(map(str, actions)))
    paying = columns.get("reward") or any(
        role_of(headers[at], REWARDS) for at in free if at not in named
    )
    if state is None or paying or not named:
        return cells
    sample = cells.body.head(SAMPLE).collect()
    # A column that is no action's is spread too, so that a misspelt one is not passed over.
    others = (at for at in free if loose_numbers(sample[str(at)]).is_not_null().any())
    parts = [header_for(str(name), headers) for name in np.ravel(columns.get("state") or [])]
    named = {at: headers[at] for at in others if headers[at] not in parts} | named
    return spread_columns(with_state_header(cells, state, columns), named, "action", value)


def state_column(headers: list[str], columns: Columns, any_first: bool = False) -> int | None:
    if given := columns.get("state"):
        header = header_for(str(np.ravel(given)[0]), headers)
        return None if header is None else headers.index(header)
    first = next((at for at, name in enumerate(headers) if name), 0)
    if "state" in (names := list(map(plain, headers))):
        return names.index("state")
    if first:  # a matrix's corner is empty
        return first - 1
    known = (at for at, name in enumerate(headers) if role_of(name, TABLE) == "state")
    if headers and (any_first or headers[0] in (INDEX, "Unnamed: 0")):
        return 0
    return next(known, None)


def with_state_header(cells: Cells, state: int, columns: Columns) -> Cells:
    headers = list(cells.headers or [])
    headers[state] = headers[state] if columns.get("state") else "state"
    return replace(cells, headers=headers)


def labels_in(cells: Cells, state: int) -> list[str]:
    column = cells.body.select(str(state)).head(_MOST_ROWS).collect().to_series()
    return [text for each in column.drop_nulls().unique() if (text := str(each).strip())]


def headed_by(headers: list[str], among: Iterable[int] | None, labels: list[str]) -> dict[int, str]:
    """The columns that are headed by one of the `labels`, as in "worn" or "to worn"."""
    spelled = {_folded(label): label for label in labels} | {label: label for label in labels}
    named = {}
    for at in range(len(headers)) if among is None else among:
        bare = _PREFIX.fullmatch(headers[at])
        forms = headers[at], _folded(headers[at]), bare and _folded(bare[1])
        if found := [spelled[form] for form in forms if form in spelled]:
            named[at] = found[0]
    return named


def _folded(label: str) -> str:
    return " ".join(label.casefold().replace("_", " ").split())


def spread_columns(cells: Cells, named: dict[int, str], key: str, value: str) -> Cells:
    """`cells` with a row for each cell of the `named` columns, less any chances that are 0."""
    headers, wide = cells.headers or [], cells.body.collect()
    kept = [at for at in range(len(headers)) if at not in named]
    for (at, problem), numbers in cells.spoilt.items():
        if at in named or role_of(headers[at] if at in kept else "", TABLE):
            raise ModelError(f"In {cells.name}, row {numbers[0]}, the {headers[at]} {problem}")
    entries = wide.select(map(str, sorted(named))).with_row_index("row").lazy().unpivot(index="row")
    if value == "probability":
        entry = pl.col("value")
        blank = entry.is_null() if cells.typed else entry.str.strip_chars().fill_null("") == ""
        entries = entries.filter(~blank & entry.cast(pl.Float64, strict=False).ne_missing(0))
    names = pl.col("variable").replace_strict({str(at): label for at, label in named.items()})
    every = pl.LazyFrame().select(row=pl.int_range(len(wide), dtype=pl.get_index_type()))
    long = every.join(
        entries.with_columns(names), "row", "left", maintain_order="left_right"
    ).collect()
    rows = long["row"].to_numpy().astype(np.int64)
    body = by_position(pl.DataFrame([*(wide[str(at)][rows] for at in kept), *long.drop("row")]))
    if OVERFLOW in wide.columns:
        body = body.with_columns(wide[OVERFLOW][rows])
    return replace(
        cells,
        headers=[*(headers[at] for at in kept), key, value],
        body=body,
        as_json={kept.index(at) for at in cells.as_json if at in kept},
        spoilt={},
        origins=cells.row_number(rows),
    )


def by_position(frame: pl.DataFrame) -> pl.LazyFrame:
    return frame.lazy().rename({name: str(at) for at, name in enumerate(frame.columns)})
