"""What a policy is worth on a simulator, by playing episodes."""

import contextlib
import math
import pickle
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import counted
from bellmark.base.interval import Interval
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import chooser_for
from bellmark.environments.protocol import UNLIMITED
from bellmark.environments.returns import SUMS, play_episodes
from bellmark.environments.simulator import INFEASIBLE
from bellmark.model.objective import Objective
from bellmark.model.policies.policy import Policy
from bellmark.model.result import Description, ResultTable
from bellmark.model.simulator import Simulator
from bellmark.planning.evaluation import Evaluation

DEFAULT_EPISODES = 200
_MOST_UNASKED_EPISODES, _UNASKED_STEPS = 20_000, 200_000
"""How much more may be played where the episodes so far cannot be trusted."""
_LONG, _LONGEST = 10_000, 1_000_000
_FEWEST_EPISODES = 20
_STREAM = 2**31  # keeps these episodes apart from those that a run with the same seed learned on


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rollouts(Evaluation):
    """An evaluation by playing episodes, each of at most `step_cap` steps."""

    score: Interval
    """The mean total reward of an episode, not discounted."""
    step_cap: int
    steps: int = 0
    """How many were taken in all."""

    def tabulate(self) -> ResultTable:
        more = {"score": self.score.estimate, "step_cap": self.step_cap, "capped": self.capped}
        return ResultTable(super().tabulate() | {name: [each] for name, each in more.items()})

    def fields(self) -> dict[str, Any]:
        return super().fields() | self._named("score step_cap steps")

    def describe(self, policy: Policy | None = None) -> Description:
        said = super().describe()
        if self.score != self.interval:
            said.facts["Score of an episode"] = f"{self.score}, not discounted"
        if self.score.low == -np.inf and self.episodes != 1:
            said.notes.append("Every episode scored the same, so nothing bounds a rarer outcome.")
        if self.capped == self.episodes:
            said.notes.append(f"No episode ended, so each was cut after {self.step_cap:,} steps.")
        elif self.capped:
            cut = counted(self.capped, "episode")
            said.notes.append(f"The {self.step_cap:,}-step cap cut {cut}.")
        return said

    def __repr__(self) -> str:
        more = f"mean score {self.score.estimate:.5g}, step cap {self.step_cap:,}"
        return f"{super().__repr__()[:-1]}, {more})"


class Worths(NamedTuple):
    """What each episode was worth, in the user's terms."""

    values: np.ndarray
    below: float = 0.0
    above: float = 0.0
    """How far their mean may be off, for what would have come after they were cut."""
    rare: float = 0.0
    """How far other episodes have been seen to differ."""

    def interval(self, random: bool) -> Interval:
        values, rare = self.values, self.rare
        found = widened(values, rare) if rare else Interval.of_outcomes(values, random)
        return _moved(found, self.below, self.above)


def by_rollouts(
    simulator: Simulator,
    policy: Policy | None,
    episodes: int | None,
    seed: int,
    against: tuple[Policy | None, ...] = (),
) -> Rollouts:
    """A policy of None acts at random. One that it is set `against` meets the same luck."""
    own = Evaluator(simulator, policy, seed, bool(against))
    found, sample = own.evaluation(episodes)
    for policy in against:
        other = Evaluator(simulator, policy, seed, common=True)
        theirs, baseline = other.evaluation(found.episodes)
        first, second = (sample, baseline)[:: int(simulator.objective.sign)]
        count, rare = min(len(first.values), len(second.values)), max(first.rare, second.rare)
        gain = paired(first.values[:count], second.values[:count], rare)
        if not (np.ptp(sample.values) or np.ptp(baseline.values) or rare):
            gain = Interval.of_outcomes(np.array([gain.estimate]), own.draws or other.draws)
        gain = _moved(gain, first.below + second.above, first.above + second.below)
        if np.isinf([found.start_value, theirs.start_value]).any():  # one is infeasible
            gain = Interval(
                *[simulator.objective.sign * (found.start_value - theirs.start_value)] * 3
            )
        steps = found.steps + theirs.steps
        found = replace(found, baseline=theirs.interval, improvement=gain, steps=steps)
    return found


def step_cap(simulator: Simulator) -> int:
    """The simulator's own limit, or else one beyond which discounted rewards cannot matter."""
    return simulator.longest_episode or _foresight(simulator.objective)


def _foresight(objective: Objective) -> int:
    """Where steps take time, each episode finds for itself when the rest cannot matter."""
    if objective.discount == 1 or objective.duration is not None:
        return _LONG if objective.discount == 1 else _LONGEST
    return min(max(1000, math.ceil(20 / (1 - objective.discount))), _LONGEST)


def _late(played: np.ndarray) -> float:
    """The size of a rare reward that came only once the discount had made nothing of it.

    In a process that goes on, it might as well have come at the start.
    """
    swing = max(np.ptp(played["least"]), np.ptp(played["most"])) - np.ptp(played["value"])
    return max(swing, 0.0) if played["terminated"].mean() < 0.5 else 0.0


def paired(first: np.ndarray, second: np.ndarray, rare: float = 0.0) -> Interval:
    """The mean of `first - second`. The two may part in episodes too rare to have come up."""
    return widened(first - second, max(first.std(), second.std(), rare) or abs(second.mean()))


def widened(samples: np.ndarray, rare: float) -> Interval:
    """Each end is as if one more sample had come: the most extreme, or `rare` from the mean."""
    mean = float(samples.mean())
    ends = min(samples.min(), mean - rare), max(samples.max(), mean + rare)
    low, high = (Interval.of_mean(np.append(samples, end)) for end in ends)
    return Interval(mean, low.low, high.high)


def _moved(interval: Interval, below: float, above: float) -> Interval:
    return Interval(interval.estimate, interval.low - float(below), interval.high + float(above))


class Evaluator:
    """Plays the episodes of one policy, and counts the steps."""

    def __init__(
        self, simulator: Simulator, policy: Policy | None, seed: int, common: bool = False
    ) -> None:
        self.simulator, self.policy, self.seed, self.common = simulator, policy, seed, common
        self.steps = 0

    def evaluation(self, asked: int | None) -> tuple[Rollouts, Worths]:
        simulator, objective = self.simulator, self.simulator.objective
        cap, episodes = step_cap(simulator), asked or DEFAULT_EPISODES
        played = self.play(episodes, cap)
        if not asked and ((varied := np.ptp(played["value"])) or self.draws):
            # Short episodes are cheap, and 200 of them miss a rare outcome.
            more = _UNASKED_STEPS // (10 if varied else 1) * episodes // (self.steps + 1)
            if more > 2 * episodes:
                played = self.play(episodes := min(_MOST_UNASKED_EPISODES, more), cap)
        used, length, sample = played, cap, None
        if objective.average:
            used, length, sample = self._long_run(played, cap)
        elif objective.discount < 1 and not objective.horizon:
            # A time limit stops the record but not the process, whose later rewards count too.
            used = self._past_the_limit(played) if played["discount"].mean() > 0.01 else played
        elif not simulator.longest_episode:
            used, length = played, cap = self._to_the_end(played, cap)
        sample = sample or self._worths(used, length)
        capped = ~played["terminated"] & (played["steps"] == cap) & (not simulator.own_limit)
        interval = sample.interval(np.ptp(sample.values) or self.draws)
        score = Interval.of_outcomes(played["score"], np.ptp(played["score"]) or self.draws)
        if (objective.sign * used["score"]).min() < INFEASIBLE / 1000:
            interval = score = Interval(*[objective.worst] * 3)
        return Rollouts(
            interval,
            success_rate=float(played["won"].mean()) if simulator.won else None,
            episodes=episodes,
            capped=int(capped.sum()),
            measures=dict(self._measures(used, length)),
            score=score,
            step_cap=cap,
            steps=self.steps,
        ), sample

    def _measures(self, played: np.ndarray, cap: int) -> Iterator[tuple[str, Interval]]:
        objective = self.simulator.objective
        for at, name in enumerate(objective.measures):
            own = played.copy()
            for field, sums in zip(SUMS, played["measures"][:, at].T, strict=True):
                own[field] = sums
            own["least"] = own["most"] = 0.0  # they are the reward's
            known = objective.average and name == objective.duration
            worths = self._worths(own, cap)
            yield name, worths.interval(not known and (np.ptp(worths.values) or self.draws))

    def _worths(self, played: np.ndarray, cap: int) -> Worths:
        objective = self.simulator.objective
        if objective.average:
            return Worths(reward_rates(played, cap, objective.duration_at)[0])
        if objective.discount < 1 and not objective.horizon:
            weight = np.where(played["discount"] > 1e-8, played["discount"], 0.0)
            # What is cut off is taken to go on as it began, but may be like any other, or end.
            values = played["value"] / np.where(weight < 1, 1 - weight, 1.0)
            below, above = values - values.min(initial=0), values.max(initial=0) - values
            return Worths(values, (weight * below).mean(), (weight * above).mean(), _late(played))
        if self.simulator.longest_episode:
            return Worths(played["value"])
        late = (played["score"] - played["early"])[~played["terminated"] & (played["steps"] == cap)]
        below, above = (np.inf if adding.any() else 0.0 for adding in (late < 0, late > 0))
        return Worths(played["value"], below, above)

    def _to_the_end(self, played: np.ndarray, cap: int) -> tuple[np.ndarray, int]:
        if (played["steps"] == cap).any():  # they may only be long
            longer = max(_UNASKED_STEPS, int(played["steps"].sum()))
            if (whole := self.play(len(played), longer, most=longer))["steps"].max() < longer:
                return whole, longer
        return played, cap

    def _long_run(self, played: np.ndarray, cap: int) -> tuple[np.ndarray, int, Worths]:
        """While the reward per step is still on the move, fewer and longer episodes are played."""
        if cap < _LONG and (lifted := self._past_the_limit(played)) is not played:
            played, cap = lifted, _LONG
        time = self.simulator.objective.duration_at
        (rates, drift), earlier, rare = reward_rates(played, cap, time), np.inf, 0.0
        while _is_drift(drift, rates) and _LONG <= cap < _LONGEST:
            count, cap = max(len(played) // 4, min(len(played), _FEWEST_EPISODES)), 10 * cap
            played, earlier = self.play(count, cap), abs(drift.mean())
            rare, (rates, drift) = max(rare, rates.std()), reward_rates(played, cap, time)
        change = drift.mean() if _is_drift(drift, rates) else 0.0
        left = np.inf if abs(change) > earlier / 2 else abs(change)  # unless it is dying away
        below, above = left if change < 0 else 0.0, left if change > 0 else 0.0
        return played, cap, Worths(rates, below, above, rare)

    def _past_the_limit(self, played: np.ndarray) -> np.ndarray:
        limit, longer = self.simulator.max_steps, _foresight(self.simulator.objective)
        if limit and limit < longer and (played["steps"] == limit).any():
            with contextlib.suppress(Exception):  # a simulator need not work there
                return self.play(len(played), longer)
        return played

    def play(self, episodes: int, cap: int, most: int = UNLIMITED) -> np.ndarray:
        trajectory = self._trajectory(episodes, cap)
        played = play_episodes(trajectory, episodes, cap // 10, most=most, common=self.common)
        self.steps += trajectory.steps
        for name in SUMS:
            played[name] = self.simulator.objective.sign * played[name] + 0.0
        return played

    def _trajectory(self, episodes: int, cap: int) -> Trajectory:
        simulator, stream = self.simulator, np.random.SeedSequence(self.seed, spawn_key=(_STREAM,))
        if cap > (simulator.max_steps or cap):
            simulator = simulator.replace(max_steps=cap)
        adapter = adapt(simulator, stream, steps=episodes * min(cap, _LONG))
        chooser = chooser_for(self.policy, adapter)
        return Trajectory(adapter, chooser, cap, seeded(self.seed, _STREAM))

    @cached_property
    def draws(self) -> bool:
        """Whether anything is left to chance. Episodes are alike until it is, so one will show."""
        trajectory = self._trajectory(1, step_cap(self.simulator))
        adapter: Any = trajectory.adapter

        def generators() -> tuple[Any, ...]:
            own = adapter.problem.hidden_state or adapter.generator.bit_generator.state
            shared = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
            return trajectory.rng.counter[0], own, shared

        before, _ = generators(), play_episodes(trajectory, 1)
        self.steps += trajectory.steps
        by_policy = self.policy is None or adapter.policy_drew or adapter.skipped[0] > 0
        return bool(by_policy or adapter.problem.has_drawn() or generators() != before)


def reward_rates(
    played: np.ndarray, cap: int, time: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's reward per step, and how much that rose from its first half to its second.

    The start is not typical, and after an ending nothing is earned. The measure in position `time`
    takes the place of the steps.
    """
    steps, score, early, middle = (played[name] for name in ("steps", *SUMS[1:]))
    long, going, clock = (
        steps > cap // 5,
        ~played["terminated"],
        (steps, cap // 10, 5 * (cap // 10)),
    )
    end, warm, half = clock if time is None else played["measures"][:, time, 1:].T

    def rate(earned: np.ndarray, span: Any) -> np.ndarray:
        return earned / np.where(span > 0, span, 1)

    rates = rate(score - long * early, end - long * warm)
    rise = rate(score - middle, end - half) - rate(middle - early, half - warm)
    rise = np.where(going, rise * (steps == cap), -rate(score, end) * steps / cap * going.any())
    return np.where(going, rates, 0.0), rise


def _is_drift(rises: np.ndarray, rates: np.ndarray) -> bool:
    """Whether the rises are more than noise: they lean one way, or a few stand far out."""
    leaning = abs(rises.mean()) > 3 * rises.std() / math.sqrt(len(rises))
    heavy_tailed = np.mean(rises**4) > 10 * np.mean(rises**2) ** 2
    return (leaning or heavy_tailed) and np.abs(rises).max() > 1e-3 * np.abs(rates).max()
