"""The cells of a table for a model or log: a number for each state and pair at each stage."""

from typing import Any, NamedTuple, cast

import numpy as np

from bellmark._jit import inline, record
from bellmark.base.arrays import freeze
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Adapter, Environment, Step
from bellmark.model.choices import Choices


@inline
def _shift(first: Any, last: Any, stages: int, stage: Any) -> Any:
    """What to add to one of a state's pairs, from `first` to `last`, for its number at `stage`."""
    return first * (stages - 1) + stage * (last - first)


@record
class Staged(NamedTuple):
    """Listed state `s` at stage `t` is numbered `s * stages + t`."""

    inner: Environment
    stages: int

    def reset(self, copy: int, rng: Random) -> int:
        return self.inner.reset(copy, rng) * self.stages

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        place = state // self.stages
        shift = _shift(*self.inner.pairs(place), self.stages, age - 1)
        _, pair, reward, to, discount, ended, cut, next_pair, duration = self.inner.step(
            place, pair - shift, age, rng
        )
        stage = 0 if ended else age
        if next_pair != NONE:
            next_pair += _shift(*self.inner.pairs(to), self.stages, stage)
        to = to * self.stages + stage
        return Step(state, pair + shift, reward, to, discount, ended, cut, next_pair, duration)


class ListedLayout:
    """For a model or log, whose cells are all there from the start."""

    def __init__(self, adapter: Adapter, per_state: bool) -> None:
        self.per_state, self.stages = per_state, adapter.objective.horizon or 1
        self._choices = cast(Choices, adapter.choices)
        self.state_room = len(self._choices.states) * self.stages
        self.pair_room = self._choices.pair_count * self.stages

    @property
    def first_pair(self) -> np.ndarray:
        first = self._choices.first_pair
        if self.stages > 1:
            shifts = _shift(first[:-1, None], first[1:, None], self.stages, np.arange(self.stages))
            freeze(first := np.append(first[:-1, None] + shifts, self.pair_room))
        return first

    def around(self, environment: Environment) -> Any:
        return environment if self.stages == 1 else Staged(environment, self.stages)

    def gathered(
        self, values: np.ndarray, visits: np.ndarray
    ) -> tuple[Choices, np.ndarray, np.ndarray]:
        """The user's states and actions, and the two arrays with a row for each stage."""
        choices, stages = self._choices, self.stages
        if self.per_state or stages == 1:
            return choices, values.reshape(-1, stages).T, visits.reshape(-1, stages).T
        spans = (choices.first_pair[choices.pair_state + end] for end in (0, 1))
        cells = np.arange(choices.pair_count) + _shift(*spans, stages, np.arange(stages)[:, None])  # type: ignore[call-arg]
        return choices, values[cells], visits[cells]

    def spread(self, table: np.ndarray) -> np.ndarray:
        """From a row of the user's pairs for each stage, or one for all, to the loop's pairs."""
        cells, spread = np.arange(self.pair_room), np.empty(self.pair_room)
        spread[self.gathered(cells, cells)[1]] = table
        return spread

    def has_masks(self) -> bool:
        return False

    def labels(self, state: int, pair: int) -> tuple[Any, Any, int]:
        choices, (place, stage) = self._choices, divmod(state, self.stages)
        pair -= _shift(*choices.first_pair[place : place + 2], self.stages, stage)  # type: ignore[call-arg]
        return choices.states[place], choices.action_of(pair), stage

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        pass
