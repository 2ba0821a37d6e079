"""Sparse rows of probabilities: those of a model's pairs, or of a Markov chain's states."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.base.threads import in_pieces
from bellmark.model.choices import offsets

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """A read-only view. Kernels compile once for each kind of array, so all get this kind."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@inline
def block(first: np.ndarray, number: int | np.integer) -> range:
    """The entries that block `number` owns. Unsigned indices skip the test for wrapping round."""
    index = np.uint64(number)
    return range(np.uint64(first[index]), np.uint64(first[index + np.uint64(1)]))


class Rows(NamedTuple):
    """Row `i` owns entries `first[i]` to `first[i + 1]`. In a chain, an empty row is an ending."""

    first: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    ascending: bool = False
    """Whether each row's targets are known to rise."""

    @classmethod
    def of(
        cls, first: np.ndarray, target: np.ndarray, probability: np.ndarray, ascending: bool = False
    ) -> "Rows":
        target = target.view(np.uint32) if target.dtype == np.int32 else target
        parts = frozen(first, np.int64), frozen(target, np.uint32), frozen(probability, float)
        return cls(*parts, ascending)

    @property
    def size(self) -> int:
        return len(self.first) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.first[1:] - self.first[:-1]

    @property
    def source(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.size, dtype=np.uint32), self.lengths)

    def expect(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean of `values`."""
        means, values = np.empty(self.size), frozen(values, float)
        in_pieces(lambda *piece: _expect(self, values, means, *piece), self.size, len(self.target))
        return means

    def take(self, numbers: np.ndarray) -> "Rows":
        """The rows with these numbers, where -1 gives an empty row."""
        numbers, first = frozen(numbers, np.int64), np.empty(len(numbers) + 1, np.int64)
        total = _measure(self, numbers, first)
        target, probability = np.empty(total, np.uint32), np.empty(total)
        in_pieces(
            lambda *piece: _copy(self, numbers, first, target, probability, *piece),
            len(numbers),
            total,
        )
        return Rows.of(first, target, probability, self.ascending)

    def renamed(self, names: np.ndarray) -> "Rows":
        """These rows, leading to `names[target]`."""
        return Rows.of(self.first, names.astype(np.uint32).take(self.target), self.probability)

    def transposed(self, size: int) -> "Rows":
        """For each of `size` targets, the rows that lead to it."""
        first = offsets(np.bincount(self.target, minlength=size))
        source, probability = np.empty_like(self.target), np.empty_like(self.probability)
        _scatter(self, first.copy(), source, probability)
        return Rows.of(first, source, probability)

    def matrix(self, width: int) -> "csr_array":
        from scipy.sparse import csr_array

        parts = self.probability.copy(), self.target.astype(np.int64), self.first.copy()
        matrix = csr_array(parts, shape=(self.size, width))
        matrix.sum_duplicates()
        return matrix


@inline
def is_run(rows: Rows, row: int) -> bool:
    """Whether a row, which is not empty, leads to consecutive states. Then they need no reading."""
    begin, last = rows.first[row], rows.first[row + 1] - 1
    return rows.ascending and rows.target[last] == rows.target[begin] + (last - begin)


@inline
def mean_of(rows: Rows, row: int, values: np.ndarray) -> float:
    total = 0.0
    for entry in block(rows.first, row):
        total += rows.probability[entry] * values[rows.target[entry]]
    return total


@lean_kernel
def _expect(rows: Rows, values: np.ndarray, means: np.ndarray, begin: int, end: int) -> None:
    for row in range(begin, end):
        means[row] = mean_of(rows, row, values)


@lean_kernel
def _measure(rows: Rows, numbers: np.ndarray, first: np.ndarray) -> int:
    first[0] = total = 0
    for place in range(len(numbers)):
        row = numbers[place]
        if row >= 0:
            total += rows.first[row + 1] - rows.first[row]
        first[place + 1] = total
    return total


@lean_kernel
def _copy(
    rows: Rows,
    numbers: np.ndarray,
    first: np.ndarray,
    target: np.ndarray,
    probability: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for place in range(begin, end):
        shift = np.uint64(rows.first[numbers[place]] - first[place])
        for entry in block(first, place):
            target[entry] = rows.target[entry + shift]
            probability[entry] = rows.probability[entry + shift]


@lean_kernel
def _scatter(rows: Rows, free: np.ndarray, source: np.ndarray, probability: np.ndarray) -> None:
    for row in range(len(rows.first) - 1):
        for entry in block(rows.first, row):
            place = free[rows.target[entry]]
            free[rows.target[entry]] += 1
            source[place], probability[place] = row, rows.probability[entry]
