"""Simulated returns of a policy on a model."""

import math

import numpy as np

from bellmark.base.errors import ConvergenceError, check_count
from bellmark.base.random import seeded
from bellmark.environments.following import Trajectory
from bellmark.environments.model import ModelAdapter
from bellmark.environments.policies import Weighted
from bellmark.environments.returns import play_episodes
from bellmark.model.mdp import MDP

MAX_EPISODES = 10_000_000
MAX_STEPS = 20_000_000
"""For one episode."""

_NEGLIGIBLE = 1e-8  # a discounted episode stops once the future counts for this little


def sample_returns(
    mdp: MDP, weights: np.ndarray, finished: np.ndarray, episodes: int, seed: int
) -> np.ndarray:
    """Follow each pair with its weight, by stage. Nothing more is paid from a `finished` state."""
    episodes, rng = check_count("episodes", episodes, 1, MAX_EPISODES), seeded(seed)
    playable = min(1.0, mdp.start[mdp.choices.acting[0]].sum())
    returns, count = np.zeros(episodes), np.random.default_rng(seed).binomial(episodes, playable)
    if count:
        reach = math.log(_NEGLIGIBLE, max(mdp.discount, 1e-9)) if mdp.discount < 1 else MAX_STEPS
        reach = reach if mdp.objective.duration is None else MAX_STEPS
        limit, chooser = min(math.ceil(reach), MAX_STEPS), Weighted(np.array(weights, order="C"))
        trajectory = Trajectory(ModelAdapter(mdp), chooser, limit, rng)
        played = play_episodes(
            trajectory, count, finished=None if mdp.objective.horizon else finished, most=MAX_STEPS
        )
        if played["steps"].max() == MAX_STEPS:
            raise ConvergenceError(
                f"An episode ran past {MAX_STEPS:,} steps. Give a horizon, or a smaller discount."
            )
        returns[:count] = mdp.objective.sign * played["value"] + 0.0
    return returns
