"""Learned weights, and the values and policy that they give."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.estimates import Estimates
from bellmark.learning.linear.feature_set import FeatureSet, Scorer
from bellmark.learning.linear.function import FeatureFunction
from bellmark.model.choices import Choices
from bellmark.model.labels import Labels, hashable, is_hashable
from bellmark.model.policy import Actions, Policy, actions_in
from bellmark.model.result import ResultTable


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearEstimates(Estimates):
    vector: np.ndarray
    """The weights, in the user's terms."""
    sign: float
    """-1 if the values are costs."""
    available: Actions | Choices
    """With `Choices`, a state that is not listed has every action."""
    per_state: bool = False
    followed: Policy | None = None
    """The policy whose values these are, if `per_state`."""

    @abstractmethod
    def scores(self, state: Any, actions: Sequence[Any]) -> list[float]:
        """The value of each of `actions`."""

    @abstractmethod
    def weight_names(self) -> Sequence[Any]: ...

    def offered(self, state: Any) -> tuple[Any, ...]:
        choices = self.available
        if not isinstance(choices, Choices):
            return actions_in(choices, state)
        return choices.available(state) if state in choices.states else tuple(choices.actions)

    def best(self, state: Any) -> tuple[Any, float]:
        """The best action and its value. In a terminal state they are None and 0."""
        actions = self.offered(state)[: 1 if self.per_state else None]
        if not actions:
            return None, 0.0
        scores = self.scores(state, actions)
        best = max(scores) if self.sign > 0 else min(scores)
        return actions[scores.index(best)], best

    @cached_property
    def policy(self) -> Policy:
        return GreedyPolicy(self) if self.followed is None else self.followed

    def value(self, state: Any, stage: int = 0) -> float:
        return self.best(state)[1]

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        if self.per_state:
            raise ModelError("This learner has only state values. For q, use Sarsa or QLearning.")
        if action not in (offered := self.offered(state)):
            raise ModelError(
                f"Action {action!r} is not available in state {state!r}, which has {offered}."
            )
        return self.scores(state, [action])[0]

    @cached_property
    def weights(self) -> dict[Any, float]:
        return dict(zip(self.weight_names(), self.vector.tolist(), strict=False))

    def tabulate(self) -> ResultTable:
        """A row for each weight."""
        count = len(names := Labels(self.weight_names()))
        return ResultTable(feature=(names, np.arange(count)), weight=self.vector[:count])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetEstimates(LinearEstimates):
    features: FeatureSet
    """With the ranges and sizes that were used."""
    actions: Labels

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.features, len(self.actions), self.per_state)

    def offered(self, state: Any) -> tuple[Any, ...]:
        # An action that no state showed while learning has no weights, so it comes last.
        offered = super().offered(state)
        return tuple(filter(self.actions.__contains__, offered)) or offered

    def scores(self, state: Any, actions: Sequence[Any]) -> list[float]:
        numbers = [0] if self.per_state else list(map(self.actions.find, actions))
        if None in numbers:
            return [0.0] * len(actions)
        return self._scorer(self.vector, state, numbers)  # type: ignore[arg-type]

    def weight_names(self) -> list[Any]:
        return weight_names(self.features, self.actions, self.per_state)

    def tabulate(self) -> ResultTable:
        if self.per_state or not self.features.of_state:
            return super().tabulate()
        names = Labels(self.features.names())
        action, feature = np.divmod(np.arange(len(names) * len(self.actions)), len(names))
        weights = self.vector[: len(action)]
        return ResultTable(feature=(names, feature), action=(self.actions, action), weight=weights)


def weight_names(features: FeatureSet, actions: Sequence[Any], per_state: bool) -> list[Any]:
    names = features.names()
    if per_state or not features.of_state:
        return list(names)
    return [(name, action) for action in actions for name in names]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FunctionEstimates(LinearEstimates):
    features: Callable[..., Any]
    names: Labels
    takes_tuples: bool = False
    """Whether the function was given tuples, so that arrays and dicts must become them."""

    @cached_property
    def _function(self) -> FeatureFunction:
        return FeatureFunction(self.features, self.per_state)

    def scores(self, state: Any, actions: Sequence[Any]) -> list[float]:
        weights = self.weights
        if self.takes_tuples and not is_hashable(state):
            state = hashable(state.ravel() if isinstance(state, np.ndarray) else state)
        return [
            float(sum(weights.get(name, 0.0) * amount for name, amount in row))
            for row in self._function.rows(state, actions)
        ]

    def weight_names(self) -> Labels:
        return self.names


@dataclass(frozen=True, eq=False)
class GreedyPolicy(Policy):
    """The action of best estimated value."""

    estimates: LinearEstimates

    def action(
        self, state: Any, stage: int = 0, rng: np.random.Generator | None = None, mask: Any = None
    ) -> Any:
        return self.estimates.best(state)[0]

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        action = self.action(state)
        return {} if action is None and not self.estimates.offered(state) else {action: 1.0}

    def __repr__(self) -> str:
        return f"Policy(greedy, {len(self.estimates.vector):,} weights)"
