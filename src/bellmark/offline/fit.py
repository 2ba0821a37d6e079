"""The model that a log gives, and what a policy is worth in it.

Values here are rewards to maximise. Arrays over states have one more entry, the last, for a
*typical* state: it stands in wherever the log does not show what came next, since a cut-off is
not an ending.
"""

import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bellmark.base.errors import ModelError
from bellmark.model.choices import offsets
from bellmark.model.log import Log, number_keys
from bellmark.offline.chain import closed_states, solve_chain
from bellmark.offline.tally import Tally

_LONGEST_HORIZON, _MOST_STAGED = 5_000, 100_000_000
_LONGEST_MEMORY = 1e6


@dataclass(frozen=True)
class Chain:
    """A policy's Markov chain."""

    moves: sparse.csr_array
    """Discounted probabilities."""
    reward: np.ndarray
    endless: np.ndarray
    """At discount 1, the states caught in a loop. They are given the typical state's value."""


@dataclass(frozen=True)
class Worth:
    """A policy's values in a fit. A 2-D array has a row for each stage, or one for all time."""

    total: float
    now: np.ndarray
    """Each state's value at the start."""
    later: np.ndarray
    """Each state's value after the stage's step."""
    visits: np.ndarray
    """The discounted number of times that each state is met."""
    use: np.ndarray
    """The same for each pair."""


class Fit:
    """A log's frequencies and mean rewards. A policy is given as `weights`, one for each pair."""

    def __init__(self, log: Log) -> None:
        self.tally = tally = Tally(log)
        self.log, self.choices, self.size = log, log.choices, len(log.states)
        self.horizon, self.pair_state = log.objective.horizon, log.choices.pair_state
        _check_objective(tally)
        tally.say_ended(tally.final)

        self.visits, self.state_visits = tally.visits, self.per_state(tally.visits)
        self.practice = self.visits / self.state_visits[self.pair_state]
        self.visited = self.state_visits / len(log)
        self.discount, self.start = log.discount, np.append(log.start, 0.0)
        if log.objective.average:
            # The average is the limit of (1 - discount) times the value, as the discount nears 1.
            self.discount = 1 - 1 / min(10 * len(log), _LONGEST_MEMORY)
            self.start = (1 - self.discount) * self.visited

        self.outcome_reward = log.objective.sign * tally.reward
        self.reward = tally.per_pair(tally.count * self.outcome_reward) / self.visits
        deviation = log.reward - tally.reward[tally.outcome]
        self.reward_noise = np.bincount(log.pair, deviation**2) / self.visits
        """The variance of a pair's reward that its next state does not explain."""

        weight = tally.fill_in(tally.unfollowed & ~tally.final)
        self.samples = tally.per_pair(tally.count * (weight > 0))
        """How many of a pair's rows its probabilities rest on."""
        self.probability = weight / self.visits[tally.pair]
        self.goes_on = ~tally.terminated & ~tally.final
        self.onward = self.probability * self.goes_on * self.discount
        self.source = self.pair_state[tally.pair]
        self.target = np.where(self.goes_on & ~tally.unfollowed, tally.next_state, self.size)
        first = offsets(np.bincount(tally.pair))
        self._moves = _matrix(self.onward, self.target, first, self.size + 1)
        # An edge joins two states, whatever the action.
        width = self.size + 1
        edges, self.edge = number_keys(self.source.astype(np.int64) * width + self.target)
        self._first_edge = offsets(np.bincount(edges // width, minlength=width))
        self._edge_target = (edges % width).astype(np.int32)

        going_rate = tally.count @ self.goes_on / len(log)
        self._typical_next = self.visited * self.discount * going_rate

    @property
    def _typical_reward(self) -> float:
        return self.reward @ self.visits / len(self.log)

    def paying(self, outcome_reward: np.ndarray, reward_noise: np.ndarray) -> "Fit":
        """The same fit with other rewards."""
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
        return self.reward + self._moves @ later

    def returns(self, later: np.ndarray) -> np.ndarray:
        """Each outcome's reward, and the discounted value of where it leads."""
        return self.outcome_reward + self.discount * self.goes_on * later[self.target]

    def scatter(self, per_outcome: np.ndarray) -> np.ndarray:
        """For each pair, the variance of `per_outcome` over its outcomes."""
        mean = self.tally.per_pair(self.probability * per_outcome)
        return self.tally.per_pair(self.probability * (per_outcome - mean[self.tally.pair]) ** 2)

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

    def chain(self, weights: np.ndarray) -> Chain:
        """The Markov chain of a policy that does not change with the stage."""
        moves = self.between_states(self.flow(weights)).copy()
        moves.eliminate_zeros()
        reward, endless = self.per_state(weights * self.reward), np.zeros(self.size + 1, np.bool_)
        if self.discount == 1:
            ending = self.tally.per_pair(self.probability * ~self.goes_on)
            endless = closed_states(moves, self.per_state(weights * ending) > 0)
        if endless.any():
            caught = np.flatnonzero(endless)
            out = sparse.csr_array((endless[caught], (caught, 0 * caught + self.size)), moves.shape)
            moves, reward = sparse.diags_array(1.0 - endless) @ moves + out, reward * ~endless
        reward[-1] = self._typical_reward
        typical = sparse.csr_array(self._typical_next[None])
        return Chain(sparse.vstack([moves[:-1], typical], format="csr"), reward, endless)

    def worth(self, weights: np.ndarray, guess: np.ndarray | None = None) -> Worth:
        """What a policy earns. `guess` is roughly each state's value."""
        weights = np.atleast_2d(weights)
        if self.horizon is None:
            chain = self.chain(weights[0])
            values = solve_chain(chain.moves, chain.reward, guess)[None]
            visits = np.maximum(solve_chain(chain.moves.T, self.start, tolerance=1e-6), 0)[None]
            later = values
        else:
            weights = np.broadcast_to(weights, (self.horizon, len(self.visits)))
            values = np.zeros((self.horizon + 1, self.size + 1))
            for stage in reversed(range(self.horizon)):
                values[stage] = self.back_up(weights[stage], values[stage + 1])
            visits, later = np.tile(self.start, (self.horizon, 1)), values[1:]
            for stage in range(self.horizon - 1):
                taken = weights[stage] * visits[stage, self.pair_state]
                visits[stage + 1] = taken @ self._moves + visits[stage, -1] * self._typical_next
        use = weights * visits[:, self.pair_state]
        return Worth(float(self.start @ values[0]), values[0], later, visits, use)


def _matrix(
    data: np.ndarray, column: np.ndarray, first: np.ndarray, width: int
) -> sparse.csr_array:
    index = np.int32 if len(data) < 2**31 else np.int64
    parts = data, column.astype(index, copy=False), first.astype(index)
    return sparse.csr_array(parts, shape=(len(first) - 1, width))


def _check_objective(tally: Tally) -> None:
    log, objective = tally.log, tally.log.objective
    if objective.average and (log.terminated.any() or tally.final.any()):
        raise ModelError(
            "The log has episodes that end, so it has no long-run average. Give a discount, or "
            "read marked endings as cut-offs with columns={'terminated': None}."
        )
    longest = min(_LONGEST_HORIZON, max(_MOST_STAGED // len(tally.pair), 1))
    if (objective.horizon or 0) > longest:
        raise ModelError(
            f"For this log the horizon can be at most {longest:,}. Give a discount in its place."
        )
    for state in log.states.take(np.flatnonzero((log.start > 0) & (log.choices.counts == 0))):
        raise ModelError(f"The log has no steps from the start state {state!r}. Choose another.")
