"""The default method for a stored table: inexact policy iteration, with what a table allows.

Where there are no cycles, one sweep in the right order is exact. Where a distant reward is slow to
change the policy, Gauss-Seidel sweeps carry it between rounds.
"""

import numpy as np

from bellmark.base.progress import progress
from bellmark.planning.bellman import Answer
from bellmark.planning.bounds import prove
from bellmark.planning.graph import make_ending, route
from bellmark.planning.linalg.equations import NEARLY_ONE, Equations
from bellmark.planning.linalg.krylov import centre
from bellmark.planning.solvers.acyclic import acyclic_values
from bellmark.planning.solvers.gauss_seidel import GaussSeidel
from bellmark.planning.solvers.modified_policy_iteration import InexactPolicyIteration
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.table import ModelTable, chosen
from bellmark.planning.table_operator import TableOperator

_SLOW = 100  # passes over the table with no halving of the span


def adaptive(
    table: ModelTable, aim: float, values: np.ndarray | None = None, average: bool = False
) -> Answer:
    operator = TableOperator(table)
    values = None if values is None else values * (table.counts > 0)
    exact = None if operator.shared or average else acyclic_values(table)
    rounds = InexactPolicyIteration(operator, aim, values if exact is None else exact, average)
    total = table.discount == 1 and not average
    race = rounds.race
    if exact is not None:
        race.steps["sweep in topological order"] += 1
    elif total and values is None:
        # A policy that is greedy for rough values may take all but for ever to end.
        direct = route(table, table.counts == 0)
        equations = Equations(table.rows.take(direct), 1.0, race)
        rounds.values = equations.approximate(chosen(table.reward, direct), 1e-6)
    elif values is None:
        rounds.values = chosen(table.reward, operator.leaders)
    in_place, mark = None, 0.0
    with progress("Solving, rounds done") as report:
        while True:
            rounds.improve()
            if rounds.is_close and (answer := _proof(table, rounds)):
                return answer
            if rounds.stalled:
                if average:
                    return rounds.answer()
                return policy_iteration(table, aim, rounds.choices).after(rounds.work)
            report(rounds.backups)
            if not rounds.waited:
                mark = race.work
            undecided = operator.ties > table.size / 2
            if (
                in_place is None
                and (undecided or race.work - mark > _SLOW * table.rows.cost)
                and not operator.shared
            ):
                near = table._replace(discount=NEARLY_ONE) if average else table
                if not total:
                    low = min(rounds.residual.low, 0.0) if table.ends else rounds.residual.low
                    rounds.values += (rounds.choices >= 0) * (low / (1 - near.discount))
                in_place = GaussSeidel(near, rounds.values)
                race.steps["Gauss-Seidel sweep"] += in_place.settle(
                    rounds.values, rounds.target / 4 + 4 * rounds.residual.noise
                )
                if average and not table.ends:
                    centre(rounds.values, rounds.choices >= 0)
                continue
            if total:
                _keep_ending(table, rounds)
            rounds.evaluate()
            if in_place is not None and rounds.changed and not average:
                in_place.sweep(rounds.values, 8)
                race.steps["Gauss-Seidel sweep"] += 8
                race.work += 8 * table.rows.cost


def _keep_ending(table: ModelTable, rounds: InexactPolicyIteration) -> None:
    ending = make_ending(table, rounds.choices)
    if ending is not rounds.choices:
        rounds.choices[:], rounds.changed = ending, table.size
        rounds.updated = chosen(table.backup(rounds.values), ending)


def _proof(table: ModelTable, rounds: InexactPolicyIteration) -> Answer | None:
    if (table.discount < 1 or rounds.average) and (answer := rounds.answer()).bound <= rounds.aim:
        return answer
    if rounds.average:
        return None
    answer = prove(table, rounds.values, make_ending(table, rounds.choices), rounds.aim)
    if answer.bound <= rounds.aim:
        return answer._replace(work=rounds.work)
    rounds.wanted = rounds.span * max(rounds.aim / answer.bound / 4, 1e-4)
    return None
