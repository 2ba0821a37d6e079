"""`evaluate`: what a policy is worth, on any kind of problem."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import check_count, counted
from bellmark.base.interval import Interval
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import chooser_for
from bellmark.environments.returns import play_episodes
from bellmark.learning.learn import check_problem
from bellmark.learning.learner import Problem
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy, PolicyLike, as_policy
from bellmark.model.result import Description, ResultTable
from bellmark.model.simulator import Simulator
from bellmark.planning.evaluation import Evaluation, evaluate_exactly

DEFAULT_EPISODES = 200
MAX_EPISODES = 100_000_000
_STREAM = 2**31  # keeps these episodes apart from those that a run with the same seed learned on


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rollouts(Evaluation):
    """An evaluation by playing episodes, each of at most `step_cap` steps."""

    score: Interval
    """The mean total reward of an episode, not discounted."""
    step_cap: int

    def tabulate(self) -> ResultTable:
        more = {"score": self.score.estimate, "step_cap": self.step_cap, "capped": self.capped}
        return ResultTable(super().tabulate() | {name: [each] for name, each in more.items()})

    def fields(self) -> dict[str, Any]:
        return super().fields() | self._named("score step_cap")

    def describe(self, policy: Policy | None = None) -> Description:
        said = super().describe()
        if self.score != self.interval:
            said.facts["Score of an episode"] = f"{self.score}, not discounted"
        if self.capped:
            cut = counted(self.capped, "episode")
            said.notes.append(f"The {self.step_cap:,}-step cap cut {cut}.")
        return said

    def __repr__(self) -> str:
        more = f"mean score {self.score.estimate:.5g}, step cap {self.step_cap:,}"
        return f"{super().__repr__()[:-1]}, {more})"


def evaluate(
    problem: Problem,
    policy: PolicyLike,
    *,
    episodes: int | None = None,
    seed: int = 0,
    explain: bool = False,
) -> Evaluation:
    """What `policy` is worth: exactly on a model, by rollouts on a simulator, off-policy on a log.

    `policy` is a `Policy`, a result that has one, a mapping or a function. `episodes` (200) and
    `seed` serve a simulator, and `explain` a model.
    """
    check_problem(problem, "evaluate")
    count = DEFAULT_EPISODES if episodes is None else episodes
    count, seed = (
        check_count("episodes", count, 1, MAX_EPISODES),
        check_count("seed", seed, 0, 2**64),
    )
    if isinstance(problem, MDP):
        return evaluate_exactly(problem, policy, explain)
    if isinstance(problem, Log):
        from bellmark.offline.off_policy import evaluate_off_policy

        return evaluate_off_policy(problem, as_policy(policy))
    return _by_rollouts(problem, as_policy(policy), count, seed)


def step_cap(simulator: Simulator) -> int:
    """The simulator's own limit, or else one beyond which discounted rewards cannot matter."""
    if simulator.longest_episode:
        return simulator.longest_episode
    discount = simulator.discount
    return 10_000 if discount == 1 else min(max(1000, math.ceil(20 / (1 - discount))), 1_000_000)


def _by_rollouts(simulator: Simulator, policy: Policy, episodes: int, seed: int) -> Rollouts:
    cap, objective = step_cap(simulator), simulator.objective
    stream = np.random.SeedSequence(seed, spawn_key=(_STREAM,))
    adapter = adapt(simulator, stream, steps=episodes * min(cap, 1000))
    trajectory = Trajectory(adapter, chooser_for(policy, adapter), cap, seeded(seed, _STREAM))
    played = play_episodes(trajectory, episodes, warm_up=cap // 10)
    values, steps, ended = played["value"], played["steps"], played["terminated"]
    if objective.average:  # the start is not typical, and after an ending nothing is earned
        late = steps > cap // 5
        earned, steps = played["score"] - late * played["early"], steps - late * (cap // 10)
        values = np.where(ended, 0.0, earned / np.maximum(steps, 1))
    capped = ~ended & (played["steps"] == cap) & (not simulator.own_limit)
    return Rollouts(
        Interval.of_mean(objective.sign * values + 0.0),
        success_rate=float(played["won"].mean()) if simulator.won else None,
        episodes=episodes,
        capped=int(capped.sum()),
        score=Interval.of_mean(objective.sign * played["score"] + 0.0),
        step_cap=cap,
    )
