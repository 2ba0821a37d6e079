"""Expected Sarsa (van Seijen and others, 2009)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from bellmark._jit import record
from bellmark.base.errors import ModelError
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.learners.sarsa import ChosenNext
from bellmark.learning.loop_learner import ActiveLearner, TemporalDifference
from bellmark.learning.space import Space


@record
class ExpectedNext(ChosenNext):
    def next_value(self, agent: Agent, step: Step) -> float:
        return 0.0 if step.terminated else agent.explorer.expected(agent, step.next_state)


@record
class ExpectedUnder(NamedTuple):
    """For steps that another policy took."""

    explorer: Any

    def next_value(self, agent: Agent, step: Step) -> float:
        return self.explorer.expected(agent, step.next_state)


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(TemporalDifference, ActiveLearner):
    """Sarsa with the next action averaged out: the target is r + γ Σ π(a′ | s′) Q(s′, a′).

    π is the learner's own exploring policy, even where a log or `policy=` picks the actions.

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning. `n` or `lam` looks further ahead, and
    `features` learns weights in place of a table.

    >>> learner = bm.ExpectedSarsa(alpha=1.0, epsilon=0.1)
    """

    on_policy: ClassVar[bool] = True

    def outlook(self, space: Space) -> Any:
        if space.follower() is None:
            return ExpectedNext()
        explorer = self.strategy(space).explorer(space)
        if self.n > 1 or self.lam or type(explorer).observe is not Explorer.observe:
            raise ModelError(
                "On actions that it did not choose, ExpectedSarsa is sound only one step at a "
                "time, with ε-greedy or Boltzmann. Leave out n, lam and exploration, or use Sarsa."
            )
        return ExpectedUnder(explorer)
