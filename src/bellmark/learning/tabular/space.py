"""A problem seen as a table: every state, at every stage, has cells of its own."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.base.arrays import freeze
from bellmark.base.errors import ModelError, check_number
from bellmark.base.messages import Remedy
from bellmark.learning.agent import Agent
from bellmark.learning.credit import Traces, table_traces
from bellmark.learning.estimates import TableEstimates
from bellmark.learning.learner import Job, Problem
from bellmark.learning.space import Space
from bellmark.learning.step_size import self_tuning
from bellmark.learning.tabular.counted_model import planned
from bellmark.learning.tabular.counts import new_counts
from bellmark.learning.tabular.free_loops import (
    LoopWatch,
    may_have_free_loop,
    shows_free_loop,
    with_ties_broken,
)
from bellmark.learning.tabular.growing import GrowingLayout
from bellmark.learning.tabular.listed import ListedLayout
from bellmark.learning.tabular.table import (
    StateTable,
    ValueTable,
    copy_cells,
    fill_states,
    new_table,
)
from bellmark.model.per_state import per_state
from bellmark.states.labels import as_label

MAX_CELLS = 200_000_000
Initial = float | Mapping[Any, float] | None


class TableSpace(Space):
    """`tuned` says that the default step size is in use, with the tables that it needs."""

    def __init__(
        self, problem: Problem, job: Job, per_state: bool, initial: Initial, tuned: bool = False
    ) -> None:
        super().__init__(problem, job, per_state, generalising=False)
        self.initial, self.tuned, self.stages = initial, tuned, self.objective.horizon or 1
        self._watch: LoopWatch | None = None
        self.layout: Any
        if self.adapter.choices is None:
            admit = self._admit if isinstance(initial, Mapping) or self.adapter.masked else None
            self.layout, self.numbers_per_state = GrowingLayout(self.adapter, per_state, admit), 0
        else:
            self.layout, self.numbers_per_state = ListedLayout(self.adapter, per_state), self.stages
        self._lay_out()

    def _lay_out(self) -> None:
        self.pair_room, self.state_room = self.layout.pair_room, self.layout.state_room
        self.size = self.state_room if self.per_state else self.pair_room
        if max(self.pair_room, self.state_room) > MAX_CELLS:
            raise ModelError(
                f"The table would have {self.pair_room:,} cells, and the limit is {MAX_CELLS:,}.",
                Remedy("Shorten the horizon, use a discount, or give {features}.", features=...),
            )
        self.first_pair = self.layout.first_pair
        self._learned_tables: list[ValueTable] = []

    def _admit(self) -> None:
        """Set up the cells of the state that a simulator has just shown."""
        adapter, state = self.adapter, len(self.layout.numbering.known) - 1
        if isinstance(self.initial, Mapping):
            given = check_number("initial", self.initial.get(as_label(adapter.label(0)), 0))
            for table in self._learned_tables:
                fill_states(table, slice(state, state + 1), np.array([self.objective.sign * given]))
        if adapter.masked:
            cells, precedents = self.layout.precedents()
            for table in self._learned_tables if cells else ():
                copy_cells(table, state, cells, precedents)

    def environment(self) -> Any:
        return self.layout.around(self.limited())

    def table(self, value: float) -> ValueTable:
        """A table for the learner's own use, with `value` for every pair."""
        return new_table(self.first_pair, self.pair_room, value)

    def values(self) -> Any:
        table = self.learned_table()
        return StateTable(self.first_pair, table) if self.per_state else table

    def learned_table(self, part: int = 0) -> ValueTable:
        """A table that starts from the user's `initial` values."""
        initial, sign = self.initial, self.objective.sign
        value = 0.0 if isinstance(initial, Mapping | None) else check_number("initial", initial)
        layout = np.arange(self.size + 1) if self.per_state else self.first_pair
        freeze(layout)
        table = new_table(layout, self.size, sign * value, self.tuned, part)
        if isinstance(initial, Mapping) and (choices := self.adapter.choices):
            if self.adapter.dictates:  # a log need not show every state
                initial = {s: v for s, v in initial.items() if s in choices.states} or initial
            values = sign * per_state(choices.states, initial, "initial")
            fill_states(table, slice(0, self.state_room), np.repeat(values, self.stages))
        self._learned_tables.append(table)
        return table

    def traces(self, fade: float) -> Traces:
        return table_traces(fade, self.objective.step_discount, self.size)

    def default_step_size(self) -> Any:
        endless = not (self.adapter.can_end or self.objective.horizon)
        levelled = endless and self.objective.discount < 1 and self.initial is None
        return self_tuning(levelled, timed=self.objective.duration is not None)

    def watch(self) -> Any:
        total = self.objective.is_total
        if self.per_state or not total or not may_have_free_loop(self.adapter):
            return super().watch()
        self._watch = LoopWatch(new_counts(self))
        return self._watch

    def estimates(self, agent: Agent, optimal: bool = False) -> TableEstimates:
        table: Any = agent.values
        cells = (table.inner if self.per_state else table).cells
        values, visits = cells["value"] + agent.step_size.level(), cells["visits"].copy()
        if self._watch is not None:
            counts = self._watch.counts
            tried = np.flatnonzero(counts.trials["count"])
            covering = 2 * counts.trials["count"].sum() > agent.clock["steps"][0]
            if covering and shows_free_loop(counts):
                plan, state = planned(self, counts), counts.trials["state"][tried]
                if optimal:
                    visits[counts.trials["count"] == 0], values[tried] = 0, plan.values
                else:
                    values[tried] = with_ties_broken(values[tried], state, plan.chosen)
        return self.estimates_of(values, visits)

    def estimates_of(self, values: np.ndarray, visits: np.ndarray) -> TableEstimates:
        """Estimates that take over two new arrays in the table's layout."""
        choices, table, visits = self.layout.gathered(values, visits)
        if not math.isfinite(np.add.reduce(table, None)):
            raise ModelError("The values overflowed. Scale the rewards down.")
        if (sign := self.objective.sign) < 0:
            table = 0.0 - table
        if self.per_state and not self.adapter.dictates:
            table = np.where(choices.counts > 0, table, 0.0)
        followed, partial = self.followed if self.per_state else None, not self.adapter.choices
        parts = choices, table, visits, sign, self.per_state, followed, partial
        return TableEstimates(*parts, from_scratch=self.initial is None)

    def labels(self, state: int, pair: int) -> tuple[Any, Any, int | None]:
        *labels, stage = self.layout.labels(state, pair)
        return *labels, stage if self.objective.horizon else None  # type: ignore[return-value]

    def make_room(self) -> None:
        super().make_room()
        self.layout.make_room()
        self._lay_out()

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"layout": self.layout.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        whole = super().restore(snapshot)
        self.layout.restore(snapshot["layout"])
        self._lay_out()
        return whole


def needs_table(space: Space, user: object) -> TableSpace:
    """`space`, for a learner or strategy that works only on tables."""
    if not isinstance(space, TableSpace):
        raise ModelError(
            f"{user!r} counts visits, so it needs a table.",
            Remedy("Leave out {features}.", features=...),
        )
    return space
