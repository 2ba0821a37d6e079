"""How often a policy meets each state, for each time that the log does.

The ratio is linear in some features, and is the one with which what flows into each feature
balances what flows out (Uehara, Huang and Jiang, "Minimax weight learning", 2020).
"""

from collections.abc import Sequence

import numpy as np

from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.regression.bellman import damped_inverse
from bellmark.offline.regression.cases import CodedStates
from bellmark.offline.terms.columns import ModelTerm, features

_FINE_RIDGE, _PLAIN_RIDGE = 3.0, 0.3
"""For each feature, how many rows' worth of belief that a policy visits states as the log does."""


class Occupancy:
    def __init__(
        self, terms: Sequence[ModelTerm], cases: CodedStates, rows: LoggedSteps, weight: np.ndarray
    ) -> None:
        self._terms, self._cases, self._rows = terms, cases, rows
        self._now = now = features(terms, cases.codes.take(rows.state, axis=1))
        first = np.flatnonzero(start := rows.start)
        self._start = features(terms, cases.codes.take(first, axis=1)) @ start[first] * len(rows)
        # The finer the terms and the more there are, the more rows it takes to give them weight.
        fine = np.repeat(
            [t.kind not in ("line", "levels") for t in terms], [t.width for t in terms]
        )
        spread = np.diag(now.var(axis=1) + 1e-9)
        self._ridge = spread * len(now) * np.where(fine, _FINE_RIDGE, _PLAIN_RIDGE)

        # A row that does not show its next state is taken to go where such rows usually do.
        ahead = features(terms, cases.codes.take(rows.next_state, axis=1))
        shown = rows.goes_on & (rows.next_state >= 0)
        if shown.any() and (lost := rows.goes_on & ~shown).any():
            usual = np.linalg.solve((known := now * shown) @ now.T + spread, known @ ahead.T)
            ahead[:, lost] = usual.T @ now[:, lost]
        ahead *= rows.discount * rows.goes_on
        self._ahead, stage = ahead, cases.stage[rows.state]
        self._stages = [np.flatnonzero(stage == each) for each in range(cases.stage.max() + 1)]

        living = stage < max(len(self._stages) - 1, 1)
        usual = np.linalg.solve((known := now * living) @ now.T + spread, known @ ahead.T)
        self._shifts = []
        """For each action, how the next features differ from the usual ones."""
        for taken in (living & (rows.action == action) for action in range(rows.actions)):
            own = now[:, taken] * weight[taken]
            gram = own @ now[:, taken].T
            sums = own @ ahead[:, taken].T - gram @ usual
            self._shifts.append(np.linalg.solve(gram + self._ridge, sums))

    def ratios(self, target: np.ndarray) -> np.ndarray:
        """For each state, given each row's probabilities of the actions that it changes to."""
        table = self._by_stage(target) if len(self._stages) > 1 else self._for_ever(target)[None]
        return np.concatenate(
            [
                np.einsum("np,pn->n", table[each.stage], features(self._terms, each.codes))
                for each in self._cases.blocks()
            ]
        )

    def _for_ever(self, target: np.ndarray) -> np.ndarray:
        gram, flow = self._now @ self._now.T + self._ridge, self._now @ self._ahead.T
        for share, shift in zip(target.T, self._shifts, strict=True):
            own = self._now[:, share > 0]
            flow += (own * share[share > 0]) @ own.T @ shift
        step = damped_inverse(gram, flow.T, self._rows.persistence) @ flow.T
        return np.linalg.solve(np.eye(len(step)) - step, np.linalg.solve(gram, self._start))

    def _by_stage(self, target: np.ndarray) -> np.ndarray:
        table, arriving = np.zeros((len(self._stages), len(self._now))), self._start
        for stage, rows in enumerate(self._stages):
            if len(rows):
                now = self._now[:, rows]
                table[stage] = np.linalg.solve(now @ now.T + self._ridge, arriving)
                # Only a real distribution is passed on, or errors would feed on each other.
                ratio = np.maximum(table[stage] @ now, 0)
                ratio *= max(arriving[0], 0) / (ratio.sum() or 1)
                taken = (now * ratio) @ target[rows]
                arriving = self._ahead[:, rows] @ ratio + np.einsum(
                    "pa,apq->q", taken, self._shifts
                )
        return table
