"""Models whose steps take time."""

from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.objective import Objective, Settings
from bellmark.model.terms.measures import DURATION, measure_names
from bellmark.model.transitions import Transitions


def for_rates(settings: Settings) -> Settings:
    """`settings` with the measure that a model in continuous time is given, after the others."""
    if settings.get("duration") not in (None, DURATION):
        raise ModelError(
            "The rates say how long each step takes.", Remedy("Leave out {duration}.", duration=...)
        )
    names = [name for name in measure_names(settings.get("measures"), None) if name != DURATION]
    return {**settings, "measures": names, "duration": DURATION}


def check_durations(durations: np.ndarray, objective: Objective) -> None:
    name = brief(objective.duration)
    if (durations < 0).any():
        raise ModelError(f"The measure {name} is sometimes negative, so it is no duration.")
    if not durations.any():
        raise ModelError(f"The measure {name} is always 0, so no time passes. Name another.")


def check_rates(objective: Objective) -> None:
    if objective.horizon or not objective.discount or objective.duration != DURATION:
        raise ModelError(
            "In continuous time, steps have no meaning, so nothing can count or discount by them.",
            Remedy(
                "Give {average}, or a {discount} above 0 for each unit of time, and no {horizon} "
                "or {duration}.",
                average=True,
                discount=...,
                horizon=...,
                duration=...,
            ),
        )


def check_times(mdp: Any) -> Any:
    """`mdp`, if its durations make sense under its objective."""
    objective = mdp.objective
    if mdp.rates:
        check_rates(objective)
    if objective.duration is None:
        return mdp
    table = mdp.whole_table
    durations, name = mdp.durations(table), brief(objective.duration)
    check_durations(durations, objective)
    if objective.average:
        timeless = table.means((durations > 0) | table.terminated) == 0
        for pair in np.flatnonzero(timeless)[:1]:
            raise ModelError(
                f"In {mdp.choices.describe(pair)}, the {name} is always 0. An average per unit of "
                "time needs each action to take some time, however little."
            )
    return mdp


def timed_by_rates(raw: Transitions, accruing: np.ndarray, state: np.ndarray) -> Transitions:
    """The steps from event to event. `raw` has rates for probabilities, and some for each pair.

    `accruing` has a row for each pair: its reward and measures for each unit of time. `state` is
    that of each pair.
    """
    sizes, rate = np.diff(raw.first), raw.probability
    total = np.add.reduceat(rate, raw.first[:-1]) if len(rate) else rate
    # Where nothing ever happens, an event that changes nothing lets time pass.
    still = raw.first[:-1][idle := total == 0]
    rate[still] = total[idle] = np.median(total[~idle]) if total.any() else 1.0
    amounts = np.column_stack([raw.reward, *raw.measures.T])
    raw.next_state[still], raw.terminated[still], amounts[still] = state[idle], False, 0.0
    wait = np.repeat(1 / total, sizes)
    with np.errstate(invalid="ignore"):
        amounts += np.repeat(accruing, sizes, axis=0) * wait[:, None]
    return raw._replace(
        probability=rate * wait,
        reward=amounts[:, 0].copy(),
        measures=np.ascontiguousarray(np.column_stack([amounts[:, 1:], wait])),
    )
