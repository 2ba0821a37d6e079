"""Three classic control problems, compiled. States, actions, rewards and time limits are those of
Gymnasium's versions, so a policy learned here acts on Gymnasium's observations as they are.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from bellmark._jit import inline, record
from bellmark.base.random import Random
from bellmark.model.dynamics import CompiledSimulator, Dynamics, Engine, named_label
from bellmark.model.objective import Settings, with_defaults
from bellmark.states.labels import Labels
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

GRAVITY = 9.8
TRACK_END, FALLEN = 2.4, math.radians(12)
LEFT_WALL, RIGHT_WALL, FLAG, TOP_SPEED = -1.2, 0.6, 0.5, 0.07
TOP_SPINS = 4 * math.pi, 9 * math.pi


def cart_pole(**settings: Unpack[Settings]) -> CompiledSimulator:
    """Balance a pole by pushing its cart left (0) or right (1), for 1 a step, up to 500 steps.

    A state is the cart's position and velocity, then the pole's angle and its rate. The rules
    limit neither rate, so their bounds are those met in practice. Discount 0.99.

    >>> bm.problems.cart_pole().state_names
    ('position', 'velocity', 'angle', 'spin')
    """
    parts = _symmetric(position=TRACK_END, velocity=3.0, angle=FALLEN, spin=3.5)
    return _problem("cart_pole", CartPole(), 2, parts, 500, settings, winnable=False)


def mountain_car(**settings: Unpack[Settings]) -> CompiledSimulator:
    """Rock a weak car out of a valley by driving left (0), coasting (1) or driving right (2).

    A state is position and velocity. Each step pays −1, up to 200 steps. Discount 0.99.

    >>> bm.problems.mountain_car().state_names
    ('position', 'velocity')
    """
    parts = [Part("position", "real", LEFT_WALL, RIGHT_WALL), *_symmetric(velocity=TOP_SPEED)]
    return _problem("mountain_car", MountainCar(), 3, parts, 200, settings, winnable=True)


def acrobot(**settings: Unpack[Settings]) -> CompiledSimulator:
    """Swing the tip of two hanging links above a line, with a torque of −1 (0), 0 (1) or 1 (2).

    A state is the cosine and sine of each joint's angle, then the two rates. Each step but the
    last pays −1, up to 500 steps. Discount 0.99.

    >>> bm.problems.acrobot().state_names
    ('cos_shoulder', 'sin_shoulder', 'cos_elbow', 'sin_elbow', 'shoulder_spin', 'elbow_spin')
    """
    parts = _symmetric(cos_shoulder=1.0, sin_shoulder=1.0, cos_elbow=1.0, sin_elbow=1.0)
    parts += _symmetric(shoulder_spin=TOP_SPINS[0], elbow_spin=TOP_SPINS[1])
    return _problem("acrobot", Acrobot(), 3, parts, 500, settings, winnable=True)


def _symmetric(**reaches: float) -> list[Part]:
    return [Part(name, "real", -reach, reach) for name, reach in reaches.items()]


def _problem(
    name: str,
    dynamics: Dynamics,
    actions: int,
    parts: Sequence[Part],
    max_steps: int,
    settings: Settings,
    *,
    winnable: bool,
) -> CompiledSimulator:
    if settings.get("horizon") is None:
        settings = with_defaults(settings, {"max_steps": max_steps})
    settings = with_defaults(settings, {"discount": 0.99})
    space, labels = StateSpace.of_parts(parts), Labels(range(actions))
    engine = Engine(
        dynamics,
        labels,
        space.low,
        space.high,
        named_label(space),
        space=space,
        time_limit=max_steps,
    )
    problem = CompiledSimulator.of(engine, settings, winnable=winnable, name=name)
    return dataclasses.replace(problem, available=tuple(engine.actions))


@inline
def _around_zero(reach: float, rng: Random) -> float:
    return reach * (2.0 * rng.uniform() - 1.0)


@inline
def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@record
class CartPole(Dynamics):
    """Barto, Sutton and Anderson (1983), without friction, in Euler steps."""

    def reset(self, state: np.ndarray, rng: Random) -> None:
        for entry in range(4):
            state[entry] = _around_zero(0.05, rng)

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        seconds, half_length, total_mass, pole_mass = 0.02, 0.5, 1.1, 0.1
        velocity, spin = state[1], state[3]
        sine, cosine = math.sin(state[2]), math.cos(state[2])
        lever = pole_mass * half_length / total_mass
        push = (20.0 * action - 10.0) / total_mass + lever * spin * spin * sine
        tipping = (GRAVITY * sine - cosine * push) / (half_length * 4 / 3 - lever * cosine * cosine)
        state[0] += seconds * velocity
        state[1] += seconds * (push - lever * tipping * cosine)
        state[2] += seconds * spin
        state[3] += seconds * tipping
        return 1.0, abs(state[0]) > TRACK_END or abs(state[2]) > FALLEN, False


@record
class MountainCar(Dynamics):
    """Moore (1990), as in Sutton and Barto's Example 10.1."""

    def reset(self, state: np.ndarray, rng: Random) -> None:
        state[0], state[1] = -0.5 + _around_zero(0.1, rng), 0.0

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        pull = 0.001 * (action - 1) - 0.0025 * math.cos(3.0 * state[0])
        velocity = _clamp(state[1] + pull, -TOP_SPEED, TOP_SPEED)
        state[0] = _clamp(state[0] + velocity, LEFT_WALL, RIGHT_WALL)
        state[1] = max(velocity, 0.0) if state[0] == LEFT_WALL else velocity
        return -1.0, self.won(state), False

    def won(self, state: np.ndarray) -> bool:
        return state[0] >= FLAG and state[1] >= 0.0


Joints = tuple[float, float, float, float]
"""The angles of the shoulder and the elbow, then their rates."""


@record
class Acrobot(Dynamics):
    """Sutton (1996): two links of unit length, mass and moment, in Runge-Kutta steps."""

    def reset(self, state: np.ndarray, rng: Random) -> None:
        shoulder, elbow = _around_zero(0.1, rng), _around_zero(0.1, rng)
        _observe((shoulder, elbow, _around_zero(0.1, rng), _around_zero(0.1, rng)), state)

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        seconds, torque = 0.2, action - 1.0
        now = math.atan2(state[1], state[0]), math.atan2(state[3], state[2]), state[4], state[5]
        first = _rates(now, torque)
        second = _rates(_moved(now, first, seconds / 2), torque)
        third = _rates(_moved(now, second, seconds / 2), torque)
        fourth = _rates(_moved(now, third, seconds), torque)
        blend = _moved(_moved(_moved(first, second, 2.0), third, 2.0), fourth, 1.0)
        _observe(_moved(now, blend, seconds / 6), state)
        above = self.won(state)
        return (0.0 if above else -1.0), above, False

    def won(self, state: np.ndarray) -> bool:
        return -state[0] - (state[0] * state[2] - state[1] * state[3]) > 1.0


@inline
def _rates(joints: Joints, torque: float) -> Joints:
    shoulder, elbow, shoulder_spin, elbow_spin = joints
    sine, cosine = math.sin(elbow), math.cos(elbow)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    on_elbow = 0.5 * GRAVITY * math.sin(shoulder + elbow)
    swirl = elbow_spin * (0.5 * elbow_spin + shoulder_spin) * sine
    on_shoulder = 1.5 * GRAVITY * math.sin(shoulder) + on_elbow - swirl
    net = torque + coupling / inertia * on_shoulder - 0.5 * shoulder_spin**2 * sine - on_elbow
    elbow_gain = net / (1.25 - coupling * coupling / inertia)
    return shoulder_spin, elbow_spin, -(coupling * elbow_gain + on_shoulder) / inertia, elbow_gain


@inline
def _moved(joints: Joints, rates: Joints, seconds: float) -> Joints:
    return (
        joints[0] + seconds * rates[0],
        joints[1] + seconds * rates[1],
        joints[2] + seconds * rates[2],
        joints[3] + seconds * rates[3],
    )


@inline
def _observe(joints: Joints, state: np.ndarray) -> None:
    state[0], state[1] = math.cos(joints[0]), math.sin(joints[0])
    state[2], state[3] = math.cos(joints[1]), math.sin(joints[1])
    state[4] = _clamp(joints[2], -TOP_SPINS[0], TOP_SPINS[0])
    state[5] = _clamp(joints[3], -TOP_SPINS[1], TOP_SPINS[1])
