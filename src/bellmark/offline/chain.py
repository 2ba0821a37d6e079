"""Markov chains held as sparse matrices."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

_DENSE_STATES = 150
_KRYLOV_STEPS = 300


def solve_chain(
    moves: sparse.sparray, b: np.ndarray, guess: np.ndarray | None = None, tolerance: float = 1e-8
) -> np.ndarray:
    """The `x` of `x = b + moves @ x`. On a large chain, `tolerance` is relative to `guess`."""
    size = len(b)
    if size <= _DENSE_STATES:
        return np.linalg.solve(np.eye(size) - moves.toarray(), b)
    x = np.zeros(size) if guess is None else guess
    residual = b + moves @ x - x
    scale = np.abs(residual).max()
    if scale == 0:
        return x
    system = linalg.LinearOperator((size, size), lambda v: v - moves @ v, dtype=np.float64)
    with np.errstate(all="ignore"):
        # From a start of zero, BiCGSTAB breaks down at once on a sparse right-hand side.
        start = np.random.default_rng(0).random(size) * np.abs(residual).mean() / scale
        step, failed = linalg.bicgstab(
            system, residual / scale, start, rtol=tolerance, maxiter=_KRYLOV_STEPS
        )
        missed = np.linalg.norm(system @ step - residual / scale)
    if not failed and missed <= 10 * tolerance * np.linalg.norm(residual / scale):
        return x + scale * step
    # Chains that mix too slowly for that are long and thin, and so factor cheaply.
    return linalg.splu(sparse.csc_array(sparse.eye_array(size) - moves)).solve(b)


def closed_states(moves: sparse.csr_array, leaks: np.ndarray) -> np.ndarray:
    """The states on loops from which there is no way out, even through one that `leaks`."""
    count, component = csgraph.connected_components(moves, connection="strong")
    source, target = moves.nonzero()
    closed = np.zeros(count, np.bool_)
    closed[component[source]] = True
    closed[component[source[component[source] != component[target]]]] = False
    closed[component[leaks]] = False
    return closed[component]
