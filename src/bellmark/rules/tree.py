"""What a rule is made of: a tree of tests, whose leaves each want an amount.

Trees are tuples, so equal ones are one key. They read *columns*: an array, or a single number,
for each part of the state as `StateSpace` encodes it, and last for the stage.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bellmark.states.parts import Part

STAGE = Part("stage", "integer", 0)
BLANK = -2
"""Stands for a blank among a category's levels."""

Columns = Sequence[Any] | np.ndarray
Path = tuple[bool, ...]
"""The answers that lead from the root to a node."""


class Term(NamedTuple):
    """The sum of the columns `plus`, less those in `minus`."""

    plus: tuple[int, ...] = ()
    minus: tuple[int, ...] = ()

    @property
    def parts(self) -> tuple[int, ...]:
        return self.plus + self.minus

    def negated(self) -> "Term":
        return Term(self.minus, self.plus)

    def of(self, columns: Columns) -> Any:
        total = 0.0
        for part in self.plus:
            total = total + columns[part]
        for part in self.minus:
            total = total - columns[part]
        return total


class Test(NamedTuple):
    """Whether `term` is at most `threshold` or, for a category, is one of `levels`."""

    term: Term
    threshold: float = 0.0
    blank: bool = False
    """The answer where a number is blank."""
    levels: tuple[int, ...] = ()

    def passes(self, columns: Columns) -> Any:
        value = self.term.of(columns)
        if self.levels and isinstance(value, float):
            return (BLANK if value != value else value) in self.levels
        if self.levels:
            return np.isin(np.nan_to_num(value, nan=BLANK), self.levels)
        return np.logical_not(value > self.threshold) if self.blank else value <= self.threshold


class Leaf(NamedTuple):
    """Wants the amount that brings `term` to `level`. With no term, that is a constant action."""

    level: float
    term: Term = Term()

    @property
    def leaves(self) -> int:
        return 1

    def wanted(self, columns: Columns) -> Any:
        return self.level - self.term.of(columns)


class Branch(NamedTuple):
    test: Test
    yes: "Tree"
    no: "Tree"

    @property
    def leaves(self) -> int:
        return self.yes.leaves + self.no.leaves

    def wanted(self, columns: Columns) -> Any:
        passes = self.test.passes(columns)
        if not isinstance(passes, np.ndarray):
            return (self.yes if passes else self.no).wanted(columns)
        return np.where(passes, self.yes.wanted(columns), self.no.wanted(columns))


Tree = Leaf | Branch


def nodes(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Tree]]:
    """Every node, each before those under it."""
    yield path, tree
    if isinstance(tree, Branch):
        yield from nodes(tree.yes, (*path, True))
        yield from nodes(tree.no, (*path, False))


def grafted(tree: Tree, path: Path, new: Tree) -> Tree:
    """`tree`, with `new` in place of the node at `path`."""
    if not path or isinstance(tree, Leaf):
        return new
    if path[0]:
        return tree._replace(yes=grafted(tree.yes, path[1:], new))
    return tree._replace(no=grafted(tree.no, path[1:], new))


def term_of(node: Tree) -> Term:
    return node.term if isinstance(node, Leaf) else node.test.term


def parts_used(tree: Tree) -> list[int]:
    return sorted({part for _, node in nodes(tree) for part in term_of(node).parts})


def length(tree: Tree) -> tuple[int, int]:
    """What there is to read: the leaves, and then the parts that are named."""
    return tree.leaves, sum(len(term_of(node).parts) for _, node in nodes(tree))


def gappy_parts(states: np.ndarray) -> tuple[int, ...]:
    """Those that are blank in some row of `states`."""
    return tuple(np.flatnonzero(np.isnan(states).any(axis=0)).tolist())
