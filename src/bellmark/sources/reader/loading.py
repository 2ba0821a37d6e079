"""The one table reader: from any source to the rows and columns that have a role."""

import re
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.sources.reader.cells import OVERFLOW, Cells, unreadable
from bellmark.sources.reader.columns import (
    CASES,
    INDEX,
    JSON_MARK,
    LOG,
    TABLE,
    FileKind,
    assign,
    count_known,
    role_of,
)
from bellmark.sources.reader.formats.opening import open_cells
from bellmark.sources.reader.numerals import loose_numbers
from bellmark.sources.reader.sheet import NUMBER_ROLES, Findings, Reading, Sheet, is_blank

REMARK = r"(?i)^\s*([#*©†]+ |(sources?|notes?|generated|exported|printed|created|updated)\b.* )"
"""How a line of text under a table may begin."""
_SAMPLE, _MOST_REMARKS = 200, 20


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
        say = sheet.refuse if whole and kind.name in (TABLE.name, LOG.name) else sheet.note
        say(f"the sheet {title!r} has a table too.", Remedy("Choose with {sheet}.", sheet=...))
    if kind != CASES or not cells.typed:  # a frame of cases gets an answer for each row
        sheet.keep(~_blank_rows(sheet.data))
    if not cells.typed:
        _drop_remarks(sheet)
        _drop_total(sheet)
        if len(sheet) and set(sheet.data.row(0)) <= {"-", None}:  # the units of columns with none
            sheet.keep(np.arange(len(sheet)) > 0)
    if not len(sheet):
        raise ModelError(f"{cells.name} has no rows below its header. Give at least one.")
    _check_cells(sheet)
    if JSON_MARK in sheet.headers:
        marked = str(sheet.column(sheet.headers.index(JSON_MARK))[0]).split()
        cells.as_json |= {
            at for at, name in enumerate(sheet.headers) if "_".join(name.split()) in marked
        }
    if kind != CASES and (unused := [name for name in sheet.spare.values() if name != INDEX]):
        more = f" and {len(unused) - 20:,} more" * (len(unused) > 20)
        sheet.note(f"these columns are not used: {', '.join(map(repr, unused[:20]))}{more}.")
    return sheet


def _check_cells(sheet: Sheet) -> None:
    cells, kind = sheet.cells, sheet.kind
    for (at, problem), rows in cells.spoilt.items():
        if str(at) in sheet.data.columns and (kind != CASES or at not in sheet.spare):
            numbers = sheet.row_number(np.arange(len(sheet)))
            sheet.fault(np.isin(numbers, rows), f"the {sheet.headers[at]} {problem}")
    for role in ("state", "terminated", "truncated") if cells.unsure_blanks else ():
        for at in sheet.roles.get(role, ()):  # where an empty cell would pass for an answer
            sheet.fault(
                is_blank(sheet.column(at)),
                f"the {sheet.headers[at]} is empty, merged or a failed formula, which this format "
                "does not tell apart. Fill it in, or save the workbook as .xlsx.",
            )
    if OVERFLOW in sheet.data.columns:
        sheet.fault(
            ~is_blank(sheet.data[OVERFLOW]),
            f"there are more cells than the {len(sheet.headers)} columns. "
            f"Put quote marks around any cell that holds {cells.separator!r}.",
        )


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
    counting = INDEX in headers and loose_numbers(sample[:, headers.index(INDEX)]).count() > 0
    roles = assign(headers, kind, columns, cells.name, ["", JSON_MARK, *[INDEX] * counting])
    wanted = {str(at): role for role, positions in roles.items() for at in positions}
    wanted |= {str(at): "state" for at in roles.get("state", ())}  # it may be a measure as well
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
    real = [name for name, role in roles.items() if role.startswith(NUMBER_ROLES)]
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
