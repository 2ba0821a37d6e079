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
from bellmark.learning.tabular.table import ValueTable

_REACH = 0.999
"""The discount on novelty. It is near 1 so that the far end of a long chain still pulls."""
_SPELL = 100
"""The steps between chances to change between seeking and not, or to start over."""
_WANDERING = 0.4
"""ε while not seeking."""

_OVERUSED = 3.0
"""How many times the mean number of visits makes a pair overused."""

_SPELL_STATE = struct(
    novelty_at_start=np.float64,
    due=np.float64,  # how many steps of seeking are due
    length=np.int64,
    tried=np.int64,  # how many pairs have been
    rarest=np.float64,  # the highest 1 / visits in this spell
    greedy=np.bool_,
)


@record_like(Explorer)
class NoveltySeeker(NamedTuple):
    """`novelty` is Q-learning for a reward of 1 / visits, in which an ending leads to the start.

    It knows nothing of the real rewards, so their scale cannot matter.
    """

    novelty: ValueTable
    spells: np.ndarray
    share: float

    def choose(self, agent: Agent, state: int) -> int:
        if not self.spells[0].greedy:
            return self.novelty.greedy(state, agent.rng)
        first, last = agent.values.pairs(state)
        greedy, draw = agent.values.greedy(state, agent.rng), agent.rng.uniform() / _WANDERING
        return greedy if draw >= 1.0 else first + int(draw * (last - first))

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        spell = self.spells[0]
        may_leave = spell.length == _SPELL and not spell.greedy
        return may_leave and self.novelty.best(state) < spell.novelty_at_start

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        novelty, spell, state, pair = self.novelty, self.spells[0], step.state, step.pair
        if age == 1:
            spell.novelty_at_start += 0.1 * (novelty.best(state) - spell.novelty_at_start)
        novelty.count_visit(state, pair)
        bonus = 1.0 / novelty.visits(state, pair)
        ahead = spell.novelty_at_start if step.terminated else novelty.best(step.next_state)
        error = (1.0 - _REACH) * bonus + _REACH * ahead - novelty.value(state, pair)
        novelty.add(state, pair, min(1.0, max(0.1, 10.0 * bonus)) * error)

        spell.length += 1
        spell.tried += bonus == 1.0
        spell.rarest = max(spell.rarest, bonus)
        over = step.terminated or step.truncated
        if over or spell.length > _SPELL:
            steps = agent.clock[0].steps
            # Going over ground that has had far more than its share is worth little.
            overused = spell.greedy and spell.rarest * steps * _OVERUSED < spell.tried
            spell.due += (
                spell.length * (self.share - 1.0 + spell.greedy) * (10.0 if overused else 1.0)
            )
            # A journey under way may run into debt, more so as the run grows long.
            credit = 0.0 if over or spell.greedy else 0.05 * steps
            spell.greedy, spell.length, spell.rarest = spell.due < -credit, 0, 0.0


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
        spell = np.zeros(1, _SPELL_STATE)
        spell["novelty_at_start"] = 1.0
        return NoveltySeeker(needs_table(space, self).table(1.0), spell, float(self.share))
