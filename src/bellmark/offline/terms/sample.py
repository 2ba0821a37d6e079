"""The rows that a regression learns from, and how much less than independent rows they say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr

from bellmark.offline.logged.steps import ratio
from bellmark.offline.terms.columns import CONSTANT, CodedColumn, ModelTerm

_BANDS = ndtr(np.linspace(-2, 2, 7))
_UNEVEN, _QUIETEST = 1.25, 0.03
"""The gain in precision that is worth weighting for, and the least share of the usual noise."""
_ENOUGH_ROWS, _ENOUGH_CLUSTERS = 10_000, 500


@dataclass(frozen=True)
class TrainingRows:
    codes: np.ndarray
    action: np.ndarray
    target: np.ndarray
    """A column for each of one or more."""
    weight: np.ndarray
    cluster: np.ndarray
    practice: np.ndarray
    """Each action's probability."""
    precision: ModelTerm = CONSTANT
    """The factor in `weight` that evens out the noise."""

    def take(self, rows: np.ndarray) -> "TrainingRows":
        others = self.action, self.target, self.weight, self.cluster, self.practice
        return TrainingRows(self.codes.take(rows, axis=1), *(each[rows] for each in others))


def by_precision(
    sample: TrainingRows, columns: Sequence[CodedColumn], among: Sequence[int], left: np.ndarray
) -> TrainingRows:
    """Weighs rows by the inverse of their noise, if the errors `left` grow along some columns."""
    squares, tables = left[:, 0] ** 2 + 1e-300, {}
    for at in among:
        column, codes = columns[at], sample.codes[at]
        band = np.arange(len(column.shares))
        if not column.is_category:
            rank = (np.cumsum(column.shares) - column.shares / 2)[:-2]
            band[:-2] = np.searchsorted(_BANDS * (1 - column.shares[-1]), rank)
        squares /= squares.mean()
        rows, sums = (np.bincount(band[codes], each, len(band)) for each in (None, squares))
        apart = ratio((sums - rows) ** 2, rows * squares.var()).sum()
        noise = np.maximum((sums + 10) / (rows + 10), _QUIETEST)
        uneven = (rows @ noise) * (rows @ (1 / noise)) / rows.sum() ** 2
        if uneven > _UNEVEN and chdtrc(np.count_nonzero(rows) - 1, apart) < 1e-3:
            tables[at] = 1 / noise[band, None]
            squares /= noise[band[codes]]
    if not tables:
        return sample
    first, *others = tables.values()
    factor = ModelTerm("precision", tuple(tables), (first, *others)).features(sample.codes)[0]
    scale = np.average(factor, weights=sample.weight)
    precision = ModelTerm("precision", tuple(tables), (first / scale, *others))
    return replace(sample, weight=sample.weight * factor / scale, precision=precision)


def contrasts_of(sample: TrainingRows) -> np.ndarray:
    """A constant, then comparisons of the actions that are uncorrelated in the rows."""
    shares = np.bincount(sample.action, None, sample.practice.shape[1]) + 1.0
    shares /= shares.sum()
    contrasts = np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))[1][:, :0:-1]
    return np.column_stack([np.ones(len(shares)), contrasts - shares @ contrasts])


def first_inflation(contrasts: np.ndarray, found: np.ndarray, sample: TrainingRows) -> np.ndarray:
    """`inflation` before there are any errors to go by: Moulton's factor, from the target."""
    target, sizes = sample.target[:, 0], np.bincount(sample.cluster)
    sums, squares, pairs = np.bincount(sample.cluster, target), target @ target, sizes @ (sizes - 1)
    if not pairs or sums @ sums <= squares:
        return np.ones((len(found), len(contrasts)))
    correlation = min((sums @ sums - squares) / pairs * len(target) / squares, 1)
    return 1 + correlation * (inflation(contrasts, found, sample, np.ones(len(target))) - 1)


def inflation(
    contrasts: np.ndarray, found: np.ndarray, sample: TrainingRows, left: np.ndarray
) -> np.ndarray:
    """For each coefficient, the variance of its score summed by cluster, over the usual one."""
    cluster = np.unique(sample.cluster, return_inverse=True)[1]
    if (step := min(len(cluster) // _ENOUGH_ROWS, cluster.max() // _ENOUGH_CLUSTERS)) > 1:
        rows = np.flatnonzero(cluster % step == 0)
        found, sample, left = found[:, rows], sample.take(rows), left[rows]
        cluster = cluster[rows] // step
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
