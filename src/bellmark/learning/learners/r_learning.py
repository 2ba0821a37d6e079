"""R-learning (Schwartz, 1993), in the form that converges (Wan, Naik and Sutton, 2021)."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop_learner import ActiveLearner
from bellmark.learning.schedules import Formula, RescaledLinear, Schedule, as_formula
from bellmark.learning.space import Space
from bellmark.learning.tabular.space import needs_table


@record
class Differential(NamedTuple):
    gain: np.ndarray
    """ρ and, where steps take time, their count and their mean duration."""
    beta: Formula
    top: np.ndarray
    """The best state so far."""

    def learn(self, agent: Agent, step: Step) -> bool:
        state, pair, values = step.state, step.pair, agent.values
        next_value = values.best(step.next_state)
        target = step.reward - self.gain[0] * step.duration + next_value
        error = (target - values.value(state, pair)) / self.mean_duration(step)
        if not agent.penalties.exist() or self.is_clear_of_penalties(agent, step):
            beta = self.beta.at(agent.clock[0], values.visits(state, pair))
            self.gain[0] += beta * error
        reward = step.reward - self.gain[0] * step.duration
        agent.update(state, pair, Target(reward, 1.0, next_value))
        return True

    def mean_duration(self, step: Step) -> float:
        """Dividing by it makes the pace of learning the same in any unit of time."""
        if len(self.gain) == 1:
            return 1.0
        self.gain[1] += 1.0
        self.gain[2] += (step.duration - self.gain[2]) / self.gain[1]
        return self.gain[2] if self.gain[2] > 0.0 else np.inf

    def is_clear_of_penalties(self, agent: Agent, step: Step) -> bool:
        """The errors of any pairs that recur give the same ρ, so those of the best will do."""
        values, best = agent.values, agent.values.best(step.state)
        if best > values.best(self.top[0]):
            self.top[0] = step.state
        sound = not agent.penalties.is_huge(values.best(self.top[0]) - best)
        greedy = values.value(step.state, step.pair) == best
        return sound and greedy and not agent.penalties.is_forbidden(values, step)


@dataclass(frozen=True, kw_only=True)
class RLearning(ActiveLearner):
    """Learns the best reward per step, ρ, with the target r − ρ + max Q(s′, ·).

    Where steps take time, ρ is for a unit of it, and is multiplied by each step's duration.
    It needs a problem that never ends, in which every state can be reached from every other.

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning. `beta` is the step size of ρ.

    >>> learner = bm.RLearning(alpha=0.01, beta=0.01, epsilon=0.1)
    """

    beta: float | Schedule | None = None
    """The step size of ρ. By default it falls as 10 / steps."""

    serves_average: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._beta()

    def _beta(self) -> Formula:
        return as_formula("beta", RescaledLinear(9, "step") if self.beta is None else self.beta, 1)

    def check(self, problem: Problem, job: Job) -> None:
        super().check(problem, job)
        if not problem.objective.average:
            raise ModelError(
                "RLearning learns the average reward.",
                Remedy("Give the problem {average}.", average=True),
            )

    def rule(self, space: Space) -> Differential:
        _refuse_endings(needs_table(space, self).adapter.can_end)
        gain = np.zeros(1 if space.objective.duration is None else 3)
        return Differential(gain, self._beta(), np.zeros(1, np.int64))

    def estimates(self, space: Space, agent: Agent, rule: Any) -> Estimates:
        _refuse_endings(agent.clock[0]["endings"])
        gain = space.objective.sign * float(rule.gain[0])
        return dataclasses.replace(needs_table(space, self).estimates(agent), gain=gain)


def _refuse_endings(ends: object) -> None:
    if ends:
        raise ModelError(
            "This problem ends, and RLearning needs one that goes on for ever.",
            Remedy("Give it a discount or a horizon in place of {average}.", average=True),
        )
