"""Sweeps that pass over any action which cannot yet have caught up (Hastings, 1976).

If the values have drifted apart by d since a state's actions were compared, no action has gained
more than d on another. Until d passes the best action's lead, only that action needs a backup.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, wide
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT
from bellmark.planning.linalg.rows import Rows, block, mean_of
from bellmark.planning.sweeps import Swept
from bellmark.planning.table import Table


class _Leaders(NamedTuple):
    """Each state's best pair, copied side by side so that sweeping them stays in the cache."""

    pairs: np.ndarray
    reward: np.ndarray
    rows: Rows
    """Each is padded with zeros to the length of its state's longest."""
    safe_until: np.ndarray
    """The drift at which another pair could take the lead."""


class LazySweeper:
    """Holds the `values`, which start at 0."""

    def __init__(self, table: Table) -> None:
        size, first = table.size, np.empty(table.size + 1, np.int64)
        self._table, self._drift = table, 0.0
        self.entries = _make_room(table, first)
        self.values, self.backups = np.zeros(size), np.zeros(size)
        self.pairs = np.full(size, -1, np.int32)
        rows = Rows(first, np.empty(self.entries, np.uint32), np.empty(self.entries))
        self._leaders = _Leaders(self.pairs, np.empty(size), rows, np.full(size, -np.inf))

    def sweep(self, greedy: bool) -> tuple[Swept, int, int]:
        """Fill `backups`. Also gives how many transitions were compared, and actions changed."""
        table, drift = self._table, self._drift if greedy else -np.inf
        found = in_pieces(
            lambda *piece: _sweep(table, self._leaders, drift, self.values, self.backups, *piece),
            table.size,
            len(table.rows.target) if greedy else self.entries + table.size,
        )
        low, high, largest, compared, changed = zip(*found, strict=True)
        return Swept.of(table, min(low), max(high), max(largest)), sum(compared), sum(changed)

    def advance(self, swept: Swept) -> None:
        """Take the backups as the values."""
        self.values, self.backups = self.backups, self.values
        self._add_drift(swept.spread(self._table.ends) + 8 * swept.rounding)

    def extrapolate(self, earlier: np.ndarray, rate: float) -> None:
        """Jump to the limit of steps that shrink by `rate`, the last being from `earlier`."""
        jump = (self.values - earlier) * (rate / (1 - rate))
        self.values += jump
        moved = np.ptp(jump if self._table.ends else jump[:-1])
        self._add_drift(moved + 8 * UNIT * (np.abs(self.values).max() + moved))

    def _add_drift(self, drift: float) -> None:
        self._drift = np.nextafter(self._drift + drift, np.inf)


@lean_kernel
def _make_room(table: Table, first: np.ndarray) -> int:
    first[0] = total = 0
    for state in range(len(first) - 1):
        longest = 0
        for pair in block(table.first_pair, state):
            longest = max(longest, len(block(table.rows.first, pair)))
        total += wide(longest)
        first[state + 1] = total
    return total


@lean_kernel
def _sweep(
    table: Table,
    leaders: _Leaders,
    drift: float,
    values: np.ndarray,
    backups: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, float, int, int]:
    rows, own, one = table.rows, leaders.rows, np.uint64(1)
    low, high, largest, compared, changed = np.inf, -np.inf, 0.0, 0, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        if own.first[state] == own.first[state + one]:
            continue
        if drift <= leaders.safe_until[state]:
            top = leaders.reward[state] + table.discount * mean_of(own, state, values)
        else:
            best, top, second = table.first_pair[state], -np.inf, -np.inf
            for pair in block(table.first_pair, state):
                ahead = mean_of(rows, pair, values) if drift > 0 else 0.0
                score = table.reward[pair] + table.discount * ahead
                second = max(second, min(score, top))
                best = np.int64(pair) if score > top else best
                top = max(top, score)
            leaders.safe_until[state] = drift + (top - second) * (1 - 1e-9)
            compared += (
                rows.first[table.first_pair[state + one]] - rows.first[table.first_pair[state]]
            )
            if best != leaders.pairs[state]:
                changed += 1
                leaders.pairs[state], leaders.reward[state] = best, table.reward[best]
                place = np.uint64(own.first[state])
                for entry in block(rows.first, best):
                    own.target[place] = rows.target[entry]
                    own.probability[place] = rows.probability[entry]
                    place += one
                for spare in range(place, np.uint64(own.first[state + one])):
                    own.target[spare], own.probability[spare] = state, 0.0
        backups[state] = top
        low, high = min(low, top - values[state]), max(high, top - values[state])
        largest = max(largest, abs(top))
    return low, high, largest, compared, changed
