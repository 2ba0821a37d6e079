"""The forms in which users give a policy."""

from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.choices import Choices
from bellmark.model.per_state import ROUNDING
from bellmark.model.policies.policy import Policy, policy_of
from bellmark.model.policies.table import TablePolicy, uniform_policy

PolicyLike = Policy | Mapping[Any, Any] | Callable[[Any], Any] | Sequence[Any] | np.ndarray | str


def as_policy(policy: Any, problem: Any = None) -> Policy:
    """A `Policy` from one, from a result that has one, or from a mapping, function or array.

    On a `problem`, `"random"` takes each available action with equal probability.
    """
    if is_random(policy) and problem is not None:
        return _random_policy(problem)
    if hasattr(policy, "iloc"):  # pandas has labels, which may be in another order
        return Policy(policy.to_dict("index") if policy.ndim == 2 else policy.to_dict())
    if isinstance(policy, list | tuple) or hasattr(policy, "__array__"):
        return TablePolicy(*array_table(policy, getattr(problem, "choices", None)))
    own = policy_of(policy)
    return own.over(problem.objective.horizon) if hasattr(problem, "objective") else own


def is_random(policy: Any) -> bool:
    return isinstance(policy, str) and policy == "random"


def _random_policy(problem: Any) -> Policy:
    def evenly(actions: Sequence[Any]) -> dict[Any, float]:
        return dict.fromkeys(actions, 1 / max(len(actions), 1))

    def at_random(state: Any, stage: int = 0) -> dict[Any, float]:
        return evenly(problem.actions(state, stage))

    if not hasattr(problem, "choices"):
        return Policy(at_random)
    choices = problem.choices
    if isinstance(problem, Sized) and 2 * len(choices.states) > len(problem):
        return Policy(lambda _: evenly(choices.actions))  # a log whose states hardly recur
    return uniform_policy(choices)


def array_table(given: Any, choices: Choices | None) -> tuple[Choices, np.ndarray]:
    """A `TablePolicy`'s arguments, from an action for each state or a row of probabilities.

    Either may have stages on an axis before.
    """
    if choices is None:
        raise ModelError(
            "A policy as an array needs a problem that lists its states. If they are 0, 1, 2 and "
            "so on, give dict(enumerate(policy))."
        )
    is_list = isinstance(given, list | tuple)
    listed = is_list and all(each is None or each in choices.actions for each in given)
    try:
        array = np.fromiter(given, object) if listed else np.asarray(given)
    except ValueError:
        array = np.empty(0)
    shares = array.dtype.kind in "fb" and array.ndim > 1
    if (
        not array.size
        or array.ndim > 2 + shares
        or any(isinstance(x, dict) for x in array.flat[:1])
    ):
        raise ModelError(
            f"A policy as an array has an action for each state, unlike {brief(given)}."
        )
    shape = (len(choices.states), len(choices.actions))[: 1 + shares]
    if array.shape[-len(shape) :] != shape:
        raise ModelError(
            f"The policy has shape {array.shape}. Give an action for each of {shape[0]:,} states, "
            f"or probabilities as floats in shape {len(choices.states), len(choices.actions)}."
        )
    array = array.reshape(-1, *shape)
    if shares:
        return choices, _shares(array.astype(np.float64), choices)
    taken = _positions(array, choices)[:, choices.pair_state] == choices.pair_action
    for stage, state in np.argwhere(~choices.reduce(np.logical_or, taken, terminal=True)):
        label, entry = choices.states[state], array[stage].tolist()[state]
        raise ModelError(
            f"In state {brief(label)} the policy has {brief(entry)}, but the actions there are "
            f"{brief(choices.available(label))}."
        )
    return choices, choices.best_pairs(taken.astype(np.int8))


def _positions(array: np.ndarray, choices: Choices) -> np.ndarray:
    """The entries name actions, or else count them from 0. Those of terminal states are unused."""
    actions, live = choices.actions, choices.counts > 0
    entries = array.ravel().tolist()
    known = {each: actions.find(each) for each in set(entries)}
    named = np.array([-1 if known[each] is None else known[each] for each in entries])
    counts = {each: each if each in range(len(actions)) else -1 for each in known}
    counted = np.array([counts[each] for each in entries], np.int64).reshape(array.shape)
    named = named.reshape(array.shape)
    by_name, by_count = ((each[:, live] >= 0).all() for each in (named, counted))
    if by_name and by_count and (named != counted)[:, live].any():
        raise ModelError(
            f"The policy's numbers could be the actions {actions!r}, or their positions. Give a "
            "mapping from states to actions, such as dict(zip(model.states, policy))."
        )
    return counted if (counted >= 0).sum() > (named >= 0).sum() else named


def _shares(array: np.ndarray, choices: Choices) -> np.ndarray:
    weights = array[:, choices.pair_state, choices.pair_action]
    totals = choices.reduce(np.add, weights, terminal=1)
    faulty = ~(abs(totals - 1) <= ROUNDING) | choices.reduce(np.logical_or, weights < 0)
    for _, state in np.argwhere(faulty):
        raise ModelError(
            f"In state {brief(choices.states[state])}, the policy's probabilities must sum to 1 "
            f"over the actions {brief(choices.available(choices.states[state]))}."
        )
    return weights / totals[:, choices.pair_state]
