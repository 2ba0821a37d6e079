"""Exploring by hoping for the best. Hopes have a table of their own, so results hold no bonus."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark._jit import call_python, record_like
from bellmark.base.errors import ModelError, check_number
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import needs_table
from bellmark.learning.tabular.table import ValueTable


@record_like(Explorer)
class Optimist(NamedTuple):
    """Q-learning on `hopes`, with the target r + γ max f(u, n). `scores` holds f(u, n)."""

    hopes: np.ndarray
    scores: ValueTable
    bonus: float
    own_function: int
    mail: np.ndarray

    def choose(self, agent: Agent, state: int) -> int:
        return self.scores.greedy(state, agent.rng)

    def expected(self, agent: Agent, state: int) -> float:
        return agent.values.value(state, self.choose(agent, state))

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        state, pair, visits = step.state, step.pair, self.scores.visits(step.state, step.pair)
        target = step.reward + step.discount * self.scores.best(step.next_state)
        alpha = agent.step_size.rate(agent.clock[0], visits)
        self.hopes[pair] += alpha * (target - self.hopes[pair])
        self.scores.count_visit(state, pair)
        self.scores.set(state, pair, self.score(self.hopes[pair], visits + 2))

    def score(self, hope: float, count: int) -> float:
        if self.own_function == 0:
            return hope + self.bonus / count
        self.mail[0], self.mail[1] = hope, count
        call_python(self.own_function)
        return self.mail[0]


@dataclass(frozen=True)
class ExplorationFunction(Exploration):
    """Act on, and bootstrap from, `f(u, n)`: `u` is a value and `n` is 1 + its earlier visits.

    By default `f(u, n) = u + k / n`. Under `minimize`, `u` is minus the cost.
    """

    k: float = 1.0
    f: Callable[[float, int], float] | None = None

    def __post_init__(self) -> None:
        if callable(self.k):
            raise ModelError("Give the function by name, as in ExplorationFunction(f=...).")
        check_number("k", self.k, 0)

    def explorer(self, space: Space) -> Optimist:
        tables, mail, f = needs_table(space, self), np.zeros(2), self.f
        hopes = np.zeros(tables.pair_room)
        if f is None:
            return Optimist(hopes, tables.table(self.k), float(self.k), 0, mail)

        def call() -> None:
            mail[0] = check_number("The exploration function", f(mail.item(0), int(mail[1])))

        space.adapter.callbacks.append(call)
        untried = check_number("The exploration function", f(0.0, 1))
        return Optimist(hopes, tables.table(untried), 0.0, id(call), mail)


@dataclass(frozen=True)
class OptimisticStart(Exploration):
    """Act greedily on values that start at `value`, which should be better than any true one."""

    value: float

    def __post_init__(self) -> None:
        check_number("value", self.value)

    def explorer(self, space: Space) -> Optimist:
        tables, hope = needs_table(space, self), space.objective.sign * self.value
        return Optimist(np.full(tables.pair_room, hope), tables.table(hope), 0.0, 0, np.zeros(2))
