"""What is known when a decision is made: the state, the stage and the actions on offer."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.log import Log, number_offers
from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps
from bellmark.states.labels import Labels

_MOST_STAGED_ROWS = 10_000_000
_RECURRING, _SIGHTINGS = 10, 3
"""The rows and the clusters that a state has, on average, in a log whose states recur."""


@dataclass(frozen=True, eq=False)
class Situations:
    """What each of the states of some `LoggedSteps` stands for."""

    labels: Labels
    position: np.ndarray
    """Among the `labels`."""
    offered: np.ndarray | None = None
    """bool, a column for each action."""
    offers_vary: bool = False
    """Whether the same label may have different offers."""
    stage: np.ndarray | None = None
    stages: int = 1


def with_offers(log: Log, steps: LoggedSteps) -> tuple[LoggedSteps, Situations]:
    """The steps, with a state for each label and offer that the log shows together."""
    labels, every = log.unbinned.states, np.arange(steps.states)
    if log.available is None or log.available.all():
        return steps, Situations(labels, every)
    offered = np.ones((steps.states, steps.actions), np.bool_)
    offered[steps.state] = log.available
    if np.array_equal(offered[steps.state], log.available):
        return steps, Situations(labels, every, offered)
    offers, offer = number_offers(log.available)
    keys, state = number_keys(steps.state.astype(np.int64) * len(offers) + offer)
    position, start = keys // len(offers), steps.given_start
    if start is not None:
        start = start[position] * np.bincount(state) / np.bincount(steps.state)[position]
    # What is on offer in the next state is known only from the next row.
    following = np.where(log.terminated | log.truncated, UNKNOWN, np.roll(state, -1))
    steps = dataclasses.replace(
        steps, states=len(keys), state=state, next_state=following, given_start=start
    )
    return steps, Situations(labels, position, offers[keys % len(offers)], offers_vary=True)


def with_inferred_offers(steps: LoggedSteps, situations: Situations) -> Situations:
    """Where states recur, and lack actions more often than by chance, those may not be on offer."""
    rows = np.bincount(steps.state, minlength=steps.states)
    if situations.offered is not None or _RECURRING * np.count_nonzero(rows) > len(steps):
        return situations
    # One user's many rows are one sighting of a state.
    sightings = np.unique(steps.state.astype(np.int64) * len(steps) + steps.cluster)
    if _SIGHTINGS * np.count_nonzero(rows) > len(sightings):
        return situations
    offered = np.repeat(rows[:, None] == 0, steps.actions, axis=1)
    offered[steps.state, steps.action] = True
    shares = np.bincount(steps.action, minlength=steps.actions) / len(steps)
    by_chance = np.sum((1 - shares) ** rows[rows > 0, None])
    if np.sum(~offered) <= by_chance + 2 * np.sqrt(by_chance):
        return situations
    return dataclasses.replace(situations, offered=offered)


def with_stages(
    log: Log, steps: LoggedSteps, situations: Situations
) -> tuple[LoggedSteps, Situations]:
    """The steps, with the stage in the state, and an ending in place of the horizon.

    Where episodes are cut off before the horizon, their rows stand for the later stages too.
    """
    if (horizon := steps.horizon) is None:
        return steps, situations
    number = log.step_numbers
    length = int(number.max()) + 1
    copies = math.ceil(horizon / length) if log.truncated.any() else 1
    if copies > 1 and copies * len(steps) > _MOST_STAGED_ROWS:
        raise ModelError(
            f"For this log the horizon can be at most "
            f"{length * max(_MOST_STAGED_ROWS // len(steps), 1):,}.",
            Remedy("Give a {discount} in its place.", discount=...),
        )
    copy, row = np.divmod(np.arange(copies * len(steps)), len(steps))
    stage = number[row] + copy * length
    kept = (copy == 0) | (stage < horizon)
    steps, stage, copy = steps.take(row[kept]), stage[kept] % horizon, copy[kept]

    ended = steps.terminated | (stage == horizon - 1)
    led = ~ended & (steps.next_state != UNKNOWN)
    first = np.flatnonzero(steps.start)
    keys, found = number_keys(
        np.concatenate([steps.state, steps.next_state[led], first]).astype(np.int64) * horizon
        + np.concatenate([stage, stage[led] + 1, 0 * first])
    )
    state, reached, began = np.split(found, np.cumsum([len(steps), led.sum()]))
    next_state = np.full(len(steps), UNKNOWN)
    next_state[led] = reached
    start = steps.given_start
    steps = dataclasses.replace(
        steps,
        states=len(keys),
        state=state,
        next_state=next_state,
        terminated=ended,
        begins=steps.begins & (copy == 0),
        horizon=None,
        repeats=copy > 0 if copies > 1 else None,
        given_start=None if start is None else np.bincount(began, start[first], len(keys)),
    )
    before, offered = keys // horizon, situations.offered
    return steps, dataclasses.replace(
        situations,
        position=situations.position[before],
        offered=None if offered is None else offered[before],
        stage=keys % horizon,
        stages=horizon,
    )
