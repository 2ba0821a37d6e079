"""A number for each state, from the forms in which users give a start, final values or a guess."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_number
from bellmark.model.choices import Choices
from bellmark.model.objective import Objective
from bellmark.states.labels import Labels
from bellmark.states.layout import keyed

ROUNDING = 1.0001e-4
"""Probabilities that sum to within this of 1 are taken as rounded, and rescaled."""


def start_probabilities(choices: Choices, start: Any) -> np.ndarray:
    """`start` (a state, a mapping, or None for any non-terminal state) as an array."""
    if start is None:
        weights = (choices.counts > 0).astype(np.float64)
        return weights / weights.sum()
    weights = np.zeros(len(choices.states))
    has_keys = isinstance(start, Mapping) or hasattr(start, "iloc")
    is_lottery = has_keys and start not in choices.states
    for state, weight in start.items() if is_lottery else [(start, 1)]:
        position = choices.states.position(state)
        weights[position] += check_number(f"The start probability of {state!r}", weight, 0, 1)
    if abs(weights.sum() - 1) > ROUNDING:
        raise ModelError(f"The start probabilities sum to {weights.sum():g}. Make them sum to 1.")
    return weights / weights.sum()


def final_value_array(choices: Choices, given: Any, objective: Objective) -> np.ndarray | None:
    """`final_values` as an array. A terminal state has no future, so its entry is 0."""
    if given is None:
        return None
    values = per_state(choices.states, given, "final_values", objective.worst)
    return np.where(choices.counts > 0, values, 0.0)


def per_state(states: Labels, given: Any, name: str, worst: float = 0.0) -> np.ndarray:
    """A number for each state, from a mapping (0 where absent), function, array or number.

    Each is finite, or else is `worst`.
    """
    if hasattr(given, "items"):  # a pandas Series too, whose order may not be the model's
        numbers = [0.0] * len(states)
        for state, value in given.items():
            numbers[states.position(state)] = value
    else:
        numbers = [given(keyed(state)) for state in states] if callable(given) else given
    try:
        values = np.broadcast_to(np.asarray(numbers, np.float64), len(states)).copy()
    except (TypeError, ValueError):
        raise ModelError(f"{name} must give one number for each of {len(states)} states.") from None
    for position in np.flatnonzero(~np.isfinite(values) & (values != worst))[:1]:
        infeasible = f", or {worst:+} if the state is infeasible" * bool(worst)
        said = f"{name} is {values[position]} at {states[position]!r}."
        raise ModelError(f"{said} Make it finite{infeasible}.")
    return values
