"""What every rule works with: values, a way to choose, and the one update."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.random import Random

ENTRY = struct(
    state=np.int64,
    pair=np.int64,
    old=np.float64,
    alpha=np.float64,
    eligibility=np.float64,
    reward=np.float64,
    discount=np.float64,
    next_value=np.float64,
    predicted=np.float64,
    part=np.int64,
    moved=np.float64,  # how far the value really went, which with features the rest does not say
)


class Values(Protocol):
    """A `record` that holds a value function. States and pairs are numbered by the environment."""

    @property
    def part(self) -> int:
        """0, or which half of a double learner this is."""

    def pairs(self, state: int) -> tuple[int, int]:
        """The first pair of `state`, and one past its last."""

    def value(self, state: int, pair: int) -> float: ...

    def best(self, state: int) -> float:
        """The value of the best pair in `state`. It is finite even if the state is terminal."""

    def highest(self, state: int) -> float:
        """The highest `value` in `state`: `best`, unless averages pick the best pair."""

    def greedy(self, state: int, rng: Random) -> int:
        """A pair of highest value, with ties broken at random."""

    def place(self, state: int) -> int:
        """The number under which the state's identity is kept."""

    def key(self, state: int, pair: int) -> int:
        """Where the value is stored, for keeping other facts about it."""

    def visits(self, state: int, pair: int) -> int: ...

    def count_visit(self, state: int, pair: int) -> None: ...

    def add(self, state: int, pair: int, amount: float) -> None:
        """Move the value along its gradient."""


class Target(NamedTuple):
    """A value to move toward: `reward + discount * next_value`."""

    reward: float
    discount: float
    next_value: float


@record
class Agent(NamedTuple):
    values: Values
    explorer: Any
    step_size: Any
    rng: Random
    clock: np.ndarray
    journal: np.ndarray
    """The first updates, for `explain`. It is empty if they are not wanted."""
    penalties: Any

    def choose_next(self, state: int) -> int:
        """Choose the next action now, for a target that depends on it."""
        pair = self.explorer.choose(self, state)
        self.clock[0].promised = pair
        return pair

    def update(self, state: int, pair: int, target: Target) -> float:
        """Count a visit and move the value toward `target`. Gives the error before the move."""
        return self.update_in(self.values, state, pair, target)

    def update_in(self, values: Values, state: int, pair: int, target: Target) -> float:
        predicted = values.value(state, pair)
        values.count_visit(state, pair)
        if not self.penalties.swamps(values, state, pair, target):
            self.step_size.observe(target, predicted)
        error = self.step_size.error(target, predicted)
        self.move(values, state, pair, target, predicted, 1.0)
        return error

    def move(
        self,
        values: Values,
        state: int,
        pair: int,
        target: Target,
        predicted: float,
        eligibility: float,
    ) -> None:
        """The update itself: value += alpha * eligibility * (target - predicted)."""
        clock = self.clock[0]
        alpha = self.step_size.rate(clock, values.visits(state, pair) - 1)
        noting = clock.noted < len(self.journal)
        old = values.value(state, pair) if noting else 0.0
        values.add(state, pair, alpha * eligibility * self.step_size.error(target, predicted))
        if noting:
            self.note(values, state, pair, old, alpha, eligibility, target, predicted)

    def note(
        self,
        values: Values,
        state: int,
        pair: int,
        old: float,
        alpha: float,
        eligibility: float,
        target: Target,
        predicted: float,
    ) -> None:
        """Record an update that has just been made."""
        clock, level = self.clock[0], self.step_size.level()
        entry = self.journal[clock.noted]
        clock.noted += 1
        entry.part, entry.state, entry.pair = values.part, state, pair
        entry.moved = values.value(state, pair) - old
        entry.alpha, entry.eligibility = alpha, eligibility
        entry.reward, entry.discount = target.reward, target.discount
        entry.old, entry.predicted = old + level, predicted + level
        entry.next_value = target.next_value + level
