"""The linear equations of a Markov chain: x = b + discount * P x."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.planning.linalg.krylov import Factors, Ordered
from bellmark.planning.linalg.paths import is_deterministic, path_sums
from bellmark.planning.linalg.rows import Rows, frozen
from bellmark.planning.table import Table

DENSE_STATES = 128
_HARMLESS_STAY, _REFINABLE_STAY = 1e4, 1e13
_REFINEMENTS = 8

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
        x = self._solve_sparsely(b, tolerance) if len(b) > DENSE_STATES else None
        try:
            x = self._direct(b) if x is None else x
        except (np.linalg.LinAlgError, RuntimeError):
            x = np.full(len(b), np.nan)
        return _finite(x)

    def solve_closely(self, b: np.ndarray) -> np.ndarray:
        """`solve`, and keep the digits that it loses where the chain takes very long to end."""
        if self._longest_stay <= _HARMLESS_STAY:
            return self.solve(b)
        if self._transposed or self._longest_stay > _REFINABLE_STAY:
            if factors := self._factorise(0.0, 400.0):
                return _finite(self._ordered.substitute(factors, b))
            # Visits cannot be refined, so they may have to make do with half the digits.
            return self.solve(b) if self._longest_stay < 1e8 else _finite(b * np.nan)
        x, chain = self.solve(b), self._chain
        each = frozen(np.arange(chain.size + 1), np.int64)
        table = Table(each, frozen(b, float), chain, self._discount, True, 0, 0.0)
        for _ in range(_REFINEMENTS):
            residual = np.where(chain.lengths > 0, table.advantages(x)[0], b - x)
            correction = self.solve(residual, 1e-4 * np.abs(residual).max())
            x += correction
            if np.abs(correction).max() <= 1e-12 * np.abs(x).max():
                break
        return x

    @cached_property
    def _longest_stay(self) -> float:
        """Roughly the most steps to the end, which is how much any rounding may be magnified."""
        if (1 - self._discount) * _HARMLESS_STAY >= 1:
            return 1 / (1 - self._discount)
        twin = Equations(self._chain, self._discount) if self._transposed else self
        try:
            return np.abs(twin.solve(np.ones(self._chain.size), 0.1)).max()
        except ConvergenceError:
            return np.inf

    def _factorise(self, drop: float, effort: float) -> Factors | None:
        factors = self._ordered.factorise(drop, effort)
        return factors.transposed() if factors and self._transposed else factors

    def _solve_sparsely(self, b: np.ndarray, tolerance: float) -> np.ndarray | None:
        if not self._transposed and is_deterministic(self._chain):
            return path_sums(self._chain, b, self._discount)
        scale = np.abs(b).max() or 1.0  # keeps the squares of tiny residuals from underflowing
        while self.plan < len(_PLANS):
            drop, effort, patience = _PLANS[self.plan]
            self._factors = self._factors or self._factorise(drop, effort)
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


def _finite(x: np.ndarray) -> np.ndarray:
    if not np.isfinite(x).all():
        raise ConvergenceError(
            "The values are beyond float64: rewards are too large, or the process takes too "
            "long to end or settle. Scale the rewards down, or give a discount further from 1."
        )
    return x
