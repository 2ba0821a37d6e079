"""The result of learning."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.base.errors import ModelError, counted
from bellmark.learning.estimates import Estimates, TableEstimates
from bellmark.learning.explain import Trace
from bellmark.learning.learner import Job, Learner, Problem
from bellmark.learning.running.curve import Curve
from bellmark.learning.running.grading import GRADES, Grader
from bellmark.model.frames import Tabular
from bellmark.model.labels import Labels
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Run(Tabular):
    """What a learner found. Pass it to `learn` in place of the learner to go on from here."""

    problem: Problem
    learner: Learner
    job: Job
    estimates: Estimates
    curve: Curve
    trace: Trace
    snapshot: dict[str, Any] | None
    """The learner's whole state, for continuing. None if it could not be saved."""

    @property
    def seed(self) -> int:
        return self.job.seed

    @property
    def steps(self) -> int:
        return self.curve.totals[-1].steps

    @property
    def episodes(self) -> int:
        return self.curve.totals[-1].episodes

    @property
    def policy(self) -> Policy:
        """The greedy policy or, for a passive learner, the policy that was followed."""
        return self.estimates.policy

    @property
    def weights(self) -> Mapping[Any, Any] | None:
        return self.estimates.weights

    @property
    def gain(self) -> float | None:
        """The learned reward per step, under the average objective."""
        return getattr(self.estimates, "gain", None)

    def action(self, state: Any, stage: int = 0) -> Any:
        return self.policy.action(state, stage)

    def value(self, state: Any, stage: int = 0) -> float:
        return self.estimates.value(state, stage)

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        return self.estimates.q(state, action, stage)

    @property
    def states(self) -> Labels:
        """The problem's states or, for a simulator, those that it showed."""
        if isinstance(self.estimates, TableEstimates):
            return self.estimates.choices.states
        if isinstance(self.problem, MDP):
            return self.problem.states
        raise ModelError("This run does not list its states. Ask for one with value(state).")

    @property
    def values(self) -> np.ndarray:
        """The value of each of `states`."""
        return self.estimates.values_at(self.states)

    @cached_property
    def unvisited(self) -> Labels:
        """The known states that have actions, but were never acted in."""
        estimates = self.estimates
        if not isinstance(estimates, TableEstimates):
            return Labels(())
        missed = (estimates.state_visits == 0) & (estimates.choices.counts > 0)
        return Labels(self.states.take(np.flatnonzero(missed)))

    @cached_property
    def gap(self) -> float | None:
        """How far `policy` is from the optimum, at the start. None with no model to solve."""
        if not isinstance(self.problem, MDP) or (grader := Grader.of(self.problem)).best is None:
            return None
        return float(grader.grade([self.estimates])[GRADES.index("gap"), 0])

    def to_frame(self) -> "pl.DataFrame":
        return self.estimates.to_frame()

    def __repr__(self) -> str:
        missed = (
            f", {counted(len(self.unvisited), 'state')} never visited" if self.unvisited else ""
        )
        return f"Run({self.learner!r}, {self.steps:,} steps, {self.episodes:,} episodes{missed})"
