"""Learning by counting, and planning with optimism."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.environments.protocol import UNLIMITED
from bellmark.learning.agent import Agent
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Unwatched
from bellmark.learning.loop_learner import LoopLearner
from bellmark.learning.running.session import LoopSession
from bellmark.learning.space import Space
from bellmark.learning.tabular.counted_model import planned
from bellmark.learning.tabular.counts import MAX_PLANNING
from bellmark.learning.tabular.rounds import Counting, RoundSession, new_counting, new_hopeful
from bellmark.learning.tabular.space import needs_table
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator


@dataclass(frozen=True, kw_only=True)
class ModelBased(LoopLearner):
    """Counts what happens, and solves the counted model with optimism as the data grows.

    The result is the exact solution of the counted model, with no optimism in it. `optimism`
    scales the bonus for doubt, and `planning` is how many times the model is solved while the
    data grows a thousandfold.

    >>> bm.learn(bm.problems.grid_4x3(), bm.ModelBased(), steps=5000).action((1, 1))
    'north'
    """

    optimism: float = 1.0
    """Scales the bonus that an action gets for the doubt about it."""
    planning: int = 30
    """How many times the model is solved while the data grows a thousandfold."""

    # A count has no step size and no first value, so these are not settings here.
    alpha: ClassVar[float] = 1.0  # type: ignore[misc]
    initial: ClassVar[None] = None  # type: ignore[misc]
    passive: ClassVar[bool] = False
    serves_average: ClassVar[bool] = True
    solves: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("optimism", self.optimism, 0)
        check_count("planning", self.planning, 0, MAX_PLANNING)

    def start(self, problem: Problem, job: Job) -> RoundSession:
        return RoundSession(self, cast(LoopSession, super().start(problem, job)).space)

    def check(self, problem: Problem, job: Job) -> None:
        super().check(problem, job)
        if job.explain:
            raise ModelError("ModelBased counts, so it has no updates to explain. Try DynaQ.")

    def default_steps(self, problem: MDP | Simulator) -> int:
        return 200_000

    def rule(self, space: Space) -> Counting:
        return new_counting(needs_table(space, self))

    def explorer(self, space: Space) -> Any:
        follower = space.follower()
        return new_hopeful() if follower is None else follower

    def watch(self, space: Space) -> Any:
        return Unwatched()

    def earliest_restart(self, space: Space) -> int:
        return UNLIMITED if space.job.policy is None else super().earliest_restart(space)

    def estimates(self, space: Space, agent: Agent, rule: Any) -> Estimates:
        tables, visits = needs_table(space, self), rule.counts.trials["count"].copy()
        values, gain = np.zeros(len(visits)), None
        if visits.any():
            values[visits > 0], _, gain = planned(tables, rule.counts, rule)
        signed = None if gain is None else space.objective.sign * gain
        return dataclasses.replace(tables.estimates_of(values, visits), gain=signed)
