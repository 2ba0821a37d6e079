"""The most extreme logged states, beyond which values are only guessed."""

from collections.abc import Iterable

import numpy as np

from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps, ratio
from bellmark.offline.regression.cases import CodedStates, Coding
from bellmark.offline.terms.columns import ModelTerm
from bellmark.offline.terms.trees import flag

_BANDS, _OUTER = 40, 0.1
_MOST_AT_EDGE = 0.25
"""The share of its steps that a policy may add at an edge, where the log has about 1%."""


class Edges:
    """Both ends of each number that is `used` and that changes from step to step."""

    def __init__(
        self, rows: LoggedSteps, cases: CodedStates, coding: Coding, used: Iterable[int]
    ) -> None:
        self._rows, self._codes, self._stages = rows, cases.codes, coding.stages
        self._shown = shown = rows.goes_on & (rows.next_state != UNKNOWN)
        self._shares = {
            at: coding.columns[at].shares[:-2]
            for at in sorted(used)
            if at < coding.parts
            and not coding.columns[at].is_category
            and (cases.codes[at, rows.state] != cases.codes[at, rows.next_state])[shown].any()
        }
        edge = 1 / np.sqrt(len(rows)) / max(len(self._shares), 2)
        self._within = {
            at: np.append(np.minimum(own.cumsum(), own[::-1].cumsum()[::-1]) > edge, [1, 1]) > 0
            for at, own in self._shares.items()
        }

    @property
    def inside(self) -> ModelTerm:
        """Flags the states that are at no edge. Advice keeps the practice in the others."""
        return flag(self._within)

    def overrun(self, weight: np.ndarray) -> list[int]:
        """A state at each edge that a policy presses on past. Its steps pile up there.

        `weight` is how much likelier it makes each row's action than the practice does.
        """
        rows, found = self._rows, []
        for at, shares in self._shares.items():
            rank = np.cumsum(shares) - shares / 2
            band = np.append(rank * _BANDS, [_BANDS] * 2).astype(np.int64)
            band[~self._within[at]] = _BANDS + 1 + (rank[~self._within[at][:-2]] > 0.5)
            band = band[self._codes[at]]
            added = self._visits(band, weight) - self._visits(band, np.ones(len(rows)))
            for upper in np.flatnonzero(added[_BANDS + 1 :] > _MOST_AT_EDGE):
                if self._drifts_up(at, rank if upper else 1 - rank, weight):
                    found.append(int(rows.state[band[rows.state] == _BANDS + 1 + upper][0]))
        return found

    def _drifts_up(self, at: int, rank: np.ndarray, weight: np.ndarray) -> bool:
        """Whether steps from the top ranks go up, beyond chance. An edge alone has too few rows."""
        rows, ranks = self._rows, np.append(rank, [np.nan] * 2)[self._codes[at]]
        now, later = ranks[rows.state], ranks[rows.next_state]
        outer = self._shown & (now > 1 - _OUTER) & np.isfinite(later)
        moves = weight[outer] * np.sign(later - now)[outer]
        return bool(moves.sum() > 2 * np.linalg.norm(moves))

    def _visits(self, band: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each band's share of the discounted steps, as if the number moved by itself alone."""
        rows, shown, size = self._rows, self._shown, _BANDS + 3
        now = band[rows.state]
        cells = now[shown] * size + band[rows.next_state[shown]]
        moves = np.bincount(cells, weight[shown], size**2).reshape(size, size)
        moves += np.diag(~moves.any(axis=1))  # nothing shows a way out of such a band
        lost = np.bincount(now, weight * (1 - rows.discount * ~rows.terminated), size)
        total = np.bincount(now, weight, size)
        lasts = 1 - np.where(total > 0, ratio(lost, total), 1 - rows.discount.mean())
        step = moves * (np.minimum(lasts, 1 - 1e-9) / moves.sum(axis=1))[:, None]
        start = np.bincount(band, rows.start, size)
        if self._stages > 1:
            start = start - start @ np.linalg.matrix_power(step, self._stages)
        visits = np.linalg.solve(np.eye(size) - step.T, start)
        return visits / visits.sum()
