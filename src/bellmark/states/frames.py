"""Results as Polars frames."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.base.words import encodable
from bellmark.states.labels import Labels, hashable
from bellmark.states.layout import VALUE
from bellmark.states.parts import Part

if TYPE_CHECKING:
    import polars as pl

PREFIXES = {"state": "", "next_state": "next_"}
"""The columns that hold states, and what goes before the names of their parts."""


def frame(**columns: Any) -> "pl.DataFrame":
    """A frame of `columns`. A pair `(labels, positions)` is a column of labels; -1 is null.

    A `state` or `next_state` whose parts have names becomes a column for each part.
    """
    import polars as pl

    def spread(name: str, column: Any) -> dict[str, Any]:
        if not isinstance(column, tuple):
            return {name: column}
        labels, rows = column[0], pl.Series(column[1])
        if name not in PREFIXES or not labels.names:
            return {name: label_series(labels).gather(rows.set(rows < 0, None))}
        headers = [PREFIXES[name] + each for each in part_headers(labels.names, columns)]
        parts = dict(zip(headers, part_series(labels), strict=True))
        whole = {name: label_series(labels)} if labels.plain.any() else {}
        return pl.DataFrame(whole | parts)[rows.set(rows < 0, None)].to_dict()

    return pl.DataFrame({k: v for each in columns.items() for k, v in spread(*each).items()})


def part_headers(names: Sequence[str], others: Iterable[str]) -> list[str]:
    """A part called as one of the `others` is, such as "value", is headed "state_value"."""
    taken = {*others, "state", "stage"}
    return [
        f"state_{name}" if name in taken or name.startswith("next_") else name
        for name in map(encodable, names)
    ]


def part_series(labels: Labels) -> list["pl.Series"]:
    """Each part's values, with null for a blank."""
    import polars as pl

    def series(part: Part, codes: np.ndarray) -> "pl.Series":
        numbers = pl.Series(codes, nan_to_null=True)
        if part.kind == "category":
            return label_series(Labels(part.levels)).gather(numbers.cast(pl.Int64))
        return numbers.cast(pl.Int64 if part.kind == "integer" else pl.Float64)

    return list(map(series, labels.space.parts, labels.matrix.T))


def label_series(labels: Labels) -> "pl.Series":
    """Plain labels keep their type, and tuples of one kind become lists. Others become text."""
    try:
        return _label_series(labels)
    except UnicodeEncodeError:  # Polars holds only UTF-8, which has no lone surrogates
        return _label_series(Labels(encodable(str(each)) for each in labels))


def _label_series(labels: Labels) -> "pl.Series":
    import polars as pl

    items = labels.items
    if isinstance(items, range):
        return pl.Series(np.arange(items.start, items.stop, items.step))
    if isinstance(items, np.ndarray):
        if labels.space.layout == VALUE:
            return part_series(labels)[0]
        if items.dtype.kind in "iu" and labels.space.is_numeric:
            return pl.Series(items.astype(np.int64)).arr.to_list()
        items = tuple(map(hashable, labels))
    nested, kinds = _kinds(items)
    if any(issubclass(kind, np.number | np.bool_ | np.str_) for kind in kinds):
        items = tuple(map(hashable, items))
        nested, kinds = _kinds(items)
    if kinds == {int, float} and not nested and all(abs(each) < 2**53 for each in items):
        return pl.Series(items, dtype=pl.Float64)
    if len(kinds) == 1 and kinds <= {bool, int, float, str}:
        if nested and len(set(map(len, items))) == 1:
            parts = pl.DataFrame(list(zip(*items, strict=True)), orient="col")
            return parts.select(pl.concat_list(pl.all())).to_series()
        return pl.Series(items)
    texts = list(map(str, items))
    distinct = len(set(texts)) == len(texts)  # not so for 1 and "1"
    return pl.Series(texts if distinct else list(map(repr, items)), dtype=pl.String)


def _kinds(items: tuple[Any, ...]) -> tuple[bool, set[type]]:
    """Whether all `items` are tuples, and the types of their parts if so, or else their own."""
    kinds = set(map(type, items))
    if not (kinds and all(issubclass(kind, tuple) for kind in kinds)):
        return False, kinds
    return True, {type(part) for item in items for part in item}
