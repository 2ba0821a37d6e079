"""Exploring by seeking out what has been tried least."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record_like, struct
from bellmark.base.errors import check_number
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import needs_table
from bellmark.learning.tabular.table import Table

_REACH = 0.999
"""The discount on novelty. It is near 1 so that the far end of a long chain still pulls."""
_SPELL = 100
"""The steps between chances to change mood, or to start over."""
_WANDERING = 0.4
"""ε while not seeking."""

_WORN = 3.0
"""How many times the mean number of visits makes a pair well worn."""

_MOOD = struct(
    novelty_at_start=np.float64,
    owed=np.float64,  # how many steps of seeking are due
    spell=np.int64,
    tried=np.int64,  # how many pairs have been
    rarest=np.float64,  # the highest 1 / visits in this spell
    greedy=np.bool_,
)


@record_like(Explorer)
class NoveltySeeker(NamedTuple):
    """`novelty` is Q-learning for a reward of 1 / visits, in which an ending leads to the start.

    It knows nothing of the real rewards, so their scale cannot matter.
    """

    novelty: Table
    mood: np.ndarray
    share: float

    def choose(self, agent: Agent, state: int) -> int:
        if not self.mood[0].greedy:
            return self.novelty.greedy(state, agent.rng)
        first, last = agent.values.pairs(state)
        greedy, draw = agent.values.greedy(state, agent.rng), agent.rng.uniform() / _WANDERING
        return greedy if draw >= 1.0 else first + int(draw * (last - first))

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        mood = self.mood[0]
        may_leave = mood.spell == _SPELL and not mood.greedy
        return may_leave and self.novelty.best(state) < mood.novelty_at_start

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        novelty, mood, state, pair = self.novelty, self.mood[0], step.state, step.pair
        if age == 1:
            mood.novelty_at_start += 0.1 * (novelty.best(state) - mood.novelty_at_start)
        novelty.count_visit(state, pair)
        bonus = 1.0 / novelty.visits(state, pair)
        ahead = mood.novelty_at_start if step.terminated else novelty.best(step.next_state)
        error = (1.0 - _REACH) * bonus + _REACH * ahead - novelty.value(state, pair)
        novelty.add(state, pair, min(1.0, max(0.1, 10.0 * bonus)) * error)

        mood.spell += 1
        mood.tried += bonus == 1.0
        mood.rarest = max(mood.rarest, bonus)
        over = step.terminated or step.truncated
        if over or mood.spell > _SPELL:
            steps = agent.clock[0].steps
            # Going over ground that has had far more than its share is worth little.
            worn = mood.greedy and mood.rarest * steps * _WORN < mood.tried
            mood.owed += mood.spell * (self.share - 1.0 + mood.greedy) * (10.0 if worn else 1.0)
            # A journey under way may run into debt, more so as the run grows long.
            credit = 0.0 if over or mood.greedy else 0.05 * steps
            mood.greedy, mood.spell, mood.rarest = mood.owed < -credit, 0, 0.0


@dataclass(frozen=True)
class Novelty(Exploration):
    """Spend a `share` of the steps heading for what has been tried least, however far away, and
    the rest near the greedy policy. It cuts an episode short when the start has more to offer.

    This is the default for learners that need not follow the policy they learn. It aims at a good
    final policy, not at earning much meanwhile.
    """

    share: float = 0.5

    escapes_traps: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("share", self.share, 0, 1)

    def explorer(self, space: Space) -> NoveltySeeker:
        mood = np.zeros(1, _MOOD)
        mood["novelty_at_start"] = 1.0
        return NoveltySeeker(needs_table(space, self).table(1.0), mood, float(self.share))
