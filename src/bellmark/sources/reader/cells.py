"""A source's cells before they are given meaning, and where among them the table starts."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import dropwhile
from operator import not_
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy, Setting

Score = Callable[[list[str]], int]
"""How many of the wanted columns a row would name if it were the header."""

OVERFLOW = "overflow"
"""The column that catches cells beyond the end of the header."""

HEAD_ROWS = 60
_NUMERIC = re.compile(r"[-+−($€£ ]*[\d.,][\d.,/ e+-]*[%)]?|none|nan|na", re.IGNORECASE)


@dataclass
class Cells:
    """A table's cells, in columns named "0", "1" and so on, before they are given meaning."""

    name: str
    headers: list[str] | None
    body: pl.LazyFrame
    first_row: int
    """What the user's own program would call the first row of `body`."""
    typed: bool = False
    """Whether the source tells the text "7" from the number 7."""
    separator: str | None = None
    as_json: set[int] = field(default_factory=set)
    """The columns whose values, being of mixed types, are held as JSON."""
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    spoilt: dict[tuple[int, str], list[int]] = field(default_factory=dict)
    """For a column and what is wrong with some of its cells, the numbers of their rows."""
    unsure_blanks: bool = False
    """Whether a cell that seems empty may be merged with another, or be a failed formula."""
    rivals: dict[str, list[str]] = field(default_factory=dict)
    """The headers of a workbook's other tables."""
    origins: np.ndarray | None = None
    """Where a matrix was spread into rows, the number of the row that each came from."""
    pages: list[tuple[int, str]] = field(default_factory=list)
    """Where several sheets were joined, each one's first row in `body`, and its name."""
    rewards: "Cells | None" = None
    """The sheet that has the rewards of those."""

    def row_number(self, row: Any) -> Any:
        return self.first_row + row if self.origins is None else self.origins[row]

    def place(self, row: int) -> str:
        name = next((name for first, name in reversed(self.pages) if first <= row), self.name)
        return f"{name}, row {self.row_number(row)}"

    @classmethod
    def under(
        cls, name: str, top: list[list[str]], score: Score, rest: Callable[[int], pl.LazyFrame]
    ) -> "Cells":
        """The table whose first rows are among `top`. `rest` gives the rows from any one on."""
        _, first, headed = find_header(top, score)
        headers = [cell.strip() for cell in top[first]] if headed else None
        cells = cls(name, headers, rest(first + headed), first + headed + 1)
        if any(map(_span, top[:first])):
            note = f"the table starts on row {first + 1}. The text above it is left out."
            cells.notes.append(f"In {name}, {note}")
        return cells


def unreadable(name: str, error: Exception) -> ModelError:
    reason = str(error).partition("\n")[0]
    if isinstance(error, UnicodeError | LookupError) or "utf-8" in reason.lower():
        return ModelError(
            f"Cannot read {name} as text ({reason}).",
            Remedy(
                "Save it as UTF-8, or name its encoding, as in {} or {}.",
                *(Setting("encoding", each) for each in ("cp1252", "utf-16")),
            ),
        )
    return ModelError(f"Cannot read {name} ({reason}). Check its format, and save it again.")


def find_header(rows: list[list[str]], score: Score) -> tuple[int, int, bool]:
    """The score of the table's first row, its position, and whether it is a header."""
    numeric = [any(_NUMERIC.fullmatch(cell.strip()) for cell in row) for row in rows]
    scores = [score(row) for row in rows]
    # Labels in the data may happen to be column names, but they stand beside numbers.
    scores = [each if each >= (4 if numeric[at] else 2) else 0 for at, each in enumerate(scores)]
    if any(scores):
        return max(scores), scores.index(max(scores)), True
    spans = [_span(row) for row in rows]
    usual, _ = max(
        Counter(filter(None, spans)).items(), key=lambda each: each[::-1], default=(0, 0)
    )
    first = next((at for at, span in enumerate(spans) if span >= max(usual - 1, 2)), 0)
    return 0, first, bool(rows) and not numeric[first]


def _span(row: list[str]) -> int:
    filled = [at for at, cell in enumerate(row) if cell.strip()]
    return filled[-1] - filled[0] + 1 if filled else 0


def top_rows(cells: pl.DataFrame) -> list[list[str]]:
    """The first rows, each as far as its last cell that is not empty."""
    rows = cells.head(HEAD_ROWS).fill_null("").rows()
    return [list(dropwhile(not_, reversed(row)))[::-1] for row in rows]
