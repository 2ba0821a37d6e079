"""What a result says of itself. The terminal, pages, plots and files know no more of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Comparison, Lines, Ranges
from bellmark.base.errors import ModelError
from bellmark.model.choices import Choices
from bellmark.model.grid import Grid
from bellmark.states.frames import frame
from bellmark.states.labels import Labels
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

if TYPE_CHECKING:
    import polars as pl

_MOST_STAGES, _MOST_CELLS = 500, 2_000_000  # in one picture


class ResultTable(dict[str, Any]):
    """Columns by name. A pair `(labels, positions)` is a column of labels, with -1 for none.

    NaN and None are blanks. In a `Description`, any column but the first may be an iterator, of
    which only the rows shown are drawn.
    """

    @property
    def height(self) -> int:
        first: Any = next(iter(self.values()), [])
        return len(first[1] if isinstance(first, tuple) else first)

    def take(self, rows: np.ndarray) -> "ResultTable":
        def taken(column: Any) -> Any:
            return (column[0], column[1][rows]) if isinstance(column, tuple) else column[rows]

        return ResultTable({name: taken(column) for name, column in self.items()})

    def with_bare_states(self, states: np.ndarray) -> "ResultTable":
        """With a row for each of `states` that says nothing else, in the order of the states."""
        import polars as pl

        table = ResultTable()
        for name, column in self.items():
            if isinstance(column, tuple):
                more = states if name == "state" else np.full(len(states), -1)
                table[name] = column[0], np.append(column[1], more)
            else:
                table[name] = pl.Series(column).extend_constant(None, len(states))
        return table.take(np.argsort(table["state"][1], kind="stable"))


def are_integers(labels: Labels) -> bool:
    if isinstance(labels.items, range | np.ndarray):
        return isinstance(labels.items, range)
    return set(map(type, labels)) <= {int}


def labelled(values: Iterable[Any]) -> tuple[Labels, np.ndarray]:
    """`values`, which may repeat or be None, as a column of labels."""
    listed = list(values)
    labels = Labels(dict.fromkeys(each for each in listed if each is not None))
    return labels, np.array([-1 if each is None else labels.find(each) for each in listed], int)


@dataclass(frozen=True, eq=False)
class View:
    """Values and actions at one stage, in the order of `choices.states`."""

    title: str
    problem: Any
    choices: Choices
    values: np.ndarray
    """NaN where nothing is known."""
    pairs: np.ndarray | None = None
    """The likeliest pair of each state, or -1. None where there is no policy to show."""
    q: Callable[[Any, Any], float] | None = None

    @property
    def grid(self) -> Grid | None:
        grid = getattr(self.problem, "grid", None)
        return grid if grid and len(self.values) == len(self.problem.states) else None

    @property
    def measure(self) -> str:
        """What the values are called."""
        objective = self.problem.objective
        return "bias" if objective.average else "cost" if objective.minimize else "value"

    @cached_property
    def actions(self) -> np.ndarray:
        """Each state's action, as a position in `choices.actions`, or -1."""
        if self.pairs is None:
            return np.full(len(self.values), -1)
        return self.choices.actions_of(self.pairs)

    def tabulate(self, to_read: bool = False) -> ResultTable:
        """`state, [action,] value`. To be read, the values have their own name and no rounding."""
        table = ResultTable(state=(self.choices.states, np.arange(len(self.values))))
        if self.pairs is not None:
            table["action"] = self.choices.actions, self.actions
        if to_read:
            return ResultTable(table | {self.measure: words.tidied(self.values, self.values)})
        return ResultTable(table, value=self.values)


@dataclass(frozen=True)
class Decisions:
    """A chart of the actions in `view` and of where they lead, as far as its size allows."""

    view: View


Chart = View | Decisions | Lines | Comparison | Ranges


@dataclass
class Description:
    """A result as a person reads it. Every string is plain text, and may hold a user's labels."""

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, ResultTable] = field(default_factory=dict)
    """By their titles. The main one has none."""
    notes: list[str] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    """On a map, these stand side by side in place of the main table."""
    working: list[str] | list[View] | ResultTable = field(default_factory=list)
    """The updates or sweeps that `explain` kept."""


class Result:
    """Anything that can be shown or written. A class overrides what it has to say."""

    def tabulate(self) -> ResultTable:
        """Its rows, which have no columns if it has none."""
        return ResultTable()

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        """Its rows in the form that is read back, and any settings to give along with them."""
        return self.tabulate(), {}

    def fields(self) -> dict[str, Any]:
        """Its data under its own names: numbers, labels, arrays, dataclasses, tables, results."""
        table = self.tabulate()
        return {"description": repr(self)} | ({"rows": table} if table else {})

    def describe(self) -> Description:
        return Description(repr(self), tables={"": self.tabulate()})

    def charts(self) -> Sequence[Chart]:
        """What is worth drawing. The views among them share one scale."""
        return []

    def view(self, stage: int = 0) -> View:
        raise ModelError(
            f"There are no values by state in {self!r}. Give the result of solve, of learn, or "
            "of evaluate on a model."
        )

    def view_at(self, choose: Callable[[Labels], Labels], stage: int = 0) -> View:
        """`view` or, with no list of states, that of those chosen in the light of some it meets."""
        return self.view(stage)

    def across_stages(self) -> View:
        """One view of all stages, or of an even spread of many, whose first part is the stage."""
        first = self.view()
        states, horizon = first.choices.states, first.problem.objective.horizon
        if horizon is None:
            raise ModelError("Only a problem with a horizon has stages. Name a part of the state.")
        most = np.clip(_MOST_CELLS // len(states), 2, _MOST_STAGES)
        views = {stage: self.view(stage) for stage in range(0, horizon, -(-horizon // most))}
        values = np.concatenate([view.values for view in views.values()])
        shown = np.flatnonzero(np.tile(~states.plain, len(views)) & ~np.isnan(values))
        stage, state = np.divmod(shown, len(states))
        parts = states.space.parts
        named = (replace(p, name=n) for p, n in zip(parts, states.space.titles, strict=True))
        space = StateSpace.of_parts([Part.of(list(views), "stage"), *named])
        labels = Labels(np.column_stack([np.take(list(views), stage), states.matrix[state]]), space)
        actions = np.concatenate([view.actions for view in views.values()])[shown]
        acting = np.flatnonzero(actions >= 0)
        choices = Choices.of(labels, first.choices.actions, acting, actions[acting])
        pairs = None if first.pairs is None else np.where(actions < 0, -1, choices.first_pair[:-1])
        return View(first.title, first.problem, choices, values[shown], pairs)

    def history(self) -> list[Callable[[], View]]:
        """How `view` came to be, from the earliest. Each is made only if it is to be shown."""
        return []

    def over_time(self, measure: str | None = None, along: str | None = None) -> Lines:
        """A measure against `"steps"` or `"episodes"`."""
        raise ModelError("curves draws a study, a run, or a mapping from names to runs.")

    def to_frame(self) -> "pl.DataFrame":
        """Its rows as a Polars frame."""
        if not (table := self.tabulate()):
            raise ModelError(f"{self!r} has no rows. Only listed states make a table.")
        return frame(**table).fill_nan(None)

    def _named(self, names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names.split()}

    def _repr_html_(self) -> str:
        import bellmark  # the code that draws results is loaded only once one is shown

        return bellmark.summarize(self)._repr_html_()


class Working(tuple[Any, ...], Result):
    """Dataclasses of the class `item`, whose fields are the columns. A label's type is `Any`."""

    item: ClassVar[Any]

    def tabulate(self) -> ResultTable:
        table = ResultTable()
        for part in fields(self.item):
            column = [getattr(each, part.name) for each in self]
            if not self or any(each is not None and each != "" for each in column):
                table[part.name] = labelled(column) if part.type is Any else column
        return table

    def describe(self) -> Description:
        return Description("Working", notes=repr(self).splitlines())

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No working was kept. Give explain=True."


def as_result(thing: Any) -> Result:
    if not isinstance(thing, Result):
        raise ModelError(
            f"There are no values or rows in this {type(thing).__name__}. Give a model, a log, a "
            "result or its policy."
        )
    return thing
