"""Catching code that draws at random where it should give every possibility."""

import inspect
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief

# These catch a function that departs from its usual answer in 10% and in 1% of calls.
_LEAST_ASKED, _MOST_ASKED = 40, 500
_SHARE, _PATIENCE = 0.03, 0.05  # of the job's time; and the seconds that the least may take


def takes(function: Any, count: int) -> bool:
    """Whether `function` can be called with so many arguments."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # some built-in functions do not say what they take
        pass
    return True


def spread(count: int, most: int = 200) -> Sequence[int]:
    """Up to `most` positions from all over `range(count)`, in step with no pattern in it."""
    if count <= most:
        return range(count)
    return [
        0,
        count - 1,
        *(int(turn * 0.6180339887498949 % 1 * count) for turn in range(1, most - 1)),
    ]


def refuse_drawing(
    answer: Callable[[Any], Any], states: Sequence[Any], seconds: float, remedy: str
) -> None:
    """Ask about `states` again and again, for a small share of the `seconds` that the job took."""
    began = time.thread_time()
    for turn in range(_MOST_ASKED if states else 0):
        state = states[turn % len(states)]
        first, second = answer(state), answer(state)
        try:
            equal = first == second
        except ValueError:  # a reward and its measures may come as an array
            equal = False
        if not equal and repr(first) != repr(second):  # NaN is not equal to itself
            raise ModelError(
                f"Asked twice about state {brief(state)}, the code gave two answers, so it draws "
                f"at random or keeps a count. {remedy}"
            )
        if time.thread_time() - began > max(_SHARE * seconds, _PATIENCE * (turn < _LEAST_ASKED)):
            return


def refuse_number_as_ending(outcome: Sequence[Any], at: int) -> None:
    """Where all outcomes terminate, a 1 in that place is more likely a duration or a count."""
    if len(outcome) > at and not isinstance(outcome[at], bool | np.bool_):
        raise ModelError(
            f"Every outcome, such as {brief(outcome)}, has 1 as its {('third', 'fourth')[at - 2]} "
            "item, which says that the episode is terminated. If that is meant, write True."
        )


def write_amounts(out: Any, at: int, given: Any, measures: int) -> None:
    """For routines: write what the user gave in the reward's place, or raise if it is amiss."""
    if not measures:
        out[at] = given * 1.0
    elif len(given) != 1 + measures:
        raise ValueError
    else:
        for place in range(1 + measures):
            out[at + place] = given[place] * 1.0
