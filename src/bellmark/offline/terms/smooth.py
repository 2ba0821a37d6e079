"""The smooth terms that a regression may choose from, and their products."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import permutations

import numpy as np

from bellmark.offline.terms.columns import CodedColumn, ModelTerm

_PRODUCT_LEVELS = 8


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

    def groupings(self, term: ModelTerm) -> float:
        """For a node, the log of how many like sets of levels there were, for each single level.

        Among many levels, some set always stands out by chance.
        """
        total = 0.0
        for at, table in zip(term.columns, term.tables, strict=True):
            if term.kind == "node" and (column := self.columns[at]).is_category:
                inside = table[column.shares > 0, 0] > 0
                total += math.log(max(math.comb(len(inside), inside.sum()) / len(inside), 1))
        return total

    def _products(self, first: int, second: int) -> list[ModelTerm]:
        """Of the two columns' simplest features, and of those of one with the other's curves."""
        lines = [self.leading(at) for at in (first, second)]
        bends = [self.columns[at].curves[:, 1:3] for at in (first, second)]
        pairs = [(lines[0], lines[1]), (lines[0], bends[1]), (bends[0], lines[1])]
        return [ModelTerm("product", (first, second), p) for p in pairs if p[0].size and p[1].size]

    def tensors(self, columns: Sequence[int]) -> list[ModelTerm]:
        """The product of all the columns' low curves, and of each one's high ones with another."""
        curves = {at: self.columns[at].curves for at in columns}
        low = {at: own[:, :3] if own.size else self.leading(at) for at, own in curves.items()}
        terms = [ModelTerm("product", tuple(low), tuple(low.values()))] * (len(low) > 1)
        for first, second in permutations(columns, 2):
            tables = curves[first][:, 3:6], self.leading(second)
            terms.append(ModelTerm("product", (first, second), tables))
        return [term for term in terms if term.width]
