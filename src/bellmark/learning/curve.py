"""How a run did over time."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.learning.estimates import Estimates
from bellmark.learning.grading import Grader
from bellmark.learning.learner import Problem, Session, Totals
from bellmark.model.frames import Tabular, frame
from bellmark.model.mdp import MDP

if TYPE_CHECKING:
    import polars as pl

_KEPT_NUMBERS = 2_000_000
"""How much a curve may hold for grading. A large table is graded at fewer of the points."""


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Tabular):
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
        return _rate(self._columns[3], self.episodes)

    @property
    def reward_per_step(self) -> np.ndarray:
        """The mean reward since the last point."""
        return _rate(self._columns[2], self.steps)

    @cached_property
    def gap(self) -> np.ndarray | None:
        """On an `MDP`, how far the policy of each point is from the optimum, at the start."""
        return self._graded(Grader.gap)

    @cached_property
    def regret(self) -> np.ndarray | None:
        """On an `MDP`, the value given up by all the actions taken so far."""
        return self._graded(Grader.regret)

    @cached_property
    def error(self) -> np.ndarray | None:
        """On an `MDP`, the root mean square error of the values over the non-terminal states."""
        return self._graded(Grader.error)

    def _graded(self, measure: Any) -> np.ndarray | None:
        if not isinstance(self.problem, MDP):
            return None
        grader = Grader.of(self.problem)
        return np.array([measure(grader, each) if each else np.nan for each in self.estimates])

    def to_frame(self) -> "pl.DataFrame":
        graded = ("gap", "regret", "error") if isinstance(self.problem, MDP) else ()
        names = ("steps", "episodes", "returns", "reward_per_step", *graded)
        return frame(**{name: getattr(self, name) for name in names}).fill_nan(None)

    def __len__(self) -> int:
        return len(self.totals)

    def __repr__(self) -> str:
        return f"Curve({len(self)} points)"


def _rate(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    gained, passed = np.diff(total, prepend=0), np.diff(count, prepend=0)
    return np.divide(gained, passed, out=np.full(len(total), np.nan), where=passed > 0)


@dataclass
class CurveRecorder:
    """Collects a curve of about `points` more points."""

    problem: Problem
    points: int
    totals: list[Totals] = field(default_factory=list)
    estimates: list[Estimates | None] = field(default_factory=list)

    def record(self, session: Session, totals: Totals) -> None:
        kept = None
        if isinstance(self.problem, MDP):
            size = self.problem.choices.pair_count * (self.problem.objective.horizon or 1)
            if (len(self.totals) + 1) % (1 + size * self.points // _KEPT_NUMBERS) == 0:
                kept = session.estimates()
        self.totals.append(totals)
        self.estimates.append(kept)

    def finish(self, totals: Totals, estimates: Estimates) -> Curve:
        """The curve, with the end of the run as its last point."""
        return Curve(self.problem, (*self.totals, totals), (*self.estimates, estimates))
