"""A user's actions, as compiled code reads through them and names them by position."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from bellmark.compiling.native import Routine
from bellmark.compiling.python.rules import rule
from bellmark.compiling.tracing.values import Number


def counter() -> int:
    """0, for a routine's loop to count from. From a constant, its first turn is compiled apart."""
    return 0


@rule(counter)
def _counter(path: Any) -> Number:
    return Number(int, "0", 0)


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


def quickest(known: Iterable[Any]) -> Sequence[Any]:
    """The actions as a range if they are one, since that needs no table to look in."""
    listed = list(known)
    if listed and set(map(type, listed)) == {int}:
        numbers = range(listed[0], listed[0] + len(listed))
        return numbers if listed == list(numbers) else listed
    return listed


def covering_range(actions: Sequence[Any]) -> range | None:
    """From the least to the greatest, if the actions are whole numbers with few gaps."""
    if set(map(type, actions)) != {int} or max(actions) - min(actions) > 2 * len(actions):
        return None
    return range(min(actions), max(actions) + 1)


def offers_routine(
    read: Callable[[np.ndarray], Any], actions: Any, known: Iterable[Any]
) -> Routine:
    """Writes the position in `known` of each action of a state, and declines a new or a repeat."""
    offered, listed = indexable(actions), quickest(known)

    def offers(vector: np.ndarray, _: int, out: np.ndarray, rng: Any) -> int:
        available, count, highest = offered(read(vector)), 0, -1
        while count < len(available):
            out[count] = position = listed.index(available[count])
            for earlier in range(count if position <= highest else 0):
                if out[earlier] == position:
                    raise ValueError
            count, highest = count + 1, max(highest, position)
        return count

    return offers
