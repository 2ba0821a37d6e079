"""Gymnasium environments, as models where that is safe and as simulators otherwise."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self, Unpack

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from bellmark.base.errors import ModelError
from bellmark.model.build import build_mdp, group_rows
from bellmark.model.grid import Grid
from bellmark.model.labels import Labels, hashable
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings, with_defaults
from bellmark.model.simulator import Simulator
from bellmark.sources.gym_layers import (
    layers_of,
    own_time_limit,
    parts_of,
    private_copy,
    share_generator,
)

MAX_ACTIONS = 1_000_000

# Wrappers that change nothing an agent sees, but for the time limit, which is kept separately.
_HARMLESS_WRAPPERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
_NORMALIZERS = (wrappers.NormalizeObservation, wrappers.NormalizeReward)


def from_gymnasium(
    env_or_id: gym.Env | str, *, options: dict[str, Any] | None = None, **settings: Unpack[Settings]
) -> MDP | Simulator:
    """An `MDP` where the environment's table is known to be the whole truth, else a `Simulator`.

    With an id, `options` go to `gymnasium.make`. The time limit becomes `max_steps`, unless a
    horizon takes its place.
    """
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise ModelError(
            f"Unknown setting {min(unknown)!r}. The environment's own go in options={{...}}."
        )
    env = _make(env_or_id, options or {})
    *wrapping, core = layers_of(env)
    for wrapper in wrapping:
        if isinstance(wrapper, _NORMALIZERS) and wrapper.update_running_mean:
            raise ModelError(
                f"{type(wrapper).__name__} changes its scale as it goes, so what one run learned "
                "would not hold in another. Leave it out, since the learners scale for "
                "themselves, or set its update_running_mean to False."
            )
    if settings.get("horizon") is None:
        settings = with_defaults(settings, {"max_steps": own_time_limit(env)})
    harmless = all(type(wrapper) in _HARMLESS_WRAPPERS for wrapper in wrapping)
    if harmless and _follows_its_table(core):
        return _from_table(core, settings)
    return GymSimulator.of(core if harmless else env, Objective.of(settings)).replace(**settings)


def _make(env_or_id: Any, options: dict[str, Any]) -> gym.Env:
    if isinstance(env_or_id, gym.Env) and not options:
        return env_or_id
    if not isinstance(env_or_id, str):
        raise ModelError("Give one Gymnasium environment, or its id with any options.")
    try:
        return gym.make(env_or_id, **options)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ModelError(f"Gymnasium cannot make {env_or_id!r}: {error}") from error
    except Exception as error:  # an environment refuses a bad option in any way it likes
        if not options:
            raise
        raise ModelError(f"Gymnasium cannot make {env_or_id} with {options}: {error!r}.") from error


def _follows_its_table(core: Any) -> bool:
    """Only the `step` and `reset` of these three are known to draw from `P` and nothing else."""
    return not getattr(core, "fickle_passenger", False) and any(
        getattr(core.step, "__func__", None) is known.step
        and getattr(core.reset, "__func__", None) is known.reset
        for known in (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)
    )


def _from_table(core: Any, settings: Settings) -> MDP:
    rows = [
        (state, action, *outcome)
        for state, by_action in core.P.items()
        for action, outcomes in by_action.items()
        for outcome in outcomes
    ]
    state, action, probability, target, reward, ends = map(np.array, zip(*rows, strict=True))
    start = np.asarray(core.initial_state_distrib, np.float64)
    # A state where episodes only ever end is terminal, whatever its own rows say.
    reached, going_on = start > 0, (probability > 0) & ~ends
    while not reached[arrivals := target[going_on & reached[state]]].all():
        reached[arrivals] = True
    terminal = np.isin(state, target[ends & (probability > 0)]) & ~reached[state]
    choices, raw, _ = group_rows(
        Labels(range(len(start))),
        Labels(range(core.action_space.n)),
        state=state,
        action=action,
        next_state=target,
        probability=np.where(terminal, 0.0, probability),
        reward=reward,
        terminated=ends,
    )
    mdp = build_mdp(choices, raw, settings, grid=_grid(core))
    return mdp.starting(start) if settings.get("start") is None else mdp


def _grid(core: Any) -> Grid | None:
    if isinstance(core, FrozenLakeEnv):
        shape, directions = (core.nrow, core.ncol), ("west", "south", "east", "north")
    elif isinstance(core, CliffWalkingEnv):
        shape, directions = core.shape, ("north", "east", "south", "west")
    else:
        return None
    return Grid(np.arange(np.prod(shape), dtype=np.int32).reshape(shape), directions)


class _Driver:
    """Steps an environment, which holds its own state, through a simulator's two functions."""

    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self.label: Callable[[Any], Any] = hashable
        self.seeded_by: np.random.Generator | None = None
        self.convert = None if isinstance(env.action_space, spaces.Discrete) else np.array

    def reset(self, rng: np.random.Generator) -> Any:
        if rng is not self.seeded_by:
            # The seed serves environments with a generator of their own; the rest share `rng`,
            # so that its state is all that a run must save between episodes.
            try:
                first: Any = self.env.reset(
                    seed=int(rng.bit_generator.seed_seq.generate_state(1)[0])
                )
            except gym.error.DependencyNotInstalled as error:
                raise ModelError(f"The environment cannot start: {error}") from error
            if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
                raise ModelError(
                    f"The environment's reset gave {first!r}. It must give (observation, info)."
                )
            share_generator(self.env, rng)
            self.seeded_by, self.label = rng, _labeller(self.env.observation_space, first[0])
        observation = self.env.reset()[0]
        try:
            return self.label(observation)
        except TypeError:
            return hashable(observation)

    def step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
        if self.convert:
            action = self.convert(action)
        result = self.env.step(action)
        try:
            observation, reward, terminated, truncated, _ = result
        except (TypeError, ValueError):
            raise ModelError(
                f"The environment's step gave {result!r}. It must give "
                "(observation, reward, terminated, truncated, info)."
            ) from None
        try:
            return self.label(observation), reward, terminated, truncated
        except TypeError:
            return hashable(observation), reward, terminated, truncated


def _labeller(space: gym.Space, example: Any) -> Callable[[Any], Any]:
    """The quickest function that makes a label of an observation, or raises `TypeError`.

    Wrappers often change the observations and not their space, so it goes by an `example` too.
    """
    if isinstance(example, Integral) or isinstance(space, spaces.Discrete):
        return operator.index
    if isinstance(space, spaces.Tuple) and isinstance(example, tuple):
        return tuple if all(isinstance(part, Integral) for part in example) else hashable
    arrays = isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary)
    listed = arrays and isinstance(example, list | tuple)
    return _flat_tuple if listed or isinstance(example, np.ndarray) else hashable


def _flat_tuple(observation: Any) -> tuple[Any, ...]:
    return tuple(np.asarray(observation).ravel().tolist())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GymSimulator(Simulator):
    """A Gymnasium environment. Its `step` goes on from the last state, whichever is passed."""

    env: gym.Env
    hidden_state = True

    @classmethod
    def of(cls, env: gym.Env, objective: Objective) -> Self:
        driver = _Driver(env)
        return cls(
            env=env,
            reset=driver.reset,
            step=driver.step,
            available=_actions(env.action_space),
            objective=objective,
            name=env.spec.id if env.spec else type(env.unwrapped).__name__,
        )

    @cached_property
    def continuous(self) -> bool:
        env, reals = self.env, _has_reals(self.env.observation_space)
        if (
            reals
            and isinstance(env, gym.Wrapper)
            and env.observation_space is env.unwrapped.observation_space
        ):
            # A wrapper may have put the numbers in bins, and left the space as it was.
            return _holds_floats(self.fork().reset(np.random.default_rng(0)))
        return reals

    def fork(self) -> Self:
        try:
            driver = _Driver(private_copy(self.env, self.longest_episode))
        except TypeError as error:
            raise ModelError(
                f"Each run needs its own copy of {self.name}, which cannot be copied: {error}. "
                "Wrap it with from_simulator instead."
            ) from error
        return dataclasses.replace(self, env=driver.env, reset=driver.reset, step=driver.step)

    def _starting_from(self, start: Any) -> Self:
        raise ModelError(f"{self.name} chooses where it starts. Leave out start.")


def _has_reals(space: gym.Space) -> bool:
    boxes = (part for part in parts_of(space) if isinstance(part, spaces.Box))
    return any(np.issubdtype(box.dtype, np.floating) for box in boxes)


def _holds_floats(label: Any) -> bool:
    return any(map(_holds_floats, label)) if isinstance(label, tuple) else isinstance(label, float)


def _actions(space: gym.Space) -> tuple[Any, ...]:
    if isinstance(space, spaces.Discrete):
        parts = [range(space.start, space.start + space.n)]
    elif isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        parts = list(map(range, space.start, space.start + space.nvec))
    elif isinstance(space, spaces.MultiBinary) and len(space.shape) == 1:
        parts = [range(2)] * space.shape[0]
    else:
        raise ModelError(
            f"The actions are {space}, but Bellmark needs discrete ones, in one dimension. "
            "For a Box, wrap the environment in gymnasium.wrappers.DiscretizeAction."
        )
    if math.prod(map(len, parts)) > MAX_ACTIONS:
        raise ModelError(f"{space} has over {MAX_ACTIONS:,} actions. Offer fewer.")
    return tuple(parts[0] if isinstance(space, spaces.Discrete) else itertools.product(*parts))
