"""The `Dynamics` of a user's simulator: its compiled functions, with Python behind them."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.random import Random
from bellmark.compiling.calling import call_native

RESET, STEP, OFFERS, WON = range(4)
GENERATOR = WON  # `won` is never compiled, so its place among the addresses is free


@record
class UserDynamics(NamedTuple):
    addresses: np.ndarray
    """Of the compiled functions, each 0 if there is none; and then of the generator."""
    callbacks: tuple[int, int, int, int]
    asked: np.ndarray
    """The state and then the action that a callback is to work on."""
    out: np.ndarray
    fixed: int
    """How many actions there are if all states have the same; otherwise 0."""
    measured: np.ndarray
    """The measures of the latest step."""

    def call(self, which: int, state: np.ndarray, action: int) -> int:
        count = -1
        if which != WON and self.addresses[which] and (which == RESET or state[0] == state[0]):
            count = call_native(
                self.addresses[which], state, action, self.out, self.addresses[GENERATOR]
            )
        if count < 0:
            for entry in range(len(state)):
                self.asked[entry] = state[entry]
            self.asked[-1] = action
            call_python(self.callbacks[which])
            count = int(self.asked[-1])
        return count

    def reset(self, state: np.ndarray, rng: Random) -> None:
        self.call(RESET, state, 0)
        for entry in range(len(state)):
            state[entry] = self.out[entry]

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        self.call(STEP, state, action)
        out, width = self.out, len(state)
        for entry in range(width):
            state[entry] = out[entry]
        for at in range(len(self.measured)):
            self.measured[at] = out[width + 3 + at]
        return out[width + 2], out[width] != 0, out[width + 1] != 0

    def available(self, state: np.ndarray, actions: np.ndarray) -> int:
        if self.fixed:
            for at in range(self.fixed):
                actions[at] = at
            return self.fixed
        count = self.call(OFFERS, state, 0)
        for at in range(count):
            actions[at] = self.out[at]
        return count

    def won(self, state: np.ndarray) -> bool:
        return self.callbacks[WON] != 0 and self.call(WON, state, 0) != 0
