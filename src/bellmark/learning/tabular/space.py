"""A problem seen as a table: every state, at every stage, has cells of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_number
from bellmark.learning.agent import Agent
from bellmark.learning.credit import Traces, table_traces
from bellmark.learning.estimates import TableEstimates
from bellmark.learning.exploration.following import Bystander, Follower
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Rule, World
from bellmark.learning.space import Space
from bellmark.learning.step_size import self_tuning
from bellmark.learning.tabular.idling import Idling, value_idle_pairs
from bellmark.learning.tabular.table import StateTable, Table, fill_states, new_table
from bellmark.learning.worlds.host import Host
from bellmark.learning.worlds.log import LogHost
from bellmark.learning.worlds.model import model_host
from bellmark.learning.worlds.python import PythonHost
from bellmark.learning.worlds.staged import StagedWorld, pair_shift, staged_first_pair, staged_pairs
from bellmark.model.choices import freeze
from bellmark.model.log import Log
from bellmark.model.mdp import MDP, per_state
from bellmark.model.objective import Objective

MAX_CELLS = 200_000_000
Initial = float | Mapping[Any, float] | None


class TableSpace(Space):
    """`tuned` says that the default step size is in use, with the tables that it needs."""

    def __init__(
        self, problem: Problem, job: Job, per_state: bool, initial: Initial, tuned: bool = False
    ) -> None:
        super().__init__(problem, job, per_state)
        self.host, self.initial, self.tuned = _host(problem, job), initial, tuned
        self.idling: Idling | None = None
        self.stages = self.objective.horizon or 1
        self._lay_out()
        if self.stages > 1 or isinstance(initial, Mapping):
            self.host.on_new_state = self._admit

    def _lay_out(self) -> None:
        self.pair_room = self.host.pair_room * self.stages
        self.state_room = (len(self.host.first_pair) - 1) * self.stages
        self.size = self.state_room if self.per_state else self.pair_room
        if max(self.pair_room, self.state_room) > MAX_CELLS:
            raise ModelError(
                f"The table would have {self.pair_room:,} cells, and the limit is {MAX_CELLS:,}. "
                "Shorten the horizon, use a discount, or learn with features=."
            )
        first = self.host.first_pair
        self.first_pair = (
            first if self.stages == 1 else staged_first_pair(first, self.stages)
        ).view()
        freeze(self.first_pair)  # so that all worlds share the compiled tables
        self._learned_tables: list[Table] = []

    def _admit(self, number: int, state: Any) -> None:
        """Set up the cells of a state that a simulator has just shown."""
        states = slice(number * self.stages, (number + 1) * self.stages)
        if self.stages > 1:
            first = staged_first_pair(self.host.first_pair[number : number + 2], self.stages)
            self.first_pair.base[states.start : states.stop + 1] = first  # type: ignore[index]
        if isinstance(self.initial, Mapping) and state in self.initial:
            value = self.objective.sign * check_number("initial", self.initial[state])
            for table in self._learned_tables:
                fill_states(table, states, np.full(self.stages, value))

    def world(self) -> World:
        host, horizon = self.host, self.objective.horizon
        if horizon is None:
            return host.world
        final = host.final_values.copy() if isinstance(self.problem, MDP) else host.final_values
        return StagedWorld(host.world, host.first_pair, final, horizon, self.objective.sign)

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
        if isinstance(initial, Mapping) and not isinstance(self.host, PythonHost):
            if isinstance(self.problem, Log):  # a log need not show every state
                initial = {s: v for s, v in initial.items() if s in self.problem.states} or initial
            values = sign * per_state(self.host.choices().states, initial, "initial")
            fill_states(table, slice(0, self.state_room), np.repeat(values, self.stages))
        self._learned_tables.append(table)
        return table

    def traces(self, fade: float) -> Traces:
        return table_traces(fade, self.objective.discount, self.size)

    def default_step_size(self) -> Any:
        endless = not (self.host.can_end or self.objective.horizon)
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

    def follower(self) -> Any | None:
        if self.host.dictates:
            return Bystander()
        if self.job.policy is None:
            return None
        choices = self.host.choices()
        if self.job.policy.stages not in (1, self.stages):
            raise ModelError("The policy has a rule for each stage. Give the problem its horizon.")
        weights = np.empty(self.pair_room)
        weights[staged_pairs(choices, self.stages)] = self.job.policy.weights_on(choices)
        return Follower(weights)

    def by_stage(self, stored: np.ndarray) -> np.ndarray:
        """The part of `stored` that is in use, with a row for each stage."""
        choices = self.host.choices()
        if self.per_state:
            return stored[: len(choices.states) * self.stages].reshape(-1, self.stages).T
        if self.stages == 1:
            return stored[None, : choices.pair_count]
        return stored[staged_pairs(choices, self.stages)]

    def estimates(self, agent: Agent) -> TableEstimates:
        table: Any = agent.values
        cells = (table.inner if self.per_state else table).cells
        values, visits = cells["value"] + agent.step_size.level(), cells["visits"].copy()
        if self.idling is not None:
            value_idle_pairs(self.idling, self.host.choices(), values, visits)
        return self.estimates_of(values, visits)

    def estimates_of(self, values: np.ndarray, visits: np.ndarray) -> TableEstimates:
        """Estimates that take over two new arrays in the table's layout."""
        choices, sign, table = self.host.choices(), self.objective.sign, self.by_stage(values)
        if not np.isfinite(table.sum()):
            raise ModelError("The values overflowed. Scale the rewards down.")
        if sign < 0:
            table = 0.0 - table
        if self.per_state and not isinstance(self.problem, Log):
            table = np.where(choices.counts > 0, table, 0.0)
        followed = self.followed if self.per_state else None
        return TableEstimates(
            choices,
            table,
            self.by_stage(visits),
            sign,
            self.per_state,
            followed,
            self.host.fallback,
        )

    def labels(self, state: int, pair: int) -> tuple[Any, Any, int | None]:
        place, stage = divmod(state, self.stages)
        pair -= pair_shift(self.host.first_pair, self.stages, place, stage)
        return *self.host.labels(place, pair), stage if self.objective.horizon else None

    def make_room(self) -> bool:
        grew = self.host.make_room()
        if grew:
            self._lay_out()
        return grew

    def snapshot(self) -> dict[str, Any]:
        return self.host.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        admit, self.host.on_new_state = self.host.on_new_state, None
        self.host.restore(snapshot)
        self.host.on_new_state = admit
        self._lay_out()


def _host(problem: Problem, job: Job) -> Host:
    if isinstance(problem, MDP):
        return model_host(problem)
    if isinstance(problem, Log):
        return LogHost(problem)
    if problem.continuous:
        raise ModelError(
            f"The states of {problem.name} are continuous, so no table can list them. Give the "
            "learner features=, such as bm.features.Tiles(), or use bm.PQN()."
        )
    return PythonHost(problem, job.seed, job.policy)


def needs_table(space: Space, user: object) -> TableSpace:
    """`space`, for a learner or strategy that works only on tables."""
    if not isinstance(space, TableSpace):
        raise ModelError(f"{user!r} counts visits, so it needs a table. Leave out features=.")
    return space
