"""An environment with its wrappers, and a copy of them for one run to use alone."""

import copy
import sys

import gymnasium as gym
from gymnasium import wrappers


def layers_of(env: gym.Env) -> list[gym.Env]:
    """The wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def own_time_limit(env: gym.Env) -> int | None:
    return min((timer._max_episode_steps for timer in _timers(env)), default=None)


def _timers(env: gym.Env) -> list[wrappers.TimeLimit]:
    return [layer for layer in layers_of(env) if isinstance(layer, wrappers.TimeLimit)]


def private_copy(env: gym.Env, time_limit: int | None) -> gym.Env:
    """A copy of `env`, for a caller that cuts episodes at `time_limit`."""
    twin = copy.deepcopy(env)
    # The environment's own limit stays while it applies, since an outer wrapper may react to it.
    if time_limit != own_time_limit(env):
        for timer in _timers(twin):
            timer._max_episode_steps = sys.maxsize
    return twin
