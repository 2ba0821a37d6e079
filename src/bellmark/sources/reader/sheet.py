"""The one table reader: a source's columns by role, with every fault and its row."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Message, Remedy
from bellmark.model.objective import Settings, states_objective, with_defaults
from bellmark.sources.reader.cells import OVERFLOW, Cells, unreadable
from bellmark.sources.reader.columns import (
    CASES,
    INDEX,
    JSON_MARK,
    LOG,
    TABLE,
    Columns,
    FileKind,
    assign,
    count_known,
    listed_names,
    names_cost,
    part_names,
    role_of,
)
from bellmark.sources.reader.formats import open_cells

NUMBER_ROLES = ("probability", "reward", "start_probability", "propensity")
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
            raise ModelError(Remedy("Map our names to yours: {columns}.", columns={"state": ...}))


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
            lines = [*dict.fromkeys(self.faults[:_RAISED]), *rest]
            raise ModelError(*[each for line in lines for each in ("\n", line)][1:])
        for note in self.notes:
            logging.getLogger("bellmark").warning(note)


@dataclass
class Sheet:
    """The rows of a source that are not empty, in the columns that have a role."""

    cells: Cells
    kind: FileKind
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
    def spare(self) -> dict[int, str]:
        """The columns that have no role."""
        used = {at for positions in self.roles.values() for at in positions}
        named = ((at, name) for at, name in enumerate(self.headers) if name not in ("", JSON_MARK))
        return {at: name for at, name in named if at not in used}

    @property
    def state_names(self) -> tuple[str, ...]:
        """As the user's `columns` spells them, if that names them."""
        parts, given = self.roles.get("state", []), (self.reading.columns or {}).get("state")
        spelled = dict(zip(parts, listed_names(given), strict=False))
        return part_names(parts, [spelled.get(at, name) for at, name in enumerate(self.headers)])

    @property
    def has_costs(self) -> bool:
        return "reward" in self.roles and names_cost(self.header("reward"))

    def __len__(self) -> int:
        return self.data.height

    def column(self, position: int) -> pl.Series:
        return self.data[str(position)]

    def header(self, role: str) -> str:
        return ", ".join(self.headers[at] for at in self.roles[role])

    def to_frame(self) -> pl.DataFrame:
        """The columns that were loaded, under their own headers."""
        columns: dict[str, pl.Series] = {}
        for at, header in enumerate(self.headers):
            column = self.column(at)
            if column.dtype == pl.Categorical and not self.cells.typed:
                column = column.cast(pl.String)
            if header or not is_blank(column).all():
                columns[header if header and header not in columns else f"column_{at + 1}"] = column
        return pl.DataFrame(columns)

    def row_number(self, row: Any) -> Any:
        return self.cells.row_number(row if self.kept is None else self.kept[row])

    def place(self, row: int) -> str:
        return self.cells.place(row if self.kept is None else self.kept[row])

    def fault(
        self, rows: np.ndarray, problem: str | Callable[[int], str], *remedies: Remedy
    ) -> None:
        """Record `problem` for each of `rows`, which are positions or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        for row in rows[:_LISTED].tolist():
            said = problem if isinstance(problem, str) else problem(row)
            self.findings.faults.append(Message(f"In {self.place(row)}, {said}", *remedies))
        self.findings.unlisted += len(rows[_LISTED:])

    def refuse(self, problem: str, *remedies: Remedy) -> None:
        """Record a fault of the whole. It comes first, since its answer may settle the others."""
        self.findings.faults.insert(0, Message(f"In {self.name}, {problem}", *remedies))

    def note(self, text: str, *remedies: Remedy) -> None:
        self.findings.notes.append(Message(f"In {self.name}, {text}", *remedies))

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
            less = Remedy("Give {minimize} if less is better.", minimize=True)
            self.note(f"{header!r} is maximised.", less)
        else:
            ways = "Give {minimize}, or {columns} if more is better."
            remedy = Remedy(ways, minimize=True, columns={"reward": header})
            self.refuse(f"the column {header!r} seems to hold costs.", remedy)


def open_source(source: Any, kinds: list[FileKind], reading: Reading) -> Cells:
    """The cells of `source`, whose header is the row that best fits one of `kinds`."""

    def score(row: list[str]) -> int:
        return max(count_known(row, kind, reading.columns or {}) for kind in kinds)

    return open_cells(source, score, reading.encoding, reading.sheet)


def read_sheet(source: Any, kind: FileKind, reading: Reading, findings: Findings) -> Sheet:
    """Read `source`, or the cells already opened from it, as a file of the given kind."""
    cells = open_source(source, [kind], reading)
    findings.notes += cells.notes
    try:
        sheet = _load(cells, kind, reading, findings)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise unreadable(cells.name, error) from None
    for title, headers in cells.rivals.items():
        whole = set(kind.required) <= {role_of(name, kind) for name in headers}
        say = sheet.refuse if whole and kind in (TABLE, LOG) else sheet.note
        say(f"the sheet {title!r} has a table too.", Remedy("Choose with {sheet}.", sheet=...))
    if kind != CASES or not cells.typed:  # a frame of cases gets an answer for each row
        sheet.keep(~_blank_rows(sheet.data))
    if not cells.typed:
        _drop_remarks(sheet)
        _drop_total(sheet)
    if not len(sheet):
        raise ModelError(f"{cells.name} has no rows below its header. Give at least one.")
    for (at, problem), rows in cells.spoilt.items():
        if str(at) in sheet.data.columns and (kind != CASES or at not in sheet.spare):
            numbers = sheet.row_number(np.arange(len(sheet)))
            sheet.fault(np.isin(numbers, rows), f"the {sheet.headers[at]} {problem}")
    if OVERFLOW in sheet.data.columns:
        sheet.fault(
            ~is_blank(sheet.data[OVERFLOW]),
            f"there are more cells than the {len(sheet.headers)} columns. "
            f"Put quote marks around any cell that holds {cells.separator!r}.",
        )
    if JSON_MARK in sheet.headers:
        marked = str(sheet.column(sheet.headers.index(JSON_MARK))[0]).split()
        cells.as_json |= {
            at for at, name in enumerate(sheet.headers) if "_".join(name.split()) in marked
        }
    if kind != CASES and (unused := [name for name in sheet.spare.values() if name != INDEX]):
        sheet.note(f"these columns are not used: {', '.join(map(repr, unused[:20]))}.")
    return sheet


def _load(cells: Cells, kind: FileKind, reading: Reading, findings: Findings) -> Sheet:
    sample, columns = cells.body.head(_SAMPLE).collect(), dict(reading.columns or {})
    headers = cells.headers
    if headers is None:
        names = [name for name in sample.columns if name != OVERFLOW]
        filled = [at for at, name in enumerate(names) if not is_blank(sample[name]).all()]
        headers = [f"column_{at + 1}" if at in filled else "" for at in range(len(names))]
        if not any(columns.values()):
            if len(filled) not in kind.unheaded:
                raise ModelError(
                    f"{cells.name} has no header row that names the columns of a {kind.name} "
                    f"({', '.join(kind.required)}).",
                    Remedy("Add one, or give {columns}.", columns={"state": "column_1"}),
                )
            named = zip(kind.unheaded[len(filled)], filter(None, headers), strict=True)
            columns = {**dict(named), **columns}
    # Headers are quoted in messages, where a control character could drive the terminal.
    headers = ["".join(c if c.isprintable() else " " for c in name) for name in headers]
    if headers and not is_blank(sample["0"]).all():  # as pandas writes an index with no name
        headers[0] = re.sub(r"^(Unnamed: 0)?$", INDEX, headers[0])
    roles = assign(headers, kind, columns, cells.name)
    wanted = {str(at): role for role, positions in roles.items() for at in positions}
    wanted |= {str(at): name for at, name in enumerate(headers) if name == JSON_MARK}
    if kind == CASES:
        wanted = {str(at): "other" for at in range(len(headers))} | wanted
    sheet = Sheet(cells, kind, reading, headers, roles, pl.DataFrame(), findings)
    sheet.data = (
        cells.body.select(list(wanted)).collect() if cells.typed else _parse(sheet, sample, wanted)
    )
    return sheet


def _parse(sheet: Sheet, sample: pl.DataFrame, roles: dict[str, str]) -> pl.DataFrame:
    """Read text in one pass, turning clean columns into numbers as it goes.

    `sample` suggests which columns are clean, and any that turn out not to be are read again.
    """
    category = pl.Categorical(pl.Categories.random())
    states = [name for name, role in roles.items() if role in ("state", "next_state", "other")]
    real = [name for name, role in roles.items() if role in NUMBER_ROLES]
    if sheet.kind.measured or sheet.state_names:
        real += [name for name in states if sample[name].str.contains(r"[.,]\d").any()]
    mark = _plain_mark(sheet, sample.select(real))
    # Categories are slow to make where there are very many, and a state's columns must be alike.
    varied = [name for name in states if sample[name].n_unique() > 0.95 * _SAMPLE]
    as_text = [*real, *(states if varied and len(states) <= 2 else varied)]
    parsed, lost = {}, {}
    for name, role in roles.items():
        text = pl.col(name)
        parsed[name] = text if name in as_text or role == "time" else text.cast(category)
        if name in real and mark:
            digits = text if mark == "." else text.str.replace_many([".", ","], ["?", "."])
            number = digits.cast(pl.Float64, strict=False)
            changed = number.is_null()
            changed &= ~text.is_in(["NA", "None", "null"]) if name in states else True
        else:
            number = text.cast(pl.Int64, strict=False)
            padded = text.str.starts_with("0") & (text.str.len_bytes() > 1)
            signed = text.str.starts_with("+") | text.str.starts_with("-0")
            changed = number.is_null() | padded | signed
        changed &= text.is_not_null()
        if not sample.select(changed.any()).item():
            lost[f"lost {name}"], parsed[name] = changed, number
    if OVERFLOW in sample.columns:
        filled = pl.col(OVERFLOW).str.strip_chars().str.len_bytes().cast(pl.Boolean)
        parsed[OVERFLOW] = filled.replace(False, None)
    table = sheet.cells.body.select(**parsed, **lost).collect(engine="streaming")
    again = [name for name in roles if f"lost {name}" in lost and table[f"lost {name}"].any()]
    return table.drop(lost).with_columns(sheet.cells.body.select(again).collect() if again else [])


def _plain_mark(sheet: Sheet, sample: pl.DataFrame) -> str | None:
    """The decimal mark, unless 1.500 cannot be read without looking at every other cell."""

    def found(pattern: str) -> bool:
        return any(column.str.contains(pattern).any() for column in sample)

    if sheet.reading.decimal:
        return sheet.reading.decimal
    if not found(r"\d,\d"):
        return "." if sheet.cells.separator != ";" or found(r"\.(\d\d?|\d{4,})$") else None
    many = len(sample) == _SAMPLE and sheet.cells.separator == ";"
    return "," if many and found(r",(\d\d?|\d{4,})$") else None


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
        if text.strip() == "```":  # the fence around a table that was pasted from a page
            first = row
        elif " " not in text.strip() or sheet.data.head(row).select(seen).item():
            break
        if re.match(REMARK, text) or sheet.row_number(row) > sheet.row_number(row - 1) + 1:
            first = row
    if first < count:
        sheet.note(f"the text from row {sheet.row_number(first)} on is left out.")
        sheet.keep(np.arange(count) < first)


def _drop_total(sheet: Sheet) -> None:
    """Leave out a last row that sums the others."""
    if len(sheet) < 2:
        return
    last = sheet.data.tail(1)
    words = {str(cell).strip(" :").lower() for cell in last.row(0)}
    idle = sheet.kind == CASES or any(
        is_blank(last[str(at)])[0] for at in sheet.roles.get("action", ())
    )
    if idle and words & {"total", "totals", "sum", "grand total"}:
        sheet.note(f"row {sheet.row_number(len(sheet) - 1)} is a total, and is left out.")
        rows = np.arange(len(sheet))
        sheet.keep(sheet.row_number(rows) != sheet.row_number(rows[-1]))
