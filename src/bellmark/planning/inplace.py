"""Gauss-Seidel sweeps, in an order that carries good news backward through the whole model."""

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.model.choices import offsets
from bellmark.planning.rows import Rows, block, mean_of
from bellmark.planning.table import Table


class InPlace:
    """A copy of a table, ordered by a search backward from the states of highest `values`.

    Each pair's chance of staying put is solved for, and the discount folded in.
    """

    def __init__(self, table: Table, values: np.ndarray) -> None:
        rows, size = table.rows, table.size
        by_state = Rows.of(rows.first[table.first_pair], rows.target, rows.probability)
        self._order, place = np.empty(size, np.int64), np.full(size, -1, np.int32)
        seeds = np.argsort(np.where(table.counts > 0, -values, np.inf))
        _search(by_state.transposed(size), seeds, self._order, place)
        # Rows of one length spare the processor a wrong guess at the end of each.
        width = table.longest * (table.longest * len(table.reward) <= 1.5 * len(rows.target))
        room = max(width * len(table.reward), len(rows.target))
        self._first_pair = offsets(table.counts[self._order])
        self._reward = np.empty(len(table.reward))
        self._rows = Rows(np.zeros_like(rows.first), np.empty(room, np.uint32), np.empty(room))
        _rearrange(table, self._order, place, width, self._reward, self._rows)

    def sweep(self, values: np.ndarray, count: int) -> None:
        """Improve `values`. One sweep in four runs the other way, in case the news does."""
        ordered = values[self._order]
        for number in range(count):
            _sweep(self._first_pair, self._reward, self._rows, ordered, number % 4 == 1)
        values[self._order] = ordered


@lean_kernel
def _search(sources: Rows, seeds: np.ndarray, order: np.ndarray, place: np.ndarray) -> None:
    count = done = 0
    for seed in seeds:
        if place[seed] < 0:
            order[count], place[seed] = seed, count
            count += 1
        while done < count:
            for entry in block(sources.first, order[done]):
                source = sources.target[entry]
                if place[source] < 0:
                    order[count], place[source] = source, count
                    count += 1
            done += 1


@lean_kernel
def _rearrange(
    table: Table, order: np.ndarray, place: np.ndarray, width: int, reward: np.ndarray, rows: Rows
) -> None:
    given, discount = table.rows, table.discount
    row = count = 0
    for state in order:
        for pair in block(table.first_pair, state):
            leaving = 0.0
            for entry in block(given.first, pair):
                leaving += given.probability[entry] * (given.target[entry] != state)
            repeats = 1.0 / (1.0 - discount + discount * leaving)
            for entry in block(given.first, pair):
                if given.target[entry] != state:
                    rows.target[count] = place[given.target[entry]]
                    rows.probability[count] = repeats * discount * given.probability[entry]
                    count += 1
            while count < rows.first[row] + width:
                rows.target[count], rows.probability[count] = place[-1], 0.0
                count += 1
            reward[row], rows.first[row + 1] = repeats * table.reward[pair], count
            row += 1


@lean_kernel
def _sweep(
    first_pair: np.ndarray, reward: np.ndarray, rows: Rows, values: np.ndarray, backward: bool
) -> None:
    for step in range(len(values)):
        state, top = np.uint64(len(values) - 1 - step if backward else step), -np.inf
        for pair in block(first_pair, state):
            top = max(top, reward[pair] + mean_of(rows, pair, values))
        if top > -np.inf:
            values[state] = top
