"""The Bellman operator of a stored table. It sums equal rows once, and skips hopeless actions.

Action elimination (Hastings, 1976): no backup rises by more than the value that rises most. So an
action's old score, plus those rises since, is a ceiling. Only one that may be the best is read.
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT
from bellmark.model.log import number_keys
from bellmark.planning.bellman import BellmanOperator, Reduction, Residual
from bellmark.planning.linalg.rows import LONG_ROW, Product, Rows, block, mean_of_any
from bellmark.planning.linalg.shared_rows import shared_rows
from bellmark.planning.table import ModelTable

_LEAST_LENGTH = 4  # a shorter row is as quick to read as to rule out


class _Memory(NamedTuple):
    """What the last backups found. Each ceiling is kept less the total rise at its time."""

    values: np.ndarray
    leader: np.ndarray
    rival: np.ndarray
    """A ceiling on the score of every pair of the state but its leader."""


class TableOperator(BellmanOperator):
    """Its choices are the table's pairs. Backups run on every core."""

    def __init__(self, table: ModelTable) -> None:
        self.table, self.shared = table, shared_rows(table.rows, table.size)
        self.size, self.discount, self.ends = table.size, table.discount, table.ends
        pairs, entries = len(table.reward), table.rows.cost
        self.cost = pairs + self.shared.rows.cost if self.shared else entries
        self._long = entries >= LONG_ROW * pairs
        self._ceiling = None if self.shared or entries < _LEAST_LENGTH * pairs else np.zeros(pairs)
        self.leaders = table.best(table.reward)
        """Each state's best pair at the last backup; at first, that of the most reward."""
        self._memory = _Memory(np.zeros(self.size), self.leaders, np.full(self.size, np.inf))
        self._rise = self._slack = 0.0
        self.ties = 0
        """In how many states the last backup found a rival as good as the leader."""

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        table, shared, memory = self.table, self.shared, self._memory
        step = self.discount * _greatest_rise(table.first_pair, self.ends, memory.values, values)
        self._rise += step + self._slack + 4 * UNIT * (abs(step) + abs(self._rise))
        row, means = (shared.row, shared.rows.expect(values)) if shared else (None, None)
        parts = table, row, means, self._ceiling, memory, self._rise, updated
        found = in_pieces(lambda *piece: _backup(*parts, *piece), self.size, self.cost)
        low, high, largest, read, ties = zip(*found, strict=True)
        choices[:], self.ties = memory.leader, sum(ties)
        self.cost = self.size + sum(read) + (shared.rows.cost if shared else 0)
        residual = Residual.of(min(low), max(high), max(largest), table.longest, table.cancelled)
        self._slack = 4 * residual.rounding
        return residual

    def chain(self, choices: np.ndarray) -> Rows | Product:
        return self.table.rows.view(choices) if self._long else self.table.rows.take(choices)

    def reduced(self, choices: np.ndarray) -> Reduction:
        """Where rows are shared, the chain runs between those in use, which may be very few."""
        if self.shared is None:
            return super().reduced(choices)
        used, number = number_keys(np.where(choices >= 0, self.shared.row[choices] + 1, 0))
        rows = self.shared.rows.take(used.astype(np.int64) - 1)
        return Reduction(
            rows.renamed(number), used > 0, rows.expect, lambda b, x: b + self.discount * x[number]
        )


@lean_kernel
def _greatest_rise(first_pair: np.ndarray, ends: bool, old: np.ndarray, new: np.ndarray) -> float:
    """Also copies `new` to `old`."""
    rise = 0.0 if ends else -np.inf
    for state in range(len(old)):
        change, old[state] = new[state] - old[state], new[state]
        if change > rise and first_pair[state] < first_pair[state + 1]:
            rise = change
    return rise


@lean_kernel
def _backup(
    table: ModelTable,
    row: Any,
    means: Any,
    ceiling: Any,
    memory: _Memory,
    rise: float,
    updated: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, float, int, int]:
    rows, reward, discount, values = table.rows, table.reward, table.discount, memory.values
    low, high, largest, read, ties = np.inf, -np.inf, 0.0, 0, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        pairs = block(table.first_pair, state)
        if len(pairs) == 0:
            updated[state] = 0.0
            continue
        best = leader = np.uint64(memory.leader[state])
        mean = mean_of_any(rows, leader, values) if row is None else means[row[leader]]
        top = bar = reward[leader] + discount * mean
        read += rows.first[leader + np.uint64(1)] - rows.first[leader] if row is None else 1
        if ceiling is not None:
            ceiling[leader] = discount * mean - rise
        if not memory.rival[state] + rise < top:
            top = second = -np.inf
            for pair in pairs:
                if ceiling is None:
                    mean = mean_of_any(rows, pair, values) if row is None else means[row[pair]]
                    score = reward[pair] + discount * mean
                else:
                    score = bar if pair == leader else reward[pair] + ceiling[pair] + rise
                    if pair != leader and not score < max(top, bar):
                        mean = discount * mean_of_any(rows, pair, values)
                        score, ceiling[pair] = reward[pair] + mean, mean - rise
                        read += rows.first[pair + np.uint64(1)] - rows.first[pair]
                second = max(second, min(score, top))
                best = np.uint64(pair) if score > top else best
                top = max(top, score)
            memory.leader[state], memory.rival[state] = best, second - rise
            ties += top - second <= 16 * UNIT * abs(top)
            if ceiling is None and row is None:
                read += rows.first[pairs.stop] - rows.first[pairs.start]
            else:
                read += len(pairs)
        updated[state] = top
        if top > -np.inf:  # which it is not where a horizon leaves no way round a dead end
            low, high = min(low, top - values[state]), max(high, top - values[state])
            largest = max(largest, abs(top))
    return low, high, largest, read, ties
