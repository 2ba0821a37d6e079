"""What `recommend` gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.interval import Interval
from bellmark.model.choices import Choices
from bellmark.model.log import Log
from bellmark.model.policies.policy import Policy, stage_row
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Chart, Description, Result, ResultTable, View
from bellmark.offline.familiarity import Familiarity
from bellmark.offline.model import KEEP
from bellmark.offline.regression.policy import RegressionPolicy
from bellmark.offline.report.cases import KEEP_PRACTICE, AdvisedCases, part_names
from bellmark.offline.report.summary import Briefing
from bellmark.states.labels import Labels


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Result):
    """What to change in the logged practice, and what that is worth from the log's start.

    `action(state)` is the advice, and `verdict` says whether to follow it. `improvement` is the
    interval of `value` less `logged_value`. Under `minimize` the values are costs, and a positive
    `improvement` is a saving.
    """

    log: Log
    policy: TablePolicy | RegressionPolicy
    """The advised action where there is one, and elsewhere the logged frequencies."""
    cases: AdvisedCases
    value: Interval
    logged_value: Interval
    improvement: Interval
    model: str = "table"
    """What the advice rests on: a "table", a "smooth" regression, or one with "trees"."""
    importance: dict[str, float] = field(default_factory=dict)
    """For a regression, how far each column that matters moves the values."""
    overlap: float | None = None
    """The share of the rows in whose like the log has tried more than one action."""
    measures: dict[str, Interval] = field(default_factory=dict)
    """Each of the log's measures if the advice is followed, summed or averaged as the reward is."""
    logged_measures: dict[str, Interval] = field(default_factory=dict)

    @property
    def columns_used(self) -> tuple[str, ...]:
        """The columns that bear on rewards or on what follows, from the most important.

        A table uses them all.
        """
        return part_names(self.log.state_space) if self.model == "table" else tuple(self.importance)

    @property
    def changed(self) -> tuple[Any, ...]:
        """The logged states in which the advice departs from the practice."""
        return tuple(self.log.states.take(self.cases.changed_states))

    @property
    def verdict(self) -> str:
        """The advice in a line."""
        cases = self.cases
        if not (count := len(cases.changed_states)):
            return KEEP_PRACTICE
        if isinstance(self.policy, RegressionPolicy) or len(self.log.states) == 1:
            return f"change practice in {cases.changed_share} of cases"
        return f"change practice in {count:,} of {len(np.unique(cases.state)):,} states"

    def action(self, state: Any, stage: int = 0, mask: Any = None) -> Any:
        """The advised action or, where practice is kept, the usual one."""
        return self.policy.action(state, stage, mask=mask)

    def with_fallback(self, fallback: Any) -> Policy:
        """The advised policy, following `fallback` in states that are unlike any in the log."""
        return self.policy.with_fallback(fallback)

    def decide(
        self,
        states: Any,
        stage: int = 0,
        offered: np.ndarray | None = None,
        lacking: tuple[int, ...] = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a list or a frame of states, each one's action, and whether it is unlike the log.

        An action is a position among the log's, or -1 to keep the practice. `offered` has a flag
        for each state and action. The `lacking` parts were not given, which is not strange.
        """
        stage, log = stage_row(stage, self.policy.stages), self.log
        if isinstance(self.policy, RegressionPolicy):
            action, strange = self.policy.decide(self.policy.space.encode(states), stage, offered)
            return action, np.asarray(np.delete(strange, lacking, axis=1).any(axis=1))
        position = log.states.positions(states)
        unfamiliar = np.append(log.choices.counts == 0, True)[position]
        if log.raw is not None:
            strange = self._familiarity.strange_parts(log.raw.states.space.encode(states))
            unfamiliar |= strange.any(axis=1)
        action = np.where(unfamiliar, KEEP, self.cases.actions_at(stage, len(log.states))[position])
        if offered is not None:
            action[~offered[np.arange(len(action)), action]] = KEEP
        return action, unfamiliar

    @cached_property
    def _familiarity(self) -> Familiarity:
        raw = self.log.unbinned
        return Familiarity.of(raw.states.space, raw.states.matrix, raw.state)

    def tabulate(self) -> ResultTable:
        """A row for each logged state, and each stage if there is a horizon.

        `advantage` is what one use of the advised action gains over the practice, and `evidence`
        is that in standard errors. All three are empty where practice is kept.
        """
        return self.cases.tabulate(self.log.choices)

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        """Where practice is kept there is a row for each logged action, to make it a policy."""
        cases, choices = self.cases, self.log.choices
        kept = cases.action == KEEP
        repeats = np.where(kept, choices.counts[cases.state], 1)
        rows = np.repeat(np.arange(len(kept)), repeats)
        within = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
        pair = choices.first_pair[cases.state[rows]] + within
        if isinstance(self.policy, TablePolicy):
            usual = self.policy.table[0 if cases.stage is None else cases.stage[rows], pair]
        else:
            usual = (
                np.bincount(self.log.pair)[pair] / np.bincount(self.log.state)[cases.state[rows]]
            )
        action = np.where(kept[rows], choices.pair_action[pair], cases.action[rows])
        table = self.tabulate().take(rows)
        table["advised_action"] = choices.actions, action
        table["probability"] = np.where(kept[rows], usual, 1.0)
        return table.take(np.flatnonzero(table["probability"])), {}

    def fields(self) -> dict[str, Any]:
        names = "verdict changed value logged_value improvement model columns_used overlap"
        names += " measures logged_measures" * bool(self.measures)
        return self._named(names) | {"states": self.tabulate()}

    def describe(self) -> Description:
        return self._briefing.describe()

    def charts(self) -> list[Chart]:
        return self._briefing.charts()

    @cached_property
    def _briefing(self) -> Briefing:
        return Briefing(self)

    def view(self, stage: int = 0) -> View:
        stage, states = stage_row(stage, self.policy.stages), self.log.states
        return self._view_of(states, self.cases.actions_at(stage, len(states), or_usual=True))

    def view_at(self, choose: Callable[[Labels], Labels], stage: int = 0) -> View:
        """Where practice is kept, it shows no action."""
        if isinstance(self.policy, TablePolicy):
            return self.view(stage)
        states = choose(self.log.states)
        return self._view_of(states, self.decide(list(states), stage)[0])

    def _view_of(self, states: Labels, action: np.ndarray) -> View:
        live = np.flatnonzero(action != KEEP)
        choices = Choices.of(states, self.log.choices.actions, live, action[live])
        pairs = np.where(action == KEEP, -1, choices.first_pair[:-1])
        return View("Advised", self.log, choices, np.full(len(states), np.nan), pairs)

    def __repr__(self) -> str:
        if not len(self.cases.changed_states):
            return f"Advice({self.verdict}, logged value {self.logged_value})"
        return f"Advice({self.verdict}, improvement {self.improvement})"
