"""How often a policy comes to each state from the start: its occupation measure."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.planning.graph import can_reach
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.long_run import LongRun
from bellmark.planning.linalg.rows import Rows, block, frozen
from bellmark.planning.table import ModelTable

_SELDOM = 1e-200  # stands for visits that rounding has lost, since only 0 may mean never


class Visits(NamedTuple):
    """Arrays over states, with a line for each stage."""

    passing: np.ndarray
    """The expected, discounted visits before the chain ends or settles."""
    settled: np.ndarray
    """With no discount or horizon, the long-run share of time in states that it never leaves."""


def reached(chain: Rows, start: np.ndarray) -> np.ndarray:
    """The states that `chain` may come to."""
    from scipy.sparse.csgraph import breadth_first_order

    if start[chain.lengths > 0].all():
        return np.ones(chain.size, np.bool_)
    origins = np.flatnonzero(start)
    with_root = Rows.of(
        np.append(chain.first, chain.cost + len(origins)),
        np.append(chain.target, origins.astype(np.uint32)),
        np.append(chain.probability, start[origins]),
    )
    order = breadth_first_order(with_root.matrix(chain.size + 1), chain.size, True, False)
    return np.bincount(order, minlength=chain.size + 1)[:-1] > 0


def visits_of(chain: Rows, start: np.ndarray, discount: float) -> Visits:
    """With no horizon."""
    met = reached(chain, start)
    if not met.all():
        chain = chain.take(np.where(met, np.arange(chain.size), -1))
    live = chain.lengths > 0
    stays, settled = np.zeros(chain.size, np.bool_), np.zeros(chain.size)
    if discount < 1 or (not live[chain.target].all() and can_reach(chain, ~live).all()):
        passing = Equations(chain, discount, transposed=True).solve(start)
    else:
        long_run = LongRun(chain)
        stays = live & (long_run.classes >= 0)
        passing = settled = long_run.shares(start)
        if (live & ~stays).any():
            until_settled = chain.take(np.where(stays, -1, np.arange(chain.size)))
            passing = Equations(until_settled, 1.0, transposed=True).solve(start)
    return Visits(
        np.where(live & ~stays, np.maximum(passing, _SELDOM), 0.0)[None],
        np.where(stays, np.maximum(settled, _SELDOM), 0.0)[None],
    )


def flow_on(table: ModelTable, pairs: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """The discounted visits one stage after `visits`, where each state takes its one of `pairs`."""
    after = np.zeros(table.size)
    _flow(table.rows, frozen(pairs, np.int64), table.discount * visits, after)
    return after


@lean_kernel
def _flow(rows: Rows, pairs: np.ndarray, visits: np.ndarray, after: np.ndarray) -> None:
    for state, pair in enumerate(pairs):
        if pair >= 0 and visits[state] > 0:
            for entry in block(rows.first, pair):
                after[rows.target[entry]] += visits[state] * rows.probability[entry]
