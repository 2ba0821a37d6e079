"""Which actions each state offers: the layout shared by models, logs, policies and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.arrays import freeze, offsets
from bellmark.base.errors import ModelError, check_count
from bellmark.states.labels import Labels
from bellmark.states.layout import keyed


@dataclass(frozen=True, eq=False)
class Choices:
    """Numbers the available state-action *pairs*, state by state.

    State `s` owns pairs `first_pair[s]` to `first_pair[s + 1]`, and owns none if it is terminal.
    """

    states: Labels
    actions: Labels
    first_pair: np.ndarray
    """int64, one per state and one more."""
    pair_action: np.ndarray
    """int32, each pair's position in `actions`."""
    offered: np.ndarray | None = None
    """bool, for each stage and pair, in a model that depends on the stage."""

    def __post_init__(self) -> None:
        freeze(self.first_pair, self.pair_action, self.offered)

    @classmethod
    def of(
        cls, states: Labels, actions: Labels, pair_state: np.ndarray, pair_action: np.ndarray
    ) -> "Choices":
        """From each pair's state and action positions, sorted by state."""
        first_pair = offsets(np.bincount(pair_state, minlength=len(states)))
        return cls(states, actions, first_pair, np.ascontiguousarray(pair_action, np.int32))

    def keeping(self, pairs: np.ndarray) -> "Choices":
        """The same states, with only the pairs in this mask."""
        first_pair = offsets(pairs)[self.first_pair]
        return replace(self, first_pair=first_pair, pair_action=self.pair_action[pairs])

    def named(self, state_names: Sequence[str] | None) -> "Choices":
        """The same pairs, with these names for the parts of the state, if any are given."""
        if state_names is None:
            return self
        return replace(self, states=self.states.named(state_names))

    @property
    def pair_count(self) -> int:
        return len(self.pair_action)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many actions each state has."""
        return np.diff(self.first_pair)

    @cached_property
    def pair_state(self) -> np.ndarray:
        """int32, each pair's state."""
        return np.repeat(np.arange(len(self.states), dtype=np.int32), self.counts)

    @cached_property
    def acting(self) -> np.ndarray:
        """Which states have an action, with a row for each stage or one for all."""
        if self.offered is None:
            return self.counts[None] > 0
        return self.reduce(np.logical_or, self.offered)

    @cached_property
    def first_offered(self) -> np.ndarray:
        """In the same form, each state's first pair that is offered, or else its first."""
        if self.offered is None:
            return self.first_pair[None, :-1]
        return self.best_pairs(self.offered)

    def pairs(self, position: int) -> range:
        """The pairs of the state at `position`."""
        return range(self.first_pair[position], self.first_pair[position + 1])

    def action_of(self, pair: int) -> Any:
        return self.actions[self.pair_action[pair]]

    def actions_of(self, pairs: np.ndarray) -> np.ndarray:
        """The position in `actions` of each of `pairs`; -1 stays -1."""
        return np.where(pairs < 0, -1, self.pair_action[pairs])

    @property
    def pair_keys(self) -> np.ndarray:
        """A number for each pair that depends only on the positions of its state and action."""
        return self.pair_state.astype(np.int64) * len(self.actions) + self.pair_action

    def pairs_of(self, state: Any, stage: int | None = None) -> Sequence[int]:
        """Those that `state` offers at `stage`, or else at any."""
        pairs = self.pairs(self.states.position(state))
        if self.offered is None or stage is None:
            return pairs
        offered = self.offered[check_count("stage", stage, 0, len(self.offered) - 1)]
        return [pair for pair in pairs if offered[pair]]

    def available(self, state: Any, stage: int | None = None) -> tuple[Any, ...]:
        """The actions of `state`."""
        return tuple(map(self.action_of, self.pairs_of(state, stage)))

    def pair(self, state: Any, action: Any, stage: int | None = None) -> int:
        """The number of the pair, or an error that lists the available actions."""
        wanted = self.actions.find(action)
        for pair in self.pairs_of(state, stage):
            if self.pair_action[pair] == wanted:
                return pair
        available = Labels(self.available(state, stage))
        remedy = f"Choose from {available!r}." if available else "The state is terminal."
        when = f" at stage {stage}" * (self.offered is not None and stage is not None)
        raise ModelError(f"Action {action!r} is not available in state {state!r}{when}. {remedy}")

    def check_offered(self, weights: np.ndarray) -> None:
        """Refuse a policy that gives a chance to a pair at a stage that does not offer it."""
        if self.offered is not None:
            amiss = (weights > 0) & ~self.offered & self.acting[:, self.pair_state]
            for stage, pair in np.argwhere(amiss)[:1].tolist():
                self.pair(self.states[self.pair_state[pair]], self.action_of(pair), stage)

    def describe(self, pair: int) -> str:
        """The pair in the user's words, for messages."""
        state = keyed(self.states[self.pair_state[pair]])
        return f"state {state!r}, action {self.action_of(pair)!r}"

    def reduce(self, operation: np.ufunc, per_pair: np.ndarray, terminal: float = 0) -> np.ndarray:
        """Combine each state's pairs along the last axis, as in `reduce(np.maximum, q)`."""
        live = self.counts > 0
        result = np.full((*per_pair.shape[:-1], len(live)), terminal, per_pair.dtype)
        result[..., live] = operation.reduceat(per_pair, self.first_pair[:-1][live], axis=-1)
        return result

    def by_action(self, per_pair: np.ndarray, unavailable: float) -> np.ndarray:
        """The last axis as two, of states and actions. A terminal state's row is all 0."""
        result = np.zeros((*per_pair.shape[:-1], len(self.states), len(self.actions)))
        result[..., self.counts > 0, :] = unavailable
        result[..., self.pair_state, self.pair_action] = per_pair
        return result

    def best_pairs(self, scores: np.ndarray) -> np.ndarray:
        """Each state's first pair of highest score, along the last axis; -1 if terminal."""
        is_best = scores == self.reduce(np.maximum, scores)[..., self.pair_state]
        numbers = np.where(is_best, np.arange(self.pair_count), self.pair_count)
        return self.reduce(np.minimum, numbers, terminal=-1)
