"""From the amount that a leaf wants to an action that is on offer."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.arrays import offsets
from bellmark.base.errors import is_number
from bellmark.model.choices import Choices
from bellmark.states.labels import Labels

MOST_CODES = 6
"""Up to this many numbers may be codes for actions. More are taken for quantities."""


class Menu:
    """A problem's actions, each with an *amount*: itself if all are numbers, else its position."""

    def __init__(self, actions: Iterable[Any]) -> None:
        listed = list(actions)
        self.numeric = all(is_number(each) and abs(each) < 2**53 for each in listed)
        self.actions = Labels(sorted(listed) if self.numeric else listed)
        self.amounts = np.array(self.actions if self.numeric else range(len(listed)), np.float64)

    def __len__(self) -> int:
        return len(self.amounts)

    @cached_property
    def step(self) -> float:
        """The least difference between two amounts."""
        return float(f"{np.diff(self.amounts).min():.12g}") if len(self) > 1 else 1.0

    def nearest(self, wanted: Any) -> np.ndarray:
        """The positions of the nearest actions. Of two as near the less wins, as for a blank."""
        return np.searchsorted(self._midpoints, np.fmax(wanted, -np.inf))

    @cached_property
    def _midpoints(self) -> np.ndarray:
        return (self.amounts[:-1] + self.amounts[1:]) / 2

    def preferences(self, wanted: float, offered: Iterable[Any] | None) -> dict[Any, float]:
        """Scores that rank the `offered` actions, or all, as `Availability.taken` would."""
        actions = list(self.actions if offered is None else offered)
        if self.numeric and all(map(is_number, actions)):
            first = min(actions, default=0) if wanted != wanted else wanted
            order = sorted(actions, key=lambda action: (abs(action - first), action))
        else:
            places = self.ranks(actions)
            places = np.where(places == wanted, -1, np.where(places < 0, len(self), places))
            order = [actions[at] for at in np.argsort(places, kind="stable")]
        return {action: -float(place) for place, action in enumerate(order)}

    def ranks(self, actions: Iterable[Any]) -> np.ndarray:
        """The positions of `actions`, or -1."""
        found = map(self.actions.find, actions)
        return np.array([-1 if each is None else each for each in found], np.int64)


class Availability:
    """Which of a menu's actions each of some rows offers. Row `i` owns *pairs* from `first[i]`.

    If that depends on the stage, `offered` has a flag for each stage and pair.
    """

    def __init__(
        self, menu: Menu, first: np.ndarray, rank: np.ndarray, offered: np.ndarray | None = None
    ) -> None:
        self.menu, self.first, self.rank, count = menu, first, rank, len(first) - 1
        self.stages, self._stride = (1, 0) if offered is None else (len(offered), count)
        stage, pair = np.nonzero(np.ones((1, len(rank))) if offered is None else offered)
        row = stage * count + np.repeat(np.arange(count), np.diff(first))[pair]
        order = np.argsort(keys := row * len(menu) + rank[pair], kind="stable")
        self._keys, self._order = keys[order], pair[order]
        self._first = offsets(np.bincount(row, minlength=self.stages * count))

    @classmethod
    def of(cls, menu: Menu, choices: Choices) -> "Availability":
        """`menu` has all the actions of `choices`."""
        offered = choices.offered
        if offered is not None:  # a state that has nothing to decide at a stage sets no bounds
            offered = offered | ~choices.acting[:, choices.pair_state]
        rank = menu.ranks(choices.actions)[choices.pair_action]
        return cls(menu, choices.first_pair, rank, None if np.all(offered) else offered)

    @classmethod
    def of_flags(cls, menu: Menu, offered: np.ndarray) -> "Availability":
        """`offered` has a flag for each row and each of the menu's actions."""
        return cls(menu, np.append(0, np.cumsum(offered.sum(axis=1))), np.nonzero(offered)[1])

    def everywhere(self, wanted: Any) -> np.ndarray:
        """`taken` in all rows, with a line for each stage if that matters."""
        rows, stages = np.arange(len(self.first) - 1), np.arange(self.stages)[:, None]
        return self.taken(rows, wanted, stages)

    def taken(self, rows: np.ndarray, wanted: Any, stage: Any = 0) -> np.ndarray:
        """The pair that each of `rows` takes, or -1 if it has none.

        It is the one that is `wanted` or else, of numbers, the nearest, and of names, the first.
        """
        menu, keys, rows = self.menu, self._keys, rows + self._stride * stage
        low, high = self._first[rows], self._first[rows + 1] - 1
        wanted = np.fmax(wanted, -np.inf)
        key = rows * len(menu) + np.searchsorted(menu.amounts, wanted)
        above = np.minimum(np.searchsorted(keys, key), high)
        if menu.numeric:
            below = np.minimum(np.maximum(above - 1, low), high)
            less, more = (menu.amounts[self.rank[self._order[at]]] for at in (below, above))
            place = np.where(wanted <= (less + more) / 2, below, above)
        else:
            place = np.where(keys[above] == key, above, np.minimum(low, high))
        return np.where(low <= high, self._order[place], -1)

    def substitutes(self, wanted: Any) -> dict[int, int]:
        """For each action that the rows want and some lack, the one always taken instead, or -1.

        Actions are positions in the menu. `wanted` may have a line for each stage.
        """
        menu, pairs = self.menu, self.everywhere(wanted)
        wanted = np.broadcast_to(wanted, pairs.shape)[pairs >= 0]
        taken = self.rank[pairs[pairs >= 0]]
        lacking = ~np.isclose(menu.amounts[taken], wanted, 1e-12, 1e-9 * menu.step)
        found: dict[int, int] = {}
        for key in np.unique(menu.nearest(wanted[lacking]) * len(menu) + taken[lacking]).tolist():
            asked, instead = divmod(key, len(menu))
            found[asked] = -1 if asked in found or menu.numeric else instead
        return found
