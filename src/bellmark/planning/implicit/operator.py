"""The Bellman operator of a model whose rows come in blocks. See dynamics/patterns.py."""

from functools import partial
from typing import Any

import numpy as np

from bellmark._jit import lean_kernel, wide
from bellmark.base.arrays import offsets
from bellmark.planning.bellman import BellmanOperator, Residual
from bellmark.planning.linalg.rows import Product, Rows
from bellmark.sources.dynamics.patterns import LONG_PATTERN, Block, Patterns, expectations
from bellmark.sources.dynamics.unstored import UnstoredMDP

_FEW_ENTRIES = 2_000_000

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
            means = expectations(made, patterns, values)
            results = values[states], updated[states], choices[states]
            changes = _choose(made.reward, means, first, sign, self.discount, *results)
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
            lengths[self.rows.states(block)][pairs >= 0] = patterns.length(made.pattern)
        cost = int(lengths.sum(dtype=np.int64))
        # Short rows mean slow mixing, for which the solvers that need the matrix are far quicker.
        if not self.ends and cost <= max(LONG_PATTERN * self.size, _FEW_ENTRIES):
            columns = zip(*(_spelt_out(*each[:2]) for each in narrowed), strict=True)
            target, probability = map(np.concatenate, columns)
            return Rows.of(offsets(lengths), target, probability)
        return Product(partial(self._expect, narrowed, cost), self.size, cost)

    def _expect(self, narrowed: list[Any], cost: int, values: np.ndarray) -> np.ndarray:
        means, values = np.zeros(self.size), np.require(values, float, ["C", "W"])

        def expect(block: int) -> None:
            made, patterns, pairs = narrowed[block]
            acting = slice(None) if len(pairs) == len(made.base) else pairs >= 0
            means[self.rows.states(block)][acting] = expectations(made, patterns, values)

        self.rows.each(expect, cost, "Following the policy", runs_code=False)
        return means


def _spelt_out(block: Block, patterns: Patterns) -> tuple[np.ndarray, np.ndarray]:
    first = offsets(lengths := patterns.length(block.pattern))
    at = (patterns.first[block.pattern] - first[:-1]).repeat(lengths) + np.arange(first[-1])
    return block.base.repeat(lengths) + patterns.offset[at], patterns.probability[at]


@lean_kernel
def _choose(
    reward: np.ndarray,
    means: np.ndarray,
    first: np.ndarray,
    sign: float,
    discount: float,
    old: np.ndarray,
    updated: np.ndarray,
    choices: np.ndarray,
) -> Changes:
    low, high, largest, start = np.inf, -np.inf, 0.0, first[0]
    for state in range(len(updated)):
        begin, end = np.uint64(first[state] - start), np.uint64(first[state + 1] - start)
        best, chosen, sound = -np.inf, begin, True
        for pair in range(begin, end):
            worth = sign * reward[pair] + (discount * means[pair] if discount else 0.0)
            best, chosen = (worth, np.uint64(pair)) if worth > best else (best, chosen)
            sound &= worth == worth
        updated[state], choices[state] = (best, start + wide(chosen)) if end > begin else (0.0, -1)
        # With a horizon, a state may be worth -inf, and that is exact.
        new, was = best if best > -np.inf else 0.0, old[state] if old[state] > -np.inf else 0.0
        if end > begin:
            low, high = min(low, new - was), max(high, new - was)
            largest = max(largest, abs(new)) if sound else np.inf
    return low, high, largest
