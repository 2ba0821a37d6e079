"""A short rule. Parts of the state go by their positions, and the stage comes after them."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.standalone.runtime.states import NoAction


class Sum(NamedTuple):
    plus: tuple[int, ...] = ()
    minus: tuple[int, ...] = ()

    def of(self, parts: list[float]) -> float:
        total = 0.0
        for value in [parts[at] for at in self.plus] + [-parts[at] for at in self.minus]:
            total += value
        return total


class Want(NamedTuple):
    """The amount `level`, less `term`."""

    level: float
    term: Sum = Sum()

    def wanted(self, parts: list[float]) -> float:
        return self.level - self.term.of(parts)


class If(NamedTuple):
    """Whether `term` is `at_most` a number or, for a category, `among` some codes."""

    term: Sum
    yes: Any
    no: Any
    at_most: float = 0.0
    among: tuple[int, ...] = ()
    if_blank: bool = False

    def wanted(self, parts: list[float]) -> float:
        value = self.term.of(parts)
        passes = value in self.among if self.among else value <= self.at_most
        return (self.yes if (self.if_blank if value != value else passes) else self.no).wanted(
            parts
        )


class Cases(NamedTuple):
    tree: Any
    amounts: np.ndarray
    """Each action's own number if they are `numeric`, and otherwise its position."""
    numeric: bool
    closed: tuple[int, ...] = ()
    """The categories of which every level is known."""

    def scores(self, row: np.ndarray, stage: int) -> np.ndarray:
        """The wanted action comes first. Then come the nearest numbers, or names in order."""
        if any(row[at] == -1 for at in self.closed):
            raise NoAction("The state has a label that the rule does not know.")
        wanted = self.tree.wanted([*row.tolist(), stage])
        distance = abs(self.amounts - wanted) if self.numeric else self.amounts != wanted
        return -np.argsort(np.argsort(distance, kind="stable"))
