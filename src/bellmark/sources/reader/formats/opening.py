"""Opening a file or a data frame, whatever its format."""

import contextlib
import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from bellmark.base.errors import ModelError
from bellmark.sources.reader.cells import Cells, Score, unreadable
from bellmark.sources.reader.columns import JSON_MARK
from bellmark.sources.reader.formats.memory import any_time_zone, from_memory
from bellmark.sources.reader.formats.text import from_text
from bellmark.sources.reader.formats.workbook import from_workbook

_DIGITS = "0|[1-9][0-9]{0,17}"


def open_cells(source: Any, score: Score, encoding: str | None, sheet: str | None) -> Cells:
    """The table in `source`: a path, or anything like a data frame."""
    if isinstance(source, Cells):
        return source
    if not isinstance(source, str | os.PathLike):
        return from_memory(source, "the data frame (counting rows from 0)", 0, score)
    path, name = Path(source).expanduser(), os.fspath(source)
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm" | ".xls" | ".xlsb" | ".ods":
                return from_workbook(path, name, score, sheet)
            case ".parquet" | ".pq":
                with path.open("rb") as file, any_time_zone():
                    return from_memory(_from_parquet(file), name, 1, score)
            case ".json" | ".jsonl" | ".ndjson":
                return _from_json(path, name, score, encoding or "utf-8-sig")
            case _:
                return from_text(path, name, score, encoding)
    except OSError as error:
        raise ModelError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (UnicodeError, LookupError, pl.exceptions.PolarsError) as error:
        raise unreadable(name, error) from None


def _from_parquet(file: BinaryIO) -> pl.DataFrame:
    """pandas keeps an index that counts in even steps out of the columns, even if it has a name."""
    table, about = pl.read_parquet(file), pl.read_parquet_metadata(file).get("pandas", "{}")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if isinstance(index := json.loads(about)["index_columns"][0], dict) and index["name"]:
            counts = pl.int_range(index["start"], index["stop"], index["step"]).alias(index["name"])
            return table if index["name"] in table.columns else table.select(counts, pl.all())
    return table


def _numbered(content: Any) -> Any:
    """JSON makes text of the keys of `P[state][action]`, so "0" there is the number again."""
    if not (isinstance(content, dict) and all(re.fullmatch(_DIGITS, key) for key in content)):
        return content
    return {int(key): _numbered(each) for key, each in content.items()}


def _from_json(path: Path, name: str, score: Score, encoding: str) -> Cells:
    text = path.read_text(encoding)
    text = text if JSON_MARK in text else unicodedata.normalize("NFC", text)
    try:
        if path.suffix.lower() == ".json":
            content = _numbered(json.loads(text))
        else:
            content = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise unreadable(name, error) from None
    whole = content if isinstance(content, dict) and "rows" in content else {"rows": content}
    cells = from_memory(whole["rows"], name, 1, score)
    if isinstance(whole.get("objective"), dict):
        cells.settings = whole["objective"]
    return cells
