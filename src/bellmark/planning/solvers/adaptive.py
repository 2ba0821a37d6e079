"""The default method for a stored table: inexact policy iteration, with what a table allows.

Where there are no cycles, one sweep in the right order is exact. Where a distant reward is slow to
change the policy, Gauss-Seidel sweeps carry it between rounds.
"""

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.base.progress import progress
from bellmark.planning.bellman import Answer, Residual, span_bounds
from bellmark.planning.graph import make_ending, route
from bellmark.planning.linalg.iterative import IterativeSolver
from bellmark.planning.solvers.acyclic import in_topological_order
from bellmark.planning.solvers.bounds import prove
from bellmark.planning.solvers.gauss_seidel import SETUP, GaussSeidel
from bellmark.planning.solvers.modified_policy_iteration import InexactPolicyIteration
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.table import ModelTable, chosen
from bellmark.planning.table_operator import TableOperator

_ERRATIC_ROUNDS = 12  # for which policy iteration may make no progress, and yet be about to
_SWEEPS = 8  # in place after a round, which cost about as much as the round


def adaptive(table: ModelTable, aim: float, guess: np.ndarray | None = None) -> Answer:
    if (found := in_topological_order(table)) is not None:
        answer, guess = _prove_acyclic(table, *found, aim), found[0]
        if answer.bound <= aim:
            return answer._replace(work="1 sweep in topological order")
    search = _TableIteration(table, aim, guess)
    with progress("Solving, rounds done") as report:
        while True:
            search.improve()
            if search.is_close and (proved := search.proof()):
                return proved
            if search.stalled:  # only more careful arithmetic can help
                return policy_iteration(table, aim, search.choices).after(search.work)
            try:
                search.advance()
            except ConvergenceError:  # rough values can favour a policy that all but never ends
                return policy_iteration(table, aim).after(search.work)
            report(search.backups)


def _prove_acyclic(table: ModelTable, values: np.ndarray, pairs: np.ndarray, aim: float) -> Answer:
    """Each value is its own backup, but for rounding."""
    if table.discount == 1:
        return prove(table, values, pairs, aim)
    error = Residual.of(0, 0, np.abs(values).max(), 2 * table.longest + 4, table.cancelled).rounding
    return span_bounds(values, pairs, -error, error, table.discount, table.ends)


class _TableIteration(InexactPolicyIteration):
    operator: TableOperator

    def __init__(self, table: ModelTable, aim: float, guess: np.ndarray | None) -> None:
        operator = TableOperator(table)
        start = operator.first_values if guess is None else guess * (table.counts > 0)
        super().__init__(operator, aim, start)
        self._table, self._is_cold = table, guess is None
        self._in_place: GaussSeidel | None = None
        self._halved_at = 0.0

    def advance(self) -> None:
        table, race, is_first = self._table, self.race, self.backups == 1
        if begins_again := is_first and self._is_cold and table.discount == 1:
            # A policy that is greedy for rough values may take all but for ever to end.
            direct = route(table, table.counts == 0)
            solver = IterativeSolver(table.rows.take(direct), 1.0, race)
            self.values = solver.solve(chosen(table.reward, direct), 1e-4)
        if self._in_place is None and self._needs_sweeps_in_place():
            if is_first and table.discount < 1:  # from below, good news is what spreads
                low = min(self.residual.low, 0.0) if table.ends else self.residual.low
                self.values += (self.choices >= 0) * (low / (1 - table.discount))
            self._in_place = GaussSeidel(table, self.values)
            tolerance = self.target / 4 + 4 * self.residual.noise
            race.steps["Gauss-Seidel sweep"] += self._in_place.settle(self.values, tolerance)
        elif self._in_place is not None:
            is_changing = self.changed > 0
            self.evaluate()
            if is_changing:
                self._in_place.sweep(self.values, _SWEEPS)
                race.steps["Gauss-Seidel sweep"] += _SWEEPS
        elif not begins_again:
            super().advance()

    def _needs_sweeps_in_place(self) -> bool:
        """Once they would have been cheaper than the rounds that have not halved the span.

        Or at once, if most states have yet to hear of a reward, as evaluation tells them little.
        """
        self._halved_at = self._halved_at if self.waited else self.race.work
        wasted = (self.race.work - self._halved_at) / self._table.rows.cost
        slow = self.waited > _ERRATIC_ROUNDS and wasted > SETUP
        return not self.operator.shared and (slow or self.operator.undecided > len(self.values) / 2)

    def evaluate(self) -> None:
        ending = make_ending(self._table, self.choices)
        if ending is not self.choices:
            self.choices[:], self.changed = ending, self.changed + 1
            self.updated = chosen(self._table.backup(self.values), ending)
        super().evaluate()

    def proof(self) -> Answer | None:
        table = self._table
        if table.discount < 1 and (answer := self.answer()).bound <= self.aim:
            return answer
        answer = prove(table, self.values, make_ending(table, self.choices), self.aim)
        if answer.bound <= self.aim:
            return answer._replace(work=self.work)
        self.wanted = self.span * max(self.aim / answer.bound / 4, 1e-4)
        return None
