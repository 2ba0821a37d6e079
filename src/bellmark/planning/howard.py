"""Policy iteration with exact evaluation, for a discount or for a table whose loops all lose."""

import numpy as np

from bellmark.model.progress import progress
from bellmark.planning.bounds import Answer, counted, prove
from bellmark.planning.graph import can_reach, route
from bellmark.planning.linear import Equations
from bellmark.planning.table import Table, chosen

_POLISHING_ROUNDS = 4


def make_ending(table: Table, pairs: np.ndarray) -> np.ndarray:
    """`pairs`, changed at discount 1 wherever they would never end."""
    if table.discount < 1:
        return pairs
    ending = can_reach(table.rows.take(pairs), pairs < 0)
    return pairs if ending.all() else np.where(ending, pairs, route(table, ending))


def improve(table: Table, pairs: np.ndarray, score: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Switch only to a pair that is surely better, so that ties cannot cycle."""
    best = table.best(score - 2 * error)
    return np.where(score[best] - 2 * error[best] > score[pairs] + 2 * error[pairs], best, pairs)


def policy_iteration(
    table: Table, aim: float, values: np.ndarray | None = None, max_rounds: int | None = None
) -> Answer:
    """Begin with the policy that is greedy for `values`, and go on until it is proved the best.

    Each round solves for a correction to the values, so rounding in one is repaired by the next.
    """
    values = np.zeros(table.size) if values is None else values
    advantage, error = table.advantages(values)
    pairs = make_ending(table, table.best(advantage))
    rounds = polishing = 0
    with progress("Improving the policy") as report:
        while True:
            equations = Equations(table.rows.take(pairs), table.discount)
            values = np.where(pairs >= 0, values + equations.solve(chosen(advantage, pairs)), 0.0)
            advantage, error = table.advantages(values)
            report(rounds := rounds + 1)
            better = improve(table, pairs, advantage, error)
            if (better != pairs).any():
                better = make_ending(table, better)
            settled = (better == pairs).all() or advantage.max() <= 16 * chosen(error, pairs).max()
            if settled or rounds >= (max_rounds or 1000 + len(table.reward)):
                answer = prove(table, values, pairs, aim)
                polishing += 1
                if answer.bound <= aim or polishing >= _POLISHING_ROUNDS or not settled:
                    work = f"policy iteration, {counted(rounds, 'round')}"
                    return answer._replace(work=work, at_limit=bool(settled))
            pairs = better
