"""Column generation: the master's duals price the measures, and each solve adds a policy.

The limits are met one at a time, by raising each one's measure under those before it, and the
reward comes last. Where one cannot be met, that search has found how near it can come.
"""

from collections.abc import Sequence

import numpy as np

from bellmark.base.errors import BellmarkError, ModelError
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.model.mdp import MDP
from bellmark.planning.limits.lagrangian import Candidate, Lagrangian
from bellmark.planning.limits.limit import ROUNDING, Limit, out_of_reach
from bellmark.planning.limits.master import Master
from bellmark.planning.methods import Method
from bellmark.planning.objectives.total import refuse_trapped_start

NOISE = 1e-12
"""The share of a total's size that may be rounding."""

_MOST_SOLVES = 300  # for each row in play
_HALVINGS = 30
_LARGE = 200_000  # transitions
_ENDED = Remedy("Give a {discount} below 1, or a {horizon}.", discount=..., horizon=...)


class ColumnGeneration:
    """Row i of the totals is the measure of limit i, and the last is the reward."""

    def __init__(
        self,
        mdp: MDP,
        limits: Sequence[Limit],
        method: Method,
        aim: float,
        guess: np.ndarray | None = None,
    ) -> None:
        self.limits, self.lagrangian = limits, Lagrangian(mdp, limits, method, guess)
        self._safe = np.eye(len(limits) + 1)[-1]
        self.first, self.ceiling, free = self.lagrangian.best(self._safe, aim / 4)
        """No policy that keeps the limits earns more than the ceiling."""
        if self.lagrangian.is_total:
            refuse_trapped_start(mdp, free.values)
        if not np.isfinite(self.first.totals).all():  # it idles for ever, and a measure runs on
            self._safe = np.ones(len(limits) + 1)
            self.first = self.lagrangian.best(self._safe, aim)[0]
        if not np.isfinite(self.first.totals).all():
            raise ModelError("The best policy may never end, so its totals are infinite.", _ENDED)
        self.latest, self.at_limit = self.first, free.at_limit
        self.master = Master(self.first, np.array([*(limit.floor for limit in limits), 0.0]))
        self.aim = aim * min(self.first.sizes[-1] or 1.0, 1.0)  # small values get as many digits
        self._fault: BellmarkError | None = None

    def run(self) -> None:
        """Leave the best mixture that keeps the limits in `master`."""
        for row, limit in enumerate(self.limits):
            reached = self.meet(row, limit.floor)
            if reached < limit.floor - ROUNDING * self.size(row):
                lagrangian, kept = self.lagrangian, self.limits[:row]
                alone = ColumnGeneration(lagrangian.mdp, [limit], lagrangian.method, self.aim)
                raise out_of_reach(limit, kept, reached, alone.meet(0, np.inf, strict=False))
        self.maximise()

    def meet(self, row: int, wanted: float, strict: bool = True) -> float:
        """Raise a measure until it comes to `wanted`, if it can. Gives what it reaches."""
        master = self.master
        self._climb(row, np.inf, wanted - master.floors[row])
        reached = master.floors[row] + master.surplus
        if strict and reached < wanted:
            self._refuse_loops()
        # Policies that tie with this one but for rounding must count as keeping the limit too.
        master.floors[row] = min(wanted, reached - NOISE * self.size(row))
        return reached

    def maximise(self) -> None:
        self.ceiling = self._climb(len(self.limits), self.ceiling, np.inf)
        if self.ceiling - self.master.surplus > self.aim:
            self._refuse_loops()

    def size(self, row: int) -> float:
        """The scale of the rounding in a total. One that falls near 0 keeps some of what it had."""
        mixed = sum(share * column.sizes[row] for column, share in self.master.mixture().items())
        return max(mixed, 1e-4 * self.first.sizes[row])

    def _climb(self, row: int, ceiling: float, enough: float) -> float:
        """Raise the surplus in `row` to `enough` or as far as it goes, and give a bound on it.

        The bound is weak duality: with weights of at least 0, no policy that keeps the earlier
        floors has more surplus than the most that any policy has in the weighted sum of them all.
        """
        master, improved = self.master, True
        master.row, self._fault = row, None
        master.optimise()
        with progress("Pricing the limits, solves done") as report:
            for _ in range(_MOST_SOLVES * (row + 1)):
                weights, gap = master.weights, ceiling - master.surplus
                scale = weights @ [self.size(each) for each in range(len(weights))]
                noise = NOISE / 10 * scale
                aim = max(self._aim(row), noise)
                if gap <= aim or master.surplus >= enough:
                    return ceiling
                # While the gap is wide, a rough solve finds a better policy as well as any.
                accuracy = max(improved * min(gap, scale) / 100, aim / 2) or self.aim
                column, most = self._priced(weights, accuracy, noise)
                ceiling = min(ceiling, most)
                report(self.lagrangian.solves)
                if column is not None and master.gain(column) > noise:
                    master.optimise(column)
                    improved = True
                elif improved and accuracy > aim / 2:
                    improved = False
                else:
                    return ceiling
        self.at_limit = False
        return ceiling

    def _aim(self, row: int) -> float:
        if row < len(self.limits):
            return ROUNDING / 10 * self.size(row)
        # Prices settle more slowly than the value, so they get more digits where those are cheap.
        is_large = sum(stage.table.rows.cost for stage in self.lagrangian.stages) > _LARGE
        return self.aim / (4 if is_large else 1000)

    def _priced(
        self, weights: np.ndarray, aim: float, noise: float
    ) -> tuple[Candidate | None, float]:
        """The best policy at `weights`, and the bound that it gives.

        At discount 1 they may favour a loop that never ends. Then it bisects toward weights that
        are known not to.
        """
        master, column, bound, low, high = self.master, None, np.inf, 0.0, 1.0
        for halving in range(_HALVINGS):
            share = (low + high) / 2 if halving else 1.0
            tried = share * weights + (1 - share) * self._safe
            try:
                found, most, answer = self.lagrangian.best(tried, aim)
            except BellmarkError as error:
                if not self.lagrangian.is_total:
                    raise
                self._fault, high = error, share
                continue
            if share == 1 or master.row == len(self.limits):
                bound = min(bound, most - tried @ master.floors)
                self.at_limit = answer.at_limit or answer.bound <= aim
            if not np.isfinite(found.totals).all():
                high = share
                continue
            column = self.latest = found
            if share == 1 or master.gain(column) > noise:
                break
            low = share
        return column, bound

    def _refuse_loops(self) -> None:
        if self._fault is not None:
            raise ModelError(
                f"To keep {' and '.join(map(str, self.limits))}, a policy may have to go round a "
                "loop for as long as it takes. That cannot be solved for at discount 1.",
                _ENDED,
            ) from self._fault
