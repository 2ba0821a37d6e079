"""What the next state is worth, by the state and the action, if some policy is followed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps, drawn
from bellmark.offline.model import KEEP
from bellmark.offline.regression.bellman import Continuation
from bellmark.offline.regression.cases import CodedStates, Coding
from bellmark.offline.regression.effects import Adviser, Regression, best_actions
from bellmark.offline.terms.sample import TrainingRows
from bellmark.offline.terms.search import search
from bellmark.offline.terms.smooth import Dictionary

MOST_ROWS_AHEAD = 120_000
"""Each row that links two states takes some kilobytes."""
_SEARCHES, _ITERATIONS, _SETTLED = 4, 6, 0.01
"""The most rounds of choosing terms and of policy iteration; the share of changes that is none."""

Stage = tuple[np.ndarray, np.ndarray]
"""The coefficients, and the next states' values that they were fitted to."""


class FutureValues(NamedTuple):
    discounted: Regression
    onward: Regression
    """Not discounted, and given that the episode goes on."""
    later: np.ndarray
    """The next states' values, summed over any stages so that each counts alike."""


class _Prospects(NamedTuple):
    """For each next state and action."""

    reward: np.ndarray
    usual: np.ndarray
    tried: np.ndarray

    def greedy(self, q: np.ndarray) -> np.ndarray:
        best = best_actions(q, self.tried)
        return np.where(best[:, None] == KEEP, self.usual, np.eye(q.shape[1])[best])


class Future:
    """A `policy` is given as its probabilities in the states `reached`. None is the best one.

    With a horizon, every row informs every stage, as if its next state were met at that stage.
    """

    def __init__(
        self,
        rows: LoggedSteps,
        sample: TrainingRows,
        cases: CodedStates,
        coding: Coding,
        myopic: Adviser,
    ) -> None:
        living = np.flatnonzero(cases.stage[rows.state] < max(coding.stages - 1, 1))
        living = living[drawn(rows.cluster[living], MOST_ROWS_AHEAD)]
        self._rows, self._sample = rows.take(living), sample.take(living)
        self._shown = self._rows.goes_on & (self._rows.next_state != UNKNOWN)
        self.reached = self._rows.next_state[self._shown]
        self._coding, self._myopic, self._next = coding, myopic, cases.take(self.reached)
        self._at_own_stage = self._myopic_view(self._next)

    def settle(self, dictionary: Dictionary, policy: np.ndarray | None) -> Regression:
        """Choose terms for the next state's value, work out the values, and repeat."""
        rows, ahead = self._rows, self._at_own_stage
        if self._coding.stages > 1:
            ahead = self._myopic_view(self._coding.at_stage(self._next, self._coding.stages - 1))
        later, columns = mean(ahead.usual if policy is None else policy, ahead.reward), set[int]()
        seen, self._best = np.flatnonzero(self._shown | ~rows.goes_on), ahead.usual
        for _ in range(_SEARCHES):
            targets = np.zeros((len(rows), 1))
            targets[self._shown, 0] = rows.discount[self._shown] * later
            sample = replace(self._sample, target=targets).take(seen)
            self.found = found = search(dictionary, sample, self._myopic.practice.terms[1:])
            self._solver = Continuation(
                found, self._sample.codes, rows, self._sample.weight, self._next.codes
            )
            values = self.values(policy)
            # Each round looks a step further back, and may find more columns that lead to rewards.
            known, columns = columns, columns | {-1, *(c for t in found.earned for c in t.columns)}
            if columns == known:
                break
            later = values.later
        return values.discounted

    def values(self, policy: np.ndarray | None) -> FutureValues:
        solver = self._solver
        if self._coding.stages == 1:
            stages = [self._for_ever(policy)]
        else:
            stages, first = self._by_stage(policy, None)
            if (damping := solver.damping(first, self._coding.stages)) is not None:
                stages, _ = self._by_stage(policy, damping)
        coefficients, onward = np.zeros((2, self._coding.stages, len(self.found.design.feature)))
        noise, total = np.zeros(self._coding.stages), np.zeros(len(self.reached))
        for stage, (own, later) in enumerate(stages):
            coefficients[stage], onward[stage] = own, solver.onward(later)
            noise[stage] = solver.noise(later)
            total += later / (later.std() or 1)
        return FutureValues(
            solver.regression(coefficients, noise), solver.regression(onward, noise), total
        )

    def _for_ever(self, given: np.ndarray | None) -> Stage:
        """By least-squares policy iteration."""
        ahead, solver = self._at_own_stage, self._solver
        policy = self._best if given is None else given
        for _ in range(_ITERATIONS):
            coefficients = solver.solve(policy, mean(policy, ahead.reward))
            q = ahead.reward + solver.at_next_states(coefficients)
            later, before = mean(policy, q), policy
            if given is None:
                self._best = policy = ahead.greedy(q)
            if np.abs(policy - before).sum() <= 2 * _SETTLED * len(policy):
                break
        return coefficients, later

    def _by_stage(
        self, given: np.ndarray | None, damping: np.ndarray | None
    ) -> tuple[list[Stage], np.ndarray]:
        """By backward induction: every stage but the last, and the policy after the first."""
        myopic, solver, design = self._myopic, self._solver, self.found.design
        terms = (*myopic.practice.terms, *myopic.reward.design.terms, *design.terms)
        timed = any(self._coding.clock in term.columns for term in terms)
        ahead, coefficients, stages = self._at_own_stage, np.zeros(len(design.feature)), []
        bounds = np.zeros(2)
        for stage in reversed(range(1, self._coding.stages)):
            if timed:
                cases = self._coding.at_stage(self._next, stage)
                ahead = self._myopic_view(cases)
                q = ahead.reward + solver.regression(coefficients[None], np.ones(1)).predict(cases)
            else:
                q = ahead.reward + solver.at_next_states(coefficients)
            policy = ahead.greedy(q) if given is None else given
            # No value can lie beyond what the best or the worst reward would bring at every stage.
            bounds = np.array([ahead.reward.min(initial=0), ahead.reward.max(initial=0)]) + bounds
            later = mean(policy, q).clip(*bounds)
            coefficients = solver.back_up(later, damping)
            stages.append((coefficients, later))
        return stages[::-1], policy

    def _myopic_view(self, cases: CodedStates) -> _Prospects:
        myopic = self._myopic
        usual = myopic.practice.probabilities(cases)
        return _Prospects(myopic.action_values(cases), usual, myopic.tried(cases))


def mean(policy: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.einsum("na,na->n", policy, q)
