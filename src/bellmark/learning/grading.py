"""Judging what was learned against the model's exact answer."""

from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from bellmark.learning.estimates import Estimates, TableEstimates
from bellmark.model.mdp import MDP


class Grader:
    """Solves a model once, for all the runs on it. The planner is imported only if it is used."""

    _known: ClassVar[WeakKeyDictionary[MDP, "Grader"]] = WeakKeyDictionary()

    @classmethod
    def of(cls, mdp: MDP) -> "Grader":
        if mdp not in cls._known:
            # A copy shares the table, yet lets `mdp` and this entry be freed.
            cls._known[mdp] = cls(mdp.replace())
        return cls._known[mdp]

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._last: tuple[Any, Any] = None, None

    @cached_property
    def best(self) -> Any:
        from bellmark.planning.solve import solve

        return solve(self.mdp)

    def evaluation(self, estimates: Estimates) -> Any:
        """The exact value of the policy. Late in a run it is often the same as the last."""
        from bellmark.planning.evaluation import evaluate_exactly

        policy, (last_policy, evaluation) = estimates.policy, self._last
        tables: Any = [getattr(each, "table", None) for each in (policy, last_policy)]
        if policy is not last_policy and (tables[0] is None or not np.array_equal(*tables)):
            evaluation = evaluate_exactly(self.mdp, policy)
            self._last = policy, evaluation
        return evaluation

    def gap(self, estimates: Estimates) -> float:
        best, got = self.best, self.evaluation(estimates)
        objective = self.mdp.objective
        loss = best.gain - got.gain if objective.average else best.start_value - got.start_value
        return max(0.0, objective.sign * loss)

    @cached_property
    def _losses(self) -> np.ndarray:
        """What each pair gives up beside the best in its state."""
        choices, q = self.mdp.choices, self.mdp.objective.sign * np.atleast_2d(self.best.q_values)
        return choices.reduce(np.maximum, q)[:, choices.pair_state] - q

    def regret(self, estimates: Estimates) -> float:
        if not isinstance(estimates, TableEstimates) or estimates.per_state:
            return np.nan
        taken = estimates.visits > 0
        return float(np.sum(estimates.visits[taken] * self._losses[taken]))

    def error(self, estimates: Estimates) -> float:
        truth = self.evaluation(estimates) if estimates.per_state else self.best
        errors = estimates.values_at(self.mdp.states) - np.atleast_2d(truth.values)[0]
        errors = errors[self.mdp.choices.counts > 0]
        if self.mdp.objective.average:  # a bias is defined only up to a constant
            errors = errors - errors.mean()
        return float(np.sqrt(np.mean(errors**2)))
