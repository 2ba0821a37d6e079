"""Episodes whose random numbers are the same whichever policy plays them."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.base.interval import Interval
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import Asked, chooser_for
from bellmark.environments.protocol import Adapter
from bellmark.environments.returns import play_episodes
from bellmark.model.policies.policy import Policy
from bellmark.model.simulator import Simulator
from bellmark.planning.analysis.rollouts import step_cap

_COMPILED_STEP, _PYTHON_STEP, _CALL = 150, 8_000, 600_000  # the work in each
_EXPECTED_STEPS, _PILOT, _MOST = 1_500_000, 4, 4_000
_STREAM = 2**31  # with a purpose's number added, it is apart from those of learn and evaluate


class Purpose(NamedTuple):
    number: int
    foresight: float
    """Rewards that are discounted by e to this power are left out."""
    longest: int
    """The steps in an episode under the average objective."""


class Episodes:
    def __init__(self, simulator: Simulator, purpose: Purpose, seed: int) -> None:
        objective, cap = simulator.objective, step_cap(simulator)
        if objective.average:
            cap = min(cap, purpose.longest)
        elif objective.discount < 1 and not objective.horizon:
            cap = min(cap, math.ceil(purpose.foresight / (1 - objective.discount)))
        self._is_total = objective.discount == 1 and not (
            objective.average or simulator.longest_episode
        )
        self.problem, self.work = simulator.replace(max_steps=cap), 0.0
        self._python = _PYTHON_STEP * (3 if simulator.hidden_state else 1)
        self._reset = self._python * (9 if simulator.hidden_state else 1)
        self._stream = seed, _STREAM + purpose.number
        self._probe = self._adapter()

    def step(self, policy: Policy | None) -> int:
        """The work in one step of `policy`, or of acting at random."""
        in_python = not self._probe.compiled or isinstance(chooser_for(policy, self._probe), Asked)
        return self._python if in_python else _COMPILED_STEP

    def affordable(self, policy: Policy, work: float, player: Policy | None = None) -> int:
        """How many episodes like those of `policy` it, or a `player`, plays for that `work`."""
        steps = self._play(policy, _PILOT)["steps"].mean()
        return min(int(work / (self._reset + self.step(player or policy) * steps)), _MOST)

    def cut_after(self, policy: Policy) -> None:
        """Spare poor policies from going on far longer than this one does."""
        longest = max(20 * int(self._play(policy, _PILOT)["steps"].max()), 200)
        if self._is_total and longest < (self.problem.max_steps or 0):
            self.problem = self.problem.replace(max_steps=longest)

    def values(self, policy: Policy, count: int) -> tuple[np.ndarray, bool]:
        """Each episode's, as a reward; and whether some were cut off while still adding up."""
        played, cap = self._play(policy, count), self.problem.max_steps or 0
        steps, late = played["steps"], played["score"] - played["early"]
        if self.problem.objective.average:  # the start is not typical, and an ending earns nothing
            long = steps > cap // 5
            mean = np.where(long, late, played["score"]) / np.maximum(steps - long * (cap // 10), 1)
            return np.where(played["terminated"], 0.0, mean), False
        return played["value"], self._is_total and late[
            (steps == cap) & ~played["terminated"]
        ].any()

    def compare(self, policy: Policy, other: Policy, count: int) -> tuple[Interval, Interval]:
        """What `policy` is worth, in the user's terms, and how much more `other` earns."""
        (own, cut), (theirs, theirs_cut) = self.values(policy, count), self.values(other, count)
        # The two may part in episodes too rare to have come up. Each end allows for one of them.
        rare = max(own.std(), theirs.std()) or abs(theirs.mean())
        value = _widened(self.problem.objective.sign * own + 0.0, rare)
        gap = _widened(theirs - own, rare)
        if cut or theirs_cut:
            gap = Interval(gap.estimate, -np.inf, np.inf)
        return Interval(value.estimate, -np.inf, np.inf) if cut else value, gap

    def _adapter(self) -> Adapter:
        seed, key = self._stream
        return adapt(
            self.problem, np.random.SeedSequence(seed, spawn_key=(key,)), steps=_EXPECTED_STEPS
        )

    def _play(self, policy: Policy, count: int) -> np.ndarray:
        adapter, cap = self._adapter(), self.problem.max_steps or 0
        trajectory = Trajectory(adapter, chooser_for(policy, adapter), cap, seeded(*self._stream))
        played = play_episodes(trajectory, count, warm_up=cap // 10, common=True)
        self.work += _CALL + self._reset * count + self.step(policy) * trajectory.steps
        return played


def _widened(samples: np.ndarray, rare: float) -> Interval:
    """Each end is as if one more sample had come: the most extreme, or `rare` from the mean."""
    mean = float(samples.mean())
    ends = min(samples.min(), mean - rare), max(samples.max(), mean + rare)
    low, high = (Interval.of_mean(np.append(samples, end)) for end in ends)
    return Interval(mean, low.low, high.high)
