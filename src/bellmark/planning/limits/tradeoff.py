"""What the reward comes to at each level of one measure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Line, Lines
from bellmark.base.errors import ModelError, brief, check_count, check_number
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective
from bellmark.model.result import Chart, Description, Result, ResultTable
from bellmark.planning.limits.limit import ROUNDING, Limit, check_measure
from bellmark.planning.limits.search import ColumnGeneration
from bellmark.planning.methods import Automatic
from bellmark.planning.optimum import DEFAULT_AIM, require_model

MAX_POINTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff(Result):
    """The best value for each limit on `measure`, from the tightest limit to the loosest.

    Between two points, a policy that draws lots reaches the straight line that joins them, and
    none is better than that line by more than `error_bound`.
    """

    measure: str
    at_most: bool
    objective: Objective
    levels: np.ndarray
    values: np.ndarray
    error_bound: float

    @property
    def prices(self) -> np.ndarray:
        """What one more unit of the limit is worth, on the way from each point to the next."""
        return np.append(self.objective.sign * np.diff(self.values) / np.diff(self.levels), 0.0)

    def tabulate(self) -> ResultTable:
        """A row for each point: `limit, value, price`."""
        return ResultTable(limit=self.levels, value=self.values, price=self.prices)

    def fields(self) -> dict[str, Any]:
        return self._named("measure at_most objective error_bound") | {"points": self.tabulate()}

    def describe(self) -> Description:
        facts = {
            "Objective": str(self.objective),
            "Error between rows": f"at most {self.error_bound:.2g}",
        }
        names = self._limit_name, words.worth_name(self.objective).lower(), "one more unit is worth"
        table = ResultTable(zip(names, self.tabulate().values(), strict=True))
        return Description("Trade-off", facts, {"": table})

    def charts(self) -> list[Chart]:
        worth, line = words.worth_name(self.objective), Line("", self.levels, self.values)
        title = f"What it costs to limit {words.label(self.measure)}"
        return [Lines(title, self._limit_name, worth.lower(), [line], measure="limit")]

    @property
    def _limit_name(self) -> str:
        return f"{words.label(self.measure)} at {'most' if self.at_most else 'least'}"

    def __repr__(self) -> str:
        ends = " to ".join(map(words.number, self.levels[[0, -1]]))
        return f"Tradeoff({self._limit_name} {ends}, {len(self.levels)} points)"


def tradeoff(
    mdp: MDP, measure: str, *, raising: bool = False, to: float | None = None, points: int = 20
) -> Tradeoff:
    """The curve of the best value against a limit on one measure.

    Args:
        mdp: A model with measures.
        measure: The one to limit. The curve begins where the best policy has it.
        raising: Whether more of it is wanted, as with `at_least`. By default less is.
        to: The tightest limit to show. By default it is the tightest that can be kept.
        points: The most points. They go where the curve bends.

    >>> speeds = {"slow": (1, 0), "fast": (3, 1), "flat out": (4, 3)}
    >>> mill = bm.from_function(
    ...     lambda state, speed: [(1, state, speeds[speed])],
    ...     start="on", actions=list(speeds), measures=["wear"], average=True,
    ... )
    >>> bm.tradeoff(mill, "wear").to_frame().rows()
    [(0.0, 1.0, 2.0), (1.0, 3.0, 0.5), (3.0, 4.0, 0.0)]
    """
    require_model(mdp, "tradeoff")
    points = check_count("points", points, 2, MAX_POINTS)
    limit = Limit(
        check_measure(mdp, measure), 0.0 if to is None else check_number("to", to), not raising
    )
    search = ColumnGeneration(mdp, [limit], Automatic(), DEFAULT_AIM)
    free = search.first.totals
    search.meet(0, np.inf if to is None else limit.floor)
    search.maximise()
    shares = {each: share for each, share in search.master.mixture().items() if share > ROUNDING}
    tight = np.average([each.totals for each in shares], 0, list(shares.values()))
    if tight[0] - free[0] <= ROUNDING * search.size(0):
        why = "can be kept" if to is None else "was asked for"
        raise ModelError(
            f"The best policy has {brief(measure)} at {words.number(limit.sign * free[0])}, and no "
            f"{'higher' if raising else 'lower'} limit {why}.",
            Remedy("For the other side of it, give {raising}.", raising=not raising),
        )
    found, bound = _refined(search, tight, free, points)
    levels, values = np.array(sorted(found, reverse=True)).T * [[limit.sign], [mdp.objective.sign]]
    bound += max(search.ceiling - search.master.surplus, 0.0) + DEFAULT_AIM / 4
    return Tradeoff(measure, not raising, mdp.objective, levels + 0.0, values + 0.0, bound)


def _refined(
    search: ColumnGeneration, tight: np.ndarray, free: np.ndarray, points: int
) -> tuple[list[tuple[float, ...]], float]:
    """Split the chord that is furthest below the curve (Cohon, Church and Sheer, 1979)."""
    lagrangian, chords, found = search.lagrangian, [], [tuple(tight), tuple(free)]

    def add(left: np.ndarray, right: np.ndarray) -> None:
        weights = np.array([max((right[1] - left[1]) / (left[0] - right[0]), 0.0), 1.0])
        best, most, _ = lagrangian.best(weights, search.aim / 4)
        middle = best.totals
        splits = right[0] < middle[0] < left[0] and weights @ (middle - left) > search.aim
        error = most - weights @ left
        # Measured across a square picture, a cliff at one end does not take all the points.
        chords.append((splits, error / (weights @ abs(tight - free)), error, left, middle, right))

    add(tight, free)
    with progress("Tracing the curve", points) as report:
        while True:
            chords.sort(key=lambda chord: chord[:2])
            if len(found) == points or not chords[-1][0]:
                return found, max(0.0, *(chord[2] for chord in chords))
            *_, left, middle, right = chords.pop()
            found.append(tuple(middle))
            add(left, middle)
            add(middle, right)
            report(len(found))
