"""Running a step over many pairs, for their outcomes in full or in short form."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, wide
from bellmark.model.digest import UNIT
from bellmark.model.per_state import ROUNDING
from bellmark.model.transitions import Transitions
from bellmark.sources.dynamics.patterns import HALF, MIX, ONE, Block, Patterns, no_patterns
from bellmark.sources.dynamics.stepper import Caller, Stepper

_MERGING_SLOTS, _TWO = 4096, np.uint64(2)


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
    patterns = no_patterns(count + 1, count * len(stepper.noise.values))
    scratch = np.zeros(_MERGING_SLOTS, np.uint64), np.zeros(len(caller.out))
    rescale = stepper.chance is not None
    facts = _compress(caller, pairs, stepper.worst, rescale, *scratch, block, patterns)
    return block, patterns, Facts(*facts)


@lean_kernel
def _compress(
    caller: Caller,
    pairs: Pairs,
    worst: float,
    rescale: bool,
    slots: np.ndarray,
    before: np.ndarray,
    block: Block,
    patterns: Patterns,
) -> tuple[int, float, bool, int, int]:
    """`before` has the outcomes that gave the latest pattern. Most often, those of the next pair
    are the same but for a shift, and so need no merging.
    """
    out, words, sign = caller.out, np.uint64(caller.words), -np.sign(worst)
    checksum, cancelled, ends, outcomes, entries = np.uint64(0), 0.0, False, 0, 0
    known, pattern, nowhere = np.uint64(0), 0, patterns.add(0, patterns.hash(0))
    for pair in range(len(pairs.code)):
        size = np.uint64(caller.call(pairs.code[pair], pairs.action[pair]))
        for word in range(np.uint64(0), size if len(pairs.number) else np.uint64(0), words):
            out[word] = pairs.number[int(out[word])] if out[word] >= 0 else -1
        base, mean, gains, varies, shifted = 0.0, 0.0, 0.0, False, size == known
        for word in range(np.uint64(0), size, words):
            base = out[word]
            if base >= 0:
                break
        for word in range(np.uint64(0), size, words):
            target, probability, reward = out[word], out[word + ONE], out[word + _TWO]
            mean, gains = mean + probability * reward, gains + probability * max(sign * reward, 0.0)
            varies |= reward != out[2]
            shifted &= _offset(target, base) == before[word]
        total, least = 0.0 if rescale else 1.0, 0.0
        for word in range(ONE, size if rescale else ONE, words):
            total, least = total + out[word], min(least, out[word])
            shifted &= out[word] == before[word]
        block.base[pair], block.pattern[pair] = 0, nowhere
        if least < 0 or not abs(total - 1) <= ROUNDING or not np.isfinite(mean):
            forbidden = mean == worst and least == 0
            block.reward[pair] = -worst if size == 0 else worst if forbidden else np.nan
            continue
        if not shifted:
            known, pattern = size, _merged(out, size, words, base, total, slots, before, patterns)
            for word in range(np.uint64(0), size, words):
                ends |= out[word] < 0
        # As in `Digest`, but that the losses are known only as a difference.
        both = 2 * min(gains, max(gains - sign * mean, 0.0) + size * UNIT * gains) * varies
        mean = out[2] if not varies else 0.0 if abs(mean) <= size * UNIT * both else mean / total
        block.reward[pair], block.base[pair], block.pattern[pair] = mean, base, pattern
        mixed = patterns.hashes[pattern] + np.uint64(wide(base)) * MIX
        mixed += np.float64(mean).view(np.uint64)
        checksum, cancelled = (checksum ^ mixed ^ (mixed >> HALF)) * MIX, max(cancelled, both)
        outcomes, entries = outcomes + wide(size), entries + patterns.length(pattern)
    return wide(checksum >> ONE), cancelled, ends, outcomes // caller.words, entries


@inline
def _offset(target: float, base: float) -> float:
    return target - base if target >= 0 else np.inf


@inline
def _merged(
    out: np.ndarray,
    size: Any,
    words: Any,
    base: float,
    total: float,
    slots: np.ndarray,
    before: np.ndarray,
    patterns: Patterns,
) -> int:
    """The pattern of the outcomes in `out`, of which those that lead to one state are added up."""
    offset, chance = patterns.offset, patterns.probability
    begin = end = entry = np.uint64(patterns.first[patterns.used[0]])
    last, gathered = -1.0, 0.0
    for word in range(np.uint64(0), size, words):
        target, probability = out[word], out[word + ONE]
        before[word], before[word + ONE] = _offset(target, base), probability
        if target < 0:
            continue
        if target != last:
            shift = wide(target - base)
            slot = np.uint64(shift) * MIX >> np.uint64(52)
            entry, last = slots[slot], target
            if not (begin <= entry < end and offset[entry] == shift):
                entry = slots[slot] = end
                offset[entry], chance[entry], end = shift, 0.0, end + ONE
            gathered = chance[entry]
        gathered += probability
        chance[entry] = gathered
    for at in range(begin, begin if total == 1 else end):
        chance[at] /= total
    return patterns.add(wide(end - begin), patterns.hash(wide(end - begin)))
