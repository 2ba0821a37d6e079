"""Sparse rows of probabilities: those of a model's pairs, or of a Markov chain's states."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, prefetch
from bellmark.base.arrays import frozen, offsets
from bellmark.base.threads import in_pieces
from bellmark.model.digest import reordered_sums

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LONG_ROW = 32
"""From this length, a row is summed several entries at a time, and is read where it lies."""

WIDE = 4
"""How many entries of a long row cost as much as one of a short row."""

_ONE, _TWO = np.uint64(1), np.uint64(2)
_AHEAD = np.uint64(256)  # entries that are summed in the time that memory takes to answer


@inline
def block(first: np.ndarray, number: int | np.integer) -> range:
    """The entries that block `number` owns. Unsigned indices skip the test for wrapping round."""
    index = np.uint64(number)
    return range(np.uint64(first[index]), np.uint64(first[index + np.uint64(1)]))


class Product(NamedTuple):
    """A transition matrix that is known by what it does to values."""

    expect: Callable[[np.ndarray], np.ndarray]
    """Each state's mean of the values one step on; 0 if it has no actions."""
    size: int
    cost: int
    """How many transitions `expect` reads."""
    stored: Callable[[], "Rows"] | None = None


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

    @classmethod
    def empty(cls, size: int, room: int) -> "Rows":
        """Space for a kernel to write in, after which `filled` gives the rows."""
        return cls(np.zeros(size + 1, np.int64), np.empty(room, np.uint32), np.empty(room))

    def filled(self) -> "Rows":
        end = self.first[-1]
        return Rows.of(self.first, self.target[:end], self.probability[:end])

    def stored(self) -> "Rows":
        return self

    @property
    def cost(self) -> int:
        return len(self.target)

    @property
    def are_long(self) -> bool:
        return self.cost >= LONG_ROW * self.size

    @property
    def work(self) -> int:
        """`cost`, in entries of short rows."""
        return self.cost // WIDE if self.are_long else self.cost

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

    def never_ending(self) -> np.ndarray | None:
        """The states of a chain that have a row, if none of them leads to one that has not."""
        live = self.lengths > 0
        return live if live.take(self.target).all() else None

    def expect(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean of `values`."""
        size, cost = self.size, self.cost
        if cost >= LONG_ROW * size:
            return self.view(np.arange(size), cost).expect(values)
        means, values = np.empty(size), np.ascontiguousarray(values, float)
        in_pieces(partial(_expect, self, values, means), size, cost)
        return means

    def view(self, numbers: np.ndarray, cost: int | None = None) -> Product:
        """`take`, with no copy until one is needed. It suits long rows."""
        numbers, size = frozen(numbers.astype(np.int64), np.int64), len(numbers)
        entries = cost or _measure(self, numbers, np.empty(size + 1, np.int64))

        def expect(values: np.ndarray) -> np.ndarray:
            means, values = np.empty(size), np.ascontiguousarray(values, float)
            in_pieces(partial(_expect_long, self, numbers, values, means), size, entries // WIDE)
            return means

        return Product(expect, size, entries // WIDE, partial(self.take, numbers))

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

    def dense(self) -> np.ndarray:
        cells = self.source.astype(np.int64) * self.size + self.target
        return np.bincount(cells, self.probability, self.size**2).reshape(self.size, self.size)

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
def read_ahead(rows: Rows, entry: Any) -> None:
    """Rows are mostly read in turn, which the processor misses among the scattered values."""
    prefetch(rows.probability, np.uint64(entry) + _AHEAD)
    prefetch(rows.target, np.uint64(entry) + _AHEAD)


@inline
def mean_of(rows: Rows, row: Any, values: np.ndarray) -> float:
    """Two at a time. Left to itself, the compiler unrolls the loop as if rows were long."""
    entries, total = block(rows.first, row), 0.0
    entry, end = np.uint64(entries.start), np.uint64(entries.stop)
    read_ahead(rows, entry)
    while entry + _ONE < end:
        total += rows.probability[entry] * values[rows.target[entry]]
        total += rows.probability[entry + _ONE] * values[rows.target[entry + _ONE]]
        entry += _TWO
    if entry < end:
        total += rows.probability[entry] * values[rows.target[entry]]
    return total


@reordered_sums
def mean_of_long(rows: Rows, row: Any, values: np.ndarray) -> float:
    total = 0.0
    if is_run(rows, row):
        shift = np.uint64(rows.target[rows.first[row]] - rows.first[row])
        for entry in block(rows.first, row):
            total += rows.probability[entry] * values[entry + shift]
    else:
        for entry in block(rows.first, row):
            total += rows.probability[entry] * values[rows.target[entry]]
    return total


@lean_kernel
def _expect(rows: Rows, values: np.ndarray, means: np.ndarray, begin: int, end: int) -> None:
    for row in range(np.uint64(begin), np.uint64(end)):
        means[row] = mean_of(rows, row, values)


@lean_kernel
def _expect_long(
    rows: Rows, numbers: np.ndarray, values: np.ndarray, means: np.ndarray, begin: int, end: int
) -> None:
    for place in range(begin, end):
        row = numbers[place]
        means[place] = (
            mean_of_long(rows, row, values) if row >= 0 and len(block(rows.first, row)) else 0.0
        )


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
