"""The only types that a saved file may name. A tag is for ever; the place beside it may move."""

import dataclasses
import functools
import importlib
import inspect
from typing import Any

_PLACES = {
    "model.choices": "Choices",
    "model.grid": "Grid",
    "model.labels": "Labels",
    "model.mdp": "Transitions",
    "model.objective": "Objective",
    "model.policy": "Policy TablePolicy",
    "planning.explain": "Sweep",
    "learning.curve": "Curve",
    "learning.estimates": "TableEstimates",
    "learning.explain": "Trace Update",
    "learning.learner": "Job Totals",
    "studies.evaluate": "Rollouts",
    "studies.study": "Failure",
}
_MODULES = {tag: module for module, tags in _PLACES.items() for tag in tags.split()}


@functools.cache
def type_of(tag: str) -> Any:
    """The type with this tag, or None. Public dataclasses go by their public names."""
    if tag in _MODULES:
        return getattr(importlib.import_module(f"bellmark.{_MODULES[tag]}"), tag)
    package = importlib.import_module("bellmark")
    found = getattr(package, tag) if tag in package.__all__ else None
    return found if dataclasses.is_dataclass(found) else None


def tag_of(kind: type) -> str | None:
    own = kind.__module__.startswith("bellmark.") and type_of(kind.__name__) is kind
    return kind.__name__ if own else None


@functools.cache
def field_names(kind: Any) -> tuple[str, ...]:
    """What is stored of a type: the arguments that make it, read from attributes of those names."""
    return tuple(inspect.signature(kind).parameters)
