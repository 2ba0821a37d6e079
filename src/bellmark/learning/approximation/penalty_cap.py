"""Huge penalties, such as -1e9 for a forbidden action, which would swamp shared weights.

They count only up to a cap. A policy that is best under the cap and pays no such penalty is best
without it too, and has the same values. So the cap rises for as long as the greedy policy pays.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark._jit import record, struct

REVIEW = 512
"""The steps from one review to the next."""
_RESPITE = 2 * REVIEW
"""After a rise, the policy gets so many steps, and a tenth of those so far, to adapt."""
_GAP = 6
"""So many powers of two, with no reward in any, set penalties apart from ordinary rewards."""
_LEAST_SHARE = 0.01
"""If fewer rewards than this lie below a gap, they are the odd ones, unless some are gains."""
_EXCUSED = 16
"""For so many steps after exploring, a penalty may be exploring's doing."""
_ORDERS, _UNIT = 512, 256

_STATE = struct(
    cap=np.float64,
    ordinary=np.float64,  # a bound on the size of the other rewards
    gain=np.float64,  # the largest so far
    prize=np.float64,  # that, or the most common size of an ordinary reward if it is more
    paid=np.float64,  # the largest penalty that greedy play has paid since the last review
    worst=np.float64,  # the largest loss that has gone into weights on features
    rises=np.int64,
    risen=np.int64,  # the step of the last
)


@record
class PenaltyCap(NamedTuple):
    state: np.ndarray
    counts: np.ndarray
    """Of rewards, by the power of two that is just above their size."""
    excuses: np.ndarray
    """For each copy of the environment, how many more steps are excused."""

    def note(self, copy: int, reward: float, explored: bool, ended: bool) -> None:
        state = self.state[0]
        state["gain"], state["prize"] = max(state["gain"], reward), max(state["prize"], reward)
        if reward != 0.0:
            order = min(max(math.frexp(reward)[1] + _UNIT, 0), _ORDERS - 1)
            count = self.counts[order] = self.counts[order] + 1
            if count & (count - 1) == 0 or reward > state["ordinary"]:
                self.find_ordinary()
        excuse = _EXCUSED if explored else self.excuses[copy]
        if reward < -state["ordinary"]:
            state["paid"] = state["paid"] if excuse else max(state["paid"], -reward)
            excuse = excuse and _EXCUSED  # a trap is one mistake, however long it lasts
        self.excuses[copy] = 0 if ended else max(excuse - 1, 0)

    def find_ordinary(self) -> None:
        state, total, below, last = self.state[0], 0, 0, 0
        for count in self.counts:
            total += count
        state["ordinary"] = math.inf
        for order in range(_ORDERS):
            if self.counts[order] and order - last > _GAP:
                size = 2.0 ** (last - _UNIT)
                if (
                    below
                    and size > state["gain"]
                    and (state["gain"] or below >= _LEAST_SHARE * total)
                ):
                    state["ordinary"] = min(state["ordinary"], size)
            if self.counts[order]:
                below, last = below + self.counts[order], order
        common = 2.0 ** (np.argmax(self.counts) - _UNIT - 1)
        state["prize"] = max(state["gain"], min(common, state["ordinary"] / 2))
        self.set_cap()

    def review(self, steps: int) -> None:
        state = self.state[0]
        if state["paid"] > state["cap"] and steps >= _RESPITE + 1.1 * state["risen"]:
            state["rises"], state["risen"] = state["rises"] + 1, steps
        state["paid"] = 0.0
        self.set_cap()

    def set_cap(self) -> None:
        """Each rise is larger than the last: a slip costs little, and a real loss soon counts."""
        state = self.state[0]
        state["cap"] = state["ordinary"] * 2.0 ** (1 + state["rises"] * (state["rises"] + 1) // 2)


def penalty_cap(copies: int) -> PenaltyCap:
    state = np.array([(np.inf, np.inf, 0.0, 0.0, 0.0, 0.0, 0, 0)], _STATE)
    return PenaltyCap(state, np.zeros(_ORDERS, np.int64), np.zeros(copies, np.int64))
