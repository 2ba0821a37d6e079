"""The linear equations of a Markov chain: x = b + discount * P x."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bellmark.model.errors import ConvergenceError
from bellmark.planning.rows import Rows

_DENSE_STATES = 100


class Equations:
    """Solves for any `b`. The chain must end, if the discount is 1.

    With `transposed`, P is replaced by its transpose, which counts visits.
    """

    def __init__(self, chain: Rows, discount: float, transposed: bool = False) -> None:
        self._chain, self._discount, self._transposed = chain, discount, transposed

    def solve(self, b: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """An `x` that leaves a residual of `tolerance`, or as little as rounding allows."""
        try:
            x = self._direct(b)
        except (np.linalg.LinAlgError, RuntimeError):
            x = np.full(len(b), np.nan)
        if not np.isfinite(x).all():
            raise ConvergenceError(
                "The values are beyond float64: rewards are too large, or the process takes too "
                "long to end or settle. Scale the rewards down, or give a discount further from 1."
            )
        return x

    @cached_property
    def _direct(self) -> Callable[[np.ndarray], np.ndarray]:
        chain, size, source = self._chain, self._chain.size, self._chain.source
        moves = self._discount * chain.probability * (chain.target != source)
        # Adding up the ways to leave keeps a slow exit, which 1 - P(stay) would round away.
        diagonal = 1 - self._discount + np.bincount(source, moves, size)
        diagonal[chain.lengths == 0] = 1.0
        if size <= _DENSE_STATES:
            cells = source.astype(np.int64) * size + chain.target
            dense = np.diag(diagonal) - np.bincount(cells, moves, size * size).reshape(size, size)
            return lambda b: np.linalg.solve(dense.T if self._transposed else dense, b)
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        matrix = diags_array(diagonal) - Rows.of(chain.first, chain.target, moves).matrix(size)
        factors = splu(matrix.tocsc(), diag_pivot_thresh=0.0)
        return lambda b: factors.solve(b, "T" if self._transposed else "N")
