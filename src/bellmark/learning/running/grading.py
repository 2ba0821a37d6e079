"""Judging what was learned against the model's exact answer."""

import dataclasses
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from bellmark.base.errors import BellmarkError
from bellmark.learning.estimates import Estimates, TableEstimates
from bellmark.learning.running.start_values import start_values, suits
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy

if TYPE_CHECKING:
    from bellmark.planning.evaluation import Evaluation
    from bellmark.planning.solution import Solution

GRADES = ("value", "gap", "regret", "error")


class Grader:
    """Solves a model once, for all the runs on it. What cannot be worked out is NaN."""

    _known: ClassVar[WeakKeyDictionary[MDP, "Grader"]] = WeakKeyDictionary()
    _lock = threading.Lock()

    @classmethod
    def of(cls, mdp: object) -> "Grader | None":
        """None unless the problem is a model."""
        if not isinstance(mdp, MDP):
            return None
        with cls._lock:
            if mdp not in cls._known:
                # A copy shares the table, yet lets `mdp` and this entry be freed.
                cls._known[mdp] = cls(mdp.replace())
            return cls._known[mdp]

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._live = np.flatnonzero(mdp.choices.counts)
        self._last: tuple[Any, Any] = None, None

    @cached_property
    def best(self) -> "Solution | None":
        """None if the model has no finite optimum."""
        from bellmark.planning.solve import solve

        try:
            return solve(self.mdp)
        except BellmarkError:
            return None

    @cached_property
    def optimum(self) -> float:
        return np.nan if self.best is None else self.best.start_value

    def grade(self, points: Sequence[Estimates | None]) -> np.ndarray:
        """A row for each of `GRADES`, and a column for each of one run's `points`."""
        grades = np.full((len(GRADES), len(points)), np.nan)
        kept = [at for at, each in enumerate(points) if each is not None]
        if not kept:
            return grades
        learned = cast(list[Estimates], [points[at] for at in kept])
        with np.errstate(invalid="ignore", over="ignore"):
            if type(learned[0]) is TableEstimates and not self.mdp.objective.horizon:
                value, regret, error = self._together(learned)
            else:
                value, regret, error = np.array([self._alone(each) for each in learned]).T
            gap = np.maximum(self.mdp.objective.sign * (self.optimum - value), 0.0) + 0.0
        grades[:, kept] = value, gap, regret, error
        return grades

    def _together(self, learned: list[Any]) -> tuple[Any, Any, Any]:
        """Tables are graded in one go, as if the points were the stages of a single table."""
        first = learned[0]
        tables = np.concatenate([each.table for each in learned])
        if first.per_state:
            worth, truth = self._evaluated(first.policy)
            count = len(learned)
            return np.full(count, worth), np.full(count, np.nan), self._error(tables, truth)
        visits = np.concatenate([each.visits for each in learned])
        stacked = dataclasses.replace(first, table=tables, visits=visits)
        if suits(self.mdp):
            value: Any = start_values(self.mdp, stacked.best_pairs)
        else:
            policies = (TablePolicy(first.choices, pairs) for pairs in stacked.best_pairs)
            value = np.array([self._evaluated(policy)[0] for policy in policies])
        return value, self._regret(visits), self._error(stacked.values, self._best_values)

    def _alone(self, estimates: Estimates) -> tuple[float, float, float]:
        worth, own_values = self._evaluated(estimates.policy)
        counted = isinstance(estimates, TableEstimates) and not estimates.per_state
        regret = self._regret(estimates.visits).sum() if counted else np.nan  # type: ignore[attr-defined]
        try:
            values = estimates.values_at(self.mdp.states)
        except BellmarkError:
            return worth, regret, np.nan
        truth = own_values if estimates.per_state else self._best_values
        return worth, regret, self._error(values[None], truth)[0]

    def _evaluation(self, policy: Policy) -> "Evaluation":
        """The exact value of the policy. Late in a run it is often the same as the last."""
        from bellmark.planning.evaluation import evaluate_exactly

        last_policy, evaluation = self._last
        tables: Any = [getattr(each, "table", None) for each in (policy, last_policy)]
        alike = tables[0] is not None and np.array_equal(*tables)
        if policy is not last_policy and not (alike and policy.choices is last_policy.choices):  # type: ignore[attr-defined]
            evaluation = evaluate_exactly(self.mdp, policy)
            self._last = policy, evaluation
        return evaluation

    def _evaluated(self, policy: Policy) -> tuple[float, np.ndarray | None]:
        try:
            evaluation = self._evaluation(policy)
        except BellmarkError:
            return np.nan, None
        return evaluation.start_value, evaluation.values

    @property
    def _best_values(self) -> np.ndarray | None:
        return None if self.best is None else self.best.values

    @cached_property
    def _losses(self) -> np.ndarray:
        """What each pair gives up beside the best in its state, with a row for each stage."""
        choices = self.mdp.choices
        if self.best is None:
            return np.full((1, choices.pair_count), np.nan)
        q = self.mdp.objective.sign * self.best.stage_q_values
        return choices.reduce(np.maximum, q)[:, choices.pair_state] - q

    def _regret(self, visits: np.ndarray) -> np.ndarray:
        return _row_sums(np.where(visits > 0, visits * self._losses, 0.0))

    def _error(self, values: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        if truth is None:
            return np.full(len(values), np.nan)
        live = self._live[np.isfinite(truth[self._live])]
        errors, count = (values - truth).take(live, axis=1), len(live)
        if self.mdp.objective.average:  # a bias is defined only up to a constant
            errors -= _row_sums(errors)[:, None] / count
        return np.sqrt(_row_sums(errors * errors) / count)


def _row_sums(numbers: np.ndarray) -> np.ndarray:
    # In this layout a row's rounding does not depend on which rows are graded with it.
    return np.ascontiguousarray(numbers).sum(axis=1)
