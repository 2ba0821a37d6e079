"""A policy's Bellman equations, solved by least squares: for its values, and for its visits."""

from collections.abc import Sequence

import numpy as np

from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.regression.columns import ModelTerm, features
from bellmark.offline.regression.effects import Regression
from bellmark.offline.regression.search import Found

_FINE_RIDGE, _PLAIN_RIDGE = 3.0, 0.3
"""For each feature, how many rows' worth of belief that a policy visits states as the log does."""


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
        self._sums = weighted * self._discount[self._shown]
        self._sums += (lost_weighted * self._discount[~self._shown]) @ lost.T @ self._unless_ended

    def at_next_states(self, coefficients: np.ndarray) -> np.ndarray:
        return self.found.design.predict(self._features, coefficients)

    def solve(self, policy: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """The coefficients, given the `policy` in each next state and the `reward` it earns there.

        This is least-squares temporal differences (Lagoudakis and Parr, 2003). Off the logged
        policy its equations may describe values that grow for ever, and are then damped.
        """
        design = self.found.design
        ahead = np.vstack([self._features[design.feature] * design.loads(policy), reward])
        step = _stable_step(self._gram, self._sums @ ahead.T, self._persistence)
        return np.linalg.solve(np.eye(len(step)) - step[:, :-1], step[:, -1])

    def onward(self, later: np.ndarray) -> Regression:
        """The regression of the next state's value, `later`, among the rows that go on."""
        return Regression(self.found.design, self._unless_ended @ later, np.empty((0, 0)))

    def targets(self, later: np.ndarray) -> np.ndarray:
        """Each row's discounted value of its next state."""
        filled = self._unless_ended @ later @ self._regressors
        filled[self._shown] = later
        return self._discount * filled

    def regression(self, coefficients: np.ndarray, later: np.ndarray) -> Regression:
        left = self.targets(later) - coefficients @ self._regressors
        seen = self._shown | (self._discount == 0)
        noise = self._weight[seen] @ left[seen] ** 2 / max(seen.sum() - len(coefficients), 1)
        noise *= self.found.inflation * len(seen) / max(seen.sum(), 1)
        covariance = noise * np.linalg.inv(self._gram)
        return Regression(self.found.design, coefficients, covariance)


class Occupancy:
    """How often a policy meets each state, for each time that the log does.

    The ratio is linear in the features, and is the one with which what flows into each feature
    balances what flows out (Uehara, Huang and Jiang, "Minimax weight learning", 2020).
    """

    def __init__(
        self, terms: Sequence[ModelTerm], codes: np.ndarray, rows: LoggedSteps, weight: np.ndarray
    ) -> None:
        """`codes` are those of all the states."""
        self.terms, self._persistence = terms, rows.persistence
        self._now = now = features(terms, codes.take(rows.state, axis=1))
        first = np.flatnonzero(start := rows.start)
        self._start = features(terms, codes.take(first, axis=1)) @ start[first] * len(rows)
        gram, ahead = now @ now.T, features(terms, codes.take(rows.next_state, axis=1))
        spread = np.diag(now.var(axis=1) + 1e-9)
        # The finer the terms and the more there are, the more rows it takes to give them weight.
        fine = np.repeat(
            [t.kind not in ("line", "levels") for t in terms], [t.width for t in terms]
        )
        ridge = spread * len(gram) * np.where(fine, _FINE_RIDGE, _PLAIN_RIDGE)
        self._gram = gram + ridge

        # A row that does not show its next state is taken to go where such rows usually do.
        shown = rows.goes_on & (rows.next_state >= 0)
        if shown.any() and (lost := rows.goes_on & ~shown).any():
            usual = np.linalg.solve((known := now * shown) @ now.T + spread, known @ ahead.T)
            ahead[:, lost] = usual.T @ now[:, lost]
        ahead *= rows.discount * rows.goes_on
        self._flow = now @ ahead.T
        ahead -= np.linalg.solve(gram + spread, self._flow).T @ now
        self._shifts = []
        """For each action, how the next features differ from the usual ones."""
        for taken in (rows.action == action for action in range(rows.actions)):
            own = now[:, taken] * weight[taken]
            sums = own @ ahead[:, taken].T
            self._shifts.append(np.linalg.solve(own @ now[:, taken].T + ridge, sums))

    def coefficients(self, target: np.ndarray) -> np.ndarray:
        """`target` has each row's probabilities, but for that of keeping the practice."""
        flow = self._flow.copy()
        for share, shift in zip(target.T, self._shifts, strict=True):
            own = self._now[:, share > 0]
            flow += (own * share[share > 0]) @ own.T @ shift
        step = _stable_step(self._gram, flow.T, self._persistence)
        return np.linalg.solve(np.eye(len(step)) - step, np.linalg.solve(self._gram, self._start))


def _stable_step(gram: np.ndarray, sums: np.ndarray, persistence: float) -> np.ndarray:
    """`gram` divided into `sums`, with whatever ridge it takes for repeated steps to die away.

    They must do so about as fast as `persistence` says. The first feature is the constant, and is
    shrunk only as a last resort.
    """
    size, limit = len(gram), persistence + (1 - persistence) / 10
    spread = np.diag(np.diag(gram) - gram[0] ** 2 / gram[0, 0])
    for ridge in (0, *np.geomspace(1e-3, 1e3, 19)):
        step = np.linalg.solve(gram + ridge * spread, sums)
        if (growth := np.abs(np.linalg.eigvals(step[:, :size])).max()) <= limit:
            return step
    return step / growth * persistence
