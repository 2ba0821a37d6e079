"""A result's description, cut to the rows that are to be shown."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import counted
from bellmark.model.result import Description, ResultTable, View, as_result
from bellmark.output.parts import with_parts

ROWS = 25
"""How many rows of a table are shown unless more are asked for."""


@dataclass(frozen=True)
class Excerpt:
    """The first rows of a table that has `total` in all."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    total: int
    prose: bool = False
    """Whether the cells are sentences of our own, which are never cut short."""

    @classmethod
    def of(cls, title: str, table: ResultTable, most: int) -> "Excerpt":
        """A column of remarks that are all blank is left out."""
        first = ResultTable({name: _head(column, most) for name, column in table.items()})
        columns = {}
        for name, column in with_parts(first, lambda states: states.plain.any()).items():
            cells = column.tolist() if isinstance(column, np.ndarray) else column
            if isinstance(column, tuple):
                labels, rows = column
                # Beside the parts stand only the states that have none.
                rows = (
                    np.where(labels.plain[rows], rows, -1)
                    if labels.names and name in ("state", "next_state")
                    else rows
                )
                cells = list(map([*labels, None].__getitem__, rows))
            if not isinstance(column, list) or any(map(words.cell, cells)):
                columns[name.replace("_", " ") if name in table else name] = cells
        return cls(title, list(columns), list(zip(*columns.values(), strict=True)), table.height)

    @property
    def cells(self) -> list[list[str]]:
        return [list(map(words.inert if self.prose else words.cell, row)) for row in self.rows]

    def is_numeric(self, column: int) -> bool:
        entries = (row[column] for row in islice(self.rows, 100) if row[column] is not None)
        return all(map(words.is_number, entries))

    @property
    def left_out(self) -> str:
        """Says how many rows are not shown. Empty if all are."""
        more = self.total - len(self.rows)
        return f"… and {counted(more, 'more row')}" if more else ""


def _head(column: Any, most: int) -> Any:
    if isinstance(column, tuple):
        labels, rows = column[0], column[1][:most]
        shown = np.unique(rows[rows >= 0])
        return labels.subset(shown), np.where(rows < 0, -1, np.searchsorted(shown, rows))
    return column[:most] if isinstance(column, np.ndarray) else list(islice(column, most))


@dataclass(repr=False)
class Summary:
    """It prints as text, in colour through Rich, and as HTML in a notebook."""

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    maps: list[View] = field(default_factory=list)
    """Shown side by side, on one colour scale."""
    tables: list[Excerpt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    working: list[str] | list[View] | Excerpt = field(default_factory=list)

    @classmethod
    def of(cls, said: Description, rows: int) -> "Summary":
        maps, notes, working = [view for view in said.views if view.grid], said.notes, said.working
        tables = [
            Excerpt.of(title, table, rows)
            for title, table in said.tables.items()
            if table.height and (title or not maps)
        ]
        if isinstance(working, ResultTable):
            return cls(
                said.title,
                said.facts,
                maps,
                tables,
                notes,
                Excerpt.of("Sweeps from V = 0", working, rows),
            )
        if maps and len(working) > rows and isinstance(working[0], View):
            notes = [*notes, f"The first {rows} of {len(working)} sweeps are shown."]
            working = working[:rows]
        return cls(said.title, said.facts, maps, tables, notes, working)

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


def summarize(result: Any, rows: int = ROWS) -> Summary:
    """What there is to say of `result`, with at most `rows` rows in each table.

    >>> print(summarize(solve(problems.forest()), rows=5))
    """
    return Summary.of(as_result(result).describe(), rows)
