"""Numbers for rows of numbers, in the order that they are first met."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, prefetch, record, struct, wide

_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_BUCKET = struct(place=np.uint32, code=np.uint32)  # a row's number plus 1, or 0; and its hash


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
    size: np.ndarray

    def bits(self, number: int, entry: int) -> np.uint64:
        return np.float64(self.rows[np.uint64(number), np.uint64(entry)] + 0.0).view(np.uint64)

    def code(self, number: int) -> int:
        """The high half of a row's hash."""
        code = np.uint64(0)
        for entry in range(self.rows.shape[1]):
            code = mixed(code, self.bits(number, entry))
        return wide(code * _MIXER >> _HALF)

    def ask(self, source: np.ndarray, at: np.uint64) -> None:
        """Make the row that begins at `source[at]` the one in question."""
        for entry in range(np.uint64(self.rows.shape[1])):
            self.rows[np.uint64(self.size[0]), entry] = source[at + entry]

    def bucket(self, code: int) -> int:
        """The one that holds the row in question, or else would."""
        buckets, asked = self.buckets, self.size[0]
        bucket = code & (len(buckets) - 1)
        while buckets[bucket].place:
            same = buckets[bucket].code == code  # so that other rows need not be fetched
            for entry in range(self.rows.shape[1] * same):
                same &= self.bits(buckets[bucket].place - 1, entry) == self.bits(asked, entry)
            if same:
                break
            bucket = (bucket + 1) & (len(buckets) - 1)
        return bucket

    def find(self) -> int:
        """The number of the row in question, or -1."""
        return wide(self.buckets[self.bucket(self.code(self.size[0]))].place) - 1

    def add(self) -> int:
        """The number of the row in question, which is new if it must be. There must be room."""
        return self.add_by(self.code(self.size[0]))

    def add_by(self, code: int) -> int:
        bucket = self.buckets[self.bucket(code)]
        if not bucket.place:
            self.size[0] += 1
            bucket.place, bucket.code = self.size[0], code
        return wide(bucket.place) - 1

    @property
    def known(self) -> np.ndarray:
        return self.rows[: self.size[0]]


def numbered(rows: np.ndarray, room: int = 0) -> tuple[Numbering, np.ndarray]:
    """A numbering of `rows` with `room` for so many in all, and the number of each."""
    room = max(room, len(rows))
    buckets = np.zeros(1 << (room * 3 // 2).bit_length(), _BUCKET)
    numbering = Numbering(np.zeros((room + 1, rows.shape[1])), buckets, np.zeros(1, np.int64))
    numbering.rows[: len(rows)] = rows
    return numbering, number_next(numbering, len(rows))


def number_next(numbering: Numbering, count: int) -> np.ndarray:
    """Number the `count` rows after the known ones. At once, their buckets can be fetched early."""
    numbers = np.empty(count, np.int64)
    if count:
        _add_all(numbering, numbers)
    return numbers


@lean_kernel
def _add_all(numbering: Numbering, numbers: np.ndarray) -> None:
    rows, buckets, first = numbering.rows, numbering.buckets, numbering.size[0]
    for at in range(len(numbers)):
        prefetch(buckets, numbering.code(first + min(at + 16, len(numbers))) & (len(buckets) - 1))
        for entry in range(rows.shape[1]):
            rows[numbering.size[0], entry] = rows[first + at, entry]
        numbers[at] = numbering.add()
