"""One run of a study, boiled down to numbers. It is the same wherever it runs."""

import copy
import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import BellmarkError
from bellmark.learning.learner import Job, Learner, Problem, Totals
from bellmark.learning.running import start_values
from bellmark.learning.running.curve import keeping_stride
from bellmark.learning.running.grading import GRADES, Grader
from bellmark.learning.running.training import Training
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.planning.analysis.rollouts import Rollouts
from bellmark.storage.checkpoint import PERIOD_SECONDS
from bellmark.studies.evaluate import evaluate
from bellmark.studies.return_error import return_error

_GRADED_STATES = 10_000
"""A large model's policies are graded until they cover this many states, and 5 times at least."""


class Trial(NamedTuple):
    """A run to make, by its positions in the study. `state` is where an earlier attempt paused."""

    learner: int
    seed: int
    state: dict[str, Any] | None = None


Outcome = np.ndarray | str | Trial
"""A row for each column of the plan; or why the run failed; or the run, paused."""


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the runs of a study share."""

    problem: Problem
    learners: tuple[Learner, ...]
    seeds: tuple[int, ...]
    job: Job
    points: int
    rollouts: int
    pauses: bool
    """Whether a long run comes back every few seconds, for a checkpoint to hold it."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if isinstance(self.problem, MDP):
            return (*Totals._fields, *GRADES)
        found = ["value"]
        if not isinstance(self.problem, Log):
            found += ["score", *["success_rate"] * bool(self.problem.won)]
        return (*Totals._fields, *found, *["error"] * self.predicts)

    @property
    def predicts(self) -> bool:
        """Passive learners follow one policy, so only their estimates can tell them apart."""
        return all(getattr(each, "passive", False) for each in self.learners)

    @cached_property
    def _stride(self) -> int:
        stride, problem = keeping_stride(self.problem, self.points, *self.learners), self.problem
        if not isinstance(problem, MDP) or start_values.suits(problem):
            return stride
        states = max(len(problem.states), 500) * (problem.objective.horizon or 1)
        return max(stride, self.points // max(_GRADED_STATES // states, 5))

    def attempt(self, trials: Sequence[Trial], stopped: Callable[[], bool]) -> list[Outcome]:
        """The outcome of each trial. Once `stopped()`, those not finished come back paused."""
        outcomes: list[Outcome] = []
        for trial in trials:
            try:
                outcomes.append(trial if stopped() else self._run(trial, stopped))
            except Exception as error:
                own = isinstance(error, BellmarkError)
                outcomes.append(str(error) if own else f"{type(error).__name__}: {error}")
        return outcomes

    def _run(self, trial: Trial, stopped: Callable[[], bool]) -> Outcome:
        began, job = time.monotonic(), dataclasses.replace(self.job, seed=self.seeds[trial.seed])
        learner = self.learners[trial.learner]
        training = Training(self.problem, learner, job, self.points, self._stride)
        if trial.state is None:
            readings = np.full((len(self.columns), self.points), np.nan)
        else:
            training.resume(copy.deepcopy(trial.state))  # a checkpoint may be reading it
            readings = trial.state["readings"].copy()
        pause_at = None
        for _ in training.slices():
            pause_at = pause_at or _pause_time(began)
            due = self.pauses and time.monotonic() > pause_at
            if (due or stopped()) and not training.finished:
                if not self.pauses:
                    return trial
                self._grade(training.estimates, readings)
                graded = {"readings": readings, "estimates": [None] * len(training.estimates)}
                return trial._replace(state=training.state() | graded)
        # A run that meets the other budget first has fewer points. Its end still comes last.
        estimates, skipped = training.session.finish(), self.points - 1 - len(training.recorded)
        totals = [*training.recorded, *[(np.nan,) * len(Totals._fields)] * skipped, training.totals]
        readings[: len(Totals._fields)].T[:] = totals
        self._grade([*training.estimates, *[None] * skipped, estimates], readings)
        if not isinstance(self.problem, MDP):
            rows = slice(len(Totals._fields), len(readings) - self.predicts)
            readings[rows, -1] = self._estimated(estimates.policy, job.seed)
            if self.predicts and self.rollouts:
                readings[-1, -1] = return_error(estimates, self.problem, self.rollouts, job.seed)
        return readings

    def _grade(self, points: list[Any], readings: np.ndarray) -> None:
        if grader := Grader.of(self.problem):
            grades = readings[len(Totals._fields) :, : len(points)]
            np.fmax(grades, grader.grade(points), out=grades)

    def _estimated(self, policy: Policy, seed: int) -> Any:
        if not self.rollouts:
            return np.nan
        try:
            found = evaluate(self.problem, policy, episodes=self.rollouts, seed=seed)
        except BellmarkError:
            if isinstance(self.problem, Log):  # the log may say nothing of what the policy does
                return np.nan
            raise
        if not isinstance(found, Rollouts):
            return found.start_value
        wins = [] if found.success_rate is None else [found.success_rate]
        return [found.start_value, found.score.estimate, *wins]


def _pause_time(began: float) -> float:
    """Taking a run up again costs what its first slice did, so that must be seldom enough."""
    now = time.monotonic()
    return now + max(PERIOD_SECONDS / 2, 10 * (now - began))
