"""Simulators in files. They are code, so a file holds how to make them again."""

import dataclasses
from pkgutil import resolve_name
from typing import Any

from bellmark.model.simulator import Simulator
from bellmark.storage.schema import fields_of

_CONTROL = ("cart_pole", "mountain_car", "acrobot")


def recipe_for(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The tag and fields that make `value` again, if it is a stock simulator."""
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
    if (options := getattr(value, "stock_options", lambda: None)()) is not None:
        return "GymSimulator", {"options": options, **kept}
    return None


def control_problem(name: str, **kept: Any) -> Simulator:
    if name not in _CONTROL:
        raise ValueError(f"{name} is not a built-in simulator")
    return dataclasses.replace(resolve_name(f"bellmark.problems:{name}")(), **kept)


def ghost_maze(maze: Any, **kept: Any) -> Simulator:
    make = resolve_name("bellmark.problems:ghost_maze")
    return dataclasses.replace(make(maze.layout, chase=maze.chase), **kept)
