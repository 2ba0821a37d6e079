"""Judging rules on a model by what they earn, among those that keep some limits."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.planning.limits.lagrangian import Lagrangian
from bellmark.planning.limits.limit import ROUNDING
from bellmark.planning.limits.solution import LimitedSolution
from bellmark.planning.methods import Automatic
from bellmark.planning.optimum import DEFAULT_AIM
from bellmark.rules.judges.following import Optimum
from bellmark.rules.judges.model import ModelJudge
from bellmark.rules.search.sample import Sample
from bellmark.rules.tree import Tree

_MARKUPS = (0.7, 1.0, 1.0, 1.15, 1.4, 2.0, 4.0)
_FINE = 3.0  # times its price, for going over a limit: enough that it does not pay
_SOLVE, _CALLS = 60, 3_000_000  # the work in a policy's visits: for each entry, and in Python


class LimitedJudge(ModelJudge):
    """Samples charge for the measures, at prices around those of the limits.

    A rule that breaks a limit pays a fine, so that the search can pass through it, but is never
    the answer.
    """

    allowance = 2 * ModelJudge.allowance  # samples know less here, so more is left to trial
    # At any one price a sample favours all of something or none, where the limit allows some.
    patience, guesses = 40, True

    def __init__(self, best: LimitedSolution) -> None:
        self._lagrangian = Lagrangian(best.mdp, best.limits, Automatic(), None)
        self._floors = np.array([limit.floor for limit in best.limits])
        self._best, self._prices = best, np.array(best.limit_prices)
        self._marked_up, self._totals = cache(self._at_markup), dict[bytes, np.ndarray]()
        super().__init__(best.mdp, self._optimum(self._prices))
        # A limit that costs the best policy nothing may still be in a rule's way.
        sizes = self._lagrangian.candidate(self.pairs(None)).sizes[:-1]
        self._least_prices = self.stake / 10 / (np.maximum(sizes, abs(self._floors)) + ROUNDING)
        self.fines = _FINE * np.where(self._prices > 0, self._prices, self._least_prices)

    def loss(self, tree: Tree) -> float:
        totals, best = self.totals(tree), self._best.mdp.objective.sign * self._best.start_value
        loss = best - totals[-1] + self.fines @ self._excess(tree)
        return loss if np.isfinite(loss) else np.inf

    def admits(self, tree: Tree) -> bool:
        return bool((self._excess(tree) <= ROUNDING * abs(self._floors)).all())

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        if visitors == [None] and not self._totals:
            return super().sample(visitors, own, rng)
        judge = self._marked_up(rng.choice(_MARKUPS))
        before, sample = judge.work, judge.sample(visitors, own, rng)
        self.work += judge.work - before
        return sample

    def totals(self, tree: Tree) -> np.ndarray:
        if (key := self.key(tree)) not in self._totals:
            stages, pairs = self._lagrangian.stages, self.pairs(tree)
            pairs = np.broadcast_to(pairs, (len(stages), pairs.shape[1]))
            rows = stages[0].table.rows
            self.work += _CALLS + _SOLVE * pairs.size * rows.cost / rows.size / len(stages) ** 0.5
            try:
                self._totals[key] = self._lagrangian.candidate(pairs).totals
            except ConvergenceError:
                self._totals[key] = np.full(len(self._floors) + 1, np.nan)
        return self._totals[key]

    def _excess(self, tree: Tree) -> np.ndarray:
        return np.maximum(self._floors - self.totals(tree)[:-1], 0.0)

    def _at_markup(self, markup: float) -> ModelJudge:
        prices = markup * self._prices + max(markup - 1, 0) * self._least_prices * (
            self._prices == 0
        )
        return ModelJudge(self._best.mdp, self._optimum(prices))

    def _optimum(self, prices: np.ndarray) -> Optimum:
        weights = np.append(prices, 1.0)
        tables = [stage.weighted(weights) for stage in self._lagrangian.distinct_stages]
        return Optimum(tables, self._lagrangian.solve(weights, DEFAULT_AIM), self._lagrangian.start)
