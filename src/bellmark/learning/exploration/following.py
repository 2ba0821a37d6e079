"""Acting by a given policy, or leaving it to the environment."""

from typing import NamedTuple

from bellmark._jit import record, record_like
from bellmark.environments.policies import Chooser
from bellmark.environments.protocol import Environment
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer


@record
class LoggedExplorer(Explorer):
    """For an environment that dictates the actions, and so ignores what is chosen."""

    def choose(self, agent: Agent, state: int) -> int:
        return agent.values.pairs(state)[0]


@record_like(Explorer)
class PolicyExplorer(NamedTuple):
    environment: Environment
    chooser: Chooser
    numbers_per_state: int

    def choose(self, agent: Agent, state: int) -> int:
        place = agent.values.place(state)
        if self.numbers_per_state != 1:
            place = place // self.numbers_per_state if self.numbers_per_state else 0
        chosen = self.chooser.choose(self.environment, place, agent.clock[0].age, agent.rng)
        return agent.values.pairs(state)[0] + chosen
