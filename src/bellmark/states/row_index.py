"""Finding many rows of a matrix at once."""

import math

import numpy as np

from bellmark.base.arrays import mixed_bits
from bellmark.states.space import StateSpace


class RowIndex:
    """Gives each row one integer key: its place in the box of all states, or else a hash."""

    def __init__(self, space: StateSpace, matrix: np.ndarray) -> None:
        self._matrix, self._low, sizes = matrix, space.low, space.high - space.low + 1
        whole = (
            all(part.kind != "real" for part in space.parts) and math.prod(sizes.tolist()) < 2**62
        )
        self._sizes = sizes.astype(np.int64) if whole and not np.isnan(matrix).any() else None
        self._keys, self._order = self._keys_of(matrix), None
        if (self._keys[1:] < self._keys[:-1]).any():
            self._order = np.argsort(self._keys, kind="stable")
            self._keys = self._keys[self._order]

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The position of each of `rows`, or -1."""
        keys, found = self._keys_of(rows), np.full(len(rows), -1)
        waiting = np.argsort(keys)  # a search for sorted keys stays in the cache
        places = np.searchsorted(self._keys, keys[waiting])
        while len(waiting):  # again only for rows whose key another row shares
            possible = places < len(self._keys)
            possible[possible] = self._keys[places[possible]] == keys[waiting[possible]]
            waiting, places = waiting[possible], places[possible]
            candidates = places if self._order is None else self._order[places]
            own, asked = self._matrix[candidates], rows[waiting]
            equal = ((own == asked) | (np.isnan(own) & np.isnan(asked))).all(axis=1)
            found[waiting[equal]] = candidates[equal]
            waiting, places = waiting[~equal], places[~equal] + 1
        return found

    def _keys_of(self, rows: np.ndarray) -> np.ndarray:
        keys = np.zeros(len(rows), np.uint64)
        for at, column in enumerate(rows.T):
            if self._sizes is None:
                bits = np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)  # -0 is 0
                keys = mixed_bits(keys ^ bits)
            else:
                keys *= np.uint64(self._sizes[at])
                with np.errstate(invalid="ignore"):  # a row outside the box may have any key
                    keys += (column - self._low[at]).astype(np.uint64)
        return keys
