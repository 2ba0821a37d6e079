"""Policy iteration with exact evaluation, for a discount or for a table whose loops all lose."""

import numpy as np

from bellmark.model.progress import progress
from bellmark.planning.bounds import Answer, counted, prove
from bellmark.planning.graph import can_reach, route
from bellmark.planning.linear import Equations
from bellmark.planning.table import Table, chosen

_IDLE_ROUNDS = 5
_NOISE = 1e-13


def make_ending(table: Table, pairs: np.ndarray) -> np.ndarray:
    """`pairs`, changed at discount 1 wherever they would never end."""
    if table.discount < 1:
        return pairs
    ending = can_reach(table.rows.take(pairs), pairs < 0)
    return pairs if ending.all() else np.where(ending, pairs, route(table, ending))


def policy_iteration(table: Table, aim: float, values: np.ndarray | None = None) -> Answer:
    """Begin with the policy that is greedy for `values`, and go on until it is proved the best.

    Each round solves for a correction to the values, so rounding in one is repaired by the next.
    """
    values = np.zeros(table.size) if values is None else values
    advantage, _ = table.advantages(values)
    pairs, seen = make_ending(table, table.best(advantage)), set[int]()
    rounds = idle = plan = 0
    with progress("Improving the policy") as report:
        while True:
            equations = Equations(table.rows.take(pairs), table.discount, plan=plan)
            correction, plan = equations.solve(chosen(advantage, pairs)), equations.plan
            values = np.where(pairs >= 0, values + correction, 0.0)
            seen.add(hash(pairs.tobytes()))
            report(rounds := rounds + 1)
            advantage, error = table.advantages(values)
            best = table.best(sure := advantage - 4 * error)
            # Only a switch that is surely better is made, so that ties do not cycle.
            better = np.where(sure[best] > np.maximum(advantage[pairs], 0), best, pairs)
            better = pairs if (better == pairs).all() else make_ending(table, better)
            still = rounds > 1 and np.abs(correction).max() <= _NOISE * np.abs(values).max()
            if still or hash(better.tobytes()) in seen:
                answer, idle = prove(table, values, pairs, aim), idle + 1
                if answer.bound <= aim or idle == _IDLE_ROUNDS:
                    work = f"policy iteration, {counted(rounds, 'round')}"
                    return answer._replace(work=work, at_limit=idle == _IDLE_ROUNDS)
            pairs = better
