"""Backups that pass over any action which cannot yet have caught up (Hastings, 1976).

No backup moves by more than the value that moves most. Where rows are short, a state is skipped
but for its leading action until the values have drifted apart by that action's lead. Where they
are long, each row's old mean plus the rises since is a ceiling, and a row below the best is left.

Each backup gives the least and greatest change, the largest new value, how many entries it read,
and how many states could not tell their best action from their first and last.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, wide
from bellmark.model.digest import UNIT
from bellmark.planning.linalg.rows import block, mean_of, mean_of_long
from bellmark.planning.table import ModelTable

Found = tuple[float, float, float, int, int]
_TIE = 4 * UNIT  # a lead that is only rounding would change the policy for ever


class Leaders(NamedTuple):
    """Each state's best pair at the last backup."""

    pair: np.ndarray
    reward: np.ndarray
    safe_until: np.ndarray
    """The drift at which another pair could take the lead."""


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
def _promote(table: ModelTable, own: Any, leaders: Leaders, state: int, pair: Any) -> None:
    leaders.pair[state], leaders.reward[state] = pair, table.reward[pair]
    if own is not None:
        place = np.uint64(own.first[state])
        for entry in block(table.rows.first, pair):
            own.target[place] = table.rows.target[entry]
            own.probability[place] = table.rows.probability[entry]
            place += np.uint64(1)
        for spare in range(place, np.uint64(own.first[state + np.uint64(1)])):
            own.target[spare], own.probability[spare] = state, 0.0


@lean_kernel
def lead_by_reward(table: ModelTable, own: Any, leaders: Leaders, begin: int, end: int) -> None:
    """The backup of zeros, which reads no row."""
    for state in range(np.uint64(begin), np.uint64(end)):
        pairs = block(table.first_pair, state)
        best, top, second = pairs.start, -np.inf, -np.inf
        for pair in pairs:
            second = max(second, min(table.reward[pair], top))
            best = pair if table.reward[pair] > top else best
            top = max(top, table.reward[pair])
        if len(pairs):
            _promote(table, own, leaders, state, best)
            leaders.safe_until[state] = (top - second) * (1 - 1e-9)


@lean_kernel
def backup_short(
    table: ModelTable,
    own: Any,
    row: np.ndarray,
    means: np.ndarray,
    leaders: Leaders,
    drift: float,
    values: np.ndarray,
    updated: np.ndarray,
    begin: int,
    end: int,
) -> Found:
    """`own` holds the leaders' rows side by side. Or else each pair's `row` is one of `means`."""
    rows, reward, discount = table.rows, table.reward, table.discount
    low, high, largest, read, undecided = np.inf, -np.inf, 0.0, 0, 0
    for state in range(np.uint64(begin), np.uint64(end)):
        if leaders.pair[state] < 0:
            updated[state] = 0.0
            continue
        best = leader = np.uint64(leaders.pair[state])
        if drift < leaders.safe_until[state]:
            mean = means[row[leader]] if own is None else mean_of(own, state, values)
            top = leaders.reward[state] + discount * mean
        else:
            pairs, top, second = block(table.first_pair, state), -np.inf, -np.inf
            for pair in pairs:
                mean = means[row[pair]] if own is None else mean_of(rows, pair, values)
                score = reward[pair] + discount * mean
                second = max(second, min(score, top))
                best = np.uint64(pair) if score > top else best
                top = max(top, score)
            leaders.safe_until[state] = drift + (top - second) * (1 - 1e-9)
            if best != leader or top == second:
                mean = means[row[leader]] if own is None else mean_of(own, state, values)
                tie = _TIE * (abs(top) + abs(leaders.reward[state]))
                if top - (leaders.reward[state] + discount * mean) > tie:
                    _promote(table, own, leaders, state, best)
                else:
                    leaders.safe_until[state] = -np.inf
                    undecided += top - score <= tie
            read += len(pairs)
        updated[state] = top
        if top > -np.inf:  # which it is not where a horizon leaves no way round a dead end
            low, high = min(low, top - values[state]), max(high, top - values[state])
            largest = max(largest, abs(top))
    return low, high, largest, read, undecided


@lean_kernel
def backup_long(
    table: ModelTable,
    ceiling: np.ndarray,
    leaders: Leaders,
    rise: float,
    values: np.ndarray,
    updated: np.ndarray,
    begin: int,
    end: int,
) -> Found:
    """`ceiling` holds each pair's discounted mean when last read, less the `rise` by then."""
    rows, reward, discount = table.rows, table.reward, table.discount
    low, high, largest, read = np.inf, -np.inf, 0.0, 0
    for state in range(begin, end):
        leader, top = wide(leaders.pair[state]), 0.0
        if leader >= 0:
            ahead = discount * mean_of_long(rows, leader, values)
            top, ceiling[leader], read = reward[leader] + ahead, ahead - rise, read + 1
            bar = top + _TIE * (abs(top) + abs(reward[leader]))
            for pair in range(table.first_pair[state], table.first_pair[state + 1]):
                if pair != leader and not reward[pair] + ceiling[pair] + rise < top:
                    ahead = discount * mean_of_long(rows, pair, values)
                    ceiling[pair], read = ahead - rise, read + 1
                    if reward[pair] + ahead > top and not reward[pair] + ahead <= bar:
                        leaders.pair[state] = pair
                    top = max(top, reward[pair] + ahead)
            if top > -np.inf:
                low, high = min(low, top - values[state]), max(high, top - values[state])
                largest = max(largest, abs(top))
        updated[state] = top
    return low, high, largest, read, 0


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
