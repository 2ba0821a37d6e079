"""Slips that would make a table read as another model than the one meant."""

import numpy as np

from bellmark.base.errors import brief
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.spelling import lookalikes, match_labels
from bellmark.sources.reader.values import spread
from bellmark.states.labels import Labels


def check_order(
    sheet: Sheet, states: Labels, actions: Labels, action: np.ndarray, next_state: np.ndarray
) -> None:
    """In `P[action][state]`, the next states are found among what is taken for the actions."""
    as_action = spread(match_labels(states, actions), next_state, -1)
    if (as_action >= 0).all() and (as_action != action).any() and "terminated" not in sheet.roles:
        sheet.refuse(
            f"next states such as {brief(states[next_state[0]])} are among the actions, and not "
            "among the states. Give the state first and then the action, as in P[state][action]."
        )


def check_spelling(
    sheet: Sheet,
    states: Labels,
    rows: dict[str, np.ndarray],
    possible: np.ndarray,
    declared: np.ndarray,
) -> None:
    """Stop a slip of the keyboard from making a terminal state, or splitting a state in two."""
    state, next_state = rows["state"], rows["next_state"]
    for group in lookalikes(states)[:100]:
        offered = [set(rows["action"][(state == each) & possible].tolist()) for each in group]
        uses = [np.flatnonzero((state == each) | (next_state == each)) for each in group]
        ranked = sorted(range(len(group)), key=lambda at: (bool(offered[at]), len(uses[at])))
        rare, usual = ranked[0], ranked[-1]
        if offered[rare]:
            meant = bool(offered[rare] & offered[usual] or np.isin(group, next_state).all())
        else:
            meant = declared[group[rare]] or not offered[usual]
        if not meant:
            sheet.fault(
                uses[rare][:1],
                f"the state {states[group[rare]]!r} looks like {states[group[usual]]!r} but "
                "lacks its actions. Spell them alike, or give them clearly different names.",
            )
