"""A rule for the rollouts of a compiled simulator."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Environment
from bellmark.rules.offers import Menu
from bellmark.rules.search.terms import MOST_COMBINED
from bellmark.rules.tree import Leaf, Tree, nodes, term_of

_NODE = struct(
    yes=np.int64,  # NONE at a leaf
    no=np.int64,
    number=np.float64,  # the threshold or level
    added=np.int64,
    size=np.int64,
    parts=(np.int64, MOST_COMBINED),  # `size` of them, of which the first are `added`
)


@record
class CompiledRule(NamedTuple):
    nodes: np.ndarray
    amounts: np.ndarray
    """Those of the simulator's actions."""
    numeric: bool
    row: np.ndarray

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        row, node = self.row, self.nodes[0]
        environment.observe(state, row[:-1])
        row[-1] = stage
        while node.yes != NONE:
            node = self.nodes[node.yes if self.term(node) <= node.number else node.no]
        rng.bits()  # as asking does, so that a seed gives the same steps either way
        wanted, (first, last) = node.number - self.term(node), environment.pairs(state)
        chosen, least = first, (np.inf, np.inf)
        for pair in range(first, last):
            amount = self.amounts[environment.action(state, pair)]
            distance = abs(amount - wanted) if self.numeric else 1.0 * (amount != wanted)
            if (distance, amount) < least:
                chosen, least = pair, (distance, amount)
        return chosen - first

    def term(self, node: Any) -> float:
        total = 0.0
        for at in range(node.size):
            total += self.row[node.parts[at]] if at < node.added else -self.row[node.parts[at]]
        return total


def compiled(tree: Tree, menu: Menu, adapter: Any) -> CompiledRule | None:
    """For a `tree` on numbers that are never blank, which the adapter's vectors hold in order."""
    ranks = menu.ranks(adapter.actions)
    if ranks.min() < 0:
        return None
    places = {path: place for place, (path, _) in enumerate(nodes(tree))}
    table = np.zeros(len(places), _NODE)
    for place, (path, node) in enumerate(nodes(tree)):
        sides = (places.get((*path, side), NONE) for side in (True, False))
        term, number = term_of(node), node.level if isinstance(node, Leaf) else node.test.threshold
        parts = np.resize(term.parts, MOST_COMBINED)
        table[place] = *sides, number, len(term.plus), len(term.parts), parts
    return CompiledRule(
        table, menu.amounts[ranks], menu.numeric, np.zeros(adapter.rows.shape[1] + 1)
    )
