"""Spreadsheets, with what their cells' values leave out: merges, and formulas that gave none."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.sources.reader.cells import Cells, Score, find_header, top_rows, unreadable
from bellmark.sources.reader.formats.matrix_sheets import are_matrices, by_sheet, header_score

_LIKE_A_TABLE = 3
"""How many known columns make another sheet worth a mention."""
_TAG, _PLACE = r"<(?:\w+:)?", r"([A-Z]+)(\d+)"
_CELL = rf'{_TAG}c (?=[^>]*?\br="{_PLACE}")'
_FORMULA = rf"{_CELL}(?![^>]*t=\"str\")[^>]*(?<!/)>\s*{_TAG}f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*"
_NO_VALUE = rf"(?!{_TAG}v>[^<])"
_MERGE = rf'{_TAG}mergeCell ref="{_PLACE}:{_PLACE}"'
_FAILED = "is the error of a formula. Mend the cell."
_UNCALCULATED = (
    "is a formula that was never calculated. Open the file in a spreadsheet and save it."
)


def from_workbook(path: Path, name: str, score: Score, sheet: str | None) -> Cells:
    import fastexcel

    def load(title: str, kind: Any) -> Any:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)

    def page(title: str, score: Score) -> Cells:
        numbers = load(title, "float")
        pairs = zip(texts[title], numbers.to_polars(), strict=True)
        exact = pl.DataFrame({str(at): _exact_text(*pair) for at, pair in enumerate(pairs)})
        left = numbers.selected_columns[0].absolute_index
        body, spoilt = _with_markup(exact, left, data, title, score)
        own = f"{name}, sheet {title!r}" if len(book.sheet_names) > 1 else name
        return replace(Cells.under(own, top_rows(body), score, body.lazy().slice), spoilt=spoilt)

    data, choose = path.read_bytes(), Remedy("Choose with {sheet}.", sheet=...)
    try:
        book = fastexcel.read_excel(data)
        if sheet is not None and sheet not in book.sheet_names:
            raise ModelError(f"{name} has no sheet {sheet!r}. Choose from {book.sheet_names}.")
        titles = [sheet] if sheet else book.sheet_names
        texts = {title: load(title, "string").to_polars() for title in titles}
        found = {t: find_header(top_rows(each), score)[0] for t, each in texts.items() if len(each)}
        if not found:
            raise ModelError(f"{name} is empty. Give a table with at least one row.")
        if are_matrices({title: texts[title] for title in found}):
            return by_sheet(
                name, {title: page(title, header_score(texts[title])) for title in found}
            )
        title, *rivals = (title for title in found if found[title] == max(found.values()))
        if rivals:
            raise ModelError(f"{name} has the sheets {brief([title, *rivals])}.", choose)
        cells = page(title, score)
    except fastexcel.FastExcelError as error:
        raise unreadable(name, error) from None
    cells.unsure_blanks = path.suffix.lower() not in (".xlsx", ".xlsm")
    for other in (other for other in found if other != title and found[other] >= _LIKE_A_TABLE):
        top = top_rows(texts[other])
        cells.rivals[other] = top[find_header(top, score)[1]]
    return cells


def _exact_text(text: pl.Series, number: pl.Series) -> pl.Series:
    """A workbook's numbers come as text rounded to 9 places, so put their digits back."""
    rounded = text.cast(pl.Float64, strict=False) != number
    return number.cast(pl.String).zip_with(rounded.fill_null(False), text)


def _with_markup(
    cells: pl.DataFrame, left: int, data: bytes, title: str, score: Score
) -> tuple[pl.DataFrame, dict[tuple[int, str], list[int]]]:
    """Fill merged cells, and find the formulas that fastexcel shows as empty or as 0.

    `left` is how many of the sheet's columns come before those of `cells`.
    """

    def column(letters: str) -> int:
        return reduce(lambda count, letter: 26 * count + ord(letter) - 64, letters, 0) - 1 - left

    xml, stale = _markup(data, title)
    unset = rf"(?:{_NO_VALUE}|{_TAG}v>0<)" if stale else _NO_VALUE
    searches = {_FAILED: ('t="e"', rf'{_CELL}[^>]*t="e"'), _UNCALCULATED: ("f>", _FORMULA + unset)}
    spoilt = defaultdict(list)
    for problem, (sign, pattern) in searches.items():
        for letters, row in re.findall(pattern, xml) if sign in xml else ():
            spoilt[column(letters), problem].append(int(row))
    _, first, headed = find_header(top_rows(cells), score)
    columns, filled = {}, cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    for start, top, end, bottom in re.findall(_MERGE, xml) if "mergeCell" in xml else ():
        at, top, bottom = column(start), int(top) - 1, min(int(bottom), cells.height)
        # A title or a remark is merged across the table, and is all that its row holds.
        if first + headed <= top < bottom and at in range(cells.width) and filled[top] > 1:
            for each in range(at, min(column(end) + 1, cells.width)):
                if each not in columns:
                    columns[each] = cells[:, each].to_list()
                columns[each][top:bottom] = [cells[top, at]] * (bottom - top)
    merged = (pl.Series(str(at), each, pl.String) for at, each in columns.items())
    return cells.with_columns(merged), spoilt


def _markup(data: bytes, title: str) -> tuple[str, bool]:
    """An xlsx sheet's XML, and whether its writer left the calculating to whoever opens it."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            target = next(each.get("Target", "") for each in links if each.get("Id") == link)
            xml = archive.read(posixpath.join("/xl", target).lstrip("/")).decode(errors="replace")
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return "", False  # a workbook of another format
    settings = book.find("{*}calcPr")
    return xml, settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
