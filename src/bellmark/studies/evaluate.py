"""`evaluate`: what a policy is worth, on any kind of problem."""

import math
import pickle
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import check_count, counted
from bellmark.base.interval import Interval
from bellmark.base.random import seeded
from bellmark.environments.adapt import Problem, adapt, check_problem
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import chooser_for
from bellmark.environments.protocol import UNLIMITED
from bellmark.environments.returns import play_episodes
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.policies.policy import Policy
from bellmark.model.result import Description, ResultTable
from bellmark.model.simulator import Simulator
from bellmark.planning.evaluation import Evaluation, evaluate_exactly

DEFAULT_EPISODES = 200
MAX_EPISODES = 100_000_000
_MOST_UNASKED_EPISODES, _UNASKED_STEPS = 20_000, 200_000
"""How much more may be played where the episodes so far cannot be trusted."""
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
        if self.score.low == -np.inf and self.episodes != 1:
            said.notes.append("Every episode scored the same, so nothing bounds a rarer outcome.")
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

    `policy` is a `Policy`, a result that has one, a mapping, a function or an array.
    `episodes` (200 or more) and `seed` serve a simulator, and `explain` a model.
    """
    check_problem(problem, "evaluate")
    count = DEFAULT_EPISODES if episodes is None else episodes
    count, seed = (
        check_count("episodes", count, 1, MAX_EPISODES),
        check_count("seed", seed, 0, 2**64),
    )
    policy = policy if hasattr(policy, "policy") else as_policy(policy, problem)
    if isinstance(problem, MDP):
        return evaluate_exactly(problem, policy, explain)
    if isinstance(problem, Log):
        from bellmark.offline.off_policy import evaluate_off_policy

        return evaluate_off_policy(problem, policy)
    return _by_rollouts(problem, as_policy(policy), episodes and count, seed)


def step_cap(simulator: Simulator) -> int:
    """The simulator's own limit, or else one beyond which discounted rewards cannot matter."""
    if simulator.longest_episode:
        return simulator.longest_episode
    discount = simulator.discount
    return 10_000 if discount == 1 else min(max(1000, math.ceil(20 / (1 - discount))), 1_000_000)


def _by_rollouts(simulator: Simulator, policy: Policy, asked: int | None, seed: int) -> Rollouts:
    cap, objective, episodes = step_cap(simulator), simulator.objective, asked or DEFAULT_EPISODES
    played, drew = _play(simulator, policy, episodes, seed, cap)
    if drew and not asked:  # short episodes are cheap, and 200 of them miss a rare outcome
        budget = _UNASKED_STEPS // (10 if np.ptp(played["value"]) else 1)
        more = min(_MOST_UNASKED_EPISODES, budget * episodes // (played["steps"].sum() + 1))
        if more > 2 * episodes:
            played, drew = _play(simulator, policy, episodes := int(more), seed, cap)
    total = objective.discount == 1 and not (objective.average or simulator.longest_episode)
    if total and (played["steps"] == cap).any():  # they may only be long
        longer = max(_UNASKED_STEPS, int(played["steps"].sum()))
        whole, drew = _play(simulator, policy, episodes, seed, longer, most=longer)
        if whole["steps"].max() < longer:
            played, cap = whole, longer
    values, steps, ended = played["value"], played["steps"], played["terminated"]
    capped = ~ended & (steps == cap) & (not simulator.own_limit)
    late = played["score"] - played["early"]
    if objective.average:  # the start is not typical, and after an ending nothing is earned
        long = steps > cap // 5
        earned, steps = np.where(long, late, played["score"]), steps - long * (cap // 10)
        values = np.where(ended, 0.0, earned / np.maximum(steps, 1))
    interval = Interval.of_outcomes(objective.sign * values + 0.0, drew)
    if total and len(unfinished := objective.sign * late[capped]):  # they were still adding up
        low = -np.inf if unfinished.min() < 0 else interval.low
        interval = Interval(
            interval.estimate, low, np.inf if unfinished.max() > 0 else interval.high
        )
    return Rollouts(
        interval,
        success_rate=float(played["won"].mean()) if simulator.won else None,
        episodes=episodes,
        capped=int(capped.sum()),
        score=Interval.of_outcomes(objective.sign * played["score"] + 0.0, drew),
        step_cap=cap,
    )


def _play(
    simulator: Simulator, policy: Policy, episodes: int, seed: int, cap: int, most: int = UNLIMITED
) -> tuple[np.ndarray, bool]:
    """The episodes, and whether anything in them was left to chance, by whichever generator."""
    stream, rng = np.random.SeedSequence(seed, spawn_key=(_STREAM,)), seeded(seed, _STREAM)
    adapter: Any = adapt(simulator, stream, steps=episodes * min(cap, 1000))

    def draws() -> tuple[Any, ...]:
        shared = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
        return rng.counter[0], adapter.generator.bit_generator.state, adapter.policy_drew, shared

    before, trajectory = draws(), Trajectory(adapter, chooser_for(policy, adapter), cap, rng)
    played = play_episodes(trajectory, episodes, warm_up=cap // 10, most=most)
    return played, draws() != before
