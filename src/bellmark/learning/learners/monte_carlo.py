"""Learning from whole returns: direct evaluation, and Monte Carlo control."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target
from bellmark.learning.loop_learner import ActiveLearner, LoopLearner
from bellmark.learning.schedules import RescaledLinear, as_formula
from bellmark.learning.space import Space
from bellmark.learning.step_size import Averaging, Scheduled
from bellmark.learning.tabular.space import needs_table

_VISIT = struct(
    state=np.int64, pair=np.int64, reward=np.float64, discount=np.float64, counts=np.bool_
)


@record
class WholeReturns(NamedTuple):
    """An episode that is cut short, or that outgrows `longest`, ends on the present estimate."""

    episode: np.ndarray
    held: np.ndarray
    seen: np.ndarray
    first_visit: bool
    longest: int
    pools_visits: bool
    """Whether every visit counts until something ends. A run with no episodes is only cut into
    lengths, and to count one visit in each would waste nearly all of it."""

    def learn(self, agent: Agent, step: Step) -> bool:
        if agent.penalties.is_forbidden(
            agent.values, step
        ):  # earlier steps are not to blame for it
            self.release(agent, step.state, False)
        visit, key = self.episode[self.held[0]], agent.values.key(step.state, step.pair)
        visit.state, visit.pair = step.state, step.pair
        visit.reward, visit.discount = step.reward, step.discount
        visit.counts, self.seen[key] = not self.seen[key], self.first_visit
        self.held[0] += 1
        if step.terminated or step.truncated or self.held[0] == self.longest:
            self.release(agent, step.next_state, step.terminated)
        return self.held[0] < len(self.episode)

    def release(self, agent: Agent, stop: int, ended: bool) -> None:
        reward, discount, last_value = 0.0, 1.0, agent.values.best(stop)
        first, last = agent.values.pairs(stop)
        if first == last:  # its value is never learned, so the return borrows no estimate
            reward, discount = last_value, 0.0
        every = self.pools_visits and not (ended or agent.clock[0].endings)
        for position in range(self.held[0] - 1, -1, -1):
            visit = self.episode[position]
            reward, discount = visit.reward + visit.discount * reward, visit.discount * discount
            if visit.counts or every:
                self.seen[agent.values.key(visit.state, visit.pair)] = False
                agent.update(visit.state, visit.pair, Target(reward, discount, last_value))
        self.held[0] = 0


@dataclass(frozen=True, kw_only=True)
class DirectEvaluation(LoopLearner):
    """The value of a state is the mean of the returns that followed it.

    It needs `policy=` or a log. With `first_visit`, only the first visit of each episode counts.
    A step size `alpha` favours later returns, and `initial` gives the first values.

    >>> episodes = [[("A", "go", "B", 1), ("B", "go", "end", 3)], [("B", "go", "end", 5)]]
    >>> bm.learn(bm.from_log(episodes, discount=1), bm.DirectEvaluation()).value("B")
    4.0
    """

    first_visit: bool = True
    """Count only the first visit of each episode, or else every visit."""

    @property
    def tuned(self) -> bool:
        return False

    def step_size(self, space: Space) -> Any:
        return Averaging(np.zeros(2)) if self.alpha is None else super().step_size(space)

    def rule(self, space: Space) -> WholeReturns:
        problem, tables = space.problem, needs_table(space, self)
        # Far beyond the discount's reach, waiting longer would only slow the learning.
        endless = problem.discount == 1 or space.adapter.dictates
        longest = 0 if endless else max(1000, round(10 / (1 - problem.discount)))
        episode, seen = np.zeros(space.memory, _VISIT), np.zeros(tables.size, np.bool_)
        held, pools_visits = np.zeros(1, np.int64), self.alpha is None and not endless
        return WholeReturns(episode, held, seen, bool(self.first_visit), longest, pools_visits)


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(DirectEvaluation, ActiveLearner):
    """On-policy control: the value of an action is a mean of the returns that followed it.

    By default later returns weigh more, since the policy behind them is better.

    `alpha` is the step size, `initial` the first values, and `exploration` or `epsilon` says what
    to try. Each has a default that needs no tuning. With `first_visit`, only the first
    visit of each episode counts.

    >>> learner = bm.MonteCarlo(epsilon=0.1, first_visit=False)
    """

    passive: ClassVar[bool] = False
    on_policy: ClassVar[bool] = True

    def step_size(self, space: Space) -> Any:
        if self.alpha is None and space.follower() is None:
            return Scheduled(as_formula("alpha", RescaledLinear(10)))
        return super().step_size(space)
