"""Simulators, whose states are not listed: each copy holds the one that it is in."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, wide
from bellmark.base.errors import ModelError, check_number
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, UNLIMITED, Adapter, Pause, Step
from bellmark.model.dynamics import NO_ROOM, STRIDE, Engine
from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels, detached
from bellmark.states.space import StateSpace

COPY, PAIR, STAGE, REWARD, TRUNCATED, _HELD_UP = range(6)
INFEASIBLE = -1e18
"""Learners take differences, so this stands for a reward of -inf. It ends the episode."""
_SWAMPED = (
    "The simulator says that an action is infeasible, by an infinite reward, which features and "
    "networks cannot learn from. Leave it out of the state's actions, or use a table."
)
FIRST_ACTION_ROOM = 4
_MOST_EMPTY_STARTS = 10_000
_NO_START = "reset gives only states that have no actions. Start elsewhere."


@record
class CompiledEnvironment(NamedTuple):
    dynamics: Any
    rows: np.ndarray
    offers: np.ndarray
    """For each copy, the `counts` actions that are available. A pair is a position among them."""
    counts: np.ndarray
    latest: np.ndarray
    """The last request and its outcome."""
    skipped: np.ndarray
    discount: float
    sign: float
    stride: int
    generalising: bool

    def reset(self, copy: int, rng: Random) -> int:
        if self.was_held_up():
            return copy
        for _ in range(_MOST_EMPTY_STARTS):
            self.latest[COPY] = copy
            self.start(copy, rng)
            if self.counts[copy]:
                return copy
            self.skipped[0] += 1
        raise ModelError(_NO_START)

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        latest = self.latest
        if not self.was_held_up():
            latest[COPY], latest[STAGE] = state, age - 1
            self.move(state, pair, rng)
        if self.sign * latest[REWARD] == -np.inf:
            if self.generalising:
                raise ModelError(_SWAMPED)
            self.counts[state], latest[REWARD] = 0, self.sign * INFEASIBLE
        ended = self.counts[state] == 0
        discount, cut = 0.0 if ended else self.discount, latest[TRUNCATED] != 0 and not ended
        return Step(state, pair, self.sign * latest[REWARD], state, discount, ended, cut, NONE, 1.0)

    def was_held_up(self) -> bool:
        held_up, self.latest[_HELD_UP] = self.latest[_HELD_UP] != 0, 0.0
        return held_up

    def start(self, copy: int, rng: Random) -> None:
        self.dynamics.reset(self.rows[copy], rng)
        self.offer(copy)

    def move(self, copy: int, pair: int, rng: Random) -> None:
        row, latest = self.rows[copy], self.latest
        action = self.action(copy, pair) + self.stride * int(latest[STAGE])
        reward, terminated, truncated = self.dynamics.step(row, action, rng)
        latest[REWARD], latest[TRUNCATED] = reward, truncated
        if terminated:
            self.counts[copy] = 0
        else:
            self.offer(copy)

    def offer(self, copy: int) -> None:
        self.counts[copy] = self.dynamics.available(self.rows[copy], self.offers[copy])
        if self.counts[copy] == NO_ROOM:
            raise Pause

    def observe(self, state: int, row: np.ndarray) -> None:
        for entry in range(len(row)):
            row[entry] = self.rows[state, entry]

    def pairs(self, state: int) -> tuple[int, int]:
        return 0, self.counts[state]

    def action(self, state: int, pair: int) -> int:
        return wide(self.offers[state, pair])

    def won(self, state: int) -> bool:
        return self.dynamics.won(self.rows[state])


def allowed(actions: tuple[Any, ...], mask: np.ndarray | None) -> tuple[Any, ...]:
    return actions if mask is None else tuple(compress(actions, mask.tolist()))


class SimulatorAdapter(Adapter):
    """Snapshots hold labels, so a run may begin in Python and go on compiled, or the reverse."""

    problem: Simulator
    generalising = False

    def __init__(self, problem: Simulator, seed: Any, copies: int) -> None:
        super().__init__(problem)
        self.generator = np.random.default_rng(seed)
        self.policy_drew = False
        """Whether a policy that was asked has given more than one action a chance."""
        self.counts, self.latest = np.zeros(copies, np.int64), np.zeros(_HELD_UP + 1)
        self.offers = np.zeros((copies, self.action_room), np.int32)
        self._final_values, self._on_final_value = np.zeros(copies), self._find_final_value

    def parts(self) -> tuple[Any, ...]:
        """The fields of the record, but for its first."""
        arrays = self.rows, self.offers, self.counts, self.latest, self.skipped
        stride = STRIDE if self.problem.staged_step else 0
        return *arrays, self.objective.discount, self.objective.sign, stride, self.generalising

    def offered(self, copy: int) -> Sequence[Any]:
        return [self.actions[each] for each in self.offers[copy, : self.counts[copy]].tolist()]

    @abstractmethod
    def observe_identities(self, endings: bool = False) -> None:
        """Give equal rows to equal states and to no others: those that episodes end in too, if
        `endings`.
        """

    @abstractmethod
    def labels_of(self, rows: np.ndarray) -> Labels:
        """The states with these distinct identities."""

    @abstractmethod
    def identities_of(self, states: Labels) -> np.ndarray: ...

    def space(self) -> StateSpace:
        return self.problem.state_space

    @property
    def final_values(self) -> tuple[np.ndarray, int]:
        given = self.problem.final_values is not None
        return self._final_values, id(self._on_final_value) if given else 0

    def _find_final_value(self) -> None:
        copy = int(self.latest[COPY])
        value = self.problem.final_value(self.label(copy))
        if value == self.objective.worst and not self.generalising:
            value = self.objective.sign * INFEASIBLE
        self._final_values[copy] = check_number("A final value", value)

    def sample(self, count: int, longest: int = UNLIMITED) -> list[Any]:
        """Met by acting at random, with draws that have nothing to do with the run's own."""
        simulator, rng, states = self.problem.fork(), np.random.default_rng(0), list[Any]()
        for _ in range(_MOST_EMPTY_STARTS):
            state, staged = simulator.reset(rng), simulator.staged
            for stage in range((staged and self.objective.horizon) or longest):
                if not (offered := allowed(simulator.actions(state, stage), simulator.mask())):
                    break
                states.append(detached(state))
                if len(states) == count:
                    return states
                action = offered[rng.integers(len(offered))]
                state, _, ended, cut = simulator.take_step(state, action, rng, stage)
                if ended or cut:
                    break
        if not states:
            raise ModelError(_NO_START)
        return states

    def make_room(self) -> None:
        self.latest[_HELD_UP] = True
        self.reserve_actions(self.action_room)

    def _widen_offers(self, room: int) -> None:
        """`room` is doubled as often as the actions already met require."""
        while room < len(self.actions):
            room *= 2
        before, self.offers = self.offers[:, :room], np.zeros((len(self.offers), room), np.int32)
        self.action_room, self.offers[:, : before.shape[1]] = room, before


class CompiledAdapter(SimulatorAdapter):
    def __init__(
        self, problem: Simulator, engine: Engine, seed: Any, copies: int, steps: int
    ) -> None:
        self.expected_steps = steps
        self.engine, self.actions = engine, engine.actions
        self.action_room = FIRST_ACTION_ROOM if engine.varying else len(engine.actions)
        super().__init__(problem, seed, copies)
        self.dynamics, self.rows = engine.bound(self.generator), np.zeros((copies, len(engine.low)))
        self.measured = getattr(self.dynamics, "measured", self.measured)

    def environment(self) -> CompiledEnvironment:
        return CompiledEnvironment(self.dynamics, *self.parts())

    def observe_through(self, encode: Callable[[Sequence[Any]], np.ndarray], width: int) -> None:
        """A state's vector is its description already."""

    def observe_identities(self, endings: bool = False) -> None:
        """A state's vector is its identity already."""

    def label(self, state: int) -> Any:
        return self.engine.label(self.rows[state])

    def labels_of(self, rows: np.ndarray) -> Labels:
        return self.engine.labels(rows).named(self.problem.given_names)

    def identities_of(self, states: Labels) -> np.ndarray:
        return self.engine.vectors(states)

    def reserve_actions(self, room: int) -> None:
        if self.engine.varying:
            self._widen_offers(room)
            self._offer(np.flatnonzero(self.counts == NO_ROOM))

    def _offer(self, copies: Sequence[int] | np.ndarray) -> None:
        for copy in copies:
            offered = self.engine.offers(self.rows[copy])
            self.offers[copy, : len(offered)], self.counts[copy] = offered, len(offered)

    def check(self) -> None:
        if self.counts[0]:
            self.engine.check(self.rows[0])

    def snapshot(self) -> dict[str, Any]:
        copies = [{"draw": self.generator.bit_generator.state} for _ in self.counts]
        for copy in np.flatnonzero(self.counts).tolist():
            copies[copy]["state"] = self.label(copy)
        return {"actions": list(self.actions), "copies": copies}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        self.engine.meet(snapshot.get("actions", ()))
        self.reserve_actions(self.action_room)
        for copy, saved in enumerate(snapshot["copies"]):
            self.generator.bit_generator.state = saved["draw"]
            if "state" in saved:
                self.rows[copy] = self.engine.checked_vector(saved["state"])
                self._offer([copy])
        return bool(snapshot["copies"])
