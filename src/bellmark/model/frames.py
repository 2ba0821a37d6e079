"""Results as Polars frames."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.model.labels import Labels, hashable

if TYPE_CHECKING:
    import polars as pl


def frame(**columns: Any) -> "pl.DataFrame":
    """A frame of `columns`. A pair `(labels, positions)` is a column of labels; -1 is null."""
    import polars as pl

    def series(column: Any) -> Any:
        if not isinstance(column, tuple):
            return column
        labels, positions = column
        rows = pl.Series(positions)
        return label_series(labels).gather(rows.set(rows < 0, None))

    return pl.DataFrame({name: series(column) for name, column in columns.items()})


def label_series(labels: Labels) -> "pl.Series":
    """Plain labels keep their type, and tuples of one kind become lists. Others become text."""
    import polars as pl

    items = labels.items
    if isinstance(items, range):
        return pl.Series(np.arange(items.start, items.stop, items.step))
    if isinstance(items, np.ndarray):
        return pl.Series(items.astype(np.int64)).arr.to_list()
    nested, kinds = _kinds(items)
    if any(issubclass(kind, np.number | np.bool_ | np.str_) for kind in kinds):
        items = tuple(map(hashable, items))
        nested, kinds = _kinds(items)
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
    if kinds != {tuple}:
        return False, kinds
    return True, {type(part) for item in items for part in item}


class Tabular:
    """A result with `to_frame`, which a notebook shows as its summary."""

    def to_frame(self) -> "pl.DataFrame":
        raise NotImplementedError

    def _repr_html_(self) -> str:
        import bellmark  # the code that draws results is loaded only once one is shown

        return bellmark.summarize(self)._repr_html_()
