"""Gymnasium's spaces as labels: observations, actions and masks."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from bellmark.base.errors import ModelError, brief
from bellmark.model.actions import MAX_ACTIONS
from bellmark.states.labels import hashable


def parts_of(space: Space | None) -> list[Space]:
    """The plain spaces inside `space`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.values() if isinstance(space, spaces.Dict) else space
        return [part for each in inner for part in parts_of(each)]
    return [] if space is None else [space]


def labeller(space: Space, example: Any) -> Callable[[Any], Any]:
    """The quickest function that makes a label of an observation, or raises `TypeError`.

    Wrappers often change the observations and not their space, so it goes by an `example` too.
    """
    if isinstance(example, Integral) or isinstance(space, spaces.Discrete):
        return operator.index
    if isinstance(space, spaces.Tuple) and isinstance(example, tuple):
        return tuple if all(isinstance(part, Integral) for part in example) else hashable
    arrays = isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary)
    listed = arrays and isinstance(example, list | tuple)
    return _flat_tuple if listed or hasattr(example, "__dlpack__") else hashable


def _flat_tuple(observation: Any) -> tuple[Any, ...]:
    return tuple(np.asarray(observation).ravel().tolist())


def actions_of(space: Space) -> tuple[Any, ...]:
    parts = action_parts(space)
    if math.prod(map(len, parts)) > MAX_ACTIONS:
        raise ModelError(f"{space} has over {MAX_ACTIONS:,} actions. Offer fewer.")
    return tuple(parts[0] if isinstance(space, spaces.Discrete) else itertools.product(*parts))


def action_parts(space: Space) -> list[range]:
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return list(map(range, space.start, space.start + space.nvec))
    if isinstance(space, spaces.MultiBinary) and len(space.shape) == 1:
        return [range(2)] * space.shape[0]
    if isinstance(space, spaces.Tuple) and all(isinstance(x, spaces.Discrete) for x in space):
        return [action_parts(part)[0] for part in space]
    raise ModelError(
        f"The actions are {space}, but Bellmark needs discrete ones: a Discrete, a Tuple of them, "
        "or a MultiDiscrete or MultiBinary in one dimension. For a Box, wrap the environment in "
        "gymnasium.wrappers.DiscretizeAction."
    )


def mask_over(sizes: list[int], given: Any) -> np.ndarray:
    """A flag for each action, from one for each value of each of its parts, or for each action."""
    by_part = len(sizes) > 1 and isinstance(given, tuple | list)
    flags = np.hstack(given) if by_part else np.asarray(given).ravel()
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise ModelError(f"The action mask is {brief(given)}. Give 1 where allowed, and else 0.")
    if len(sizes) > 1 and len(flags) == sum(sizes):
        parts = np.split(flags.astype(bool), np.cumsum(sizes[:-1]))
        return functools.reduce(np.logical_and.outer, parts).ravel()
    if len(flags) != math.prod(sizes):
        raise ModelError(
            f"The action mask has {len(flags):,} flags, but there are {math.prod(sizes):,} "
            "actions. Give one for each."
        )
    return flags.astype(bool)
