"""Writing results as tables that other programs open, and that Bellmark reads back."""

import io
import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.model.result import ResultTable, are_integers, as_result
from bellmark.output.files.as_json import with_signs
from bellmark.output.parts import are_integer_rows, with_parts
from bellmark.sources.reader.columns import JSON_MARK
from bellmark.sources.reader.formats.memory import to_json
from bellmark.sources.reader.naming import FORMULA, reads_back
from bellmark.sources.reader.spelling import lookalikes
from bellmark.standalone.module import write_module
from bellmark.states.frames import label_series
from bellmark.states.labels import Labels
from bellmark.states.layout import VALUE

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".py")

_BLOCK = 200_000  # rows of text made at once
_SHEET_ROWS, _CELL_CHARACTERS, _CELL_INTEGER = 2**20, 2**15 - 1, 10**15


def export(thing: Any, path: PathLike) -> None:
    """Write `thing`, a policy, model, log, frame or result, in the format that `path` ends with.

    The formats are .csv, .tsv, .xlsx, .parquet and .json. `read_policy`, `from_table` and
    `from_log` read them back, labels included, and advice or a solution reads back as its policy.
    Only JSON holds the objective. As .py, a policy is a module with `action(state)` that needs
    only NumPy.

    >>> bm.export(bm.solve(bm.problems.forest()), "policy.csv")
    """
    suffix, table, settings = format_of(path), thing, dict[str, Any]()
    if suffix == ".py":
        return write_module(thing, path)
    if not isinstance(thing, pl.DataFrame):
        rows, settings = as_result(thing).exported()
        if not rows:
            raise ModelError(f"Cannot export {thing!r}, which lists no states. Use save.")
        if settings.get("minimize"):  # so that the rewards are not read back as gains
            cost = "costs" if "cost" in rows else "cost"
            rows = ResultTable({cost if k == "reward" else k: v for k, v in rows.items()})
        is_model = "next_state" in rows and "episode" not in rows  # where a blank cell is a lapse
        rows = with_parts(rows, _needs_whole, as_cells=not is_model)
        if suffix == ".json":
            rows = ResultTable(with_signs(rows))
            # As text, an infeasible action reads back as one.
            for name in "reward", "cost", "costs":
                if settings and rows.pop(f"{name}_infinite", None) is not None:
                    rows[name] = pl.Series(rows[name]).cast(pl.String)
        table = _spelled(rows, typed=suffix in (".parquet", ".json"))
    check_height(path, table.height)
    # Polars is not given the file, since it does not pass on why a write failed.
    with atomic_write(path) as file:
        if suffix == ".parquet":
            table.write_parquet(data := io.BytesIO())
            file.write(data.getbuffer())
        elif suffix == ".json":
            objective = f'"objective": {json.dumps(settings)}, ' if settings else ""
            file.write(f'{{{objective}"rows": {table.write_json()}}}\n'.encode())
        elif suffix == ".xlsx":
            _write_workbook(_flat(table), file)
        else:
            _write_text(_flat(table), file, "," if suffix == ".csv" else "\t")


def format_of(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise ModelError(f"Cannot tell the format of {path}. End it with {', '.join(SUFFIXES)}.")
    return suffix


def check_height(path: PathLike, rows: int) -> None:
    if format_of(path) == ".xlsx" and rows >= _SHEET_ROWS:
        raise ModelError(
            f"A workbook holds {_SHEET_ROWS - 1:,} rows, and this table has {rows:,}. Write it as "
            ".csv or .parquet."
        )


def _needs_whole(states: Labels) -> bool:
    """Whether their parts alone would read back as other states."""
    nested = any(child != VALUE for child in states.space.layout.children)
    return nested or bool(states.plain.any())


def _spelled(rows: ResultTable, typed: bool) -> pl.DataFrame:
    """`rows`, with labels spelled so that they can be read back."""
    columns, spellings, marked = {}, {}, []
    for name, column in rows.items():
        columns[name] = column
        if isinstance(column, tuple):
            labels, positions = column[0], pl.Series(column[1])
            if id(labels) not in spellings:
                spellings[id(labels)] = _spell(labels, typed)
            spelled, as_json = spellings[id(labels)]
            columns[name] = spelled.gather(positions.set(positions < 0, None))
            marked += [_mark(name)] * as_json
    table = pl.DataFrame(columns, nan_to_null=True)
    return table.with_columns(pl.lit(" ".join(marked)).alias(JSON_MARK)) if marked else table


def _mark(header: str) -> str:
    return "_".join(header.split())


def _spell(labels: Labels, typed: bool) -> tuple[pl.Series, bool]:
    """How to write `labels`, and whether that is as JSON, since plain cells would change them."""
    if are_integers(labels):
        ends = (*labels[:1], *labels[-1:]) if isinstance(labels.items, range) else labels
        if max(map(abs, ends), default=0) < _CELL_INTEGER:
            return label_series(labels).cast(pl.Int64), False
    elif are_integer_rows(labels):
        if typed:
            return label_series(labels), False
        parts = pl.DataFrame(labels.items, orient="row")
        shape = f"[{','.join(['{}'] * parts.width)}]"
        return parts.select(pl.format(shape, *parts.columns)).to_series(), True
    elif re.search(
        r"[\ud800-\udfff]|Infinity", json.dumps([*labels], ensure_ascii=False, default=str)
    ):
        pass  # UTF-8 has no lone surrogates, and a JSON file no infinite numbers
    elif all(isinstance(label, str) for label in labels):
        texts = pl.Series(list(labels), dtype=pl.String)
        if reads_back(texts, typed):
            return texts, False
    elif typed and (series := label_series(labels)).dtype != pl.String and not lookalikes(labels):
        return series, False
    texts = pl.Series([words.encodable(to_json(each)) for each in labels], dtype=pl.String)
    for text in texts.filter(texts.is_duplicated()).head(1):
        raise ModelError(f"Two labels would both be written as {text}. Give them different names.")
    return texts, True


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with only numbers, truth values and text."""

    def flat(column: pl.Series) -> pl.Series:
        if isinstance(column.dtype, pl.List) and column.dtype.inner.is_integer():
            parts = column.list.eval(pl.element().cast(pl.String).fill_null("null"))
            return ("[" + parts.list.join(",") + "]").alias(column.name)
        if column.dtype.is_nested() or column.dtype == pl.Object:
            texts = [None if each is None else to_json(each) for each in column.to_list()]
            return pl.Series(column.name, texts, pl.String)
        plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
        return column if plain else column.cast(pl.String)

    return pl.DataFrame(list(map(flat, table)))


def _write_text(table: pl.DataFrame, file: BinaryIO, separator: str) -> None:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

    def inert(texts: pl.Series) -> pl.Series:
        is_json = JSON_MARK in table.columns and _mark(texts.name) in table[JSON_MARK][0].split()
        return texts if is_json else texts.str.replace(f"^({FORMULA})", "'${1}")

    headers = pl.Series(table.columns, dtype=pl.String)
    texts, splittable = [column for column in table if column.dtype == pl.String], False
    every = pl.concat(each.alias("") for each in (headers, *texts))
    if every.str.contains(f"(^|[,;\t]){FORMULA}").any():
        # Spreadsheets in other countries split at other marks, which could start a new cell.
        splittable = bool(every.str.contains(f"[,;\t]{FORMULA}").any())
        names = dict(zip(table.columns, inert(headers), strict=True))
        table = table.with_columns(map(inert, texts)).rename(names)
    style: Any = {"separator": separator, "quote_style": "non_numeric" if splittable else None}
    for at in range(0, max(1, table.height), _BLOCK):
        table.slice(at, _BLOCK).write_csv(data := io.BytesIO(), include_header=not at, **style)
        file.write(data.getbuffer())


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, one too few to read every float back."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


def _write_workbook(table: pl.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    texts = (column for column in table if column.dtype == pl.String)
    if any((column.str.len_chars() > _CELL_CHARACTERS).any() for column in texts):
        raise ModelError(
            f"A workbook holds {_CELL_CHARACTERS:,} characters a cell, which is too few for this "
            "table. Write it as .csv or .parquet."
        )
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(
            data := io.BytesIO(), {"constant_memory": True, "tmpdir": scratch}
        )
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for at, name in enumerate(table.columns):
            sheet.set_column(at, at, max(14, len(name) + 2))
            sheet.write_string(0, at, name, bold)
        for row, cells in enumerate(table.fill_nan(None).iter_rows(), start=1):
            for at, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, at, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(row, at, _AllDigits(cell) if cell % 1 else cell)
                elif cell is not None:
                    sheet.write_string(row, at, str(cell))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, from its own scratch files
    file.write(data.getbuffer())
