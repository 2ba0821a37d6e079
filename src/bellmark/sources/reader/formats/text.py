"""Text files whose cells have a separator between them."""

import re
from codecs import BOM_UTF8
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.sources.reader.cells import HEAD_ROWS, OVERFLOW, Cells, Score, find_header, top_rows

_LONGEST, _SNIFFED, _WIDEST = 2**20, 2**14, 16_384
_AS_THEY_STAND: dict[str, Any] = {"has_header": False, "raise_if_empty": False, "glob": False}
_AS_THEY_STAND |= {"missing_columns": "insert", "extra_columns": "ignore"}


def from_text(path: Path, name: str, score: Score, encoding: str | None) -> Cells:
    import clevercsv

    with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
        lines = list(islice(iter(partial(file.readline, _LONGEST), ""), HEAD_ROWS))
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
    top = top_rows(rows(0, width).head(HEAD_ROWS).collect())
    _, first, headed = find_header(top, score)
    named = max(len(top[first]), lines[first].count(separator) + 1)  # headers may be blank
    width = named if headed else max(map(len, top[first:]))
    numbered = all(re.match(r'"\d+"', line) for line in lines[first + 1 :])
    if headed and numbered and {*map(len, top[first + 1 :])} == {width + 1}:
        top[first], width = ["", *top[first]], width + 1  # R gives its row names no header
    cells = Cells.under(name, top, score, partial(rows, width=width))
    return replace(cells, separator=separator)


def _odd_quotes(path: Path, separator: str) -> bool:
    """Whether any quote marks do other than enclose a cell. Those make Polars lose rows."""
    count = 0

    def at_edge(codes: np.ndarray) -> np.ndarray:
        return (codes == ord(separator)) | (codes == ord("\n")) | (codes == ord("\r"))

    with path.open("rb") as file:
        if not any(b'"' in block for block in iter(partial(file.read, 2**20), b"")):
            return False
        file.seek(0)
        for block in iter(lambda: file.read(2**17) + file.readline(), b""):
            codes = np.frombuffer(b"\n%b\n" % block.removeprefix(BOM_UTF8), np.uint8)
            marks = np.flatnonzero(codes[1:] == ord('"'))
            before, after = (each.take(marks, mode="clip") for each in (codes, codes[2:]))
            opening, closing = slice(count % 2, None, 2), slice(1 - count % 2, None, 2)
            outside = np.append(before[opening], after[closing])
            if (
                not (at_edge(outside) | (outside == ord('"'))).all()
                or at_edge(after)[opening].any()
            ):
                return True
            count += len(marks)
    return count % 2 == 1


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
