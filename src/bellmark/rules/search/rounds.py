"""The search for the best short rule: samples propose trees, and a judge says what each loses.

Work is counted in entries read, never timed, so a problem always gives the same rule.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from bellmark.base.progress import progress
from bellmark.rules.offers import MOST_CODES
from bellmark.rules.search.fitting import fitted, plainer, pruned, refitted, shaken, sprouted
from bellmark.rules.search.sample import Sample, is_less
from bellmark.rules.tree import Branch, Leaf, Tree, grafted, length, nodes, term_of

_EVERY_SIZE = 8  # beyond this many leaves, sizes grow by a quarter
_STRICTER = 4  # a part less to read is worth this many times less than a leaf less
_SHAKES, _TRIED = 6, 3  # in a round: trees fitted, and the best of them that are judged


class Judge(ABC):
    """What a problem tells the search."""

    allowance: float
    """The work to spend on each number of leaves."""
    work: float = 0.0
    patience = 10
    """How many rounds in a row may find nothing better."""
    guesses = False
    """Whether there are good trees that no sample favours, so that others are worth a trial."""

    @abstractmethod
    def loss(self, tree: Tree) -> float:
        """What `tree` earns less than some fixed amount."""

    @abstractmethod
    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        """The states that `visitors` meet, where None is the policy to be shortened.

        Regret is measured by that policy's values or, in the share `own`, by the first visitor's.
        """

    @abstractmethod
    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        """Whether it is of no account that `tree` loses `excess` more than `best`."""

    def admits(self, tree: Tree) -> bool:
        """Whether it may be the answer. One that may not is chosen only if there is no other."""
        return True

    def is_perfect(self, tree: Tree) -> bool:
        """Whether no rule can be better by enough to matter."""
        return False


def best_tree(judge: Judge, leaves: int, seed: int) -> Tree:
    """The shortest tree that is as good as the best found with up to `leaves`."""
    search, size = _TreeSearch(judge, seed), 0
    until = judge.work
    with progress("Finding a rule", leaves) as report:
        while size < leaves and not (size and judge.is_perfect(search.best(size))):
            size = min(size + (1 if size < _EVERY_SIZE else size // 4), leaves)
            until += judge.allowance
            if judge.work < until or size == leaves:  # costly sizes are made up for by skipping
                search.improve(size, max(until, judge.work + judge.allowance / 2))
            report(size)
    return search.shortest()


class _TreeSearch:
    def __init__(self, judge: Judge, seed: int) -> None:
        self.judge, self.rng = judge, np.random.default_rng(seed)
        self.losses: dict[Tree, float] = {}
        self.nudged: set[Tree] = set()
        self.failed: list[Tree] = []
        """Trees that a sample favoured and the judge did not. Their visits correct the next."""

    def best(self, leaves: int) -> Tree:
        return self._ranked(leaves)[0]

    def improve(self, leaves: int, until: float) -> None:
        judge, idle = self.judge, 0
        for turn in count():
            before = self.losses[self.best(leaves)] if self.losses else np.inf
            sample = self._round(leaves, turn, until)
            if turn:  # the best, or after rounds that found nothing better, one of its rivals
                rivals = self._ranked(leaves)[: 1 + idle]
                fresh = [tree for tree in rivals if tree not in self.nudged]
                self._nudge(sample, (fresh or rivals)[0], until)
            if idle and judge.guesses:
                self._guess(sample, leaves, until)
            best = self.best(leaves)
            idle = 0 if self.losses[best] < before else idle + 1
            if judge.work >= until or idle >= judge.patience or judge.is_perfect(best):
                return

    def shortest(self) -> Tree:
        until = self.judge.work + self.judge.allowance / 2
        tree, last = self._chosen(), None
        while tree != last and self.judge.work < until:
            sample = self.judge.sample([tree, None], 0.5, self.rng)
            smaller = pruned(sample, tree)
            for each in smaller:  # a leaf that nothing comes to goes, whatever the work so far
                if sample.total(each) == sample.total(tree):
                    self._loss(each)
            smaller = [refitted(sample, each) for each in smaller[:_TRIED]]
            plain = sample.plain()
            afresh = _fits(plain, None, tree.leaves, self.rng, self.judge.allowance)
            for each in sorted([*smaller, *plainer(sample, tree), *afresh], key=sample.total):
                if self.judge.work < until:
                    self._loss(each)
            self.judge.work += sample.work + plain.work
            tree, last = self._chosen(), tree
        return tree

    def _round(self, leaves: int, turn: int, until: float) -> Sample:
        """Fit trees to one sample, and judge the most promising."""
        judge, rng = self.judge, self.rng
        ranked = self._ranked(leaves)
        parent = ranked[int(rng.random() ** 2 * min(turn, len(ranked)))] if ranked else None
        # Samples take turns, since each kind misleads in its own way.
        if parent is None or turn % 4 == 3:
            parent, sample = None, judge.sample([None], 0.0, rng)
            sample = sample.imitating() if turn % 8 == 3 else sample
        else:
            own = (0.5, 1.0, 0.0)[turn % 4]
            sample = judge.sample([parent, *[None] * (own < 1), *self.failed[-2:]], own, rng)
        found = _fits(sample, parent, leaves, rng, judge.allowance)
        judge.work += sample.work
        new = [tree for tree in found if tree not in self.losses]
        if not new:  # the sample has nothing more to say
            new = _fits(perturbed := sample.perturbed(rng), parent, leaves, rng, judge.allowance)
            judge.work += perturbed.work
        for tree in new[:_TRIED]:
            self._loss(tree)
            if judge.work >= until - judge.allowance / 2:
                break
        self.failed += [tree for tree in new[:1] if tree != self.best(leaves)]
        return sample

    def _guess(self, sample: Sample, leaves: int, until: float) -> None:
        """Give one of the best shorter trees a new case at random, and nudge that."""
        shorter = self._ranked(leaves - 1)[:_TRIED]
        if shorter and self.judge.work < until:
            tree = sprouted(sample, shorter[self.rng.integers(len(shorter))], self.rng)
            self._loss(tree)
            self._nudge(sample, tree, until)

    def _nudge(self, sample: Sample, tree: Tree, until: float) -> None:
        """Change `tree` a little at a time while that helps, which no sample can foresee."""
        while tree not in self.nudged:
            self.nudged.add(tree)
            for near in sorted(_neighbours(sample, tree), key=sample.total):
                if self.judge.work >= until:
                    return
                if is_less(self._loss(near), self.losses[tree]):
                    tree = near
                    break

    def _loss(self, tree: Tree) -> float:
        if tree not in self.losses:
            self.losses[tree] = self.judge.loss(tree)
        return self.losses[tree]

    def _ranked(self, leaves: int) -> list[Tree]:
        """One tree for each loss, from the least."""
        small = (tree for tree in self.losses if tree.leaves <= leaves)
        by_loss: dict[float, Tree] = {}
        for tree in sorted(small, key=lambda tree: (self.losses[tree], tree.leaves)):
            by_loss.setdefault(self.losses[tree], tree)
        return list(by_loss.values())

    def _chosen(self) -> Tree:
        """The fewest leaves that will do, and then the fewest parts."""
        by_loss = sorted(self.losses, key=self.losses.__getitem__)
        by_loss = list(filter(self.judge.admits, by_loss)) or by_loss[:1]
        fewest = self._first_as_good(sorted(by_loss, key=lambda tree: tree.leaves), by_loss[0], 1)
        rivals = (tree for tree in by_loss if tree.leaves == fewest.leaves)
        return self._first_as_good(sorted(rivals, key=length), fewest, _STRICTER)

    def _first_as_good(self, trees: list[Tree], best: Tree, strictness: float) -> Tree:
        least = np.inf
        for tree in trees:
            if (loss := self.losses[tree]) < least:  # else one that lost no more was refused
                least, excess = loss, strictness * (loss - self.losses[best])
                if excess <= 0 or self.judge.is_as_good(tree, best, excess):
                    return tree
        return best


def _fits(
    sample: Sample, parent: Tree | None, leaves: int, rng: np.random.Generator, allowance: float
) -> list[Tree]:
    """A few trees that suit `sample`, the best first."""
    if parent:
        sample.offer(node for _, node in nodes(parent) if isinstance(node, Leaf))
    tree = fitted(sample, parent or sample.best_leaf(sample.everywhere), leaves)
    found = {sample.total(tree): tree}
    for _ in range(_SHAKES * (leaves > 1)):
        if sample.work > allowance / 8:
            break
        tree = shaken(sample, found[min(found)], leaves, rng)
        found.setdefault(sample.total(tree), tree)
    return [found[cost] for cost in sorted(found)]


def _neighbours(sample: Sample, tree: Tree) -> Iterator[Tree]:
    """`tree` with one number moved, or with all those on one term moved together."""
    for direction in (1, -1):
        together: dict[object, Tree] = {}
        for path, node in nodes(tree):
            for place, moved in enumerate(_moved(sample, node, direction)):
                yield grafted(tree, path, moved)
                if place == 0:  # a node comes before those under it, so this undoes no move
                    term = term_of(node)
                    together[term] = grafted(together.get(term, tree), path, moved)
        yield from together.values()


def _moved(sample: Sample, node: Tree, direction: int) -> Iterator[Tree]:
    """By the least step, and by a longer one where there are many."""
    menu = sample.menu
    if isinstance(node, Branch):
        if not node.test.levels:
            values, threshold = sample.values(node.test.term), node.test.threshold
            for value in _beside(values, threshold, direction):
                yield node._replace(test=node.test._replace(threshold=value))
    elif node.term.parts:
        for steps in (*_strides(len(menu)), 2):  # one step may change nothing, or tie
            yield node._replace(level=round(node.level + direction * steps * menu.step, 12))
    elif menu.numeric and len(menu) > MOST_CODES:
        yield from map(Leaf, _beside(menu.amounts, node.level, direction))
        for level in sample.levels[:1]:  # where the nearest action stands in, the two may act alike
            yield level._replace(level=level.level + direction * menu.step)
    else:
        others = menu.amounts[direction * (menu.amounts - node.level) > 0]
        yield from map(Leaf, others[::direction][:MOST_CODES].tolist())


def _beside(values: np.ndarray, value: float, direction: int) -> list[float]:
    place = np.searchsorted(values, value, "right") - 1
    places = (place + direction * steps for steps in _strides(len(values)))
    return [float(f"{values[at]:.15g}") for at in places if 0 <= at < len(values)]


def _strides(among: int) -> list[int]:
    return [1, among // 16] if among >= 48 else [1]
