"""A result as a person reads it, laid out for no medium in particular."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from bellmark.base.errors import counted
from bellmark.output import words
from bellmark.output.view import View

if TYPE_CHECKING:
    import polars as pl

ROWS = 25
"""How many rows of a table are shown unless more are asked for."""


@dataclass(frozen=True)
class Listing:
    """The first rows of a table that has `total` in all."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    total: int
    prose: bool = False
    """Whether the cells are sentences of our own, which are never cut short."""

    @classmethod
    def of(
        cls, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], prose: bool = False
    ) -> "Listing":
        listed = list(rows)
        return cls(title, header, listed, len(listed), prose)

    @classmethod
    def of_frame(cls, title: str, frame: "pl.DataFrame", most: int) -> "Listing":
        header = [name.replace("_", " ") for name in frame.columns]
        return cls(title, header, frame.head(most).rows(), frame.height)

    @classmethod
    def of_columns(cls, title: str, columns: Mapping[str, Iterable[Any]], total: int) -> "Listing":
        """As many rows as the shortest column has. A column that is all blank is left out."""
        rows = list(zip(*columns.values(), strict=False))
        kept = [at for at in range(len(columns)) if any(words.cell(row[at]) for row in rows)]
        names = list(columns)
        return cls(title, [names[at] for at in kept], [[r[at] for at in kept] for r in rows], total)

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


@dataclass(repr=False)
class Summary:
    """Every string in it is plain text, and may hold a user's labels."""

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    maps: list[View] = field(default_factory=list)
    """Shown side by side, on one colour scale."""
    tables: list[Listing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    working: "list[str] | list[View] | Listing" = field(default_factory=list)
    """The updates or sweeps that `explain` kept."""

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        from bellmark.output.terminal import parts

        return parts(self, options.max_width)

    def __repr__(self) -> str:
        from rich.console import Console

        page = io.StringIO()
        Console(file=page, width=100, color_system=None, force_jupyter=False).print(self)
        return page.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from bellmark.output.markup import fragment

        return fragment(self)
