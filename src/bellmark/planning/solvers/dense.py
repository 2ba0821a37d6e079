"""Policy iteration for models whose rows are long, so that the cost is in reading them.

No row is copied, and a row is read only if its pair could be the best. Such a chain forgets its
start in all but a few respects, so GMRES (Saad and Schultz, 1986) evaluates it in a few steps.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT, reordered_sums
from bellmark.planning.linalg.rows import Rows, block, is_run
from bellmark.planning.solvers.shared_rows import Shared
from bellmark.planning.sweeps import Swept
from bellmark.planning.table import Table

_LEAST_LENGTH, _LEAST_FILL = 16, 0.05
_MOST_STEPS = 40
_LARGE_STEP = 600_000
"""From this many entries, each step is shared among the cores and gives Ctrl-C a chance."""


def is_dense(table: Table) -> bool:
    length = len(table.rows.target) / len(table.reward)
    return table.discount < 1 and length >= max(_LEAST_LENGTH, _LEAST_FILL * table.size)


class _Means(NamedTuple):
    """The distinct rows, and for each a ceiling on its mean of the values."""

    rows: Rows
    row: np.ndarray
    ceiling: np.ndarray
    exact: np.ndarray
    """Whether the ceiling is the mean itself."""


class DenseSweeper:
    """Holds the `values`, which start at 0, and the greedy `pairs`."""

    def __init__(self, table: Table, shared: Shared | None) -> None:
        rows, row = shared or (table.rows, np.arange(len(table.reward), dtype=np.uint32))
        exact = np.ones(rows.size, np.bool_)
        self._table, self._means = table, _Means(rows, row, np.zeros(rows.size), exact)
        # Threads must not share a row. Most rows are passed over.
        self._cost = 0 if shared else len(rows.target) // 4
        self.values, self._change = np.zeros(table.size), np.zeros(table.size)
        self.pairs = np.full(table.size, -1, np.int32)
        self._step_cost = len(rows.target) * min(table.size, rows.size) // rows.size
        self._space = _Space(
            np.empty((_MOST_STEPS + 1, table.size)),
            np.empty((_MOST_STEPS + 3, _MOST_STEPS + 1)),
            np.empty(rows.size),
            np.zeros(rows.size, np.int8),
        )

    def sweep(self) -> tuple[Swept, int]:
        """Make `pairs` greedy. Also gives how many of them changed."""
        parts = self._table, self._means, self.values, self._change, self.pairs
        cost = self._cost if self.pairs[0] >= 0 else 0
        found = in_pieces(lambda *piece: _sweep(*parts, *piece), self._table.size, cost)
        low, high, largest, changed = zip(*found, strict=True)
        return Swept.of(self._table, min(low), max(high), max(largest)), sum(changed)

    def evaluate(self, swept: Swept, share: float) -> bool:
        """Move the values toward those of `pairs`. Whether their residual fell to `share`."""
        table, space = self._table, self._space
        scale = swept.spread(table.ends)  # keeps squares within range
        np.divide(self._change, scale, out=space.basis[0])
        space.step[:] = 0
        parts, goal = (self._means, self.pairs, space), share * _begin(table, self.pairs, space)
        steps, reached, large = 0, False, self._step_cost >= _LARGE_STEP
        while steps < _MOST_STEPS and not reached:
            if large and self._cost:  # which is 0 where threads would share rows
                in_pieces(partial(_find_means, *parts, steps), table.size, self._step_cost, 2)
            steps, reached = _gmres(table, *parts, goal, steps, steps + 1 if large else _MOST_STEPS)
        _advance(table, self._means, space, steps, scale, 4 * swept.rounding, self.values)
        return reached


class _Space(NamedTuple):
    basis: np.ndarray
    small: np.ndarray
    """A column of the triangular system in each row; then cosines, sines and the right side."""
    mean: np.ndarray
    step: np.ndarray
    """The step at which each row's `mean` was found, counting from 1."""


@inline
def _mean(rows: Rows, row: int, values: np.ndarray) -> float:
    total = 0.0
    if is_run(rows, row):
        shift = np.uint64(rows.target[rows.first[row]] - rows.first[row])
        for entry in block(rows.first, row):
            total += rows.probability[entry] * values[entry + shift]
    else:
        for entry in block(rows.first, row):
            total += rows.probability[entry] * values[rows.target[entry]]
    return total


@reordered_sums
def _sweep(
    table: Table,
    means: _Means,
    values: np.ndarray,
    change: np.ndarray,
    pairs: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, float, int]:
    low, high, largest, changed = np.inf, -np.inf, 0.0, 0
    reward, discount, ceiling = table.reward, table.discount, means.ceiling
    for state in range(np.uint64(begin), np.uint64(end)):
        owned = block(table.first_pair, state)
        if len(owned) == 0:
            continue
        pair = best = np.uint64(pairs[state] if pairs[state] >= 0 else owned.start)
        top, rival, last = -np.inf, np.uint64(owned.start), np.uint64(owned.stop)
        while True:  # the last winner sets the bar, and then each pair that may clear it is read
            row = means.row[pair]
            if not means.exact[row]:
                ceiling[row], means.exact[row] = _mean(means.rows, row, values), True
            if reward[pair] + discount * ceiling[row] > top:
                best, top = pair, reward[pair] + discount * ceiling[row]
            while rival < last and not reward[rival] + discount * ceiling[means.row[rival]] > top:
                rival += np.uint64(1)
            if rival == last:
                break
            pair, rival = rival, rival + np.uint64(1)
        changed += np.int64(best) != pairs[state]
        pairs[state], change[state] = best, top - values[state]
        low, high = min(low, change[state]), max(high, change[state])
        largest = max(largest, abs(top))
    return low, high, largest, changed


@inline
def _dot(vectors: np.ndarray, one: int, other: int) -> float:
    total = 0.0
    for place in range(vectors.shape[1]):
        total += vectors[one, place] * vectors[other, place]
    return total


@inline
def _normalise(vectors: np.ndarray, number: int) -> float:
    length = np.sqrt(_dot(vectors, number, number))
    factor = 1 / length if length > 0 else 0.0
    for place in range(vectors.shape[1]):
        vectors[number, place] *= factor
    return length


@inline
def _centre(table: Table, pairs: np.ndarray, vector: np.ndarray) -> None:
    """If episodes never end, the bounds allow for a constant error, so it need not be removed."""
    total = count = 0.0
    for state in range(0 if table.ends else len(pairs)):
        total += vector[state]
        count += pairs[state] >= 0
    for state in range(0 if table.ends else len(pairs)):
        vector[state] -= total / count if pairs[state] >= 0 else 0.0


@reordered_sums
def _begin(table: Table, pairs: np.ndarray, space: _Space) -> float:
    """Start the basis from the residual in its first row, and give that residual's length."""
    _centre(table, pairs, space.basis[0])
    space.small[-1, 0] = _normalise(space.basis, 0)
    return space.small[-1, 0]


@reordered_sums
def _find_means(
    means: _Means, pairs: np.ndarray, space: _Space, step: int, begin: int, end: int
) -> None:
    for state in range(begin, end):
        row = means.row[pairs[state]]
        if pairs[state] >= 0 and space.step[row] <= step:
            space.mean[row], space.step[row] = _mean(means.rows, row, space.basis[step]), step + 1


@reordered_sums
def _gmres(
    table: Table, means: _Means, pairs: np.ndarray, space: _Space, goal: float, begin: int, end: int
) -> tuple[int, bool]:
    """Extend the basis and a triangular system. Gives the steps, and whether `goal` is reached."""
    basis, small, size = space.basis, space.small, len(pairs)
    cosine, sine, right = small[-3], small[-2], small[-1]
    for step in range(begin, end):
        vector, image, column = basis[step], basis[step + 1], small[step]
        _find_means(means, pairs, space, step, 0, size)
        for state in range(size):
            ahead = table.discount * space.mean[means.row[pairs[state]]]
            image[state] = vector[state] - ahead if pairs[state] >= 0 else 0.0
        _centre(table, pairs, image)
        for earlier in range(step + 1):
            column[earlier] = along = _dot(basis, earlier, step + 1)
            for state in range(size):
                image[state] -= along * basis[earlier, state]
        length = _normalise(basis, step + 1)
        for earlier in range(step):
            upper, lower = column[earlier], column[earlier + 1]
            column[earlier] = cosine[earlier] * upper + sine[earlier] * lower
            column[earlier + 1] = cosine[earlier] * lower - sine[earlier] * upper
        pivot = np.sqrt(column[step] * column[step] + length * length)
        cosine[step], sine[step], column[step] = column[step] / pivot, length / pivot, pivot
        right[step], right[step + 1] = cosine[step] * right[step], -sine[step] * right[step]
        if abs(right[step + 1]) * min(2 * sine[step], 1.0) <= goal:  # see `_advance`
            return step + 1, True
    return end, False


@lean_kernel
def _advance(
    table: Table,
    means: _Means,
    space: _Space,
    steps: int,
    scale: float,
    rounding: float,
    values: np.ndarray,
) -> None:
    """Add the correction to `values`. No mean rises by more than the value that rises most."""
    small, correction = space.small, space.basis[steps]
    cosine, sine, weight = small[-3], small[-2], small[-1]
    # Adding the residual, which undoing the rotations gives, is one more backup at no cost.
    residual = weight[steps]
    for state in range(len(values)):
        correction[state] *= residual * cosine[steps - 1]
    for step in range(steps - 1, -1, -1):
        for later in range(step + 1, steps):
            weight[step] -= small[later, step] * weight[later]
        weight[step] /= small[step, step]
        residual *= -sine[step]
        along = weight[step] + residual * (cosine[step - 1] if step else 1.0)
        for state in range(len(values)):
            correction[state] += along * space.basis[step, state]
    rise, largest = 0.0 if table.ends else -np.inf, 0.0
    for state in range(len(values)):
        if table.first_pair[state] < table.first_pair[state + 1]:
            values[state] += scale * correction[state]
            rise, largest = max(rise, scale * correction[state]), max(largest, abs(values[state]))
    for row in range(len(means.ceiling)):
        slack = rounding + 8 * UNIT * (largest + abs(rise) + abs(means.ceiling[row]))
        means.ceiling[row], means.exact[row] = means.ceiling[row] + rise + slack, False
