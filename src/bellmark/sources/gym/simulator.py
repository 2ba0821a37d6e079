"""A Gymnasium environment as a `Simulator`."""

import dataclasses
import importlib.util
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, Unpack

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.objective import Objective, Settings
from bellmark.model.simulator import Simulator
from bellmark.sources.gym.driver import STOCK_PACKAGES, Driver, SharedEnv
from bellmark.sources.gym.spaces import actions_of, parts_of
from bellmark.states.layout import Layout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GymSimulator(Simulator):
    """Its `step` goes on from the last state, whichever is passed."""

    driver: Driver
    capped: bool = False
    """Whether the user gave a limit or a horizon, which counts steps outside all the wrappers."""
    hidden_state = True

    @classmethod
    def of(cls, environment: SharedEnv, objective: Objective, **more: Any) -> Self:
        env, driver = environment.env, Driver(environment)
        return cls(
            driver=driver,
            reset=driver.reset,
            step=driver.step,
            available=actions_of(env.action_space),
            objective=objective,
            name=env.spec.id if env.spec else type(env.unwrapped).__name__,
            **more,
        )

    @property
    def env(self) -> gym.Env:
        return self.driver.env

    @property
    def own_limit(self) -> bool:
        limit = self.driver.environment.time_limit
        return bool(limit) and self.max_steps == limit and not self.capped

    @property
    def forkable(self) -> bool:
        return self.driver.environment.has_spares()

    def replace(self, **changes: Unpack[Settings]) -> Self:
        capped = self.capped or bool(changes.get("max_steps") or changes.get("horizon"))
        new = dataclasses.replace(super().replace(**changes), capped=capped)
        if self.objective.horizon and not (new.objective.horizon or new.max_steps):
            limit = self.driver.environment.time_limit  # it had given way to the horizon
            new = dataclasses.replace(new, capped=False, max_steps=limit)
        return new.fork()

    def fork(self, spare: bool = False) -> Self:
        environment = self.driver.environment
        # The environment's own limit stays while it applies, since a wrapper may react to it.
        driver = Driver(environment.spare() if spare else environment, untimed=not self.own_limit)
        return dataclasses.replace(self, driver=driver, reset=driver.reset, step=driver.step)

    def mask(self) -> np.ndarray | None:
        return self.driver.mask()

    def has_drawn(self) -> bool:
        last = self.driver.environment.driver
        return not isinstance(last, Driver) or last.has_drawn()

    def first_state(self) -> Any:
        """One that was seen, since a new episode would disturb the run that is under way."""
        if self.driver.environment.example is None:
            self.fork().reset(np.random.default_rng(0))
        return self.driver.environment.example

    @cached_property
    def continuous(self) -> bool:
        space = self.env.observation_space
        boxes = (part for part in parts_of(space) if isinstance(part, spaces.Box))
        reals = any(np.issubdtype(box.dtype, np.floating) for box in boxes)
        if reals and self.env is not self.env.unwrapped:
            # A wrapper may have put the numbers in bins, and left the space as it was.
            stale = space is self.env.unwrapped.observation_space
            return not stale or _holds_floats(self.first_state())
        return reals

    def own_layout(self) -> Layout:
        """An array's label is flat."""
        flat, shape = super().own_layout(), self.env.observation_space.shape
        fits = flat.is_flat and flat.size == math.prod(shape or ())
        return Layout("array", shape=shape) if shape and fits else flat

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        space = self.env.observation_space
        return (space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) else None

    def levels(self) -> tuple[np.ndarray, np.ndarray] | None:
        space = self.env.observation_space
        if isinstance(space, spaces.MultiDiscrete):
            return space.start.ravel().astype(np.int64), space.nvec.ravel().astype(np.int64)
        parts = space.spaces if isinstance(space, spaces.Tuple) else [space]
        whole = [(part.start, part.n) for part in parts if isinstance(part, spaces.Discrete)]
        first, count = np.array(whole, np.int64).reshape(-1, 2).T
        return (first, count) if len(whole) == len(parts) else None

    def stock_options(self) -> dict[str, Any] | None:
        """The options with which `gymnasium.make` gives one that is the same, if there are any."""
        env, driver = self.env, self.driver
        if env.spec is None or env is not env.unwrapped or self.step != driver.step:
            return None
        options = {name: each for name, each in env.spec.kwargs.items() if name != "render_mode"}
        try:
            module, kind = _entry_point(self.name, options).split(":")
            # The module is run afresh, since its own constants and classes may have been edited.
            spec: Any = importlib.util.find_spec(module)
            spec.loader.exec_module(pristine := importlib.util.module_from_spec(spec))
            fresh = SharedEnv(getattr(pristine, kind)(**options))
        except (ValueError, TypeError):
            return None
        same = (
            type(env).__module__ == module and actions_of(fresh.env.action_space) == self.available
        )
        return options if same and driver.environment.matches(fresh) else None

    def _starting_from(self, start: Any) -> Self:
        raise ModelError(
            f"{self.name} chooses where it starts.", Remedy("Leave out {start}.", start=...)
        )


def stock_simulator(name: str, options: dict[str, Any], **kept: Any) -> GymSimulator:
    _entry_point(name, options)
    return GymSimulator.of(SharedEnv(gym.make(name, **options)), **kept)


def _entry_point(name: str, options: dict[str, Any]) -> str:
    entry = getattr(gym.registry.get(name), "entry_point", None)
    if not str(entry).startswith(STOCK_PACKAGES) or "render_mode" in options:
        raise ValueError(f"{name} is not one of Gymnasium's own environments")
    return str(entry)


def _holds_floats(label: Any) -> bool:
    return any(map(_holds_floats, label)) if isinstance(label, tuple) else isinstance(label, float)
