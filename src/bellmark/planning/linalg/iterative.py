"""Cut the residual of x = b + discount * P x by a given share, with the least work.

No method suits every chain. Sweeps suit one that mixes fast, elimination one that is long and thin,
and multigrid one that spreads slowly in several dimensions. So they race: see race.py.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import inf, log10
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.planning.linalg.elimination import Factors, Ordered, minimum_degree_order
from bellmark.planning.linalg.krylov import bicgstab, dot, gcr, normalise, restore, sweeps
from bellmark.planning.linalg.multigrid import Multigrid
from bellmark.planning.linalg.paths import is_deterministic, path_sums
from bellmark.planning.linalg.race import CALL, Attempt, Race
from bellmark.planning.linalg.rows import WIDE, Product, Rows

SMALL = 128
"""Up to this many states, exact elimination is quick however much it fills in."""

NEARLY_ONE = 1 - 1e-7
"""Corrections to a bias are summed at this discount, which keeps every chain's sums finite."""

_WINDOW_ROOM = 2_000_000  # numbers from earlier Krylov steps, which are cheap only in the cache
_NO_STATES = np.zeros(0, np.bool_)


class _Contender(NamedTuple):
    setup: float
    """What it takes to begin, in passes over the chain."""
    per_digit: float
    """What a digit takes on a chain that suits it. It is believed until the method is tried."""
    prepare: Callable[[Ordered], Factors | Multigrid | None] | None = None
    depth_first: bool = False


METHODS = {
    "sweep": _Contender(0, 2),
    "Krylov step": _Contender(0, 6),
    "elimination": _Contender(25, 8, lambda chain: chain.factorise(1e-14, 7), True),
    "incomplete LU step": _Contender(25, 10, lambda chain: chain.factorise(0.02, 4), True),
    "sparse LU step": _Contender(15, 25, lambda chain: chain.factorise(0.15, 40)),
    "multigrid cycle": _Contender(50, 30, lambda chain: Multigrid.of(chain.system)),
    "dense LU step": _Contender(1000, 30, lambda chain: chain.factorise(1e-4, 400), True),
}
_LAST_RESORT = 10_000  # passes for a digit, beyond which elimination is tried whatever its fill


class IterativeSolver:
    """With `transposed`, P is replaced by its transpose.

    `live` marks the states that have a row. It is given only if none leads to one that has not.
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
        # Beside long rows, it costs little to keep the earlier Krylov steps.
        window = min(chain.cost // chain.size, 30, _WINDOW_ROOM // chain.size)
        self._window = window if window >= 8 else 0
        self._prepared: dict[str, tuple[Ordered, Any]] = {}

    def solve(self, b: np.ndarray, share: float) -> np.ndarray:
        """An `x` that leaves no more than `share` of the residual `b`, constants apart."""
        chain, live = self._chain, self._live
        if isinstance(chain, Rows) and len(b) <= SMALL:
            return self.eliminate(b)
        if isinstance(chain, Rows) and not self._transposed and is_deterministic(chain):
            self._race.work += 4 * self._pass
            return finite(path_sums(chain, b, self._discount))
        x, residual = np.zeros(len(b)), b.copy()
        level, scale = normalise(residual, live)
        wanted = -log10(share) if 0 < scale < inf else 0.0
        while wanted > 0:
            costs = self._costs()
            prices = {name: setup + max(wanted, 1) * pace for name, (setup, pace) in costs.items()}
            name = min(prices, key=prices.__getitem__)
            if prices[name] > _LAST_RESORT * max(wanted, 1):
                if chain.stored is None:
                    break
                return self.eliminate(b)
            costs[name] = 0, _LAST_RESORT
            digits, taken = self._run(
                Attempt(self._race, name, costs.values()), x, residual, wanted
            )
            wanted, level = wanted - digits, level + scale * taken
        is_finite = restore(x, residual, scale, live, level, self._discount)
        return x if is_finite else finite(x)

    def _costs(self) -> dict[str, tuple[float, float]]:
        """The passes that each method should take to begin, and for each digit."""
        chain, known, costs = self._chain, self._race.per_digit, {}
        dearer = 1 if isinstance(chain, Rows) else WIDE if chain.stored else inf
        for name, (setup, per_digit, prepare, _) in METHODS.items():
            if prepare:
                setup, per_digit = (
                    0 if name in self._prepared else dearer * setup,
                    dearer * per_digit,
                )
            costs[name] = setup, known.get(name, per_digit)
        if dearer == WIDE and self._window:  # then a Krylov step costs no more than a sweep
            del costs["sweep"]
        return costs

    def _run(
        self, attempt: Attempt, x: np.ndarray, left: np.ndarray, wanted: float
    ) -> tuple[float, float]:
        """Improve `x` and the residual `left`. Gives the digits gained, and the constant taken."""
        live, size, name = self._live, len(x), attempt.name
        follow = partial(attempt.follow, first=dot(left, left), wanted=wanted, one_pass=self._pass)
        if name == "sweep":
            return follow(sweeps(self._expect, self._discount, live, x, left), self._pass)
        if name == "Krylov step" and self._window:
            cost = self._pass + (4 + self._window) * size
            return follow(gcr(self._times, self._window, live, x, left), cost)
        # BiCGStab may make things worse, so its work is kept apart until it is done.
        step, ordered = np.zeros(size), None
        if name == "Krylov step":
            residual, apply, cost = left.copy(), self._times, self._pass + 4 * size
        else:
            ordered, helper = self._prepare(name)
            if helper is None:
                self._race.per_digit[name] = inf
                return 0.0, 0.0
            residual, live = left.take(ordered.order), live.take(ordered.order[: len(live)])
            apply, cost = helper.apply, helper.cost + 5 * size + 2 * CALL
        digits, level = follow(bicgstab(apply, live, step, residual), cost)
        if not digits > 0:
            return 0.0, 0.0
        if ordered is not None:
            step, residual = step.take(ordered.place), residual.take(ordered.place)
        x += step
        left[:] = residual
        return digits, level

    def _prepare(self, name: str) -> tuple[Ordered, Any]:
        if name not in self._prepared:
            setup, _, prepare, depth_first = METHODS[name]
            ordered = self._depth_first if depth_first else self._as_given
            self._race.work += setup * self._pass
            self._prepared[name] = ordered, self._turned(prepare and prepare(ordered))
        return self._prepared[name]

    def eliminate(self, b: np.ndarray) -> np.ndarray:
        """The exact `x`, whatever that costs."""
        quick = self.quick_factors
        ordered, factors = (self._depth_first, quick) if quick else self._full_factors
        if factors is None:
            return finite(b * np.nan)
        return finite(factors.substitute(b.take(ordered.order)).take(ordered.place))

    @cached_property
    def quick_factors(self) -> Factors | None:
        """The exact factors, if they take little work."""
        effort = inf if self._chain.size <= SMALL else 7.0
        return self._turned(self._depth_first.factorise(0.0, effort))

    @cached_property
    def _full_factors(self) -> tuple[Ordered, Factors | None]:
        ordered = Ordered(self._rows, self._discount, minimum_degree_order(self._rows))
        return ordered, self._turned(ordered.factorise(0.0, 1e11 / ordered.system.cost))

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
    def _depth_first(self) -> Ordered:
        return Ordered(self._rows, self._discount)

    @cached_property
    def _as_given(self) -> Ordered:
        """In several dimensions, the model's own order keeps neighbours close in memory."""
        return Ordered(self._rows, self._discount, np.arange(self._chain.size, dtype=np.uint32))


def finite(x: Any) -> Any:
    if not np.isfinite(x).all():
        raise ConvergenceError(
            "The values are beyond float64: rewards are too large, or the process takes too "
            "long to end or settle. Scale the rewards down, or give a discount further from 1."
        )
    return x
