"""Episodes typed as they are in a textbook: lists of `(state, action, next_state, reward)`."""

from collections import Counter
from itertools import pairwise
from typing import Any

from bellmark.base.errors import ModelError, brief
from bellmark.states.labels import hashable

_PARTS = ("state", "action", "next_state", "reward", "terminated")


def as_rows(source: Any, find_endings: bool) -> Any:
    """The records of `source` if it is such an episode or a list of them, and otherwise itself.

    An ending is a next state of None, or one that several episodes reach and none leaves.
    """
    if not (_is_plain(source) and source and all(map(_is_plain, source))):
        return source
    nested = all(isinstance(step, list | tuple) for episode in source for step in episode)
    if not nested and {len(step) for step in source} != {4}:
        return source
    episodes = source if nested else [source]
    rows = [row for at, steps in enumerate(episodes, 1) for row in _rows(at, steps)]
    if find_endings and not any("terminated" in row for row in rows):
        reached = Counter(hashable(row["next_state"]) for row in rows if "next_state" in row)
        ends = {state for state, count in reached.items() if count > 1 or state is None}
        if ends := ends - {hashable(row.get("state")) for row in rows}:
            return [row | {"terminated": hashable(row["next_state"]) in ends} for row in rows]
    return rows


def _is_plain(value: Any) -> bool:
    return type(value) in (list, tuple)


def _rows(episode: int, steps: Any) -> list[dict[str, Any]]:
    rows = []
    for step in steps:
        if len(step) not in (4, 5):
            raise ModelError(
                f"Episode {episode} has the step {brief(step)}. "
                "Write each as (state, action, next_state, reward)."
            )
        rows.append(
            dict(zip(getattr(step, "_fields", _PARTS), step, strict=False), episode=episode)
        )
    # This also catches the other common order, which has the reward before the next state.
    for at, (row, after) in enumerate(pairwise(rows), 1):
        if "next_state" in row and hashable(row["next_state"]) != hashable(after.get("state")):
            raise ModelError(
                f"Step {at} of episode {episode} leads to {brief(row['next_state'])}, but the next "
                f"is from {brief(after.get('state'))}. Write each step as (state, action, "
                "next_state, reward), and each episode as a list of its own."
            )
    return rows
