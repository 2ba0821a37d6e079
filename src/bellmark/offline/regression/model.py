"""Regressions as a model for the judge.

An action's value is its reward plus the discounted value of where it leads. Each has a regression
of its own, since they seldom depend on the same columns or have the same noise.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps
from bellmark.offline.model import Changes, Predictions, TargetPolicy, Valuation
from bellmark.offline.regression.cases import CodedStates, Coding
from bellmark.offline.regression.edges import Edges
from bellmark.offline.regression.effects import Adviser, Regression
from bellmark.offline.regression.future import MOST_ROWS_AHEAD, Future, mean
from bellmark.offline.regression.occupancy import Occupancy
from bellmark.offline.regression.practice import Practice
from bellmark.offline.terms.sample import TrainingRows
from bellmark.offline.terms.search import Found, search
from bellmark.offline.terms.smooth import Dictionary

_MOST_ROWS = 300_000
_ROWS_A_WEIGHT, _MOST_WEIGHTS = 300, 130
"""The rows that it takes for each further feature of the occupancy, and the most features."""
_MOST_UNTRIED = 0.05
"""The share of its steps in which a policy may do what was never tried, and still be judged."""
_CONVINCING, _CERTAIN = 2.5, 5.0
"""The standard errors of total gain that a search of pure noise seldom finds, and all but never."""


class RegressionModel:
    """Its terms are chosen for the values of `target` or, without one, of the best policy."""

    def __init__(
        self,
        steps: LoggedSteps,
        cases: CodedStates,
        coding: Coding,
        dictionary: Dictionary,
        peers: dict[int, np.ndarray],
        target: TargetPolicy | None = None,
    ) -> None:
        self.steps, self.cases, self.coding, self._dictionary = steps, cases, coding, dictionary
        rows = steps if steps.repeats is None else steps.take(np.flatnonzero(~steps.repeats))
        self._rows = rows = rows.sample(_MOST_ROWS)
        codes = cases.codes.take(rows.state, axis=1)
        self.practice = Practice.of(dictionary, codes, rows.action, rows.cluster, steps.actions)
        self.shares = self.practice.probabilities(cases)
        """The practice's probabilities, in every state."""
        parts = rows.reward[:, None], self._weights(rows), rows.cluster, self.shares[rows.state]
        sample = TrainingRows(codes, rows.action, *parts)
        # What moves the practice stays in, so that its effect cannot pass for an action's.
        self.found = [search(dictionary, sample, self.practice.terms[1:])]
        self.adviser = Adviser(self.practice, least_squares(self.found[0], sample), None, peers)

        self._future: Future | None = None
        if (rows.goes_on & (rows.next_state != UNKNOWN)).any():
            used = {at for t in (*self.practice.terms, *self.found[0].earned) for at in t.columns}
            self._edges = Edges(rows, cases, coding, used)
            self.adviser = replace(self.adviser, inside=self._edges.inside)
            self._future = future = Future(rows, sample, cases, coding, self.adviser)
            policy = None if target is None else self._probabilities(target, future.reached)
            self.adviser = replace(self.adviser, future=future.settle(dictionary, policy))
            self.found.append(future.found)

    def _weights(self, rows: LoggedSteps) -> np.ndarray:
        """With logged propensities, whatever else moved the practice is weighted away."""
        if rows.propensity is None:
            return np.ones(len(rows))
        weight = self.propensity(rows) / rows.propensity
        return weight / weight.mean()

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
        return np.any(self.adviser.tried(self.cases), axis=1)

    def improve(self) -> Changes:
        return self.adviser.decide(self.cases)

    def is_convinced(self, firmly: bool = False) -> bool:
        cases = self.cases.take(self._rows.sample(20_000).state)
        evidence = self.adviser.total_evidence(cases)
        if not firmly:
            return evidence > _CONVINCING
        # Each coefficient that compares actions lets noise add about 1 to its square (Scheffé).
        compared = sum(np.count_nonzero(each.design.contrast) for each in self.found)
        return evidence > float(np.sqrt(_CERTAIN**2 + compared))

    def follow(self, target: TargetPolicy) -> Valuation:
        future = onward = None
        if self._future is not None:
            future, onward, _ = self._future.values(
                self._probabilities(target, self._future.reached)
            )
        q = replace(self.adviser, future=future).action_values(self.cases)
        values = mean(self._probabilities(target, slice(None)), q)
        own, unknown = np.hsplit(target[0].toarray(), [self.steps.actions])
        occupancy = self._ratios(own)

        def predict(rows: LoggedSteps) -> Iterator[Predictions]:
            expected, state = np.zeros(len(rows)), rows.state
            if onward is not None:
                every = np.vstack(
                    [onward.predict(each) for each in self.cases.take(state).blocks()]
                )
                expected = every[np.arange(len(rows)), rows.action]
            later, taken = np.append(values, np.nan)[rows.next_state], q[state, rows.action]
            yield Predictions(occupancy[state], values[state], taken, later, expected)

        steps, unknown = self.steps, unknown.sum(axis=1)
        visits = np.abs(occupancy) * np.bincount(steps.state, None, steps.states) / len(steps)
        unsupported = visits * (mean(own, ~self.tried(slice(None))) + unknown)
        # Where an action is too rare for its rows to be weighted in full, the rest of its value
        # is the model's guess, which could be off by as much as returns vary.
        guessed = mean(own, np.maximum(1 - 2 * self.shares / self.practice.least, 0)) + unknown
        spread = np.sqrt(steps.reward.var() + values[steps.state].var() * bool(future))
        leaves = unsupported.sum() > _MOST_UNTRIED * visits.sum()
        doubt, overrun = visits @ guessed * spread, partial(self._overrun, target)
        return Valuation(values, predict, unsupported[None], leaves, doubt, overrun=overrun)

    def _overrun(self, target: TargetPolicy) -> list[int]:
        if self._future is None:
            return []
        rows = self._rows
        chance = self._probabilities(target, rows.state)[np.arange(len(rows)), rows.action]
        return self._edges.overrun(chance / self.propensity(rows))

    def _ratios(self, target: np.ndarray) -> np.ndarray:
        steps = self.steps
        if self._future is None and steps.begins.all() and steps.given_start is None:
            return np.ones(steps.states)
        rows, occupancy = self._occupancy
        return occupancy.ratios(target[rows.state])

    @cached_property
    def _occupancy(self) -> tuple[LoggedSteps, Occupancy]:
        """It has more terms than the values, so as to balance what those have missed.

        The more rows, the more terms, since a smaller bias then matters.
        """
        make, clock = self._dictionary, self.coding.clock
        columns = [at for at in self.importance if at != clock][:6]
        rows, pairs = self.steps.sample(MOST_ROWS_AHEAD), list(combinations(sorted(columns[:4]), 2))
        terms = [term for each in self.found for term in each.design.terms]
        terms += [term for at in columns for term in make.smooth(at)]
        terms += [term for pair in pairs for term in make.products(*pair)[:1]]
        terms = [term for term in dict.fromkeys(terms) if clock not in term.columns]
        finer = [term for pair in pairs for term in make.products(*pair)[1:]]
        finer += [*make.tensors(columns[:3]), *(t for at in columns for t in make.smooth(at, True))]
        room = min(len(rows) / self.coding.stages / _ROWS_A_WEIGHT, _MOST_WEIGHTS)
        for term in finer:
            if term not in terms and sum(each.width for each in (*terms, term)) <= room:
                terms.append(term)
        return rows, Occupancy(terms, self.cases, rows, self._weights(rows))

    @cached_property
    def importance(self) -> dict[int, float]:
        """The columns that bear on the values, each with how far it moves them, from the most."""
        rows, effects = self._rows.sample(5_000), dict[int, np.ndarray]()
        codes = self.cases.codes[:, rows.state]
        regressions = filter(None, (self.adviser.reward, self.adviser.future))
        for found, fitted in zip(self.found, regressions, strict=True):
            design = found.design
            each = design.basis(codes) * design.loads(rows.action) * fitted.coefficients[:1].T
            owner = np.repeat(np.arange(len(design.terms)), [term.width for term in design.terms])
            for term in found.earned:
                effect = each[owner[design.feature] == design.terms.index(term)].sum(axis=0)
                for column in term.columns:
                    effects[column] = effects.get(column, 0) + effect
        return dict(sorted(((at, each.std()) for at, each in effects.items()), key=lambda e: -e[1]))


def least_squares(found: Found, sample: TrainingRows) -> Regression:
    design, target = found.design, sample.target[:, 0]
    regressors = design.basis(sample.codes) * design.loads(sample.action)
    weight = sample.weight * found.precision.features(sample.codes)[0]
    weighted = regressors * weight
    inverse = np.linalg.inv(weighted @ regressors.T + np.diag(design.penalty))
    coefficients = inverse @ (weighted @ target)
    noise = weight @ (target - coefficients @ regressors) ** 2
    noise *= found.inflation / max(len(target) - len(coefficients), 1)
    return Regression(design, coefficients[None], inverse, np.array([noise]))
