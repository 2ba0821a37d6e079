"""A policy acting in a simulator, one Python step at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.running.session import time_limit
from bellmark.model.labels import detached
from bellmark.model.policy import NeverMet, Policy
from bellmark.model.simulator import Simulator


class Move(NamedTuple):
    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool


def play_episode(simulator: Simulator, policy: Policy, rng: np.random.Generator) -> Iterator[Move]:
    """One episode. It terminates at any horizon, and is truncated at `time_limit`."""
    horizon, limit = simulator.objective.horizon, time_limit(simulator)
    state = simulator.reset(rng)
    offered, age, over = simulator.actions(state), 0, False
    while offered and not over:
        if age == policy.stages > 1:
            raise ModelError(
                f"The policy has {age:,} stages, but an episode went on beyond them. "
                f"Give horizon={age}."
            )
        try:
            action = policy.action(state, age if policy.stages > 1 else 0, rng)
        except NeverMet:
            action = offered[0]
        if action not in offered:
            raise ModelError(
                f"The policy chose {action!r} in state {state!r}. Choose from {offered}."
            )
        before = detached(state)
        next_state, reward, ended, cut = simulator.take_step(state, action, rng)
        offered, age = () if ended else simulator.actions(next_state), age + 1
        if offered and age == horizon:
            offered, reward = (), reward + simulator.discount * simulator.final_value(next_state)
        over = bool(cut or age == limit)
        yield Move(before, action, reward, next_state, not offered, over and bool(offered))
        state = next_state
