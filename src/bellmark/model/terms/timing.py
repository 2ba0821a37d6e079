"""Models whose steps take time."""

from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.transitions import Transitions

DURATION = "duration"
"""The measure that a model in continuous time is given."""


def check_times(mdp: Any) -> Any:
    """`mdp`, if its durations make sense under its objective."""
    objective = mdp.objective
    if mdp.rates and (
        objective.horizon or not objective.discount or objective.duration != DURATION
    ):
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
    if objective.duration is None:
        return mdp
    table = mdp.transitions
    durations, name = mdp.durations(table), brief(objective.duration)
    if (durations < 0).any():
        raise ModelError(f"The measure {name} is sometimes negative, so it is no duration.")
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
    that of each pair. Faulty rates stay faulty, for validation to find.
    """
    sizes, rate = np.diff(raw.first), raw.probability
    total = np.add.reduceat(np.abs(np.nan_to_num(rate, posinf=0.0)), raw.first[:-1])
    # Where nothing ever happens, an event that changes nothing lets time pass.
    still = raw.first[:-1][idle := (total == 0) & (rate[raw.first[:-1]] == 0)]
    rate[still] = total[idle] = np.median(total[~idle]) if total.any() else 1.0
    amounts = np.column_stack([raw.reward, *raw.measures.T])
    raw.next_state[still], raw.terminated[still], amounts[still] = state[idle], False, 0.0
    wait = np.repeat(1 / np.where(total > 0, total, 1.0), sizes)
    with np.errstate(invalid="ignore"):
        amounts += np.repeat(accruing, sizes, axis=0) * wait[:, None]
    return raw._replace(
        probability=rate * wait,
        reward=amounts[:, 0].copy(),
        measures=np.ascontiguousarray(np.column_stack([amounts[:, 1:], wait])),
    )
