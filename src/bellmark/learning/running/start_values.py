"""The exact start value of many policies of one small model, without the GIL."""

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.model.mdp import MDP
from bellmark.model.transitions import Transitions

MAX_STATES = 256
"""The matrix is dense, so a larger model is better served by the planner's sparse solver."""

# The first columns of a state's row. Column `_MOVES + i` holds its chance of moving to row `i`.
_REWARD, _MAGNITUDE, _EXIT, _MOVES = range(4)


def suits(mdp: MDP) -> bool:
    objective = mdp.objective
    by_steps = not (objective.average or objective.horizon or objective.duration)
    return len(mdp.states) <= MAX_STATES and by_steps


def start_values(mdp: MDP, policies: np.ndarray) -> np.ndarray:
    """The value of each row of `policies`, which holds a pair for each state (-1 if terminal)."""
    size, values = len(mdp.states) + 1, np.empty(len(policies))
    room = np.empty((size, _MOVES + size)), np.empty(size, np.int64), np.empty(size, np.int64)
    policies = np.ascontiguousarray(policies, np.int64)
    _start_values(mdp.transitions, mdp.start, mdp.discount, policies, *room, values)
    return values


@lean_kernel
def _start_values(
    table: Transitions,
    start: np.ndarray,
    discount: float,
    policies: np.ndarray,
    matrix: np.ndarray,
    state_of: np.ndarray,
    row_of: np.ndarray,
    values: np.ndarray,
) -> None:
    rows = 0
    for number in range(len(policies)):
        pairs, same = policies[number], number > 0
        for row in range(1, rows):
            same &= pairs[state_of[row]] == policies[number - 1, state_of[row]]
        if same:  # it differs from the last only in states that it never reaches
            values[number] = values[number - 1]
            continue
        rows = _reach(table, start, pairs, state_of, row_of)
        for row in range(rows):
            for column in range(_MOVES + rows):
                matrix[row, column] = 0.0
        for row in range(1, rows):
            pair = pairs[state_of[row]]
            matrix[0, _MOVES + row] = start[state_of[row]]
            for outcome in range(table.first[pair], table.first[pair + 1]):
                chance, ends = table.probability[outcome], table.terminated[outcome]
                matrix[row, _REWARD] += chance * table.reward[outcome]
                matrix[row, _MAGNITUDE] += chance * abs(table.reward[outcome])
                matrix[row, _EXIT] += chance if ends else chance * (1.0 - discount)
                if not ends:
                    matrix[row, _MOVES + row_of[table.next_state[outcome]]] += chance * discount
        for row in range(rows - 1, 0, -1):
            _bypass(matrix, row)
        values[number] = matrix[0, _REWARD]


@inline
def _reach(
    table: Transitions,
    start: np.ndarray,
    pairs: np.ndarray,
    state_of: np.ndarray,
    row_of: np.ndarray,
) -> int:
    """Give a row to each state that the policy reaches. Row 0 is the moment before the start."""
    rows, row = 1, 1
    for state in range(len(start)):
        row_of[state] = 0
        if start[state] > 0.0 and pairs[state] >= 0:
            state_of[rows], row_of[state] = state, rows
            rows += 1
    while row < rows:
        pair = pairs[state_of[row]]
        for outcome in range(table.first[pair], table.first[pair + 1]):
            target = table.next_state[outcome]
            if row_of[target] == 0 and not table.terminated[outcome]:
                state_of[rows], row_of[target] = target, rows
                rows += 1
        row += 1
    return rows


@inline
def _bypass(matrix: np.ndarray, last: int) -> None:
    """Send every move into row `last` straight on to where it leads.

    No probability is ever subtracted, so `leaving` is exactly 0 where the process never ends.
    """
    leaving = 0.0
    for column in range(_EXIT, _MOVES + last):
        leaving += matrix[last, column]
    if leaving == 0.0:
        per_lap, magnitude = matrix[last, _REWARD], matrix[last, _MAGNITUDE]
        if magnitude > 0.0:  # gains and losses that cancel have no limit
            cancels = abs(per_lap) <= 1e-12 * magnitude
            matrix[last, _REWARD] = np.nan if cancels else per_lap * np.inf
        leaving = matrix[last, _EXIT] = 1.0
    for row in range(last):
        share = matrix[row, _MOVES + last]
        if share > 0.0:
            share /= leaving
            for column in range(_MOVES + last):
                matrix[row, np.uint64(column)] += share * matrix[last, np.uint64(column)]
