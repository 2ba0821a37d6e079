"""Multigrid's work for a digit does not depend on which way a chain drifts."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bellmark.planning.linalg.elimination import Ordered
from bellmark.planning.linalg.krylov import bicgstab
from bellmark.planning.linalg.multigrid import Multigrid
from bellmark.planning.linalg.rows import Rows

SIDE, DISCOUNT = 80, 0.9999


def two_queues(arrival):
    """One server, which takes the second queue only when the first is empty."""
    first, second = np.divmod(state := np.arange(SIDE**2), SIDE)
    served = state - np.where(first > 0, SIDE, second > 0)
    after = np.concatenate([state + SIDE * (first < SIDE - 1), state + (second < SIDE - 1), served])
    chance = np.repeat([arrival, arrival, 1 - 2 * arrival], SIDE**2)
    return sparse.csr_array((chance, (np.tile(state, 3), after)))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("arrival", [0.1, 0.22, 0.3])
def test_thirty_cycles_solve_a_chain_that_drifts(arrival, transposed):
    moves = two_queues(arrival)
    chain = Rows.of(moves.indptr, moves.indices, moves.data)
    multigrid = Multigrid.of(Ordered(chain, DISCOUNT, np.arange(SIDE**2, dtype=np.uint32)).system)
    matrix = sparse.eye_array(SIDE**2) - DISCOUNT * moves
    if transposed:
        multigrid, matrix = multigrid.transposed(), matrix.T
    b, x = np.random.default_rng(0).random(SIDE**2), np.zeros(SIDE**2)
    list(islice(bicgstab(multigrid.apply, np.zeros(0, bool), x, b.copy()), 30))
    truth = spsolve(matrix.tocsc(), b)
    assert np.abs(x - truth).max() < 1e-6 * truth.max()
