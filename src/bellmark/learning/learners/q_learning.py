"""Q-learning (Watkins, 1989)."""

from dataclasses import dataclass
from typing import NamedTuple

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.loop_learner import ActiveLearner, TemporalDifference
from bellmark.learning.space import Space


@record
class BestNext(NamedTuple):
    def next_value(self, agent: Agent, step: Step) -> float:
        return agent.values.best(step.next_state)

    def follows(self, agent: Agent, step: Step) -> bool:
        return agent.values.value(step.state, step.pair) == agent.values.best(step.state)


@dataclass(frozen=True, kw_only=True)
class QLearning(TemporalDifference, ActiveLearner):
    """Learns the best policy, whatever it does meanwhile: the target is r + γ max Q(s′, ·).

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning. `n` or `lam` looks further ahead, and
    `features` learns weights in place of a table.

    >>> textbook = bm.QLearning(alpha=0.1, epsilon=0.1)
    >>> bm.learn(bm.problems.cliff(), textbook, episodes=500).action((6, 2))  # along the edge
    'east'
    """

    def outlook(self, space: Space) -> BestNext:
        return BestNext()
