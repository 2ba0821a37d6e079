"""Exploring by seeking out what has been tried least."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record_like
from bellmark.base.errors import check_number
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.restarts import SHORTEST_EPISODE
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import needs_table
from bellmark.learning.tabular.table import ValueTable

_DISCOUNT = 0.999
"""The discount on novelty. It is near 1 so that the far end of a long chain still pulls."""
_RATE = 0.1
"""The least step size for novelty, which keeps changing and so must be tracked."""


@record_like(Explorer)
class NoveltyExplorer(NamedTuple):
    """`novelty` is Q-learning for a bonus of 1 / visits, in which an ending leads to the start.

    That bonus is the gradient of Σ log visits, which is highest when all pairs are tried alike.
    It knows nothing of the real rewards, so their scale cannot matter.
    """

    novelty: ValueTable
    at_start: np.ndarray
    share: float

    def seeks(self, agent: Agent) -> bool:
        """Turns last about √steps: in the end long enough for any journey, yet short beside
        the run, so that it does not matter where in a turn the run stops.
        """
        turns = 0.5 * math.sqrt(agent.clock[0].steps)
        return turns - np.floor(turns) < self.share

    def choose(self, agent: Agent, state: int) -> int:
        if self.seeks(agent):
            return self.novelty.greedy(state, agent.rng)
        # A comparison is only as sharp as its less sampled side, so the rivals get half.
        first, last = agent.values.pairs(state)
        greedy, draw = agent.values.greedy(state, agent.rng), 2.0 * agent.rng.uniform()
        return greedy if draw >= 1.0 else first + int(draw * (last - first))

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        may_leave = age % SHORTEST_EPISODE == 0 and self.seeks(agent)
        return may_leave and self.novelty.best(state) < self.at_start[0]

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        novelty, state, pair = self.novelty, step.state, step.pair
        if age == 1:
            self.at_start[0] += _RATE * (novelty.best(state) - self.at_start[0])
        novelty.count_visit(state, pair)
        bonus = 1.0 / novelty.visits(state, pair)
        ahead = self.at_start[0] if step.terminated else novelty.best(step.next_state)
        error = (1.0 - _DISCOUNT) * bonus + _DISCOUNT * ahead - novelty.value(state, pair)
        novelty.add(state, pair, min(1.0, max(_RATE, bonus / _RATE)) * error)


@dataclass(frozen=True)
class Novelty(Exploration):
    """Spend a `share` of the steps heading for what has been tried least, however far away, and
    the rest near the greedy policy. It cuts an episode short when the start has more to offer.

    This is the default for learners that need not follow the policy they learn. It aims at a good
    final policy, not at earning much meanwhile.

    >>> learner = bm.QLearning(exploration=bm.Novelty(share=0.8))
    """

    share: float = 0.5

    restarts_itself: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("share", self.share, 0, 1)

    def explorer(self, space: Space) -> NoveltyExplorer:
        return NoveltyExplorer(needs_table(space, self).table(1.0), np.ones(1), float(self.share))
