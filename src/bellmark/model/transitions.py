"""A table of outcomes, and what follows from where they lead."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import freeze, offsets
from bellmark.model.choices import Choices

_LEAST_OUTCOMES, _SAMPLE, _MOST_LEFT = 20_000, 500, 0.75
freeze(_NO_MEASURES := np.empty((0, 0)))


class Transitions(NamedTuple):
    """Pair `p` owns outcomes `first[p]` to `first[p + 1]` of the other arrays.

    In an `MDP` each pair's probabilities are positive and sum to 1, and `terminated` is true
    wherever the next state is terminal. A next state may appear twice, with different rewards.
    """

    first: np.ndarray  # int64
    next_state: np.ndarray  # int32
    probability: np.ndarray  # float64
    reward: np.ndarray  # float64, as the user gave it: a cost under `minimize`
    terminated: np.ndarray  # bool
    measures: np.ndarray = _NO_MEASURES  # float64, a column for each; or empty

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that have an entry for each outcome."""
        return dict(zip(self._fields[1 : 5 + bool(self.measures.shape[1])], self[1:], strict=False))

    def taking(self, first: np.ndarray, outcomes: np.ndarray | slice) -> "Transitions":
        """The table of some outcomes, which `first` divides into pairs."""
        return Transitions(first, *[column[outcomes] for column in self.columns.values()])

    def apart(self, measures: int) -> "Transitions":
        """From a table in which each reward is followed by so many measures."""
        if not measures:
            return self
        amounts = self.reward.reshape(-1, 1 + measures)
        return self._replace(reward=amounts[:, 0].copy(), measures=amounts[:, 1:].copy())

    def means(self, per_outcome: np.ndarray | float) -> np.ndarray:
        """Each pair's expectation."""
        return np.add.reduceat(self.probability * per_outcome, self.first[:-1])

    def of_pair(self, pair: int, count: int = 1) -> "Transitions":
        """A view of the table of `count` pairs, from this one on."""
        first = self.first[pair : pair + count + 1]
        return self.taking(first - first[0], slice(first[0], first[-1]))

    def with_worst_negated(self) -> "Transitions":
        """For when rewards come to be read as costs, or the reverse."""
        return self._replace(reward=np.where(np.isinf(self.reward), -self.reward, self.reward))

    def keeping(self, pairs: np.ndarray) -> "Transitions":
        """The table of the pairs in this mask."""
        sizes = np.diff(self.first)
        return self.taking(offsets(sizes[pairs]), np.repeat(pairs, sizes))


def safe_pairs(choices: Choices, table: Transitions, allowed: np.ndarray) -> np.ndarray:
    """The `allowed` pairs that cannot lead to a state in which no such pair is left."""
    from scipy.sparse import csr_array

    size, safe = len(choices.states), allowed.copy()
    entries = table.terminated, np.where(table.terminated, size, table.next_state), table.first
    sources = csr_array(entries, shape=(len(safe), size + 1)).tocsc()
    remaining = np.bincount(choices.pair_state[safe], minlength=size)
    drop_dead_ends(
        sources.indptr, sources.indices, choices.pair_state, safe, remaining, np.empty(size, int)
    )
    return safe


@lean_kernel
def drop_dead_ends(
    first_source: np.ndarray,
    source: np.ndarray,
    owner: np.ndarray,
    kept: np.ndarray,
    remaining: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Drop each pair that may lead to a state with no pairs `remaining`, and so on backward."""
    count = 0
    for state in range(len(remaining)):
        if remaining[state] == 0:
            stack[count] = state
            count += 1
    while count:
        count -= 1
        for entry in range(first_source[stack[count]], first_source[stack[count] + 1]):
            pair = source[entry]
            if kept[pair]:
                kept[pair] = False
                remaining[owner[pair]] -= 1
                if remaining[owner[pair]] == 0:
                    stack[count] = owner[pair]
                    count += 1


class Moves(NamedTuple):
    """Outcomes that differ only in their reward, added up. An ending leads past the last state."""

    first: np.ndarray
    target: np.ndarray
    probability: np.ndarray

    def paying(self, pair_reward: np.ndarray) -> Transitions:
        """The table in which none of them ends the episode, and each pays its pair's reward."""
        reward = pair_reward.repeat(np.diff(self.first))
        return Transitions(*self, reward, np.zeros(len(reward), np.bool_))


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
