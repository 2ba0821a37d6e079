"""Judging rules on a model, where each one's value can be worked out."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.model.mdp import MDP
from bellmark.rules.judges.following import FiniteHorizon, Optimum, Unending, scores
from bellmark.rules.offers import MOST_CODES, Availability, Menu
from bellmark.rules.search.rounds import Judge
from bellmark.rules.search.sample import Sample, drawn
from bellmark.rules.tree import STAGE, Tree

NEGLIGIBLE = 1e-5
"""A loss is too small to matter below this share of the best value, and of what is at stake."""

SLACK = 0.01
"""More leaves must also save this share of what the rule loses."""

_ELSEWHERE = 1e-9  # the weight of states that nobody visits, which only breaks ties
_REMEMBERED = 20_000_000  # numbers in each cache


class ModelJudge(Judge):
    """Measures loss from the optimum, `best`."""

    allowance = 5e8  # a third of a second or so

    def __init__(self, mdp: MDP, best: Optimum) -> None:
        self.menu = Menu(mdp.choices.actions)
        self._offers = Availability.of(self.menu, mdp.choices)
        self._follow = FiniteHorizon(best) if mdp.objective.horizon else Unending(best)
        self._parts = (*mdp.state_space.parts, *[STAGE] * bool(mdp.objective.horizon))
        self._columns = np.ascontiguousarray(mdp.states.matrix.T, np.float64)
        self._stages = np.arange(mdp.objective.horizon or 1, dtype=np.float64)[:, None]
        self._start, self._optimal = mdp.start, np.atleast_2d(best.answer.pairs)[:, :-1]
        counts = mdp.choices.acting * mdp.choices.counts
        self._deciding = np.pad(counts >= min(counts.max(), 2), ((0, 0), (0, 1)))
        self._losses: dict[bytes, float] = {}
        remembering = lru_cache(int(np.clip(_REMEMBERED // self._optimal.size, 3, 64)))
        self.pairs, self._visits = remembering(self._pairs), remembering(self._visit)
        self._values = remembering(self._value)
        self._quantities = self._are_quantities()
        self._calibrate(best)

    def loss(self, tree: Tree) -> float:
        if (key := self.key(tree)) not in self._losses:
            try:
                self._losses[key] = self._values(tree)[0]
            except ConvergenceError:
                return np.inf
        return self._losses[key]

    def key(self, tree: Tree) -> bytes:
        """The same for trees that act alike, as many do."""
        return hashlib.blake2b(self.pairs(tree).data).digest()

    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        return excess <= self._negligible + SLACK * abs(self.loss(best))

    def is_perfect(self, tree: Tree) -> bool:
        return self.loss(tree) <= 1e-3 * self._negligible and self.admits(tree)

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        visits = (self._visits(each) for each in visitors)
        weights = sum((each / (each.sum() or 1.0) for each in visits), np.zeros(1))
        weights = (weights + self._deciding * (_ELSEWHERE / weights.size)).ravel()
        rows, weights = drawn(weights, len(self.menu), rng)
        stages, states = np.divmod(rows, self._deciding.shape[1])
        costs = self._follow.least_costs
        if own:
            costs = costs + own * (self._values(visitors[0])[1] - costs)
        pairs = self._offers.taken(states[:, None], self.menu.amounts, stages[:, None])
        ahead = np.minimum(stages + 1, len(costs) - 1).repeat(len(self.menu))
        rows = (pairs + self._follow.stride * stages[:, None]).ravel()
        regret = scores(self._follow.table, costs, ahead, rows)
        columns = np.vstack([self._columns[:, states], stages])[: len(self._parts)]
        self.work += 100 * pairs.size + 40 * self._optimal.size
        return Sample(
            self._parts, columns, self.menu, weights, regret.reshape(pairs.shape), self._quantities
        )

    def substitutes(self, tree: Tree) -> dict[int, int]:
        return self._offers.substitutes(tree.wanted([*self._columns, self._stages]))

    def _are_quantities(self) -> bool:
        """A few numbers may be codes. They are not if each unit moves some part the same way."""
        menu, states = self.menu, np.flatnonzero(np.diff(self._offers.first) > 2)
        if not menu.numeric or len(menu) > MOST_CODES or not len(states):
            return menu.numeric and len(states) > 0
        states = states[:: 1 + len(states) // 500, None]
        stages = self._deciding.argmax(axis=0)[states]
        pairs = self._offers.taken(states, menu.amounts, stages)
        rows = self._follow.table.rows.take((pairs + self._follow.stride * stages).ravel())
        units = np.diff(menu.amounts[self._offers.rank[pairs]]) * (1 + 1e-9)
        for column in self._columns:
            moves = np.diff(rows.expect(np.append(column, 0.0)).reshape(pairs.shape))
            for way in (moves, -moves):
                steady = ((way > -1e-9) & (way <= units)).all(axis=1)
                if np.mean(steady & ((way > 1e-9).sum(axis=1) > 1)) >= 0.5:
                    return True
        return False

    def _calibrate(self, best: Optimum) -> None:
        """What is at stake is the regret of choosing at random, where the best policy goes."""
        sample = self.sample([None], 0.0, np.random.default_rng(0))
        stake = self._follow.scale * self._visits(None).sum() * sample.costs.mean(axis=1).sum()
        self.stake = min(stake, max(abs(best.start_value), NEGLIGIBLE * stake))
        self._negligible = NEGLIGIBLE * self.stake

    def _pairs(self, tree: Tree | None) -> np.ndarray:
        """The pair that `tree` takes in each state, with a line for each stage if that matters."""
        if tree is None:
            return self._with_sink(self._optimal)
        wanted = tree.wanted([*self._columns, self._stages])
        pairs = self._offers.everywhere(wanted)
        self.work += 100_000 + 80 * pairs.size
        return self._with_sink(pairs)

    @staticmethod
    def _with_sink(pairs: np.ndarray) -> np.ndarray:
        return np.concatenate([pairs, np.full((len(pairs), 1), -1)], axis=1)

    def _value(self, tree: Tree | None) -> tuple[float, np.ndarray]:
        before = self._follow.work
        value = self._follow.value(self.pairs(tree))
        self.work += self._follow.work - before
        return value

    def _visit(self, tree: Tree | None) -> np.ndarray:
        before = self._follow.work
        visits = self._follow.visits(self.pairs(tree)) * self._deciding
        self.work += self._follow.work - before
        return visits
