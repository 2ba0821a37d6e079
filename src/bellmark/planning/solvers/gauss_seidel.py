"""Gauss-Seidel sweeps, in an order that carries good news backward through the whole model."""

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import offsets
from bellmark.base.threads import in_pieces
from bellmark.planning.linalg.rows import Rows, block, mean_of
from bellmark.planning.table import ModelTable

SETUP = 60
"""About what it takes to arrange a table and settle it, in sweeps."""

_WINDOW_LAYERS = 32
_WINDOW_SWEEPS = 64
_PASSES = 4


class GaussSeidel:
    """A copy of a table, ordered by a search backward from the states of highest `values`.

    Each pair's chance of staying put is solved for, and the discount folded in.
    """

    def __init__(self, table: ModelTable, values: np.ndarray) -> None:
        rows, size = table.rows, table.size
        by_state = Rows.of(rows.first[table.first_pair], rows.target, rows.probability)
        self._order, place = np.empty(size, np.int64), np.full(size, -1, np.int32)
        seeds = np.argsort(np.where(table.counts > 0, -values, np.inf))
        reach = _search(by_state.transposed(size), seeds, self._order, place)
        self._layer = max(reach // size, 32)
        first_pair, count = offsets(table.counts[self._order]), len(table.reward)
        if table.longest * count <= 1.5 * len(rows.target):
            # Rows of one length spare the processor a wrong guess at the end of each.
            first = np.arange(count + 1) * table.longest
        else:
            shifts = table.first_pair[self._order] - first_pair[:-1]
            first = offsets(rows.lengths[np.arange(count) + np.repeat(shifts, np.diff(first_pair))])
        room = Rows(first, np.empty(first[-1], np.uint32), np.empty(first[-1]))
        self._table = first_pair, np.empty(count), room
        in_pieces(lambda *piece: _rearrange(table, place, *self._table, *piece), size, first[-1])

    def sweep(self, values: np.ndarray, count: int) -> None:
        """Improve `values`. One sweep in four runs the other way, in case the news does."""
        ordered, size = values[self._order], len(values)
        for number in range(count):
            _sweep(*self._table, ordered, 0, size, number % 4 == 1, 0.0)
        values[self._order] = ordered

    def settle(self, values: np.ndarray, tolerance: float) -> int:
        """Sweep a window until its near edge stops changing, and so move it along the order.

        Where the flow runs against the order, as it does toward an exit, the sweeps that each
        state needs do not grow with the model. Elsewhere the window falls behind, and is given
        up. Gives the work done, in sweeps.
        """
        ordered, size, work = values[self._order], len(values), 0
        width = min(_WINDOW_LAYERS * self._layer, size)
        for _ in range(_PASSES):
            front, before = 0, work
            while front < size and work - before < _WINDOW_SWEEPS * (front + width):
                end = min(front + width, size)
                work += end - front
                front = _sweep(*self._table, ordered, front, end, False, tolerance)
            if front < size or work - before < 2 * size:
                break
        values[self._order] = ordered
        return -(-work // size)


@lean_kernel
def _search(sources: Rows, seeds: np.ndarray, order: np.ndarray, place: np.ndarray) -> int:
    """Breadth first. Gives the sum of the queue's lengths, whose mean is the size of a layer."""
    count = done = queued = 0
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
            queued += count - done
            done += 1
    return queued


@lean_kernel
def _rearrange(
    table: ModelTable,
    place: np.ndarray,
    first_pair: np.ndarray,
    reward: np.ndarray,
    rows: Rows,
    begin: int,
    end: int,
) -> None:
    given, discount = table.rows, table.discount
    for state in range(begin, end):
        row = first_pair[place[state]]
        for pair in block(table.first_pair, state):
            leaving = 0.0
            for entry in block(given.first, pair):
                leaving += given.probability[entry] * (given.target[entry] != state)
            repeats, count = 1.0 / (1.0 - discount + discount * leaving), rows.first[row]
            for entry in block(given.first, pair):
                if given.target[entry] != state:
                    rows.target[count] = place[given.target[entry]]
                    rows.probability[count] = repeats * discount * given.probability[entry]
                    count += 1
            for spare in range(count, rows.first[row + 1]):
                rows.target[spare], rows.probability[spare] = place[-1], 0.0
            reward[row] = repeats * table.reward[pair]
            row += 1


@lean_kernel
def _sweep(
    first_pair: np.ndarray,
    reward: np.ndarray,
    rows: Rows,
    values: np.ndarray,
    begin: int,
    end: int,
    backward: bool,
    tolerance: float,
) -> int:
    """Gives the first state that moved by more than `tolerance`, or `end`."""
    moved = end
    for step in range(begin, end):
        state, top = np.uint64(begin + end - 1 - step if backward else step), -np.inf
        for pair in block(first_pair, state):
            top = max(top, reward[pair] + mean_of(rows, pair, values))
        if top > -np.inf:
            if moved == end and abs(top - values[state]) > tolerance:
                moved = step
            values[state] = top
    return moved
