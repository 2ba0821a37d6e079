"""A table of today's cases, for a policy to act on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.sources.logs.offers import read_offers
from bellmark.sources.reader.columns import CASES, Columns, header_for, role_of
from bellmark.sources.reader.loading import open_source, read_sheet
from bellmark.sources.reader.sheet import Findings, Reading
from bellmark.sources.reader.states import Column, read_columns
from bellmark.states.frames import label_series
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace


@dataclass(frozen=True)
class Cases:
    table: pl.DataFrame
    """Every column of the source, in the order of its rows."""
    states: pl.DataFrame
    """A column for each part of the state. A lone one with no name is called `state`."""
    available: pl.Series | None
    """The list of actions on offer in each row, which is null where the source does not say."""
    lacking: tuple[int, ...]
    """The optional parts that the source has no column for."""


def read_cases(
    source: Any,
    space: StateSpace | None = None,
    *,
    optional: Collection[str] = (),
    actions: Labels | None = None,
    columns: Columns | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Cases:
    """Read `source` as `from_log` would, with the kinds and spellings of `space` and `actions`.

    Its `optional` parts are blank if the table lacks them. With no `space` and no column for the
    state, every column is a part of it.
    """
    given, names = dict(columns or {}), space.names if space else ()
    reading = Reading({"state": names, **given}, sheet, encoding, decimal)
    cells = open_source(source, [CASES], reading)
    headers = cells.headers or []
    if "state" not in given and space is not None and (names or not space.parts):
        found = {name: header_for(name, headers) for name in names}
        if not any(found.values()) and len(names) == 1 and "state" in headers:
            found = {names[0]: "state"}
        if missing := [name for name in names if not found[name] and name not in optional]:
            raise ModelError(
                f"{cells.name} has no column {' or '.join(map(repr, missing[:12]))}, which the "
                f"policy needs of the state {space}.",
                Remedy(
                    "Add what is missing, or list your names in that order with {columns}.",
                    columns={"state": ...},
                ),
            )
        given["state"] = [header for header in found.values() if header]
        space = StateSpace.of_parts([part for part in space.parts if found[part.name]])
    elif "state" not in given and not any(role_of(name, CASES) == "state" for name in headers):
        others = [name for name in headers if name and not role_of(name, CASES)]
        given["state"] = others if space is None or len(space.parts) == len(others) else ["state"]
    findings = Findings()
    opened = read_sheet(cells, CASES, replace(reading, columns=given), findings)
    read = {
        each.name or f"state_{at}": _values(each)
        for at, each in enumerate(read_columns(opened, space))
    }
    available = None
    if "available" in opened.roles:
        offers, codes = read_offers(opened, actions)
        available = pl.Series("available", [*offers, None], strict=False).gather(codes)
    findings.settle()
    blank = pl.repeat(None, len(opened), dtype=pl.Float64, eager=True)
    parts = {name: read.get(name, blank) for name in names} or read
    states = pl.DataFrame(parts) if parts else pl.DataFrame(height=len(opened))
    if list(read) == ["state_0"]:
        states = states.rename({"state_0": "state"})
    lacking = tuple(at for at, name in enumerate(names) if name not in read)
    return Cases(opened.to_frame(), states, available, lacking)


def _values(column: Column) -> pl.Series:
    if column.labels is None:
        return column.cells
    values = label_series(column.labels)
    if values.dtype == pl.String and not all(isinstance(each, str) for each in column.labels):
        codes = column.cells.fill_null(-1).to_numpy()
        return pl.Series(np.fromiter([*column.labels, None], object)[codes], dtype=pl.Object)
    return values.gather(column.cells)
