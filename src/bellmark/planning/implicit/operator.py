"""The Bellman operator of a model whose rows come in blocks. See sources/dynamics/blocks.py."""

from functools import partial
from typing import Any

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.model.choices import offsets
from bellmark.planning.bellman import BellmanOperator, Residual
from bellmark.planning.linalg.rows import Product, Rows
from bellmark.sources.dynamics.blocks import MIX, Block, Patterns
from bellmark.sources.dynamics.unstored import UnstoredMDP

_SHARED_BITS = 14
_LONG_PATTERN = 8  # a shorter one is summed sooner than its sum is looked up
_FEW_ENTRIES = 2_000_000
_ONE, _TWO = np.uint64(1), np.uint64(2)

Changes = tuple[float, float, float]
"""The least and greatest change in a value, and the largest new value."""


class BlockOperator(BellmanOperator):
    """A choice is the number of a pair. With `only`, those are the pairs on offer."""

    def __init__(self, mdp: UnstoredMDP, only: np.ndarray | None = None) -> None:
        self.mdp, self.rows, recipe = mdp, mdp.rows, mdp.recipe
        self.size, self.discount, self.ends = len(mdp.states) + 1, mdp.discount, recipe.ends
        self.cost = recipe.entries
        self._only = None if only is None else self._narrowed(only)

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        updated[-1], choices[-1] = 0.0, -1
        low, high, largest = np.array(self.back_up_blocks(values, updated, choices)).T
        terms, cancelled = len(self.mdp.recipe.noise.values), self.mdp.recipe.cancelled
        return Residual.of(low.min(), high.max(), largest.max(), terms, cancelled)

    def back_up_blocks(
        self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray, blocks: Any = None
    ) -> list[Changes]:
        rows, sign = self.rows, self.mdp.objective.sign

        def back_up(block: int) -> Changes:
            states = rows.states(block)
            if self._only is None:
                (made, patterns), first = rows.get(block), rows.first_pair(block)
            else:
                made, patterns, pairs = self._only[block]
                (first := offsets(pairs >= 0)).flags.writeable = False
            shared = np.zeros((2, 1 << _SHARED_BITS))
            results = values[states], updated[states], choices[states]
            changes = _back_up(made, patterns, first, sign, self.discount, values, shared, *results)
            if self._only is not None:
                choices[states] = pairs
            return changes

        return rows.each(back_up, self._effort(), "Passing over the model", blocks)

    def _effort(self) -> int:
        return self.mdp.recipe.outcomes if None in self.rows.kept else self.cost

    def _narrowed(
        self, choices: np.ndarray, paying: bool = True
    ) -> list[tuple[Block, Patterns, np.ndarray]]:
        def narrow(block: int) -> Any:
            pairs = choices[self.rows.states(block)].astype(np.int32)
            made, patterns = self.rows.get_only(block, pairs[pairs >= 0])
            return made if paying else made._replace(reward=np.empty(0)), patterns, pairs

        return self.rows.each(narrow, self._effort() // 4, "Following the policy")

    def chain(self, choices: np.ndarray) -> Rows | Product:
        narrowed = self._only or self._narrowed(choices, paying=False)
        lengths = np.zeros(self.size, np.int32)
        for block, (made, patterns, pairs) in enumerate(narrowed):
            _measure(made, patterns, pairs, lengths[self.rows.states(block)])
        cost = int(lengths.sum(dtype=np.int64))
        # Short rows mean slow mixing, for which the solvers that need the matrix are far quicker.
        if not self.ends and cost <= max(_LONG_PATTERN * self.size, _FEW_ENTRIES):
            return self._spelt_out(narrowed, offsets(lengths))
        return Product(partial(self._expect, narrowed, cost), self.size, cost)

    def _spelt_out(self, narrowed: list[Any], first: np.ndarray) -> Rows:
        target, probability = np.empty(first[-1], np.int32), np.empty(first[-1])
        for block, (made, patterns, _) in enumerate(narrowed):
            _spell_out(made, patterns, first[self.rows.edges[block]], target, probability)
        return Rows.of(first, target, probability)

    def _expect(self, narrowed: list[Any], cost: int, values: np.ndarray) -> np.ndarray:
        means, values = np.empty(self.size), np.require(values, float, ["C", "W"])
        means[-1] = 0.0

        def expect(block: int) -> None:
            made, patterns, pairs = narrowed[block]
            _expect(made, patterns, pairs, values, means[self.rows.states(block)])

        self.rows.each(expect, cost, "Following the policy", runs_code=False)
        return means


@inline
def _mean(patterns: Patterns, pattern: int, base: int, values: np.ndarray) -> float:
    """The order of the sums is fixed, so that every machine gets the same digits."""
    at, end = np.uint64(patterns.first[pattern]), np.uint64(patterns.first[pattern + 1])
    even = odd = 0.0
    while at + _ONE < end:
        even += patterns.probability[at] * values[np.uint64(base + patterns.offset[at])]
        odd += (
            patterns.probability[at + _ONE] * values[np.uint64(base + patterns.offset[at + _ONE])]
        )
        at += _TWO
    if at < end:
        even += patterns.probability[at] * values[np.uint64(base + patterns.offset[at])]
    return even + odd


@lean_kernel
def _back_up(
    block: Block,
    patterns: Patterns,
    first: np.ndarray,
    sign: float,
    discount: float,
    values: np.ndarray,
    shared: np.ndarray,
    old: np.ndarray,
    updated: np.ndarray,
    choices: np.ndarray,
) -> Changes:
    """`shared` remembers recent expectations, each under the number of its pair plus 1."""
    low, high, largest = np.inf, -np.inf, 0.0
    for state in range(len(updated)):
        best, chosen = -np.inf, -1
        for pair in range(
            np.uint64(first[state] - first[0]), np.uint64(first[state + 1] - first[0])
        ):
            pattern, base = block.pattern[pair], block.base[pair]
            if patterns.first[pattern + 1] - patterns.first[pattern] < _LONG_PATTERN:
                mean = _mean(patterns, pattern, base, values)
            else:
                slot = np.uint64((np.int64(pattern) << 32) + base) * MIX >> np.uint64(
                    64 - _SHARED_BITS
                )
                twin = np.uint64(shared[0, slot]) - _ONE
                if (
                    not shared[0, slot]
                    or block.pattern[twin] != pattern
                    or block.base[twin] != base
                ):
                    shared[0, slot], shared[1, slot] = (
                        pair + _ONE,
                        _mean(patterns, pattern, base, values),
                    )
                mean = shared[1, slot]
            worth = sign * block.reward[pair] + discount * mean
            if worth > best or chosen < 0:
                best, chosen = worth, first[0] + np.int64(pair)
        updated[state], choices[state] = (0.0 if chosen < 0 else best), chosen
        if chosen >= 0:
            low, high = min(low, best - old[state]), max(high, best - old[state])
            largest = max(largest, abs(best)) if best == best else np.inf
    return low, high, largest


@lean_kernel
def _expect(
    block: Block, patterns: Patterns, pairs: np.ndarray, values: np.ndarray, means: np.ndarray
) -> None:
    row = 0
    for state in range(len(means)):
        means[state] = 0.0
        if pairs[state] >= 0:
            means[state] = _mean(patterns, block.pattern[row], block.base[row], values)
            row += 1


@lean_kernel
def _measure(block: Block, patterns: Patterns, pairs: np.ndarray, lengths: np.ndarray) -> None:
    row = 0
    for state in range(len(lengths)):
        if pairs[state] >= 0:
            lengths[state] = (
                patterns.first[block.pattern[row] + 1] - patterns.first[block.pattern[row]]
            )
            row += 1


@lean_kernel
def _spell_out(
    block: Block, patterns: Patterns, written: int, target: np.ndarray, probability: np.ndarray
) -> None:
    for row in range(len(block.base)):
        for at in range(patterns.first[block.pattern[row]], patterns.first[block.pattern[row] + 1]):
            target[written] = block.base[row] + patterns.offset[at]
            probability[written] = patterns.probability[at]
            written += 1
