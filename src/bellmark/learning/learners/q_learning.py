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

    With no settings it tunes itself. `QLearning(alpha=0.1, epsilon=0.1)` is the textbook rule.
    """

    def outlook(self, space: Space) -> BestNext:
        return BestNext()
