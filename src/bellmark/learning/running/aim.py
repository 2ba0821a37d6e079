"""When a run stops, other than at a given number of steps or episodes."""

import math
from typing import Any

from bellmark.base.errors import ConvergenceError, ModelError, check_number
from bellmark.base.messages import Remedy
from bellmark.environments.adapt import adapt
from bellmark.learning.learner import Job, Learner, Problem, Session
from bellmark.learning.running.judging import bound_of
from bellmark.learning.running.training import Goal, Training
from bellmark.learning.tabular.space import TableSpace
from bellmark.model.log import Log
from bellmark.model.mdp import MDP

COMPILED_CAP, PYTHON_CAP, MOST_PAIRS = 50_000_000, 20_000_000, 2_000_000
_FIRST_CHECK = 200_000  # so that an outcome of one time in some thousands has had its chance
_FIRST_ON_A_MODEL = 3_200_000  # its steps are cheap, and sharpen the values far from the start
_FIRST_FOR_TOL = 12_500
_ENDLESS = 2**40


class Aim:
    """A learner that was `chosen`, and has no budget, stops once it is settled."""

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        job: Job,
        tol: float | None,
        seconds: float | None,
        chosen: bool,
        budgeted: bool,
    ) -> None:
        for name, given in ("tol", tol), ("seconds", seconds):
            if given is not None and check_number(name, given, 0) == 0:
                raise ModelError(f"{name} must be above 0.")
        self.problem, self.job, self.tol = problem, job, tol
        is_free = not (budgeted or isinstance(problem, Log))
        is_checked = tol is not None or (is_free and chosen and learner.solves and not job.policy)
        self.cap: int | None = None
        """The steps that stand in for a budget."""
        if is_free and seconds is not None:
            self.cap = _ENDLESS
        elif is_free and is_checked:
            self.cap = COMPILED_CAP if adapt(problem, steps=PYTHON_CAP).compiled else PYTHON_CAP
        elif is_free and chosen:
            self.cap = learner.default_steps(problem)  # type: ignore[arg-type]
        is_open = is_free and (is_checked or seconds is not None)
        self.goal = Goal(seconds=seconds or math.inf, is_open=is_open)
        if is_checked:
            first = _FIRST_ON_A_MODEL if isinstance(problem, MDP) else _FIRST_CHECK
            first = first if tol is None else _FIRST_FOR_TOL
            self.goal = self.goal._replace(reached=self._reached, first_check=first)
        self._latest: tuple[int, Any] = 0, None
        self._spent = 0

    def check(self, session: Session) -> None:
        space = getattr(session, "space", None)
        is_table = isinstance(space, TableSpace) and not (space.per_state or space.adapter.dictates)
        if self.tol is not None and not is_table:
            raise ModelError(
                "Only a table of actions, learned on a model or a simulator, has a gap bound.",
                Remedy("Leave out {tol}, or give a table as the {learner}.", tol=..., learner=...),
            )

    def require(self, run: Any) -> None:
        if self.tol is not None and not run.gap_bound <= self.tol:
            raise ConvergenceError(
                f"After {run.steps:,} steps the gap bound is {run.gap_bound:.3g}, not {self.tol}.",
                Remedy("Give a larger budget of {steps}, or a larger {tol}.", steps=..., tol=...),
                partial=run,
            )

    def stopped(self, training: Training) -> str:
        """When it stopped, in words that can follow "Not settled"."""
        if self.cap is None or training.stopped or not training.finished:
            return training.stopped
        return f"at the cap of {training.totals.steps:,} steps"

    def _reached(self, session: Any, steps: int) -> str:
        bound, spent = bound_of(session, self.problem, self.job, steps)
        self._latest, self._spent = (steps, bound), self._spent + spent
        if bound.settles if self.tol is None else bound.most <= self.tol:
            return "on stopping" if self.tol is None else f"at a tol of {self.tol:g}"
        if self.tol is None and session.rule.counts.sizes["tried"][0] > MOST_PAIRS:
            return f"at the cap of {MOST_PAIRS:,} state-action pairs"
        return ""

    def findings(self, steps: int) -> dict[str, Any]:
        """What a run that ended after so many `steps` need not work out again."""
        checked_at, bound = self._latest
        return {"steps": self._spent} | ({"bound": bound} if checked_at == steps else {})

    def halfway_stride(self, points: int) -> int:
        """At which a run with no model keeps estimates, to tell whether it is still improving."""
        if isinstance(self.problem, Log):
            return 0
        return max(points // 20, 1) if self.goal.is_open else points // 2
