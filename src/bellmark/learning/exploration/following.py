"""Acting by a given policy, or leaving it to the world."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record, record_like
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.strategy import Explorer


@record
class Bystander(Explorer):
    """For a world that dictates the actions, and so ignores what is chosen."""

    def choose(self, agent: Agent, state: int) -> int:
        return agent.values.pairs(state)[0]


@record_like(Explorer)
class Follower(NamedTuple):
    weights: np.ndarray
    """The probability of each pair."""

    def choose(self, agent: Agent, state: int) -> int:
        first, last = agent.values.pairs(state)
        chosen, draw = first, agent.rng.uniform()
        for pair in range(first, last):
            chosen = pair if draw >= 0.0 and self.weights[pair] > 0.0 else chosen
            draw -= self.weights[pair]
        return chosen
