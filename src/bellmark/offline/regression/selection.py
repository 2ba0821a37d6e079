"""Choosing terms one at a time, for as long as the evidence pays for them.

A term enters as an effect that the actions share, or as one that differs between them. Its
coefficients have a normal prior, whose variance is the one that makes the rows likeliest (after
Tipping and Faul, "Fast marginal likelihood maximisation", 2003). So a weak term is left out, and
one that only just gets in is shrunk hard.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.offline.regression.columns import ModelTerm

_COSTS = {"line": 0.7, "curve": 0.7, "levels": 0.7, "wave": 1.5, "product": 2.5, "node": 5.5}
"""The log odds against a term of each kind. A node was itself picked from very many."""
_NEW_COLUMN = 2.0
"""Those against a column that is not yet in, beyond the log of the number of columns."""
_SIGNALS = np.geomspace(0.1, 1e7, 25)
"""The prior variances that are tried, as multiples of a coefficient's sampling variance."""
_FLAT, _MOST_FEATURES = 1e-6, 250
_EXACT = 1e-5
"""A fit that leaves this share of the variance is as good as exact."""


@dataclass(frozen=True)
class Moments:
    """All that least squares needs of some rows. A coefficient is a feature times a contrast."""

    contrasts: np.ndarray
    """A row for each action. The first column is all 1, and the others compare the actions."""
    gram: np.ndarray
    """Of the features, in the rows of each action."""
    cross: np.ndarray
    """For each feature, contrast and target."""
    squares: float
    rows: float

    @classmethod
    def of(
        cls,
        contrasts: np.ndarray,
        features: np.ndarray,
        action: np.ndarray,
        target: np.ndarray,
        weight: np.ndarray,
    ) -> "Moments":
        """The rows must be in order of `action`."""
        edges, root = np.searchsorted(action, np.arange(len(contrasts) + 1)), np.sqrt(weight)
        gram, cross = [], []
        for rows in map(slice, edges[:-1], edges[1:]):
            own = features[:, rows] * root[rows]
            gram.append(own @ own.T)
            cross.append(own @ (root[rows, None] * target[rows]))
        both = np.einsum("ak,apt->pkt", contrasts, cross)
        return cls(contrasts, np.array(gram), both, float(np.sum(weight @ target**2)), weight.sum())

    def __sub__(self, other: "Moments") -> "Moments":
        parts = (getattr(self, n) - getattr(other, n) for n in ("gram", "cross", "squares", "rows"))
        return Moments(self.contrasts, *parts)

    def system(self, feature: np.ndarray, contrast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal equations of these coefficients."""
        loads = self.contrasts[:, contrast]
        gram = self.gram[:, feature[:, None], feature]
        return np.einsum("ai,aij,aj->ij", loads, gram, loads), self.cross[feature, contrast]


@dataclass(frozen=True)
class Selection:
    """For each coefficient that was chosen, its feature, its contrast and its ridge penalty."""

    feature: np.ndarray
    contrast: np.ndarray
    penalty: np.ndarray
    earned: set[int]
    """The terms that are in by their own evidence."""
    promise: np.ndarray
    """For every term, the most that it ever offered."""

    def solve(self, moments: Moments) -> np.ndarray:
        gram, cross = moments.system(self.feature, self.contrast)
        return np.linalg.solve(gram + np.diag(self.penalty), cross)

    def error(self, fitted: Moments, tried: Moments) -> float:
        """The sum of squares left in the rows of `tried`, by a fit to those of `fitted`."""
        solved, (gram, cross) = self.solve(fitted), tried.system(self.feature, self.contrast)
        return tried.squares + float(np.sum(solved * (gram @ solved - 2 * cross)))


class _Sweep:
    """What is left of each coefficient's information and score, once others are in the model."""

    def __init__(self, moments: Moments) -> None:
        self.moments, self.score, self.squares = moments, moments.cross.copy(), moments.squares
        self.information = np.einsum("app,ak->pk", moments.gram, moments.contrasts**2)
        self.whole = self.information.copy()
        self.chosen: list[tuple[int, int]] = []
        self._factor = np.empty((0, *self.information.shape))

    def add(self, feature: int, contrast: int, penalty: float) -> None:
        gram, loads, done = self.moments.gram, self.moments.contrasts, len(self.chosen)
        if done == len(self._factor):
            self._factor = np.resize(self._factor, (2 * done + 16, *self.information.shape))
        factor = self._factor[:done].reshape(done, self.information.size)
        row = gram[:, feature].T @ (loads[:, contrast, None] * loads)
        row -= (self._factor[:done, feature, contrast] @ factor).reshape(row.shape)
        pivot = np.sqrt(max(row[feature, contrast], 0) + penalty)
        explained, self._factor[done] = self.score[feature, contrast] / pivot, row / pivot
        self.information -= self._factor[done] ** 2
        self.score -= self._factor[done, ..., None] * explained
        self.squares -= explained @ explained
        self.chosen.append((feature, contrast))


def select(
    terms: Sequence[ModelTerm],
    moments: Moments,
    columns: int,
    *,
    forced: Sequence[int] = (),
    barred: Sequence[int] = (),
    inflation: np.ndarray | float = 1.0,
) -> Selection:
    """The first of `terms` is the constant, which is always in, as are the `forced` ones.

    `inflation` is each coefficient's sampling variance over that with independent, equal errors.
    """
    widths, (_, actions, targets) = np.array([each.width for each in terms]), moments.cross.shape
    first, sweep = np.cumsum(widths) - widths, _Sweep(moments)
    # Group 2 * t holds the shared effects of term t, and the next those that differ by action.
    group = 2 * np.repeat(np.arange(len(terms)), widths)[:, None] + (np.arange(actions) > 0)
    uses = np.zeros((len(terms), columns))
    for at, term in enumerate(terms):
        uses[at, list(term.columns)] = 1
    costs = np.array([_COSTS.get(each.kind, np.inf) for each in terms]) + 0.5 * uses.sum(1) - 0.5
    costs[list(barred)] = np.inf
    unused, is_open = np.ones(columns), np.tile([True, actions > 1], len(terms))
    variances: list[float] = []
    earned, promise = set[int](), np.zeros(len(terms))

    def enter(at: int, variance: float, noise: float) -> None:
        if is_open[at]:
            is_open[at] = False
            for feature in range(first[at // 2], first[at // 2] + widths[at // 2]):
                for contrast in range(1, actions) if at % 2 else [0]:
                    sweep.add(feature, contrast, max(noise / variance, _FLAT))
                    variances.append(variance)

    enter(0, np.inf, 1.0)
    total = max(sweep.squares / max(moments.rows, 1) / targets, 1e-12)
    enter(1, np.inf, 1.0)
    while True:
        freedom = max(moments.rows - len(variances), 1) * targets
        noise = max(sweep.squares / freedom, _EXACT * total)
        has_room = len(variances) < min(_MOST_FEATURES + actions, moments.rows / 4)
        gain, variance = _evidence(sweep, group, noise * inflation, len(is_open))
        gain = np.where(is_open, gain, 0)
        promise = np.maximum(promise, gain.reshape(-1, 2).max(axis=1))
        net = gain - np.repeat(costs + (np.log(columns + 1) + _NEW_COLUMN) * (uses @ unused), 2)
        if has_room and net[best := int(net.argmax())] > 0:
            earned.add(best // 2)
            unused[uses[best // 2] > 0] = 0
            enter(best - best % 2, max(variance[best], variance[best - best % 2]), noise)
            enter(best, variance[best], noise)
        elif waiting := [at for at in forced if is_open[2 * at]]:
            for at in waiting:
                enter(2 * at, total, noise)
        else:
            break
    feature, contrast = np.array(sweep.chosen).T
    spread = np.broadcast_to(noise * inflation, group.shape)[feature, contrast]
    return Selection(feature, contrast, np.maximum(spread / variances, _FLAT), earned, promise)


def _evidence(
    sweep: _Sweep, group: np.ndarray, noise: np.ndarray | float, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the most that it can add to the log likelihood, and the prior that does."""
    # What the model already spans has nothing left but rounding.
    fresh = sweep.information > 1e-7 * sweep.whole
    precision = (fresh * sweep.information / noise).ravel()
    squares = (fresh * (sweep.score**2).sum(axis=2) / noise**2).ravel()
    group, targets = group.ravel(), sweep.score.shape[2]
    usual = np.bincount(group, precision, groups) / np.maximum(np.bincount(group, None, groups), 1)
    variance = _SIGNALS[:, None] / np.where(usual > 0, usual, 1)
    signal = variance[:, group] * precision
    gain = squares * variance[:, group] / (1 + signal) - targets * np.log1p(signal)
    cells = np.arange(len(_SIGNALS))[:, None] * groups + group
    gain = np.bincount(cells.ravel(), gain.ravel() / 2, variance.size).reshape(variance.shape)
    best = gain.argmax(axis=0), np.arange(groups)
    return gain[best], variance[best]
