"""A policy's visits by random walks on the table, at a cost that no chain can raise."""

import math

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import frozen
from bellmark.base.random import Random, seeded
from bellmark.planning.linalg.rows import Rows, block
from bellmark.planning.table import ModelTable

_STEPS, _LONGEST, _FORESIGHT = 1_500_000, 30_000, 5
_PER_STEP = 25  # the work in one, beyond the entries that it reads


class Walks:
    """Each walk has the same start and random numbers, whichever policy takes it."""

    def __init__(self, table: ModelTable, start: np.ndarray) -> None:
        self._table, self.work, discount = table, 0.0, table.discount
        length = min(math.ceil(_FORESIGHT / (1 - discount)), _LONGEST)
        self._weights = discount ** np.arange(length)
        # The second half of a walk stands for all that would follow it.
        self._weights[length // 2 :] += discount**length / (1 - discount) / (length - length // 2)
        draws = np.random.default_rng(0).random(_STEPS // 10) * start.sum()
        self._starts = np.searchsorted(np.cumsum(start), draws)

    def visits(self, pairs: np.ndarray) -> np.ndarray:
        """The discounted visits to each state."""
        visits, pairs = np.zeros(self._table.size), frozen(pairs, np.int64)
        walks, read = _walk(self._table.rows, pairs, self._starts, self._weights, seeded(0), visits)
        self.work += read
        return visits / walks


@lean_kernel
def _walk(
    rows: Rows,
    pairs: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    rng: Random,
    visits: np.ndarray,
) -> tuple[int, int]:
    walks = steps = read = 0
    while walks < len(starts) and steps < _STEPS:
        rng.counter[0] = walks
        state = np.int64(starts[walks])
        for weight in weights:
            if pairs[state] < 0:
                break
            visits[state] += weight
            draw, steps, entries = rng.uniform(), steps + 1, block(rows.first, pairs[state])
            for entry in entries:
                state, draw = np.int64(rows.target[entry]), draw - rows.probability[entry]
                read += 1
                if draw < 0:
                    break
        walks += 1
    return walks, read + _PER_STEP * steps
