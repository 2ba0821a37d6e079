"""Values held in a table."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, record, struct, wide
from bellmark.base.random import Random
from bellmark.learning.agent import Values

_CELL = struct(value=np.float64, visits=np.int64)
_AVERAGED_CELL = struct(value=np.float64, visits=np.int64, latest=np.float64)
_RANKING = struct(top=np.float64, rival=np.float64, leader=np.uint32)


@inline
def scan_for_best(values: Values, state: int, rng: Random) -> int:
    """A pair of highest value, with ties broken at random."""
    first, last = values.pairs(state)
    chosen, best, ties = first, -np.inf, 0
    for pair in range(first, last):
        value = values.value(state, pair)
        if value > best:
            chosen, best, ties = pair, value, 1
        elif value == best:
            ties += 1
            chosen = pair if rng.below(ties) == 0 else chosen
    return chosen


@inline
def scan_for_highest(values: Values, state: int) -> float:
    first, last = values.pairs(state)
    highest = 0.0 if first == last else -np.inf
    for pair in range(first, last):
        highest = max(highest, values.value(state, pair))
    return highest


@record
class ValueTable(NamedTuple):
    """A value for each pair. Each state's best is kept up to date, so most steps search nothing.

    In a ranking, `top` is the highest value. If `rival < top`, then `leader` has that value and
    no other pair has more than `rival`.
    """

    first_pair: np.ndarray
    cells: np.ndarray
    rankings: np.ndarray
    part: int = 0

    def pairs(self, state: int) -> tuple[int, int]:
        return self.first_pair[np.uint64(state)], self.first_pair[np.uint64(state + 1)]

    def place(self, state: int) -> int:
        return state

    def key(self, state: int, pair: int) -> int:
        return pair

    def value(self, state: int, pair: int) -> float:
        return self.cells[np.uint64(pair)].value

    def visits(self, state: int, pair: int) -> int:
        return self.cells[np.uint64(pair)].visits

    def count_visit(self, state: int, pair: int) -> None:
        self.cells[np.uint64(pair)].visits += 1

    def best(self, state: int) -> float:
        return self.rankings[np.uint64(state)].top

    def highest(self, state: int) -> float:
        return self.best(state)

    def greedy(self, state: int, rng: Random) -> int:
        ranking = self.rankings[np.uint64(state)]
        if ranking.rival < ranking.top:
            return wide(ranking.leader)
        return scan_for_best(self, state, rng)

    def add(self, state: int, pair: int, amount: float) -> None:
        self.set(state, pair, self.value(state, pair) + amount)

    def set(self, state: int, pair: int, value: float) -> None:
        self.cells[np.uint64(pair)].value = value
        ranking = self.rankings[np.uint64(state)]
        settled = ranking.rival < ranking.top
        if settled and pair == ranking.leader and value > ranking.rival:
            ranking.top = value
        elif settled and pair != ranking.leader and value < ranking.top:
            ranking.rival = max(ranking.rival, value)
        else:
            self.rank(state)

    def rank(self, state: int) -> None:
        first, last = self.pairs(state)
        leader, top, rival = first, -np.inf, -np.inf
        for pair in range(first, last):
            value = self.cells[np.uint64(pair)].value
            leader = pair if value > top else leader
            rival, top = max(rival, min(top, value)), max(top, value)
        ranking = self.rankings[np.uint64(state)]
        ranking.leader, ranking.top, ranking.rival = leader, top, rival


@inline
def _newest_share(terms: int) -> float:
    """Weighs each term of an average by about the cube of its number."""
    return 4.0 / (3.0 + terms)


@record
class AveragedTable(ValueTable):
    """A table for large, noisy steps. They move `latest`, and `value` is its running average.

    The average picks the best action and is what the user sees. Targets use the `latest` value of
    that action, so they spread at full speed, yet take no maximum over noise.
    """

    def value(self, state: int, pair: int) -> float:
        return self.cells[np.uint64(pair)].latest

    def best(self, state: int) -> float:
        ranking = self.rankings[np.uint64(state)]
        return self.cells[ranking.leader].latest if ranking.rival < ranking.top else ranking.top

    def highest(self, state: int) -> float:
        first, last = self.pairs(state)
        return self.best(state) if first == last else scan_for_highest(self, state)

    def count_visit(self, state: int, pair: int) -> None:
        """Each visit adds one term to the average, which `add` then revises and ranks."""
        cell = self.cells[np.uint64(pair)]
        cell.visits += 1
        cell.value += _newest_share(cell.visits) * (cell.latest - cell.value)

    def add(self, state: int, pair: int, amount: float) -> None:
        cell = self.cells[np.uint64(pair)]
        cell.latest += amount
        self.set(state, pair, cell.value + _newest_share(cell.visits) * amount)


@record
class StateTable(NamedTuple):
    """A value for each state, whichever action is taken. `inner` has one pair for each state."""

    first_pair: np.ndarray
    inner: ValueTable
    part: int = 0

    def pairs(self, state: int) -> tuple[int, int]:
        return self.first_pair[state], self.first_pair[state + 1]

    def place(self, state: int) -> int:
        return state

    def key(self, state: int, pair: int) -> int:
        return state

    def value(self, state: int, pair: int) -> float:
        return self.inner.value(state, state)

    def visits(self, state: int, pair: int) -> int:
        return self.inner.visits(state, state)

    def count_visit(self, state: int, pair: int) -> None:
        self.inner.count_visit(state, state)

    def best(self, state: int) -> float:
        return self.inner.value(state, state)

    def add(self, state: int, pair: int, amount: float) -> None:
        self.inner.add(state, state, amount)


def new_table(
    first_pair: np.ndarray, size: int, value: float, averaged: bool = False, part: int = 0
) -> ValueTable:
    """A table of `size` cells that all hold `value`."""
    kind, cell = (AveragedTable, _AVERAGED_CELL) if averaged else (ValueTable, _CELL)
    table = kind(first_pair, np.zeros(size, cell), np.zeros(len(first_pair) - 1, _RANKING), part)
    if value:
        _fill(table, slice(None), slice(None), value, value)
    return table


def fill_states(table: ValueTable, states: slice, values: np.ndarray) -> None:
    """Give all the pairs of each of `states` one value."""
    first = table.first_pair[states.start : states.stop + 1]
    _fill(table, states, slice(first[0], first[-1]), values, np.repeat(values, np.diff(first)))


def copy_cells(table: ValueTable, state: int, cells: list[int], sources: list[int]) -> None:
    """Into some `cells` of `state`."""
    table.cells[cells] = table.cells[sources]
    values = table.cells["value"][slice(*table.first_pair[state : state + 2])]
    table.rankings["top"][state] = table.rankings["rival"][state] = values.max()


def _fill(table: ValueTable, states: slice, pairs: slice, by_state: Any, by_pair: Any) -> None:
    table.rankings["top"][states] = table.rankings["rival"][states] = by_state
    table.cells["value"][pairs] = by_pair
    if isinstance(table, AveragedTable):
        table.cells["latest"][pairs] = by_pair
