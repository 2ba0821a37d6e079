"""Chains that leave nothing to chance. Each path ends or joins a cycle, so one pass will do."""

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import frozen
from bellmark.planning.linalg.rows import Rows

_NEW, _OPEN, _DONE = range(3)


def is_deterministic(chain: Rows) -> bool:
    return len(chain.target) <= chain.size and chain.lengths.max() <= 1


def path_sums(chain: Rows, b: np.ndarray, discount: float) -> np.ndarray:
    """The solution of x = b + discount * P x."""
    x, status, path = np.empty(len(b)), np.zeros(len(b), np.int8), np.empty(len(b), np.uint32)
    _sum_paths(chain, frozen(b, float), discount, x, status, path)
    return x


@lean_kernel
def _sum_paths(
    chain: Rows, b: np.ndarray, discount: float, x: np.ndarray, status: np.ndarray, path: np.ndarray
) -> None:
    for root in range(len(b)):
        state, depth = np.uint32(root), 0
        while status[state] == _NEW:
            if chain.first[state] == chain.first[state + 1]:
                x[state], status[state] = b[state], _DONE
            else:
                path[depth], status[state] = state, _OPEN
                state, depth = chain.target[chain.first[state]], depth + 1
        if status[state] == _OPEN:
            lap = steps = 0.0
            for place in range(depth - 1, -1, -1):
                lap, steps = b[path[place]] + discount * lap, 1.0 + discount * steps
                if path[place] == state:
                    break
            # This is 1 - discount ** length, with no digits lost by subtracting.
            x[state] = lap / ((1.0 - discount) * steps)
        ahead = x[state]
        for place in range(depth - 1, -1, -1):
            ahead = b[path[place]] + discount * ahead
            x[path[place]], status[path[place]] = ahead, _DONE
