"""Copy the rows of a user's matrix into a table, on every core, checking them on the way.

For a large model this one pass is most of the wait, so a valid table is not read again.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bellmark.base.arrays import frozen, offsets
from bellmark.base.threads import in_pieces
from bellmark.model.choices import Choices
from bellmark.model.digest import UNIT, Digest, reordered_sums
from bellmark.model.per_state import ROUNDING
from bellmark.model.transitions import Moves, Transitions


def pack(
    choices: Choices, matrix: Any, row: np.ndarray, reward: np.ndarray, forbidden: float
) -> tuple[Choices, Transitions | Digest, np.ndarray]:
    """The table in which each pair has its `row` of `matrix`, and pays its `reward`.

    Gives the pairs that are left, their table or, if it is valid, just its digest, and their rows.
    """
    barred = reward == forbidden
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        if barred.any() and not matrix.data.all():  # stored zeros would pass for an action
            (matrix := matrix.copy()).eliminate_zeros()
        first, columns, data = matrix.indptr, frozen(matrix.indices, np.int32), matrix.data
        sizes = np.diff(first)
    else:
        first, columns, data = np.arange(len(matrix) + 1) * matrix.shape[1], None, matrix
        sizes = np.empty(len(matrix), np.int64)
        data = frozen(data, float)
        in_pieces(partial(_count, data, sizes), len(sizes), data.size // 4)
    if (row[1:] < row[:-1]).any():
        sizes = sizes[row]
    if barred.any() or not sizes.all():
        kept = _needed(choices, sizes > 0, barred)
        choices, row, reward = choices.keeping(kept), row[kept], reward[kept]
        sizes = np.where(barred, 1, sizes)[kept]
    total = int((edges := offsets(sizes))[-1])
    moves, reward = Moves(edges, np.empty(total, np.int32), np.empty(total)), reward.astype(float)
    source = frozen(first, np.int64), columns, frozen(data, float).ravel(), frozen(row, np.int64)
    valid = all(in_pieces(partial(_copy, *source, reward, forbidden, moves), len(row), total))
    if not (valid and choices.counts.all()):
        return choices, moves.paying(reward), row
    return choices, Digest(reward, 0.0, int(sizes.max()), True, False, moves), row


def _needed(choices: Choices, filled: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """The available pairs. A state with none keeps those that show it infeasible or terminal."""
    available = filled & ~barred
    stuck = ~choices.reduce(np.logical_or, available)
    dead = choices.reduce(np.logical_or, filled) | choices.reduce(np.logical_and, barred)
    return available | (
        np.repeat(stuck, choices.counts) & (barred == np.repeat(dead, choices.counts))
    )


@reordered_sums
def _count(matrix: np.ndarray, sizes: np.ndarray, begin: int, end: int) -> None:
    for row in range(begin, end):
        count = 0
        for column in range(matrix.shape[1]):
            count += matrix[row, column] != 0
        sizes[row] = count


@reordered_sums
def _copy(
    first: np.ndarray,
    columns: Any,
    data: np.ndarray,
    row: np.ndarray,
    reward: np.ndarray,
    forbidden: float,
    moves: Moves,
    begin: int,
    end: int,
) -> bool:
    """Whether each row is a distribution over rising states, with a finite reward."""
    valid, one, target, probability = True, np.uint64(1), moves.target, moves.probability
    for pair in range(np.uint64(begin), np.uint64(end)):
        start, stop = np.uint64(moves.first[pair]), np.uint64(moves.first[pair + one])
        own = np.uint64(row[pair])
        source, width = np.uint64(first[own]), np.uint64(first[own + one] - first[own])
        shift, paid, total, faulty = source - start, reward[pair], 0.0, False
        if paid == forbidden:  # where it leads does not matter
            target[start], probability[start] = 0, 1.0
        elif columns is not None:
            before = -1
            for entry in range(start, stop):
                chance, column = data[entry + shift], columns[entry + shift]
                faulty |= (column <= before) | (not chance > 0)
                target[entry], probability[entry], before = column, chance, column
                total += chance
        elif width == stop - start:
            for entry in range(start, stop):
                chance = data[entry + shift]
                target[entry], probability[entry] = entry - start, chance
                faulty |= not chance > 0
                total += chance
        else:
            place = start
            for state in range(width):
                chance = data[source + state]
                if chance != 0:
                    target[place], probability[place], place = state, chance, place + one
                    faulty |= not chance > 0
                    total += chance
        if faulty or not (abs(total - 1) <= ROUNDING and np.isfinite(paid)):
            valid = False
        elif abs(total - 1) > 2 * UNIT:
            for entry in range(start, stop):
                probability[entry] /= total
    return valid
