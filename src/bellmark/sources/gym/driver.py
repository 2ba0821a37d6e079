"""Stepping the environment that the user built, and others like it where several are needed."""

import contextlib
import copy
import inspect
import io
import pickle
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, repeat
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from bellmark.base.errors import ModelError, brief
from bellmark.sources.gym.masks import Masks
from bellmark.sources.gym.spaces import actions_of, labeller, mask_over, parts_of
from bellmark.states.labels import hashable
from bellmark.storage.identity import Identity

STOCK_PACKAGES = ("gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")
"""These draw only from `np_random`, import nothing further and open no file."""
_BOOKKEEPERS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)
_TRIAL_STEPS = 200
_TURNS_BEFORE_A_SPARE = 3
_SPREAD = 0x2360ED051FC65DA44385DF649FCCF645  # PCG's own multiplier takes 64 bits to 128


def layers_of(env: gym.Env) -> list[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def only_keeps_books(wrapper: gym.Wrapper) -> bool:
    """Whether it changes nothing, but for a time limit, which is kept separately."""
    return type(wrapper) in _BOOKKEEPERS and not vars(wrapper).keys() & {"step", "reset"}


def _timers(env: gym.Env) -> list[wrappers.TimeLimit]:
    return [layer for layer in layers_of(env) if isinstance(layer, wrappers.TimeLimit)]


class SharedEnv:
    """One environment, at which drivers take turns. `make` gives another, if the user said how."""

    def __init__(self, env: gym.Env, make: Callable[[], gym.Env] | None = None) -> None:
        self.time_limit = min((timer._max_episode_steps for timer in _timers(env)), default=None)
        self.given, self.make = env, make
        self.env = env.unwrapped if all(map(only_keeps_books, layers_of(env)[:-1])) else env
        self.lock, self.driver = threading.RLock(), object()
        self.example: Any = None
        """A first state, once there has been one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return (_made, (self.make,)) if self.make else (SharedEnv, (self.given,))

    def spare(self) -> "SharedEnv":
        if self.make is None:
            return SharedEnv(copy.deepcopy(self.given))
        spare = _made(self.make)
        if spare.env.unwrapped is self.env.unwrapped:
            raise ModelError("The function gave the same environment twice. Make a new one in it.")
        weakref.finalize(spare, spare.given.close)
        return spare

    def has_spares(self) -> bool:
        with self.lock:
            try:
                spare = self.spare()
            except Exception:  # an environment may refuse to be copied in any way it likes
                return False
            return self.matches(spare) if self.make is None else not self.disturbs(spare)

    def matches(self, other: "SharedEnv") -> bool:
        """Whether `other` reads the same data and takes the same steps, and owes nothing to this.

        This one is stepped in between, so a copy that still reads the original gives itself away.
        """

        with self.lock, _same_global_draws():
            own = Identity({"env": [self.env.step]}, partial(_trial, self)).record()
            try:
                theirs = Identity({"env": [other.env.step]}, partial(_trial, other, self))
            except Exception:
                return False
        return not theirs.differences(own)

    def disturbs(self, other: "SharedEnv") -> bool:
        """Whether `other` repeats its steps, but not once this one is stepped in between."""
        with self.lock, _same_global_draws():
            if (alone := _trial(other)) != _trial(other):
                return False
            try:
                return _trial(other, self) != alone
            except Exception:
                return True


def _made(make: Callable[[], gym.Env]) -> SharedEnv:
    return SharedEnv(make(), make)


def _trial(environment: SharedEnv, other: SharedEnv | None = None) -> str:
    between = _wander(other, 1) if other else repeat(None)
    steps = zip(_wander(environment, 0), between, strict=False)
    return repr([own for own, _ in islice(steps, _TRIAL_STEPS)])


def _wander(environment: SharedEnv, seed: int) -> Iterator[Any]:
    """What comes of acting at random. An environment that uses global generators repeats too."""
    driver, rng = Driver(environment), np.random.default_rng(seed)
    actions, over = actions_of(environment.env.action_space), True
    while True:
        np.random.seed(draw := int(rng.integers(2**31)))  # noqa: NPY002
        random.seed(draw)
        mask = driver.mask()
        offered = range(len(actions)) if mask is None else np.flatnonzero(mask)
        if over or not len(offered):
            yield driver.reset(rng), driver.mask()
            over = False
        else:
            outcome = driver.step(None, actions[rng.choice(offered)], rng)
            yield outcome
            over = outcome[2] or outcome[3]


@contextlib.contextmanager
def _same_global_draws() -> Iterator[None]:
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])  # noqa: NPY002


class Driver:
    """Steps an environment through a simulator's two functions.

    An episode follows from one draw and its actions. So if another driver has had a turn since
    the last step, this one finds its place again by replaying them.
    """

    def __init__(self, environment: SharedEnv, untimed: bool = False) -> None:
        self.untimed, self.turns = untimed, 0
        self.rng = np.random.Generator(np.random.PCG64(0))
        self.actions: list[Any] = []
        self.draw = 0
        self.state: Any = None
        self.label: Callable[[Any], Any] | None = None
        self._drive(environment)

    def __reduce__(self) -> tuple[Any, ...]:
        return Driver, (self.environment, self.untimed)

    def _drive(self, environment: SharedEnv) -> None:
        self.environment = environment
        self.env = env = environment.env
        layers, space = layers_of(env), env.action_space
        self.lifted = _timers(env) if self.untimed else []
        self.dtype = None if isinstance(space, spaces.Discrete) else space.dtype
        # Seeding takes longer than a short episode, and only other code might need it.
        self.is_stock = type(env.unwrapped).__module__.startswith(STOCK_PACKAGES) and all(
            type(wrapper).__module__.startswith("gymnasium.") for wrapper in layers[:-1]
        )
        self.masks = Masks(layers, self.is_stock)

    def reset(self, rng: np.random.Generator) -> Any:
        self.draw, self.actions = rng.bit_generator.random_raw(), []
        with self.environment.lock:
            self.state = self.environment.example = self._begin()
        return self.state

    def step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
        with self.environment.lock:
            if self.environment.driver is not self:
                self._find_place()
            outcome = self._move(action)
        self.actions.append(action)
        self.state = outcome[0]
        return outcome

    def mask(self) -> np.ndarray | None:
        masks = self.masks
        return None if masks.flags is None else mask_over(masks.sizes, masks.flags)

    def has_drawn(self) -> bool:
        """Whether any generator that the environment holds has moved since it was seeded."""
        fresh = [self._seeded, np.random.PCG64(self.draw >> 33).state]
        held: list[Any] = []

        class GeneratorFinder(pickle.Pickler):
            def reducer_override(self, part: Any) -> Any:
                if isinstance(part, np.random.BitGenerator | random.Random):
                    held.append(getattr(part, "state", None))
                if isinstance(part, type | FunctionType) and part is not tuple:  # it may be local
                    cells = getattr(part, "__closure__", None) or ()
                    return tuple, ([cell.cell_contents for cell in cells],)
                return NotImplemented

        try:
            GeneratorFinder(io.BytesIO()).dump([_own(layer) for layer in layers_of(self.env)])
        except Exception:  # what cannot be searched may hold anything
            return True
        return any(state not in fresh for state in held)

    @property
    def _seeded(self) -> dict[str, Any]:
        start = {"state": self.draw * _SPREAD % 2**128, "inc": 1}
        return {"bit_generator": "PCG64", "state": start, "has_uint32": 0, "uinteger": 0}

    def _begin(self) -> Any:
        env, self.rng.bit_generator.state = self.env, self._seeded
        if self.environment.driver is not self:
            self.environment.driver, env.np_random = self, self.rng
            for layer in layers_of(env):  # for action_space.sample() and the like
                for name in "action_space", "observation_space":
                    for space in parts_of(getattr(layer, name, None)):
                        space._np_random = self.rng
        reset = partial(_reset, env, None if self.is_stock else self.draw >> 33)
        first: Any = self.masks.overhear("reset", reset) if self.masks.overhears else reset()
        if self.label is None:
            self.label = labeller(env.observation_space, first[0])
        return self._observe(*first)

    def _move(self, action: Any) -> tuple[Any, ...]:
        masks = self.masks
        if self.dtype is not None:
            action = np.array(action, self.dtype)
        indirect = masks.overhears or self.lifted
        result = self._step_indirectly(action) if indirect else self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise ModelError(
                f"The environment's step gave {brief(result)}. It must give "
                "(observation, reward, terminated, truncated, info)."
            ) from None
        if isinstance(reward, np.ndarray) and reward.size == 1:
            reward = reward.item()
        plain = type(observation) is int and type(info) is dict and "action_mask" not in info
        if masks.in_use or not plain:  # a whole number is its own label
            observation = self._observe(observation, info, terminated)
        return observation, reward, terminated, truncated

    def _step_indirectly(self, action: Any) -> Any:
        masks = self.masks
        step = partial(_untimed_step, self.env, self.lifted) if self.lifted else self.env.step
        if masks.overhears and (masks.flags is not None or masks.core_flags is not None):
            return masks.overhear("step", partial(step, action), action)
        return step(action)

    def _observe(self, observation: Any, info: Any, ended: Any = False) -> Any:
        self.masks.note(observation, info, ended)
        try:
            return self.label(observation)  # type: ignore[misc]
        except TypeError:
            return hashable(observation)

    def _find_place(self) -> None:
        if self.label is None:
            raise ModelError("An environment must be reset before its first step.")
        self.turns += 1
        if self.turns == _TURNS_BEFORE_A_SPARE and self.environment.has_spares():
            self._drive(self.environment.spare())
        state = self._begin()
        for action in self.actions:
            state, _, ended, _ = self._move(action)
            if ended:
                break
        if repr(state) != repr(self.state):
            raise ModelError(
                "Two runs share this environment, and its seed does not repeat an episode, so they "
                "cannot take turns. Give from_gymnasium a function that makes one."
            )


def _own(layer: gym.Env) -> list[Any]:
    return [
        part for name, part in vars(layer).items() if name not in ("env", "spec", "_cached_spec")
    ]


def _reset(env: gym.Env, seed: int | None) -> Any:
    try:
        first: Any = env.reset(seed=seed)
    except gym.error.DependencyNotInstalled as error:
        raise ModelError(f"The environment cannot start: {error}") from error
    except TypeError as error:
        for layer in layers_of(env):
            if not inspect.signature(layer.reset).parameters.keys() - {"options"}:
                raise ModelError(
                    f"The reset of {type(layer).__name__} takes no seed. Define it as "
                    "reset(self, *, seed=None, options=None), giving (observation, info)."
                ) from error
        raise
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise ModelError(
            f"The environment's reset gave {brief(first)}. It must give (observation, info)."
        )
    return first


def _untimed_step(env: gym.Env, timers: list[wrappers.TimeLimit], action: Any) -> Any:
    limits = [timer._max_episode_steps for timer in timers]
    try:
        for timer in timers:
            timer._max_episode_steps = sys.maxsize
        return env.step(action)
    finally:
        for timer, limit in zip(timers, limits, strict=True):
            timer._max_episode_steps = limit
