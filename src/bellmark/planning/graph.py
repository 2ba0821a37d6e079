"""What can lead where, whatever the probabilities."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.model.transitions import drop_dead_ends
from bellmark.planning.linalg.rows import Rows, block
from bellmark.planning.table import ModelTable


def search_back(
    rows: Rows, owner: np.ndarray, goals: np.ndarray, allowed: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's fewest moves to one of `goals` (a mask), or -1; and the states nearest first.

    Row `i` is a move from `owner[i]`, which counts only if it is `allowed`.
    """
    distance, queue = np.where(goals, 0, -1), np.empty(len(goals), np.int64)
    queue[: goals.sum()] = np.flatnonzero(goals)
    mover = owner if allowed is None else np.where(allowed, owner, -1)
    count = _spread(rows.transposed(len(goals)), mover, distance, queue, int(goals.sum()))
    return distance, queue[:count]


def can_reach(chain: Rows, goals: np.ndarray) -> np.ndarray:
    """The states of `chain` that may come to one of `goals`."""
    return search_back(chain, np.arange(chain.size), goals)[0] >= 0


def route(table: ModelTable, goals: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """For each state, an allowed pair that may bring it nearer to `goals`, or -1."""
    owner, rows = table.owner, table.rows
    distance, _ = search_back(rows, owner, goals, allowed)
    distance = np.where(distance < 0, table.size, distance).astype(np.int32)
    nearer = np.minimum.reduceat(distance[rows.target], rows.first[:-1]) < distance[owner]
    if allowed is not None:
        nearer &= allowed
    # Any such pair arrives in the end, but one that mostly drifts away takes exponentially long.
    pairs = table.best(np.where(nearer, -rows.expect(distance), -np.inf))
    return np.where((distance > 0) & (distance < table.size), pairs, -1)


def make_ending(table: ModelTable, pairs: np.ndarray) -> np.ndarray:
    """`pairs`, changed at discount 1 wherever they would never end."""
    if table.discount < 1:
        return pairs
    ending = can_reach(table.rows.take(pairs), pairs < 0)
    return pairs if ending.all() else np.where(ending, pairs, route(table, ending))


def avoiding(table: ModelTable, allowed: np.ndarray) -> np.ndarray:
    """The `allowed` pairs that cannot lead to a state which has pairs, but none of these."""
    owner, kept = table.owner, allowed.copy()
    remaining = np.bincount(owner[kept], minlength=table.size) + (table.counts == 0)
    if not remaining.all():
        sources = table.rows.transposed(table.size)
        drop_dead_ends(*sources[:2], owner, kept, remaining, np.empty(table.size, np.int64))
    return kept


def surely_ending(table: ModelTable) -> np.ndarray:
    """The pairs that some policy can take and still be sure to end."""
    owner, kept = table.owner, np.ones(len(table.reward), np.bool_)
    while True:
        trapped = search_back(table.rows, owner, table.counts == 0, kept)[0][owner] < 0
        if not (kept & trapped).any():
            return kept
        kept = avoiding(table, kept & ~trapped)


def closed_classes(chain: Rows) -> np.ndarray:
    """For each state that the chain keeps returning to, the number of its class; else -1."""
    component, source = _strong_components(chain), chain.source
    leaks = np.zeros(component.max() + 1, np.bool_)
    leaks[component[source[component[source] != component[chain.target]]]] = True
    return np.where(leaks[component], -1, np.cumsum(~leaks)[component] - 1)


class EndComponents(NamedTuple):
    """The largest sets of states in which a policy can stay for ever, visiting them all."""

    number: np.ndarray
    """Each state's component, or -1."""
    inside: np.ndarray
    """Whether each pair keeps to its component."""


def end_components(table: ModelTable, allowed: np.ndarray) -> EndComponents:
    """Those that use only `allowed` pairs: drop pairs that leave a strong component, and repeat."""
    rows, owner = table.rows, table.owner
    origin, sources = owner[rows.source], rows.transposed(table.size)
    moves = np.logical_or.reduceat(rows.target != origin, rows.first[:-1])
    kept = allowed & moves
    while True:
        remaining = np.bincount(owner[kept], minlength=table.size)
        drop_dead_ends(*sources[:2], owner, kept, remaining, np.empty(table.size, np.int64))
        inner = table.keeping(np.flatnonzero(kept), remaining)
        by_state = Rows.of(inner.rows.first[inner.first_pair], *inner.rows[1:3])
        component = _strong_components(by_state)
        leaves = np.logical_or.reduceat(
            component[rows.target] != component[origin], rows.first[:-1]
        )
        if not (kept & leaves).any():
            break
        kept &= ~leaves
    kept |= allowed & ~moves
    member = np.bincount(owner[kept], minlength=table.size) > 0
    number = np.full(table.size, -1)
    number[member] = np.unique(component[member], return_inverse=True)[1]
    return EndComponents(number, kept)


def _strong_components(chain: Rows) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    return connected_components(chain.matrix(chain.size), connection="strong")[1]


@lean_kernel
def _spread(
    sources: Rows, mover: np.ndarray, distance: np.ndarray, queue: np.ndarray, count: int
) -> int:
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        for entry in block(sources.first, state):
            before = mover[sources.target[entry]]
            if before >= 0 and distance[before] < 0:
                distance[before], queue[count] = distance[state] + 1, before
                count += 1
    return count
