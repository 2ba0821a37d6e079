"""Files named on the command line: what each holds, and the flags that help to read it."""

import csv
import dataclasses
import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli.flags import Source
from bellmark.cli.messages import flag, in_flags
from bellmark.cli.settings import Call, Flags, label_named, literal

_ANY_SHEET = ("columns", "sheet", "encoding", "decimal", "terminal", "rewards")
_TAKES = {
    "map": ("symbols",),
    "table": _ANY_SHEET,
    "log": (*_ANY_SHEET, "bins", "day_first", "ends", "timing", "reset_rows", "exact_labels"),
}
_SYMBOL = r"([^=,]+|[=,])=([^=,]+)(?:,|$)"
_BINARY = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".parquet", ".pq"}


def is_file(text: str) -> bool:
    """Whether `text` is the path of a data file."""
    try:
        path = Path(text).expanduser()
        return path.exists() and not path.is_dir() and path.suffix != ".py"
    except (OSError, ValueError, RuntimeError):
        return False


def form_of(path: str, source: Source) -> str:
    """`saved`, `map` or `maze`; or `sheet`, for a table or log that has not been told apart."""
    if source.kind is not None:
        return source.kind
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelError(f"{path} is not a plain file. Save its contents to one first.")
    try:
        with file.open("rb") as opened:
            head = opened.read(2**16).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if head.startswith(b"PK") and b"bellmark.json" in head[:64]:
        return "saved"
    if file.suffix.lower() in _BINARY:
        return "sheet"
    if head.startswith(b"%%") and not head.startswith(b"%%MatrixMarket"):
        return "maze"
    from bellmark.sources.grid import looks_like_a_map

    text = head.decode(errors="replace")
    return "map" if source.symbols or looks_like_a_map(text) else "sheet"


def load_saved(text: str | None) -> Any:
    """What is saved in the file called `text`. None if that is not a saved file."""
    if text is None or not is_file(text) or form_of(text, Source()) != "saved":
        return None
    status = (path := Path(text).expanduser()).stat()
    return _load(path, status.st_ino, status.st_mtime_ns)


@functools.lru_cache(2)
def _load(path: Path, *version: int) -> Any:
    """A file named twice gives one object, so a run and its problem still belong together."""
    return bm.load(path)


def holds_policy(text: str) -> bool:
    return hasattr(load_saved(text), "policy")


def read_file(
    path: str, source: Source, settings: dict[str, Any], flags: Flags, expect: str | None
) -> Any:
    form = form_of(path, source)
    if form in ("map", "maze"):
        return read_map(Path(path).expanduser(), form, source, settings, flags)
    flags.finish()
    if form == "saved":
        refuse_reading(source, (), path)
        problem = _problem_in(load_saved(path), path)
        return problem.replace(**settings) if settings else problem
    opened: Any = path
    if form == "sheet":
        opened, form = _table_or_log(path, source, expect)
    refuse_reading(source, _TAKES[form], f"{path}, which is read as a {form}")
    read = bm.from_table if form == "table" else bm.from_log
    return read(opened, **reading(source), **settings)


def read_map(rows: Any, form: str, source: Source, settings: dict[str, Any], flags: Flags) -> Any:
    refuse_reading(source, _TAKES.get(form, ()), f"a {form}")
    build = bm.from_grid if form == "map" else bm.problems.ghost_maze
    arguments = flags.build(Call(form), build, skip=1)
    flags.finish()
    return build(rows, **(arguments | reading(source)), **settings)


def _table_or_log(path: str, source: Source, expect: str | None) -> tuple[Any, str]:
    """What to read, and as which kind. A workbook or JSON is slow to open, so it is opened once."""
    from bellmark.sources.check import kind_of, open_any
    from bellmark.sources.reader.sheet import Reading

    given = reading(source)
    if given.keys() - _TAKES["table"]:
        return path, "log"
    how = Reading(given.get("columns"), given.get("sheet"), given.get("encoding"))
    found = kind_of(cells := open_any(path, how), how)
    return cells, expect or found


def _problem_in(saved: Any, path: str) -> Any:
    for problem in (saved, *(getattr(saved, name, None) for name in ("problem", "mdp", "log"))):
        if isinstance(problem, bm.MDP | bm.Simulator | bm.Log):
            return problem
    raise ModelError(f"{path} holds no problem. Name the problem, and give this file as --policy.")


def read_policy(path: str, saved: Any, problem: Any, source: Source) -> Any:
    """`saved` is what the file holds, or None if it is a table."""
    if saved is None:
        return _policy_table(path, problem, source)
    if not isinstance(policy := getattr(saved, "policy", saved), bm.Policy):
        raise ModelError(f"{path} holds no policy. Save one with solve, learn or recommend.")
    return saved if isinstance(problem, bm.Log) else policy  # advice knows where it changes nothing


def _policy_table(path: str, problem: Any, source: Source) -> Any:
    """The problem's own names for its columns hold in the policy too, where they appear."""
    from bellmark.sources.reader.columns import POLICY, names_present
    from bellmark.sources.reader.loading import open_source
    from bellmark.sources.reader.sheet import Reading

    given = reading(source).get("columns", {})
    given = {role: given[role] for role in ("state", "action") if given.get(role)}
    cells = open_source(path, [POLICY], Reading(given, encoding=source.encoding))
    try:
        return bm.read_policy(cells, problem, columns=names_present(given, cells.headers or []))
    except ModelError as error:  # --column is for the problem's file, so it is no remedy here
        kept = [each for each in error.message.sentences if "--column" not in in_flags(each)]
        if len(kept) == len(error.message.sentences):
            raise
        raise ModelError(*kept, "Name its columns state and action.") from None


def reading(source: Source) -> dict[str, Any]:
    """The readers' keywords that were given."""
    given = dataclasses.asdict(source) | {
        "columns": {
            role.replace("-", "_"): listed_columns(names)
            for role, names in _pairs(source.column, "--column", "state=level,age").items()
        },
        "bins": {
            name: _bins(text) for name, text in _pairs(source.bins, "--bins", "age=5").items()
        },
        "symbols": _symbols(source.symbols),
        "terminal": [label_named(text, ()) if "," in text else text for text in source.terminal],
    }
    names = {name for taken in _TAKES.values() for name in taken}
    return {name: given[name] for name in names if given[name] or given[name] is False}


def refuse_reading(source: Source, taken: Collection[str], what: str) -> None:
    for name in sorted(reading(source).keys() - set(taken)):
        raise ModelError(f"{flag(name)} does not apply to {what}. Leave it out.")


def _pairs(texts: list[str], name: str, example: str) -> dict[str, str]:
    """A name that comes twice collects its values, as if they were listed with commas."""
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise ModelError(f"Cannot read {name} {text}. Write it as in {name} {example}.")
        pairs[key] = f"{pairs[key]},{value}" if key in pairs else value
    return pairs


def _symbols(texts: list[str]) -> dict[Any, Any]:
    """Pairs such as 0=.,1=# or a {mapping}. A symbol may be a space, or any other mark."""
    symbols: dict[Any, Any] = {}
    for text in texts:
        if text.startswith("{") and isinstance(mapping := literal(text), dict):
            symbols |= mapping
        elif re.fullmatch(f"(?:{_SYMBOL})+", text):
            symbols |= {key.strip() or " ": value for key, value in re.findall(_SYMBOL, text)}
        else:
            raise ModelError(f"Cannot read --symbols {text}. Write it as in --symbols '0=.,1=#'.")
    return symbols


def listed_columns(text: str) -> list[str] | None:
    """Quote marks keep a header with a comma whole, as in a CSV file."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))] or None


def _bins(text: str) -> Any:
    """A whole number is a count, and anything else is the edges."""
    value = literal(text)
    return [value] if isinstance(value, float) else value
