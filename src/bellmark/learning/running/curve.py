"""How a run did over time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellmark.base import words
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Learner, Problem, Totals
from bellmark.learning.running.grading import GRADES, Grader
from bellmark.model.result import Result, ResultTable

_KEPT_NUMBERS = 2_000_000
"""How much a curve may hold for grading. A large table is graded at fewer of the points."""


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result):
    """One entry per point in each array. Nothing is graded until it is read."""

    problem: Problem
    totals: tuple[Totals, ...] = ()
    estimates: tuple[Estimates | None, ...] = ()
    """What had been learned at each point, where it was kept."""

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array(self.totals, np.float64).reshape(-1, len(Totals._fields)).T

    @property
    def steps(self) -> np.ndarray:
        return self._columns[0].astype(np.int64)

    @property
    def episodes(self) -> np.ndarray:
        return self._columns[1].astype(np.int64)

    @property
    def returns(self) -> np.ndarray:
        """The mean total reward of the episodes that ended since the last point; NaN if none."""
        return rate(self._columns[3], self.episodes)

    @property
    def reward_per_step(self) -> np.ndarray:
        """The mean reward since the last point."""
        return rate(self._columns[2], self.steps)

    @property
    def value(self) -> np.ndarray | None:
        """On an `MDP`, the exact start value of the policy of each point."""
        return self._grades.get("value")

    @property
    def gap(self) -> np.ndarray | None:
        """On an `MDP`, how far that is from the optimum: infinite if it loses for ever."""
        return self._grades.get("gap")

    @property
    def regret(self) -> np.ndarray | None:
        """On an `MDP`, the value given up by all the actions taken so far."""
        return self._grades.get("regret")

    @property
    def error(self) -> np.ndarray | None:
        """On an `MDP`, the root mean square error of the values over the non-terminal states."""
        return self._grades.get("error")

    @cached_property
    def _grades(self) -> dict[str, np.ndarray]:
        grader = Grader.of(self.problem)
        return dict(zip(GRADES, grader.grade(self.estimates), strict=True)) if grader else {}

    def tabulate(self) -> ResultTable:
        graded = " gap regret error" * bool(self._grades)
        return ResultTable(self._named(f"steps episodes returns reward_per_step{graded}"))

    def thinned(self) -> "Curve":
        """With no model to grade them, only the last estimates and those of halfway are of use."""
        if Grader.of(self.problem):
            return self
        kept = self.halfway, self.estimates[-1]
        return replace(self, estimates=tuple(x if x in kept else None for x in self.estimates))

    @property
    def halfway(self) -> Estimates | None:
        """The latest that were kept from not much over half of the steps."""
        early = self.steps <= 0.6 * self.steps[-1]
        return next(filter(None, self.estimates[: early.sum()][::-1]), None)

    def lately(self) -> str:
        """What was earned in the last tenth of the run, exploration included."""
        then, now = self.totals[len(self) * 9 // 10 - 1], self.totals[-1]
        if then is now:
            then = Totals(0, 0, 0.0, 0.0)
        if ended := now.episodes - then.episodes:
            mean = (now.finished_reward - then.finished_reward) / ended
            return f"{words.number(mean, 4)} an episode, in the last {ended:,}"
        steps = max(1, now.steps - then.steps)
        return (
            f"{words.number((now.reward - then.reward) / steps, 4)} a step, in the last {steps:,}"
        )

    def __len__(self) -> int:
        return len(self.totals)

    def __repr__(self) -> str:
        return f"Curve({len(self)} points)"


def earned_measure(returns: np.ndarray) -> str:
    """The return of an episode, unless too few episodes end for that to make a curve."""
    return "returns" if np.isfinite(returns).mean() > 0.25 else "reward_per_step"


def rate(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The rise in `total` for each rise in `count`, along the last axis. NaN points are skipped."""
    known = np.where(np.isnan(count), -1, np.arange(count.shape[-1]))
    latest = np.maximum(np.maximum.accumulate(known, axis=-1), 0)
    gained, passed = (
        np.diff(np.nan_to_num(np.take_along_axis(each, latest, -1)), prepend=0)
        for each in (total, count)
    )
    return np.divide(gained, passed, out=np.full(total.shape, np.nan), where=passed > 0)


def keeping_stride(problem: Problem, points: int, *learners: Learner) -> int:
    """Estimates are kept at every so many points. 0 where there is no model to grade them."""
    if not (grader := Grader.of(problem)):
        return 0
    size = grader.mdp.choices.pair_count
    if any(each.solves for each in learners):  # each of its estimates takes a solve
        size = grader.mdp.transition_count
    return 1 + int(size * (problem.objective.horizon or 1) * points // _KEPT_NUMBERS)
