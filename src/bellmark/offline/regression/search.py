"""Finding the terms that predict a target from the state and the action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse

from bellmark.offline.logged.steps import ratio
from bellmark.offline.regression.columns import CONSTANT, ModelTerm, features
from bellmark.offline.regression.selection import Moments, Selection, select
from bellmark.offline.regression.terms import Dictionary

_MOST_ROWS, _MOST_TREE_ROWS = 100_000, 30_000
_RUNNERS_UP, _CROSSED, _SPLIT = 3, 4, 8
"""How many unchosen columns get a second look, and how many go into products and trees."""
_MOST_CONTRASTS = 4
"""The screening for products and the trees look at only the leading comparisons of actions."""


@dataclass(frozen=True, eq=False)
class Design:
    """Regressors: each is one of the features of `terms` times one of the `contrasts`."""

    terms: tuple[ModelTerm, ...]
    contrasts: np.ndarray
    feature: np.ndarray
    contrast: np.ndarray
    penalty: np.ndarray

    def basis(self, codes: np.ndarray) -> np.ndarray:
        """Each regressor's feature, in a row."""
        return features(self.terms, codes)[self.feature]

    def loads(self, policy: np.ndarray) -> np.ndarray:
        """Each regressor's contrast, given each case's action or its probabilities."""
        table = self.contrasts[:, self.contrast].T
        return table[:, policy] if policy.ndim == 1 else table @ policy.T

    def predict(self, found: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """For each case and action, from the features `found` for the terms."""
        table = np.zeros((len(found), len(self.contrasts)))
        table[self.feature, self.contrast] = coefficients
        return found.T @ (table @ self.contrasts.T)


@dataclass(frozen=True)
class Sample:
    """The rows that a regression learns from."""

    codes: np.ndarray
    action: np.ndarray
    target: np.ndarray
    """A column for each of one or more."""
    weight: np.ndarray
    cluster: np.ndarray
    practice: np.ndarray
    """Each action's probability."""

    def take(self, rows: np.ndarray) -> "Sample":
        others = self.action, self.target, self.weight, self.cluster, self.practice
        return Sample(self.codes.take(rows, axis=1), *(each[rows] for each in others))


@dataclass(frozen=True)
class Found:
    design: Design
    earned: tuple[ModelTerm, ...]
    """The terms that are in by their own evidence."""
    inflation: float
    """Of the variance of comparisons between actions, by clusters and unequal errors."""


def search(dictionary: Dictionary, sample: Sample, forced: Sequence[ModelTerm] = ()) -> Found:
    """A first pass finds the columns that matter. A second adds their products and trees' nodes.

    Nodes stay only if they predict clusters that the trees did not see better than smooth terms.
    """
    order = np.argsort(sample.cluster, kind="stable")
    if len(order) > _MOST_ROWS:
        order = np.random.default_rng(0).permutation(order)[:_MOST_ROWS]
    sample = sample.take(order[np.argsort(sample.action[order], kind="stable")])
    centred = sample.target - sample.target.mean(axis=0)
    varies = centred.std() > 1e-12 * np.abs(sample.target).max()
    sample = replace(sample, target=centred / centred.std() if varies else 0 * centred)
    contrasts, count = _contrasts(sample), len(dictionary.columns)

    def moments_of(found: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Moments:
        parts = sample.action[rows], sample.target[rows], sample.weight[rows]
        return Moments.of(contrasts, found[:, rows], *parts)

    terms = [CONSTANT, *(term for at in range(count) for term in dictionary.smooth(at))]
    found = features(terms, sample.codes)
    moments = moments_of(found)
    pilot = select(terms, moments, count, inflation=_first_inflation(contrasts, found, sample))
    left = _residuals(pilot, moments, found, sample)
    shared = (pilot.contrast == 0) | (pilot.feature == 0)
    alike = replace(
        pilot, **{n: getattr(pilot, n)[shared] for n in ("feature", "contrast", "penalty")}
    )
    unexplained = _residuals(alike, moments, found, sample)

    held_out = np.unique(sample.cluster, return_inverse=True)[1] % 5 == 4
    offered = _second_terms(dictionary, sample, contrasts, terms, pilot, unexplained, ~held_out)
    terms = list(dict.fromkeys([CONSTANT, *forced, *offered]))
    found = features(terms, sample.codes)
    moments, inflation = moments_of(found), _inflation(contrasts, found, sample, left[:, 0])
    always = range(1, 1 + len(forced))

    def choose(rows: Moments, barred: Sequence[int] = ()) -> Selection:
        return select(terms, rows, count, forced=always, barred=barred, inflation=inflation)

    chosen, nodes = choose(moments), [at for at, term in enumerate(terms) if term.kind == "node"]
    if chosen.earned.intersection(nodes):
        tried = moments_of(found, np.flatnonzero(held_out))
        fitted = moments - tried
        if choose(fitted, nodes).error(fitted, tried) <= choose(fitted).error(fitted, tried):
            chosen = choose(moments, nodes)
    compared = inflation[chosen.feature, chosen.contrast][chosen.contrast > 0]
    earned = tuple(terms[at] for at in sorted(chosen.earned))
    return Found(_design(terms, contrasts, chosen), earned, compared.max(initial=1.0))


def _contrasts(sample: Sample) -> np.ndarray:
    """A constant, then comparisons of the actions that are uncorrelated in the rows."""
    shares = np.bincount(sample.action, None, sample.practice.shape[1]) + 1.0
    shares /= shares.sum()
    contrasts = np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))[1][:, :0:-1]
    return np.column_stack([np.ones(len(shares)), contrasts - shares @ contrasts])


def _residuals(
    chosen: Selection, moments: Moments, found: np.ndarray, sample: Sample
) -> np.ndarray:
    regressors = found[chosen.feature] * moments.contrasts[:, chosen.contrast].T[:, sample.action]
    return sample.target - regressors.T @ chosen.solve(moments)


def _second_terms(
    dictionary: Dictionary,
    sample: Sample,
    contrasts: np.ndarray,
    terms: list[ModelTerm],
    pilot: Selection,
    unexplained: np.ndarray,
    for_trees: np.ndarray,
) -> list[ModelTerm]:
    """`unexplained` is what is left of the target if the actions differ only by constants."""
    promise = np.zeros(len(dictionary.columns))
    for term, each in zip(terms[1:], pilot.promise[1:], strict=True):
        promise[term.columns[0]] += each
    used = {terms[at].columns[0] for at in pilot.earned}
    ranked = sorted(range(len(promise)), key=lambda at: (at not in used, -promise[at]))
    # Its mean in any region is 0, unless the actions compare differently there.
    loads = contrasts[sample.action] - sample.practice @ contrasts
    unequal = unexplained[:, :1] * loads[:, 1 : 1 + _MOST_CONTRASTS]

    clues = sample.weight[:, None] * np.hstack([unexplained[:, :_MOST_CONTRASTS], unequal])
    pairs = _promising_pairs(dictionary, sample.codes, clues)
    kept = list(dict.fromkeys([*ranked[: len(used) + _RUNNERS_UP], *np.ravel(pairs).tolist()]))
    pairs += combinations(sorted(ranked[: min(len(used), _CROSSED)]), 2)
    offered = [term for at in kept for term in dictionary.smooth(at)]
    offered += [term for at in sorted(used) for term in dictionary.smooth(at, True)]
    offered += [term for pair in pairs for term in dictionary.products(*pair)]

    rows = np.flatnonzero(for_trees)
    rows = rows[:: 1 + len(rows) // _MOST_TREE_ROWS]
    codes, nodes = sample.codes.take(rows, axis=1), {}
    for target, among in [
        (sample.target, ranked[: len(used)]),
        (unexplained, kept[: len(used) + 2]),
        (unequal, kept),
    ]:
        for node in dictionary.nodes(among[:_SPLIT], codes, target[rows]) if target.size else ():
            nodes[node.columns, *(table.tobytes() for table in node.tables)] = node
    return [*offered, *nodes.values()]


def _promising_pairs(
    dictionary: Dictionary, codes: np.ndarray, clues: np.ndarray
) -> list[tuple[int, ...]]:
    """Pairs of columns whose product goes with one of `clues`, though neither may alone."""
    count = len(dictionary.columns)
    if count < 2:
        return []
    terms = [ModelTerm("line", (at,), (dictionary.leading(at)[:, :3],)) for at in range(count)]
    owner = np.repeat(np.arange(count), [term.width for term in terms])
    found, best = features(terms, codes).astype(np.float32), np.zeros((count, count))
    squared = found**2
    for clue in (clues / (np.abs(clues).max(axis=0) + 1e-300)).T.astype(np.float32):
        z2 = ((found * clue) @ found.T) ** 2 / ((squared * clue**2) @ squared.T + 1e-20)
        np.maximum.at(best, (owner[:, None], owner), z2)
    first, second = np.nonzero(np.triu(best, 1) > 4 * np.log(count) + 3)
    order = np.argsort(-best[first, second])[:_RUNNERS_UP]
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def _first_inflation(
    contrasts: np.ndarray, found: np.ndarray, sample: Sample
) -> np.ndarray | float:
    """`_inflation` before there are any errors to go by: Moulton's factor, from the target."""
    target, sizes = sample.target[:, 0], np.bincount(sample.cluster)
    sums, squares, pairs = np.bincount(sample.cluster, target), target @ target, sizes @ (sizes - 1)
    if not pairs or sums @ sums <= squares:
        return 1.0
    correlation = min((sums @ sums - squares) / pairs * len(target) / squares, 1)
    return 1 + correlation * (_inflation(contrasts, found, sample, np.ones(len(target))) - 1)


def _inflation(
    contrasts: np.ndarray, found: np.ndarray, sample: Sample, left: np.ndarray
) -> np.ndarray:
    """For each coefficient, the variance of its score summed by cluster, over the usual one."""
    cluster = np.unique(sample.cluster, return_inverse=True)[1]
    means, loads = np.append(0, found[1:].mean(axis=1)), contrasts[sample.action]
    centred = np.subtract(found.T, means, order="C", dtype=np.float32)
    squares, errors = centred**2, (loads.T * sample.weight * left).astype(np.float32)
    usual = (sample.weight * loads.T**2).astype(np.float32) @ squares
    usual *= sample.weight @ left**2 / sample.weight.sum()
    if cluster.max() + 1 == len(cluster):
        summed = errors**2 @ squares
    else:
        rows = np.arange(len(cluster) + 1)
        summed = np.array(
            [np.sum((sparse.csc_array((e, cluster, rows)) @ centred) ** 2, 0) for e in errors]
        )
    return np.maximum(ratio(summed, usual), 1).T


def _design(terms: list[ModelTerm], contrasts: np.ndarray, chosen: Selection) -> Design:
    owner = np.repeat(np.arange(len(terms)), [term.width for term in terms])
    used = np.unique(owner[chosen.feature])
    feature = (np.cumsum(np.isin(owner, used)) - 1)[chosen.feature]
    kept = tuple(terms[at] for at in used)
    return Design(kept, contrasts, feature, chosen.contrast, chosen.penalty)
