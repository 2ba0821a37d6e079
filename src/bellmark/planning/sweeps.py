"""The Bellman operator: one backup of every state."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT
from bellmark.model.log import number_keys
from bellmark.planning.linalg.rows import Rows, block, mean_of
from bellmark.planning.solvers.shared_rows import shared_rows
from bellmark.planning.table import Table


class Swept(NamedTuple):
    low: float
    high: float
    """The least and greatest change in a value."""
    largest: float
    """No value, old or new, is larger in size."""
    rounding: float
    """A bound on the error in each new value."""

    @classmethod
    def of(cls, table: Table, low: float, high: float, largest_new: float) -> "Swept":
        largest = largest_new + max(-low, high)
        # A sum of n terms, whose probabilities were themselves rescaled by a sum of n terms.
        rounding = UNIT * (2 * table.longest + 6) * (2 * largest + table.cancelled)
        return cls(low, high, largest, rounding)

    @property
    def grain(self) -> float:
        """A spread this small is noise, and no sweep will lessen it."""
        return 4 * UNIT * self.largest

    def spread(self, ends: bool) -> float:
        """How much the changes differ. Where the episode `ends`, the sink's change of 0 counts."""
        return max(self.high, 0.0) - min(self.low, 0.0) if ends else self.high - self.low


class Sweeper:
    """Sweeps a table on every core, summing each distinct row once."""

    def __init__(self, table: Table) -> None:
        self.table, self.shared = table, shared_rows(table)
        self.cost = len(table.reward if self.shared else table.rows.target)

    def sweep(self, values: np.ndarray, updated: np.ndarray, pairs: np.ndarray) -> Swept:
        """Fill `updated` with each state's best backup of `values`, and `pairs` with its pair."""
        table, shared = self.table, self.shared
        row, means = (shared.row, shared.rows.expect(values)) if shared else (None, None)
        found = in_pieces(
            lambda *piece: _sweep(table, row, means, values, updated, pairs, *piece),
            table.size,
            self.cost,
        )
        low, high, largest = zip(*found, strict=True)
        return Swept.of(table, min(low), max(high), max(largest))

    def correction(
        self, pairs: np.ndarray, change: np.ndarray
    ) -> tuple[Rows, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """What a policy's value still lacks is the worth of `change` along its chain.

        Gives a chain, its rewards, and a function from their worth to that correction. Where rows
        are shared, the chain runs between the rows in use, of which there may be very few.
        """
        if self.shared is None:
            return self.table.rows.take(pairs), change, lambda worth: worth
        used, number = number_keys(np.where(pairs >= 0, self.shared.row[pairs] + 1, 0))
        rows, discount = self.shared.rows.take(used.astype(np.int64) - 1), self.table.discount
        return rows.renamed(number), rows.expect(change), lambda x: change + discount * x[number]


@lean_kernel
def _sweep(
    table: Table,
    row: np.ndarray | None,
    means: Any,
    values: np.ndarray,
    updated: np.ndarray,
    pairs: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, float]:
    low, high, largest = np.inf, -np.inf, 0.0
    for state in range(np.uint64(begin), np.uint64(end)):
        best, top = np.int64(-1), -np.inf
        for pair in block(table.first_pair, state):
            mean = mean_of(table.rows, pair, values) if row is None else means[row[pair]]
            score = table.reward[pair] + table.discount * mean
            if score > top:
                best, top = np.int64(pair), score
        if best < 0:
            top = 0.0
        else:
            low, high = min(low, top - values[state]), max(high, top - values[state])
        largest = max(largest, abs(top))
        updated[state], pairs[state] = top, best
    return low, high, largest
