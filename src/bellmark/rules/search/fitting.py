"""Trees that cost little on a sample.

They grow best first, and each node is then refitted with the others held still (tree alternating
optimisation; Carreira-Perpiñán and Tavallali, 2018).
"""

from collections.abc import Iterator

import numpy as np

from bellmark.rules.search.sample import Sample, is_less
from bellmark.rules.tree import Branch, Leaf, Path, Term, Test, Tree, grafted, length


def fitted(sample: Sample, tree: Tree, leaves: int) -> Tree:
    """`tree`, refitted, and grown to as many as `leaves` while that costs less."""
    tree = refitted(sample, tree)
    while tree.leaves < leaves and (larger := _grown(sample, tree)) is not None:
        tree = refitted(sample, larger)
    return tree


def refitted(sample: Sample, tree: Tree) -> Tree:
    while (again := _refit(sample, tree, sample.everywhere)) != tree:
        if not is_less(sample.total(again), sample.total(tree)):
            return again
        tree = again
    return tree


def pruned(sample: Sample, tree: Tree) -> list[Tree]:
    """The trees that lack one of the leaves of `tree`, the cheapest first."""
    smaller = [
        grafted(tree, path, kept)
        for path, node, _ in _regions(sample, tree)
        if isinstance(node, Branch)
        for kept, dropped in ((node.yes, node.no), (node.no, node.yes))
        if isinstance(dropped, Leaf)
    ]
    return sorted(smaller, key=sample.total)


def shaken(sample: Sample, tree: Tree, leaves: int, rng: np.random.Generator) -> Tree:
    """`tree` with one node begun afresh, from a test that is good and need not be the best."""
    regions = list(_regions(sample, tree))
    path, node, inside = regions[rng.integers(len(regions))]
    splits = sample.splits(inside, [node] * (isinstance(node, Branch) and rng.random() < 0.5))
    if ranked := np.argsort(splits.found["cost"], kind="stable").tolist():
        number = ranked[int(len(ranked) * rng.random() ** 3)]
        tree = grafted(tree, path, splits.on(number) or sample.best_leaf(inside))
    if tree.leaves > leaves:
        tree = refitted(sample, tree)
    while tree.leaves > leaves:
        tree = pruned(sample, tree)[0]
    while tree.leaves < leaves and (larger := _grown(sample, tree, above=False)) is not None:
        tree = larger
    return fitted(sample, tree, leaves)


def sprouted(sample: Sample, tree: Tree, rng: np.random.Generator) -> Tree:
    """`tree` with a random test of one part at a random node, and another action on one side."""
    regions = list(_regions(sample, tree))
    path, node, inside = regions[rng.integers(len(regions))]
    if not inside.any():
        return tree
    row, part = rng.choice(np.flatnonzero(inside)), int(rng.integers(len(sample.parts)))
    if np.isnan(value := sample.columns[part, row].item()):
        return tree
    is_category, term = sample.parts[part].kind == "category", Term((part,))
    test = Test(term, levels=(int(value),)) if is_category else Test(term, value)
    leaf = Leaf(rng.choice(sample.menu.amounts).item())
    return grafted(tree, path, Branch(test, *[(leaf, node), (node, leaf)][rng.integers(2)]))


def plainer(sample: Sample, tree: Tree) -> Iterator[Tree]:
    """`tree` with fewer parts in one of its tests or leaves."""
    for path, node, inside in _regions(sample, tree):
        if isinstance(node, Leaf):
            constant = np.einsum("i,ij", inside * 1.0, sample.costs).argmin()
            if node.term.parts:
                yield grafted(tree, path, Leaf(sample.menu.amounts[constant].item()))
        elif (size := len(node.test.term.parts)) > 1:
            splits = sample.splits(inside, (node.yes, node.no))
            shorter = np.array([len(term.parts) < size for term, _ in sample.terms])
            if branch := splits.on(int(np.where(shorter, splits.found["cost"], np.inf).argmin())):
                yield grafted(tree, path, branch)


def _regions(sample: Sample, tree: Tree) -> Iterator[tuple[Path, Tree, np.ndarray]]:
    """Every node, with the rows that reach it."""
    waiting: list[tuple[Path, Tree, np.ndarray]] = [((), tree, sample.everywhere)]
    while waiting:
        yield (region := waiting.pop())
        path, node, inside = region
        if isinstance(node, Branch):
            passes = sample.passes(node.test)
            waiting.append(((*path, False), node.no, inside & ~passes))
            waiting.append(((*path, True), node.yes, inside & passes))


def _grown(sample: Sample, tree: Tree, above: bool = True) -> Tree | None:
    """With the one new test that gains most: in place of a leaf, or `above` a branch."""
    best, most = None, 0.0
    for path, node, inside in _regions(sample, tree):
        if isinstance(node, Branch) and not above:
            continue
        if branch := sample.splits(inside, [node] * isinstance(node, Branch)).best:
            before, after = sample.total(node, inside), sample.total(branch, inside)
            if is_less(after, before) and before - after > most:
                best, most = grafted(tree, path, branch), before - after
    return best


def _refit(sample: Sample, node: Tree, inside: np.ndarray) -> Tree:
    rivals: list[Tree | None]
    if isinstance(node, Leaf):
        rivals = [sample.best_leaf(inside)]
    else:
        passes = sample.passes(node.test)
        yes = _refit(sample, node.yes, inside & passes)
        no = _refit(sample, node.no, inside & ~passes)
        node, kept = Branch(node.test, yes, no), [x for x in (yes, no) if isinstance(x, Branch)]
        rivals = [yes, no, sample.splits(inside, kept).best]
    least = sample.total(node, inside)
    for rival in filter(None, rivals):
        cost = sample.total(rival, inside)
        if is_less(cost, least) or (not is_less(least, cost) and length(rival) < length(node)):
            node, least = rival, cost
    return node
