"""The only types that a saved file may name. A tag is for ever; the place beside it may move."""

import dataclasses
import functools
import importlib
import inspect
from typing import Any

_PLACES = {
    "model.bins": "BinnedLabels",
    "model.choices": "Choices",
    "model.grid": "Grid",
    "model.labels": "Labels",
    "model.mdp": "Transitions",
    "model.objective": "Objective",
    "model.policy": "Policy TablePolicy",
    "planning.explain": "Sweep",
    "learning.running.curve": "Curve",
    "learning.estimates": "TableEstimates",
    "learning.explain": "Trace Update",
    "learning.learner": "Job Totals",
    "learning.linear.estimates": "FunctionEstimates GreedyPolicy SetEstimates",
    "learning.neural.encoding": "ListedEncoding NumericEncoding",
    "learning.neural.estimates": "NetworkEstimates NetworkPolicy",
    "learning.neural.network": "Numbers Shape",
    "offline.improve": "Changes",
    "problems.ghost_maze_features": "MazeFeatures",
    "problems.ghost_maze_rules": "Maze",
    "studies.evaluate": "Rollouts",
    "studies.study": "Failure",
}
_MODULES = {tag: module for module, tags in _PLACES.items() for tag in tags.split()}
_PUBLIC = {"": "bellmark", "features.": "bellmark.features"}
"""The dataclasses in these lists of public names go by those names, after this prefix."""


def type_of(tag: str) -> Any:
    """The type with this tag, or None."""
    if tag in _MODULES:
        return getattr(importlib.import_module(f"bellmark.{_MODULES[tag]}"), tag)
    for prefix, module in _PUBLIC.items():
        name = tag.removeprefix(prefix)
        if tag.startswith(prefix) and name in (package := importlib.import_module(module)).__all__:
            return found if dataclasses.is_dataclass(found := getattr(package, name)) else None
    return None


@functools.cache
def tag_of(kind: Any) -> str | None:
    if not kind.__module__.startswith("bellmark."):
        return None
    tags = (prefix + kind.__qualname__ for prefix in _PUBLIC)
    return next((tag for tag in tags if type_of(tag) is kind), None)


@functools.cache
def field_names(kind: Any) -> tuple[str, ...]:
    """What is stored of a type: the arguments that make it, read from attributes of those names."""
    return tuple(inspect.signature(kind).parameters)
