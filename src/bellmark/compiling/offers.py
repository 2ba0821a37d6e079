"""A user's actions, as compiled code reads through them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def indexable(actions: Any) -> Callable[[Any], Sequence[Any]]:
    """`actions`, a sequence or a function of the state, as a function that gives a sequence.

    A loop by index over that is compiled once, and not once for each action.
    """

    def offered(state: Any) -> Sequence[Any]:
        given = actions(state) if callable(actions) else actions
        if isinstance(given, (list, tuple, range)):
            return given
        if isinstance(given, (str, bytes)):
            raise TypeError
        if isinstance(given, (set, frozenset)):
            return sorted(given, key=repr)
        return given.tolist() if isinstance(given, np.ndarray) else list(given)

    return offered
