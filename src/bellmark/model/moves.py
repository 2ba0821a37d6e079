"""Where each pair leads, with outcomes that differ only in their reward added together."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.model.mdp import Transitions

_LEAST_OUTCOMES, _SAMPLE, _MOST_LEFT = 20_000, 500, 0.75


class Moves(NamedTuple):
    """Pair `p` owns moves `first[p]` to `first[p + 1]`. An ending leads past the last state."""

    first: np.ndarray
    target: np.ndarray
    probability: np.ndarray


def merged_moves(table: Transitions, states: int) -> Moves | None:
    """None unless a sample of the pairs shows that it would save much."""
    if len(table.reward) < _LEAST_OUTCOMES:
        return None
    count = len(table.first) - 1
    sample = np.unique(np.random.default_rng(0).integers(count, size=_SAMPLE))
    outcomes = (table.first[sample + 1] - table.first[sample]).sum()
    if len(_moves_of(table, states, sample, outcomes).target) > _MOST_LEFT * outcomes:
        return None
    return _moves_of(table, states, np.arange(count), len(table.reward))


def _moves_of(table: Transitions, states: int, pairs: np.ndarray, room: int) -> Moves:
    moves = Moves(np.zeros(len(pairs) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
    _merge(table, pairs, np.full(states + 1, -1), moves)
    return Moves(moves.first, *(column[: moves.first[-1]].copy() for column in moves[1:]))


@lean_kernel
def _merge(table: Transitions, pairs: np.ndarray, last_written: np.ndarray, moves: Moves) -> None:
    written = 0
    for row, pair in enumerate(pairs):
        for outcome in range(table.first[pair], table.first[pair + 1]):
            ends = table.terminated[outcome]
            target = len(last_written) - 1 if ends else table.next_state[outcome]
            if last_written[target] < moves.first[row]:
                moves.target[written], moves.probability[written] = target, 0.0
                last_written[target] = written
                written += 1
            moves.probability[last_written[target]] += table.probability[outcome]
        moves.first[row + 1] = written
