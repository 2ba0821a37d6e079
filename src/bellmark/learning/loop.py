"""Learning as an actor in the one rollout."""

from typing import Any, NamedTuple, Protocol

from bellmark._jit import record
from bellmark.base.random import Random
from bellmark.environments.protocol import Environment, Step
from bellmark.learning.agent import Agent
from bellmark.learning.restarts import restart_is_due


class UpdateRule(Protocol):
    """A `record` that learns from steps, through the methods of an `Agent`."""

    def learn(self, agent: Any, step: Step) -> bool:
        """Update the values. Give False if the session must make room before the next step."""


@record
class Unwatched(NamedTuple):
    def remember(self, step: Step) -> bool:
        return True


@record
class Learning(NamedTuple):
    agent: Agent
    rule: UpdateRule
    watch: Any
    earliest_restart: int
    """The shortest episode that may be cut in case it is in a trap."""

    def act(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        return self.agent.explorer.choose(self.agent, state)

    def gives_up(self, state: int, age: int) -> bool:
        overdue = restart_is_due(age, self.earliest_restart, self.agent.clock[0].episodes)
        return overdue or self.agent.explorer.gives_up(self.agent, state, age)

    def observe(self, environment: Environment, step: Step, age: int) -> bool:
        self.agent.penalties.note(step)
        self.agent.explorer.observe(self.agent, step, age)
        counted = self.agent.penalties.counted(self.agent, step)
        return self.rule.learn(self.agent, counted) & self.watch.remember(step)
