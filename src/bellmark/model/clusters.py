"""Groups of a log's rows that may be taken as independent of one another."""

import numpy as np

from bellmark.base.arrays import mixed_bits
from bellmark.states.labels import Labels

_BLOCKS = 20
"""The fewest blocks that a long stream is cut into."""


def find_clusters(
    unit: np.ndarray,
    states: tuple[Labels, np.ndarray],
    actions: tuple[Labels, np.ndarray],
    reward: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Each row's cluster, given whose row it is. The numbers are dealt out at random.

    Clusters are first sorted by what they hold, so that the deal does not depend on their order.
    """
    cluster = _cut_long_units(unit, actions[1])
    rows = (reward + 0.0).view(np.uint64)
    for labels, positions in (states, actions):
        rows = mixed_bits(rows) + _fingerprints(labels)[positions]
    contents, used = np.zeros(cluster.max() + 1, np.uint64), np.flatnonzero(np.bincount(cluster))
    np.add.at(contents, cluster, mixed_bits(rows))
    numbers = np.zeros(len(contents), np.int32)
    numbers[used[np.argsort(contents[used])]] = np.random.default_rng(seed).permutation(len(used))
    return numbers[cluster]


def _cut_long_units(unit: np.ndarray, action: np.ndarray) -> np.ndarray:
    """A unit with over a quarter of the rows is too large to hold out, and is cut into blocks.

    One that always takes the same action stays whole: it is a single trial of that action.
    """
    size, cluster = len(unit), unit.astype(np.int64)
    length = size / max(_BLOCKS, size ** (1 / 3))
    for long in np.flatnonzero(np.bincount(unit) > size / 4):
        rows = np.flatnonzero(unit == long)
        if np.ptp(action[rows]) or not np.ptp(action):
            cluster[rows] = cluster.max() + 1 + np.arange(len(rows)) // length
    return cluster


def _fingerprints(labels: Labels) -> np.ndarray:
    """A number for each label, which does not depend on its position."""
    prints = np.zeros(len(labels), np.uint64)
    for first in range(0, len(labels), 4096):
        block = np.nan_to_num(labels.matrix[first : first + 4096].astype(np.float64) + 0.0)
        salt = np.arange(block.shape[1], dtype=np.uint64)
        prints[first : first + 4096] = mixed_bits(block.view(np.uint64) + salt).sum(axis=1)
    return prints
