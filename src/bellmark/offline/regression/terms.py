"""The terms that a regression may choose from: smooth ones, their products, and trees' nodes."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from bellmark.offline.regression.columns import CodedColumn, ModelTerm

_LEAVES, _LEAST_LEAF, _PRODUCT_LEVELS = 12, 20, 8


class Dictionary:
    """Makes each term of some `columns` once, so that regressions can share it."""

    def __init__(self, columns: Sequence[CodedColumn]) -> None:
        self.columns = columns
        self.smooth, self.products = cache(self._smooth), cache(self._products)

    def _smooth(self, at: int, fine: bool = False) -> list[ModelTerm]:
        column = self.columns[at]
        curves = column.curves
        tables = {"line": curves[:, :1], "curve": curves[:, 1:4], "levels": column.levels}
        if fine:
            tables = {"wave": curves[:, 4:]}
        return [ModelTerm(kind, (at,), (table,)) for kind, table in tables.items() if table.size]

    def leading(self, at: int) -> np.ndarray:
        """The table of a column's simplest features: its line, or its commonest levels."""
        column = self.columns[at]
        if column.curves.size:
            return column.curves[:, :1]
        levels = column.levels
        spread = column.shares @ levels**2
        common = np.sort(np.argsort(-spread, kind="stable")[:_PRODUCT_LEVELS])
        return levels[:, common]

    def _products(self, first: int, second: int) -> list[ModelTerm]:
        """Of the two columns' simplest features, and of those of one with the other's curves."""
        lines = [self.leading(at) for at in (first, second)]
        bends = [self.columns[at].curves[:, 1:3] for at in (first, second)]
        pairs = [(lines[0], lines[1]), (lines[0], bends[1]), (bends[0], lines[1])]
        return [ModelTerm("product", (first, second), p) for p in pairs if p[0].size and p[1].size]

    def nodes(self, among: list[int], codes: np.ndarray, target: np.ndarray) -> Iterator[ModelTerm]:
        """A flag for each node of a tree grown to `target`, and for each of its splits alone."""
        from sklearn.tree import DecisionTreeRegressor

        rows, spread = len(target), target.var(axis=0).mean()
        if not among or rows < 2 * _LEAST_LEAF or not spread:
            return
        orders = [self._order(at, codes[at], target) for at in among]
        inputs = np.array([order[codes[at]] for at, order in zip(among, orders, strict=True)])
        grown = DecisionTreeRegressor(
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=_LEAST_LEAF,
            min_impurity_decrease=6 * spread / rows / target.shape[1] ** 0.5,
            random_state=0,
        )
        tree = grown.fit(inputs.T, target, check_input=False).tree_
        waiting: list[tuple[int, dict[int, np.ndarray]]] = [(0, {})]
        for node, path in waiting:
            if tree.children_left[node] < 0:
                continue
            at, left = among[tree.feature[node]], orders[tree.feature[node]] <= tree.threshold[node]
            yield _flag({at: left})
            for child, side in (tree.children_left[node], left), (tree.children_right[node], ~left):
                waiting.append((child, path | {at: side & path.get(at, True)}))
                if path:
                    yield _flag(waiting[-1][1])

    def _order(self, at: int, codes: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Where each code stands for a tree to split. Levels stand in order of their means."""
        size = len(self.columns[at].shares)
        if not self.columns[at].is_category:
            return np.arange(size, dtype=np.float32)
        counts = np.bincount(codes, None, size) + 1.0
        means = np.array(
            [np.bincount(codes, each - each.mean(), size) / counts for each in target.T]
        )
        return means[np.argmax(means**2 @ counts)].argsort().argsort().astype(np.float32)


def _flag(conditions: dict[int, np.ndarray]) -> ModelTerm:
    columns = tuple(sorted(conditions))
    return ModelTerm(
        "node", columns, tuple(conditions[at][:, None].astype(float) for at in columns)
    )
