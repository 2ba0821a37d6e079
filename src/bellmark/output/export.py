"""Writing results as tables that other programs open, and that Bellmark reads back."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.model.choices import Choices
from bellmark.model.frames import label_series
from bellmark.model.labels import Labels, hashable
from bellmark.model.log import Log
from bellmark.model.mdp import MDP, start_probabilities
from bellmark.model.policy import TablePolicy
from bellmark.planning.solution import Solution
from bellmark.sources.reader.columns import JSON_MARK
from bellmark.sources.reader.formats import to_json
from bellmark.sources.reader.naming import FORMULA, FORMULA_ERRORS, WHOLE, lookalikes
from bellmark.sources.reader.sheet import REMARK
from bellmark.sources.reader.values import distinct

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json")

_STATE_COLUMNS = ("state", "next_state")
_ACTION_COLUMNS = ("action", "advised_action", "usual_action")
_SHEET_ROWS, _CELL_CHARACTERS, _CELL_INTEGER = 2**20, 2**15 - 1, 10**15


def export(thing: Any, path: PathLike) -> None:
    """Write a policy, model, log, data frame or result in the format that `path` ends with.

    The formats are .csv, .tsv, .xlsx, .parquet and .json. `read_policy`, `from_table` and
    `from_log` read them back, labels included, and advice or a solution reads back as its policy.
    Only JSON holds the objective.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ModelError(f"Cannot tell the format of {path}. End it with {', '.join(SUFFIXES)}.")
    table = _table(thing, typed=suffix in (".parquet", ".json"))
    with atomic_write(path) as file:
        if suffix == ".parquet":
            table.write_parquet(file)
        elif suffix == ".json":
            stated = isinstance(thing, MDP | Log)
            objective = f'"objective": {json.dumps(_objective(thing))}, ' if stated else ""
            file.write(f'{{{objective}"rows": {table.write_json()}}}\n'.encode())
        elif suffix == ".xlsx":
            _write_workbook(_flat(table), file)
        else:
            _write_text(_flat(table), file, "," if suffix == ".csv" else "\t")


def _table(thing: Any, typed: bool) -> pl.DataFrame:
    """The rows to write, with labels spelled so that they can be read back."""
    if isinstance(thing, pl.DataFrame):
        return thing
    if not hasattr(thing, "to_frame"):
        raise ModelError(
            f"Cannot export this {type(thing).__name__}. Give a model, a log, a result, a result's "
            "policy or a Polars frame."
        )
    if isinstance(thing, MDP | Log | TablePolicy):
        choices, table = thing.choices, _by_position(thing)
    elif isinstance(getattr(thing, "policy", None), TablePolicy):
        choices = _choices_shown(thing)
        table = _result_by_position(thing, choices)
    else:
        return thing.to_frame()
    if isinstance(thing, MDP | Log) and thing.objective.minimize:
        table = table.rename({"reward": "cost"})  # so that it is not read back as a gain
    marked = []
    for labels, names in ((choices.states, _STATE_COLUMNS), (choices.actions, _ACTION_COLUMNS)):
        spelled, as_json = _spell(labels, typed)
        for name in (name for name in names if name in table.columns):
            table = table.with_columns(spelled.gather(table[name]).alias(name))
            marked += [name] * as_json
    return table.with_columns(pl.lit(" ".join(marked)).alias(JSON_MARK)) if marked else table


def _numbered(choices: Choices) -> Choices:
    states, actions = (Labels(range(len(each))) for each in (choices.states, choices.actions))
    return Choices(states, actions, choices.first_pair, choices.pair_action)


def _choices_shown(result: Any) -> Choices:
    """The labels in a result's table. A policy that it only followed may have others."""
    owners = (getattr(result, name, result) for name in ("estimates", "mdp", "policy"))
    return next(owner.choices for owner in owners if hasattr(owner, "choices"))


def _result_by_position(result: Any, choices: Choices) -> pl.DataFrame:
    """The table of a result that has a policy, with positions for labels."""
    numbered = _numbered(choices)
    if isinstance(result, Solution):
        return replace(result, mdp=replace(result.mdp, choices=numbered)).to_frame()
    if hasattr(result, "verdict"):
        table = replace(result, log=replace(result.log, choices=numbered)).to_frame()
        return _with_practice(table, TablePolicy(numbered, result.policy.table).to_frame())
    table = result.to_frame()
    for labels, names in ((choices.states, _STATE_COLUMNS), (choices.actions, _ACTION_COLUMNS)):
        for name in (name for name in names if name in table.columns):
            codes, values = distinct(table[name])
            shown = Labels(map(hashable, label_series(labels).to_list()))
            found = [shown.position(each) for each in values.to_list()]
            table = table.with_columns(pl.Series(name, found).extend_constant(None, 1)[codes])
    return table


def _with_practice(advice: pl.DataFrame, policy: pl.DataFrame) -> pl.DataFrame:
    """`advice`, with a row for each logged action where practice is kept, to make it a policy."""
    keys = [name for name in ("stage", "state") if name in advice.columns]
    rows = advice.join(policy, keys, maintain_order="left_right")
    at = advice.columns.index("advised_action") + 1
    return rows.with_columns(advised_action="action").select(
        *advice.columns[:at], "probability", *advice.columns[at:]
    )


def _by_position(thing: MDP | Log | TablePolicy) -> pl.DataFrame:
    """`thing.to_frame()` with positions for labels, and the rows and columns that it leaves out."""
    choices, numbered = thing.choices, _numbered(thing.choices)
    if isinstance(thing, Log):
        return replace(thing, choices=numbered).to_frame()
    terminal = np.flatnonzero(choices.counts == 0)
    declared = pl.DataFrame({"state": terminal})
    if isinstance(thing, TablePolicy):
        return pl.concat([TablePolicy(numbered, thing.table).to_frame(), declared], how="diagonal")
    table = replace(thing, choices=numbered).to_frame()
    # A terminal state needs a row of its own where it would otherwise be lost or out of place.
    implied = pl.concat([table["state"], table["next_state"]]).unique(maintain_order=True)
    in_place = _are_integers(choices.states) or implied.is_sorted()
    if len(implied) < len(choices.states) or not in_place or thing.start[terminal].any():
        table = pl.concat([table, declared], how="diagonal").sort("state", maintain_order=True)
    if not np.allclose(thing.start, start_probabilities(choices, None), rtol=1e-12, atol=0):
        table = table.with_columns(start_probability=thing.start[table["state"].to_numpy()])
    return table


def _are_integers(labels: Labels) -> bool:
    if isinstance(labels.items, range | np.ndarray):
        return isinstance(labels.items, range)
    return set(map(type, labels)) <= {int}


def _spell(labels: Labels, typed: bool) -> tuple[pl.Series, bool]:
    """How to write `labels`, and whether that is as JSON, since plain cells would change them."""
    if _are_integers(labels):
        ends = (*labels[:1], *labels[-1:]) if isinstance(labels.items, range) else labels
        if max(map(abs, ends), default=0) < _CELL_INTEGER:
            return label_series(labels).cast(pl.Int64), False
    elif isinstance(labels.items, np.ndarray):
        if typed:
            return label_series(labels), False
        parts = pl.DataFrame(labels.items, orient="row")
        return parts.select(pl.format(f"[{','.join(['{}'] * parts.width)}]", *parts.columns))[
            :, 0
        ], True
    elif all(isinstance(label, str) for label in labels):
        texts = pl.Series(list(labels), dtype=pl.String)
        changed = texts.str.contains(r"^$|^[\s'\"]|\s$|\p{Cc}|^−\d|_x[[:xdigit:]]{4}_")
        changed |= (texts != texts.str.normalize("NFC")) | texts.is_in(FORMULA_ERRORS)
        changed |= (texts.str.contains(WHOLE) | texts.str.contains(REMARK)) & (not typed)
        if not changed.any() and not lookalikes(labels):
            return texts, False
    elif typed and (series := label_series(labels)).dtype != pl.String and not lookalikes(labels):
        return series, False
    texts = pl.Series(list(map(to_json, labels)), dtype=pl.String)
    for text in texts.filter(texts.is_duplicated()).head(1):
        raise ModelError(f"Two labels would both be written as {text}. Give them different names.")
    return texts, True


def _objective(thing: MDP | Log) -> dict[str, Any]:
    objective = asdict(thing.objective)
    if isinstance(thing, MDP):
        objective["max_steps"] = thing.max_steps
        if thing.final_values is not None:
            # Whole numbers are read back in order of size.
            order = np.argsort(list(thing.states)) if _are_integers(thing.states) else slice(None)
            objective["final_values"] = thing.final_values[order].tolist()
    return objective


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
        is_json = JSON_MARK in table.columns and texts.name in table[JSON_MARK][0].split()
        if is_json or not texts.str.contains(f"^{FORMULA}").any():
            return texts
        return texts.str.replace(f"^({FORMULA})", "'${1}")

    texts = [inert(column) for column in table if column.dtype == pl.String]
    headers = inert(pl.Series(table.columns, dtype=pl.String))
    # Spreadsheets in other countries split at other marks, which could start a new cell.
    splittable = any(each.str.contains(f"[,;\t]{FORMULA}").any() for each in [headers, *texts])
    table.with_columns(texts).rename(dict(zip(table.columns, headers, strict=True))).write_csv(
        file, separator=separator, quote_style="non_numeric" if splittable else "necessary"
    )


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, one too few to read every float back."""

    def __format__(self, specification: str) -> str:
        return repr(float(self))


def _write_workbook(table: pl.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    texts = (column for column in table if column.dtype == pl.String)
    too_long = any((column.str.len_chars() > _CELL_CHARACTERS).any() for column in texts)
    if too_long or table.height >= _SHEET_ROWS:
        raise ModelError(
            f"A workbook holds {_SHEET_ROWS - 1:,} rows and {_CELL_CHARACTERS:,} characters a "
            "cell, which is too few for this table. Write it as .csv or .parquet."
        )
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for at, name in enumerate(table.columns):
            sheet.set_column(at, at, max(14, len(name) + 2))
            sheet.write_string(0, at, name, bold)
        for row, cells in enumerate(table.iter_rows(), start=1):
            for at, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, at, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(row, at, _AllDigits(cell) if cell % 1 else cell)
                elif cell is not None:
                    sheet.write_string(row, at, str(cell))
