"""Find pairs that lead to the same place: all orders up to one stock level, for example."""

from functools import cache, lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from bellmark._jit import inline
from bellmark.base.threads import in_pieces
from bellmark.model.digest import reordered_sums
from bellmark.planning.linalg.rows import LONG_ROW, Rows, block, is_run, read_ahead

_LEAST_TRANSITIONS = 100_000
_LEAST_LENGTH = 3  # a shorter row is as quick to sum as to look up
_PROBES = 8
_MIX = np.uint64(0x9E3779B97F4A7C15)


class SharedRows(NamedTuple):
    rows: Rows
    """The distinct rows."""
    row: np.ndarray
    """Which of them each pair has."""


def shared_rows(rows: Rows, states: int) -> SharedRows | None:
    """None unless sharing would at least halve the work of a sweep."""
    count, entries = rows.size, rows.cost
    if entries < max(_LEAST_TRANSITIONS, _LEAST_LENGTH * count):
        return None
    # If rows come m times each, a sample of this size holds about 8 (m - 1) repeats.
    sample = _sample(count)
    twin = np.empty(count, np.uint32)
    distinct = _match(rows, sample, twin, states)
    if (repeats := len(sample) - len(distinct)) < 12:
        return None
    in_doubt = repeats < 200 and _entries(rows, distinct) > _entries(rows, sample) / 2
    if in_doubt and _mostly_distinct(rows, twin, states):
        return None

    def match_piece(begin: int, end: int) -> np.ndarray:
        return _match(rows, np.arange(begin, end), twin, states)

    # Each piece finds the same rows anew, so there are few pieces.
    leaders = np.sort(
        np.concatenate(in_pieces(match_piece, count, entries, per_core=1)), kind="stable"
    )
    number = np.empty(count, np.uint32)
    distinct = _match(rows, leaders, number, states)
    if _entries(rows, distinct) > entries / 2:
        return None
    number[leaders] = np.searchsorted(distinct, number[leaders])
    return SharedRows(rows.take(distinct), number.take(twin))


def _entries(rows: Rows, pairs: np.ndarray) -> int:
    return (rows.first[pairs + 1] - rows.first[pairs]).sum()


@cache
def _draws() -> np.ndarray:
    return np.random.default_rng(0).random(1 << 15)


@lru_cache(16)
def _sample(count: int) -> np.ndarray:
    return np.unique((_draws()[: 4 * isqrt(count)] * count).astype(np.int64))


def _mostly_distinct(rows: Rows, twin: np.ndarray, states: int) -> bool:
    """A few common rows can give the repeats in a sample. Equal rows end at the same state, so
    those that end at some of the states show the true share.
    """
    picked = np.resize(_draws()[:states] < 1 / 32, states)
    sample = np.flatnonzero(picked.take(rows.target.take(rows.first[1:] - 1)))
    return len(_match(rows, sample, twin, states)) > 0.55 * len(sample)


def _match(rows: Rows, pairs: np.ndarray, twin: np.ndarray, states: int) -> np.ndarray:
    """Set each pair's `twin` to an equal one among `pairs`. Gives those that are their own."""
    slots = np.full(1 << (4 * min(len(pairs), 2 * states)).bit_length(), -1)
    leaders, follower = np.empty_like(pairs), np.empty_like(twin)
    return leaders[: _find_twins(rows, pairs, twin, slots, follower, leaders)]


@inline
def _equal(rows: Rows, one: int, other: int) -> bool:
    begin, other_begin = rows.first[one], rows.first[other]
    if rows.first[one + 1] - begin != rows.first[other + 1] - other_begin:
        return False
    if rows.probability[begin] != rows.probability[other_begin]:
        return False
    shift, differs = np.uint64(other_begin - begin), False
    if len(block(rows.first, one)) >= LONG_ROW and is_run(rows, one) and is_run(rows, other):
        gap = 0.0
        for entry in block(rows.first, one):
            gap += abs(rows.probability[entry] - rows.probability[entry + shift])
        return gap == 0 and rows.target[begin] == rows.target[other_begin]
    for entry in block(rows.first, one):
        differs |= rows.target[entry] != rows.target[entry + shift]
        differs |= rows.probability[entry] != rows.probability[entry + shift]
    return not differs


@reordered_sums
def _find_twins(
    rows: Rows,
    pairs: np.ndarray,
    twin: np.ndarray,
    slots: np.ndarray,
    follower: np.ndarray,
    leaders: np.ndarray,
) -> int:
    """A hash table, keyed on a few entries of each row. A match is then checked in full."""
    count, found = 0, -1
    for pair in pairs:
        read_ahead(rows, rows.first[pair])
        # A row tends to be followed by the one that followed it last time.
        if (before := found) >= 0 and _equal(rows, pair, follower[before]):
            twin[pair] = found = follower[before]
            continue
        begin, end = rows.first[pair], rows.first[pair + 1]
        key = np.uint64(end - begin)
        for entry in (begin, (begin + end) >> 1, end - 1):
            part = rows.target[entry] + np.int64(rows.probability[entry] * 2.0**60)
            key = (key ^ np.uint64(part) ^ (key >> np.uint64(32))) * _MIX
        found = pair
        for probe in range(_PROBES):
            slot = (np.int64(key >> np.uint64(32)) + probe) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = pair
                break
            if _equal(rows, pair, slots[slot]):
                found = slots[slot]
                break
        twin[pair], leaders[count], follower[pair] = found, pair, pair
        follower[before if before >= 0 else pair] = found
        count += found == pair
    return count
