"""The linear equations of a Markov chain: x = b + discount * P x."""

from collections.abc import Callable
from functools import cached_property
from math import inf, log10, sqrt
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.planning.graph import can_reach
from bellmark.planning.linalg.elimination import Factors, Ordered, minimum_degree_order
from bellmark.planning.linalg.krylov import Steps, bicgstab, centre, dot, sweeps
from bellmark.planning.linalg.multigrid import Multigrid
from bellmark.planning.linalg.paths import is_deterministic, path_sums
from bellmark.planning.linalg.race import CALL, Race, Trial
from bellmark.planning.linalg.rows import Product, Rows, frozen
from bellmark.planning.table import ModelTable, penalties

SMALL = 128
"""Up to this many states, exact elimination is quick however much it fills in."""

NEARLY_ONE = 1 - 1e-7
"""Corrections to a bias are summed at this discount, which keeps every chain's sums finite."""

_HARMLESS_STAY = 1e4
_REFINEMENTS = 8
_NO_STATES = np.zeros(0, np.bool_)


class _Method(NamedTuple):
    setup: float
    """What it takes to begin, in passes over the chain."""
    per_digit: float
    """What a digit takes on a chain that suits it."""
    prepare: Callable[[Any], Factors | Multigrid | None] | None = None


_METHODS = {
    "sweep": _Method(0, 2),
    "Krylov step": _Method(0, 6),
    "elimination": _Method(15, 1, lambda chain: chain.factorise(1e-14, 7)),
    "incomplete LU step": _Method(20, 10, lambda chain: chain.factorise(0.02, 4)),
    "sparse LU step": _Method(20, 20, lambda chain: chain.factorise(0.15, 40)),
    "multigrid cycle": _Method(30, 40, lambda chain: Multigrid.of(chain.system)),
    "dense LU step": _Method(1000, 30, lambda chain: chain.factorise(1e-4, 400)),
}
_LAST_RESORT = 10_000  # passes, after which elimination is tried whatever its fill


class Equations:
    """Solves for any `b`. The chain must end, if the discount is 1.

    With `transposed`, P is replaced by its transpose, which counts visits. `live` marks the states
    that have a row, and is given only if none of them leads to one that has not.
    """

    def __init__(
        self,
        chain: Rows | Product,
        discount: float,
        race: Race | None = None,
        live: np.ndarray | None = None,
        transposed: bool = False,
    ) -> None:
        self._chain, self._discount, self._transposed = chain, discount, transposed
        self._race, self._live = race or Race(), _NO_STATES if live is None else live
        self._pass = chain.cost + 2 * chain.size + CALL
        self._prepared: dict[str, Factors | Multigrid | None] = {}

    def approximate(self, b: np.ndarray, share: float) -> np.ndarray:
        """An `x` that leaves no more than `share` of the residual `b`, constants apart."""
        chain, race, live = self._chain, self._race, self._live
        if len(b) <= SMALL and chain.stored and chain.size**3 < 300 * self._pass:
            return self._eliminate(b)
        if isinstance(chain, Rows) and not self._transposed and is_deterministic(chain):
            race.work += 4 * self._pass
            return finite(path_sums(chain, b, self._discount))
        x, residual = np.zeros(len(b)), b.copy()
        level = centre(residual, live)
        scale = max(residual.max(), -residual.min())  # keeps squares within range
        residual /= scale or 1.0
        wanted = -log10(share) if finite(scale) > 0 else 0.0
        while wanted > 0:
            name = min(_METHODS, key=lambda each: self._price(each, wanted))
            if self._price(name, wanted) > _LAST_RESORT * max(wanted, 1):
                if chain.stored is None:
                    break
                return self._eliminate(b)
            digits, taken = self._run(name, x, residual, wanted)
            wanted, level = wanted - digits, level + scale * taken
        x *= scale
        return finite(x + live * (level / (1 - self._discount)) if len(live) else x)

    def _price(self, name: str, digits: float) -> float:
        method = _METHODS[name]
        if method.prepare and self._chain.stored is None:
            return inf
        setup = 0 if name in self._prepared else method.setup
        return setup + max(digits, 1.0) * self._race.per_digit.get(name, method.per_digit)

    def _run(
        self, name: str, x: np.ndarray, left: np.ndarray, wanted: float
    ) -> tuple[float, float]:
        """Improve `x` and its residual. Gives the digits gained, and the constant taken out."""
        race, prepare = self._race, _METHODS[name].prepare
        if prepare and name not in self._prepared:
            race.work += _METHODS[name].setup * self._pass
            self._prepared[name] = self._turned(prepare(self._ordered))
        helper = self._prepared.get(name)
        if prepare and helper is None:
            race.give_up(name)
            return 0.0, 0.0
        live, step, residual = self._live, np.zeros(len(x)), left.copy()
        steps: Steps
        if helper is not None:
            order = self._ordered.order
            residual, cost = left.take(order), helper.cost + 5 * len(x) + 2 * CALL
            steps = bicgstab(helper.apply, live.take(order) if len(live) else live, step, residual)
        elif name == "sweep":
            steps, cost = sweeps(self._expect, self._discount, live, step, residual), self._pass
        else:
            steps, cost = (
                bicgstab(self._times, live, step, residual),
                self._pass + 4 * len(x) + CALL,
            )

        def rival(digits: float) -> float:
            prices = (self._price(other, digits) for other in _METHODS if other != name)
            return min(*prices, _LAST_RESORT * digits)

        trial, first, digits, level = Trial(race, name, rival), dot(left, left), 0.0, 0.0
        for squares, taken in steps:
            race.steps[name] += 1
            race.work += cost
            digits, level = (
                log10(first / max(squares, 1e-300)) / 2 if squares < inf else -inf,
                level + taken,
            )
            if not trial.is_ahead(cost / self._pass, digits, wanted) or digits >= wanted:
                break
        else:
            race.per_digit[name] = 2 * self._price(name, 1)
        if not digits > 0:
            return 0.0, 0.0
        if helper is not None:
            step, residual = step.take(self._ordered.place), residual.take(self._ordered.place)
        x += step
        left[:] = residual
        return digits, level

    def solve(self, b: np.ndarray) -> np.ndarray:
        """`x` to nearly all its digits, even where the chain takes very long to end."""
        if not self._transposed and (huge := penalties(b)) is not None:
            # Summed apart, their rounding stays out of the states that never come to them.
            unit, reached = -b.min(), can_reach(self._rows, huge)
            with np.errstate(over="ignore"):
                return self.solve(b * ~huge) + unit * (reached * self.solve(b * huge / unit))
        if len(b) <= SMALL:
            return self._eliminate(b)
        if self._longest_stay <= _HARMLESS_STAY:
            return self.approximate(b, 1e-15)
        if self._cheap_factors:
            return self._substitute(self._ordered, self._cheap_factors, b)
        # Visits cannot be refined, so they need a smaller error to begin with.
        if self._longest_stay > (1e8 if self._transposed else 1e13):
            return self._eliminate(b)
        x = self.approximate(b, 1e-15 if self._transposed else 1e-10)
        for _ in range(0 if self._transposed else _REFINEMENTS):
            correction = self.approximate(residual_of(self._rows, self._discount, b, x), 1e-4)
            x += correction
            if np.abs(correction).max() <= 1e-10 * np.abs(x).max():
                break
        return x

    @cached_property
    def _longest_stay(self) -> float:
        """About the most steps to the end, which is how much any rounding may be magnified."""
        if (1 - self._discount) * _HARMLESS_STAY >= 1:
            return 1 / (1 - self._discount)
        if self._cheap_factors:
            return inf
        ones = np.ones(self._chain.size)
        twin = Equations(self._chain, self._discount) if self._transposed else self
        try:
            steps = twin.approximate(ones, 0.01 / sqrt(len(ones)))
        except ConvergenceError:
            return inf
        missed = np.abs(residual_of(self._rows, self._discount, ones, steps)).max()
        return np.abs(steps).max() if missed < 0.5 else inf

    @cached_property
    def _cheap_factors(self) -> Factors | None:
        return self._ordered.factorise(0.0, inf if self._chain.size <= SMALL else 7.0)

    def _eliminate(self, b: np.ndarray) -> np.ndarray:
        if self._cheap_factors:
            return self._substitute(self._ordered, self._cheap_factors, b)
        return self._substitute(*self._full_factors, b)

    @cached_property
    def _full_factors(self) -> tuple[Ordered, Factors | None]:
        ordered = Ordered(self._rows, self._discount, minimum_degree_order(self._rows))
        return ordered, ordered.factorise(0.0, 1e11 / ordered.system.cost)

    def _substitute(self, ordered: Ordered, factors: Factors | None, b: np.ndarray) -> np.ndarray:
        if factors is None:
            return finite(b * np.nan)
        return finite(self._turned(factors).substitute(b.take(ordered.order)).take(ordered.place))

    def _turned(self, helper: Any) -> Any:
        return helper.transposed() if helper and self._transposed else helper

    def _times(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        effect = self._expect(x)
        effect *= -self._discount
        effect += x
        return x, effect

    @cached_property
    def _expect(self) -> Callable[[np.ndarray], np.ndarray]:
        return (self._rows.transposed(self._chain.size) if self._transposed else self._chain).expect

    @cached_property
    def _rows(self) -> Rows:
        assert self._chain.stored is not None
        return self._chain.stored()

    @cached_property
    def _ordered(self) -> Ordered:
        return Ordered(self._rows, self._discount)


def residual_of(chain: Rows, discount: float, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """b + discount * P x - x, from differences in `x`, which lose no digits if `x` is large."""
    each = frozen(np.arange(chain.size + 1), np.int64)
    table = ModelTable(each, frozen(b, float), chain, discount, True, 0, 0.0)
    return np.where(chain.lengths > 0, table.advantages(x)[0], b - x)


def finite(x: Any) -> Any:
    if not np.isfinite(x).all():
        raise ConvergenceError(
            "The values are beyond float64: rewards are too large, or the process takes too "
            "long to end or settle. Scale the rewards down, or give a discount further from 1."
        )
    return x
