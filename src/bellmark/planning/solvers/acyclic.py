"""Models that never return to a state they have left, such as those with the date in the state."""

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.planning.linalg.rows import block
from bellmark.planning.table import ModelTable

_NEW, _OPEN, _DONE = range(3)


def acyclic_values(table: ModelTable) -> np.ndarray | None:
    """The optimal values, by one backup of each state after its successors. None for a cycle."""
    size, values = table.size, np.zeros(table.size)
    scratch = np.zeros(size, np.int8), np.empty(size, np.int64), np.empty(size, np.int64)
    return values if _back_up(table, values, *scratch) else None


@lean_kernel
def _back_up(
    table: ModelTable, values: np.ndarray, status: np.ndarray, path: np.ndarray, cursor: np.ndarray
) -> bool:
    rows, first_pair, discount = table.rows, table.first_pair, table.discount
    for root in range(len(values)):
        depth, found = -1, root if status[root] == _NEW else -1
        while found >= 0 or depth >= 0:
            if found >= 0:
                depth += 1
                path[depth], cursor[depth], status[found] = (
                    found,
                    rows.first[first_pair[found]],
                    _OPEN,
                )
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
            top = -np.inf
            for pair in block(first_pair, state):
                ahead = leaving = 0.0
                for outcome in block(rows.first, pair):  # this state's own value is still 0
                    ahead += rows.probability[outcome] * values[rows.target[outcome]]
                    leaving += rows.probability[outcome] * (rows.target[outcome] != state)
                worth = (table.reward[pair] + discount * ahead) / (
                    1.0 - discount + discount * leaving
                )
                top = max(top, worth)
            values[state], status[state] = top if top > -np.inf else 0.0, _DONE
            depth -= 1
    return True
