"""Exploring by optimism, which has a table of its own, so that results hold no bonus."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bellmark._jit import call_python, record_like, struct
from bellmark.base.errors import ModelError, check_number
from bellmark.base.words import shown
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.explain import Update, backup
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import TableSpace, needs_table
from bellmark.learning.tabular.table import ValueTable

_LATEST = struct(
    pair=np.int64,
    old=np.float64,
    alpha=np.float64,
    reward=np.float64,
    discount=np.float64,
    ahead=np.float64,
)


@record_like(Explorer)
class OptimisticExplorer(NamedTuple):
    """Q-learning on `u`, with the target r + γ max f(u, n). `scores` holds f(u, n)."""

    u: np.ndarray
    scores: ValueTable
    bonus: float
    own_function: int
    arguments: np.ndarray
    latest: np.ndarray
    """The numbers of the last update of `u`, for `explain`."""

    def choose(self, agent: Agent, state: int) -> int:
        return self.scores.greedy(state, agent.rng)

    def expected(self, agent: Agent, state: int) -> float:
        return agent.values.value(state, self.choose(agent, state))

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        state, pair, visits = step.state, step.pair, self.scores.visits(step.state, step.pair)
        old, ahead = self.u[pair], self.scores.best(step.next_state)
        alpha = agent.step_size.rate(agent.clock[0], visits)
        if len(agent.journal):
            latest = self.latest[0]
            latest.pair, latest.old, latest.alpha = pair, old, alpha
            latest.reward, latest.discount, latest.ahead = step.reward, step.discount, ahead
        self.u[pair] += alpha * (step.reward + step.discount * ahead - old)
        self.scores.count_visit(state, pair)
        self.scores.set(state, pair, self.score(self.u[pair], visits + 2))

    def score(self, u: float, n: int) -> float:
        if self.own_function == 0:
            return u + self.bonus / n
        self.arguments[0], self.arguments[1] = u, n
        call_python(self.own_function)
        return self.arguments[0]

    def _explained(self, update: Update, pair: int) -> Update:
        """With the update of `u` that went with it."""
        tried, old, alpha, reward, discount, ahead = self.latest.item()
        if tried != pair:
            return update
        (f, visits), u = self.scores.cells.item(pair), self.u.item(pair)
        working = backup(old, shown(alpha), reward, discount, ahead, old, u)
        note = f"u ← {working}, f({shown(u)}, {visits + 1}) = {shown(f)}"
        return replace(update, note=note)


def _starting_at(tables: TableSpace, u: float, f: float, bonus: float = 0.0) -> OptimisticExplorer:
    start = np.full(tables.pair_room, u)
    return OptimisticExplorer(start, tables.table(f), bonus, 0, np.zeros(2), np.zeros(1, _LATEST))


@dataclass(frozen=True)
class ExplorationFunction(Exploration):
    """Act on, and bootstrap from, `f(u, n)`: `u` is a value and `n` is 1 + its earlier visits.

    By default `f(u, n) = u + k / n`. Under `minimize`, `u` is minus the cost.

    >>> learner = bm.QLearning(exploration=bm.ExplorationFunction(f=lambda u, n: u + 2 / n**0.5))
    """

    k: float = 1.0
    f: Callable[[float, int], float] | None = None

    def __post_init__(self) -> None:
        if callable(self.k):
            raise ModelError("Give the function by name, as in ExplorationFunction(f=...).")
        check_number("k", self.k, 0)

    def explorer(self, space: Space) -> OptimisticExplorer:
        tables, f = needs_table(space, self), self.f
        if f is None:
            return _starting_at(tables, 0.0, self.k, float(self.k))
        explorer = _starting_at(tables, 0.0, check_number("The exploration function", f(0.0, 1)))

        def call() -> None:
            u, n = explorer.arguments.tolist()
            explorer.arguments[0] = check_number("The exploration function", f(u, int(n)))

        space.adapter.callbacks.append(call)
        return explorer._replace(own_function=id(call))


@dataclass(frozen=True)
class OptimisticStart(Exploration):
    """Act greedily on values that start at `value`, which should be better than any true one.

    >>> learner = bm.QLearning(exploration=bm.OptimisticStart(value=10))
    """

    value: float

    def __post_init__(self) -> None:
        check_number("value", self.value)

    def explorer(self, space: Space) -> OptimisticExplorer:
        start = float(space.objective.sign * self.value)
        return _starting_at(needs_table(space, self), start, start)
