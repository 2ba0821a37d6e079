"""The `Dynamics` of a user's simulator: its compiled functions, with Python behind them."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.random import Random
from bellmark.compiling.calling import call_native
from bellmark.model.dynamics import NO_ROOM, STRIDE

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
    to_run: np.ndarray
    to_code: np.ndarray
    """The run numbers actions as it meets them, and the code as it was compiled. Each of these
    has the other's number plus 1, or 0 if it has none."""
    met: np.ndarray
    """How many actions the run has met."""
    measured: np.ndarray
    """The measures of the latest step."""

    def call(self, which: int, state: np.ndarray, action: int) -> int:
        """Negative if it is left to Python."""
        address = self.addresses[which]
        if address and action >= 0 and (which == RESET or state[0] == state[0]):
            return call_native(address, state, action, self.out, self.addresses[GENERATOR])
        return -1

    def ask(self, which: int, state: np.ndarray, action: int) -> int:
        for entry in range(len(state)):
            self.asked[entry] = state[entry]
        self.asked[-1] = action
        call_python(self.callbacks[which])
        return int(self.asked[-1])

    def reset(self, state: np.ndarray, rng: Random) -> None:
        if self.call(RESET, state, 0) < 0:
            self.ask(RESET, state, 0)
        for entry in range(len(state)):
            state[entry] = self.out[entry]

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        compiled = action
        if not self.fixed:
            own = action % STRIDE
            known = self.to_code[own] if own < len(self.to_code) else 0
            compiled = action - own + known - 1 if known else -1
        if self.call(STEP, state, compiled) < 0:
            self.ask(STEP, state, action)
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
        count = self.call(OFFERS, state, 0) if self.met[0] <= len(actions) else -1
        for at in range(count):
            number = self.to_run[np.uint64(self.out[at])]
            if number == 0:
                count = -1
                break
            actions[at] = number - 1
        if count < 0:
            count = self.ask(OFFERS, state, 0)
            if self.met[0] > len(actions):
                return NO_ROOM
            for at in range(count):
                actions[at] = self.out[at]
        return count

    def won(self, state: np.ndarray) -> bool:
        return self.callbacks[WON] != 0 and self.ask(WON, state, 0) != 0
