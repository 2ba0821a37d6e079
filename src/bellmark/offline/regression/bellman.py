"""A policy's Bellman equations, solved by least squares."""

import numpy as np

from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.regression.effects import Regression
from bellmark.offline.terms.columns import features
from bellmark.offline.terms.search import Found


class Continuation:
    """Regresses the discounted value of the next state on the state and the action.

    A row that went on to a state that the log does not show gets the value that such rows
    usually go on to. Dropping it would make endings seem too likely.
    """

    def __init__(
        self,
        found: Found,
        codes: np.ndarray,
        rows: LoggedSteps,
        weight: np.ndarray,
        reached: np.ndarray,
    ) -> None:
        """`reached` has the codes of the next states, for the rows that show one."""
        self.found, design = found, found.design
        weight = weight * found.precision.features(codes)[0]
        self._shown = rows.goes_on & (rows.next_state >= 0)
        self._regressors = design.basis(codes) * design.loads(rows.action)
        self._discount, self._weight = rows.discount * rows.goes_on, weight
        self._persistence = rows.persistence
        self._features = features(design.terms, reached)

        shown, lost = self._regressors[:, self._shown], self._regressors[:, ~self._shown]
        weighted, ridge = shown * weight[self._shown], np.diag(design.penalty)
        self._gram = weighted @ shown.T + ridge
        self._unless_ended = np.linalg.inv(self._gram) @ weighted
        """Gives the coefficients of the rows that go on, from their next states' values."""
        lost_weighted = lost * weight[~self._shown]
        self._gram += lost_weighted @ lost.T
        self._inverse = np.linalg.inv(self._gram)
        self._sums = weighted * self._discount[self._shown]
        self._sums += (lost_weighted * self._discount[~self._shown]) @ lost.T @ self._unless_ended

    def at_next_states(self, coefficients: np.ndarray) -> np.ndarray:
        return self.found.design.predict(self._features, coefficients)

    def solve(self, policy: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """The coefficients, given the `policy` in each next state and the `reward` it earns there.

        This is least-squares temporal differences (Lagoudakis and Parr, 2003). Off the logged
        policy its equations may describe values that grow for ever, and are then damped.
        """
        sums = self._sums @ self._ahead(policy).T
        inverse = damped_inverse(self._gram, sums, self._persistence)
        return np.linalg.solve(np.eye(len(sums)) - inverse @ sums, inverse @ (self._sums @ reward))

    def damping(self, policy: np.ndarray, stages: int) -> np.ndarray | None:
        """What `back_up` needs, if anything, for errors not to grow over so many `stages`."""
        sums, limit = self._sums @ self._ahead(policy).T, 1 + 0.5 / stages
        grows = _growth(self._inverse @ sums) > limit
        return damped_inverse(self._gram, sums, limit) if grows else None

    def back_up(self, later: np.ndarray, damping: np.ndarray | None = None) -> np.ndarray:
        """The coefficients, given each next state's value."""
        return (self._inverse if damping is None else damping) @ (self._sums @ later)

    def onward(self, later: np.ndarray) -> np.ndarray:
        """Those of the next state's value itself, among the rows that go on."""
        return self._unless_ended @ later

    def noise(self, later: np.ndarray) -> float:
        """The variance that `back_up` leaves, as if every row showed its next state."""
        seen = self._shown | (self._discount == 0)
        left = -self.back_up(later) @ self._regressors
        left[self._shown] += self._discount[self._shown] * later
        noise = self._weight[seen] @ left[seen] ** 2 / max(seen.sum() - len(self._gram), 1)
        return noise * self.found.inflation * len(seen) / max(seen.sum(), 1)

    def regression(self, coefficients: np.ndarray, noise: np.ndarray) -> Regression:
        return Regression(self.found.design, coefficients, self._inverse, noise)

    def _ahead(self, policy: np.ndarray) -> np.ndarray:
        """The regressors in the next states."""
        return self._features[self.found.design.feature] * self.found.design.loads(policy)


def damped_inverse(gram: np.ndarray, sums: np.ndarray, limit: float) -> np.ndarray:
    """That of `gram`, with whatever ridge keeps its product with `sums` from growing past `limit`.

    The first feature is the constant, and is shrunk only as a last resort.
    """
    spread = np.diag(np.diag(gram) - gram[0] ** 2 / gram[0, 0])
    for ridge in (0, *np.geomspace(1e-3, 1e3, 19)):
        inverse = np.linalg.inv(gram + ridge * spread)
        if (growth := _growth(inverse @ sums)) <= limit:
            return inverse
    return inverse / growth * limit


def _growth(step: np.ndarray) -> float:
    return np.abs(np.linalg.eigvals(step)).max()
