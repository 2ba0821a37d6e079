"""Any problem as several worlds side by side, which a kernel steps one at a time."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.learning.neural.encoding import Encoding, ListedEncoding, NumericEncoding
from bellmark.learning.worlds.model import ModelWorld, model_host
from bellmark.learning.worlds.python import Player
from bellmark.model.dynamics import CompiledSimulator, Dynamics, Engine
from bellmark.model.labels import Labels
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

SPARE_ACTIONS = 64
"""The outputs kept for a simulator whose actions are a function, so are met only in play."""
_WORLD, _ACTION, _REWARD, _TERMINATED, _TRUNCATED = range(5)


class Arena(Protocol):
    """A `record` of worlds. Rewards are in the user's terms."""

    def begin(self, world: int, rng: Random) -> None: ...

    def step(self, world: int, action: int, rng: Random) -> tuple[float, bool, bool]:
        """Gives the reward, and whether the episode terminated or was truncated."""

    def observe(self, world: int, row: np.ndarray, allowed: np.ndarray) -> None: ...

    def final_value(self, world: int) -> float: ...


@record
class CompiledArena(NamedTuple):
    dynamics: Dynamics
    states: np.ndarray

    def begin(self, world: int, rng: Random) -> None:
        self.dynamics.reset(self.states[world], rng)

    def step(self, world: int, action: int, rng: Random) -> tuple[float, bool, bool]:
        reward, terminated = self.dynamics.step(self.states[world], action, rng)
        return reward, terminated, False

    def observe(self, world: int, row: np.ndarray, allowed: np.ndarray) -> None:
        state = self.states[world]
        for entry in range(len(row)):
            row[entry] = state[entry]
        for action in range(len(allowed)):
            allowed[action] = self.dynamics.allows(state, action)

    def final_value(self, world: int) -> float:
        return 0.0


@record
class ModelArena(NamedTuple):
    model: ModelWorld
    sign: float
    first_pair: np.ndarray
    pair_action: np.ndarray
    rows: np.ndarray
    final_values: np.ndarray
    states: np.ndarray

    def begin(self, world: int, rng: Random) -> None:
        self.states[world] = self.model.begin(rng)

    def step(self, world: int, action: int, rng: Random) -> tuple[float, bool, bool]:
        pair = self.first_pair[self.states[world]]
        while self.pair_action[pair] != action:
            pair += 1
        step = self.model.step(self.states[world], pair, False, rng)
        self.states[world] = step.next_state
        return self.sign * step.reward, step.terminated, False

    def observe(self, world: int, row: np.ndarray, allowed: np.ndarray) -> None:
        state = self.states[world]
        for entry in range(len(row)):
            row[entry] = self.rows[state, entry]
        for action in range(len(allowed)):
            allowed[action] = False
        for pair in range(self.first_pair[state], self.first_pair[state + 1]):
            allowed[self.pair_action[pair]] = True

    def final_value(self, world: int) -> float:
        return self.final_values[self.states[world]]


@record
class PythonArena(NamedTuple):
    """Python leaves what it sees in `row` and `allowed`, which `observe` reads straight after."""

    on_begin: int
    on_step: int
    on_final_value: int
    mail: np.ndarray
    row: np.ndarray
    allowed: np.ndarray

    def begin(self, world: int, rng: Random) -> None:
        self.mail[_WORLD] = world
        call_python(self.on_begin)

    def step(self, world: int, action: int, rng: Random) -> tuple[float, bool, bool]:
        self.mail[_WORLD], self.mail[_ACTION] = world, action
        call_python(self.on_step)
        return self.mail[_REWARD], self.mail[_TERMINATED] != 0, self.mail[_TRUNCATED] != 0

    def observe(self, world: int, row: np.ndarray, allowed: np.ndarray) -> None:
        for entry in range(len(row)):
            row[entry] = self.row[entry]
        for action in range(len(allowed)):
            allowed[action] = self.allowed[action]

    def final_value(self, world: int) -> float:
        call_python(self.on_final_value)
        return self.mail[_REWARD]


class Venue:
    """The Python side of an `arena`. This base serves those whose worlds are rows of `states`."""

    def __init__(self, arena: Any, encoding: Encoding) -> None:
        self.arena, self._encoding, self.outputs = arena, encoding, len(encoding.actions)

    def encoding(self) -> Encoding:
        """With the actions met so far."""
        return self._encoding

    def snapshot(self) -> dict[str, Any]:
        return {"states": self.arena.states}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.arena.states[:] = snapshot["states"]


def open_venue(problem: MDP | Simulator, worlds: int, seed: int, outputs: int | None) -> Venue:
    if isinstance(problem, MDP):
        host, listed = model_host(problem), ListedEncoding.of(problem.choices)
        layout = problem.choices.first_pair, problem.choices.pair_action, listed.rows
        model: Any = host.world, problem.objective.sign, *layout, np.array(host.final_values)
        return Venue(ModelArena._make([*model, np.zeros(worlds, np.int64)]), listed)
    if isinstance(problem, CompiledSimulator) and problem.final_values is None:
        states = np.zeros((worlds, len(problem.engine.low)))
        return Venue(CompiledArena(problem.engine.dynamics, states), _compiled_encoding(problem))
    return PythonVenue(problem, worlds, seed, outputs)


def _compiled_encoding(problem: CompiledSimulator) -> NumericEncoding:
    engine = problem.engine
    return NumericEncoding(
        actions=engine.actions,
        reals=len(engine.low),
        available=problem.available,
        vector=None if engine.vector is Engine.vector else engine.vector,
    )


class PythonVenue(Venue):
    def __init__(self, simulator: Simulator, worlds: int, seed: int, outputs: int | None) -> None:
        seeds = np.random.default_rng(seed).integers(2**63, size=worlds + 1).tolist()
        scout, *self.players = (Player(simulator, each) for each in seeds)
        self.simulator, self.varying = simulator, callable(simulator.available)
        if isinstance(simulator, CompiledSimulator):
            self._encoding = _compiled_encoding(simulator)
            self.outputs = len(self._encoding.actions)
        else:
            first = scout.begin()
            actions = Labels(dict.fromkeys(simulator.actions(first)))
            self._encoding = NumericEncoding.like(
                first, _whole_ranges(simulator), actions=actions, available=simulator.available
            )
            spare = outputs or max(SPARE_ACTIONS, 2 * len(actions))
            self.outputs = spare if self.varying else len(actions)
        self.actions: list[Any] = []
        self.positions: dict[Any, int] = {}
        for action in self._encoding.actions:
            self._position(action)
        self._callbacks = self._begin, self._step, self._final_value
        on_begin, on_step, on_final_value = map(id, self._callbacks)
        row = np.zeros(self._encoding.reals + self._encoding.codes, np.float32)
        allowed = np.ones(self.outputs, np.bool_)
        self.arena = PythonArena(on_begin, on_step, on_final_value, np.zeros(5), row, allowed)
        self.mail: Any = self.arena.mail.data  # several times quicker to index than an array

    def _begin(self) -> None:
        self._show(self.players[int(self.mail[_WORLD])].begin())

    def _step(self) -> None:
        mail = self.mail
        player = self.players[int(mail[_WORLD])]
        state, reward, ended, cut = player.step(self.actions[int(mail[_ACTION])])
        mail[_REWARD], mail[_TERMINATED], mail[_TRUNCATED] = reward, bool(ended), bool(cut)
        if not ended:
            self._show(state)

    def _final_value(self) -> None:
        self.mail[_REWARD] = self.simulator.final_value(self.players[int(self.mail[_WORLD])].state)

    def _show(self, state: Any) -> None:
        if self.varying:
            offered = [self._position(action) for action in self.simulator.actions(state)]
            self.arena.allowed.fill(False)
            if not offered:  # a terminal state is never read, so it need not be numbers
                return
            self.arena.allowed[offered] = True
        self.arena.row[:] = self._encoding.row(state)

    def _position(self, action: Any) -> int:
        if action not in self.positions:
            if len(self.actions) == self.outputs:
                raise ModelError(
                    f"The network has room for {self.outputs} actions, and {action!r} is one more. "
                    "Give the learner max_actions, the number of different actions in all states."
                )
            self.positions[action] = len(self.actions)
            self.actions.append(action)
        return self.positions[action]

    def encoding(self) -> Encoding:
        return dataclasses.replace(self._encoding, actions=Labels(self.actions))

    def snapshot(self) -> dict[str, Any]:
        players = [player.snapshot() for player in self.players]
        return {"actions": list(self.actions), "players": players}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for action in snapshot["actions"]:
            self._position(action)
        for player, place in zip(self.players, snapshot["players"], strict=True):
            player.restore(place)


def _whole_ranges(simulator: Simulator) -> np.ndarray | None:
    """The first value and the count of values of each part of a discrete Gymnasium observation."""
    if not hasattr(simulator, "env"):
        return None
    from gymnasium import spaces

    space = simulator.env.observation_space
    if isinstance(space, spaces.MultiDiscrete):
        return np.array([space.start.ravel(), space.nvec.ravel()], np.int64)
    parts = space.spaces if isinstance(space, spaces.Tuple) else [space]
    whole = [(part.start, part.n) for part in parts if isinstance(part, spaces.Discrete)]
    return np.array(whole, np.int64).T if len(whole) == len(parts) else None
