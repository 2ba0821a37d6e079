"""Terms from regression trees: each node is a flag (after Friedman and Popescu's RuleFit, 2008)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.offline.logged.steps import ratio
from bellmark.offline.terms.columns import CodedColumn, ModelTerm

_LEAVES, _LEAST_LEAF, _MOST_ROWS = 10, 15, 15_000

Conditions = dict[int, np.ndarray]
"""For each of some columns, the codes that pass."""


@dataclass(frozen=True)
class Grower:
    """Grows trees on the rows that have these `codes`."""

    columns: Sequence[CodedColumn]
    codes: np.ndarray
    weight: np.ndarray

    def nodes(self, among: Sequence[int], target: np.ndarray) -> Iterator[ModelTerm]:
        """Each node of a tree grown to `target`, and each of its splits alone."""
        for path, at, left in self._splits(among, target, _LEAVES):
            yield flag({at: left})
            if path:
                yield from _children(path, at, left)

    def corners(self, pair: Sequence[int], slope: np.ndarray, clue: np.ndarray) -> list[ModelTerm]:
        """The four corners of two columns that matter only together, which a tree would miss.

        The second is split where `clue` goes differently with the `slope` of the first, and then
        each is split again for the other's two sides.
        """
        sides, factor = {}, slope[self.codes[pair[0]]]
        for at in (pair[1], pair[0], pair[1]):
            target = (clue * (factor - factor.mean()))[:, None]
            for *_, left in self._splits([at], target, 2):
                sides[at], factor = left, 1.0 * left[self.codes[at]]
        if len(sides) < 2:
            return []
        centred = [1.0 * sides[at] - self.columns[at].shares @ sides[at] for at in pair]
        both = ModelTerm("node", tuple(pair), tuple(each[:, None] for each in centred))
        return [both, *(flag({at: side}) for at, side in sides.items())]

    def neighbours(
        self, node: ModelTerm, among: Sequence[int], effect: np.ndarray, left: np.ndarray
    ) -> Iterator[ModelTerm]:
        """`node` with each of its splits made afresh, and with one split more.

        `effect` is what the node would add to each row, and `left` is what the model leaves.
        """
        if not all(np.isin(table, (0, 1)).all() for table in node.tables):
            return
        own = {at: table[:, 0] > 0 for at, table in zip(node.columns, node.tables, strict=True)}
        partial = left + effect * node.features(self.codes)[0]
        target = (partial * effect / (effect**2 + 1e-300))[:, None]
        for dropped in (*own, None):
            path = {at: passing for at, passing in own.items() if at != dropped}
            weight = flag(path).features(self.codes)[0] * effect**2
            columns = among if dropped is None else [dropped]
            for _, at, side in self._splits(columns, target, 2, weight):
                yield from _children(path, at, side)
            if path and dropped is not None:
                yield flag(path)

    def _splits(
        self, among: Sequence[int], target: np.ndarray, leaves: int, focus: np.ndarray | None = None
    ) -> Iterator[tuple[Conditions, int, np.ndarray]]:
        """For each split, the way to it, its column, and the codes that go left."""
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        weight = self.weight if focus is None else self.weight * focus
        rows = np.flatnonzero(weight)
        if len(among) > 1:  # a split is later made afresh in its own column, from all the rows
            rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        target, weight = target[rows], weight[rows]
        if not len(among) or len(rows) < 2 * _LEAST_LEAF or not np.ptp(target):
            return
        target = target - weight @ target / weight.sum()
        # A split that chance would often match is not worth offering.
        least = 6 * np.mean(weight @ target**2) / weight.sum() / len(rows) / target.shape[1] ** 0.5
        orders = []
        for at in among:
            codes, size = self.codes[at][rows], len(self.columns[at].shares)
            counts = np.bincount(codes, weight, size)
            sums = np.array([np.bincount(codes, weight * each, size) for each in target.T])
            orders.append(np.arange(size, dtype=np.float32))
            if self.columns[at].is_category:  # its levels stand in order of their means
                means = sums / (counts + weight.mean())
                orders[-1] = orders[-1][means[np.argmax(means**2 @ counts)].argsort().argsort()]
        if len(among) == 1:  # the rows of one code may as well be one
            inputs, target, weight = orders[0][None], ratio(sums, counts).T, counts
        else:
            inputs = np.array([orders[n][self.codes[at][rows]] for n, at in enumerate(among)])
        grown = DecisionTreeRegressor(
            max_leaf_nodes=leaves,
            min_weight_fraction_leaf=_LEAST_LEAF / len(rows),
            min_impurity_decrease=least * (focus is None),
            random_state=0,
        )
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree = grown.fit(inputs.T, target, weight, check_input=False).tree_
        waiting: list[tuple[int, Conditions]] = [(0, {})]
        for node, path in waiting:
            if tree.children_left[node] >= 0:
                at = among[tree.feature[node]]
                left = orders[tree.feature[node]] <= tree.threshold[node]
                yield path, at, left
                waiting.append((tree.children_left[node], _narrowed(path, at, left)))
                waiting.append((tree.children_right[node], _narrowed(path, at, ~left)))


def flag(conditions: Conditions) -> ModelTerm:
    columns = tuple(sorted(conditions))
    return ModelTerm("node", columns, tuple(1.0 * conditions[at][:, None] for at in columns))


def _narrowed(path: Conditions, at: int, passing: np.ndarray) -> Conditions:
    return path | {at: passing & path.get(at, True)}


def _children(path: Conditions, at: int, left: np.ndarray) -> list[ModelTerm]:
    return [flag(_narrowed(path, at, side)) for side in (left, ~left)]
