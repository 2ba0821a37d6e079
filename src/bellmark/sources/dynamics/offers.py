"""Which actions each state of a box has, and which states they can reach."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError, brief
from bellmark.base.progress import progress
from bellmark.compiling.offers import covering_range, offers_routine
from bellmark.model.actions import MAX_ACTIONS, Actions, actions_in
from bellmark.model.choices import Choices
from bellmark.sources.code.checks import spread
from bellmark.sources.dynamics.box import StateBox
from bellmark.sources.dynamics.stepper import Caller, Stepper, calling
from bellmark.states.labels import Labels, from_numpy

_SLICE = 30_000_000  # words written, between looks at progress and Ctrl-C


class Offers:
    """The actions of the states of a box, by position among all that have been met."""

    def __init__(self, box: StateBox, actions: Actions, examples: Sequence[int]) -> None:
        self._box, self._actions = box, actions
        self.native: Any = None
        self._positions: dict[Any, int] = {}
        self.examples = {code: self.of(code) for code in examples}
        for code in spread(box.size) if callable(actions) else ():
            with contextlib.suppress(Exception):  # it need make no sense in a state never reached
                self.of(code)
        if callable(actions) and (numbers := covering_range(self.known)):
            self._positions = {action: at for at, action in enumerate(numbers)}
            self.examples = {code: self.of(code) for code in examples}

    @property
    def known(self) -> list[Any]:
        return list(self._positions)

    def of(self, code: int) -> list[int]:
        offered = actions_in(self._actions, state := self._box.state_at(code))
        if len(set(offered)) < len(offered):
            raise ModelError(f"In state {brief(state)}, an action is repeated. List it once.")
        positions = self._positions
        return [positions.setdefault(from_numpy(action), len(positions)) for action in offered]

    def compile(self) -> None:
        from bellmark.compiling.native import Native

        state_at = self._box.state_at
        routine = offers_routine(lambda vector: state_at(int(vector[0])), self._actions, self.known)
        native = Native(routine, lambda: MAX_ACTIONS)
        native.check((np.array([code], float), 0) for code in self.examples)
        self.native = native

    def caller(self) -> Any:
        def in_python(code: int, _: int, out: np.ndarray) -> int:
            positions = self.of(code)
            out[: len(positions)] = positions
            return len(positions)

        return calling(self.native, in_python, MAX_ACTIONS)

    def choices(self, states: Labels, codes: np.ndarray, acting: np.ndarray | None) -> Choices:
        """For the states with these `codes`, of which only those that are `acting` have any."""
        counts = np.zeros(len(codes), np.int32)
        if not callable(self._actions) and acting is None:
            counts[:], every = len(self._positions), np.arange(len(self._positions), dtype=np.int32)
            return Choices(states, Labels(self.known), offsets(counts), np.tile(every, len(codes)))
        (caller, _), chunks, done = self.caller(), [], 0
        asked = codes if acting is None else np.where(acting, codes, -1)
        while done < len(codes):
            chunk = np.empty(2 * MAX_ACTIONS, np.int32)
            done, size = _list_offers(caller, asked, done, counts, chunk)
            chunks.append(chunk[:size])
        pair_action, known = np.concatenate(chunks), self.known
        used = np.flatnonzero(np.bincount(pair_action, minlength=len(known)))
        if len(used) < len(known):
            pair_action = np.searchsorted(used, pair_action).astype(np.int32)
        return Choices(states, Labels(known[at] for at in used), offsets(counts), pair_action)


@lean_kernel
def _list_offers(
    caller: Caller, codes: np.ndarray, done: int, counts: np.ndarray, chunk: np.ndarray
) -> tuple[int, int]:
    used = 0
    while done < len(codes) and used <= len(chunk) - len(caller.out):
        counts[done] = caller.call(codes[done], 0) if codes[done] >= 0 else 0
        for at in range(counts[done]):
            chunk[used + at] = caller.out[at]
        done, used = done + 1, used + counts[done]
    return done, used


def reachable(
    offers: Offers, stepper_for: Callable[[], Stepper], starts: list[int], size: int
) -> np.ndarray:
    """For each state of the box: 0 if it is never reached, 1 if only by terminating, or else 2."""
    marks, waiting = np.zeros(size, np.int8), np.empty(size, np.int32)
    marks[starts], waiting[: len(starts)] = 2, starts
    tally, (offering, _) = np.array([len(starts)] * 2), offers.caller()
    with progress("States reached") as report:
        while tally[0] and tally[1] < size:
            stepping, _kept = (stepper := stepper_for()).caller()
            _search(offering, stepping, len(stepper.actions), stepper.worst, marks, waiting, tally)
            report(tally[1])
    return marks


@lean_kernel
def _search(
    offering: Caller,
    stepping: Caller,
    actions: int,
    worst: float,
    marks: np.ndarray,
    waiting: np.ndarray,
    tally: np.ndarray,
) -> None:
    """A slice of the search. It stops early at an action that `stepping` does not know."""
    work, out = 0, stepping.out
    while tally[0] and tally[1] < len(marks) and work < _SLICE:
        code = waiting[tally[0] - 1]
        count = offering.call(code, 0)
        for at in range(count):
            if offering.out[at] >= actions:
                return
        tally[0] -= 1
        for at in range(count):
            size = stepping.call(code, int(offering.out[at]))
            work += size + stepping.words
            for word in range(0, size, stepping.words):
                size = 0 if out[word + 2] == worst else size  # a forbidden action leads nowhere
            for word in range(0, size, stepping.words):
                target = int(out[word])
                if target < 0:
                    marks[-1 - target] = max(marks[-1 - target], 1)
                elif marks[target] < 2:
                    marks[target], waiting[tally[0]] = 2, target
                    tally[0], tally[1] = tally[0] + 1, tally[1] + 1
