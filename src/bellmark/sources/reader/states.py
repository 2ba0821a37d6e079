"""The columns of a state: numbers and categories, with blanks, which stay columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.sources.reader.columns import part_names, plain, position_of, with_twins
from bellmark.sources.reader.naming import read_part
from bellmark.sources.reader.numerals import is_text
from bellmark.sources.reader.sheet import Sheet, is_blank
from bellmark.sources.reader.spelling import respelled
from bellmark.sources.reader.values import are_numbers, distinct, numbers, spread
from bellmark.states.bins import cut, with_bins
from bellmark.states.labels import Labels
from bellmark.states.layout import VALUE
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

_LIST = r"^[\[(][-+\d.e,\s]+[,\s][-+\d.e,\s]+[\])]$"

Bins = Mapping[str, int | Sequence[float]]
"""For a column's name, how many bins to make or the edges between them."""


class Column(NamedTuple):
    """One part of the state, down the rows of the state and then those of the next state."""

    name: str
    position: int
    cells: pl.Series
    """Numbers, or else positions among `labels`."""
    labels: Labels | None = None


def read_states(sheet: Sheet, like: StateSpace | None = None) -> tuple[Labels, np.ndarray]:
    """The states, and each row's positions for its state and next state (-1 if empty)."""
    return number_states(sheet, read_columns(sheet, like))


def read_labels(sheet: Sheet, role: str) -> tuple[Labels, np.ndarray]:
    """The labels of `role`, which are tuples if it has several columns, and each row's position."""
    parts = {at: read_part(sheet, (at,)) for at in sheet.roles[role]}
    codes, labels = parts[sheet.roles[role][0]]
    if len(parts) > 1:
        columns = [Column("", at, _with_nulls(codes), each) for at, (codes, each) in parts.items()]
        filled = np.logical_and.reduce([codes >= 0 for codes, _ in parts.values()])
        labels, codes = _distinct_states(columns, filled)
    return Labels(tuple(labels)) if role == "action" and len(parts) > 1 else labels, codes


def read_columns(
    sheet: Sheet, like: StateSpace | None = None, numeric: Collection[int] = ()
) -> list[Column]:
    """The state's parts, of the kinds and spellings of those of `like` if it has as many."""
    sides = [sheet.roles[role] for role in ("state", "next_state") if role in sheet.roles]
    if len(set(map(len, sides))) > 1:
        raise ModelError(
            f"In {sheet.name}, the state is in {sheet.header('state')!r} but the next state is in "
            f"{sheet.header('next_state')!r}.",
            Remedy("In {columns}, give as many for one as for the other.", columns=...),
        )
    groups, names = list(zip(*sides, strict=True)), sheet.state_names
    known: Sequence[Part | None] = [None] * len(groups)
    if like is not None and len(like.parts) == len(groups):
        if set(names) != set(like.names):
            names, known = like.names or names, like.parts
        else:
            known = [like.parts[like.names.index(name)] for name in names] or like.parts
    columns: list[Column] = []
    for positions, name, part in zip(groups, names or [""] * len(groups), known, strict=True):
        sure = positions[0] in numeric or (part and name and part.kind != "category")
        columns += _columns(sheet, positions, name, bool(sure), part)
    return columns


def _columns(
    sheet: Sheet, positions: tuple[int, ...], name: str, numeric: bool, known: Part | None
) -> Iterator[Column]:
    at, cells = positions[0], list(map(sheet.column, positions))
    as_json = any(each in sheet.cells.as_json for each in positions)
    measured = numeric or ((name or sheet.kind.measured) and not (known and known.levels))
    kinds = {each.dtype for each in cells} - {pl.Null()}
    if kinds == {pl.Float32(), pl.Float64()}:  # 0.1 is the same state in either width
        cells = [each.cast(pl.String).cast(pl.Float64) for each in cells]
    joined = _joined(cells) if measured and kinds and all(k.is_numeric() for k in kinds) else None
    if joined is not None and (name or numeric or joined.dtype.is_float()):
        yield Column(name, at, joined)
    elif measured and (lists := _lists(cells, numeric)):
        yield from (Column(name and f"{name}_{n}", at, each) for n, each in enumerate(lists))
    elif numeric or (measured and not as_json and are_numbers(sheet, positions, bool(name))):
        yield Column(name, at, _joined([pl.Series(numbers(sheet, each)[0]) for each in positions]))
    else:
        codes, labels = read_part(sheet, positions)
        if known is not None and known.levels:
            codes, labels = respelled(codes, labels, Labels(known.levels), exact=as_json)
        yield Column(name, at, _with_nulls(codes), labels)


def _with_nulls(codes: np.ndarray) -> pl.Series:
    return pl.Series(codes) if codes.min(initial=0) >= 0 else pl.Series(codes).replace(-1, None)


def _joined(cells: list[pl.Series]) -> pl.Series:
    """Numbers end to end, as integers if all are whole."""
    whole = pl.concat([each.to_frame("") for each in cells], how="vertical_relaxed").to_series()
    if whole.dtype.is_integer():
        return whole
    whole = whole.cast(pl.Float64).fill_nan(None)
    exact = all(((part % 1 == 0) & (part.abs() < 2**53)).all() for part in (whole[:99], whole))
    return whole.cast(pl.Int64) if exact else whole


def _lists(cells: list[pl.Series], numeric: bool) -> list[pl.Series]:
    """Cells that each hold equally many numbers, as that many columns."""
    try:
        if is_text(cells[0]):  # as a list or array is printed
            head = cells[0].drop_nulls().head(200).cast(pl.String)
            real = numeric or head.str.contains(r"\.").any()
            if not (real and len(head) and head.str.contains(_LIST).all()):
                return []
            texts = (each.cast(pl.String).str.extract_all(r"[^\[\](),\s]+") for each in cells)
            cells = [each.cast(pl.List(pl.Float64)) for each in texts]
        lists = [each.arr.to_list() if each.dtype == pl.Array else each for each in cells]
        sizes = {size for each in lists for size in each.list.len().drop_nulls().unique()}
    except pl.exceptions.PolarsError:
        return []
    if len(sizes) != 1 or not all(each.explode().dtype.is_numeric() for each in lists):
        return []
    return [_joined([each.list.get(n) for each in lists]) for n in range(sizes.pop())]


def binned_positions(sheet: Sheet, bins: Bins) -> dict[int, Any]:
    """For each column of the state that `bins` names, how to bin it."""
    if not isinstance(bins, Mapping):
        raise ModelError(Remedy("Give a count or edges for each column: {bins}.", bins={"age": 4}))
    parts = sheet.roles.get("state", [])
    headers = [sheet.headers[at] for at in parts]

    def named(name: str) -> list[int]:
        if plain(name) == "state" and "state" not in map(plain, headers):
            return parts
        return [parts[position_of(name, headers, f"Cannot bin {brief(name)}: the state")]]

    return {at: how for name, how in bins.items() for at in named(str(name))}


def binned(sheet: Sheet, column: Column, bins: Any) -> Column:
    values = column.cells.cast(pl.Float64).replace([-np.inf, np.inf], None).to_numpy()
    codes, names = cut(values, bins, sheet.headers[column.position])
    codes, used = distinct(_with_nulls(codes))
    labels = Labels(names[at] for at in used)
    return column._replace(cells=_with_nulls(codes), labels=labels)


def number_states(sheet: Sheet, columns: list[Column]) -> tuple[Labels, np.ndarray]:
    """`read_states`, from the parts. With none, every row is in the one state `()`."""
    if not columns:
        labels, codes = Labels([()]), np.zeros(len(sheet), np.int32)
    elif columns[0].labels is not None and not columns[0].name and len(columns) == 1:
        labels, codes = columns[0].labels, columns[0].cells.fill_null(-1).to_numpy()
        # Where some states have no parts, an export has whole states beside the parts' columns.
        names = part_names(with_twins(dict(enumerate(sheet.headers))), sheet.headers)
        if names and sheet.cells.as_json and len(labels.space.parts) == len(names):
            labels = labels.named(names)
    else:
        labels, codes = _distinct_states(columns, _stated(sheet, columns))
    if len(codes) == len(sheet):
        absent = np.full(len(sheet), -1, np.int32)
        codes = np.concatenate(
            [codes, absent][:: 1 if "state" in sheet.roles or not columns else -1]
        )
    return with_bins(labels), codes.astype(np.int32, copy=False).reshape(2, -1)


def _stated(sheet: Sheet, columns: list[Column]) -> np.ndarray:
    """Which rows have a state. A part may be blank, unless in a model that looks like a lapse."""
    filled = [each.cells.is_not_null().to_numpy() for each in columns]
    stated = np.logical_or.reduce(filled)
    if "next_state" in sheet.roles and not sheet.kind.measured:
        for each in filled:  # a real state with a blank is also some row's next state
            if not (stated & ~each).reshape(-1, len(sheet)).any(axis=1).all():
                stated = stated & each
    elif columns[0].name and not stated.all() and "action" in sheet.roles:
        stated[: len(sheet)] |= ~is_blank(sheet.column(sheet.roles["action"][0]))
    return stated


def _distinct_states(columns: list[Column], stated: np.ndarray) -> tuple[Labels, np.ndarray]:
    """Split the rows by one column after another, passing over those that split no group."""
    rows = np.flatnonzero(stated)
    group, example = np.zeros(len(rows), np.int32), np.arange(min(len(rows), 1))
    for column in columns:
        if len(example) == len(rows):
            break
        cells = column.cells.rechunk() if stated.all() else column.cells.filter(stated).rechunk()
        if len(example) < len(rows) / 8 or not cells.gather(example[group]).equals(cells):
            rank = distinct(cells.rank("dense") if cells.dtype.is_float() else cells)[0]
            size = int(rank.max()) + 2
            keys, group = number_keys(group.astype(np.int64) * size + rank % size)
            example = np.empty(len(keys), np.int64)
            example[group] = np.arange(len(rows))
    parts, matrix = [], np.empty((len(example), len(columns)))
    for at, column in enumerate(columns):
        part, matrix[:, at] = _encoded(column, column.cells.rechunk().gather(rows[example]))
        parts.append(part)
    codes = np.full(len(stated), -1, np.int32)
    codes[rows] = group
    space = StateSpace((*parts,), VALUE) if len(parts) == 1 else StateSpace.of_parts(parts)
    return Labels(matrix, space), codes


def _encoded(column: Column, cells: pl.Series) -> tuple[Part, np.ndarray]:
    if column.labels is not None:
        part = Part.of(levels := list(column.labels), column.name)
        return part, spread(part.encode(levels), cells.fill_null(-1).to_numpy(), np.nan)
    part = Part.of(cells.drop_nulls(), column.name)
    return part, part.encode(cells if part.levels else cells.cast(pl.Float64))
