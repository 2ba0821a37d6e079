"""Simulators that run inside kernels, with no Python between steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.model.labels import Labels
from bellmark.model.objective import Objective, Settings
from bellmark.model.simulator import Simulator


class Dynamics(Protocol):
    """A `record` of rules over a state held in a float64 vector. Actions are positions.

    The record itself never changes, so threads and parallel worlds can share it.
    """

    def reset(self, state: np.ndarray, rng: Random) -> None:
        """Fill `state` with the start of an episode."""

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool]:
        """Move `state` on in place. Gives the reward and whether the episode terminated."""

    def allows(self, state: np.ndarray, action: int) -> bool:
        """Whether `action` is available."""

    def won(self, state: np.ndarray) -> bool:
        """Whether an episode that ended in `state` was a win."""


def _as_tuple(vector: np.ndarray) -> Any:
    return tuple(vector.tolist())


def _as_vector(label: Any) -> np.ndarray:
    return np.array(label, np.float64)


@dataclass(frozen=True, eq=False)
class Engine:
    """`Dynamics` with what it takes to call them on the user's labels.

    The label of a state is its vector as a tuple, unless `label` and `vector` say otherwise.
    """

    dynamics: Dynamics
    actions: Labels
    low: np.ndarray
    high: np.ndarray
    """The least and greatest value of each entry of the state."""
    label: Callable[[np.ndarray], Any] = _as_tuple
    vector: Callable[[Any], np.ndarray] = _as_vector
    continuous: bool = True

    def checked_vector(self, state: Any) -> np.ndarray:
        vector = self.vector(state)
        if vector.shape != self.low.shape:
            raise ModelError(f"A state here has {len(self.low)} numbers, unlike {state!r}.")
        return vector

    def reset(self, rng: np.random.Generator) -> Any:
        vector = np.zeros(len(self.low))
        _reset(self.dynamics, vector, _borrow(rng))
        return self.label(vector)

    def step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, float, bool]:
        vector, position = self.checked_vector(state), self.actions.position(action, "action")
        reward, terminated = _step(self.dynamics, vector, position, _borrow(rng))
        return self.label(vector), reward, terminated

    def available(self, state: Any) -> list[Any]:
        allowed = np.empty(len(self.actions), np.bool_)
        _allowed(self.dynamics, self.checked_vector(state), allowed)
        return self.actions.take(np.flatnonzero(allowed))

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

    def _starting_from(self, start: Any) -> Self:
        raise ModelError(f"The rules of {self.name} fix where it starts. Leave out start.")


def _borrow(rng: np.random.Generator) -> Random:
    return Random(np.array([rng.bit_generator.random_raw()], np.uint64))


@lean_kernel
def _reset(dynamics: Dynamics, state: np.ndarray, rng: Random) -> None:
    dynamics.reset(state, rng)


@lean_kernel
def _step(dynamics: Dynamics, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool]:
    return dynamics.step(state, action, rng)


@lean_kernel
def _allowed(dynamics: Dynamics, state: np.ndarray, allowed: np.ndarray) -> None:
    for action in range(len(allowed)):
        allowed[action] = dynamics.allows(state, action)


@lean_kernel
def _won(dynamics: Dynamics, state: np.ndarray) -> bool:
    return dynamics.won(state)
