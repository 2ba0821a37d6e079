"""Durations, a horizon and a time limit, around any environment."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import call_python, inline, record, record_like
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Adapter, Environment, Step


@record
class Wrapper(NamedTuple):
    """Passes on all but `step`."""

    inner: Environment

    def reset(self, copy: int, rng: Random) -> int:
        return self.inner.reset(copy, rng)

    def observe(self, state: int, row: np.ndarray) -> None:
        self.inner.observe(state, row)

    def pairs(self, state: int) -> tuple[int, int]:
        return self.inner.pairs(state)

    def action(self, state: int, pair: int) -> int:
        return self.inner.action(state, pair)

    def won(self, state: int) -> bool:
        return self.inner.won(state)


@inline
def cut_if(overdue: bool, step: Step) -> Step:
    state, pair, reward, next_state, discount, terminated, truncated, next_pair, duration = step
    truncated = (truncated or overdue) and not terminated
    return Step(
        state, pair, reward, next_state, discount, terminated, truncated, next_pair, duration
    )


@record_like(Wrapper)
class TimeLimit(NamedTuple):
    """The record stops, but the process would go on, so the next state keeps its value."""

    inner: Environment
    limit: int

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        return cut_if(age >= self.limit, self.inner.step(state, pair, age, rng))


@record_like(Wrapper)
class Timed(NamedTuple):
    """The discount is for each unit of time, and one of the measures says how many have passed."""

    inner: Environment
    measured: np.ndarray
    column: int
    discount: float

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        _, pair, reward, to, _, ended, cut, next_pair, _ = self.inner.step(state, pair, age, rng)
        duration = self.measured[self.column]
        discount = 0.0 if ended else self.discount**duration
        return Step(state, pair, reward, to, discount, ended, cut, next_pair, duration)


@record_like(Wrapper)
class Horizon(NamedTuple):
    """The episode terminates, and its last reward includes the final value of where it stands."""

    inner: Environment
    horizon: int
    sign: float
    final_values: np.ndarray
    on_final_value: int

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        step = self.inner.step(state, pair, age, rng)
        if age < self.horizon or step.terminated:
            return step
        if self.on_final_value:
            call_python(self.on_final_value)
        reward = step.reward + step.discount * self.sign * self.final_values[step.next_state]
        return Step(
            state, step.pair, reward, step.next_state, 0.0, True, False, NONE, step.duration
        )


def limited(adapter: Adapter, time_limit: int) -> Environment:
    """The adapter's environment, under the problem's horizon and `time_limit`."""
    environment, objective = adapter.environment(), adapter.objective
    if (column := objective.duration_at) is not None:
        environment = Timed(environment, adapter.measured, column, objective.discount)
    if objective.horizon:
        final = adapter.final_values
        environment = Horizon(environment, objective.horizon, objective.sign, *final)
    return TimeLimit(environment, time_limit)  # type: ignore[return-value]
