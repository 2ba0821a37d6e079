"""Learned weights, and the values and policy that they give."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.environments.policies import Chooser, asked, compiled_chooser
from bellmark.learning.approximation.numbers import ScoringPolicy, laid_out, offered_in
from bellmark.learning.estimates import Estimates
from bellmark.learning.linear.feature_set import FeatureSet, Scorer
from bellmark.learning.linear.function import FeatureFunction, form_of, is_among
from bellmark.learning.linear.greedy import greedy_on_function, greedy_on_set
from bellmark.model.actions import Actions
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import NeverMet, Policy, stage_row
from bellmark.model.result import ResultTable
from bellmark.states.labels import Labels, hashable, is_hashable
from bellmark.states.layout import VALUE, Layout, Misfit
from bellmark.states.space import StateSpace


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearEstimates(Estimates):
    vector: np.ndarray
    """The weights, in the user's terms. Each feature has one for each stage, side by side."""
    sign: float
    """-1 if the values are costs."""
    available: Actions | Choices
    per_state: bool = False
    followed: Policy | None = None
    """The policy whose values these are, if `per_state`."""
    stages: int = 1
    ranking: np.ndarray | None = None
    """The weights that choose the actions, if they are not those that give the values."""

    @abstractmethod
    def rate(self, state: Any, actions: Sequence[Any], stage: int) -> list[float]:
        """The value of each of `actions`, or NaN for one of which nothing was learned."""

    @abstractmethod
    def weight_names(self) -> Sequence[Any]:
        """Those of one stage."""

    def at_stage(self, stage: int) -> np.ndarray:
        return np.ascontiguousarray(self.vector[stage_row(stage, self.stages) :: self.stages])

    def scores(self, state: Any, stage: int) -> dict[Any, float]:
        """The value of each available action, as a reward. Any never met in learning is -inf."""
        actions = offered_in(self.available, state)[: 1 if self.per_state else None]
        values = self.rate(state, actions, stage) if actions else ()
        return {
            a: self.sign * v if v == v else -np.inf for a, v in zip(actions, values, strict=True)
        }

    @cached_property
    def policy(self) -> Policy:
        if self.ranking is not None:
            return GreedyPolicy(replace(self, vector=self.ranking, ranking=None))
        return GreedyPolicy(self) if self.followed is None else self.followed

    def value(self, state: Any, stage: int = 0) -> float:
        if self.ranking is not None and (action := self.policy.probabilities(state, stage)):
            return self.q(state, next(iter(action)), stage)
        best = max(self.scores(state, stage).values(), default=0.0)
        return np.nan if best == -np.inf else self.sign * best + 0.0

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        if self.per_state:
            raise ModelError("This learner has only state values. For q, use Sarsa or QLearning.")
        if action not in (offered := offered_in(self.available, state)):
            raise ModelError(
                f"Action {brief(action)} is not available in state {brief(state)}, which has "
                f"{brief(offered)}."
            )
        return self.rate(state, [action], stage)[0]

    @cached_property
    def weights(self) -> dict[Any, float]:
        names = staged_names(self.weight_names(), self.stages)
        return dict(zip(names, self.vector.tolist(), strict=False))

    def tabulate(self) -> ResultTable:
        """A row for each weight."""
        count = len(self.weight_names()) * self.stages
        number, stage = np.divmod(np.arange(count), self.stages)
        staged = {"stage": stage} if self.stages > 1 else {}
        return ResultTable(**self._naming(number), **staged, weight=self.vector[:count])

    def _naming(self, numbers: np.ndarray) -> dict[str, Any]:
        return {"feature": (Labels(self.weight_names()), numbers)}


def staged_names(names: Sequence[Any], stages: int) -> list[Any]:
    if stages == 1:
        return list(names)
    return [(name, f"stage {stage}") for name in names for stage in range(stages)]


def split_stage(name: Any, stages: int) -> tuple[Any, Sequence[int]]:
    """The feature that a weight's name speaks of, and the stages: one if it says, or else all."""
    match name:
        case (feature, str(text)) if stages > 1 and text.removeprefix("stage ").isdigit():
            return feature, [stage_row(int(text.removeprefix("stage ")), stages)]
    return name, range(stages)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetEstimates(LinearEstimates):
    features: FeatureSet
    """With the ranges and sizes that were used."""
    actions: Labels
    space: StateSpace | None = None

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.features, len(self.actions), self.per_state)

    def rate(self, state: Any, actions: Sequence[Any], stage: int) -> list[float]:
        numbers = [0] if self.per_state else list(map(self.actions.find, actions))
        allowed = np.zeros((1, len(self.actions)), np.bool_)
        allowed[0, [number for number in numbers if number is not None]] = True
        scores = self.rate_all((state,), allowed, stage)[0].tolist()
        return [np.nan if number is None else scores[number] for number in numbers]

    def rate_all(self, states: Any, allowed: np.ndarray, stage: int) -> np.ndarray:
        vectors = self.features.vectors(states, self.space)
        return self._scorer(self.at_stage(stage), vectors, allowed)

    def weight_names(self) -> list[Any]:
        return weight_names(self.features, self.actions, self.per_state)

    def _naming(self, numbers: np.ndarray) -> dict[str, Any]:
        if self.per_state or not self.features.of_state:
            return super()._naming(numbers)
        action, feature = np.divmod(numbers, len(names := Labels(self.features.names())))
        return {"feature": (names, feature), "action": (self.actions, action)}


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
    layout: Layout = VALUE
    forms: tuple[Any, ...] = ()
    """Those of the states met in learning. The function is given nothing unlike them."""

    @cached_property
    def function(self) -> FeatureFunction:
        return FeatureFunction(self.features, self.per_state)

    @cached_property
    def _by_name(self) -> dict[Any, list[float]]:
        return dict(zip(self.names, self.vector.reshape(-1, self.stages).tolist(), strict=True))

    def rate(self, state: Any, actions: Sequence[Any], stage: int) -> list[float]:
        weights, stage = self._by_name, stage_row(stage, self.stages)
        state = self._as_in_learning(state)
        return [
            float(sum(weights[name][stage] * amount for name, amount in row if name in weights))
            for row in self.function.rows(state, actions)
        ]

    def _as_in_learning(self, given: Any) -> Any:
        state, listed = given, self.available
        if isinstance(listed, Choices) and (at := listed.states.find(state)) is not None:
            return listed.states[at]
        with contextlib.suppress(Misfit):
            state = laid_out(state, self.layout)
        if self.takes_tuples and not is_hashable(state):
            state = hashable(state.ravel() if hasattr(state, "ravel") else state)
        if self.forms and not is_among(form := form_of(state), self.forms):
            may_be_rare = type(form) is tuple and tuple in map(type, self.forms)
            raise (NeverMet if may_be_rare else ModelError)(
                f"{brief(given)} is not a state. Those met in learning are like "
                f"{str(self.forms[0]).replace(chr(39), '')[:200]}."
            )
        return state

    def weight_names(self) -> Labels:
        return self.names


@dataclass(frozen=True, eq=False)
class GreedyPolicy(ScoringPolicy):
    """The action of best estimated value."""

    estimates: LinearEstimates

    @property
    def stages(self) -> int:  # type: ignore[override]
        return self.estimates.stages

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return self.estimates.scores(state, stage)

    def offers(self) -> tuple[Any, ...]:
        learned = self.estimates
        return learned.available, getattr(learned, "actions", None), getattr(learned, "space", None)

    def scores(self, states: Any, allowed: np.ndarray, stage: int) -> np.ndarray:
        learned = cast(SetEstimates, self.estimates)
        return learned.sign * learned.rate_all(states, allowed, stage)

    def __repr__(self) -> str:
        return f"Policy(greedy, {len(self.estimates.vector):,} weights)"


@compiled_chooser.register(GreedyPolicy)
def _compiled(policy: GreedyPolicy, adapter: Any) -> Chooser | None:
    learned, otherwise = policy.estimates, asked(policy, adapter)
    weights = learned.sign * learned.vector.reshape(-1, learned.stages).T.copy()
    if adapter.engine.varying:
        return None
    if isinstance(learned, FunctionEstimates):
        return greedy_on_function(learned.function, learned.names, weights, adapter, otherwise)
    if (
        isinstance(learned, SetEstimates)
        and adapter.engine.numeric
        and learned.actions == adapter.actions
    ):
        return greedy_on_set(learned.features, weights, adapter, otherwise)
    return None
