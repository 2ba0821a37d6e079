"""Simulated returns of a policy on a model."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.base.errors import ConvergenceError, check_count
from bellmark.base.progress import progress
from bellmark.base.random import Random, seeded
from bellmark.model.mdp import MDP, Transitions

MAX_EPISODES = 10_000_000
MAX_STEPS = 20_000_000
"""For one episode."""

_NEGLIGIBLE = 1e-8  # a discounted episode stops once the future counts for this little
_SLICE = 2_000_000


class _Rules(NamedTuple):
    first_pair: np.ndarray
    weights: np.ndarray
    transitions: Transitions
    discount: float
    horizon: int
    final_values: np.ndarray
    finished: np.ndarray


def sample_returns(
    mdp: MDP, weights: np.ndarray, finished: np.ndarray, episodes: int, seed: int
) -> np.ndarray:
    """Follow each pair with its weight, by stage. Nothing more is paid from a `finished` state."""
    episodes, rng = check_count("episodes", episodes, 1, MAX_EPISODES), seeded(seed)
    starts = np.random.default_rng(seed).choice(len(mdp.start), episodes, p=mdp.start)
    horizon = mdp.objective.horizon
    final = np.zeros(len(mdp.start)) + (0 if mdp.final_values is None else mdp.final_values)
    rules = _Rules(
        mdp.choices.first_pair,
        weights,
        mdp.transitions,
        mdp.discount,
        horizon or -1,
        final,
        finished if horizon is None else mdp.choices.counts == 0,
    )
    returns, done = np.empty(episodes), 0
    with progress("Simulating", episodes) as report:
        while 0 <= done < episodes:
            report(done := _play(rules, starts, returns, done, rng))
    if done < 0:
        raise ConvergenceError(
            f"An episode ran past {MAX_STEPS:,} steps. Give a horizon, or a smaller discount."
        )
    return returns


@inline
def _draw(chances: np.ndarray, first: np.ndarray, number: int, rng: Random) -> int:
    left, drawn = rng.uniform(), first[number]
    for entry in range(first[number], first[number + 1]):
        if chances[entry] > 0:
            left, drawn = left - chances[entry], entry
            if left < 0:
                break
    return drawn


@lean_kernel
def _play(rules: _Rules, starts: np.ndarray, returns: np.ndarray, done: int, rng: Random) -> int:
    """Play whole episodes for about one slice. Gives how many are done, or -1 past the cap."""
    table, played = rules.transitions, 0
    while done < len(starts) and played < _SLICE:
        state, total, weight, step = starts[done], 0.0, 1.0, 0
        while not rules.finished[state] and weight > _NEGLIGIBLE and step != rules.horizon:
            if step == MAX_STEPS:
                return -1
            pair = _draw(
                rules.weights[min(step, len(rules.weights) - 1)], rules.first_pair, state, rng
            )
            outcome = _draw(table.probability, table.first, pair, rng)
            total += weight * table.reward[outcome]
            weight *= rules.discount * (not table.terminated[outcome])
            state, step = np.int64(table.next_state[outcome]), step + 1
        returns[done] = total + weight * rules.final_values[state]
        done, played = done + 1, played + step + 1
    return done
