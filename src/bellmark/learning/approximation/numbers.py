"""States as features and networks read them, and the policy that goes by their scores."""

import contextlib
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.actions import Actions, actions_in
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import Policy
from bellmark.states.labels import Labels
from bellmark.states.layout import Layout, Misfit, field_names
from bellmark.states.space import StateSpace

LARGEST = 1e30
_CONTAINERS: dict[str, Any] = {"value": object, "tuple": tuple | list, "dict": Mapping}


def numbers_in(states: Any, space: StateSpace | None, count: int | None = None) -> np.ndarray:
    """A row of `count` numbers for each state. Any other part must be the same in all states.

    With no `space`, the states themselves say how they are laid out.
    """
    space = space or StateSpace.of(states[:1])
    lone, readable = type(states) is tuple and len(states) == 1, True
    if count == len(space.parts):  # all are numbers or flags, so they need no codes
        with contextlib.suppress(Misfit, struct.error):
            matrix = _packed(states[0], space) if lone else _stacked(states, space)
            if np.vdot(matrix, matrix) < LARGEST**2:
                return matrix
    matrix = space.row(states[0])[None] if lone else space.encode(states)
    if not space.is_numeric:
        numeric = space.are_numbers
        matrix, readable = matrix[:, numeric], not matrix[:, ~numeric].any()
    sized = matrix.shape[1] == (count or matrix.shape[1]) > 0
    if readable and sized and np.vdot(matrix, matrix) < LARGEST**2:
        return matrix
    if len(matrix) > 1:  # find the one at fault
        return np.vstack([numbers_in((state,), space, count) for state in space.each(states)])
    raise ModelError(
        f"A state must be {count or 'one or more'} finite numbers here, not "
        f"{brief(space.each(states)[0])}.",
        Remedy("For others, use a table, or give {features} a function.", features=...),
    )


def _packed(state: Any, space: StateSpace) -> np.ndarray:
    """A simulator's every step comes this way."""
    if type(state) is np.ndarray:
        return _stacked(state[None], space)
    size = len(space.parts)
    values = state if space.layout.is_flat and type(state) is tuple else space.values_in(state)
    if space.parts[0].kind == "category":  # flags are slow to turn into floats one by one
        with contextlib.suppress(TypeError, ValueError):
            return np.frombuffer(bytearray(values), np.uint8).reshape(1, size).astype(np.float64)
    return np.frombuffer(struct.pack(f"{size}d", *values))[None]


def _stacked(states: Any, space: StateSpace) -> np.ndarray:
    if type(states) is not np.ndarray or states.dtype.kind not in "biuf":
        raise Misfit
    shape, size = states.shape[1:], len(space.parts)
    if shape != space.shape and not (space.layout.is_flat and math.prod(shape) == size):
        raise Misfit
    return states.reshape(len(states), size).astype(np.float64)


def laid_out(state: Any, layout: Layout) -> Any:
    """`state` for a user's function, in the container that the function expects.

    Raises `Misfit` if it lacks the parts.
    """
    if layout.form == "array":
        return layout.numbers(state).reshape(layout.shape)
    alike = layout.form != "tuple" or field_names(state) == layout.keys
    if alike and isinstance(state, _CONTAINERS[layout.form]):
        return state
    return layout.build(iter(layout.parts(state)))


def offered_in(available: Actions | Choices, state: Any) -> tuple[Any, ...]:
    """With `Choices`, a state that is like those listed, but not among them, has every action."""
    if not isinstance(available, Choices):
        return _unmasked(actions_in(available, state), state)
    if state not in available.states and available.states.could_hold(state):
        return tuple(available.actions)
    return available.available(state)


def _unmasked(actions: tuple[Any, ...], state: Any) -> tuple[Any, ...]:
    """An observation may hold its own mask. No score was learned for what that forbids."""
    is_pairs = type(state) is tuple and all(type(x) is tuple and len(x) == 2 for x in state)
    parts = state.items() if isinstance(state, Mapping) else state if is_pairs else ()
    for name, flags in parts:
        is_mask = isinstance(name, str) and name == "action_mask"
        if is_mask and len(flags) == len(actions) and all(type(x) is int for x in actions):
            return tuple(compress(actions, flags))
    return actions


def _allowed_in(
    available: Actions | Choices, actions: Labels, states: Any, space: StateSpace | None
) -> np.ndarray:
    """For each of many `states`, a flag for each of `actions`."""
    if isinstance(available, Choices):
        listed = np.zeros((len(available.states) + 1, len(actions)), np.bool_)
        listed[available.pair_state, available.pair_action] = listed[-1] = True
        return listed[available.states.positions(states)]
    varies = callable(available) or bool(space and "action_mask" in space.layout.keys)
    allowed = np.full((len(states), len(actions)), not varies)
    if varies:
        flags: dict[Sequence[Any], list[bool]] = {}
        for row, state in enumerate(space.each(states) if space else states):
            if (offered := offered_in(available, state)) not in flags:
                flags[offered] = list(map(set(offered).__contains__, actions))
            allowed[row] = flags[offered]
    return allowed


class ScoringPolicy(Policy, ABC):
    """Takes the available action that scores highest. Subclasses give `preferences` too."""

    @abstractmethod
    def offers(self) -> tuple[Actions | Choices, Labels | None, StateSpace | None]:
        """What says which actions a state has; and those that `scores` rates, on which states."""

    @property
    def state_names(self) -> tuple[str, ...]:
        return getattr(self.offers()[2], "names", ())

    def scores(self, states: Any, allowed: np.ndarray, stage: int) -> np.ndarray:
        """`preferences` for many `states`, at least where `allowed`."""
        raise NotImplementedError

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        scores = self.preferences(state, stage)
        return {max(scores, key=scores.__getitem__): 1.0} if scores else {}

    def actions_at(self, states: Any, stage: int) -> list[Any]:
        available, actions, space = self.offers()
        if actions is not None and len(states):
            allowed = _allowed_in(available, actions, states, space)
            if allowed.any(axis=1).all():  # a terminal state need not be numbers
                scores = self.scores(states, allowed, stage)
                return actions.take(np.where(allowed, scores, -np.inf).argmax(axis=1))
        return super().actions_at(space.each(states) if space else states, stage)

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        if not (actions or callable(available := self.offers()[0])):
            actions = available.actions if isinstance(available, Choices) else Labels(available)
        return super().allowed_by(mask, actions)
