"""The best mixture of the policies found so far: the master program of Dantzig and Wolfe (1960).

It has a row for each limit, so the simplex method can afford exact fractions. It needs them: near
the optimum, policies differ by less than a floating-point solver's tolerances.
"""

import copy
from fractions import Fraction
from itertools import islice

import numpy as np

from bellmark.planning.limits.lagrangian import Candidate

_SPARES = 5  # columns kept outside the basis, for each row


class Master:
    """Raises the total in one `row`, while each earlier row keeps its floor.

    Row i says that the mixture's total, less a surplus, is `floors[i]`; and one more, that the
    shares sum to 1. The basis holds columns, and the numbers of rows whose surplus may be above 0.
    """

    def __init__(self, first: Candidate, floors: np.ndarray) -> None:
        self.floors, self.row, self.columns = floors, 0, [first]
        self.basis: list[Candidate | int] = [*range(len(floors)), first]
        # This first basis is its own inverse.
        self._inverse = np.array([self._entries(each) for each in self.basis]).T

    @property
    def weights(self) -> np.ndarray:
        """The duals: a policy improves the mixture if its totals, so weighted, sum to more."""
        return -self._inverse[self.row, :-1].astype(float)

    @property
    def surplus(self) -> float:
        """By how much the mixture's total in `row` exceeds that row's floor."""
        return float(self._levels(self.floors)[self.row])

    def mixture(self, floors: np.ndarray | None = None) -> dict[Candidate, float]:
        """Each policy's share. For other `floors` than its own, some may be below 0."""
        levels = zip(
            self.basis, self._levels(self.floors if floors is None else floors), strict=True
        )
        return {
            each: float(level) for each, level in levels if isinstance(each, Candidate) and level
        }

    def gain(self, entrant: Candidate | int) -> Fraction:
        """The rate at which `entrant` would raise the surplus."""
        return -self._inverse[self.row] @ self._entries(entrant)

    def optimise(self, *found: Candidate) -> None:
        """By Bland's rule, which cannot cycle. Only the most promising columns are then kept."""
        self.columns = [*found, *self.columns]
        while better := list(islice((each for each in self._order if self.gain(each) > 0), 1)):
            self._enter(*better)
        self.columns.sort(key=lambda each: (each not in self.basis, -self.gain(each)))
        del self.columns[(1 + _SPARES) * len(self.basis) :]

    def including(self, column: Candidate) -> "Master":
        """A copy with as large a share of `column` as keeps the floors, for better or worse."""
        other = copy.copy(self)
        other.columns = [column, *(each for each in self.basis if isinstance(each, Candidate))]
        other._enter(column)
        return other

    @property
    def _order(self) -> list[Candidate | int]:
        return [*range(self.row), *self.columns]

    def _enter(self, entrant: Candidate | int) -> None:
        levels, falls = self._levels(self.floors), self._inverse @ self._entries(entrant)
        places = (self.basis.index(each) for each in self._order if each in self.basis)
        leaving = min((at for at in places if falls[at] > 0), key=lambda at: levels[at] / falls[at])
        pivot = self._inverse[leaving] / falls[leaving]
        self._inverse = self._inverse - np.outer(falls, pivot)
        self._inverse[leaving] = pivot
        self.basis = [entrant if at == leaving else each for at, each in enumerate(self.basis)]

    def _levels(self, floors: np.ndarray) -> np.ndarray:
        return self._inverse @ _exact([*floors, 1])

    def _entries(self, variable: Candidate | int) -> np.ndarray:
        if isinstance(variable, Candidate):
            return _exact([*variable.totals, 1])
        return _exact([-(row == variable) for row in range(len(self.floors) + 1)])


def _exact(numbers: list[float]) -> np.ndarray:
    return np.array([Fraction(each) for each in numbers])
