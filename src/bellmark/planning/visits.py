"""How often a policy comes to each state from the start: its occupation measure."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import frozen
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.planning.graph import closed_classes
from bellmark.planning.induced_chain import StageWeights, stage_chains
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.iterative import NEARLY_ONE, IterativeSolver
from bellmark.planning.linalg.long_run import LongRun
from bellmark.planning.linalg.race import Race
from bellmark.planning.linalg.rows import Rows, block
from bellmark.planning.table import step_table

_FEW_STATES = 2000  # for these, elimination is as quick
_ROUNDING = 1e-15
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
        return (start > 0) | (np.bincount(chain.target, minlength=chain.size) > 0)
    origins = np.flatnonzero(start)
    with_root = Rows.of(
        np.append(chain.first, chain.cost + len(origins)),
        np.append(chain.target, origins.astype(np.uint32)),
        np.append(chain.probability, start[origins]),
    )
    order = breadth_first_order(with_root.matrix(chain.size + 1), chain.size, True, False)
    return np.bincount(order, minlength=chain.size + 1)[:-1] > 0


def states_in_use(mdp: MDP, policy: Policy) -> tuple[np.ndarray, bool]:
    """Those that `policy` may come to, or that end an episode; and whether it was let settle first.

    It is, if the model may start anywhere and never ends: then only the states that recur count.
    """
    weights = StageWeights(mdp, policy)
    start = np.append(mdp.start, 0.0)
    horizon = mdp.objective.horizon
    used = here = start > 0
    chain_at = stage_chains(mdp, weights)
    for stage in range(horizon or 1):
        chain = chain_at(stage)[0]
        used, here = used | here, flow_on(chain, np.arange(chain.size), here) > 0
    settles = not horizon and start[chain.lengths > 0].all() and not step_table(mdp).ends
    if not horizon:
        used = closed_classes(chain) >= 0 if settles else reached(chain, start)
    return used[:-1] | mdp.terminal, bool(settles)


def visits_of(
    chain: Rows, start: np.ndarray, discount: float, near: tuple[Visits, Race] | None = None
) -> Visits:
    """With no horizon.

    `near` has the visits of a similar chain, and what was learned in solving for them. That is far
    quicker on a large chain, but misses a passage so rare that rounding hides it.
    """
    everywhere, near = np.arange(chain.size), near if chain.size > _FEW_STATES else None
    if not (met := reached(chain, start))[chain.lengths > 0].all():
        chain = chain.take(np.where(met, everywhere, -1))
    live, stays, settled = chain.lengths > 0, np.zeros(chain.size, np.bool_), np.zeros(chain.size)
    if discount == 1 and (stays := live & ((classes := closed_classes(chain)) >= 0)).any():
        if near and len(np.unique(classes[met & (classes >= 0)])) == 1:
            guess = stays * (near[0].settled[0] + _SELDOM)
            settled = _refined(chain, NEARLY_ONE, None, guess / guess.sum(), near[1])
        else:
            settled = LongRun(chain).shares(start)
        chain = chain.take(np.where(stays, -1, everywhere))
    if not (live := live & ~stays).any():
        passing = start
    elif near:
        guess = live * (near[0].passing[0] + _SELDOM)
        if chain.never_ending() is not None:  # then their sum is known, and is the slowest error
            guess *= start.sum() / (1 - discount) / guess.sum()
        passing = _refined(chain, discount, start, guess, near[1])
    else:
        passing = Equations(chain, discount, transposed=True).solve(start)
    return Visits(
        np.where(live, np.maximum(passing, _SELDOM), 0.0)[None],
        np.where(stays, np.maximum(settled, _SELDOM), 0.0)[None],
    )


def _refined(
    chain: Rows, discount: float, start: np.ndarray | None, visits: np.ndarray, race: Race
) -> np.ndarray:
    """Correct `visits` until rounding is all that is left. With no `start`, they are shares."""
    solver, before = IterativeSolver(chain, discount, race, transposed=True), np.inf
    while True:
        inflow = flow_on(chain, np.arange(chain.size), visits)
        residual = inflow - visits if start is None else start + discount * inflow - visits
        left = np.abs(residual).sum() / max(np.abs(visits).sum(), 1.0)
        if left <= 4 * _ROUNDING or not left < before / 2:
            return visits
        visits, before = visits + solver.solve(residual, _ROUNDING / left), left
        if start is None:
            visits /= visits.sum()


def flow_on(rows: Rows, taken: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Where `visits` are one step later, if each state moves by the row that it has `taken`."""
    after = np.zeros(len(visits))
    _flow(rows, frozen(taken, np.int64), frozen(visits, float), after)
    return after


@lean_kernel
def _flow(rows: Rows, taken: np.ndarray, visits: np.ndarray, after: np.ndarray) -> None:
    for state, row in enumerate(taken):
        if row >= 0 and visits[state]:
            for entry in block(rows.first, row):
                after[rows.target[entry]] += visits[state] * rows.probability[entry]
