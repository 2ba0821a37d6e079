"""Finding the terms that predict a target from the state and the action."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from bellmark.offline.logged.steps import drawn
from bellmark.offline.terms.columns import CONSTANT, ModelTerm, features
from bellmark.offline.terms.sample import (
    TrainingRows,
    by_precision,
    contrasts_of,
    first_inflation,
    inflation,
)
from bellmark.offline.terms.selection import Moments, Selection, select
from bellmark.offline.terms.smooth import Dictionary
from bellmark.offline.terms.trees import Grower

_MOST_ROWS = 100_000
_RUNNERS_UP, _CROSSED, _SPLIT = 3, 4, 8
"""How many unchosen columns get a second look, and how many go into products and trees."""
_MOST_COMPARED = 4
"""Trees, and the screening for products, look at only the commonest actions."""
_REFINEMENTS, _MOST_REFINED = 2, 8
_NARROW, _MUCH_LESS = 8, 0.85
_CHANCE = 4.0
"""By chance, nodes that belong may predict worse by the squared errors of so many rows."""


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
        """For each case and action, from the features `found` for the terms.

        The `coefficients` may have a row for each case.
        """
        if coefficients.ndim > 1:
            return (found[self.feature].T * coefficients) @ self.contrasts[:, self.contrast].T
        table = np.zeros((len(found), len(self.contrasts)))
        table[self.feature, self.contrast] = coefficients
        return found.T @ (table @ self.contrasts.T)


@dataclass(frozen=True)
class Found:
    design: Design
    earned: tuple[ModelTerm, ...]
    """The terms that are in by their own evidence."""
    inflation: float
    """Of the variance of comparisons between actions, by clusters and unequal errors."""
    precision: ModelTerm
    """What the `penalty` expects each row's weight to be multiplied by."""


def search(
    dictionary: Dictionary,
    sample: TrainingRows,
    forced: Sequence[ModelTerm] = (),
    quick: bool = False,
) -> Found:
    """A first pass finds the columns that matter. A second adds their products and trees' nodes.

    Nodes are dropped if they predict clusters that the trees did not see worse than smooth terms
    do. Their splits are then refined on all the rows. A `quick` search has no products or trees.
    """
    order = drawn(sample.cluster, _MOST_ROWS)
    order = order[np.argsort(sample.cluster[order], kind="stable")]
    sample = sample.take(order[np.argsort(sample.action[order], kind="stable")])
    centred = sample.target - sample.target.mean(axis=0)
    varies = centred.std() > 1e-12 * np.abs(sample.target).max()
    sample = replace(sample, target=centred / centred.std() if varies else 0 * centred)

    every, passed = range(len(dictionary.columns)), partial(_Pass, dictionary)
    pilot = passed(sample, [term for at in every for term in dictionary.smooth(at)])
    if not quick and sample.target.shape[1] == 1:
        used = dict.fromkeys(term.columns[0] for term in pilot.earned)
        sample = by_precision(sample, dictionary.columns, [*used][:_CROSSED], pilot.residuals())
        pilot = pilot if sample is pilot.sample else passed(sample, pilot.terms)
    if quick:
        waves = (term for at in every for term in dictionary.smooth(at, True))
        return passed(sample, [*pilot.terms, *waves], forced, pilot).found()
    held_out = np.unique(sample.cluster, return_inverse=True)[1] % 5 == 4
    best = pilot
    for _ in range(2):  # what a large interaction hid may show once that is in
        smooth, nodes, columns = _candidates(dictionary, pilot, best, ~held_out)
        before, best = (
            best,
            passed(sample, [*smooth, *_distinct(best.nodes + nodes)], forced, pilot),
        )
        if best.chosen.noise > _MUCH_LESS * before.chosen.noise:
            break
    if not best.nodes:
        return best.found()
    if not best.nodes_hold_up(held_out):
        return passed(sample, smooth, forced, pilot).found()
    grower = Grower(dictionary.columns, sample.codes, sample.weight)
    for _ in range(_REFINEMENTS):
        left, nodes = best.residuals(), best.nodes
        for node in best.nodes[:_MOST_REFINED]:
            effect = best.effect(node)[sample.action]
            target = np.argmax(np.sum(effect**2, axis=0))
            nodes += grower.neighbours(node, columns, effect[:, target], left[:, target])
        for clue in _unequal(sample, left).T:
            nodes += grower.nodes(columns, clue[:, None])
        before, best = best, passed(sample, [*smooth, *_distinct(nodes)], forced, pilot)
        if set(best.nodes) <= set(before.nodes):
            break
    return best.found()


class _Pass:
    """One selection among some terms. The errors of the `pilot` say how noisy each term is."""

    def __init__(
        self,
        dictionary: Dictionary,
        sample: TrainingRows,
        terms: Sequence[ModelTerm],
        forced: Sequence[ModelTerm] = (),
        pilot: "_Pass | None" = None,
    ) -> None:
        self.sample, self.contrasts = sample, contrasts_of(sample)
        simple = {t for t in terms if t.kind in ("line", "levels") and t.width <= _NARROW}
        self._faint = simple if pilot is None else pilot.faint
        kept = [] if pilot is None else [term for term in pilot.terms if term in self._faint]
        self.terms: list[ModelTerm] = list(dict.fromkeys([CONSTANT, *forced, *terms, *kept]))
        self._groupings = np.array([dictionary.groupings(term) for term in self.terms])
        self.owner = np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])
        self._features, self._forced = features(self.terms, sample.codes), len(forced)
        parts = self.contrasts, self._features, sample
        left = None if pilot is None else pilot.residuals()[:, 0]
        self._inflation = first_inflation(*parts) if left is None else inflation(*parts, left)
        self._moments = self._moments_of(slice(None))
        self.chosen = self._select(self._moments)

    @property
    def earned(self) -> list[ModelTerm]:
        return [self.terms[at] for at in self.chosen.earned]

    @property
    def nodes(self) -> list[ModelTerm]:
        return [term for term in self.earned if term.kind == "node"]

    @property
    def faint(self) -> set[ModelTerm]:
        """The simple terms, if they are in together."""
        together = {*self.owner[self.chosen.feature]} - {0, *self.chosen.earned}
        return self._faint if together else set()

    def nodes_hold_up(self, held_out: np.ndarray) -> bool:
        tried = self._moments_of(np.flatnonzero(held_out))
        fitted = self._moments - tried
        nodes = [at for at, term in enumerate(self.terms) if term.kind == "node"]
        errors = [self._select(fitted, barred).error(fitted, tried) for barred in ([], nodes)]
        return errors[0] < errors[1] * (1 + _CHANCE / max(tried.rows, 1))

    def residuals(self, alike: bool = False) -> np.ndarray:
        """With `alike`, those of a fit in which the actions differ only by constants."""
        chosen = self.chosen
        if alike:
            kept = (chosen.contrast == 0) | (chosen.feature == 0)
            parts = {n: getattr(chosen, n)[kept] for n in ("feature", "contrast", "penalty")}
            chosen = replace(chosen, **parts)
        loads = self.contrasts[:, chosen.contrast].T[:, self.sample.action]
        fitted = (self._features[chosen.feature] * loads).T @ chosen.solve(self._moments)
        return self.sample.target - fitted

    def effect(self, node: ModelTerm) -> np.ndarray:
        """What it adds, for each action and target."""
        own = self.owner[self.chosen.feature] == self.terms.index(node)
        return self.contrasts[:, self.chosen.contrast[own]] @ self.chosen.solve(self._moments)[own]

    def found(self) -> Found:
        chosen = self.chosen
        used = np.unique(self.owner[chosen.feature])
        feature = (np.cumsum(np.isin(self.owner, used)) - 1)[chosen.feature]
        terms = tuple(self.terms[at] for at in used)
        compared = self._inflation[chosen.feature, chosen.contrast][chosen.contrast > 0]
        return Found(
            Design(terms, self.contrasts, feature, chosen.contrast, chosen.penalty),
            tuple(self.earned),
            compared.max(initial=1.0),
            self.sample.precision,
        )

    def _moments_of(self, rows: np.ndarray | slice) -> Moments:
        sample = self.sample
        parts = sample.action[rows], sample.target[rows], sample.weight[rows]
        return Moments.of(self.contrasts, self._features[:, rows], *parts)

    def _select(self, moments: Moments, barred: Sequence[int] = ()) -> Selection:
        forced, columns = range(1, 1 + self._forced), len(self.sample.codes)
        faint = [at for at, term in enumerate(self.terms) if term in self._faint]
        odds = self._groupings.copy()
        odds[list(barred)] = np.inf
        return select(self.terms, moments, columns, forced, odds, faint, self._inflation)


def _candidates(
    dictionary: Dictionary, pilot: _Pass, fit: _Pass, for_trees: np.ndarray
) -> tuple[list[ModelTerm], list[ModelTerm], list[int]]:
    """The smooth terms and the nodes that are worth trying, and the columns for trees to split."""
    sample, promise = pilot.sample, np.zeros(len(dictionary.columns))
    for term, each in zip(pilot.terms[1:], pilot.chosen.promise[1:], strict=True):
        promise[term.columns[0]] += each
    used = {at for term in fit.earned for at in term.columns}
    ranked = sorted(range(len(promise)), key=lambda at: (at not in used, -promise[at]))
    unexplained = fit.residuals(alike=True)
    unequal = _unequal(sample, unexplained)
    clues = np.hstack([unexplained[:, :_MOST_COMPARED], unequal])
    pairs = _promising_pairs(dictionary, sample.codes, sample.weight[:, None] * clues)

    paired = [at for pair in pairs for at in pair]
    kept = list(dict.fromkeys([*ranked[: len(used)], *paired, *ranked[: len(used) + _RUNNERS_UP]]))
    crossed = [*pairs, *combinations(sorted(ranked[: min(len(used), _CROSSED)]), 2)]
    smooth = [term for at in kept for term in dictionary.smooth(at)]
    smooth += [term for term in fit.earned if term.kind == "product"]
    smooth += [term for at in sorted(used) for term in dictionary.smooth(at, True)]
    smooth += [term for pair in crossed for term in dictionary.products(*pair)]

    rows = np.flatnonzero(for_trees)
    grower = Grower(dictionary.columns, sample.codes.take(rows, axis=1), sample.weight[rows])
    columns = kept[:_SPLIT]
    nodes = [*grower.nodes(columns[: len(used)], sample.target[rows])]
    for target in unexplained, *unequal.T[..., None]:
        nodes += grower.nodes(columns, target[rows])
    for pair, (clue, slope) in pairs.items():
        nodes += grower.corners(pair, slope, clues[rows, clue])
    return smooth, nodes, columns


def _unequal(sample: TrainingRows, left: np.ndarray) -> np.ndarray:
    """For each common action, a column whose mean is 0 wherever `left` does not favour it."""
    counts = np.bincount(sample.action, None, sample.practice.shape[1])
    common = np.argsort(-counts)[: _MOST_COMPARED if len(counts) > 2 else len(counts) - 1]
    return left[:, :1] * ((sample.action[:, None] == common) - sample.practice[:, common])


def _distinct(nodes: Iterable[ModelTerm]) -> list[ModelTerm]:
    found: dict[tuple[object, ...], ModelTerm] = {}
    for node in nodes:
        found.setdefault((node.columns, *(table.tobytes() for table in node.tables)), node)
    return list(found.values())


def _promising_pairs(
    dictionary: Dictionary, codes: np.ndarray, clues: np.ndarray
) -> dict[tuple[int, int], tuple[int, np.ndarray]]:
    """Pairs of columns whose product goes with one of `clues`, though neither may alone.

    Each comes with that clue's position, and the table of its first column's feature.
    """
    tables = [dictionary.leading(at)[:, :3] for at in range(len(dictionary.columns))]
    each = [(at, table) for at, own in enumerate(tables) for table in own.T]
    if len(each) < 2:
        return {}
    found = np.array([table[codes[at]] for at, table in each], np.float32)
    squared, owner = found**2, np.array([at for at, _ in each])
    z2 = np.array(
        [
            ((found * clue) @ found.T) ** 2 / ((squared * clue**2) @ squared.T + 1e-20)
            for clue in (clues / (np.abs(clues).max(axis=0) + 1e-300)).T.astype(np.float32)
        ]
    )
    beyond_chance = (owner[:, None] < owner) & (z2 > 4 * np.log(len(tables)) + 3)
    pairs: dict[tuple[int, int], tuple[int, np.ndarray]] = {}
    for clue, first, second in np.argwhere(beyond_chance)[np.argsort(-z2[beyond_chance])]:
        pairs.setdefault((each[first][0], each[second][0]), (clue, each[first][1]))
    return dict(list(pairs.items())[:_CROSSED])
