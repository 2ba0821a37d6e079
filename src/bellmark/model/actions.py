"""The actions that a user offers: a list, or a function of the state."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.states.labels import as_label

Actions = Sequence[Any] | Callable[..., Sequence[Any]]
"""The available actions: the same in every state, or a function of the state."""

MAX_ACTIONS = 1_000_000
"""In one state."""


def actions_in(actions: Actions, state: Any) -> tuple[Any, ...]:
    return checked_actions(actions(state), state) if callable(actions) else tuple(actions)


def checked_actions(given: Any, state: Any) -> tuple[Any, ...]:
    """What a user's `actions` function gave for `state`, as a tuple."""
    if (offered := listed_actions(given)) is None:
        raise ModelError(
            f"In state {brief(state)}, actions gave {brief(given)}. It must give a list of "
            "actions, which is empty if the state is terminal."
        )
    return offered


def refuse_action_table(actions: Any) -> None:
    """A mapping's keys would pass for the actions, even where they are the states."""
    lists = list(map(listed_actions, actions.values())) if isinstance(actions, Mapping) else [None]
    if None not in lists and not _are_offsets(list(actions.values())):
        raise ModelError(
            "actions is a mapping, whose keys could be states or actions. If they are states, "
            "give lambda state: actions[state]. If they are actions, give list(actions)."
        )


def _are_offsets(values: list[Any]) -> bool:
    """Whether `values` are like those of {"north": (0, 1), "east": (1, 0)}."""
    numeric = all(
        isinstance(each, tuple) and all(isinstance(part, Real) for part in each) for each in values
    )
    return numeric and len(set(values)) == len(values) and len(set(map(len, values))) == 1


def listed_actions(given: Any) -> tuple[Any, ...] | None:
    """`given` as a tuple of labels, or None if it is no collection of actions."""
    offered = listed_labels(given, MAX_ACTIONS + 1)
    if offered and len(offered) > MAX_ACTIONS:
        raise ModelError(f"A state has over {MAX_ACTIONS:,} actions, the limit. Offer fewer.")
    return offered


def listed_labels(given: Any, most: int | None = None) -> tuple[Any, ...] | None:
    """The first `most` of `given`, which may be endless, or None if it is no collection."""
    if not isinstance(given, tuple | list | range):
        if isinstance(given, str | bytes) or not np.iterable(given):
            return None
        if isinstance(given, np.ndarray):
            given = given.tolist()
        elif isinstance(given, set | frozenset):
            given = sorted(given, key=repr)  # a set's own order differs from process to process
        else:
            given = list(islice(given, most))
    offered: tuple[Any, ...] = as_label(tuple(given[:most]), "list of actions")
    return offered
