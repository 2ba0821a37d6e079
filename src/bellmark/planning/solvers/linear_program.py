"""A model as a linear program (Puterman, 1994, sections 6.9 and 9.3)."""

from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError
from bellmark.base.threads import Daemons
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.table import ModelTable, chosen

MAX_TRANSITIONS = 2_000_000


def optimal_values(table: ModelTable) -> np.ndarray:
    """The least values with V(s) >= r + discount * P V for every pair."""
    _, rise, limits = _parts(table)
    scale = np.abs(table.reward).max() or 1.0
    return scale * _minimise(np.ones(table.size), rise, -table.reward / scale, limits).x


def optimal_gain_pairs(table: ModelTable) -> np.ndarray:
    """The policy from the least gains with g >= P g and g + h >= r + P h for some h."""
    from scipy.sparse import block_array

    own, rise, limits = _parts(table)
    result = _minimise(
        np.repeat([1.0, 0.0], table.size),
        block_array([[-own, rise], [rise, None]]),
        np.append(-table.reward / (np.abs(table.reward).max() or 1.0), np.zeros(len(table.reward))),
        np.vstack([limits, limits]),
    )
    # The dual gives each pair's long-run frequency, and its use on the way there.
    settled, on_the_way = np.split(-result.ineqlin.marginals, 2)
    pairs = table.best(settled)
    return np.where(chosen(settled, pairs) > 1e-9, pairs, table.best(on_the_way))


def _parts(table: ModelTable) -> tuple[Any, Any, np.ndarray]:
    """Matrices that give each pair's own value and its expected rise, and limits on the values."""
    if len(table.rows.target) > MAX_TRANSITIONS:
        raise ModelError(
            f"LinearProgram takes at most {MAX_TRANSITIONS:,} transitions. Leave the method out."
        )
    count = len(table.reward)
    own = Rows.of(np.arange(count + 1), table.owner, np.ones(count)).matrix(table.size)
    limits = np.where(table.counts[:, None] > 0, [-np.inf, np.inf], 0.0)
    return own, table.discount * table.rows.matrix(table.size) - own, limits


def _minimise(costs: np.ndarray, matrix: Any, ceilings: np.ndarray, limits: np.ndarray) -> Any:
    from scipy.optimize import linprog

    # HiGHS does not heed Ctrl-C, but a thread that only waits for it does.
    result = Daemons().submit(linprog, costs, matrix, ceilings, bounds=limits).result()
    if not result.success:
        raise ConvergenceError(f"HiGHS failed: {result.message} Leave the method out.")
    return result
