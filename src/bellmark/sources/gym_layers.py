"""An environment with its wrappers, and a copy of them for one run to use alone."""

import contextlib
import copy
import sys
from types import CellType, CodeType, FunctionType

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

_SPACES = ("action_space", "observation_space")


def layers_of(env: gym.Env) -> list[gym.Env]:
    """The wrappers, outermost first, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def own_time_limit(env: gym.Env) -> int | None:
    return min((timer._max_episode_steps for timer in _timers(env)), default=None)


def _timers(env: gym.Env) -> list[wrappers.TimeLimit]:
    return [layer for layer in layers_of(env) if isinstance(layer, wrappers.TimeLimit)]


def share_generator(env: gym.Env, rng: np.random.Generator) -> None:
    """Make `env` draw from `rng`, in `action_space.sample()` and the like too."""
    env.np_random = rng
    for layer in layers_of(env):
        for name in _SPACES:
            for space in parts_of(getattr(layer, name, None)):
                space._np_random = rng


def parts_of(space: gym.Space | None) -> list[gym.Space]:
    """The plain spaces inside `space`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.values() if isinstance(space, spaces.Dict) else space
        return [part for each in inner for part in parts_of(each)]
    return [] if space is None else [space]


def private_copy(env: gym.Env, time_limit: int | None) -> gym.Env:
    """A copy of `env`, for a caller that cuts episodes at `time_limit`."""
    twin = copy.deepcopy(env)
    twins = dict(zip(map(id, layers_of(env)), layers_of(twin), strict=True))
    for layer in twins.values():
        # Spaces hold a generator, and `deepcopy` shares those that belong to a class.
        of_class = {name: getattr(type(layer), name, None) for name in _SPACES}
        for name, space in of_class.items():
            if isinstance(space, gym.Space):
                vars(layer).setdefault(name, copy.deepcopy(space))
        functions = [item for item in vars(layer).items() if isinstance(item[1], FunctionType)]
        vars(layer).update((name, _redirected(function, twins)) for name, function in functions)
    # The environment's own limit stays while it applies, since an outer wrapper may react to it.
    if time_limit != own_time_limit(env):
        for timer in _timers(twin):
            timer._max_episode_steps = sys.maxsize
    return twin


def _redirected(function: FunctionType, twins: dict[int, gym.Env]) -> FunctionType:
    """`function`, reading the copies of any layers that it names.

    `deepcopy` shares functions, so `lambda reward: env.unwrapped.s` would go on reading the
    original, which never moves.
    """

    def cell_for(cell: CellType) -> CellType:
        with contextlib.suppress(KeyError, ValueError):  # it holds no layer, or nothing yet
            return CellType(twins[id(cell.cell_contents)])
        return cell

    outer = function.__globals__
    named = {name: twins[id(value)] for name, value in list(outer.items()) if id(value) in twins}
    redirected = FunctionType(
        function.__code__,
        outer | named if named.keys() & _names_in(function.__code__) else outer,
        argdefs=tuple(twins.get(id(value), value) for value in function.__defaults__ or ()),
        closure=tuple(map(cell_for, function.__closure__ or ())),
    )
    redirected.__kwdefaults__ = function.__kwdefaults__
    return redirected


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
