"""Running a user's step over all its noise, from kernels: compiled, or else in Python."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.errors import BellmarkError, ModelError, brief
from bellmark.base.messages import Message
from bellmark.compiling.calling import call_native
from bellmark.compiling.obstacles import LONG_JOB, TOO_OFTEN, Unsupported
from bellmark.compiling.offers import counter, quickest
from bellmark.model.terms.measures import refuse_other_order, reward_advice
from bellmark.sources.code.checks import refuse_drawing, write_amounts
from bellmark.sources.dynamics.box import OUTSIDE, StateBox
from bellmark.sources.dynamics.noise import Noise

WORDS = 3
"""For each outcome: the next state's code, the probability and the reward, and then any measures.
An outcome that terminates has -1 - code."""

_FORM = "(next_state, reward) or (next_state, reward, terminated)"
_CHECKED_OUTCOMES = 3_000


@record
class Caller(NamedTuple):
    """One thread's way to a routine."""

    address: int
    callback: int
    asked: np.ndarray
    out: np.ndarray
    words: int
    """How many there are for each outcome."""

    def call(self, code: int, action: int) -> int:
        """How much of `out` the routine wrote for this state and action."""
        self.asked[0] = code
        count = call_native(self.address, self.asked, action, self.out, 0) if self.address else -1
        if count < 0:
            self.asked[1] = action
            call_python(self.callback)
            count = int(self.asked[1])
        return count


def calling(
    native: Any, in_python: Callable[[int, int, np.ndarray], int], room: int, words: int = 1
) -> Any:
    """A `Caller`, and its callback, which must be kept for as long as it is used."""
    asked, out = np.zeros(2), np.empty(room)

    def callback() -> None:
        asked[1] = in_python(int(asked[0]), int(asked[1]), out)

    return Caller(native.address if native else 0, id(callback), asked, out, words), callback


class Stepper:
    def __init__(
        self,
        step: Any,
        chance: Any,
        box: StateBox,
        noise: Noise,
        actions: Sequence[Any],
        worst: float,
        measures: tuple[str, ...] = (),
    ) -> None:
        self.step, self.chance, self.box, self.noise = step, chance, box, noise
        self.measures, self.words = measures, WORDS + len(measures)
        self.actions, self.room = actions, self.words * len(noise.values)
        self.native: Any = None
        self.obstacle: Unsupported | None = None
        self._seconds = 0.0
        self.worst = worst
        self._routine = self._make_routine()

    def _make_routine(self) -> Any:
        step, chance, worst, actions = self.step, self.chance, self.worst, quickest(self.actions)
        values, state_at, code_of = self.noise.values, self.box.state_at, self.box.code_of
        chances = None if self.noise.probabilities is None else self.noise.probabilities.tolist()
        measures, last = len(self.measures), self.box.size - 1

        def outcomes(vector: Any, position: int, out: Any, rng: Any) -> int:
            code, at, turn, strays = max(0, min(int(vector[0]), last)), counter(), counter(), False
            state, action = state_at(code), actions[position]
            while turn < len(values):
                value = values[turn]
                probability = chance(state, action, value) if chances is None else chances[turn]
                turn += 1
                if chances is None and probability == 0:
                    continue
                result = step(state, action, value)
                reward: Any
                following, reward, ends = result if len(result) > 2 else (*result, False)
                target = code_of(following)
                write_amounts(out, at + 2, reward, measures)
                if ends or (reward[0] if measures else reward) == worst:
                    if ends and ends != 1:
                        raise ValueError
                    target = -1 - (code if target == OUTSIDE else target)
                else:  # with no way out of the loop, LLVM takes several turns at once
                    strays |= target == OUTSIDE
                out[at], out[at + 1] = float(target), probability * 1.0
                at += WORDS + measures
            if strays:
                raise ValueError
            return at

        return outcomes

    def compile(self, cases: Sequence[tuple[int, int]]) -> None:
        """Keep to Python, and note the obstacle, unless compiled code agrees with it on `cases`."""
        from bellmark.compiling.native import Native

        try:
            native = Native(self._routine, lambda: self.room)
            listed = ((np.array([code], float), action) for code, action in cases)
            native.check(listed, most=WORDS * _CHECKED_OUTCOMES)
            self.native = native
        except Unsupported as obstacle:
            self.obstacle = obstacle

    def caller(self) -> Any:
        return calling(self.native, self._noted_call, self.room, self.words)

    def _noted_call(self, code: int, action: int, out: np.ndarray) -> int:
        began, count = time.perf_counter(), self.in_python(code, action, out)
        self._seconds += time.perf_counter() - began
        if self._seconds > LONG_JOB and (self.obstacle or self.native):
            self._seconds = -np.inf
            (self.obstacle or Unsupported(TOO_OFTEN)).note()
        return count

    def in_python(self, code: int, action: int, out: np.ndarray) -> int:
        try:
            return self._routine((code,), action, out.data, None)
        except Exception as error:
            raise self._explained(error, self.box.state_at(code), self.actions[action]) from None

    def answers(self, cases: Sequence[tuple[int, int]]) -> Iterator[bytes]:
        out = np.empty(self.room)
        return (out[: self.in_python(code, action, out)].tobytes() for code, action in cases)

    def behaviour(self, cases: Sequence[tuple[int, int]]) -> str:
        """A digest of what the code gives in Python just now."""
        return hashlib.sha256(b"".join(self.answers(cases))).hexdigest()

    def refuse_faults(self, cases: Sequence[tuple[int, int]], seconds: float) -> None:
        """Those that no table shows: drawing at random, and amounts in the wrong order."""
        by_state = {self.box.state_at(code): (code, action) for code, action in cases}
        remedy = "All that is random must come from the noise that step is given."
        refuse_drawing(lambda s: next(self.answers([by_state[s]])), list(by_state), seconds, remedy)
        for state, (_, at) in list(by_state.items())[: bool(self.measures)]:
            action, chance = self.actions[at], self.chance or (lambda *_: 1)
            for value in islice((x for x in self.noise.values if chance(state, action, x)), 1):
                refuse_other_order(self.step(state, action, value)[1], self.measures)

    def _explained(self, error: Exception, state: Any, action: Any) -> Exception:
        """Go through the noise again, to find which value was at fault and how."""
        for value in self.noise.values:
            place = f"state {brief(state)}, action {brief(action)}, noise {brief(value)}"
            try:
                probability = 1.0 if self.chance is None else self.chance(state, action, value)
                result = None if probability == 0 else self.step(state, action, value)
            except Exception as own:
                if not isinstance(own, BellmarkError):
                    own.add_note(f"While taking the step from {place}.")
                return own
            if not _is_number(probability):
                return ModelError(f"In {place}, chance gave {brief(probability)}. Give a number.")
            if probability != 0 and (fault := self._fault(result)):
                return ModelError(f"In {place},", fault)
        return error

    def _fault(self, result: Any) -> str | None:
        sound = isinstance(result, tuple | list) and len(result) in (2, 3)
        if not sound or (*result, False)[2] not in (False, True, None):
            return f"step gave {brief(result)}. It must give {_FORM}."
        amounts: Any = result[1] if self.measures and np.iterable(result[1]) else [result[1]]
        if len(amounts) != 1 + len(self.measures) or not all(map(_is_number, amounts)):
            said = f"step gave {brief(result)}. It must give {_FORM}."
            return Message(said, reward_advice(result[1], self.measures))
        try:
            if (*result, False)[2] or amounts[0] == self.worst or self.box.code_of(result[0]) >= 0:
                return None
            why = self.box.fault(result[0])
        except (TypeError, KeyError, ValueError):
            why = f"a state has the parts {brief(self.box.names)}"
        return (
            f"the step leads to {brief(result[0])}, outside the states: {why}. Keep it within "
            "them, as with min and max, or list more."
        )


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and np.ndim(value) == 0
