"""The outcomes of many pairs: in full, or as the little that planning needs of them.

Planning needs a pair's mean reward and its chance of each next state. Taken from the pair's first
next state, its *base*, those chances form a *pattern* that many pairs share: wherever some part of
the state or the action passes through the step untouched, or the step is the same all along a
queue. Pairs that share the base too have one expectation, as at a post-decision state.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, record, wide
from bellmark.model.digest import UNIT
from bellmark.model.mdp import ROUNDING
from bellmark.model.transitions import Transitions
from bellmark.sources.dynamics.stepper import Caller, Stepper

MIX, HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_MERGING_SLOTS = 4096


class Pairs(NamedTuple):
    """Some pairs of a model, and how its states are numbered."""

    code: np.ndarray
    action: np.ndarray
    number: np.ndarray
    """The position of the state with each code; empty if that is the code itself."""


def listed(stepper: Stepper, pairs: Pairs) -> Transitions:
    """The raw table of `pairs`."""
    caller, _kept = stepper.caller()
    first, done = np.zeros(len(pairs.code) + 1, np.int64), 0
    most = len(stepper.noise.values)
    room = len(pairs.code) * most if stepper.chance is None else len(pairs.code) + most
    widths = 1, 1, 1 + len(stepper.measures), 1
    raw = Transitions(
        first, *map(np.empty, np.multiply(room, widths), (np.int32, float, float, bool))
    )

    def resize(outcomes: int) -> None:
        for column, width in zip(raw[1:], widths, strict=False):
            column.resize(outcomes * width, refcheck=False)

    while done < len(pairs.code):
        if first[done] + most > len(raw.probability):
            resize(len(raw.probability) * 3 // 2 + most)
        done = _list(caller, pairs, done, min(done + 1 + 5_000_000 // most, len(pairs.code)), raw)
    resize(first[-1])
    return raw.apart(len(stepper.measures))


@lean_kernel
def _list(caller: Caller, pairs: Pairs, begin: int, end: int, raw: Transitions) -> int:
    out, written, amounts = caller.out, raw.first[begin], caller.words - 2
    for pair in range(begin, end):
        if written + len(out) // caller.words > len(raw.probability):
            return pair
        for word in range(0, caller.call(pairs.code[pair], pairs.action[pair]), caller.words):
            target = int(out[word])
            raw.terminated[written], code = target < 0, max(target, -1 - target)
            raw.next_state[written] = pairs.number[code] if len(pairs.number) else code
            raw.probability[written] = out[word + 1]
            for at in range(amounts):
                raw.reward[written * amounts + at] = out[word + 2 + at]
            written += 1
        raw.first[pair + 1] = written
    return end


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

    def matches(self, pattern: int, length: int) -> bool:
        known, asked = np.uint64(self.first[pattern]), np.uint64(self.first[self.used[0]])
        if self.first[pattern + 1] - self.first[pattern] != length:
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
        length = more.first[pattern + 1] - source
        for at in range(length):
            shared.offset[target + at] = more.offset[source + at]
            shared.probability[target + at] = more.probability[source + at]
        numbers[pattern] = shared.add(length, more.hashes[pattern])


class Block(NamedTuple):
    """Each pair's mean reward, as the user gives it, and where it leads if it does not terminate.

    The reward is NaN where the outcomes are faulty, and the worst where the action is forbidden.
    """

    reward: np.ndarray
    base: np.ndarray
    pattern: np.ndarray

    def take(self, positions: np.ndarray) -> "Block":
        return Block(*(column[positions] for column in self))


class Facts(NamedTuple):
    checksum: int
    cancelled: float
    """As in `Digest`."""
    ends: bool
    outcomes: int
    entries: int
    """How many outcomes are left when those that lead to one state are added up."""


def compressed(stepper: Stepper, pairs: Pairs) -> tuple[Block, Patterns, Facts]:
    count, (caller, _kept) = len(pairs.code), stepper.caller()
    block = Block(np.empty(count), np.empty(count, np.int32), np.empty(count, np.int32))
    patterns = no_patterns(count, count * len(stepper.noise.values))
    slots = np.zeros(_MERGING_SLOTS, np.uint64)
    rescale = stepper.chance is not None
    return (
        block,
        patterns,
        Facts(*_compress(caller, pairs, stepper.worst, rescale, slots, block, patterns)),
    )


@lean_kernel
def _compress(
    caller: Caller,
    pairs: Pairs,
    worst: float,
    rescale: bool,
    slots: np.ndarray,
    block: Block,
    patterns: Patterns,
) -> tuple[int, float, bool, int, int]:
    out, offset, chance, one = caller.out, patterns.offset, patterns.probability, np.uint64(1)
    checksum, cancelled, ends, outcomes, entries, pattern = np.uint64(0), 0.0, False, 0, 0, -1
    for pair in range(len(pairs.code)):
        size = caller.call(pairs.code[pair], pairs.action[pair])
        begin = end = entry = np.uint64(patterns.first[patterns.used[0]])
        mean = magnitude = total = least = gathered = 0.0
        base, last, varies = 0, -1.0, False
        for word in range(np.uint64(0), np.uint64(size), np.uint64(caller.words)):
            target, probability, reward = out[word], out[word + one], out[word + one + one]
            mean, magnitude = mean + probability * reward, magnitude + probability * abs(reward)
            total, least = total + probability, min(least, probability)
            varies |= reward != out[2]
            if target < 0:
                ends |= reward != worst
                continue
            if target != last:
                state = pairs.number[int(target)] if len(pairs.number) else int(target)
                base = state if end == begin else base
                slot = np.uint64(state - base) * MIX >> np.uint64(52)
                entry, last = slots[slot], target
                if not (begin <= entry < end and offset[entry] == state - base):
                    entry = slots[slot] = end
                    offset[entry], chance[entry], end = state - base, 0.0, end + one
                gathered = chance[entry]
            gathered += probability
            chance[entry] = gathered
        length = wide(end - begin)
        if least < 0 or not (abs(total - 1) <= ROUNDING or total == 0):
            mean = np.nan
        elif total == 0 or not np.isfinite(mean):
            mean = worst if total == 0 or mean == worst else np.nan
        if not np.isfinite(mean):
            block.reward[pair] = mean
            continue
        if rescale:
            mean /= total
            for at in range(begin, end):
                chance[at] /= total
        if not varies:
            mean = out[2]
        elif abs(mean) <= size * UNIT * magnitude:  # a fair bet must not look like a gain
            mean = 0.0
        if pattern < 0 or not patterns.matches(pattern, length):
            pattern = patterns.add(length, patterns.hash(length))
        block.reward[pair], block.base[pair], block.pattern[pair] = mean, base, pattern
        mixed = patterns.hashes[pattern] + np.uint64(base) * MIX + np.float64(mean).view(np.uint64)
        checksum = (checksum ^ mixed ^ (mixed >> HALF)) * MIX
        cancelled = max(cancelled, magnitude - abs(mean))
        outcomes, entries = outcomes + size // caller.words, entries + length
    return wide(checksum >> one), cancelled, ends, outcomes, entries
