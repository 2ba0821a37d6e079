"""A source's columns by role, with every fault and its row."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Message, Remedy
from bellmark.model.objective import Settings, states_objective, with_defaults
from bellmark.sources.reader.cells import Cells
from bellmark.sources.reader.columns import (
    JSON_MARK,
    MEASURE,
    Columns,
    FileKind,
    listed_names,
    names_cost,
    part_names,
)
from bellmark.sources.reader.numerals import is_text

NUMBER_ROLES = ("probability", "reward", "start_probability", "propensity", "rate", MEASURE)
"""How the roles of columns of numbers begin."""
_LISTED, _RAISED = 1000, 10


@dataclass(frozen=True)
class Reading:
    """How to read a source, where that cannot be told from the source itself."""

    columns: Columns | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ModelError(f"decimal is '.' or ',', not {self.decimal!r}.")
        if not isinstance(self.columns, Mapping | None):
            raise ModelError(Remedy("Map our names to yours: {columns}.", columns={"state": ...}))


@dataclass
class Findings:
    """What is wrong with a source, and what was done to read it that the user should know."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unlisted: int = 0

    def settle(self) -> None:
        """Raise if there are faults. Otherwise pass on the notes."""
        if self.faults:
            more = len(self.faults[_RAISED:]) + self.unlisted
            rest = [f"There are {more:,} more faults, which `bellmark check` lists."] * (more > 0)
            lines = [*dict.fromkeys(self.faults[:_RAISED]), *rest]
            raise ModelError(*[each for line in lines for each in ("\n", line)][1:])
        for note in self.notes:
            logging.getLogger("bellmark").warning(note)


@dataclass
class Sheet:
    """The rows of a source that are not empty, in the columns that have a role."""

    cells: Cells
    kind: FileKind
    reading: Reading
    headers: list[str]
    roles: dict[str, list[int]]
    data: pl.DataFrame
    findings: Findings
    kept: np.ndarray | None = None
    """Where each row was among the source's rows, if any were left out."""
    untimed: bool = False
    """Whether its steps have no durations, though those would change the answer."""

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def spare(self) -> dict[int, str]:
        """The columns that have no role."""
        used = {at for positions in self.roles.values() for at in positions}
        named = ((at, name) for at, name in enumerate(self.headers) if name not in ("", JSON_MARK))
        return {at: name for at, name in named if at not in used}

    @property
    def state_names(self) -> tuple[str, ...]:
        """As the user's `columns` spells them, if that names them."""
        parts, given = self.roles.get("state", []), (self.reading.columns or {}).get("state")
        spelled = dict(zip(parts, listed_names(given), strict=False))
        return part_names(parts, [spelled.get(at, name) for at, name in enumerate(self.headers)])

    @property
    def costs(self) -> str | None:
        """The role of a column of rewards whose header says that they are costs."""
        roles = filter(self.roles.get, ("reward", "reward_rate"))
        return next((role for role in roles if names_cost(self.header(role))), None)

    def __len__(self) -> int:
        return self.data.height

    def column(self, position: int) -> pl.Series:
        return self.data[str(position)]

    def header(self, role: str) -> str:
        return ", ".join(self.headers[at] for at in self.roles[role])

    def to_frame(self) -> pl.DataFrame:
        """The columns that were loaded, under their own headers."""
        columns: dict[str, pl.Series] = {}
        for at, header in enumerate(self.headers):
            column = self.column(at)
            if is_text(column) and not self.cells.typed:
                column = column.cast(pl.String)
            if header or not is_blank(column).all():
                columns[header if header and header not in columns else f"column_{at + 1}"] = column
        return pl.DataFrame(columns)

    def row_number(self, row: Any) -> Any:
        return self.cells.row_number(row if self.kept is None else self.kept[row])

    def place(self, row: int) -> str:
        return self.cells.place(row if self.kept is None else self.kept[row])

    def fault(
        self, rows: np.ndarray, problem: str | Callable[[int], str], *remedies: Remedy
    ) -> None:
        """Record `problem` for each of `rows`, which are positions or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        for row in rows[:_LISTED].tolist():
            said = problem if isinstance(problem, str) else problem(row)
            self.findings.faults.append(Message(f"In {self.place(row)}, {said}", *remedies))
        self.findings.unlisted += len(rows[_LISTED:])

    def refuse(self, problem: str, *remedies: Remedy) -> None:
        """Record a fault of the whole. It comes first, since its answer may settle the others."""
        self.findings.faults.insert(0, Message(f"In {self.name}, {problem}", *remedies))

    def note(self, text: str, *remedies: Remedy) -> None:
        self.findings.notes.append(Message(f"In {self.name}, {text}", *remedies))

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            self.kept = np.flatnonzero(mask) if self.kept is None else self.kept[mask]
            self.data = self.data.filter(mask)

    def check_costs(self, minimize: bool | None) -> None:
        """Stop a column of costs from being maximised by an oversight."""
        if minimize or not (role := self.costs):
            return
        header = self.header(role)
        if role in (self.reading.columns or {}):
            less = Remedy("Give {minimize} if less is better.", minimize=True)
            self.note(f"{header!r} is maximised.", less)
        else:
            ways = "Give {minimize}, or {columns} if more is better."
            remedy = Remedy(ways, minimize=True, columns={role: header})
            self.refuse(f"the column {header!r} seems to hold costs.", remedy)


def settings_for(cells: Cells, given: Settings) -> Settings:
    """`given`, over any objective that the source itself states."""
    stored = {"measures": None} | cells.settings
    if states_objective(given) and given.get("horizon") is None:
        stored.pop("final_values", None)
    return with_defaults(given, cast(Settings, stored))


def is_blank(column: pl.Series) -> np.ndarray:
    if is_text(column):
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True).to_numpy()
    return column.is_null().to_numpy()
