"""The frequencies and mean rewards of some steps, and what a policy is worth by them.

Arrays over states have one more entry, the last, for a *typical* state: it stands in wherever the
steps do not show what came next, since a cut-off is not an ending.
"""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bellmark.base.arrays import number_keys, offsets
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.table.tally import Tally

if TYPE_CHECKING:
    from bellmark.planning.linalg.rows import Rows

BORROWED_ROWS = 4.0
"""A variance is mixed with this many rows' worth of that of the level above."""
_SMALL = 128
"""So few states are solved sooner than the planner's kernels can be loaded."""
_LONGEST_HORIZON, _MOST_STAGED = 5_000, 100_000_000


@dataclass(frozen=True)
class RewardProcess:
    """What a policy makes of the model."""

    moves: sparse.csr_array
    """Discounted probabilities."""
    reward: np.ndarray
    endless: np.ndarray
    """At discount 1, the states caught in a loop. They are given the typical state's value."""

    def values(self, guess: np.ndarray | None = None) -> np.ndarray:
        """Given a `guess`, they are only a thousand times better than it."""
        if guess is None:
            return self._solve(self.reward, 1e-10, False)
        return guess + self._solve(self.reward + self.moves @ guess - guess, 1e-3, False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        return np.maximum(self._solve(start, 1e-7, True), 0)

    def _solve(self, b: np.ndarray, tolerance: float, transposed: bool) -> np.ndarray:
        if not self.moves.nnz or not b.any():
            return b
        if len(b) <= _SMALL:
            system = np.eye(len(b)) - self.moves.toarray()
            return np.linalg.solve(system.T if transposed else system, b)
        from bellmark.planning.linalg.equations import Equations

        staying = self.moves.sum(axis=1)
        discount = min(staying.max(), 1.0)
        chain = _with_exit(self.moves / discount, 1 - staying / discount)
        equations = Equations(chain, discount, transposed=transposed)
        return equations.approximate(np.append(b, 0), tolerance)[:-1]


@dataclass(frozen=True)
class PolicyValues:
    """A 2-D array has a row for each stage, or one for all time."""

    now: np.ndarray
    """Each state's value before the stage's step."""
    later: np.ndarray
    """The same after it."""
    visits: np.ndarray
    """The discounted number of times that each state is met."""


class EmpiricalModel:
    """A policy is given to it as `weights`, one for each pair."""

    def __init__(self, steps: LoggedSteps) -> None:
        self.tally = tally = Tally(steps)
        self.rows, self.size, self.horizon = len(steps), steps.states, steps.horizon
        self.choices, self.pair_state = tally.choices, tally.choices.pair_state
        longest = min(_LONGEST_HORIZON, max(_MOST_STAGED // len(tally.pair), 1))
        if (self.horizon or 0) > longest:
            raise ModelError(
                f"For this log the horizon can be at most {longest:,}.",
                Remedy("Give a {discount} in its place.", discount=...),
            )

        self.visits, self.state_visits = tally.visits, self.per_state(tally.visits)
        self.practice = self.visits / self.state_visits[self.pair_state]
        self.visited = self.state_visits / self.rows
        self.place = np.where(self.state_visits > 0, np.arange(self.size + 1), self.size)
        """Each state, or the typical one if it has no rows."""
        self.start = np.bincount(self.place[:-1], steps.start, self.size + 1)

        self.outcome_reward = tally.reward
        self.reward = tally.per_pair(tally.count * tally.reward) / self.visits
        scatter = tally.scatter(steps.reward, tally.reward)
        self.reward_noise = tally.per_pair(tally.count * scatter) / self.visits
        """The variance of a pair's reward that its next state does not explain."""
        self.discount_noise: np.ndarray | float = 0.0
        """That of each outcome's discount, which its duration decides."""
        if steps.is_timed:
            self.discount_noise = tally.scatter(steps.discount, tally.discount) * ~tally.terminated

        weight = tally.fill_in(tally.unfollowed)
        known = tally.per_pair(tally.count * (weight > 0)) / self.visits
        self.samples = np.maximum(np.round(known * tally.effective_visits, 6), 1)
        """How many of a pair's rows its probabilities rest on."""
        self.probability = weight / self.visits[tally.pair]
        self.discount = tally.discount * ~tally.terminated
        self.undiscounted = self.horizon is None and tally.discount.max() >= 1
        self.onward = self.probability * self.discount
        self.source = self.pair_state[tally.pair]
        self.target = np.where(self.discount > 0, self.place[tally.next_state], self.size)
        first = offsets(np.bincount(tally.pair))
        self.moves = _matrix(self.onward, self.target, first, self.size + 1)
        # An edge joins two states, whatever the action.
        width = self.size + 1
        edges, self.edge = number_keys(self.source.astype(np.int64) * width + self.target)
        self._first_edge = offsets(np.bincount(edges // width, minlength=width))
        self._edge_target = (edges % width).astype(np.int32)
        going_rate = min(tally.count @ self.discount / self.rows, 1 - 1e-7)
        self._typical_next = self.visited * going_rate

    @property
    def _typical_reward(self) -> float:
        return self.reward @ self.visits / self.rows

    def paying(self, outcome_reward: np.ndarray, reward_noise: np.ndarray) -> "EmpiricalModel":
        """The same model with other rewards."""
        other = copy.copy(self)
        other.outcome_reward, other.reward_noise = outcome_reward, reward_noise
        other.reward = self.tally.per_pair(self.tally.count * outcome_reward) / self.visits
        return other

    def per_state(self, per_pair: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair_state, per_pair, self.size + 1)

    def usual(self, per_pair: np.ndarray) -> np.ndarray:
        """For each pair, the mean of `per_pair` under the logged practice in its state."""
        return self.per_state(self.practice * per_pair)[self.pair_state]

    def q(self, later: np.ndarray) -> np.ndarray:
        return self.reward + self.moves @ later

    def back_up(self, weights: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Each state's value one step before `later`."""
        values = self.per_state(weights * self.q(later))
        values[-1] = self._typical_reward + self._typical_next @ later
        return values

    def flow(self, weights: np.ndarray) -> np.ndarray:
        """The discounted probability of each edge, under a policy."""
        return np.bincount(self.edge, weights[self.tally.pair] * self.onward)

    def between_states(self, per_edge: np.ndarray) -> sparse.csr_array:
        return _matrix(per_edge, self._edge_target, self._first_edge, self.size + 1)

    def process(self, weights: np.ndarray) -> RewardProcess:
        """That of a policy that does not change with the stage."""
        moves = self.between_states(self.flow(weights)).copy()
        moves.eliminate_zeros()
        reward, endless = self.per_state(weights * self.reward), np.zeros(self.size + 1, np.bool_)
        if self.undiscounted:
            from bellmark.planning.graph import closed_classes

            ending = self.tally.per_pair(self.probability * (1 - self.discount))
            leaks = self.per_state(weights * ending) + (self.state_visits == 0)
            endless = (closed_classes(_with_exit(moves, leaks)) >= 0)[:-1]
        if endless.any():
            caught = np.flatnonzero(endless)
            out = sparse.csr_array((endless[caught], (caught, 0 * caught + self.size)), moves.shape)
            moves, reward = sparse.diags_array(1.0 - endless) @ moves + out, reward * ~endless
        reward[-1] = self._typical_reward
        typical = sparse.csr_array(self._typical_next[None])
        return RewardProcess(sparse.vstack([moves[:-1], typical], format="csr"), reward, endless)

    def evaluate(self, weights: np.ndarray) -> PolicyValues:
        weights = np.atleast_2d(weights)
        if self.horizon is None:
            process = self.process(weights[0])
            values = process.values()[None]
            return PolicyValues(values, values, process.visits(self.start)[None])
        weights = np.broadcast_to(weights, (self.horizon, len(self.visits)))
        values = np.zeros((self.horizon + 1, self.size + 1))
        for stage in reversed(range(self.horizon)):
            values[stage] = self.back_up(weights[stage], values[stage + 1])
        visits = np.tile(self.start, (self.horizon, 1))
        for stage in range(self.horizon - 1):
            taken = weights[stage] * visits[stage, self.pair_state]
            visits[stage + 1] = taken @ self.moves + visits[stage, -1] * self._typical_next
        return PolicyValues(values[:-1], values[1:], visits)


def _with_exit(moves: sparse.csr_array, leaks: np.ndarray) -> "Rows":
    """The chain with one more state, an ending, to which each state `leaks`."""
    from bellmark.planning.linalg.rows import Rows

    leaking, size = np.flatnonzero(leaks > 1e-14), len(leaks)
    places = moves.indptr[leaking + 1]
    first = offsets(np.append(np.diff(moves.indptr) + (leaks > 1e-14), 0))
    return Rows.of(
        first, np.insert(moves.indices, places, size), np.insert(moves.data, places, leaks[leaking])
    )


def _matrix(
    data: np.ndarray, column: np.ndarray, first: np.ndarray, width: int
) -> sparse.csr_array:
    index = np.int32 if len(data) < 2**31 else np.int64
    parts = data, column.astype(index, copy=False), first.astype(index)
    return sparse.csr_array(parts, shape=(len(first) - 1, width))
