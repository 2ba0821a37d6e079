"""The Python side of a world whose states are numbered."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bellmark.learning.loop import World
from bellmark.model.choices import Choices
from bellmark.model.policy import Actions


class Host:
    """Owns a compiled `world` and the labels behind its numbers. This base has them all at once."""

    dictates = False
    """Whether the world picks the actions itself."""
    fallback: Actions | None = None
    """The actions of states that are not listed yet."""

    def __init__(
        self, world: World, choices: Choices, final_values: np.ndarray | None, can_end: bool | None
    ) -> None:
        self.world, self._choices, self.can_end = world, choices, can_end
        self.first_pair, self.pair_room = choices.first_pair, choices.pair_count
        self.final_values = np.zeros(len(choices.states)) if final_values is None else final_values
        self.on_new_state: Callable[[int, Any], None] | None = None

    def choices(self) -> Choices:
        """The states and actions known so far."""
        return self._choices

    def labels(self, state: int, pair: int) -> tuple[Any, Any]:
        return self._choices.states[state], self._choices.action_of(pair)

    def make_room(self) -> bool:
        """Enlarge `first_pair` and `pair_room` if the world is not ready, and say if it was so."""
        return False

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        pass
