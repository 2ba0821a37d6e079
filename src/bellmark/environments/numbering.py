"""Numbers for rows of numbers, in the order that they are first met."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, record, wide
from bellmark.environments.protocol import NONE

_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@inline
def mixed(code: np.uint64, bits: np.uint64) -> np.uint64:
    """The hash of a sequence, from that of all but its last `bits`."""
    code = (code ^ bits ^ (bits >> _HALF)) * _MIXER
    return code ^ (code >> _HALF)


@record
class Numbering(NamedTuple):
    """A hash table. The row in question is written after the known ones, at `rows[size[0]]`.

    Rows are compared by their bits, so NaN equals itself.
    """

    rows: np.ndarray
    buckets: np.ndarray
    """A row's number plus 1, or 0."""
    size: np.ndarray

    def bits(self, number: int, entry: int) -> np.uint64:
        return np.float64(self.rows[np.uint64(number), np.uint64(entry)] + 0.0).view(np.uint64)

    def bucket(self) -> int:
        """The one that holds the row in question, or else would."""
        asked, width, code = self.size[0], self.rows.shape[1], np.uint64(0)
        for entry in range(width):
            code = mixed(code, self.bits(asked, entry))
        bucket = wide(code * _MIXER >> _HALF) & (len(self.buckets) - 1)
        while self.buckets[bucket]:
            known, same = self.buckets[bucket] - 1, True
            for entry in range(width):
                same &= self.bits(known, entry) == self.bits(asked, entry)
            if same:
                break
            bucket = (bucket + 1) & (len(self.buckets) - 1)
        return bucket

    def find(self) -> int:
        """The number of the row in question, or NONE."""
        return wide(self.buckets[self.bucket()]) + NONE

    def add(self) -> int:
        """The number of the row in question, which is new if it must be. There must be room."""
        bucket = self.bucket()
        if not self.buckets[bucket]:
            self.size[0] += 1
            self.buckets[bucket] = self.size[0]
        return wide(self.buckets[bucket]) - 1

    @property
    def known(self) -> np.ndarray:
        return self.rows[: self.size[0]]


def numbered(rows: np.ndarray, room: int = 0) -> tuple[Numbering, np.ndarray]:
    """A numbering of `rows` with `room` for so many in all, and the number of each."""
    room = max(room, len(rows))
    buckets = np.zeros(2 << room.bit_length(), np.int32)
    numbering = Numbering(np.zeros((room + 1, rows.shape[1])), buckets, np.zeros(1, np.int64))
    numbers = np.empty(len(rows), np.int64)
    if len(rows):
        _add_all(numbering, np.require(rows, np.float64, ["C", "W"]), numbers)
    return numbering, numbers


@lean_kernel
def _add_all(numbering: Numbering, rows: np.ndarray, numbers: np.ndarray) -> None:
    for at in range(len(rows)):
        for entry in range(rows.shape[1]):
            numbering.rows[numbering.size[0], entry] = rows[at, entry]
        numbers[at] = numbering.add()
