"""Weighted states, with the regret of each action: a stand-in for a problem that is quick to fit.

A rule loses the sum, over the states that it visits, of the regret of its action there (the
performance difference lemma; Kakade and Langford, 2002). A sample holds the visits fixed.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.rules.offers import Menu
from bellmark.rules.search.splits import Sorted, best_splits
from bellmark.rules.search.terms import MOST_COMBINED, terms_of
from bellmark.rules.tree import BLANK, STAGE, Branch, Leaf, Term, Test, Tree, gappy_parts
from bellmark.states.parts import UNKNOWN, Part

_MOST_ROWS, _MOST_CELLS = 3000, 2_000_000  # states, and states times actions
_MOST_CONSTANTS, _MOST_LEVELS = 32, 24  # the leaves that a split chooses among
_MOST_THRESHOLDS = 300  # beyond this many values, real numbers are rounded
_MOST_NAMED = 4  # levels in one test
_CALL = 12_000  # what a step costs in Python, in entries read
_TIE = 1e-9  # a share of the cost that is only rounding


class Sample:
    """`columns` has a row for each of `parts`. `regret` has one for each state, and a column for
    each action of `menu`; where that is not on offer, it is the regret of the one taken instead.
    Only if the actions are `quantities`, and not mere codes, may a leaf bring a term to a level.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        columns: np.ndarray,
        menu: Menu,
        weights: np.ndarray,
        regret: np.ndarray,
        quantities: bool,
        combining: bool = True,
    ) -> None:
        self.parts, self.columns, self.menu, self.weights = parts, columns, menu, weights
        self.costs = weights[:, None] * (regret - regret.min(axis=1, keepdims=True))
        self.everywhere = np.ones(len(weights), np.bool_)
        self.work = 0.0
        self._passes: dict[Test, np.ndarray] = {}
        self._costs: dict[Tree, np.ndarray] = {}
        self._quantities, self._leaves = quantities, list[Leaf]()
        self._choose_terms(combining)

    def plain(self) -> "Sample":
        """The same, for trees that use single parts only."""
        regret = self.costs / self.weights[:, None]
        return Sample(self.parts, self.columns, self.menu, self.weights, regret, False, False)

    def imitating(self) -> "Sample":
        """The same, with all mistakes alike. A slight one, made for ever, is not slight."""
        mistakes = 1.0 * (self.costs > _TIE * self.costs.max(axis=1, keepdims=True))
        tied = np.arange(len(self.menu)) != mistakes.argmin(axis=1)[:, None]
        mistakes += 0.01 * tied  # another best action may lead where the sample has no weight
        return Sample(self.parts, self.columns, self.menu, self.weights, mistakes, self._quantities)

    def perturbed(self, rng: np.random.Generator) -> "Sample":
        """The same, with the regrets made more or less at random, to suggest other trees."""
        regret = self.costs / self.weights[:, None] * rng.lognormal(0, 2, self.costs.shape)
        return Sample(self.parts, self.columns, self.menu, self.weights, regret, self._quantities)

    def passes(self, test: Test) -> np.ndarray:
        if (known := self._passes.get(test)) is None:
            known = self._passes[test] = test.passes(self.columns)
        return known

    def cost(self, tree: Tree) -> np.ndarray:
        """What each row costs under `tree`."""
        if (known := self._costs.get(tree)) is not None:
            return known
        if isinstance(tree, Branch):
            known = np.where(self.passes(tree.test), self.cost(tree.yes), self.cost(tree.no))
        else:
            known = self.costs[self._rows, self.menu.nearest(tree.wanted(self.columns))]
        self.work += _CALL + 8 * len(known)
        self._costs[tree] = known
        return known

    def total(self, tree: Tree, inside: np.ndarray | None = None) -> float:
        self.work += _CALL
        return float(np.sum(self.cost(tree) if inside is None else self.cost(tree) * inside))

    def best_leaf(self, inside: np.ndarray) -> Leaf:
        self.work += _CALL + self._options.size / 4
        return self._leaves[_first_least(np.einsum("i,ij", inside * 1.0, self._options[:, :-1]))]

    def splits(self, inside: np.ndarray, kept: Sequence[Tree] = ()) -> "Splits":
        """The best branch on each term. Its sides are two `kept`, or else the one or any leaves."""
        key = inside.tobytes(), *kept
        if (known := self._splits.get(key)) is not None:
            return known
        if len(kept) == 2:
            options, costs = list(kept), np.column_stack([self.cost(each) for each in kept])
        else:
            options, costs = [*self._leaves, *(kept or self._leaves[:1])], self._options
            costs[:, -1] = self.cost(options[-1])
        rows = np.count_nonzero(inside)
        self.work += 4 * _CALL + len(self.terms) * (len(inside) + rows * (4 + len(options) / 3))
        known = self._splits[key] = Splits(
            self, inside, options, best_splits(self._sorted, costs, inside)
        )
        return known

    def values(self, term: Term) -> np.ndarray:
        """The values of a numeric `term` that a test can tell apart, in order."""
        values = np.unique(self._keys(term, False))
        return values[np.isfinite(values)]

    def is_whole(self, term: Term) -> bool:
        return all(self.parts[at].kind == "integer" for at in term.parts)

    def offer(self, leaves: Iterable[Leaf]) -> None:
        """Add to the leaves that splits choose among. The simplest come first, and so win ties."""
        listed = dict.fromkeys([*self._leaves, *leaves])
        self._leaves = sorted(listed, key=lambda leaf: len(leaf.term.parts))
        self._options = np.column_stack(
            [self.cost(leaf) for leaf in (*self._leaves, self._leaves[0])]
        )
        self._splits: dict[Any, Splits] = {}

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.arange(len(self.weights))

    def _choose_terms(self, combining: bool) -> None:
        """Where there are too many parts to combine, take those that do most alone."""
        self.offer(self._constants())
        varied = np.fmax.reduce(self.columns, axis=1) > np.fmin.reduce(self.columns, axis=1)
        numbers = [at for at, p in enumerate(self.parts) if p.kind != "category" and varied[at]]
        if combining and len(numbers) > MOST_COMBINED:
            self._sort(terms_of(self.parts, ()))
            alone = self.splits(self.everywhere).found["cost"]
            numbers = sorted(sorted(numbers, key=alone.__getitem__)[:MOST_COMBINED])
        terms = terms_of(self.parts, numbers * combining)
        self._sort(terms)
        stocks = {at for at in numbers if self._quantities and self.parts[at] is not STAGE}
        self.levels = self._levels([term for term in terms if stocks.issuperset(term.parts)])
        self.offer(self.levels)

    def _sort(self, terms: list[Term]) -> None:
        """A number that may be blank is sorted twice, so that blanks can go to either side."""
        gappy = set(gappy_parts(self.columns.T))
        twice = [t for t in terms if gappy.intersection(t.parts) and not self._is_category(t)]
        self.terms = [(term, False) for term in terms] + [(term, True) for term in twice]
        keys = np.array([self._keys(*each) for each in self.terms]).reshape(-1, len(self.weights))
        order = np.argsort(keys, axis=1)
        kinds = np.array([self._is_category(term) for term, _ in self.terms], np.bool_)
        self._sorted = Sorted(order.astype(np.uint32), np.take_along_axis(keys, order, 1), kinds)
        self.work += len(self.terms) * (2 * _CALL + 30 * len(self.weights))

    def _is_category(self, term: Term) -> bool:
        return self.parts[term.parts[0]].kind == "category"

    def _keys(self, term: Term, blank: bool) -> np.ndarray:
        values = term.of(self.columns)
        if self._is_category(term):
            return np.nan_to_num(values, nan=BLANK)
        if not self.is_whole(term):
            distinct = np.unique(values[np.isfinite(values)])
            if len(distinct) > _MOST_THRESHOLDS:
                spread = distinct[-len(distinct) // 4] - distinct[len(distinct) // 4]
                digits = 1 - math.floor(math.log10(spread))
                values = np.round(np.ceil(values * 10.0**digits) / 10.0**digits, digits)
        return np.where(np.isnan(values), -np.inf if blank else np.inf, values)

    def _constants(self) -> list[Leaf]:
        """The actions that are best most often."""
        votes = np.einsum("i,ij", self.weights, self.costs == 0)
        kept = np.sort(np.argsort(-votes, kind="stable")[:_MOST_CONSTANTS])
        return list(map(Leaf, self.menu.amounts[kept].tolist()))

    def _levels(self, terms: list[Term]) -> list[Leaf]:
        """The levels to which the best action most often brings a term."""
        amounts, step, best = self.menu.amounts, self.menu.step, self.costs.argmin(axis=1)
        voted: list[tuple[float, Leaf]] = []
        telling = self.weights * (best > 0)  # any low enough level asks for the least action
        for term in (signed for each in terms for signed in (each, each.negated())):
            value = term.of(self.columns)
            reached = value + amounts[best]
            if not self.is_whole(term):
                reached = np.round(np.round(reached / step) * step, 12)
            levels, level = np.unique(reached, return_inverse=True)
            votes = np.bincount(level, telling * np.isfinite(value))
            least, most = np.fmin.reduce(value), np.fmax.reduce(value)
            # A leaf that can take only two actions is a test in disguise.
            votes[self.menu.nearest(levels - least) - self.menu.nearest(levels - most) < 2] = 0
            top = np.argsort(-votes, kind="stable")[: _MOST_LEVELS // 4].tolist()
            voted += [(votes[at], Leaf(levels[at].item() + 0.0, term)) for at in top if votes[at]]
            self.work += 8 * _CALL + 40 * len(value)
        return [leaf for _, leaf in sorted(voted, key=lambda each: -each[0])[:_MOST_LEVELS]]


class Splits:
    """The best branch of some rows on each of a sample's terms."""

    def __init__(
        self, sample: Sample, inside: np.ndarray, options: Sequence[Tree], found: np.ndarray
    ) -> None:
        self._sample, self._inside, self._options, self.found = sample, inside, options, found

    @cached_property
    def best(self) -> Branch | None:
        """Ties go to the simpler term."""
        return self.on(_first_least(self.found["cost"])) if len(self.found) else None

    def on(self, number: int) -> Branch | None:
        """The branch on the term with this `number`, if any does better than one option alone."""
        sample, (cost, below, above, *sides) = self._sample, self.found[number].item()
        if cost == np.inf:
            return None
        (term, blank), (yes, no) = sample.terms[number], (self._options[at] for at in sides)
        if sample.parts[term.parts[0]].kind != "category":
            threshold = below if sample.is_whole(term) else roundest(below, above)
            return Branch(Test(term, threshold + 0.0, blank), yes, no)
        level = np.nan_to_num(term.of(sample.columns), nan=BLANK).astype(np.int64) - BLANK
        gain = np.bincount(level, (sample.cost(no) - sample.cost(yes)) * self._inside)
        gain[UNKNOWN - BLANK : UNKNOWN - BLANK + 1] = 0  # such a level has no name to print
        named = [at + BLANK for at in np.argsort(-gain)[:_MOST_NAMED].tolist() if gain[at] > 0]
        return Branch(Test(term, levels=tuple(sorted(named))), yes, no) if named else None


def drawn(
    weights: np.ndarray, actions: int, rng: np.random.Generator, most: int = _MOST_ROWS
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, with weights that keep every sum unbiased (priority sampling; Duffield, 2007)."""
    rows, most = np.flatnonzero(weights), min(most, max(_MOST_CELLS // actions, 100))
    if len(rows) <= most:
        return rows, weights[rows]
    # The square root gives rare states a voice, where a mistake may cost much.
    size = np.sqrt(weights[rows])
    priority = size / (1 - rng.random(len(rows)))
    top = np.argpartition(-priority, most)
    kept = np.sort(top[:most])
    return rows[kept], size[kept] * np.maximum(size[kept], priority[top[most]])


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and under `high`."""
    if low <= 0 < high and math.isfinite(low):
        return 0.0
    if math.isfinite(low) and math.isfinite(high):
        coarsest = -math.floor(math.log10(max(abs(low), abs(high))))
        for digits in range(coarsest, coarsest + 16):
            for near in (round(low, digits), round((low + high) / 2, digits)):
                if low <= near < high:
                    return near
    return low


def is_less(cost: float, other: float) -> bool:
    """By more than rounding."""
    return cost < other - _TIE * abs(other)


def _first_least(costs: np.ndarray) -> int:
    least = costs.min()
    return int(np.argmax(costs <= least + _TIE * abs(least)))
