"""Merge each end component into one state, which may stop for a payment or take any way out."""

import numpy as np

from bellmark.base.arrays import frozen, offsets
from bellmark.planning.bellman import Answer
from bellmark.planning.graph import EndComponents, route
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.table import ModelTable


class Quotient:
    """`table` is the merged model. Its first states are the components, and the sink stays last."""

    def __init__(
        self, original: ModelTable, components: EndComponents, payments: np.ndarray
    ) -> None:
        self._original, self._components = original, components
        count, outside = len(payments), components.number < 0
        self.merged = np.where(outside, count + np.cumsum(outside) - 1, components.number)
        size = self.merged[-1] + 1

        leaving = np.flatnonzero(~components.inside)
        owner = np.append(np.arange(count), self.merged[original.owner[leaving]])
        order = np.argsort(owner, kind="stable")
        self._pair = np.append(np.full(count, -1), leaving)[order]
        rows = original.rows.take(leaving).renamed(self.merged)
        with_stops = Rows.of(
            np.append(np.arange(count), count + rows.first),
            np.append(np.full(count, size - 1, np.uint32), rows.target),
            np.append(np.ones(count), rows.probability),
        )
        self.table = original._replace(
            first_pair=frozen(offsets(np.bincount(owner, minlength=size)), np.int64),
            reward=frozen(np.append(payments, original.reward[leaving])[order], float),
            rows=with_stops.take(order),
            ends=True,
        )

    def expand(self, answer: Answer) -> Answer:
        """The answer for the original states. Those in a component walk to its chosen way out."""
        original, inside = self._original, self._components.inside
        taken = self._pair[answer.pairs[answer.pairs >= 0]]
        taken = taken[taken >= 0]
        pairs = np.full(original.size, -1)
        pairs[original.owner[taken]] = taken
        pairs = np.where(pairs >= 0, pairs, route(original, pairs >= 0, inside))
        pairs = np.where(pairs >= 0, pairs, original.best(inside))
        rounds = tuple(map(self.expand, answer.rounds))
        return answer._replace(values=answer.values[self.merged], pairs=pairs, rounds=rounds)
