"""A terminal state's own reward, which is paid once, on the way out."""

from typing import Any

import numpy as np

from bellmark.states.labels import Labels

EXIT = "exit"
"""The only action of a terminal state that has a reward of its own."""


def add_exits(
    actions: Labels, rows: dict[str, np.ndarray], own_reward: np.ndarray, terminal: np.ndarray
) -> tuple[Labels, dict[str, np.ndarray]]:
    """`rows`, as `group_rows` takes them, with an exit for each terminal state that pays."""
    paying = np.flatnonzero(terminal & (own_reward != 0))
    if not len(paying):
        return actions, rows
    actions = actions if EXIT in actions else Labels([*actions, EXIT])
    exits: dict[str, Any] = {"state": paying, "action": actions.find(EXIT), "next_state": paying}
    exits |= {"probability": 1.0, "reward": own_reward[paying], "terminated": True, "stage": -1}

    def longer(name: str, column: np.ndarray) -> np.ndarray:
        more = np.broadcast_to(exits.get(name, 0), (len(paying), *column.shape[1:]))
        return np.concatenate([column, more])

    return actions, {name: longer(name, column) for name, column in rows.items()}
