"""Judging predictions where the true values are not known (Sutton and Barto, section 11.6)."""

import contextlib
import functools

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.environments.simulate import simulate
from bellmark.learning.estimates import Estimates
from bellmark.model.log import Log
from bellmark.model.simulator import Simulator

_STEPS_AN_EPISODE = 1000


def return_error(estimates: Estimates, problem: Simulator | Log, episodes: int, seed: int) -> float:
    """The root mean square gap between predicted and real returns, in new episodes or in the log.

    Its square is that of the values' error plus the returns' variance, which no learner changes.
    """
    log, horizon = problem, problem.objective.horizon
    if not isinstance(log, Log):
        budget = {"episodes": episodes, "steps": episodes * (horizon or _STEPS_AN_EPISODE)}
        log = simulate(log, estimates.policy, **budget, seed=(seed + 2**63) % 2**64)

    @functools.cache
    def predicted(state: int, stage: int) -> float:
        if stage == horizon:
            return problem.final_value(log.states[state]) if isinstance(problem, Simulator) else 0
        with contextlib.suppress(ModelError):  # nothing is known of a state that was never met
            return estimates.value(log.states[state], stage) if state >= 0 else 0
        return 0.0

    gaps, stages = np.zeros(len(log)), log.step_numbers
    later = 0.0
    for row, stage in reversed(list(enumerate((stages * bool(horizon)).tolist()))):
        if log.terminated[row] or log.truncated[row]:  # a return cut short ends on the estimate
            later = (
                0.0
                if log.terminated[row]
                else predicted(log.next_state[row], stage + bool(horizon))
            )
        later = log.reward[row] + log.discount * later
        gaps[row] = later - predicted(log.state[row], stage)
    return float(np.sqrt(np.mean(gaps**2)))
