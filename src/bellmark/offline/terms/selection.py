"""Choosing terms one at a time, for as long as the evidence pays for them.

A term enters as an effect that the actions share, or as one that differs between them. Its
coefficients have a normal prior, whose variance is the one that makes the rows likeliest (after
Tipping and Faul, "Fast marginal likelihood maximisation", 2003). So a weak term is left out, and
one that only just gets in is shrunk hard.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.offline.logged.steps import ratio
from bellmark.offline.terms.columns import ModelTerm

_COSTS = {"line": 0.7, "curve": 0.7, "levels": 0.7, "wave": 1.5, "product": 2.5, "node": 3.0}
"""The log odds against a term of each kind. A node was itself picked from very many."""
_NEW_COLUMN = 2.0
"""Those against a column that is not yet in, beyond the log of the number of columns."""
_BOTH = 2.0
"""The most that it costs for a term to differ by action as well."""
_SOME = 0.02
"""The least prior variance of a line's difference between actions, over that of the line."""
_TOGETHER = 2.0
"""The log odds against many faint terms, none of which could get in alone, having an effect."""
_UPDATES, _DWINDLED = 6, 0.15
_SIGNALS = np.geomspace(0.1, 1e7, 25)
"""The prior variances that are tried, as multiples of a coefficient's sampling variance."""
_FLAT, _MOST_FEATURES, _WIDEST = 1e-6, 250, 130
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
    earned: list[int]
    """The terms that are in by their own evidence, as they entered."""
    promise: np.ndarray
    """For every term, the most that it ever offered."""
    noise: float

    def solve(self, moments: Moments) -> np.ndarray:
        gram, cross = moments.system(self.feature, self.contrast)
        return np.linalg.solve(gram + np.diag(self.penalty), cross)

    def error(self, fitted: Moments, tried: Moments) -> float:
        """The sum of squares left in the rows of `tried`, by a fit to those of `fitted`."""
        solved, (gram, cross) = self.solve(fitted), tried.system(self.feature, self.contrast)
        return tried.squares + float(np.sum(solved * (gram @ solved - 2 * cross)))


class _SweptMoments:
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
    forced: Sequence[int],
    odds: np.ndarray,
    faint: Sequence[int],
    inflation: np.ndarray,
) -> Selection:
    """The first of `terms` is the constant, which is always in, as are the `forced` ones.

    Each term has log `odds` against it, beyond those of its kind.
    Those of the `faint` ones that are left out may yet enter all together.
    `inflation` is each coefficient's sampling variance over that with independent, equal errors.
    """
    search = _Stepwise(terms, moments, inflation)
    costs = np.array([_COSTS.get(t.kind, np.inf) + 0.5 * (len(t.columns) - 1) for t in terms])
    costs += odds
    new_costs = np.log(columns + 1) + _NEW_COLUMN * np.array(
        [1 + (t.kind == "node") for t in terms]
    )
    uses, unused = np.zeros((len(terms), columns)), np.ones(columns)
    for at, term in enumerate(terms):
        uses[at, list(term.columns)] = 1
    # Trees can still tell such a term's levels apart, in a few groups.
    too_wide = [t.width > max(_WIDEST / max(len(moments.contrasts) - 1, 1), 8) for t in terms]
    earned, promise = list[int](), np.zeros(len(terms))
    while True:
        gains, variances = search.evidence()
        gain = gains.max(axis=0)
        variance = np.take_along_axis(variances, gains.argmax(axis=0)[None], axis=0)[0]
        promise = np.maximum(promise, gain.max(axis=1))
        net = gain - (costs + new_costs * (uses @ unused))[:, None]
        # A difference between actions brings the shared effect in with it.
        net[:, 1] += (gain[:, 1] > 0) * np.maximum(gain[:, 0] - np.minimum(costs, _BOTH), 0)
        net[too_wide, 1] = -np.inf
        best, differs = divmod(int(net.argmax()), 2)
        if net[best, differs] > 0 and search.has_room:
            earned += {best} - set(earned)
            unused[uses[best] > 0] = 0
            search.enter(best, 0, variance[best, : 1 + differs].max())
            if differs:
                search.enter(best, 1, variance[best, 1])
        elif waiting := [at for at in forced if not search.variance[at, 0]]:
            for at in waiting:
                search.enter(at, 0, search.total)
        else:
            break
    # What matters at all is likely to matter a little more for one action than for another.
    lines = [at for at in earned if terms[at].kind == "line"]
    least = np.zeros_like(search.variance)
    least[lines, 1], least[list(forced), 0] = _SOME * search.variance[lines, 0], search.total
    # Left out, many faint effects would add up to pass for an action's.
    for differs in (0, 1):
        out = [at for at in faint if not search.variance[at, differs]]
        together = gains[:, out, differs].sum(axis=1)
        if together.max() > _TOGETHER:
            least[out, differs] = variances[together.argmax(), out, differs]
    for at, differs in np.argwhere(least):
        if search.has_room:
            search.enter(at, differs, least[at, differs])
    feature, contrast, penalty = search.settled(least)
    earned = [at for at in earned if at in search.term[feature]]
    return Selection(feature, contrast, penalty, earned, promise, search.noise)


class _Stepwise:
    """The model so far. A term's coefficients make two groups: shared, and differing by action."""

    def __init__(self, terms: Sequence[ModelTerm], moments: Moments, inflation: np.ndarray) -> None:
        self.moments, self.inflation, self.sweep = moments, inflation, _SweptMoments(moments)
        self.term = np.repeat(np.arange(len(terms)), [each.width for each in terms])
        self.group = 2 * self.term[:, None] + (np.arange(len(moments.contrasts)) > 0)
        self.variance = np.zeros((len(terms), 2))
        """The prior's, for each group. It is 0 for those that are out."""
        self.total = 1.0
        self.enter(0, 0, np.inf)
        self.total = max(self.noise, 1e-12)
        self.enter(0, 1, np.inf)

    @property
    def noise(self) -> float:
        freedom = max(self.moments.rows - len(self.sweep.chosen), 1) * self.sweep.score.shape[2]
        return max(self.sweep.squares / freedom, _EXACT * self.total)

    @property
    def has_room(self) -> bool:
        most = min(_MOST_FEATURES + len(self.moments.contrasts), self.moments.rows / 4)
        return len(self.sweep.chosen) < most

    def enter(self, term: int, differs: int, variance: float) -> None:
        if not self.variance[term, differs]:
            self.variance[term, differs], penalty = variance, max(self.noise / variance, _FLAT)
            for feature, contrast in np.argwhere(self.group == 2 * term + differs):
                self.sweep.add(feature, contrast, penalty)

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of some priors and each group, what it adds to the log likelihood; the prior."""
        sweep, group, noise = self.sweep, self.group.ravel(), self.noise * self.inflation
        # What the model already spans has nothing left but rounding.
        fresh = (sweep.information > 1e-7 * sweep.whole) & (self.variance.ravel()[self.group] == 0)
        precision = (fresh * sweep.information / noise).ravel()
        squares = (fresh * (sweep.score**2).sum(axis=2) / noise**2).ravel()
        groups = self.variance.size
        usual = ratio(np.bincount(group, precision, groups), np.bincount(group, None, groups))
        variance = _SIGNALS[:, None] / np.where(usual > 0, usual, 1)
        signal = variance[:, group] * precision
        gain = squares * variance[:, group] / (1 + signal) - sweep.score.shape[2] * np.log1p(signal)
        cells = np.arange(len(_SIGNALS))[:, None] * groups + group
        gain = np.bincount(cells.ravel(), gain.ravel() / 2, variance.size).reshape(variance.shape)
        return gain.reshape(len(gain), -1, 2), variance.reshape(len(gain), -1, 2)

    def settled(self, least: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, contrasts and penalties, once each prior is fitted beside the others.

        These are MacKay's updates. A group that later ones have replaced dwindles, and is dropped.
        """
        feature, contrast = np.array(self.sweep.chosen).T
        group, variance = self.group[feature, contrast], self.variance.flatten()
        gram, cross = self.moments.system(feature, contrast)
        noise, least = self.noise * self.inflation[feature, contrast], least.ravel()
        for _ in range(_UPDATES):
            penalty = np.maximum(noise / variance[group], _FLAT)
            inverse = np.linalg.inv(gram + np.diag(penalty))
            determined = np.bincount(group, 1 - penalty * np.diag(inverse), len(variance))
            squares = np.bincount(group, np.mean((inverse @ cross) ** 2, axis=1), len(variance))
            variance[2:] = np.maximum(ratio(squares, determined), least + 1e-30)[2:]
        kept = ((determined > _DWINDLED) | (least > 0) | np.isinf(variance))[group]
        return feature[kept], contrast[kept], penalty[kept]
