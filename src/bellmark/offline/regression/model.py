"""Regressions as a model for the judge.

An action's value is its reward plus the discounted value of where it leads. Each has a regression
of its own, since they seldom depend on the same columns or have the same noise.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np

from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps
from bellmark.offline.model import KEEP, Changes, Predictions, TargetPolicy, Valuation
from bellmark.offline.regression.bellman import Continuation, Occupancy
from bellmark.offline.regression.cases import CodedStates
from bellmark.offline.regression.columns import CONSTANT, features
from bellmark.offline.regression.effects import Adviser, Regression, best_actions, tried_shares
from bellmark.offline.regression.practice import Practice
from bellmark.offline.regression.sample import Sample
from bellmark.offline.regression.search import Found, search
from bellmark.offline.regression.terms import Dictionary

MOST_ROWS = 400_000
_SEARCHES, _ITERATIONS, _SETTLED = 4, 6, 0.01
"""The most rounds of choosing terms and of policy iteration; the share of changes that is none."""
_MOST_UNTRIED = 0.05
"""The share of its steps in which a policy may do what was never tried, and still be judged."""
_CONVINCING = 2.5
"""The standard errors beyond which a total gain is no accident, though it was searched for."""


class RegressionModel:
    """Its terms are chosen for the values of `target` or, without one, of the best policy."""

    def __init__(
        self,
        steps: LoggedSteps,
        cases: CodedStates,
        dictionary: Dictionary,
        target: TargetPolicy | None = None,
    ) -> None:
        self.steps, self.cases, self._dictionary = steps, cases, dictionary
        self._rows = rows = steps.sample(MOST_ROWS)
        codes = cases.codes.take(rows.state, axis=1)
        self.practice = Practice.of(dictionary, codes, rows.action, rows.cluster, steps.actions)
        self.shares = np.vstack(
            [self.practice.probabilities(each.codes, each.offered) for each in cases.blocks()]
        )
        """The practice's probabilities, in every state."""
        weight = np.ones(len(rows))
        if rows.propensity is not None:  # whatever else moved the practice is weighted away
            weight = self.propensity(rows) / rows.propensity
            weight /= weight.mean()
        shares = self.shares[rows.state]
        self._sample = Sample(
            codes, rows.action, rows.reward[:, None], weight, rows.cluster, shares
        )
        self.found = [self._search(self._sample)]
        self.reward = least_squares(self.found[0], self._sample)

        self._continuation: Continuation | None = None
        future = None
        self._reached = rows.next_state[rows.goes_on & (rows.next_state != UNKNOWN)]
        if len(self._reached):
            self._next = cases.take(self._reached)
            self._next_reward = Adviser(self.practice, self.reward, None).action_values(self._next)
            future = self._find_future(target)
        self.adviser = Adviser(self.practice, self.reward, future)

    def _search(self, sample: Sample) -> Found:
        # What moves the practice stays in, so that its effect cannot pass for an action's.
        return search(self._dictionary, sample, self.practice.terms[1:])

    def _find_future(self, target: TargetPolicy | None) -> Regression:
        """Choose terms for the next state's value, improve the policy, and repeat."""
        living = np.flatnonzero(self.cases.has_future[self._rows.state])
        rows, sample = self._rows.take(living), self._sample.take(living)
        shown = rows.goes_on & (rows.next_state != UNKNOWN)
        seen, usual = np.flatnonzero(shown | ~rows.goes_on), self.shares[self._reached]
        policy = usual if target is None else self._probabilities(target, self._reached)
        later, columns = _mean(policy, self._next_reward), set[int]()
        targets = np.zeros(len(rows))
        for _ in range(_SEARCHES):
            targets[shown] = rows.discount[shown] * later
            with_targets = Sample(**vars(sample) | {"target": targets[:, None]})
            found = self._search(with_targets.take(seen))
            solver = Continuation(found, sample.codes, rows, sample.weight, self._next.codes)
            for _ in range(_ITERATIONS if target is None else 1):
                coefficients, q = self._solve(solver, policy)
                later, before = _mean(policy, q), policy
                if target is None:
                    best = best_actions(q, tried_shares(usual, self.practice.least))
                    policy = np.where(best[:, None] == KEEP, usual, np.eye(rows.actions)[best])
                if np.abs(policy - before).sum() <= 2 * _SETTLED * len(policy):
                    break
            # Each round looks a step further back, and may find more columns that lead to rewards.
            known, columns = columns, columns | {-1, *(c for t in found.earned for c in t.columns)}
            if columns == known:
                break
        self.found.append(found)
        self._continuation = solver
        return solver.regression(coefficients, later)

    def _solve(self, solver: Continuation, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of `policy`, and its action values in the next states."""
        has_future = self._next.has_future[:, None]
        coefficients = solver.solve(policy * has_future, _mean(policy, self._next_reward))
        return coefficients, self._next_reward + has_future * solver.at_next_states(coefficients)

    def _probabilities(self, target: TargetPolicy, states: np.ndarray | slice) -> np.ndarray:
        own = target[0][states].toarray()[:, : self.steps.actions]
        return own + (1 - own.sum(axis=1, keepdims=True)) * self.shares[states]

    def propensity(self, rows: LoggedSteps) -> np.ndarray:
        return np.maximum(self.shares[rows.state, rows.action], self.practice.least / 2)

    def leverage(self, rows: LoggedSteps) -> np.ndarray:
        size = max(len(each.design.feature) for each in self.found)
        return np.full(len(rows), min(size / len(self._rows), 1))

    def tried(self, state: int | slice) -> np.ndarray:
        return self.shares[state] >= self.practice.least / 50

    def overlap(self) -> np.ndarray:
        return (self.shares >= self.practice.least).sum(axis=1) > 1

    def improve(self) -> Changes:
        return self.adviser.decide(self.cases)

    def is_convinced(self) -> bool:
        cases = self.cases.take(self._rows.sample(20_000).state)
        return self.adviser.total_evidence(cases) > _CONVINCING

    def follow(self, target: TargetPolicy) -> Valuation:
        future = onward = None
        if (solver := self._continuation) is not None:
            policy = self._probabilities(target, self._reached)
            coefficients, q = self._solve(solver, policy)
            future = Regression(solver.found.design, coefficients, np.empty((0, 0)))
            onward = solver.onward(_mean(policy, q))
        q = Adviser(self.practice, self.reward, future).action_values(self.cases)
        values = _mean(self._probabilities(target, slice(None)), q)
        occupancy = self._occupancy_of(target)

        def predict(rows: LoggedSteps) -> Iterator[Predictions]:
            expected, state = np.zeros(len(rows)), rows.state
            if onward is not None:
                every = Adviser(self.practice, onward, None).action_values(self.cases.take(state))
                expected = every[np.arange(len(rows)), rows.action]
            later = np.append(values, np.nan)[rows.next_state]
            yield Predictions(
                occupancy[state], values[state], q[state, rows.action], later, expected
            )

        # Where an action is too rare for its rows to be weighted in full, the rest of its value
        # is the model's guess, which could be off by as much as returns vary.
        rows = self._rows
        own, unknown = np.hsplit(target[0].toarray(), [rows.actions])
        visits = np.abs(occupancy) * np.bincount(rows.state, None, rows.states) / len(rows)
        guessed = _mean(
            own, np.maximum(1 - 2 * self.shares / self.practice.least, 0)
        ) + unknown.sum(axis=1)
        unsupported = _mean(own, ~self.tried(slice(None))) + unknown.sum(axis=1)
        spread = np.sqrt(rows.reward.var() + values[rows.state].var() * bool(future))
        leaves = visits @ unsupported > _MOST_UNTRIED * visits.sum()
        return Valuation(
            values, predict, (visits * unsupported)[None], leaves, visits @ guessed * spread
        )

    def _occupancy_of(self, target: TargetPolicy) -> np.ndarray:
        rows = self._rows
        if self._continuation is None and rows.begins.all() and rows.given_start is None:
            return np.ones(rows.states)
        coefficients = self._occupancy.coefficients(
            target[0][rows.state].toarray()[:, : rows.actions]
        )
        terms = self._occupancy.terms
        return np.concatenate(
            [coefficients @ features(terms, c.codes) for c in self.cases.blocks()]
        )

    @cached_property
    def _occupancy(self) -> Occupancy:
        """It has more terms than the values, so as to balance what those have missed."""
        columns, make = list(self.importance)[:6], self._dictionary
        terms = [CONSTANT, *(term for each in self.found for term in each.design.terms)]
        terms += [term for at in columns for term in make.smooth(at)]
        terms += [
            t for pair in combinations(sorted(columns[:4]), 2) for t in make.products(*pair)[:1]
        ]
        return Occupancy(
            list(dict.fromkeys(terms)), self.cases.codes, self._rows, self._sample.weight
        )

    @cached_property
    def importance(self) -> dict[int, float]:
        """The columns that bear on the values, each with how far it moves them, from the most."""
        rows, effects = self._rows.sample(5_000), dict[int, np.ndarray]()
        codes = self.cases.codes[:, rows.state]
        regressions = filter(None, (self.reward, self.adviser.future))
        for found, fitted in zip(self.found, regressions, strict=True):
            design = found.design
            each = design.basis(codes) * design.loads(rows.action) * fitted.coefficients[:, None]
            owner = np.repeat(np.arange(len(design.terms)), [term.width for term in design.terms])
            for term in found.earned:
                effect = each[owner[design.feature] == design.terms.index(term)].sum(axis=0)
                for column in term.columns:
                    effects[column] = effects.get(column, 0) + effect
        return dict(sorted(((at, each.std()) for at, each in effects.items()), key=lambda e: -e[1]))


def least_squares(found: Found, sample: Sample) -> Regression:
    design, target = found.design, sample.target[:, 0]
    regressors = design.basis(sample.codes) * design.loads(sample.action)
    weighted = regressors * sample.weight
    inverse = np.linalg.inv(weighted @ regressors.T + np.diag(design.penalty))
    coefficients = inverse @ (weighted @ target)
    noise = sample.weight @ (target - coefficients @ regressors) ** 2
    noise *= found.inflation / max(len(target) - len(coefficients), 1)
    return Regression(design, coefficients, noise * inverse)


def _mean(policy: np.ndarray, q: np.ndarray) -> np.ndarray:
    return np.einsum("na,na->n", policy, q)
