"""Models that never return to a state they have left, such as those with the date in the state."""

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.planning.linalg.rows import block
from bellmark.planning.table import ModelTable

_NEW, _OPEN, _DONE = range(3)


def in_topological_order(table: ModelTable) -> tuple[np.ndarray, np.ndarray] | None:
    """The best values and pairs, backing up each state after its successors. None for a cycle."""
    size, values, pairs = table.size, np.zeros(table.size), np.empty(table.size, np.int32)
    scratch = np.zeros(size, np.int8), np.empty(size, np.int64), np.empty(size, np.int64)
    return (values, pairs) if _back_up(table, values, pairs, *scratch) else None


@lean_kernel
def _back_up(
    table: ModelTable,
    values: np.ndarray,
    pairs: np.ndarray,
    status: np.ndarray,
    path: np.ndarray,
    cursor: np.ndarray,
) -> bool:
    rows, first_pair, discount = table.rows, table.first_pair, table.discount
    for root in range(len(values)):
        depth, found = -1, root if status[root] == _NEW else -1
        while found >= 0 or depth >= 0:
            if found >= 0:
                depth += 1
                path[depth] = found
                cursor[depth] = rows.first[first_pair[found]]
                status[found] = _OPEN
            state, found = path[depth], -1
            for entry in range(cursor[depth], rows.first[first_pair[state + 1]]):
                target = rows.target[entry]
                if status[target] != _DONE and target != state:
                    if status[target] == _OPEN:
                        return False
                    found, cursor[depth] = target, entry + 1
                    break
            if found >= 0:
                continue
            top, pairs[state] = -np.inf, -1
            for pair in block(first_pair, state):
                ahead = leaving = 0.0
                for outcome in block(rows.first, pair):  # this state's own value is still 0
                    ahead += rows.probability[outcome] * values[rows.target[outcome]]
                    leaving += rows.probability[outcome] * (rows.target[outcome] != state)
                worth = (table.reward[pair] + discount * ahead) / (
                    1.0 - discount + discount * leaving
                )
                if not worth <= top:
                    top, pairs[state] = worth, pair
            values[state], status[state] = top if pairs[state] >= 0 else 0.0, _DONE
            depth -= 1
    return True
