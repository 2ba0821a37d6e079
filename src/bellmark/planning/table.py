"""A model as the solvers see it: rewards to maximise, and one sink for every ending."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import frozen, offsets
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT
from bellmark.model.mdp import MDP
from bellmark.model.terms.stages import StagedMDP
from bellmark.model.transitions import Moves
from bellmark.planning.linalg.rows import Rows, block
from bellmark.planning.timing import is_timed, pair_scale, untimed_rows

_PENALTY_GAP = 14  # binary digits; a smaller gap costs too few digits to matter
_TIMING_TERMS = 6  # the roundings that allowing for durations adds to each entry


class ModelTable(NamedTuple):
    """State `s` owns pairs `first_pair[s]` to `first_pair[s + 1]`; one with none is worth 0.

    The last state is the sink, and every outcome that ends the episode leads to it.
    """

    first_pair: np.ndarray
    reward: np.ndarray
    rows: Rows
    discount: float
    ends: bool
    """Whether any outcome leads to the sink."""
    longest: int
    """The most outcomes that one pair has."""
    cancelled: float
    """The most by which gains and losses cancel in one pair's expected reward."""
    merged: int = 0
    """The most outcomes that a row may stand for beyond its entries. They add to the rounding."""

    @property
    def size(self) -> int:
        return len(self.first_pair) - 1

    @property
    def counts(self) -> np.ndarray:
        return self.first_pair[1:] - self.first_pair[:-1]

    @property
    def owner(self) -> np.ndarray:
        """The state of each pair."""
        return np.repeat(np.arange(self.size), self.counts)

    @property
    def goes_on(self) -> np.ndarray:
        """Whether each pair is sure not to end the episode."""
        return np.maximum.reduceat(self.rows.target, self.rows.first[:-1]) < self.size - 1

    def paying(self, reward: np.ndarray) -> "ModelTable":
        """The same moves with other rewards, which are taken as exact."""
        return self._replace(reward=frozen(reward, float), cancelled=0.0)

    def keeping(self, pairs: np.ndarray, counts: np.ndarray) -> "ModelTable":
        """The table of `pairs` alone, of which each state in turn owns `counts`."""
        return self._replace(
            first_pair=frozen(offsets(counts), np.int64),
            reward=frozen(self.reward[pairs], float),
            rows=self.rows.take(pairs),
        )

    def only(self, kept: np.ndarray) -> "ModelTable":
        """The table of the pairs in this mask."""
        return self.keeping(np.flatnonzero(kept), np.diff(offsets(kept)[self.first_pair]))

    def backup(self, values: np.ndarray) -> np.ndarray:
        """Each pair's reward plus the discounted mean of `values` after it."""
        return self.reward + self.discount * self.rows.expect(values)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Each state's first pair of highest score, or -1."""
        pairs = np.empty(self.size, np.int64)
        _best(self.first_pair, frozen(scores, float), pairs)
        return pairs

    def greedy(self, values: np.ndarray) -> np.ndarray:
        return self.best(self.backup(values))

    def advantages(self, values: np.ndarray, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's backup minus its state's value, and a bound on the error in that.

        Unless the values and the discount are `exact`, their own rounding counts as error too.
        """
        advantage, error = np.empty(len(self.reward)), np.empty(len(self.reward))
        values = frozen(values, float)
        in_pieces(
            lambda *piece: _advantages(
                self, values, 0.0 if exact else UNIT, advantage, error, *piece
            ),
            self.size,
            len(self.rows.target),
        )
        return advantage, error


def chosen(per_pair: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """`per_pair` at each state's chosen pair, and 0 where it has none."""
    return np.where(pairs >= 0, per_pair[pairs], 0.0)


def penalties(reward: np.ndarray) -> np.ndarray | None:
    """Which rewards are losses far larger than every other reward, and than 1. None if none is."""
    if not -np.inf < reward.min() / 2**_PENALTY_GAP < -1 or reward.max() > -reward.min():
        return None
    exponent = np.frexp(np.maximum(np.abs(reward), 1.0))[1]
    sizes = np.append(1, np.flatnonzero(np.bincount(exponent)))
    gaps = np.flatnonzero(np.diff(sizes) >= _PENALTY_GAP)
    if not len(gaps) or (huge := exponent > sizes[gaps[-1]]).all() or reward[huge].max() > 0:
        return None
    return huge


def table_of(mdp: MDP) -> ModelTable:
    """The table whose values are the model's. Any durations are worked into its rows."""
    table = step_table(mdp)
    if not is_timed(mdp):
        return table
    (rows, discount), scale = untimed_rows(mdp, outcome_targets(mdp)), pair_scale(mdp)
    ends, terms = bool((rows.target == table.size - 1).any()), 2 * table.longest + _TIMING_TERMS
    reward, cancelled = frozen(scale * table.reward, float), table.cancelled * float(np.max(scale))
    return ModelTable(table.first_pair, reward, rows, discount, ends, terms, cancelled, terms)


def tables_of(mdp: MDP) -> Callable[[int], ModelTable]:
    """`table_of` for each stage. The same object serves all if nothing depends on the stage."""
    if not mdp.staged:
        table = table_of(mdp)
        return lambda stage: table
    return lru_cache(1)(lambda stage: table_of(mdp.at(stage)))


def step_table(mdp: MDP) -> ModelTable:
    """The model's own steps, whatever time they take. Its arrays are shared where they can be."""
    digest, first_pair, ends = mdp.digest, mdp.choices.first_pair, mdp.digest.ends
    first_pair = frozen(np.concatenate((first_pair, first_pair[-1:])), np.int64)
    if (moves := digest.moves) is None:
        given = mdp.transitions
        target = outcome_targets(mdp) if ends else given.next_state
        moves = Moves(given.first, target, given.probability)
    rows = Rows.of(*moves, digest.ascending and not ends)
    merged = 0 if digest.ascending or digest.moves is None else digest.longest
    reward = frozen(-digest.pair_reward if mdp.objective.minimize else digest.pair_reward, float)
    return ModelTable(
        first_pair, reward, rows, mdp.discount, ends, digest.longest, digest.cancelled, merged
    )


def measure_rewards(mdp: MDP, name: str) -> np.ndarray:
    """What `table_of(mdp)` would pay for each pair, if this measure were the reward."""
    return pair_scale(mdp) * mdp.pair_measures[name]


def for_user(mdp: MDP, values: np.ndarray) -> np.ndarray:
    """The solvers' `values`, changed in place to the user's sign, and without the sink."""
    values = values[..., :-1]
    if isinstance(mdp, StagedMDP):
        values[:-1] = np.where(mdp.choices.acting, values[:-1], mdp.idle_values)
    elif mdp.unpruned is not None:
        values[..., mdp.infeasible & (mdp.choices.counts == 0)] = -np.inf
    values *= mdp.objective.sign
    values += 0.0  # turns -0 into 0
    return values


def outcome_targets(mdp: MDP) -> np.ndarray:
    """Where each of the model's own outcomes leads: its next state, or the sink."""
    given = mdp.transitions
    return np.where(given.terminated, np.int32(len(mdp.states)), given.next_state)


@lean_kernel
def _best(first_pair: np.ndarray, scores: np.ndarray, pairs: np.ndarray) -> None:
    for state in range(len(pairs)):
        best, top = -1, -np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            if best < 0 or scores[pair] > top:
                best, top = pair, scores[pair]
        pairs[state] = best


@lean_kernel
def _advantages(
    table: ModelTable,
    values: np.ndarray,
    spacing: float,
    advantage: np.ndarray,
    error: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Sums differences of values, so that rounding follows their size and not the values' own."""
    rows, discount = table.rows, table.discount
    for state in range(begin, end):
        here = values[state]
        for pair in block(table.first_pair, state):
            change = magnitude = leaving = 0.0
            terms = 8.0 + 2.0 * table.merged
            for entry in block(rows.first, pair):
                step = rows.probability[entry] * (values[rows.target[entry]] - here)
                change += step
                magnitude += abs(step)
                leaving += rows.probability[entry] * (rows.target[entry] != state)
                terms += 2.0
            reward = table.reward[pair]
            advantage[pair] = reward + discount * change - (1.0 - discount) * here
            rounded = UNIT * terms * (abs(reward) + table.cancelled + magnitude)
            rounded += UNIT * 3.0 * (1.0 - discount) * abs(here)
            error[pair] = rounded + spacing * abs(here) * (leaving if discount == 1.0 else 2.0)
