"""A small model in one compiled call, since Python would take longer than the work."""

import numpy as np

from bellmark._jit import inline, kernel
from bellmark.base.errors import counted
from bellmark.model.digest import UNIT
from bellmark.planning.action_elimination import backup_all
from bellmark.planning.bellman import Answer, Residual, span_bounds
from bellmark.planning.graph import make_ending
from bellmark.planning.linalg.iterative import SMALL
from bellmark.planning.linalg.rows import block
from bellmark.planning.solvers.bounds import prove
from bellmark.planning.table import ModelTable

MOST_TRANSITIONS = 20_000
_BUDGET = 200_000  # entries swept, which is about what the general method costs to begin
_SWEEPS = 4  # between evaluations, which cost about as much


def solve_small(table: ModelTable, aim: float, guess: np.ndarray | None) -> Answer:
    """Gauss-Seidel sweeps, with exact evaluation if the states are few. The bound may be loose."""
    values = np.zeros(table.size) if guess is None else guess.copy()
    pairs, exact = np.empty(table.size, np.int32), table.size <= SMALL
    most = 100 * _SWEEPS if exact else _BUDGET // table.rows.cost
    count, low, high, largest = _iterate(table, values, pairs, exact, most)
    if table.discount < 1:
        error = Residual.of(low, high, largest, table.longest, table.cancelled).rounding
        answer = span_bounds(values, pairs, low - error, high + error, table.discount, table.ends)
    elif np.isfinite(values).all():
        answer = prove(table, values, make_ending(table, pairs), aim)
    else:  # it met a policy that never ends
        answer = Answer(values, pairs, np.inf)
    work = counted(count, "Gauss-Seidel sweep")
    if exact:
        work = f"policy iteration, {counted(max(count // _SWEEPS, 1), 'round')}"
    return Answer(answer.values, answer.pairs, answer.bound, work)


@inline
def _evaluate(
    table: ModelTable, pairs: np.ndarray, moves: np.ndarray, leak: np.ndarray, x: np.ndarray
) -> None:
    """Dense elimination, from the last state to the first, with pivots as in elimination.py."""
    for state, pair in enumerate(pairs):
        moves[state, :], leak[state], x[state] = 0.0, 1.0, 0.0
        if pair >= 0:
            leak[state], x[state] = 1 - table.discount, table.reward[pair]
            for entry in block(table.rows.first, pair):
                moves[state, table.rows.target[entry]] += (
                    table.discount * table.rows.probability[entry]
                )
    for last in range(len(x) - 1, -1, -1):
        pivot = leak[last]
        for other in range(last):
            pivot += moves[last, other]
        moves[last, last] = pivot
        for state in range(last):
            if moves[state, last]:
                share = moves[state, last] / pivot
                leak[state], x[state] = leak[state] + share * leak[last], x[state] + share * x[last]
                for other in range(last):
                    moves[state, other] += share * moves[last, other]
    for state in range(len(x)):
        total = x[state]
        for other in range(state):
            total += moves[state, other] * x[other]
        x[state] = total / moves[state, state]


@kernel
def _iterate(
    table: ModelTable, values: np.ndarray, pairs: np.ndarray, exact: bool, most: int
) -> tuple[int, float, float, float]:
    moves, spare = np.empty((exact * len(values), len(values))), np.empty(len(values))
    for count in range(1, most + 1):
        low, high, largest = backup_all(
            table, values, values, pairs, count % 2 == 0, 0, len(values)
        )
        if not max(high, -low) > 32 * UNIT * largest:
            break
        if exact and count % _SWEEPS == 0:
            _evaluate(table, pairs, moves, spare, values)
    low, high, largest = backup_all(table, values, spare, pairs, False, 0, len(values))
    return count, low, high, largest
