"""The best policy, what it is worth, and how sure that is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import finite_size
from bellmark.base.errors import check_count
from bellmark.model.digest import UNIT
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Chart, Decisions, Description, Result, ResultTable, View
from bellmark.model.terms.measures import measure_facts
from bellmark.planning.explain import Sweep, sweeps, working
from bellmark.planning.induced_chain import exact_measures, from_start
from bellmark.planning.table import ModelTable, step_table, table_of, tables_of
from bellmark.planning.timing import pair_times
from bellmark.states.labels import Labels

_MOST_REPLAYED = 10_000  # states
_BIAS_TIE = 1e-11  # relative; the bound is on the gain, so it says nothing of ties in the bias


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """The optimal values, and those that `policy` earns, are within `error_bound` of `values`.

    Under `average` that holds for `gains`, and `values` is the policy's bias. With a horizon,
    `values` is for stage 0, and `stage_values` has a row for each stage and one for the end.
    """

    mdp: MDP
    policy: TablePolicy
    values: np.ndarray
    error_bound: float
    method: str
    """What was done, in words."""
    gains: np.ndarray | None = None
    stage_values: np.ndarray | None = None
    trace: tuple[Sweep, ...] = ()
    """With `explain`, the sweeps of value iteration from V = 0."""

    @property
    def gain(self) -> float | None:
        """Under `average`, the reward per step, or per unit of time, from the start."""
        return None if self.gains is None else self.start_value

    @property
    def start_value(self) -> float:
        """What the objective is worth from the start: under `average`, the gain."""
        return from_start(self.mdp, self.values if self.gains is None else self.gains)

    @cached_property
    def measures(self) -> dict[str, float]:
        """Each measure under the policy, from the start: summed or averaged as the reward is."""
        return exact_measures(self.mdp, self.policy)

    def value(self, state: Any, stage: int = 0) -> float:
        values = at_stage(self.values, self.stage_values, stage)
        return float(values[self.mdp.states.position(state)])

    def action(self, state: Any, stage: int = 0) -> Any:
        """The action to take, or None in a terminal state."""
        return self.policy.action(state, self._deciding(stage))

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        """What it is worth to take `action` now, and follow the policy afterward."""
        whole = self.mdp.unpruned
        if whole and action in whole.actions(state) and action not in self.mdp.actions(state):
            return self.mdp.objective.worst
        pair = self.mdp.choices.pair(state, action, self._deciding(stage))
        return self._q(pair, self.mdp.states.position(state), stage)

    @cached_property
    def q_values(self) -> np.ndarray:
        """`q` at stage 0 for every pair of `mdp.choices`."""
        return self._q_of_pairs(0)

    @property
    def stage_q_values(self) -> np.ndarray:
        """`q_values`, with a row for each stage or one for all."""
        stages, table_at = range(self.mdp.objective.horizon or 1), tables_of(self.mdp)
        return np.array([self._q_of_pairs(stage, table_at(stage)) for stage in stages])

    def q_array(self, stage: int = 0) -> np.ndarray:
        """`q` as states × `policy.all_actions`. It is -inf (+inf as a cost) where unavailable."""
        return self.mdp.choices.by_action(self._q_of_pairs(stage), self.mdp.objective.worst)

    def _q_of_pairs(self, stage: int, table: ModelTable | None = None) -> np.ndarray:
        mdp, sign, after = self._model(stage), self.mdp.objective.sign, self._after(stage)
        if self.gains is None:
            return sign * (table or table_of(mdp)).backup(np.append(sign * after, 0.0)) + 0.0
        q = sign * step_table(mdp).backup(np.append(sign * after, 0.0)) + 0.0
        return q - self.gains[mdp.choices.pair_state] * pair_times(mdp)

    def best_actions(self, state: Any, stage: int = 0) -> tuple[Any, ...]:
        """The actions that the error bound cannot tell from the best."""
        mdp, position = self.mdp, self.mdp.states.position(state)
        taken = int(self.policy.table[self._deciding(stage), position])
        if taken < 0 or np.isinf(self.value(state, self._deciding(stage))):
            return tuple(mdp.actions(state, self._deciding(stage)))
        top, sign = self._q(taken, position, stage), mdp.objective.sign
        slack = 2 * self.error_bound + 8 * UNIT * abs(top)
        if self.gains is not None:
            slack += _BIAS_TIE * finite_size(self.values)

        def ties(pair: int) -> bool:
            if self._forfeits(pair, position):
                return False
            return sign * (top - self._q(pair, position, stage)) <= slack

        pairs = [pair for pair in mdp.choices.pairs(position) if pair == taken or ties(pair)]
        return tuple(map(mdp.choices.action_of, pairs))

    def _forfeits(self, pair: int, position: int) -> bool:
        """Whether keeping to `pair` gives up value in a way that its `q` does not show."""
        objective, row = self.mdp.objective, self._model(0).row(pair)
        if self.gains is not None:
            lost = objective.sign * (self.gains[position] - self._mean(pair, self.gains))
            return lost > 2 * self.error_bound + _BIAS_TIE * abs(self.gains[position])
        idles = (row.next_state == position).all() and not row.terminated.any()
        endless = objective.discount == 1 and objective.horizon is None
        return endless and idles and objective.sign * self.values[position] > self.error_bound

    def _deciding(self, stage: int) -> int:
        horizon = self.mdp.objective.horizon
        return 0 if horizon is None else check_count("stage", stage, 0, horizon - 1)

    def _after(self, stage: int) -> np.ndarray:
        values = at_stage(self.values, self.stage_values, self._deciding(stage) + 1)
        return values if self.mdp.discount else np.zeros_like(values)

    def _model(self, stage: int) -> MDP:
        return self.mdp.at(self._deciding(stage))

    def _mean(self, pair: int, values: np.ndarray) -> float:
        row = self.mdp.row(pair)
        ahead = np.where(row.terminated, 0.0, values[row.next_state])
        return float(row.probability @ ahead)

    def _q(self, pair: int, position: int, stage: int) -> float:
        mdp = self._model(stage)
        q = mdp.backup(row := mdp.row(pair), self._after(stage))
        if self.gains is None:
            return q
        return float(q - self.gains[position] * row.means(mdp.durations(row))[0])

    def tabulate(self) -> ResultTable:
        """A row for each state: `[stage,] state, action, value[, gain]`."""
        choices, table = self.mdp.choices, self.policy.table
        pairs = (table if self.policy.deterministic else choices.best_pairs(table)).ravel()
        stage, state = np.divmod(np.arange(len(pairs)), len(choices.states))
        staged = self.stage_values
        return ResultTable(
            **({} if staged is None else {"stage": stage}),
            state=(choices.states, state),
            action=(choices.actions, choices.actions_of(pairs)),
            value=self.values if staged is None else staged[:-1].ravel(),
            **({} if self.gains is None else {"gain": self.gains}),
        )

    def view(self, stage: int = 0) -> View:
        stage, choices = self._deciding(stage), self.mdp.choices
        values = at_stage(self.values, self.stage_values, stage)
        pairs, q = self.policy.likeliest(choices, stage), partial(self.q, stage=stage)
        return View("Planned", self.mdp, choices, values, pairs, q)

    def fields(self) -> dict[str, Any]:
        return self._named("start_value gain error_bound method") | exact_fields(self)

    def describe(self) -> Description:
        def ties(state: Any) -> str:
            return words.some([a for a in self.best_actions(state) if a != self.action(state)], 3)

        facts = {
            words.worth_name(self.mdp.objective): words.worth(self.start_value, self.values),
            **measure_facts(self.measures, self.mdp.objective),
            "Error bound": f"{self.error_bound:.1e}, proved",
            "Method": self.method,
        }
        described = exact_description("Solution", facts, self, self.view())
        described.tables[""]["as good"] = Remarks(
            ties, self.mdp.states, np.arange(len(self.values))
        )
        return described

    def charts(self) -> list[Chart]:
        by_stage = self.mdp.staged and "stage" not in self.mdp.state_names
        return [view := self.across_stages() if by_stage else self.view(), Decisions(view)]

    def history(self) -> list[Callable[[], View]]:
        trace = self.trace
        if not trace and len(self.values) <= _MOST_REPLAYED:
            largest = finite_size(self.values)
            trace = sweeps(self.mdp, 1e-4 * largest)
        return [*(partial(sweep.view, self.mdp) for sweep in trace), self.view]

    def __repr__(self) -> str:
        name = "start value" if self.gains is None else "gain"
        return words.printable(
            f"Solution({name} {self.start_value:.7g} ± {self.error_bound:.1e}, "
            f"{len(self.values):,} states, by {self.method})"
        )


@dataclass(frozen=True)
class Remarks:
    """A column with a remark on each of some states, which is worked out only if it is shown."""

    remark: Callable[[Any], str]
    states: Labels
    positions: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Remarks":
        return replace(self, positions=self.positions[rows])

    def __iter__(self) -> Iterator[str]:
        return (self.remark(self.states[int(each)]) for each in self.positions)


def exact_fields(result: Any) -> dict[str, Any]:
    """The fields that a solution and an exact evaluation share."""
    objective, gains = result.mdp.objective, {} if result.gains is None else {"gain": result.gains}
    stages = [result.view(stage).tabulate() for stage in range(objective.horizon or 1)]
    trace = [{"number": s.number, "change": s.change, "values": s.values} for s in result.trace]
    fields = {"objective": objective, "states": ResultTable(stages[0], **gains)}
    fields |= {"measures": result.measures} if objective.measures else {}
    fields |= {"stages": stages} if objective.horizon else {}
    return fields | ({"trace": trace} if trace else {})


def exact_description(title: str, facts: dict[str, str], result: Any, view: View) -> Description:
    mdp, gains, table = result.mdp, result.gains, view.tabulate(to_read=True)
    if gains is not None and not np.allclose(gains, gains[0], 1e-6, 1e-6):
        table["gain"] = gains
    notes, sweeps = words.stage_notes(mdp.objective), working(mdp, result.trace)
    return Description(title, mdp.facts() | facts, {"": table}, notes, [view], sweeps)


def at_stage(values: np.ndarray, stage_values: np.ndarray | None, stage: int) -> np.ndarray:
    if stage_values is None:
        return values
    return stage_values[check_count("stage", stage, 0, len(stage_values) - 1)]
