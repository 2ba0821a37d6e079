"""Dyna-Q (Sutton, 1990) and prioritised sweeping (Moore and Atkeson, 1993)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bellmark._jit import record, wide
from bellmark.base.errors import check_count
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.credit import OneStep
from bellmark.learning.learners.q_learning import BestNext
from bellmark.learning.loop import Rule
from bellmark.learning.loop_learner import ActiveLearner
from bellmark.learning.schedules import as_formula
from bellmark.learning.space import Space
from bellmark.learning.step_size import Scheduled
from bellmark.learning.tabular.counts import MAX_PLANNING, Memory, new_memory
from bellmark.learning.tabular.priority_queue import Agenda, new_agenda
from bellmark.learning.tabular.space import needs_table


@record
class Rehearsing(NamedTuple):
    direct: OneStep
    memory: Memory
    planning: int

    def learn(self, agent: Agent, step: Step) -> bool:
        memory, values = self.memory, agent.values
        self.direct.learn(agent, step)
        roomy = memory.remember(step)
        for _ in range(self.planning):
            pair = wide(memory.tried[agent.rng.below(memory.sizes[0].tried)])
            state = wide(memory.trials[pair].state)
            target = memory.drawn_target(pair, values, agent.rng)
            agent.move(values, state, pair, target, values.value(state, pair), 1.0)
        return roomy


@record
class Sweeping(NamedTuple):
    memory: Memory
    agenda: Agenda
    planning: int

    def learn(self, agent: Agent, step: Step) -> bool:
        roomy = self.memory.remember(step)
        agent.values.count_visit(step.state, step.pair)
        self.refresh(agent, step.state, step.pair)
        for _ in range(self.planning):
            if not self.agenda.waiting():
                break
            pair = self.agenda.pop()
            self.refresh(agent, wide(self.memory.trials[pair].state), pair)
        return roomy

    def refresh(self, agent: Agent, state: int, pair: int) -> None:
        values, before = agent.values, agent.values.best(state)
        target = self.memory.mean_target(pair, values)
        agent.move(values, state, pair, target, values.value(state, pair), 1.0)
        self.agenda.push_causes(self.memory, state, values.best(state) - before)


@dataclass(frozen=True, kw_only=True)
class DynaQ(ActiveLearner):
    """Q-learning that also practises on a counted model of what it has seen."""

    planning: int = 10
    """How many remembered pairs to update after each real step."""
    prioritized: bool = False
    """Update the pairs whose outlook has changed most, toward their mean outcome, in place of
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

    def rule(self, space: Space) -> Rule:
        tables, planning = needs_table(space, self), int(self.planning)
        if self.prioritized:
            return Sweeping(new_memory(tables), new_agenda(tables.pair_room), planning)
        return Rehearsing(OneStep(BestNext()), new_memory(tables), planning)
