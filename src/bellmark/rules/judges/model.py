"""Judging rules on a model, where each one's value can be worked out."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError
from bellmark.base.messages import Remedy
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.solution import Solution
from bellmark.planning.solve import solve
from bellmark.rules.judges.following import Horizon, Unending, scores
from bellmark.rules.offers import MOST_CODES, Availability, Menu
from bellmark.rules.rule import Rule
from bellmark.rules.search.rounds import Judge, best_tree
from bellmark.rules.search.sample import Sample, drawn
from bellmark.rules.tree import STAGE, Tree, gappy_parts

NEGLIGIBLE = 1e-5
"""A loss is too small to matter below this share of the best value, and of what is at stake."""

SLACK = 0.01
"""More leaves must also save this share of what the rule loses."""
MAX_STAGE_STATES = 50_000_000

_ELSEWHERE = 1e-9  # the weight of states that nobody visits, which only breaks ties
_REMEMBERED = 20_000_000  # numbers in each cache


def rule_on_model(mdp: MDP, policy: Any, leaves: int, seed: int) -> Rule:
    """A model shows what is best, so `policy` only sets what the gap is measured from."""
    if (rows := len(mdp.states) * (mdp.objective.horizon or 0)) > MAX_STAGE_STATES:
        raise ModelError(
            f"There are {rows:,} stages times states, and a rule can be found for at most "
            f"{MAX_STAGE_STATES:,}.",
            Remedy(
                "Shorten the {horizon}, or give a {discount} in its place.",
                horizon=...,
                discount=...,
            ),
        )
    solved = isinstance(policy, Solution) and policy.mdp is mdp
    given = None if policy is None or solved else evaluate_exactly(mdp, policy).start_value
    best = policy if solved else solve(mdp)
    if not np.isfinite(best.start_value):
        raise ModelError(
            f"The best policy is worth {best.start_value} from the start, so no rule is better "
            "than another.",
            Remedy("Give a {start} from which its value is finite.", start=...),
        )
    judge, choices = ModelJudge(best), mdp.choices
    tree = best_tree(judge, leaves, seed)
    earned = evaluate_exactly(mdp, TablePolicy(choices, judge.pairs(tree)[:, :-1]))
    gap = mdp.objective.sign * ((best.start_value if given is None else given) - earned.start_value)
    values: Any = earned.values if earned.stage_values is None else earned.stage_values[:-1]
    return Rule(
        tree=tree,
        state_space=mdp.state_space,
        labels=judge.menu.actions,
        objective=mdp.objective,
        start_value=earned.start_value,
        gap=(0.0 if gap <= best.error_bound else gap) if given is None else gap + 0.0,
        against="the optimum" if given is None else "the policy",
        facts=mdp.facts(),
        gappy=gappy_parts(mdp.states.matrix[choices.counts > 1]),
        substitutes=judge.substitutes(tree),
        available=choices,
        values=np.atleast_2d(values),
        grid=mdp.grid,
    )


class ModelJudge(Judge):
    """Measures loss from the optimum, `best`."""

    allowance = 5e8  # a third of a second or so

    def __init__(self, best: Solution) -> None:
        mdp = best.mdp
        self.menu = Menu(mdp.choices.actions)
        self._offers = Availability.of(self.menu, mdp.choices)
        self._follow = Horizon(best) if mdp.objective.horizon else Unending(best)
        self._parts = (*mdp.state_space.parts, *[STAGE] * bool(mdp.objective.horizon))
        self._columns = np.ascontiguousarray(mdp.states.matrix.T, np.float64)
        self._stages = np.arange(mdp.objective.horizon or 1, dtype=np.float64)[:, None]
        self._start, self._optimal = mdp.start, best.policy.table
        self._deciding = np.append(mdp.choices.counts >= min(mdp.choices.counts.max(), 2), False)
        self._losses: dict[bytes, float] = {}
        remembering = lru_cache(int(np.clip(_REMEMBERED // self._optimal.size, 3, 64)))
        self.pairs, self._visits = remembering(self._pairs), remembering(self._visit)
        self._values = remembering(self._value)
        self._quantities = self._are_quantities()
        self._calibrate(best)

    def loss(self, tree: Tree) -> float:
        key = hashlib.blake2b(self.pairs(tree).data).digest()  # many trees act alike
        if key not in self._losses:
            try:
                self._losses[key] = self._values(tree)[0]
            except ConvergenceError:
                return np.inf
        return self._losses[key]

    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        return excess <= self._negligible + SLACK * abs(self.loss(best))

    def is_perfect(self, tree: Tree) -> bool:
        return self.loss(tree) <= 1e-3 * self._negligible

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        visits = (self._visits(each) for each in visitors)
        weights = sum((each / (each.sum() or 1.0) for each in visits), np.zeros(1))
        weights = (weights + self._deciding * (_ELSEWHERE / weights.size)).ravel()
        rows, weights = drawn(weights, len(self.menu), rng)
        stages, states = np.divmod(rows, len(self._deciding))
        costs = self._follow.least_costs
        if own:
            costs = costs + own * (self._values(visitors[0])[1] - costs)
        pairs = self._offers.taken(states[:, None], self.menu.amounts)
        regret = scores(self._follow.table, costs, stages.repeat(len(self.menu)), pairs.ravel())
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
        pairs = self._offers.taken(states[:: 1 + len(states) // 500, None], menu.amounts)
        rows = self._follow.table.rows.take(pairs.ravel())
        units = np.diff(menu.amounts[self._offers.rank[pairs]]) * (1 + 1e-9)
        for column in self._columns:
            moves = np.diff(rows.expect(np.append(column, 0.0)).reshape(pairs.shape))
            for way in (moves, -moves):
                steady = ((way > -1e-9) & (way <= units)).all(axis=1)
                if np.mean(steady & ((way > 1e-9).sum(axis=1) > 1)) >= 0.5:
                    return True
        return False

    def _calibrate(self, best: Solution) -> None:
        """What is at stake is the regret of choosing at random, where the best policy goes."""
        sample = self.sample([None], 0.0, np.random.default_rng(0))
        stake = self._follow.scale * self._visits(None).sum() * sample.costs.mean(axis=1).sum()
        scale = min(stake, max(abs(best.start_value), NEGLIGIBLE * stake))
        self._negligible = NEGLIGIBLE * scale

    def _pairs(self, tree: Tree | None) -> np.ndarray:
        """The pair that `tree` takes in each state, with a line for each stage if that matters."""
        if tree is None:
            return self._with_sink(self._optimal)
        wanted = tree.wanted([*self._columns, self._stages])
        pairs = self._offers.taken(np.arange(len(self._start))[None], wanted)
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
