"""The tape of steps, and drawing old ones from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellmark.learning.neural.network import Shape

_SHARPNESS = 0.5
_FLOOR = 1e-3


class Tape(NamedTuple):
    """A ring of steps. The copies take turns, so the steps of one lie that many apart."""

    rows: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    """To be maximised: costs are negated."""
    discounts: np.ndarray
    """0 where the episode terminated, but not where it was truncated."""
    next_rows: np.ndarray
    next_allowed: np.ndarray
    ended: np.ndarray
    explored: np.ndarray

    @classmethod
    def blank(cls, length: int, shape: Shape) -> "Tape":
        rows, next_rows = (np.zeros((length, shape.reals + shape.codes), np.float32) for _ in "12")
        rewards, discounts = (np.zeros(length, np.float32) for _ in "12")
        ended, explored = (np.zeros(length, np.bool_) for _ in "12")
        actions, allowed = np.zeros(length, np.int32), np.zeros((length, shape.actions), np.bool_)
        return cls(rows, actions, rewards, discounts, next_rows, allowed, ended, explored)


Terms = Callable[[np.ndarray | slice], tuple[np.ndarray, np.ndarray]]
"""The rewards and discounts that count for some steps, with a row for each copy of the network."""


def look_ahead(
    tape: Tape, terms: Terms, drawn: np.ndarray, n: int, worlds: int, written: int
) -> Tape:
    """The steps at `drawn`, each merged with up to `n - 1` that followed it in its world.

    Merging stops at the end of an episode, at the newest step, and before an exploring action,
    whose rewards say nothing of the greedy policy.
    """
    length, last = len(tape.actions), drawn
    rewards, discounts = terms(drawn)
    for _ in range(n - 1):
        following = (last + worlds) % length
        recorded = (written - 1 - last) % length >= worlds
        going = recorded & ~tape.ended[last] & ~tape.explored[following]
        reward, discount = terms(following)
        rewards = np.where(going, rewards + discounts * reward, rewards)
        discounts = np.where(going, discounts * discount, discounts)
        last = np.where(going, following, last)
    first = tape.rows.take(drawn, axis=0), tape.actions[drawn]
    arrival = tape.next_rows.take(last, axis=0), tape.next_allowed.take(last, axis=0)
    return Tape(*first, rewards, discounts, *arrival, tape.ended[last], tape.explored[drawn])


class Priorities:
    """Proportional prioritised replay (Schaul and others, 2016)."""

    def __init__(self, length: int) -> None:
        self.sizes = np.zeros(length)

    def draw(
        self, new: slice, filled: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions, with the importance of each. The `new` steps get the highest priority.

        Importance undoes the bias in full. Otherwise rare, large rewards would count for more
        than their probability, and a bad gamble would look good.
        """
        sizes = self.sizes[:filled]
        sizes[new] = sizes.max() or 1.0
        running = np.cumsum(sizes)
        drawn = np.searchsorted(running, rng.random(count) * running[-1])
        return drawn, (running[-1] / filled / sizes[drawn]).astype(np.float32)

    def update(self, drawn: np.ndarray, errors: np.ndarray) -> None:
        self.sizes[drawn] = (np.abs(errors) + _FLOOR) ** _SHARPNESS
