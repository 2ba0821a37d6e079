"""Actions that do nothing at all, at discount 1.

Such an action has the target max Q(s, ·), so it holds on to any value that is too high, and a
greedy policy then takes it for ever. While learning, it is valued as if it were taken for ever.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent
from bellmark.learning.loop import Rule


@record
class Idling(NamedTuple):
    inner: Rule
    useful: np.ndarray
    """Whether each pair has ever paid, ended the episode or left its state."""

    def learn(self, agent: Agent, step: Step) -> bool:
        state, pair, reward, next_state, discount, terminated, truncated, next_pair = step
        self.useful[pair] |= (next_state != state) | (reward != 0.0) | terminated
        discount *= self.useful[pair]
        step = Step(state, pair, reward, next_state, discount, terminated, truncated, next_pair)
        return self.inner.learn(agent, step)


def value_idle_pairs(
    idling: Idling, first_pair: np.ndarray, values: np.ndarray, visits: np.ndarray
) -> None:
    """Idling once loses nothing: raise it to the best value, but for a hair that breaks the tie."""
    idle = np.flatnonzero((visits > 0) & ~idling.useful)
    if len(idle):
        first = np.unique(first_pair)
        best = np.maximum.reduceat(values[: first[-1]], first[:-1])
        best = best[np.searchsorted(first, idle, "right") - 1]
        values[idle] = np.maximum(values[idle], np.nextafter(best, -np.inf))
