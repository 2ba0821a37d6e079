"""The linear equations of a Markov chain, solved to nearly all their digits."""

from functools import cached_property
from math import inf, sqrt

import numpy as np

from bellmark.base.arrays import frozen
from bellmark.base.errors import ConvergenceError
from bellmark.planning.graph import can_reach
from bellmark.planning.linalg.iterative import SMALL, IterativeSolver
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.table import ModelTable, penalties

_HARMLESS_STAY = 1e4
_REFINEMENTS = 8


class Equations:
    """Solves x = b + discount * P x for any `b`. The chain must end, if the discount is 1.

    With `transposed`, P is replaced by its transpose, which counts visits.
    """

    def __init__(self, chain: Rows, discount: float, transposed: bool = False) -> None:
        self._chain, self._discount, self._transposed = chain, discount, transposed
        live = None if transposed or discount == 1 else chain.never_ending()
        self._solver = IterativeSolver(chain, discount, live=live, transposed=transposed)

    def approximate(self, b: np.ndarray, share: float) -> np.ndarray:
        """An `x` that leaves no more than `share` of the residual."""
        return self._solver.solve(b, share)

    def solve(self, b: np.ndarray) -> np.ndarray:
        """It keeps its digits even where the chain takes very long to end."""
        solver = self._solver
        if not self._transposed and (huge := penalties(b)) is not None:
            # Summed apart, their rounding stays out of the states that never come to them.
            unit, reached = -b.min(), can_reach(self._chain, huge)
            with np.errstate(over="ignore"):
                return self.solve(b * ~huge) + unit * (reached * self.solve(b * huge / unit))
        # Visits cannot be refined, so they need a smaller error to begin with.
        if self._is_direct or self.longest_stay > (1e8 if self._transposed else 1e13):
            return solver.eliminate(b)
        if self._transposed or self.longest_stay <= _HARMLESS_STAY:
            return solver.solve(b, 1e-15)
        x = solver.solve(b, 1e-10)
        for _ in range(_REFINEMENTS):
            correction = solver.solve(residual_of(self._chain, self._discount, b, x), 1e-4)
            x += correction
            if np.abs(correction).max() <= 1e-10 * np.abs(x).max():
                break
        return x

    @cached_property
    def _is_direct(self) -> bool:
        """Whether to use elimination, which is safe from a long stay, since it is quick."""
        is_safe = self._chain.size > SMALL and (1 - self._discount) * _HARMLESS_STAY >= 1
        return not is_safe and self._solver.quick_factors is not None

    @cached_property
    def longest_stay(self) -> float:
        """About the most steps to the end, by which any rounding may be magnified."""
        chain, discount, ones = self._chain, self._discount, np.ones(self._chain.size)
        if (1 - discount) * _HARMLESS_STAY >= 1:
            return 1 / (1 - discount)
        if self._transposed:
            return Equations(chain, discount).longest_stay
        try:
            if self._is_direct:
                return self._solver.eliminate(ones).max()
            steps = self._solver.solve(ones, 0.01 / sqrt(chain.size))
        except ConvergenceError:
            return inf
        missed = np.abs(residual_of(chain, discount, ones, steps)).max()
        return np.abs(steps).max() if missed < 0.5 else inf


def residual_of(chain: Rows, discount: float, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """b + discount * P x - x, from differences in `x`, which lose no digits if `x` is large."""
    each = frozen(np.arange(chain.size + 1), np.int64)
    table = ModelTable(each, frozen(b, float), chain, discount, True, 0, 0.0)
    return np.where(chain.lengths > 0, table.advantages(x)[0], b - x)
