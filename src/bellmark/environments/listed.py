"""What a model and a log have in common: all their states and actions are known beforehand."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, wide
from bellmark.environments.protocol import Adapter
from bellmark.model.choices import Choices
from bellmark.states.space import StateSpace


@record
class Listed(NamedTuple):
    first_pair: np.ndarray
    pair_action: np.ndarray
    rows: np.ndarray

    def observe(self, state: int, row: np.ndarray) -> None:
        for entry in range(len(row)):
            row[entry] = self.rows[state, entry]

    def pairs(self, state: int) -> tuple[int, int]:
        return self.first_pair[np.uint64(state)], self.first_pair[np.uint64(state + 1)]

    def action(self, state: int, pair: int) -> int:
        return wide(self.pair_action[np.uint64(pair)])

    def won(self, state: int) -> bool:
        return False


class ListedAdapter(Adapter):
    choices: Choices

    def __init__(self, problem: Any, choices: Choices) -> None:
        super().__init__(problem)
        self.choices, self.rows = choices, np.zeros((0, 0))
        self.actions, self.action_room = choices.actions, len(choices.actions)

    def listed(self) -> Listed:
        return Listed(self.choices.first_pair, self.choices.pair_action, self.rows)

    def space(self) -> StateSpace:
        return self.choices.states.space

    @cached_property
    def final_values(self) -> tuple[np.ndarray, int]:
        return np.zeros(len(self.choices.states)), 0

    def observe_through(self, encode: Callable[[Sequence[Any]], np.ndarray], width: int) -> None:
        self.rows = np.zeros((len(self.choices.states), width))
        self.rows[self.choices.counts > 0] = encode(self.sample(0))

    def label(self, state: int) -> Any:
        return self.choices.states[state]

    def sample(self, count: int) -> Sequence[Any]:
        """A terminal state is never described, so its label may be of any kind."""
        states, live = self.choices.states, np.flatnonzero(self.choices.counts)
        return states if len(live) == len(states) else states.subset(live)
