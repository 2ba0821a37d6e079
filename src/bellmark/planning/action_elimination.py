"""Backups that pass over any action which cannot yet have caught up (Hastings, 1976).

No backup moves by more than the value that moves most. So a state is skipped but for its leading
action until the values have drifted apart by that action's lead. And a pair's old mean plus the
rises since is a ceiling, so a row whose ceiling is below the best need not be read.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, record, record_like, wide
from bellmark.model.digest import UNIT
from bellmark.planning.linalg.rows import Rows, block, mean_of, mean_of_long
from bellmark.planning.table import ModelTable

_TIE = 4 * UNIT  # a lead that is only rounding would change the policy for ever


class Leaders(NamedTuple):
    """Each state's best pair at the last backup."""

    pair: np.ndarray
    reward: np.ndarray
    safe_until: np.ndarray
    """The drift at which another pair could take the lead."""


@record
class ShortRows(NamedTuple):
    own: Rows
    """Each state's leading row. Side by side, they stay in the cache."""

    def mean(self, rows: Rows, pair: Any, values: np.ndarray) -> float:
        return mean_of(rows, pair, values)

    def leading_mean(self, rows: Rows, state: Any, pair: Any, values: np.ndarray) -> float:
        return mean_of(self.own, state, values)

    def lead(self, rows: Rows, state: Any, pair: Any) -> None:
        own, place = self.own, np.uint64(self.own.first[state])
        for entry in block(rows.first, pair):
            own.target[place], own.probability[place] = rows.target[entry], rows.probability[entry]
            place += np.uint64(1)
        for spare in range(place, np.uint64(own.first[state + np.uint64(1)])):
            own.target[spare], own.probability[spare] = state, 0.0


@record
class LongRows(NamedTuple):
    """They are read where they lie."""

    def mean(self, rows: Rows, pair: Any, values: np.ndarray) -> float:
        return mean_of_long(rows, pair, values)

    def leading_mean(self, rows: Rows, state: Any, pair: Any, values: np.ndarray) -> float:
        return self.mean(rows, pair, values)

    def lead(self, rows: Rows, state: Any, pair: Any) -> None:
        pass


@record_like(LongRows)
class SummedRows(NamedTuple):
    """Each pair has a `row` among a few, whose `means` are known."""

    row: np.ndarray
    means: np.ndarray

    def mean(self, rows: Rows, pair: Any, values: np.ndarray) -> float:
        return self.means[self.row[pair]]


@lean_kernel
def make_room(table: ModelTable, first: np.ndarray) -> int:
    """Give each state room for its longest row."""
    first[0] = total = 0
    for state in range(len(first) - 1):
        longest = 0
        for pair in block(table.first_pair, state):
            longest = max(longest, len(block(table.rows.first, pair)))
        total += wide(longest)
        first[state + 1] = total
    return total


@partial(lean_kernel, fastmath={"nnan", "nsz", "reassoc"})
def movement(old: np.ndarray, new: np.ndarray, count: int) -> tuple[float, float]:
    """The least and greatest change in the first `count` values. It copies them over the `old`."""
    low, high = np.inf, -np.inf
    for state in range(count):
        change = new[state] - old[state] if new[state] != old[state] else 0.0
        low, high = change if change < low else low, change if change > high else high
        old[state] = new[state]
    return low, high


@inline
def _promote(table: ModelTable, reader: Any, leaders: Leaders, state: int, pair: Any) -> None:
    leaders.pair[state], leaders.reward[state] = pair, table.reward[pair]
    reader.lead(table.rows, state, pair)


@lean_kernel
def lead_by_reward(table: ModelTable, reader: Any, leaders: Leaders, begin: int, end: int) -> None:
    """The backup of zeros, which reads no row."""
    for state in range(np.uint64(begin), np.uint64(end)):
        pairs = block(table.first_pair, state)
        best, top, second = pairs.start, -np.inf, -np.inf
        for pair in pairs:
            second = max(second, min(table.reward[pair], top))
            best = pair if table.reward[pair] > top else best
            top = max(top, table.reward[pair])
        if len(pairs):
            _promote(table, reader, leaders, state, best)
            leaders.safe_until[state] = (top - second) * (1 - 1e-9)


@lean_kernel
def backup(
    table: ModelTable,
    reader: Any,
    leaders: Leaders,
    drift: float,
    ceiling: np.ndarray | None,
    rise: float,
    values: np.ndarray,
    updated: np.ndarray,
    begin: int,
    end: int,
) -> tuple[float, float, float, int, int, int]:
    """`ceiling` holds each pair's discounted mean when last read, less the `rise` by then.

    Gives the least and greatest change, the largest new value, how many ceilings and rows it read,
    and how many states could not tell their best action from their first and last.
    """
    rows, reward, discount = table.rows, table.reward, table.discount
    low, high, largest, scanned, read, undecided = np.inf, -np.inf, 0.0, 0, 0, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        if leaders.pair[state] < 0:
            updated[state] = 0.0
            continue
        best = leader = np.uint64(leaders.pair[state])
        is_safe, ahead = drift < leaders.safe_until[state], 0.0
        if is_safe or ceiling is not None:
            ahead = discount * reader.leading_mean(rows, state, leader, values)
        top = held = leaders.reward[state] + ahead
        if not is_safe:
            pairs, top, second = block(table.first_pair, state), -np.inf, -np.inf
            if ceiling is None:
                read += len(pairs)
            else:
                ceiling[leader], scanned = ahead - rise, scanned + len(pairs)
            for pair in pairs:
                if ceiling is None:
                    score = reward[pair] + discount * reader.mean(rows, pair, values)
                    held = score if pair == leader else held
                else:
                    score = held if pair == leader else reward[pair] + ceiling[pair] + rise
                    if (pair != leader) & (not score < max(top, held)):
                        ahead = discount * reader.mean(rows, pair, values)
                        score, ceiling[pair], read = reward[pair] + ahead, ahead - rise, read + 1
                second = max(second, min(score, top))
                best = np.uint64(pair) if score > top else best
                top = max(top, score)
            leaders.safe_until[state] = drift + (top - second) * (1 - 1e-9)
            if best != leader or top == second:
                tie = _TIE * (abs(top) + abs(leaders.reward[state]))
                if top - held > tie:
                    _promote(table, reader, leaders, state, best)
                else:
                    leaders.safe_until[state] = -np.inf
                    undecided += top - score <= tie
        updated[state] = top
        if top > -np.inf:  # which it is not where a horizon leaves no way round a dead end
            low, high = min(low, top - values[state]), max(high, top - values[state])
            largest = max(largest, abs(top))
    return low, high, largest, scanned, read, undecided


@lean_kernel
def backup_all(
    table: ModelTable,
    values: np.ndarray,
    updated: np.ndarray,
    pairs: np.ndarray,
    backward: bool,
    begin: int,
    end: int,
) -> tuple[float, float, float]:
    """With nothing skipped. If `updated` is `values`, this is a Gauss-Seidel sweep."""
    low, high, largest = np.inf, -np.inf, 0.0
    for step in range(begin, end):
        state = np.uint64(begin + end - 1 - step if backward else step)
        owned, top = block(table.first_pair, state), -np.inf
        best = np.int64(owned.start) if len(owned) else np.int64(-1)
        for pair in owned:
            score = table.reward[pair] + table.discount * mean_of(table.rows, pair, values)
            if score > top:
                best, top = np.int64(pair), score
        if top > -np.inf:
            low, high = min(low, top - values[state]), max(high, top - values[state])
            largest = max(largest, abs(top))
        updated[state], pairs[state] = top if best >= 0 else 0.0, best
    return low, high, largest
