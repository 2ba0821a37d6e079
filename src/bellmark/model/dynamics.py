"""Simulators that run inside kernels, with no Python between steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark._jit import lean_kernel, record
from bellmark.base.errors import ModelError, brief
from bellmark.base.random import Random
from bellmark.model.objective import Objective, Settings
from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels
from bellmark.states.layout import state_type
from bellmark.states.space import StateSpace

STRIDE = 2**24
"""Dynamics that take the stage are given so many times it, added to the action."""
NO_ROOM = -1
"""In place of a count of actions, where more have been met than there is room for."""


@record
class Dynamics(NamedTuple):
    """A `record` of rules over a state held in a float64 vector. Actions are positions.

    The record itself never changes, so threads and copies of an environment can share it.
    """

    def reset(self, state: np.ndarray, rng: Random) -> None:
        """Fill `state` with the start of an episode."""

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        """Move `state` on in place. Gives the reward, `terminated` and `truncated`."""
        raise NotImplementedError

    def available(self, state: np.ndarray, actions: np.ndarray) -> int:
        """Put the available ones at the front of `actions`, and say how many there are."""
        for action in range(len(actions)):
            actions[action] = action
        return len(actions)

    def won(self, state: np.ndarray) -> bool:
        """Whether an episode that ended in `state` was a win."""
        return False


def _as_tuple(vector: np.ndarray) -> Any:
    return tuple(vector.tolist())


def named_label(space: StateSpace) -> Callable[[np.ndarray], Any]:
    """An engine's `label`, for states that are named tuples of one kind of number."""
    return partial(_as_named, space.names, space.parts[0].kind == "integer")


def _as_named(names: tuple[str, ...], whole: bool, vector: np.ndarray) -> Any:
    return state_type(names)._make((vector.astype(np.int64) if whole else vector).tolist())


def _as_vector(label: Any) -> np.ndarray:
    return np.array(label, np.float64)


@dataclass(frozen=True, eq=False)
class Engine:
    """`Dynamics` with what it takes to call them on the user's labels.

    The label of a state is its vector as a tuple, unless `label` and `vector` say otherwise.
    """

    dynamics: Any
    actions: Any
    low: np.ndarray
    high: np.ndarray
    """The least and greatest value of each entry of the state."""
    label: Callable[[np.ndarray], Any] = _as_tuple
    vector: Callable[[Any], np.ndarray] = _as_vector
    continuous: bool = True
    numeric: bool = True
    """Whether the vector is just the state's numbers, as features and networks read them."""
    varying: bool = False
    """Whether `actions` is a list of those met so far, which grows."""
    space: StateSpace | None = None
    """Where it gives the vectors, so that many states need no Python object each."""
    time_limit: int | None = None
    """Where the rules have one."""

    @property
    def plain(self) -> bool:
        return self.numeric and not self.varying

    def meet(self, actions: Sequence[Any]) -> Sequence[int]:
        """Their positions in `actions`. One that can have none has -1."""
        return self.actions.positions(actions)

    def bound(self, generator: np.random.Generator) -> Any:
        """`dynamics` for one run. A user's own code draws from `generator`."""
        return self.dynamics

    def check(self, vector: np.ndarray) -> None:
        """A chance to compare compiled code with its source, on a state that a run has reached."""

    def labels(self, vectors: np.ndarray) -> Labels:
        return (
            Labels(vectors.copy(), self.space) if self.space else Labels(map(self.label, vectors))
        )

    def vectors(self, states: Labels) -> np.ndarray:
        if self.space and states.given_space and states.space.parts == self.space.parts:
            return states.matrix
        return np.array(list(map(self.checked_vector, states))).reshape(-1, len(self.low))

    def checked_vector(self, state: Any) -> np.ndarray:
        vector = self.vector(state)
        if vector.shape != self.low.shape:
            raise ModelError(f"A state here has {len(self.low)} numbers, unlike {brief(state)}.")
        return vector

    def reset(self, rng: np.random.Generator) -> Any:
        vector = np.zeros(len(self.low))
        _reset(self.dynamics, vector, _borrow(rng))
        return self.label(vector)

    def step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, float, bool]:
        vector, position = self.checked_vector(state), self.actions.position(action, "action")
        reward, terminated, _ = _step(self.dynamics, vector, position, _borrow(rng))
        return self.label(vector), reward, terminated

    def offers(self, vector: np.ndarray) -> np.ndarray:
        """The positions of the available actions."""
        positions = np.empty(len(self.actions), np.int32)
        return positions[: _available(self.dynamics, vector, positions)]

    def available(self, state: Any) -> list[Any]:
        return self.actions.take(self.offers(self.checked_vector(state)))

    def won(self, state: Any) -> bool:
        return _won(self.dynamics, self.checked_vector(state))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CompiledSimulator(Simulator):
    """A `Simulator` whose `engine` learners can run at compiled speed."""

    engine: Engine
    features: Any = None
    """The feature set that suits this problem, if it has one."""

    @classmethod
    def of(cls, engine: Engine, settings: Settings, *, winnable: bool = False, **more: Any) -> Self:
        """`more` holds the remaining fields, such as `name`."""
        return cls(
            engine=engine,
            reset=engine.reset,
            step=engine.step,
            available=engine.available,
            won=engine.won if winnable else None,
            objective=Objective.of(settings),
            **more,
        ).replace(**settings)

    @property
    def continuous(self) -> bool:
        return self.engine.continuous

    @property
    def own_limit(self) -> bool:
        return self.max_steps == self.engine.time_limit

    @cached_property
    def state_space(self) -> StateSpace:
        space = self.engine.space or super().state_space
        return space.named(self.given_names) if self.given_names else space

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.engine.low, self.engine.high

    def engine_for(self, steps: int) -> Engine:
        return self.engine

    def _starting_from(self, start: Any) -> Self:
        raise ModelError(f"The rules of {self.name} fix where it starts. Leave out start.")


def _borrow(rng: np.random.Generator) -> Random:
    return Random(np.array([rng.bit_generator.random_raw()], np.uint64))


@lean_kernel
def _reset(dynamics: Dynamics, state: np.ndarray, rng: Random) -> None:
    dynamics.reset(state, rng)


@lean_kernel
def _step(
    dynamics: Dynamics, state: np.ndarray, action: int, rng: Random
) -> tuple[float, bool, bool]:
    return dynamics.step(state, action, rng)


@lean_kernel
def _available(dynamics: Dynamics, state: np.ndarray, actions: np.ndarray) -> int:
    return dynamics.available(state, actions)


@lean_kernel
def _won(dynamics: Dynamics, state: np.ndarray) -> bool:
    return dynamics.won(state)
