"""Simulators in files. They are code, so a file holds how to make them again."""

import dataclasses
from pkgutil import resolve_name
from types import MethodType
from typing import Any

import numpy as np

from bellmark.model.objective import Objective
from bellmark.model.simulator import Simulator
from bellmark.storage.schema import fields_of, tag_of

_CONTROL = ("cart_pole", "mountain_car", "acrobot")
# These environments import nothing further and open no file, whatever their options.
_GYM_PACKAGES = ("gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")


def recipe_for(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The tag and fields that make `value` again, if it is a stock simulator or a part of one."""
    if isinstance(value, MethodType) and tag_of(type(value.__self__)) == "Maze":
        return ("MazeVector", {"maze": value.__self__}) if value.__name__ == "vector" else None
    if not isinstance(value, Simulator):
        return None
    kept, engine = fields_of(value, "ControlProblem"), getattr(value, "engine", None)
    functions = value.reset, value.step
    if engine and all(getattr(each, "__self__", None) is engine for each in functions):
        home = type(engine.dynamics).__module__
        if home.startswith("bellmark.problems.ghost_maze"):
            return "GhostMaze", fields_of(value, "GhostMaze")
        if home.startswith("bellmark.problems.") and value.name in _CONTROL:
            return "ControlProblem", kept
    if (options := _gym_options(value)) is not None:
        return "GymSimulator", {"options": options, **kept}
    return None


def _gym_options(simulator: Simulator) -> dict[str, Any] | None:
    """None unless making the environment again would give one with the same attributes."""
    env: Any = getattr(simulator, "env", None)
    if getattr(env, "spec", None) is None or env is not env.unwrapped:
        return None
    options = {name: each for name, each in env.spec.kwargs.items() if name != "render_mode"}
    try:
        fresh = _gym_env(simulator.name, options)
    except ValueError:
        return None
    own, made = vars(env), vars(fresh)
    plain = (name for name, x in made.items() if isinstance(x, int | float | dict | np.ndarray))
    same = all(np.array_equal(made[name], own.get(name)) for name in plain)
    patched = "step" in own or "reset" in own
    return options if same and type(env) is type(fresh) and not patched else None


def _gym_env(name: str, options: dict[str, Any]) -> Any:
    import gymnasium

    entry = getattr(gymnasium.registry.get(name), "entry_point", None)
    if (
        not isinstance(entry, str)
        or not entry.startswith(_GYM_PACKAGES)
        or "render_mode" in options
    ):
        raise ValueError(f"{name} is not one of Gymnasium's own environments")
    return gymnasium.make(name, **options).unwrapped


def gym_simulator(options: dict[str, Any], name: str, objective: Objective, **kept: Any) -> Any:
    simulator = resolve_name("bellmark.sources.gym:GymSimulator")
    return dataclasses.replace(simulator.of(_gym_env(name, options), objective), **kept)


def control_problem(name: str, **kept: Any) -> Simulator:
    if name not in _CONTROL:
        raise ValueError(f"{name} is not a built-in simulator")
    return dataclasses.replace(resolve_name(f"bellmark.problems:{name}")(), **kept)


def ghost_maze(maze: Any, **kept: Any) -> Simulator:
    make = resolve_name("bellmark.problems:ghost_maze")
    return dataclasses.replace(make(maze.layout, chase=maze.chase), **kept)


def maze_vector(maze: Any) -> Any:
    return maze.vector
