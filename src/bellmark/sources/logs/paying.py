"""A log's rewards, where they are given apart from it."""

from typing import Any

import numpy as np

from bellmark.sources.exits import EXIT
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.rewards import read_rewards
from bellmark.states.labels import Labels


def paid(
    steps: dict[str, Any],
    source: Any,
    sheet: Sheet,
    states: Labels,
    actions: Labels,
    minimize: bool,
) -> tuple[Labels, dict[str, Any]]:
    """`steps`, as `Log.of` takes them, with the rewards of `source`, and their actions."""
    ending = np.isin(np.arange(len(states)), steps["next_state"][steps["terminated"]])
    ending[steps["state"]] = False
    every = np.ones(len(steps["state"]), np.bool_)
    reward, own, roles = read_rewards(
        source, sheet, states, actions, steps, every, ending, minimize
    )
    steps = steps | {"reward": reward}
    if "next_state" in roles and (unknown := steps["next_state"] < 0).any():
        if (unknown & steps["terminated"]).any() or unknown.all():
            sheet.refuse(
                "rewards go by the next state, which an episode's last row must then give."
            )
            return actions, steps
        # A cut-off that does not say where it led has no known reward.
        steps["last"] = steps["last"] | np.roll(unknown, -1)
        steps = _at(steps, np.flatnonzero(~unknown))
    leads = np.append(own * ending, 0)[steps["next_state"]] * steps["terminated"] != 0
    if not leads.any():
        return actions, steps

    # As in a model, a terminal state pays its own reward once, through one more step.
    actions = actions if EXIT in actions else Labels([*actions, EXIT])
    steps = _at(steps, np.repeat(np.arange(len(leads)), 1 + leads))
    exits = np.flatnonzero(leads) + np.arange(1, leads.sum() + 1)
    steps["terminated"][exits - 1] = steps["last"][exits - 1] = False
    steps["state"][exits] = steps["next_state"][exits]
    steps["action"][exits], steps["reward"][exits] = actions.find(EXIT), own[steps["state"][exits]]
    if "raw" in steps:
        steps["raw"][1][exits] = steps["raw"][2][exits]
    if "amounts" in steps:
        steps["amounts"][exits] = 0
    if "propensity" in steps:
        steps["propensity"][exits] = 1
    if (offers := steps.get("available")) is not None:
        steps["available"] = np.pad(offers, [(0, 0), (0, len(actions) - offers.shape[1])])
        steps["available"][exits] = np.arange(len(actions)) == actions.find(EXIT)
    return actions, steps


def _at(steps: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    def taken(column: Any) -> Any:
        if isinstance(column, tuple):
            return tuple(map(taken, column))
        return column[rows] if isinstance(column, np.ndarray) else column

    return {name: taken(column) for name, column in steps.items()}
