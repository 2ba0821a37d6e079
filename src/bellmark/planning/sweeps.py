"""The Bellman operator: one backup of every state."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.planning.rows import block, mean_of
from bellmark.planning.table import UNIT, Table
from bellmark.planning.threads import in_pieces


class Swept(NamedTuple):
    low: float
    high: float
    """The least and greatest change in a value."""
    rounding: float
    """A bound on the error in each new value."""

    def spread(self, ends: bool) -> float:
        """How much the changes differ. Where the episode `ends`, the sink's change of 0 counts."""
        return max(self.high, 0.0) - min(self.low, 0.0) if ends else self.high - self.low


class Sweeper:
    def __init__(self, table: Table) -> None:
        self.table = table

    def sweep(self, values: np.ndarray, updated: np.ndarray, pairs: np.ndarray) -> Swept:
        """Fill `updated` with each state's best backup of `values`, and `pairs` with its pair."""
        table = self.table
        found = in_pieces(
            lambda *piece: _sweep(table, values, updated, pairs, *piece),
            table.size,
            len(table.rows.target),
        )
        low, high, largest = zip(*found, strict=True)
        rounding = UNIT * (2 * table.longest + 6) * (2 * max(largest) + table.cancelled)
        return Swept(min(low), max(high), rounding)


@lean_kernel
def _sweep(
    table: Table, values: np.ndarray, updated: np.ndarray, pairs: np.ndarray, begin: int, end: int
) -> tuple[float, float, float]:
    low, high, largest = np.inf, -np.inf, 0.0
    for state in range(begin, end):
        best, top = np.int64(-1), -np.inf
        for pair in block(table.first_pair, state):
            score = table.reward[pair] + table.discount * mean_of(table.rows, pair, values)
            if score > top:
                best, top = np.int64(pair), score
        if best < 0:
            top = 0.0
        else:
            low, high = min(low, top - values[state]), max(high, top - values[state])
        largest = max(largest, abs(top), abs(values[state]))
        updated[state], pairs[state] = top, best
    return low, high, largest
