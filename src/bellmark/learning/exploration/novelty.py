"""Exploring by seeking out what has been tried least."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark._jit import record_like
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.strategy import Exploration, Explorer
from bellmark.learning.loop import Step
from bellmark.learning.space import Space
from bellmark.learning.table import Table
from bellmark.learning.table_space import needs_table


@record_like(Explorer)
class NoveltySeeker(NamedTuple):
    novelty: Table

    def choose(self, agent: Agent, state: int) -> int:
        return self.novelty.greedy(state, agent.rng)

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        self.novelty.count_visit(step.state, step.pair)
        bonus = 1.0 / self.novelty.visits(step.state, step.pair)
        target = bonus + min(step.discount, 0.99) * self.novelty.best(step.next_state)
        self.novelty.add(
            step.state, step.pair, 0.5 * (target - self.novelty.value(step.state, step.pair))
        )


@dataclass(frozen=True)
class Novelty(Exploration):
    """The default for learners that need not follow the policy they learn."""

    def explorer(self, space: Space) -> NoveltySeeker:
        return NoveltySeeker(needs_table(space, self).table(np.float64(100.0)))
