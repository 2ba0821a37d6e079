"""Sarsa (Rummery and Niranjan, 1994)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from bellmark._jit import record
from bellmark.environments.protocol import NONE, Step
from bellmark.learning.agent import Agent
from bellmark.learning.loop_learner import ActiveLearner, TemporalDifference
from bellmark.learning.space import Space


@record
class ChosenNext(NamedTuple):
    def next_value(self, agent: Agent, step: Step) -> float:
        first, last = agent.values.pairs(step.next_state)
        if step.terminated or first == last:
            return agent.values.best(step.next_state)
        pair = step.next_pair if step.next_pair != NONE else agent.choose_next(step.next_state)
        value = agent.values.value(step.next_state, pair)
        best = agent.values.best(step.next_state) if agent.penalties.exist() else value
        return best if agent.penalties.forbids(best - value) else value

    def follows(self, agent: Agent, step: Step) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Sarsa(TemporalDifference, ActiveLearner):
    """Learns the value of what it really does next: the target is r + γ Q(s′, a′).

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning. `n` or `lam` looks further ahead, and
    `features` learns weights in place of a table.

    >>> learner = bm.Sarsa(alpha=0.1, epsilon=0.1)
    >>> bm.learn(bm.problems.cliff(), learner, episodes=5000).action((1, 2))  # away from the edge
    'north'
    """

    on_policy: ClassVar[bool] = True

    def outlook(self, space: Space) -> ChosenNext:
        return ChosenNext()
