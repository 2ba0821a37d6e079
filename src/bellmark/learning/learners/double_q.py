"""Double Q-learning (van Hasselt, 2010)."""

from dataclasses import dataclass
from typing import NamedTuple

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target
from bellmark.learning.loop_learner import ActiveLearner
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import needs_table
from bellmark.learning.tabular.table import ValueTable


@record
class DoubleUpdate(NamedTuple):
    first: ValueTable
    second: ValueTable

    def learn(self, agent: Agent, step: Step) -> bool:
        state, pair, next_state = step.state, step.pair, step.next_state
        heads = agent.rng.uniform() < 0.5
        selector, evaluator = (self.first, self.second) if heads else (self.second, self.first)
        first, last = selector.pairs(next_state)
        if step.terminated or first == last:
            next_value = evaluator.best(next_state)
        else:
            next_value = evaluator.value(next_state, selector.greedy(next_state, agent.rng))
        target = Target(step.reward, step.discount, next_value)
        agent.update_in(selector, state, pair, target)
        if agent.penalties.is_forbidden(
            agent.values, step
        ):  # or the other would still pick the pair
            agent.update_in(evaluator, state, pair, target)
        mean = (self.first.value(state, pair) + self.second.value(state, pair)) / 2
        agent.values.count_visit(state, pair)
        agent.values.add(state, pair, mean - agent.values.value(state, pair))
        return True


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(ActiveLearner):
    """Q-learning without the bias of a maximum over noisy values.

    One table picks the next action and the other values it. It acts on, and reports, their mean.

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning.

    >>> learner = bm.DoubleQLearning(alpha=0.1, epsilon=0.1)
    """

    def rule(self, space: Space) -> DoubleUpdate:
        tables = needs_table(space, self)
        return DoubleUpdate(tables.learned_table(1), tables.learned_table(2))
