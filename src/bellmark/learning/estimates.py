"""What a run has learned, in the user's terms."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import Policy, stage_row
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import ResultTable, View
from bellmark.states.labels import Labels


class Estimates(ABC):
    """Learned values and the policy that goes with them."""

    per_state: bool = False
    """Whether these are the state values of a given policy, and not action values."""

    @property
    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def value(self, state: Any, stage: int = 0) -> float: ...

    @abstractmethod
    def q(self, state: Any, action: Any, stage: int = 0) -> float: ...

    @abstractmethod
    def tabulate(self) -> ResultTable: ...

    @property
    def weights(self) -> Mapping[Any, Any] | None:
        """The weight of each feature, for learners that have them."""
        return None

    def was_learned(self, state: Any, stage: int) -> bool:
        """Whether anything that happened bears on the values of `state`."""
        return True

    def values_at(self, states: Labels) -> np.ndarray:
        """The value of each of `states`, at the first stage."""
        return np.array([self.value(state) for state in states])

    def view(
        self, title: str, problem: Any, choices: Choices | None, stage: int = 0
    ) -> View | None:
        """None if the states cannot be listed, either by a model's `choices` or by these."""
        if choices is None:
            return None
        pairs = None if self.per_state else self.policy.likeliest(choices, stage)
        later = (self.value(state, stage) for state in choices.states)
        values = np.fromiter(later, float) if stage else self.values_at(choices.states)
        return View(title, problem, choices, values, pairs, functools.partial(self.q, stage=stage))


@dataclass(frozen=True, eq=False)
class TableEstimates(Estimates):
    """A value for each pair, or for each state if `per_state`. Arrays have a row per stage."""

    choices: Choices
    table: np.ndarray
    visits: np.ndarray
    sign: float
    """-1 if the values are costs."""
    per_state: bool = False
    followed: Policy | None = None
    """The policy whose values these are, if `per_state`."""
    partial: bool = False
    """Whether the problem may have states that are not listed, since learning never met them."""
    gain: float | None = None
    from_scratch: bool = False
    """Whether the values that learning began with mean nothing, as the user gave none."""

    @cached_property
    def _scores(self) -> np.ndarray:
        # An action never tried has no evidence behind it, so it ranks below any that was.
        return np.where(self.visits > 0, self.sign * self.table, -np.inf)

    @cached_property
    def best_pairs(self) -> np.ndarray:
        return self.choices.best_pairs(self._scores)

    @cached_property
    def policy(self) -> Policy:
        return self._greedy if self.followed is None else self.followed

    @cached_property
    def _greedy(self) -> TablePolicy:
        if self.per_state:  # it serves only to find states
            return TablePolicy(self.choices, self.choices.first_pair[:-1], self.partial)
        return TablePolicy(self.choices, self.best_pairs, self.partial, self._scores)

    @cached_property
    def values(self) -> np.ndarray:
        if self.per_state:
            return self.table
        best = np.take_along_axis(self.table, self.best_pairs, axis=1)
        return np.where(self.best_pairs < 0, 0.0, best)

    @cached_property
    def unvisited(self) -> np.ndarray:
        """For each stage, the states that have actions but were never acted in."""
        visits = self.visits if self.per_state else self.choices.reduce(np.add, self.visits)
        return (visits == 0) & (self.choices.counts > 0)

    def was_learned(self, state: Any, stage: int) -> bool:
        row = stage_row(stage, len(self.table))
        return not (self.from_scratch and self.unvisited[row, self._greedy.position(state)])

    def value(self, state: Any, stage: int = 0) -> float:
        position = self._greedy.position(state)
        return float(self.values[stage_row(stage, len(self.table)), position])

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        if self.per_state:
            raise ModelError("This learner has only state values. For q, use Sarsa or QLearning.")
        self._greedy.position(state)
        pair = self.choices.pair(state, action)
        return float(self.table[stage_row(stage, len(self.table)), pair])

    def values_at(self, states: Labels) -> np.ndarray:
        return self.values[0] if states is self.choices.states else super().values_at(states)

    def view(self, title: str, problem: Any, choices: Choices | None, stage: int = 0) -> View:
        choices, row = self.choices, stage_row(stage, len(self.table))
        unseen = self.unvisited[row]
        pairs = None if self.per_state else np.where(unseen, -1, self.best_pairs[row])
        values = np.where(unseen, np.nan, self.values[row])
        return View(title, problem, choices, values, pairs, functools.partial(self.q, stage=stage))

    def tabulate(self) -> ResultTable:
        choices, (stages, count) = self.choices, self.values.shape
        columns: dict[str, Any] = {}
        if stages > 1:
            columns["stage"] = np.repeat(np.arange(stages), count)
        columns["state"] = choices.states, np.tile(np.arange(count), stages)
        visits = self.visits
        if not self.per_state:
            best = self.best_pairs.ravel()
            columns["action"] = choices.actions, choices.actions_of(best)
            visits = choices.reduce(np.add, visits)
        return ResultTable(**columns, value=self.values.ravel(), visits=visits.ravel())
