"""Opening files and data frames, and finding where in them the table lies."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import dropwhile, islice
from operator import not_
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.model.labels import hashable

Score = Callable[[list[str]], int]
"""How many of the wanted columns a row would name if it were the header."""

OVERFLOW = "overflow"
"""The column that catches cells beyond the end of the header."""

_HEAD_ROWS, _LONGEST, _SNIFFED, _WIDEST = 60, 2**20, 2**14, 16_384
_AS_THEY_STAND: dict[str, Any] = {"has_header": False, "raise_if_empty": False, "glob": False}
_AS_THEY_STAND |= {"missing_columns": "insert", "extra_columns": "ignore"}
_LIKE_A_TABLE = 3
"""How many known columns make another sheet worth a mention."""
_NUMERIC = re.compile(r"[-+−($€£ ]*[\d.,][\d.,/ e+-]*[%)]?|none|nan|na", re.IGNORECASE)


@dataclass
class Cells:
    """A table's cells, in columns named "0", "1" and so on, before they are given meaning."""

    name: str
    headers: list[str] | None
    body: pl.LazyFrame
    first_row: int
    """What the user's own program would call the first row of `body`."""
    typed: bool = False
    """Whether the source tells the text "7" from the number 7."""
    separator: str | None = None
    as_json: set[int] = field(default_factory=set)
    """The columns whose values, being of mixed types, are held as JSON."""
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def under(
        cls, name: str, top: list[list[str]], score: Score, rest: Callable[[int], pl.LazyFrame]
    ) -> "Cells":
        """The table whose first rows are among `top`. `rest` gives the rows from any one on."""
        _, first, headed = _find_header(top, score)
        headers = [cell.strip() for cell in top[first]] if headed else None
        cells = cls(name, headers, rest(first + headed), first + headed + 1)
        if any(map(_span, top[:first])):
            note = f"the table starts on row {first + 1}. The text above it is left out."
            cells.notes.append(f"In {name}, {note}")
        return cells


def open_cells(source: Any, score: Score, encoding: str | None, sheet: str | None) -> Cells:
    """The table in `source`: a path, or anything like a data frame."""
    if not isinstance(source, str | os.PathLike):
        return _from_memory(source, "the data frame (counting rows from 0)", 0)
    path, name = Path(source).expanduser(), os.fspath(source)
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm" | ".xls" | ".xlsb" | ".ods":
                return _from_workbook(path, name, score, sheet)
            case ".parquet" | ".pq":
                with path.open("rb") as file:
                    return _from_memory(pl.read_parquet(file), name, 1)
            case ".json" | ".jsonl" | ".ndjson":
                return _from_json(path, name, encoding or "utf-8-sig")
            case _:
                return _from_text(path, name, score, encoding)
    except OSError as error:
        raise ModelError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (UnicodeError, LookupError, pl.exceptions.PolarsError) as error:
        raise unreadable(name, error) from None


def unreadable(name: str, error: Exception) -> ModelError:
    reason = str(error).partition("\n")[0]
    if isinstance(error, UnicodeError | LookupError) or "utf-8" in reason.lower():
        return ModelError(
            f"Cannot read {name} as text ({reason}). Save it as UTF-8, or name its encoding, "
            "as in encoding='cp1252' or encoding='utf-16'."
        )
    return ModelError(f"Cannot read {name} ({reason}). Check its format, and save it again.")


def _find_header(rows: list[list[str]], score: Score) -> tuple[int, int, bool]:
    """The score of the table's first row, its position, and whether it is a header."""
    numeric = [any(_NUMERIC.fullmatch(cell.strip()) for cell in row) for row in rows]
    scores = [score(row) for row in rows]
    # Labels in the data may happen to be column names, but they stand beside numbers.
    scores = [each if each >= (4 if numeric[at] else 2) else 0 for at, each in enumerate(scores)]
    if any(scores):
        return max(scores), scores.index(max(scores)), True
    spans = [_span(row) for row in rows]
    usual, _ = max(
        Counter(filter(None, spans)).items(), key=lambda each: each[::-1], default=(0, 0)
    )
    first = next((at for at, span in enumerate(spans) if span >= max(usual - 1, 2)), 0)
    return 0, first, bool(rows) and not numeric[first]


def _span(row: list[str]) -> int:
    filled = [at for at, cell in enumerate(row) if cell.strip()]
    return filled[-1] - filled[0] + 1 if filled else 0


def _from_text(path: Path, name: str, score: Score, encoding: str | None) -> Cells:
    import clevercsv

    with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
        lines = list(islice(iter(partial(file.readline, _LONGEST), ""), _HEAD_ROWS))
    head = "".join(lines).replace("\0", "")
    if not head.strip("\ufeff \t\r\n"):
        raise ModelError(f"{name} is empty. Give a table with at least one row.")
    dialect = clevercsv.Detector().detect(head[:_SNIFFED], delimiters=list("\t;|, "))
    separator = (dialect and dialect.delimiter) or ","
    data: Path | bytes = path.resolve()  # so that Polars cannot take the name for an address
    if encoding or separator == " " or re.search("\r[^\n]", head) or _odd_quotes(path, separator):
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
        data = _plainly_quoted(text, separator, name).encode()
    scan = partial(
        pl.scan_csv, data, separator=separator, truncate_ragged_lines=True, **_AS_THEY_STAND
    )

    def rows(skipped: int, width: int) -> pl.LazyFrame:
        names = [*map(str, range(width)), OVERFLOW]
        return scan(skip_rows=skipped, schema=dict.fromkeys(names, pl.String))

    width = min(max(line.count(separator) for line in lines) + 1, _WIDEST)
    top = _top(rows(0, width).head(_HEAD_ROWS).collect())
    _, first, headed = _find_header(top, score)
    named = max(len(top[first]), lines[first].count(separator) + 1)  # headers may be blank
    width = named if headed else max(map(len, top[first:]))
    cells = Cells.under(name, top, score, partial(rows, width=width))
    return replace(cells, separator=separator)


def _top(cells: pl.DataFrame) -> list[list[str]]:
    """The first rows, each as far as its last cell that is not empty."""
    rows = cells.head(_HEAD_ROWS).fill_null("").rows()
    return [list(dropwhile(not_, reversed(row)))[::-1] for row in rows]


def _odd_quotes(path: Path, separator: str) -> bool:
    """Whether any quote marks do other than enclose a cell. Those make Polars lose rows."""
    with path.open("rb") as file:
        if not any(b'"' in block for block in iter(partial(file.read, 2**20), b"")):
            return False
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
    plain = pl.first().str.contains(f"^\ufeff?{cell}(?:[{separator}]{cell})*$").all()
    return not pl.scan_lines(path.resolve(), glob=False).select(plain).collect().item()


def _plainly_quoted(text: str, separator: str, name: str) -> str:
    """`text` with no padding before a cell, and each cell that holds a quote mark in quotes."""
    inside = f"[^{separator}\n]"
    # A quote mark alone in its cell, as for "ditto", would be closed by one on a later row.
    ditto = f'(?!{inside})(?=[^"]*\n)[^"]*[{separator}]'
    quoted = f'("(?!{ditto})(?:[^"]|"")*+") *?(?!{inside})'

    def plain(cell: re.Match[str]) -> str:
        if (cell[2] or "").startswith('"'):
            line = text.count("\n", 0, cell.start()) + 1
            raise ModelError(
                f"{name} has a quote mark out of place on line {line}. "
                "Close the quote, or double a quote mark that is part of the text."
            )
        return cell[1] or ('"' + cell[2].replace('"', '""') + '"' if '"' in cell[2] else cell[2])

    return re.sub(f'(?<!{inside})(?= |{inside}*") *(?:{quoted}|({inside}*))', plain, text)


def _from_workbook(path: Path, name: str, score: Score, sheet: str | None) -> Cells:
    import fastexcel

    def load(title: str, kind: Any, rows: int | None = None) -> pl.DataFrame:
        options = {"header_row": None, "skip_rows": 0, "n_rows": rows, "dtypes": kind}
        return book.load_sheet(title, **options).to_polars()

    try:
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise ModelError(f"{name} has no sheet {sheet!r}. Choose from {book.sheet_names}.")
        texts = {title: load(title, "string") for title in ([sheet] if sheet else book.sheet_names)}
        found = {
            title: _find_header(_top(each), score)[0] for title, each in texts.items() if len(each)
        }
        if not found:
            raise ModelError(f"{name} is empty. Give a table with at least one row.")
        best = [title for title in found if found[title] == max(found.values())]
        if len(best) > 1:
            raise ModelError(f"{name} has sheets {best}. Say which holds the table, with sheet=.")
        (title,) = best
        pairs = zip(texts[title], load(title, "float"), strict=True)
    except fastexcel.FastExcelError as error:
        raise unreadable(name, error) from None
    body = pl.DataFrame({str(at): _exact_text(*pair) for at, pair in enumerate(pairs)})
    name = f"{name}, sheet {title!r}" if len(book.sheet_names) > 1 else name
    cells = Cells.under(name, _top(body), score, body.lazy().slice)
    if others := [other for other in found if other != title and found[other] >= _LIKE_A_TABLE]:
        cells.notes.append(f"{name} is read, and not the sheets {others}. Choose with sheet=.")
    return cells


def _exact_text(text: pl.Series, number: pl.Series) -> pl.Series:
    """A workbook's numbers come as text rounded to 9 places, so put their digits back."""
    rounded = text.cast(pl.Float64, strict=False) != number
    return number.cast(pl.String).zip_with(rounded.fill_null(False), text)


def _from_json(path: Path, name: str, encoding: str) -> Cells:
    text = path.read_text(encoding)
    try:
        if path.suffix.lower() == ".json":
            content = json.loads(text)
        else:
            content = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise unreadable(name, error) from None
    whole = content if isinstance(content, dict) and "rows" in content else {"rows": content}
    cells = _from_memory(whole["rows"], name, 1)
    if isinstance(whole.get("objective"), dict):
        cells.settings = whole["objective"]
    return cells


def _from_memory(source: Any, name: str, first_row: int) -> Cells:
    as_json: set[int] = set()
    headers, series = [], []
    try:
        for at, (header, values) in enumerate(_named_columns(source)):
            if isinstance(values, pl.Series) and values.dtype != pl.Object:
                series.append(values)
            else:
                values = list(values)
                kinds = set(map(type, values)) - {type(None)}
                if len(kinds) > 1 or any(issubclass(kind, tuple | list | dict) for kind in kinds):
                    values = [None if each is None else to_json(each) for each in values]
                    as_json.add(at)
                series.append(pl.Series(values))
            headers.append(str(header))
        body = pl.DataFrame({str(at): column for at, column in enumerate(series)})
    except (TypeError, ValueError, OverflowError, RecursionError, pl.exceptions.PolarsError) as why:
        raise ModelError(
            f"Cannot read {name} as a table ({why}). Give a path, a data frame, "
            "a list of records or a mapping of columns."
        ) from None
    unheaded = headers == list(map(str, range(len(headers))))
    return Cells(name, None if unheaded else headers, body.lazy(), first_row, True, None, as_json)


def _named_columns(source: Any) -> list[tuple[Any, Any]]:
    if hasattr(source, "iloc"):  # pandas, whose own conversion needs Arrow and refuses tuples
        source = source.reset_index() if any(source.index.names) else source
        return [(header, _from_array(column)) for header, column in source.items()]
    if isinstance(source, Mapping):
        return [(header, _from_array(values)) for header, values in source.items()]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return list(enumerate(map(_from_array, source.T)))
    if isinstance(source, list | tuple):
        if not all(isinstance(row, Mapping) for row in source):
            return list(enumerate(zip(*source, strict=True)))
        headers = dict.fromkeys(header for row in source for header in row)
        return [(header, [row.get(header) for row in source]) for header in headers]
    if source is None or isinstance(source, io.IOBase):
        raise TypeError("it is None" if source is None else "it is an open file")
    table = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
    return [(column.name, column) for column in table]


def _from_array(values: Any) -> Any:
    if hasattr(values, "iloc"):
        plain = values.to_numpy()
        values = plain if plain.dtype != object else np.where(values.isna(), None, plain)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values, nan_to_null=True)
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_c_stream__"):
        return pl.Series(values)
    return values


def to_json(label: Any) -> str:
    """`label` as JSON, where a tuple is a list. Anything that JSON lacks becomes its text."""
    return json.dumps(hashable(label), ensure_ascii=False, separators=(",", ":"), default=str)
