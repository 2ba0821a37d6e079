"""`from_gymnasium`, and the tables of the environments that have one."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from bellmark.base.errors import ModelError, brief
from bellmark.model.build import build_mdp, group_rows
from bellmark.model.grid import Grid
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings, with_defaults
from bellmark.model.simulator import Simulator
from bellmark.model.terms.measures import refuse_measures
from bellmark.sources.gym.driver import SharedEnv, layers_of, only_keeps_books
from bellmark.sources.gym.masks import is_taxi
from bellmark.sources.gym.simulator import GymSimulator
from bellmark.states.labels import Labels

_NORMALIZERS = (wrappers.NormalizeObservation, wrappers.NormalizeReward)


def from_gymnasium(
    env_or_id: gym.Env | str | Callable[..., gym.Env],
    *,
    options: dict[str, Any] | None = None,
    **settings: Unpack[Settings],
) -> MDP | Simulator:
    """An `MDP` where the environment's table is known to be the whole truth, else a `Simulator`.

    `env_or_id` is an environment, its id, or a function that makes one. `options` go to
    `gymnasium.make` or to that function. The time limit becomes `max_steps`, unless a horizon
    takes its place.

    >>> lake = bm.from_gymnasium("FrozenLake-v1", options={"map_name": "8x8"}, discount=0.99)
    >>> round(bm.solve(lake).start_value, 4)
    0.4146
    """
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise ModelError(
            f"Unknown setting {min(unknown)!r}. The environment's own go in options={{...}}."
        )
    refuse_measures(settings)
    environment = _environment(env_or_id, options or {})
    *wrapping, core = layers_of(environment.given)
    for wrapper in wrapping:
        if isinstance(wrapper, _NORMALIZERS) and wrapper.update_running_mean:
            raise ModelError(
                f"{type(wrapper).__name__} changes its scale as it goes, so what one run learned "
                "would not hold in another. Leave it out, since the learners scale for "
                "themselves, or set its update_running_mean to False."
            )
    limit = None if settings.get("horizon") else environment.time_limit
    given: Any = {name: value for name, value in settings.items() if value is not None}
    harmless = (
        only_keeps_books(x) or type(x) is wrappers.RecordEpisodeStatistics for x in wrapping
    )
    if all(harmless) and _follows_its_table(core):
        return _from_table(core, with_defaults(given, {"max_steps": limit}))
    return GymSimulator.of(environment, Objective.of(settings), max_steps=limit).replace(**given)


def _environment(given: Any, options: dict[str, Any]) -> SharedEnv:
    if isinstance(given, str):
        return SharedEnv(_registered(given, options))
    make = partial(given, **options) if callable(given) and not isinstance(given, gym.Env) else None
    env = make() if make else given
    if not isinstance(env, gym.Env) or (options and not make):
        raise ModelError(
            "Give one Gymnasium environment, or else its id or a function that makes one, with "
            f"any options. This is {brief(env)}."
        )
    return SharedEnv(env, make)


def _registered(name: str, options: dict[str, Any]) -> gym.Env:
    try:
        return gym.make(name, **options)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise ModelError(f"Gymnasium cannot make {name!r}: {error}") from error
    except Exception as error:  # an environment refuses a bad option in any way it likes
        if not options:
            raise
        raise ModelError(f"Gymnasium cannot make {name} with {options}: {error!r}.") from error


def _follows_its_table(core: Any) -> bool:
    """Only the `step` and `reset` of these three are known to draw from `P` and nothing else."""
    own_masks = hasattr(core, "action_masks") or (isinstance(core, TaxiEnv) and not is_taxi(core))
    return not (own_masks or getattr(core, "fickle_passenger", False)) and any(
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
