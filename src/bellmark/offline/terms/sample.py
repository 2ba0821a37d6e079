"""The rows that a regression learns from, and how much less than independent rows they say."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bellmark.offline.logged.steps import ratio


@dataclass(frozen=True)
class Sample:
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


def contrasts_of(sample: Sample) -> np.ndarray:
    """A constant, then comparisons of the actions that are uncorrelated in the rows."""
    shares = np.bincount(sample.action, None, sample.practice.shape[1]) + 1.0
    shares /= shares.sum()
    contrasts = np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))[1][:, :0:-1]
    return np.column_stack([np.ones(len(shares)), contrasts - shares @ contrasts])


def first_inflation(contrasts: np.ndarray, found: np.ndarray, sample: Sample) -> np.ndarray:
    """`inflation` before there are any errors to go by: Moulton's factor, from the target."""
    target, sizes = sample.target[:, 0], np.bincount(sample.cluster)
    sums, squares, pairs = np.bincount(sample.cluster, target), target @ target, sizes @ (sizes - 1)
    if not pairs or sums @ sums <= squares:
        return np.ones((len(found), len(contrasts)))
    correlation = min((sums @ sums - squares) / pairs * len(target) / squares, 1)
    return 1 + correlation * (inflation(contrasts, found, sample, np.ones(len(target))) - 1)


def inflation(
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
