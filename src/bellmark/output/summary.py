"""A result's description, cut to the rows that are to be shown."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.base.errors import counted, is_number
from bellmark.model.result import Description, ResultTable, as_result
from bellmark.output.parts import with_parts

ROWS, REPORT_ROWS = 25, 500
"""How many rows of a table are shown unless more are asked for."""


class Excerpt(NamedTuple):
    """The first rows of a table, as text."""

    title: str
    header: list[str]
    rows: list[tuple[str, ...]]
    numeric: list[bool]
    left_out: str
    """Says how many rows are not shown. Empty if all are."""

    @classmethod
    def of(cls, title: str, table: ResultTable, most: int) -> "Excerpt":
        """A column of remarks that are all blank is left out."""
        first = ResultTable({name: _head(column, most) for name, column in table.items()})
        header, columns, numeric = [], [], []
        for name, column in with_parts(first, lambda states: states.plain.any()).items():
            cells = _cells(name, column)
            if not isinstance(column, list) or any(map(words.cell, cells)):
                header.append(words.label(name.replace("_", " ") if name in table else name))
                columns.append(map(words.cell, cells))
                numeric.append(all(each is None or is_number(each) for each in cells[:100]))
        more = table.height - first.height
        left_out = f"… and {counted(more, 'more row')}" if more else ""
        return cls(title, header, list(zip(*columns, strict=True)), numeric, left_out)


def _cells(name: str, column: Any) -> list[Any]:
    if not isinstance(column, tuple):
        return column.tolist() if isinstance(column, np.ndarray) else column
    labels, rows = column
    if labels.names and name in ("state", "next_state"):  # the others are shown by their parts
        rows = np.where(labels.plain[rows], rows, -1)
    shown = [words.label(each) if isinstance(each, str) else each for each in labels]
    return list(map([*shown, None].__getitem__, rows))


def _head(column: Any, most: int) -> Any:
    if isinstance(column, tuple):
        labels, rows = column[0], column[1][:most]
        shown = np.unique(rows[rows >= 0])
        return labels.subset(shown), np.where(rows < 0, -1, np.searchsorted(shown, rows))
    return column[:most] if isinstance(column, np.ndarray) else list(islice(column, most))


class Summary:
    """It prints as text, in colour through Rich, and as HTML in a notebook."""

    def __init__(self, said: Description, rows: int = ROWS) -> None:
        self.title, self.facts, self.notes = said.title, said.facts, said.notes
        self.maps = [view for view in said.views if view.grid]
        self.tables = [
            Excerpt.of(title, table, rows)
            for title, table in said.tables.items()
            if table.height and (title or not self.maps)
        ]
        self.working = Summary(_working(said.working, rows), rows) if said.working else None

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        from bellmark.output.terminal.layout import parts

        return parts(self, console, options)

    def __repr__(self) -> str:
        from rich.console import Console

        page = io.StringIO()
        Console(file=page, width=100, color_system=None, force_jupyter=False).print(self)
        return words.printable(page.getvalue().rstrip())

    def _repr_html_(self) -> str:
        from bellmark.output.page.markup import fragment

        return fragment(self)


def _working(steps: Any, rows: int) -> Description:
    if isinstance(steps, ResultTable):
        title = "Sweeps from V = 0" if "sweep" in steps else "Rounds of policy iteration"
        return Description("", tables={title: steps})
    if isinstance(steps[0], str):
        return Description("", notes=steps)
    notes = [f"The first {rows} of {len(steps)} are shown."] * (len(steps) > rows)
    return Description("", notes=notes, views=steps[:rows])


def summarize(result: Any, rows: int = ROWS) -> Summary:
    """What there is to say of `result`, with at most `rows` rows in each table.

    >>> bm.summarize(bm.solve(bm.problems.forest()), rows=5).facts["Objective"]
    'discount 0.9'
    """
    return Summary(as_result(result).describe(), rows)
