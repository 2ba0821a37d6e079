"""A simulator in Python, which kernels call back."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.base.random import Random
from bellmark.environments.protocol import Pause
from bellmark.environments.simulator import (
    COPY,
    FIRST_ACTION_ROOM,
    PAIR,
    REWARD,
    STAGE,
    TRUNCATED,
    CompiledEnvironment,
    SimulatorAdapter,
    allowed,
)
from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels, as_label, detached, hashable

_MOST_OFFERS_KEPT = 10_000

Offer = tuple[tuple[Any, ...], array]
"""The distinct actions that are available, and their positions."""


@record
class PythonEnvironment(CompiledEnvironment):
    """Its `dynamics` are the addresses of three callbacks, which fill the arrays."""

    def start(self, copy: int, rng: Random) -> None:
        call_python(self.dynamics[0])

    def move(self, copy: int, pair: int, rng: Random) -> None:
        self.latest[PAIR] = pair
        call_python(self.dynamics[1])

    def won(self, state: int) -> bool:
        call_python(self.dynamics[2])
        return self.latest[PAIR] != 0


class _Copy:
    """Plays a simulator's episodes, and can pick one up again where it was left."""

    def __init__(self, simulator: Simulator, rng: np.random.Generator) -> None:
        self.simulator, self.rng = simulator, rng
        self.state: Any = None
        self.stage = 0
        self.offer: Offer = (), array("i")
        # Hidden state cannot be saved, but it follows from the episode's first draw and actions.
        self.history: list[Any] | None = [] if simulator.hidden_state else None
        self.first_draw: Any = None

    def reset(self) -> None:
        if self.history is not None:
            self.history, self.first_draw = [], self.rng.bit_generator.state
        self.state, self.stage = self.simulator.reset(self.rng), 0

    def snapshot(self, under_way: bool) -> dict[str, Any]:
        replayed = under_way and self.history is not None
        draw = {"draw": self.first_draw if replayed else self.rng.bit_generator.state}
        episode = {"state": detached(self.state), "history": list(self.history or ())}
        episode |= {"stage": self.stage} if self.simulator.staged_actions else {}
        return draw | episode if under_way else draw

    def restore(self, saved: dict[str, Any]) -> bool:
        """False if the episode cannot be brought back to where it was."""
        self.rng.bit_generator.state, self.state = saved["draw"], detached(saved.get("state"))
        self.stage = saved.get("stage", 0)
        if self.history is None or "state" not in saved:
            return True
        self.reset()
        for action in saved["history"]:
            self.history.append(action)
            self.state, _, ended, _ = self.simulator.take_step(self.state, action, self.rng)
            if ended:
                return False
        return hashable(self.state) == hashable(saved["state"])


class PythonAdapter(SimulatorAdapter):
    """The user's functions always get a state as they made it, and never its label."""

    compiled = False

    def __init__(self, problem: Simulator, seed: Any, copies: int) -> None:
        varying = callable(problem.available)
        self.actions: list[Any] = [] if varying else list(dict.fromkeys(problem.available))  # type: ignore[arg-type]
        self.action_room = FIRST_ACTION_ROOM if varying else len(self.actions)
        super().__init__(problem, seed, copies)
        self._positions = {action: at for at, action in enumerate(self.actions)}
        self._offers: dict[tuple[Any, ...], Offer] = {}
        self._fixed = None if varying else self._offer(tuple(self.actions))
        self._by_stage = bool(problem.staged_actions)
        self.masked = self._by_stage or type(problem).mask is not Simulator.mask
        # A replay must have its draws to itself. Otherwise copies share them, as compiled ones do.
        own = self.generator.spawn(copies - 1) if problem.hidden_state else []
        generators = [self.generator] * (copies - len(own)) + own
        spare = copies > 1 and problem.forkable
        if copies > 2 and not spare:  # two can take turns at episodes
            raise ModelError(
                f"{problem.name} cannot be copied, so it cannot be played side by side.",
                Remedy("Give a function that makes it, or leave out {worlds}.", worlds=...),
            )
        forks = (problem.fork(spare=spare and at > 0) for at in range(copies))
        self._copies = list(map(_Copy, forks, generators))
        self._callbacks = self._start, self._move, self._won
        self._encode: Callable[[Sequence[Any]], np.ndarray] | None = None
        self._numbers: dict[Any, int] | None = None
        self._known: list[Any] = []
        self._known_offers: dict[int, Offer] = {}
        self._endings, self.rows = False, np.zeros((copies, 1))
        self._view_arrays()

    def _view_arrays(self) -> None:
        """Views are several times quicker to index than arrays."""
        self._latest: Any = self.latest.data
        self._counts: Any = self.counts.data
        self._identities: Any = self.rows.reshape(-1).data
        self._offer_rows: Any = [row.data for row in self.offers]

    def environment(self) -> PythonEnvironment:
        return PythonEnvironment(tuple(map(id, self._callbacks)), *self.parts())

    def _start(self) -> None:
        number = int(self._latest[COPY])
        self._copies[number].reset()
        self._show(number)

    def _move(self) -> None:
        latest = self._latest
        copy = self._copies[number := int(latest[COPY])]
        action = copy.offer[0][int(latest[PAIR])]
        if copy.history is not None:
            copy.history.append(action)
        stage = int(latest[STAGE])
        copy.state, reward, ended, cut = copy.simulator.take_step(
            copy.state, action, copy.rng, stage
        )
        copy.stage = stage + 1
        if type(reward) is tuple:
            reward, self.measured[:] = reward[0], reward[1:]
        latest[REWARD], latest[TRUNCATED] = reward, 1.0 if cut else 0.0
        if ended:
            self._counts[number] = 0
            if self._endings:
                self._identities[number] = self._identity(copy.state)
            return None
        if self._numbers and self._encode is None and not self._by_stage:
            try:  # most steps of a table reach a known state with the same actions as before
                self._identities[number] = identity = self._numbers[copy.state]
                same = copy.offer is (self._fixed or self._known_offers[identity])
            except (KeyError, TypeError):
                same = False
            if same and not (self.masked and copy.simulator.mask() is not None):
                return None
        return self._show(number)

    def _won(self) -> None:
        won = self.problem.won
        self._latest[PAIR] = bool(won and won(self.label(int(self._latest[COPY]))))

    def _show(self, number: int) -> None:
        """Put a copy's state and available actions where the kernel reads them."""
        copy, offer = self._copies[number], self._fixed
        if self._by_stage:  # the horizon has no actions of its own to ask for
            over = copy.stage == self.objective.horizon
            offer = (
                copy.offer if over else self._offer(copy.simulator.actions(copy.state, copy.stage))
            )
        if self._numbers is not None:
            try:  # spelled out, since a call would cost a tenth of a step
                identity = self._numbers[copy.state]
            except (KeyError, TypeError):
                identity = self._identity(copy.state)
            self._identities[number] = identity
            if not (offer := offer or self._known_offers.get(identity)):
                offer = self._offer(copy.simulator.actions(copy.state))
                self._known_offers[identity] = offer
        offer = offer or self._offer(copy.simulator.actions(copy.state))
        if self.masked and (mask := copy.simulator.mask()) is not None:
            offer = self._offer(allowed(offer[0], mask))
        count = self._counts[number] = len(offer[0])
        if count and self._encode is not None:
            self.rows[number] = self._encode((copy.state,))
        if offer is not copy.offer:
            copy.offer = offer
            if len(self.actions) > self.action_room:
                raise Pause
            self._offer_rows[number][:count] = offer[1]

    def _identity(self, state: Any) -> int:
        numbers: Any = self._numbers
        try:
            return numbers.setdefault(state, len(numbers))
        except TypeError:
            return numbers.setdefault(as_label(hashable(state)), len(numbers))

    def _offer(self, listed: tuple[Any, ...]) -> Offer:
        if (offer := self._offers.get(listed)) is None:
            if len(self._offers) == _MOST_OFFERS_KEPT:
                self._offers.clear()
            distinct = tuple(dict.fromkeys(listed))
            self._meet(distinct)
            offer = distinct, array("i", map(self._positions.__getitem__, distinct))
            self._offers[listed] = offer
        return offer

    def _meet(self, actions: Sequence[Any]) -> None:
        for action in actions:
            if action not in self._positions:
                self._positions[action] = len(self.actions)
                self.actions.append(action)

    def offered(self, copy: int) -> Sequence[Any]:
        return self._copies[copy].offer[0]

    def label(self, state: int) -> Any:
        return self._copies[state].state

    def observe_through(self, encode: Callable[[Sequence[Any]], np.ndarray], width: int) -> None:
        self._encode, self.rows = encode, np.zeros((len(self._copies), width))

    def observe_identities(self, endings: bool = False) -> None:
        self._numbers, self._endings = {}, endings

    def labels_of(self, rows: np.ndarray) -> Labels:
        if len(self._known) < len(self._numbers or ()):
            self._known = list(self._numbers or ())
        states = Labels(map(self._known.__getitem__, rows[:, 0].astype(int).tolist()))
        return states.named(self.problem.given_names)

    def identities_of(self, states: Labels) -> np.ndarray:
        return np.array([self._identity(state) for state in states], np.float64).reshape(-1, 1)

    def reserve_actions(self, room: int) -> None:
        if self._fixed is not None:
            return
        self._widen_offers(room)
        self._view_arrays()
        for row, copy in zip(self.offers, self._copies, strict=True):
            row[: len(copy.offer[1])] = copy.offer[1]

    def snapshot(self) -> dict[str, Any]:
        copies = [copy.snapshot(self.counts[at] > 0) for at, copy in enumerate(self._copies)]
        return {"actions": list(self.actions), "copies": copies}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        self._meet(snapshot["actions"])
        self.reserve_actions(self.action_room)
        whole = bool(snapshot["copies"])
        for number, saved in enumerate(snapshot["copies"]):
            whole &= self._copies[number].restore(saved)
            if whole and "state" in saved:
                self._show(number)
        return whole
