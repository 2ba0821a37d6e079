"""A problem seen as a table: every state, at every stage, has cells of its own."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from bellmark.base.errors import ModelError, check_number
from bellmark.base.messages import Remedy
from bellmark.learning.agent import Agent
from bellmark.learning.credit import Traces, table_traces
from bellmark.learning.estimates import TableEstimates
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Rule
from bellmark.learning.space import Space
from bellmark.learning.step_size import self_tuning
from bellmark.learning.tabular.idling import Idling, value_idle_pairs
from bellmark.learning.tabular.layout import GrowingLayout, ListedLayout
from bellmark.learning.tabular.table import StateTable, Table, fill_states, new_table
from bellmark.model.choices import freeze
from bellmark.model.labels import as_label
from bellmark.model.mdp import per_state
from bellmark.model.objective import Objective

MAX_CELLS = 200_000_000
Initial = float | Mapping[Any, float] | None


class TableSpace(Space):
    """`tuned` says that the default step size is in use, with the tables that it needs."""

    def __init__(
        self, problem: Problem, job: Job, per_state: bool, initial: Initial, tuned: bool = False
    ) -> None:
        super().__init__(problem, job, per_state, generalising=False)
        self.initial, self.tuned, self.stages = initial, tuned, self.objective.horizon or 1
        self.idling: Idling | None = None
        self.layout: Any
        if self.adapter.choices is None:
            admit = self._admit if isinstance(initial, Mapping) else None
            self.layout, self.numbers_per_state = GrowingLayout(self.adapter, admit), 0
        else:
            self.layout, self.numbers_per_state = ListedLayout(self.adapter), self.stages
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
        self._learned_tables: list[Table] = []

    def _admit(self) -> None:
        """Give its initial value to the state that a simulator has just shown."""
        given = cast(Mapping[Any, float], self.initial).get(as_label(self.adapter.label(0)), 0)
        value, count = check_number("initial", given), len(self.layout.numbering.known)
        for table in self._learned_tables:
            fill_states(table, slice(count - 1, count), np.array([self.objective.sign * value]))

    def environment(self) -> Any:
        return self.layout.around(self.limited())

    def table(self, value: float) -> Table:
        """A table for the learner's own use, with `value` for every pair."""
        return new_table(self.first_pair, self.pair_room, value)

    def values(self) -> Any:
        table = self.learned_table()
        return StateTable(self.first_pair, table) if self.per_state else table

    def learned_table(self, part: int = 0) -> Table:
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
        return table_traces(fade, self.objective.discount, self.size)

    def default_step_size(self) -> Any:
        endless = not (self.adapter.can_end or self.objective.horizon)
        return self_tuning(
            levelled=endless and self.objective.discount < 1 and self.initial is None
        )

    def guarded(self, rule: Rule) -> Rule:
        objective = self.objective
        if (
            self.tuned
            and not self.per_state
            and objective == Objective(1.0, minimize=objective.minimize)
        ):
            rule = self.idling = Idling(rule, np.zeros(self.pair_room, np.bool_))
        return rule

    def estimates(self, agent: Agent) -> TableEstimates:
        table: Any = agent.values
        cells = (table.inner if self.per_state else table).cells
        values, visits = cells["value"] + agent.step_size.level(), cells["visits"].copy()
        if self.idling is not None:
            value_idle_pairs(self.idling, self.first_pair, values, visits)
        return self.estimates_of(values, visits)

    def estimates_of(self, values: np.ndarray, visits: np.ndarray) -> TableEstimates:
        """Estimates that take over two new arrays in the table's layout."""
        choices, table, visits = self.layout.gathered(values, visits, self.per_state)
        if not np.isfinite(table.sum()):
            raise ModelError("The values overflowed. Scale the rewards down.")
        if (sign := self.objective.sign) < 0:
            table = 0.0 - table
        if self.per_state and not self.adapter.dictates:
            table = np.where(choices.counts > 0, table, 0.0)
        followed, partial = self.followed if self.per_state else None, not self.adapter.choices
        return TableEstimates(choices, table, visits, sign, self.per_state, followed, partial)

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
