"""What the loop asks of every way of choosing actions."""

from typing import NamedTuple

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent


@record
class Explorer(NamedTuple):
    """The methods that the loop calls, with what most explorers do about them."""

    def choose(self, agent: Agent, state: int) -> int:
        """The pair to try."""
        return agent.values.greedy(state, agent.rng)

    def expected(self, agent: Agent, state: int) -> float:
        """The mean value of what `choose` would pick."""
        return agent.values.best(state)

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        """See the `age`-th step of an episode, before the rule learns from it."""

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        """Whether to cut the episode short after this step."""
        return False
