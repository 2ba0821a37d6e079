"""Episodes whose random numbers are the same whichever policy plays them."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.interval import Interval
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import Asked, chooser_for
from bellmark.environments.protocol import Adapter
from bellmark.environments.returns import SUMS, play_episodes
from bellmark.environments.simulate import simulate
from bellmark.environments.simulator import INFEASIBLE
from bellmark.model.policies.policy import Policy
from bellmark.model.simulator import Simulator
from bellmark.planning.analysis.rollouts import paired, reward_rates, step_cap, widened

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
            timed = objective.duration is not None
            step_time = simulate(simulator, steps=200).durations.mean() if timed else 1.0
            cap = min(
                cap, math.ceil(purpose.foresight / max(1 - objective.discount**step_time, 1e-9))
            )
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

    def values(self, policy: Policy, count: int) -> np.ndarray:
        """Each episode's, as a reward."""
        return self._worths(self._play(policy, count))[0]

    def compare(self, policy: Policy, other: Policy, count: int) -> dict[str, Any]:
        """The `start_value` and `measures` of `policy`, and its `gap` to `other`."""
        objective, played = self.problem.objective, self._play(policy, count)
        (own, cut), (theirs, theirs_cut) = map(self._worths, (played, self._play(other, count)))
        if is_infeasible(own):
            raise ModelError(
                "Every rule that was found takes an infeasible action at times. Leave those out of "
                "the simulator's actions, and a rule will take the nearest that is left."
            )
        # The two may part in episodes too rare to have come up. Each end allows for one of them.
        rare = max(own.std(), theirs.std()) or abs(theirs.mean())
        found = {
            "start_value": _open_if(cut, widened(objective.sign * own + 0.0, rare)),
            "gap": _open_if(cut or theirs_cut, paired(theirs, own)),
        }
        measures = {}
        for at, name in enumerate(objective.measures):
            for field, sums in zip(SUMS, played["measures"][:, at].T, strict=True):
                played[field] = sums
            amounts, cut = self._worths(played)
            measures[name] = _open_if(cut, widened(amounts, amounts.std()))
        return found | {"measures": measures}

    def _worths(self, played: np.ndarray) -> tuple[np.ndarray, bool]:
        """Each episode's; and whether some were cut off while still adding up."""
        objective, cap = self.problem.objective, self.problem.max_steps or 0
        if objective.average:
            return reward_rates(played, cap, objective.duration_at)[0], False
        late = (played["score"] - played["early"])[(played["steps"] == cap) & ~played["terminated"]]
        return played["value"].copy(), self._is_total and late.any()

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


def is_infeasible(values: np.ndarray) -> bool:
    return bool(values.min() < INFEASIBLE / 1000)


def _open_if(is_cut: bool, interval: Interval) -> Interval:
    return Interval(interval.estimate, -np.inf, np.inf) if is_cut else interval
