"""Dyna-Q (Sutton, 1990) and prioritised sweeping (Moore and Atkeson, 1993)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bellmark._jit import record, wide
from bellmark.base.errors import check_count
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.credit import OneStep
from bellmark.learning.learners.q_learning import BestNext
from bellmark.learning.loop import UpdateRule
from bellmark.learning.loop_learner import ActiveLearner
from bellmark.learning.schedules import as_formula
from bellmark.learning.space import Space
from bellmark.learning.step_size import Scheduled
from bellmark.learning.tabular.counts import MAX_PLANNING, Counts, new_counts
from bellmark.learning.tabular.priority_queue import PriorityQueue, new_queue
from bellmark.learning.tabular.space import needs_table


@record
class RandomPlanning(NamedTuple):
    direct: OneStep
    counts: Counts
    planning: int

    def learn(self, agent: Agent, step: Step) -> bool:
        counts, values = self.counts, agent.values
        self.direct.learn(agent, step)
        roomy = counts.remember(step)
        for _ in range(self.planning):
            pair = wide(counts.tried[agent.rng.below(counts.sizes[0].tried)])
            state = wide(counts.trials[pair].state)
            target = counts.drawn_target(pair, values, agent.rng)
            agent.move(values, state, pair, target, values.value(state, pair), 1.0)
        return roomy


@record
class PrioritisedSweeping(NamedTuple):
    counts: Counts
    queue: PriorityQueue
    planning: int

    def learn(self, agent: Agent, step: Step) -> bool:
        roomy = self.counts.remember(step)
        agent.values.count_visit(step.state, step.pair)
        self.refresh(agent, step.state, step.pair)
        for _ in range(self.planning):
            if not self.queue.waiting():
                break
            pair = self.queue.pop()
            self.refresh(agent, wide(self.counts.trials[pair].state), pair)
        return roomy

    def refresh(self, agent: Agent, state: int, pair: int) -> None:
        values, before = agent.values, agent.values.best(state)
        target = self.counts.mean_target(pair, values)
        agent.move(values, state, pair, target, values.value(state, pair), 1.0)
        self.queue.push_predecessors(self.counts, state, values.best(state) - before)


@dataclass(frozen=True, kw_only=True)
class DynaQ(ActiveLearner):
    """Q-learning that also plans on a counted model of what it has seen.

    After each real step it updates `planning` remembered pairs: random ones or, if `prioritized`,
    those whose target has changed most.

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning.

    >>> learner = bm.DynaQ(planning=50, prioritized=True)
    """

    planning: int = 10
    """How many remembered pairs to update after each real step."""
    prioritized: bool = False
    """Update the pairs whose target has changed most, toward their mean outcome, in place of
    random pairs toward a drawn one. `alpha` is then 1 by default."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("planning", self.planning, 0, MAX_PLANNING)

    @property
    def tuned(self) -> bool:
        return self.alpha is None and not self.prioritized

    def step_size(self, space: Space) -> Any:
        if self.prioritized and self.alpha is None:
            return Scheduled(as_formula("alpha", 1))
        return super().step_size(space)

    def rule(self, space: Space) -> UpdateRule:
        tables, planning = needs_table(space, self), int(self.planning)
        if self.prioritized:
            return PrioritisedSweeping(new_counts(tables), new_queue(tables.pair_room), planning)
        return RandomPlanning(OneStep(BestNext()), new_counts(tables), planning)
