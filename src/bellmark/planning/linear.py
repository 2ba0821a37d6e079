"""The linear equations of a Markov chain: x = b + discount * P x."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bellmark.model.errors import ConvergenceError
from bellmark.planning.krylov import Factors, Ordered
from bellmark.planning.rows import Rows

DENSE_STATES = 128

# The fill to drop, the effort allowed for each entry, and the patience with the iterations.
_PLANS = [(1e-14, 7.0, 4), (0.02, 4.0, 50), (0.15, 40.0, 50), (1e-4, 400.0, 100), (0.1, 40.0, 1000)]


class Equations:
    """Solves for any `b`. The chain must end, if the discount is 1.

    With `transposed`, P is replaced by its transpose, which counts visits. `plan` says how far the
    search for a method has gone; pass it on to the equations of a similar chain.
    """

    def __init__(
        self, chain: Rows, discount: float, transposed: bool = False, plan: int = 0
    ) -> None:
        self._chain, self._discount, self._transposed = chain, discount, transposed
        self.plan = plan
        self._factors: Factors | None = None

    def solve(self, b: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """An `x` that leaves a residual of `tolerance`, or as little as rounding allows."""
        x = self._iterate(b, tolerance) if len(b) > DENSE_STATES else None
        try:
            x = self._direct(b) if x is None else x
        except (np.linalg.LinAlgError, RuntimeError):
            x = np.full(len(b), np.nan)
        if not np.isfinite(x).all():
            raise ConvergenceError(
                "The values are beyond float64: rewards are too large, or the process takes too "
                "long to end or settle. Scale the rewards down, or give a discount further from 1."
            )
        return x

    def _iterate(self, b: np.ndarray, tolerance: float) -> np.ndarray | None:
        scale = np.abs(b).max() or 1.0  # keeps the squares of tiny residuals from underflowing
        while self.plan < len(_PLANS):
            drop, effort, patience = _PLANS[self.plan]
            if self._factors is None:
                factors = self._ordered.factorise(drop, effort)
                self._factors = factors.transposed() if factors and self._transposed else factors
            if self._factors is not None:
                x = self._ordered.solve(self._factors, b / scale, tolerance / scale, patience)
                if x is not None:
                    return x * scale
            self.plan, self._factors = self.plan + 1, None
        return None

    @cached_property
    def _ordered(self) -> Ordered:
        return Ordered(self._chain, self._discount)

    @cached_property
    def _direct(self) -> Callable[[np.ndarray], np.ndarray]:
        chain, size, source = self._chain, self._chain.size, self._chain.source
        moves = self._discount * chain.probability * (chain.target != source)
        # Adding up the ways to leave keeps a slow exit, which 1 - P(stay) would round away.
        diagonal = 1 - self._discount + np.bincount(source, moves, size)
        diagonal[chain.lengths == 0] = 1.0
        if size <= DENSE_STATES:
            cells = source.astype(np.int64) * size + chain.target
            dense = np.diag(diagonal) - np.bincount(cells, moves, size * size).reshape(size, size)
            return lambda b: np.linalg.solve(dense.T if self._transposed else dense, b)
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        matrix = diags_array(diagonal) - Rows.of(chain.first, chain.target, moves).matrix(size)
        factors = splu(matrix.tocsc(), diag_pivot_thresh=0.0)
        return lambda b: factors.solve(b, "T" if self._transposed else "N")
