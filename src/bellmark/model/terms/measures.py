"""Quantities that are counted beside the reward."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError, brief, is_number
from bellmark.base.messages import Remedy

MAX_MEASURES = 32
DURATION = "duration"
"""The measure that a model in continuous time is given."""
_OUR_COLUMNS = (
    "state action next_state probability rate reward reward_rate terminated truncated stage "
    "start_probability episode propensity available_actions json_labels"
)


def measure_names(given: Any, duration: Any) -> tuple[str, ...]:
    """The names in `given`, and then `duration` if it is not among them."""
    listed = [given] if isinstance(given, str) else () if given is None else given
    unordered = isinstance(listed, set | frozenset) or not np.iterable(listed)
    names: list[Any] = [listed] if unordered else list(listed)
    names += [duration] * (duration is not None and duration not in names)
    for name in names:
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise ModelError(
                f"A measure is named by text, not by {brief(name)}.",
                Remedy(
                    "Give names, as in {measures} and {duration}.",
                    measures=["lost"],
                    duration="days",
                ),
            )
        if name in _OUR_COLUMNS.split() or names.count(name) > 1:
            raise ModelError(f"The name {brief(name)} is taken. Give the measure another.")
    if len(names) > MAX_MEASURES:
        raise ModelError(f"There are {len(names):,} measures, and the limit is {MAX_MEASURES}.")
    return tuple(names)


def refuse_measures(settings: Mapping[str, Any]) -> None:
    """For a problem that counts only its reward."""
    for name in measure_names(settings.get("measures"), settings.get("duration"))[:1]:
        raise ModelError(
            f"This problem has no measure {brief(name)}.",
            Remedy("Leave out {measures} and {duration}.", measures=..., duration=...),
        )


def checked_amounts(given: Any, names: tuple[str, ...]) -> tuple[float, ...]:
    """What a user's function gave in the reward's place. TypeError if it has another form."""
    amounts = tuple(given) if names else (given,)
    if len(amounts) != 1 + len(names) or isinstance(given, Mapping | set):
        raise TypeError
    refuse_other_order(given, names)
    return tuple(math.ldexp(each, 0) for each in amounts)  # unlike `float`, it takes no text


def refuse_other_order(given: Any, names: tuple[str, ...]) -> None:
    """Amounts are read by position, which the fields of a named tuple must not contradict."""
    for at, field in enumerate(getattr(given, "_fields", ())):
        if field in ("reward", *names) and field not in ("reward", *names)[at : at + 1]:
            raise ModelError(
                f"The code gives {brief(given)}, where the order is {reward_form(names)}.",
                Remedy(
                    "Put its fields in the order of {measures}, after the reward.", measures=...
                ),
            )


def reward_form(names: tuple[str, ...]) -> str:
    """What a user's function gives in the reward's place."""
    return f"({', '.join(('reward', *names))})" if names else "reward"


def reward_advice(given: Any, names: tuple[str, ...]) -> Any:
    """What to do about a reward that has the wrong form."""
    if names:
        return f"Give the {len(names) + 1} numbers {reward_form(names)} in the reward's place."
    if isinstance(given, tuple | list):
        return Remedy("If it holds other quantities, name them with {measures}.", measures=...)
    return "Give a number."


def measure_facts(measures: Mapping[str, Any], objective: Any) -> dict[str, str]:
    """For a description. The time taken in each unit of time goes without saying."""
    unit = f"per {objective.time_unit}" if objective.average else "in all"
    unit = "discounted" if objective.discount < 1 else unit
    return {
        f"{words.label(name)}, {unit}": words.number(x, 7) if is_number(x) else str(x)
        for name, x in measures.items()
        if not (objective.average and name == objective.duration)
    }
