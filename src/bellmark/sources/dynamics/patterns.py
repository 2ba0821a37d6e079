"""The little that planning needs of a pair: its mean reward, and its chance of each next state.

Taken from the pair's first next state, its *base*, those chances form a *pattern* that many pairs
share: wherever some part of the state or the action passes through the step untouched, or the step
is the same all along a queue. Pairs that share the base too have one expectation, as at a
post-decision state.
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, record, wide

MIX, HALF, ONE = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(1)
LONG_PATTERN = 8  # a shorter one is summed sooner than its sum is looked up
_RECENT_BITS = 14


@record
class Patterns(NamedTuple):
    """Distinct rows of offsets and probabilities. A row in question is written after the rest."""

    first: np.ndarray
    offset: np.ndarray
    probability: np.ndarray
    hashes: np.ndarray
    slots: np.ndarray
    """A pattern's number plus 1, or 0."""
    used: np.ndarray

    def length(self, pattern: Any) -> Any:
        return self.first[pattern + 1] - self.first[pattern]

    def matches(self, pattern: int, length: int) -> bool:
        known, asked = np.uint64(self.first[pattern]), np.uint64(self.first[self.used[0]])
        if self.length(pattern) != length:
            return False
        same = True
        for at in range(np.uint64(length)):
            same &= self.offset[known + at] == self.offset[asked + at]
            same &= self.probability[known + at] == self.probability[asked + at]
        return same

    def hash(self, length: int) -> np.uint64:
        begin, code = np.uint64(self.first[self.used[0]]), np.uint64(0)
        for at in range(begin, begin + np.uint64(length)):
            bits = (
                np.float64(self.probability[at]).view(np.uint64) + np.uint64(self.offset[at]) * MIX
            )
            code = (code << np.uint64(5)) + code + (bits ^ (bits >> HALF)) * MIX
        return code

    def add(self, length: int, code: np.uint64) -> int:
        """The number of the row in question, whose hash is `code`."""
        slot = np.int64(code * MIX >> HALF) & (len(self.slots) - 1)
        while self.slots[slot]:
            pattern = self.slots[slot] - 1
            if self.hashes[pattern] == code and self.matches(pattern, length):
                return pattern
            slot = (slot + 1) & (len(self.slots) - 1)
        pattern = self.used[0]
        self.hashes[pattern], self.first[pattern + 1] = code, self.first[pattern] + length
        self.slots[slot] = self.used[0] = pattern + 1
        return pattern

    @property
    def entries(self) -> int:
        return int(self.first[self.used[0]])


def no_patterns(rows: int, entries: int) -> Patterns:
    """With room for so many."""
    columns = np.empty(entries, np.int32), np.empty(entries), np.empty(rows, np.uint64)
    slots = np.zeros(2 << rows.bit_length(), np.int32)
    return Patterns(np.zeros(rows + 1, np.int64), *columns, slots, np.zeros(1, np.int64))


def merged(shared: Patterns, more: Patterns) -> tuple[Patterns, np.ndarray]:
    """`shared`, or a larger copy, with the patterns of `more` too; and the numbers of those."""
    rows, entries = int(shared.used[0] + more.used[0]), shared.entries + more.entries
    if rows > len(shared.hashes) or entries > len(shared.offset):
        shared = merged(no_patterns(2 * rows, 2 * entries), shared)[0]
    _merge(shared, more, numbers := np.empty(more.used[0], np.int32))
    return shared, numbers


@lean_kernel
def _merge(shared: Patterns, more: Patterns, numbers: np.ndarray) -> None:
    for pattern in range(len(numbers)):
        source, target = more.first[pattern], shared.first[shared.used[0]]
        length = more.length(pattern)
        for at in range(length):
            shared.offset[target + at] = more.offset[source + at]
            shared.probability[target + at] = more.probability[source + at]
        numbers[pattern] = shared.add(length, more.hashes[pattern])


class Block(NamedTuple):
    """Each pair's mean reward, as the user gives it, and where it leads if it does not terminate.

    The reward is NaN where the outcomes are faulty, the worst infinity where the action is
    forbidden, and the other infinity where it has no outcomes.
    """

    reward: np.ndarray
    base: np.ndarray
    pattern: np.ndarray

    def take(self, positions: np.ndarray) -> "Block":
        return Block(*(column[positions] for column in self))


def expectations(block: Block, patterns: Patterns, values: np.ndarray) -> np.ndarray:
    """The mean of `values` after each pair. The sums have one order on every machine."""
    means, recent = np.empty(len(block.base)), np.zeros(1 << _RECENT_BITS, np.uint32)
    _expect(block.base, block.pattern, patterns, values, recent, means)
    return means


@lean_kernel
def _expect(
    base: np.ndarray,
    pattern: np.ndarray,
    patterns: Patterns,
    values: np.ndarray,
    recent: np.ndarray,
    means: np.ndarray,
) -> None:
    """`recent` has, under its hash, a pair whose mean is known."""
    pair, count = np.uint64(0), np.uint64(len(means))
    while pair < count:
        own, last = np.uint64(pattern[pair]), pair
        begin, end = np.uint64(patterns.first[own]), np.uint64(patterns.first[own + ONE])
        twin = pair if end - begin < LONG_PATTERN else np.uint64(recent[_slot(own, base[pair])])
        if twin < pair and pattern[twin] == pattern[pair] and base[twin] == base[pair]:
            means[pair] = means[twin]
        else:
            while last + ONE < min(pair + np.uint64(4), count) and pattern[last + ONE] == own:
                last += ONE
            if last == pair:
                means[pair] = _mean(patterns, begin, end, base[pair], values)
            else:
                _four_means(patterns, begin, end, base, pair, last, values, means)
            for each in range(pair, pair if end - begin < LONG_PATTERN else last + ONE):
                recent[_slot(own, base[each])] = each
        pair = last + ONE


@inline
def _slot(pattern: np.uint64, base: int) -> np.uint64:
    return ((pattern << HALF) + np.uint64(base)) * MIX >> np.uint64(64 - _RECENT_BITS)


@inline
def _mean(patterns: Patterns, at: Any, end: Any, base: int, values: np.ndarray) -> float:
    chance, offset, even, odd = patterns.probability, patterns.offset, 0.0, 0.0
    while at + ONE < end:
        even += chance[at] * values[np.uint64(base + offset[at])]
        odd += chance[at + ONE] * values[np.uint64(base + offset[at + ONE])]
        at += ONE + ONE
    return even + odd + (chance[at] * values[np.uint64(base + offset[at])] if at < end else 0.0)


@inline
def _four_means(
    patterns: Patterns,
    begin: Any,
    end: Any,
    base: np.ndarray,
    pair: Any,
    last: Any,
    values: np.ndarray,
    means: np.ndarray,
) -> None:
    """For the pairs up to `last`, which have one pattern, as a state's actions often do."""
    second, third = pair + ONE, min(pair + ONE + ONE, last)
    bases = wide(base[pair]), wide(base[second]), wide(base[third]), wide(base[last])
    a = b = c = d = 0.0
    for at in range(begin, end):
        chance, offset = patterns.probability[at], patterns.offset[at]
        a += chance * values[np.uint64(bases[0] + offset)]
        b += chance * values[np.uint64(bases[1] + offset)]
        c += chance * values[np.uint64(bases[2] + offset)]
        d += chance * values[np.uint64(bases[3] + offset)]
    means[pair], means[second], means[third], means[last] = a, b, c, d
