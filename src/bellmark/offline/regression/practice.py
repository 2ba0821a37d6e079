"""What the logged practice does: each action's probability, by logistic regression."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bellmark.base.threads import one_thread
from bellmark.offline.logged.steps import drawn
from bellmark.offline.regression.cases import CodedStates
from bellmark.offline.terms.columns import ModelTerm, features
from bellmark.offline.terms.sample import TrainingRows
from bellmark.offline.terms.search import search
from bellmark.offline.terms.smooth import Dictionary

_MOST_ROWS = 100_000
_WIDENING, _LEAST_SPREAD = 2.5, 0.5
"""A straight line through probabilities understates how far the log odds move."""


@dataclass(frozen=True, eq=False)
class Practice:
    terms: tuple[ModelTerm, ...]
    coefficients: np.ndarray
    """For each feature and action."""
    least: float
    """An action less likely than this has not been tried enough to be compared."""

    @classmethod
    def of(
        cls,
        dictionary: Dictionary,
        codes: np.ndarray,
        action: np.ndarray,
        cluster: np.ndarray,
        actions: int,
    ) -> "Practice":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        rows, counts = len(action), np.bincount(action, None, actions)
        taken = np.flatnonzero(counts)
        flags, ones = (action[:, None] == taken).astype(float), np.ones(rows)
        found = search(
            dictionary, TrainingRows(codes, 0 * action, flags, ones, cluster, ones[:, None])
        )
        terms, feature = found.design.terms, found.design.feature
        coefficients = np.zeros((len(feature), actions))
        coefficients[0] = np.log(counts + 1e-30)
        if len(terms) > 1:
            some = drawn(cluster, _MOST_ROWS)
            spread = _WIDENING / np.sqrt(flags.var(axis=0).mean() * found.design.penalty[1:])
            spread = np.maximum(spread, _LEAST_SPREAD)
            inputs = features(terms, codes.take(some, axis=1))[feature[1:]].T * spread
            small = len(feature) * len(taken) < 300
            model = LogisticRegression(solver="newton-cholesky" if small else "lbfgs", tol=1e-5)
            # The caller's limit does not reach the libraries that were loaded just now.
            with (
                one_thread(),
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ):
                model.fit(inputs, action[some])
            fitted = np.vstack([model.intercept_, (model.coef_ * spread).T])
            if len(model.classes_) == 2:
                fitted = fitted * [-0.5, 0.5]
            coefficients[0] = np.log(1e-30)
            coefficients[feature[:, None], model.classes_] = fitted
        # No one row may then weigh more than a standard error does.
        return cls(terms, coefficients, min(rows**-0.5, 0.25 / len(taken)))

    def probabilities(self, cases: CodedStates) -> np.ndarray:
        odds = np.hstack(
            [self.coefficients.T @ features(self.terms, c.codes) for c in cases.blocks()]
        )
        if cases.offered is not None:
            odds -= 1e3 * ~cases.offered.T
        return softmax(odds, axis=0).T

    def common(self, cases: CodedStates) -> np.ndarray:
        """The same, among the actions that are taken often enough."""
        shares = self.probabilities(cases)
        shares *= shares >= self.least
        return shares / shares.sum(axis=1, keepdims=True)
