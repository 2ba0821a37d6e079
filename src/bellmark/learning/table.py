"""Values held in a table."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, record, struct, wide
from bellmark.learning.agent import Values
from bellmark.model.random import Random

_CELL = struct(value=np.float64, visits=np.int64)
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


@record
class Table(NamedTuple):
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
            value = self.value(state, pair)
            leader = pair if value > top else leader
            rival, top = max(rival, min(top, value)), max(top, value)
        ranking = self.rankings[np.uint64(state)]
        ranking.leader, ranking.top, ranking.rival = leader, top, rival

    def fill(self, states: slice, values: np.ndarray) -> None:
        """From Python, give all the pairs of each of `states` one value."""
        first = self.first_pair[states.start : states.stop + 1]
        self.cells["value"][first[0] : first[-1]] = np.repeat(values, np.diff(first))
        self.rankings["top"][states] = self.rankings["rival"][states] = values


@record
class StateTable(Table):
    """A value for each state, whichever action is taken."""

    def key(self, state: int, pair: int) -> int:
        return state

    def value(self, state: int, pair: int) -> float:
        return self.cells[state].value

    def visits(self, state: int, pair: int) -> int:
        return self.cells[state].visits

    def count_visit(self, state: int, pair: int) -> None:
        self.cells[state].visits += 1

    def best(self, state: int) -> float:
        return self.cells[state].value

    def set(self, state: int, pair: int, value: float) -> None:
        self.cells[state].value = value

    def fill(self, states: slice, values: np.ndarray) -> None:
        self.cells["value"][states] = values


def new_table(
    first_pair: np.ndarray, size: int, value: float, kind: type[Table] = Table, part: int = 0
) -> Table:
    """A table of `size` cells that all hold `value`."""
    table = kind(first_pair, np.zeros(size, _CELL), np.zeros(len(first_pair) - 1, _RANKING), part)
    if value:
        table.cells["value"] = table.rankings["top"] = table.rankings["rival"] = value
    return table
