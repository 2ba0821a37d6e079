"""Simulators in files. They are code, so a file holds how to make them again."""

import dataclasses
from types import MethodType
from typing import Any

import numpy as np

from bellmark.model.dynamics import CompiledSimulator
from bellmark.model.objective import Objective
from bellmark.model.simulator import Simulator
from bellmark.problems import control
from bellmark.problems.ghost_maze_game import GhostMaze, ghost_maze
from bellmark.problems.ghost_maze_rules import Maze

Recipe = tuple[str, dict[str, Any]]
"""A key of `MAKERS`, and the arguments to call it with."""

_CONTROL = {
    "cart_pole": control.cart_pole,
    "mountain_car": control.mountain_car,
    "acrobot": control.acrobot,
}
_KEPT = ("objective", "max_steps", "final_values", "name")
# These environments import nothing further and open no file, whatever their options.
_GYM_PACKAGES = ("gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")


def recipe_for(value: Any) -> Recipe | None:
    """How to make `value` again, if it is a simulator or a part of one that is not a user's."""
    if isinstance(value, MethodType) and value.__func__ is Maze.vector:
        return "MazeVector", {"maze": value.__self__}
    if not isinstance(value, Simulator):
        return None
    kept = {name: getattr(value, name) for name in _KEPT}
    if isinstance(value, CompiledSimulator) and _uses(value, value.engine):
        if type(value) is GhostMaze:
            return "GhostMaze", {"maze": value.maze, **kept}
        if value.name in _CONTROL and type(value.engine.dynamics).__module__ == control.__name__:
            return "ControlProblem", kept
    if (options := _gym_options(value)) is not None:
        return "GymSimulator", {"options": options, **kept}
    return None


def _uses(simulator: Simulator, owner: Any) -> bool:
    functions = simulator.reset, simulator.step
    return all(getattr(each, "__self__", None) is owner for each in functions)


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


def _gym(options: dict[str, Any], name: str, objective: Objective, **kept: Any) -> Simulator:
    from bellmark.sources.gym import GymSimulator

    return dataclasses.replace(GymSimulator.of(_gym_env(name, options), objective), **kept)


def _ghost_maze(maze: Maze, **kept: Any) -> Simulator:
    return dataclasses.replace(ghost_maze(maze.layout, chase=maze.chase), **kept)


MAKERS: dict[str, Any] = {
    "ControlProblem": lambda **kept: dataclasses.replace(_CONTROL[kept["name"]](), **kept),
    "GhostMaze": _ghost_maze,
    "GymSimulator": _gym,
    "MazeVector": lambda maze: MethodType(Maze.vector, maze),
}
