"""Learning by counting, and replanning with optimism."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record, struct, wide
from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.environments.protocol import UNLIMITED, Step
from bellmark.learning.agent import Agent
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Unwatched
from bellmark.learning.loop_learner import LoopLearner
from bellmark.learning.penalties import new_penalties
from bellmark.learning.restarts import outlasts
from bellmark.learning.space import Space
from bellmark.learning.tabular.counted_model import planned
from bellmark.learning.tabular.counts import END, MAX_PLANNING, Counts, new_counts
from bellmark.learning.tabular.priority_queue import PriorityQueue, new_queue
from bellmark.learning.tabular.space import needs_table
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

_LONGEST_VIEW = 0.995
"""The discount on hopes where the problem has none. The final answer does not use it."""

_OUTLOOK = struct(
    low=np.float64,  # the least and greatest reward seen
    high=np.float64,
    paradise=np.float64,
    errors=np.float64,  # how many standard errors to hope for
)


@record
class Replanning(NamedTuple):
    """The agent's values are hopes, stored as how far they fall short of a `paradise`.

    An untried pair leads there. A tried one hopes for its mean target plus its standard error,
    and keeps a fast-fading chance of paradise. Both grow with time, so no pair is given up.
    """

    counts: Counts
    queue: PriorityQueue
    outlook: np.ndarray
    discount: float
    optimism: float
    planning: int

    def learn(self, agent: Agent, step: Step) -> bool:
        roomy = self.counts.remember(step)
        agent.values.count_visit(step.state, step.pair)
        if not agent.penalties.is_huge(step.reward):
            self.place_paradise(step, agent.clock[0].steps + 1)
        # A change far smaller than the doubt that remains can wait.
        negligible = 0.1 * self.refresh(agent, step.state, step.pair)
        for _ in range(self.planning):
            if not self.queue.waiting() or self.queue.highest_urgency() < negligible:
                break
            pair = self.queue.pop()
            self.refresh(agent, wide(self.counts.trials[pair].state), pair)
        return roomy

    def place_paradise(self, step: Step, steps: int) -> None:
        outlook, tried = self.outlook[0], self.counts.sizes[0].tried
        afterward = 0.0 if step.terminated else step.reward  # an ending pays 0 for ever
        low, high = (
            min(outlook.low, step.reward, afterward),
            max(outlook.high, step.reward, afterward),
        )
        doubled = steps & (steps - 1) == 0
        if doubled or low < outlook.low or high > outlook.high:
            outlook.low, outlook.high = low, high
            margin = (high - low if high > low else 1.0) * steps / tried
            outlook.paradise = (high + margin) / (1.0 - self.discount)
            outlook.errors = self.optimism * math.sqrt(math.log1p(steps / tried))
            for position in range(tried):
                self.queue.push(wide(self.counts.tried[position]), np.inf)

    def refresh(self, agent: Agent, state: int, pair: int) -> float:
        """Bring a hope up to date, and give the part of it that is optimism."""
        hopes, counts, paradise = agent.values, self.counts, self.outlook[0].paradise
        count, number = counts.trials[pair].count, counts.trials[pair].first_link
        old, before = hopes.value(state, pair), hopes.best(state)
        total = squares = 0.0
        while number != END:
            link = counts.links[number]
            discount = min(link.discount, self.discount)
            future = discount * hopes.best(link.next_state) - (1.0 - discount) * paradise
            error = link.reward + future - old
            total += link.count * error
            squares += link.count * error**2 + link.scatter
            number = link.sibling
        mean, variance = old + total / count, max(0.0, squares / count - (total / count) ** 2)
        fading = 1.0 / (1.0 + 10.0 * float(count) ** 4)
        hope = min(
            0.0, (1.0 - fading) * mean + self.outlook[0].errors * math.sqrt(variance / count)
        )
        hopes.add(state, pair, hope - old)
        self.queue.push_causes(counts, state, hopes.best(state) - before)
        return hope - mean


@record
class Hopeful(NamedTuple):
    """Greedy, but after a while it starts over if the start has more to offer."""

    at_start: np.ndarray

    def choose(self, agent: Agent, state: int) -> int:
        return agent.values.greedy(state, agent.rng)

    def observe(self, agent: Agent, step: Step, age: int) -> None:
        if age == 1:
            self.at_start[0] += 0.1 * (agent.values.best(step.state) - self.at_start[0])

    def gives_up(self, agent: Agent, state: int, age: int) -> bool:
        shortest = 100 if agent.clock[0].endings else 4  # episodes that end are left to do so
        overdue = outlasts(age, shortest, agent.clock[0].episodes)
        return overdue and agent.values.best(state) < self.at_start[0]


@dataclass(frozen=True, kw_only=True)
class ModelBased(LoopLearner):
    """For steps that are expensive: counts what happens, and replans with optimism as it goes.

    The result is the exact solution of the counted model, with no optimism in it.
    """

    optimism: float = 1.0
    """How many standard errors to hope for, before their slow growth with time."""
    planning: int = 30
    """The most pairs to bring up to date after each real step."""

    # A count has no step size and no first value, so these are not settings here.
    alpha: ClassVar[float] = 1.0  # type: ignore[misc]
    initial: ClassVar[None] = None  # type: ignore[misc]
    passive: ClassVar[bool] = False
    serves_average: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("optimism", self.optimism, 0)
        check_count("planning", self.planning, 0, MAX_PLANNING)

    def check(self, problem: Problem, job: Job) -> None:
        super().check(problem, job)
        if job.explain:
            raise ModelError("ModelBased counts, so it has no updates to explain. Try DynaQ.")

    def default_steps(self, problem: MDP | Simulator) -> int:
        return 200_000

    def rule(self, space: Space) -> Replanning:
        tables, discount = needs_table(space, self), space.objective.discount
        return Replanning(
            new_counts(tables),
            new_queue(tables.pair_room),
            np.array([(np.inf, -np.inf, 0.0, 0.0)], _OUTLOOK),
            discount if discount < 1 else _LONGEST_VIEW,
            float(self.optimism),
            int(self.planning) if space.follower() is None else 0,
        )

    def explorer(self, space: Space) -> Any:
        follower = space.follower()
        return Hopeful(np.zeros(1)) if follower is None else follower

    def penalties(self, space: Space) -> Any:
        return new_penalties(True)

    def watch(self, space: Space) -> Any:
        return Unwatched()

    def patience(self, space: Space) -> int:
        return UNLIMITED if space.job.policy is None else super().patience(space)

    def estimates(self, space: Space, agent: Agent, rule: Any) -> Estimates:
        tables, visits = needs_table(space, self), rule.counts.trials["count"].copy()
        values, gain = np.zeros(len(visits)), None
        if visits.any():
            values[visits > 0], _, gain = planned(tables, rule.counts)
        signed = None if gain is None else space.objective.sign * gain
        return dataclasses.replace(tables.estimates_of(values, visits), gain=signed)
