"""A horizon, as a world whose states include the stage.

State `s` at stage `t` is numbered `s * horizon + t`, so new states of a simulator go at the end.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, record
from bellmark.base.random import Random
from bellmark.learning.loop import NONE, Step, World
from bellmark.model.choices import Choices


@inline
def pair_shift(first_pair: np.ndarray, horizon: int, state: int, stage: int) -> int:
    """What to add to a pair of `state` to get its number at `stage`. It takes arrays too."""
    first = first_pair[state]
    return first * (horizon - 1) + stage * (first_pair[state + 1] - first)


@record
class StagedWorld(NamedTuple):
    inner: World
    first_pair: np.ndarray
    final_values: np.ndarray
    horizon: int
    sign: float

    def ready(self) -> bool:
        return self.inner.ready()

    def begin(self, rng: Random) -> int:
        return self.inner.begin(rng) * self.horizon

    def step(self, state: int, pair: int, out_of_time: bool, rng: Random) -> Step:
        place, stage = divmod(state, self.horizon)
        shift = pair_shift(self.first_pair, self.horizon, place, stage)
        step = self.inner.step(place, pair - shift, out_of_time, rng)
        pair, arrival, next_pair = step.pair + shift, step.next_state, step.next_pair
        if step.terminated or stage + 1 == self.horizon:
            reward = step.reward + step.discount * self.sign * self.final_values[arrival]
            return Step(state, pair, reward, arrival * self.horizon, 0.0, True, False, NONE)
        if next_pair != NONE:
            next_pair += pair_shift(self.first_pair, self.horizon, arrival, stage + 1)
        next_state = arrival * self.horizon + stage + 1
        return Step(
            state, pair, step.reward, next_state, step.discount, False, step.truncated, next_pair
        )


def staged_first_pair(first_pair: np.ndarray, horizon: int) -> np.ndarray:
    """`first_pair` for the states at every stage."""
    within = first_pair[:-1, None] * horizon + np.diff(first_pair)[:, None] * np.arange(horizon)
    return np.append(within, first_pair[-1] * horizon)


def staged_pairs(choices: Choices, horizon: int) -> np.ndarray:
    """The number of every pair at every stage, with a row for each stage."""
    stages = np.arange(horizon)[:, None]
    shifts = pair_shift(choices.first_pair, horizon, choices.pair_state, stages)  # type: ignore[arg-type]
    return np.arange(choices.pair_count) + shifts
