"""A given policy among the learners of a study, as a baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bellmark._jit import record
from bellmark.base.errors import ModelError
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import chooser_for
from bellmark.environments.protocol import NONE, Environment, Step
from bellmark.environments.wrappers import limited
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Job, Learner, Problem, Session, Totals
from bellmark.learning.restarts import restart_after
from bellmark.model.policies.policy import Policy
from bellmark.model.result import ResultTable


@dataclass(frozen=True, kw_only=True)
class FixedPolicy(Learner):
    """Follows `policy`, and learns nothing."""

    policy: Policy

    def start(self, problem: Problem, job: Job) -> Session:
        return _FixedSession(self.policy, problem, job)

    def default_steps(self, problem: Any) -> int:
        return 200_000


@dataclass(frozen=True, eq=False)
class NoEstimates(Estimates):
    followed: Policy

    @property
    def policy(self) -> Policy:
        return self.followed

    def value(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError("A fixed policy learns no values. For what it is worth, use evaluate.")

    q = value

    def tabulate(self) -> ResultTable:
        return ResultTable()

    def view(self, *_: Any, **__: Any) -> None:
        return None


@record
class Unrecorded(NamedTuple):
    def before(self, environment: Environment, state: int, pair: int, stage: int) -> None:
        pass

    def gives_up(self, state: int) -> bool:
        return False

    def after(self, environment: Environment, step: Step, age: int) -> None:
        pass


class _FixedSession(Session):
    def __init__(self, policy: Policy, problem: Problem, job: Job) -> None:
        self.policy = policy
        adapter = self.adapter = adapt(problem, job.seed, steps=job.expected_steps)
        chooser = chooser_for(None if adapter.dictates else policy, adapter)
        self.play = Trajectory(adapter, chooser, restart_after(adapter), seeded(job.seed))
        self.arrays = [self.play.clocks, self.play.rng.counter, self.play.dice.counter]

    def advance(self, steps: int, episodes: int) -> Totals:
        play, clock = self.play, self.play.clocks[0]
        while play.steps < steps and play.episodes < episodes:
            play.advance(Unrecorded(), steps, episodes)
        # The rewards in a log are not this policy's.
        sign = np.nan if self.adapter.dictates else self.adapter.objective.sign
        banked, earned = sign * clock["banked"], sign * clock["earned"]
        return Totals(play.steps, play.episodes, banked + earned, banked)

    def estimates(self) -> Estimates:
        return NoEstimates(self.policy)

    def snapshot(self) -> dict[str, Any]:
        return {"arrays": self.arrays, "adapter": self.adapter.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for own, saved in zip(self.arrays, snapshot["arrays"], strict=True):
            own[:] = saved
        play = self.play
        if not self.adapter.restore(snapshot["adapter"]):
            play.clocks["state"] = play.clocks["promised"] = NONE
        play.environment = limited(self.adapter, play.time_limit)
        play.steps, play.episodes = play.clocks.item(0)[:2]
