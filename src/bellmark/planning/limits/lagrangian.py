"""A model whose reward is a weighted sum of its own reward and of the measures under limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark.model.mdp import MDP
from bellmark.planning.bellman import Answer
from bellmark.planning.induced_chain import from_start
from bellmark.planning.limits.limit import ROUNDING, Limit
from bellmark.planning.linalg.race import Race
from bellmark.planning.methods import Method
from bellmark.planning.objectives.horizon import backward_induction, stage_table
from bellmark.planning.optimum import best_on_table
from bellmark.planning.table import ModelTable, table_of
from bellmark.planning.table_operator import stage_operator
from bellmark.planning.visits import Visits, flow_on, visits_of


@dataclass(frozen=True, eq=False)
class Candidate:
    """A deterministic policy, and what it comes to from the start: a *column* of the master."""

    pairs: np.ndarray
    """With a line for each stage."""
    visits: Visits
    counted: np.ndarray
    """The visits that the objective counts."""
    totals: np.ndarray
    """Each limit's measure and last the reward, signed so that more is better."""
    sizes: np.ndarray
    """The same sums, of absolute amounts. They set the scale of the rounding."""


class Amounts(NamedTuple):
    table: ModelTable
    rows: np.ndarray
    """What each pair pays toward each total."""

    @classmethod
    def of(cls, mdp: MDP, limits: Sequence[Limit]) -> "Amounts":
        table = table_of(mdp)
        return cls(table, np.array([*(limit.amounts(mdp) for limit in limits), table.reward]))

    def weighted(self, weights: np.ndarray) -> ModelTable:
        table, measures = self.table, weights[:-1] @ self.rows[:-1]
        reward = _scaled(weights[-1], table.reward)
        cancelled = weights[-1] * table.cancelled + 2 * np.abs(measures).max() * len(weights)
        return table.paying(reward + measures)._replace(cancelled=cancelled)


class Lagrangian:
    def __init__(
        self, mdp: MDP, limits: Sequence[Limit], method: Method, guess: np.ndarray | None
    ) -> None:
        self.mdp, self.method, self.solves = mdp, method, 0
        count = mdp.objective.horizon or 1
        self.distinct_stages = [
            Amounts.of(mdp.at(x), limits) for x in range(count if mdp.staged else 1)
        ]
        self.stages = self.distinct_stages * (1 if mdp.staged else count)
        self.start = np.append(mdp.start, 0.0)
        self.guess = guess
        """Each solve begins from the values of the last."""
        self.race, self._visits = Race(), Visits(self.start[None], self.start[None])
        self._final = stage_table(mdp)[-1].copy() if mdp.objective.horizon else 0 * self.start

    @property
    def is_total(self) -> bool:
        objective = self.mdp.objective
        return self.stages[0].table.discount == 1 and not (objective.horizon or objective.average)

    def solve(self, weights: np.ndarray, aim: float) -> Answer:
        """The best policy for these `weights` on the totals."""
        mdp, tables = self.mdp, [stage.weighted(weights) for stage in self.distinct_stages]
        self.solves += 1
        if mdp.objective.horizon:
            finite = not (mdp.staged or np.isinf(self._final).any())
            operators = [stage_operator(table, finite) for table in tables]
            values = _scaled(weights[-1], stage_table(mdp))
            return backward_induction(lambda stage: operators[stage * mdp.staged], values)
        answer = best_on_table(mdp, tables[0], self.method, aim, self.guess)
        self.guess = np.nan_to_num(answer.values, posinf=0.0, neginf=0.0)
        return answer

    def best(self, weights: np.ndarray, aim: float) -> tuple[Candidate, float, Answer]:
        """That policy with its totals, and the most that any policy's weighted totals come to."""
        answer = self.solve(weights, aim)
        values = np.atleast_2d(answer.values if answer.gains is None else answer.gains)[0]
        worth, found = from_start(self.mdp, values[:-1]), self.candidate(answer.pairs)
        if abs(weights @ found.totals - worth) > answer.bound + ROUNDING * weights @ found.sizes:
            found = self.candidate(answer.pairs, quickly=False)
        return found, worth + answer.bound, answer

    def candidate(self, pairs: np.ndarray, quickly: bool = True) -> Candidate:
        """A total that has no end is NaN."""
        pairs, objective, last = np.atleast_2d(pairs), self.mdp.objective, 0 * self.start
        if objective.horizon:
            passing, last = np.empty(pairs.shape), self.start
            for stage, (table, _) in enumerate(self.stages):
                passing[stage] = last
                last = flow_on(table.rows, pairs[stage], table.discount * last)
            visits = Visits(passing * (pairs >= 0), np.zeros((1, 1)))
        else:
            table, near = self.stages[0].table, (self._visits, self.race) if quickly else None
            visits = visits_of(table.rows.take(pairs[0]), self.start, table.discount, near)
            self._visits = visits
        counted = visits.settled if objective.average else visits.passing
        totals, sizes = np.zeros((2, len(self.stages[0].rows)))
        final = np.where(last > 0, self._final, 0.0)
        totals[-1], sizes[-1] = last @ final, last @ np.abs(final)
        for (_, rows), taken, times in zip(self.stages, pairs, counted, strict=True):
            paid, times = rows.take(taken[times > 0], axis=1), times[times > 0]
            totals, sizes = totals + paid @ times, sizes + np.abs(paid) @ times
        if visits.settled.any() and not objective.average:
            totals[self.stages[0].rows[:, pairs[visits.settled > 0]].any(axis=1)] = np.nan
        return Candidate(pairs.astype(np.int32), visits, counted, totals, sizes)


def _scaled(weight: float, rewards: np.ndarray) -> np.ndarray:
    """What is infeasible stays so, even at a weight of 0."""
    return np.multiply(weight, rewards, out=rewards.copy(), where=np.isfinite(rewards))
