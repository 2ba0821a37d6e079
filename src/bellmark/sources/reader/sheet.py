"""The one table reader: a source's columns by role, with every fault and its row."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.model.objective import Settings, states_objective, with_defaults
from bellmark.sources.reader.columns import (
    JSON_MARK,
    Columns,
    FileKind,
    assign,
    count_known,
    names_cost,
)
from bellmark.sources.reader.formats import OVERFLOW, Cells, open_cells, unreadable

NUMBER_ROLES = ("probability", "reward", "start_probability")
REMARK = r"(?i)^\s*([#*©†]+ |(sources?|notes?|generated|exported|printed|created|updated)\b.* )"
"""How a line of text under a table may begin."""
_LISTED, _RAISED, _SAMPLE, _MOST_REMARKS = 1000, 10, 200, 20


@dataclass(frozen=True)
class Reading:
    """How to read a source, where that cannot be told from the source itself."""

    columns: Columns | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ModelError(f"decimal is '.' or ',', not {self.decimal!r}.")
        if not isinstance(self.columns, Mapping | None):
            raise ModelError("columns maps our names to yours, as in {'state': 'condition'}.")


@dataclass
class Findings:
    """What is wrong with a source, and what was done to read it that the user should know."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unlisted: int = 0

    def settle(self) -> None:
        """Raise if there are faults. Otherwise pass on the notes."""
        if self.faults:
            more = len(self.faults[_RAISED:]) + self.unlisted
            rest = [f"There are {more:,} more faults, which `bellmark check` lists."] * (more > 0)
            raise ModelError("\n".join(self.faults[:_RAISED] + rest))
        for note in self.notes:
            logging.getLogger("bellmark").warning(note)


@dataclass
class Sheet:
    """The rows of a source that are not empty, in the columns that have a role."""

    cells: Cells
    reading: Reading
    headers: list[str]
    roles: dict[str, list[int]]
    data: pl.DataFrame
    findings: Findings
    kept: np.ndarray | None = None
    """Where each row was among the source's rows, if any were left out."""

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def unused(self) -> list[str]:
        used = {at for positions in self.roles.values() for at in positions}
        names = [name for at, name in enumerate(self.headers) if at not in used]
        return [name for name in names if name not in ("", JSON_MARK)]

    @property
    def has_costs(self) -> bool:
        return "reward" in self.roles and names_cost(self.header("reward"))

    def __len__(self) -> int:
        return self.data.height

    def column(self, position: int) -> pl.Series:
        return self.data[str(position)]

    def header(self, role: str) -> str:
        return ", ".join(self.headers[at] for at in self.roles[role])

    def row_number(self, row: int) -> int:
        return self.cells.first_row + int(row if self.kept is None else self.kept[row])

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.row_number(row)}"

    def fault(self, rows: np.ndarray, problem: str | Callable[[int], str]) -> None:
        """Record `problem` for each of `rows`, which are positions or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        for row in rows[:_LISTED].tolist():
            said = problem if isinstance(problem, str) else problem(row)
            self.findings.faults.append(f"In {self.place(row)}, {said}")
        self.findings.unlisted += len(rows[_LISTED:])

    def note(self, text: str) -> None:
        self.findings.notes.append(f"In {self.name}, {text}")

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]
            self.data = self.data.filter(mask)

    def settings(self, given: Settings) -> Settings:
        """`given`, over any objective that the source itself states."""
        stored = dict(self.cells.settings)
        if states_objective(given) and given.get("horizon") is None:
            stored.pop("final_values", None)
        return with_defaults(given, cast(Settings, stored))

    def check_costs(self, minimize: bool | None) -> None:
        """Stop a column of costs from being maximised by an oversight."""
        if minimize or not self.has_costs:
            return
        header = self.header("reward")
        if "reward" in (self.reading.columns or {}):
            self.note(f"{header!r} is maximised. Give minimize=True if less is better.")
        else:
            self.findings.faults.append(
                f"In {self.name}, the column {header!r} seems to hold costs. Give minimize=True, "
                f"or columns={{'reward': {header!r}}} if more is better."
            )


def open_source(source: Any, layouts: list[FileKind], reading: Reading) -> Cells:
    """The cells of `source`, whose header is the row that best fits one of `layouts`."""

    def score(row: list[str]) -> int:
        return max(count_known(row, layout, reading.columns or {}) for layout in layouts)

    return open_cells(source, score, reading.encoding, reading.sheet)


def read_sheet(source: Any, layout: FileKind, reading: Reading, findings: Findings) -> Sheet:
    """Read `source`, or the cells already opened from it, as a file of the given layout."""
    cells = source if isinstance(source, Cells) else open_source(source, [layout], reading)
    findings.notes += cells.notes
    try:
        sheet = _load(cells, layout, reading, findings)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise unreadable(cells.name, error) from None
    sheet.keep(~_blank_rows(sheet.data))
    if not cells.typed:
        _drop_remarks(sheet)
        _drop_total(sheet)
    if not len(sheet):
        raise ModelError(f"{cells.name} has no rows below its header. Give at least one.")
    if OVERFLOW in sheet.data.columns:
        sheet.fault(
            ~is_blank(sheet.data[OVERFLOW]),
            f"there are more cells than the {len(sheet.headers)} columns. "
            f"Put quote marks around any cell that holds {cells.separator!r}.",
        )
    if JSON_MARK in sheet.headers:
        marked = str(sheet.column(sheet.headers.index(JSON_MARK))[0]).split()
        cells.as_json |= {at for at, name in enumerate(sheet.headers) if name in marked}
    if sheet.unused:
        sheet.note(f"these columns are not used: {', '.join(map(repr, sheet.unused[:20]))}.")
    return sheet


def _load(cells: Cells, layout: FileKind, reading: Reading, findings: Findings) -> Sheet:
    sample, columns = cells.body.head(_SAMPLE).collect(), dict(reading.columns or {})
    headers = cells.headers
    if headers is None:
        names = [name for name in sample.columns if name != OVERFLOW]
        filled = [at for at, name in enumerate(names) if not is_blank(sample[name]).all()]
        headers = [f"column_{at + 1}" if at in filled else "" for at in range(len(names))]
        if not any(columns.values()):
            if len(filled) not in layout.unheaded:
                raise ModelError(
                    f"{cells.name} has no header row that names the columns of a {layout.kind} "
                    f"({', '.join(layout.required)}). Add one, or give columns= as in "
                    "{'state': 'column_1'}."
                )
            named = zip(layout.unheaded[len(filled)], filter(None, headers), strict=True)
            columns = {**dict(named), **columns}
    # Headers are quoted in messages, where a control character could drive the terminal.
    headers = ["".join(c if c.isprintable() else " " for c in name) for name in headers]
    roles = assign(headers, layout, columns, cells.name)
    wanted = {str(at): role for role, positions in roles.items() for at in positions}
    wanted |= {str(at): name for at, name in enumerate(headers) if name == JSON_MARK}
    if cells.separator is None:
        data = cells.body.select(list(wanted)).collect()
    else:
        # Where the decimal mark may be a comma, 1.500 cannot be read without the other cells.
        commas = any(
            sample[name].str.contains(",").any() for name in wanted if wanted[name] in NUMBER_ROLES
        )
        points = reading.decimal == "." or not (reading.decimal or commas or cells.separator == ";")
        data = _parse(cells.body, sample, wanted, points)
    return Sheet(cells, reading, headers, roles, data, findings)


def _parse(
    body: pl.LazyFrame, sample: pl.DataFrame, roles: dict[str, str], points: bool
) -> pl.DataFrame:
    """Read a text file in one pass, turning clean columns into numbers as it goes.

    `sample` suggests which columns are clean, and any that turn out not to be are read again.
    """
    category = pl.Categorical(pl.Categories.random())
    # Categories are slow to make where there are very many, and a state's columns must be alike.
    states = [name for name, role in roles.items() if role in ("state", "next_state")]
    varied = any(sample[name].n_unique() > 0.95 * _SAMPLE for name in states)
    as_text = (*NUMBER_ROLES, "time", *(("state", "next_state") if varied else ()))
    parsed, lost = {}, {}
    for name, role in roles.items():
        text = pl.col(name)
        parsed[name] = text if role in as_text else text.cast(category)
        if role in NUMBER_ROLES and points:
            number = text.cast(pl.Float64, strict=False)
            changed = number.is_null()
        else:
            number = text.cast(pl.Int64, strict=False)
            padded = text.str.starts_with("0") & (text.str.len_bytes() > 1)
            signed = text.str.starts_with("+") | text.str.starts_with("-0")
            changed = number.is_null() | padded | signed
        changed &= text.is_not_null()
        if not sample.select(changed.any()).item():
            lost[f"lost {name}"], parsed[name] = changed, number
    data = body.select(OVERFLOW, **parsed, **lost).with_columns(
        pl.col(OVERFLOW).str.strip_chars().str.len_bytes().cast(pl.Boolean).replace(False, None)
    )
    table = data.collect(engine="streaming")
    again = [name for name in roles if f"lost {name}" in lost and table[f"lost {name}"].any()]
    return table.drop(lost).with_columns(body.select(again).collect() if again else [])


def is_blank(column: pl.Series) -> np.ndarray:
    if isinstance(column.dtype, pl.String | pl.Categorical):
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True).to_numpy()
    return column.is_null().to_numpy()


def _blank_rows(data: pl.DataFrame) -> np.ndarray:
    blank = np.ones(data.height, np.bool_)
    for column in sorted(data, key=lambda column: not column.dtype.is_numeric()):
        if blank.all():
            blank = is_blank(column).copy()
        elif blank.any():
            blank[blank] = is_blank(column.filter(blank))
    return blank


def _drop_remarks(sheet: Sheet) -> None:
    """Leave out lines of text under the table, which would pass for states with no action."""
    count = first = len(sheet)
    for row in range(count - 1, 0, -1)[:_MOST_REMARKS]:
        cells = [cell for cell in sheet.data.row(row) if cell is not None and str(cell).strip()]
        text = cells[0] if len(cells) == 1 and isinstance(cells[0], str) else ""
        seen = pl.any_horizontal((pl.all().cast(pl.String) == text).any())
        if " " not in text.strip() or sheet.data.head(row).select(seen).item():
            break
        if re.match(REMARK, text) or sheet.row_number(row) > sheet.row_number(row - 1) + 1:
            first = row
    if first < count:
        sheet.note(f"the text from row {sheet.row_number(first)} on is left out.")
        sheet.keep(np.arange(count) < first)


def _drop_total(sheet: Sheet) -> None:
    """Leave out a last row that sums the others."""
    if len(sheet) < 2 or "action" not in sheet.roles:
        return
    last = sheet.data.tail(1)
    words = {str(cell).strip(" :").lower() for cell in last.row(0)}
    idle = is_blank(last[str(sheet.roles["action"][0])])[0]
    if idle and words & {"total", "totals", "sum", "grand total"}:
        sheet.note(f"row {sheet.row_number(len(sheet) - 1)} is a total, and is left out.")
        sheet.keep(np.arange(len(sheet)) < len(sheet) - 1)
