"""What one pass over a valid table finds: each pair's expected reward, and the rows' layout."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.model.transitions import Moves, Transitions, merged_moves

UNIT = 2.0**-53
"""The largest relative error of one float64 operation."""

reordered_sums = partial(lean_kernel, fastmath={"reassoc"})
"""A kernel whose sums may be vectorised. The error bounds hold for any order of addition."""


class Digest(NamedTuple):
    pair_reward: np.ndarray
    cancelled: float
    """The most by which gains and losses cancel in one pair, which the bounds count as rounding."""
    longest: int
    """The most outcomes that one pair has."""
    ascending: bool
    """Whether every pair lists distinct next states, in the order of the states."""
    ends: bool
    """Whether any outcome ends the episode."""
    moves: Moves | None
    """A shorter form of the outcomes, if they repeat next states or a pair's all pay alike."""

    @classmethod
    def of(cls, table: Transitions, states: int) -> "Digest":
        pair_reward = np.empty(len(table.first) - 1)
        cancelled, longest, ascending = _digest(*table[:4], pair_reward)
        pair_reward.flags.writeable = False
        moves = None if ascending else merged_moves(table, states)
        return cls(pair_reward, cancelled, longest, ascending, bool(table.terminated.any()), moves)

    def table(self) -> Transitions:
        """For a digest that a builder gave in place of the table."""
        assert self.moves is not None
        return self.moves.paying(self.pair_reward)


@reordered_sums
def _digest(
    first: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    pair_reward: np.ndarray,
) -> tuple[float, int, bool]:
    cancelled, longest, disordered = 0.0, 0, False
    for pair in range(len(pair_reward)):
        begin, end, one = np.uint64(first[pair]), np.uint64(first[pair + 1]), np.uint64(1)
        length = first[pair + 1] - first[pair]
        longest = length if length > longest else longest
        mean, varies = reward[begin], False  # exact, if every outcome pays the same
        for outcome in range(begin + one, end):
            varies |= reward[outcome] != mean
            disordered |= next_state[outcome] <= next_state[outcome - one]
        if varies:
            gains = losses = 0.0
            for outcome in range(begin, end):
                gains += probability[outcome] * max(reward[outcome], 0.0)
                losses -= probability[outcome] * min(reward[outcome], 0.0)
            mean, both = gains - losses, 2 * min(gains, losses)
            if abs(mean) <= length * UNIT * both:  # a fair bet must not look like a gain
                mean = 0.0
            cancelled = both if both > cancelled else cancelled
        pair_reward[pair] = mean
    return cancelled, longest, not disordered
