"""The best mixture of the policies found so far: the master program of Dantzig and Wolfe (1960).

It has a row for each limit, so the simplex method can afford exact arithmetic. It needs that: near
the optimum, policies differ by less than a floating-point solver's tolerances. The pivots are in
whole numbers (Edmonds, 1967), since fractions would spend their time on common divisors.
"""

import copy
from fractions import Fraction

import numpy as np

from bellmark.planning.limits.lagrangian import Candidate

_SPARES = 5  # columns kept outside the basis, for each row

Variable = Candidate | int


class Master:
    """Raises the total in one `row`, while each earlier row keeps its floor.

    Row i says that the mixture's total, less a surplus, is `floors[i]`; and one more, that the
    shares sum to 1. The basis holds columns, and the numbers of rows whose surplus may be above 0.
    Each column is scaled to whole numbers, and the basis's inverse is `_adjugate / _determinant`.
    """

    def __init__(self, first: Candidate, floors: np.ndarray) -> None:
        self.floors, self.row, self.columns = floors, 0, [first]
        self.basis: list[Variable] = [*range(len(floors)), first]
        self._known: dict[Variable, np.ndarray] = {}
        self._determinant = self._entries(first)[-1]
        self._adjugate = -self._determinant * np.eye(len(self.basis), dtype=object)
        self._adjugate[:, -1] = [*self._entries(first)[:-1], 1]

    @property
    def weights(self) -> np.ndarray:
        """The duals: a policy improves the mixture if its totals, so weighted, sum to more."""
        return -(self._adjugate[self.row, :-1] / self._determinant).astype(float)

    @property
    def surplus(self) -> float:
        """By how much the mixture's total in `row` exceeds that row's floor."""
        floors = _whole([*self.floors, 1])
        return self._adjugate[self.row] @ floors / (self._determinant * floors[-1])

    def mixture(self, floors: np.ndarray | None = None) -> dict[Candidate, float]:
        """Each policy's share. For other `floors` than its own, some may be below 0."""
        sides = _whole([*(self.floors if floors is None else floors), 1])
        return {
            each: level * self._entries(each)[-1] / (self._determinant * sides[-1])
            for each, level in zip(self.basis, self._adjugate @ sides, strict=True)
            if isinstance(each, Candidate) and level
        }

    def gain(self, entrant: Variable) -> float:
        """The rate at which `entrant` would raise the surplus."""
        entries = self._entries(entrant)
        return -(self._adjugate[self.row] @ entries) / (self._determinant * (entries[-1] or 1))

    def optimise(self, *found: Candidate) -> None:
        """The greatest gain enters or, after a pivot that stalls, the first: that cannot cycle.

        Only the most promising columns are then kept.
        """
        self.columns, moved = [*found, *self.columns], True
        while max((gains := {each: self.gain(each) for each in self._order}).values()) > 0:
            better = (each for each in gains if gains[each] > 0)
            moved = self._enter(max(better, key=gains.__getitem__) if moved else next(better))
        self.columns.sort(key=lambda each: (each not in self.basis, -gains[each]))
        del self.columns[(1 + _SPARES) * len(self.basis) :]
        self._known = {each: self._known[each] for each in self._order}

    def including(self, column: Candidate) -> "Master":
        """A copy with as large a share of `column` as keeps the floors, for better or worse."""
        other = copy.copy(self)
        other.columns = [column, *(each for each in self.basis if isinstance(each, Candidate))]
        other._enter(column)
        return other

    @property
    def _order(self) -> list[Variable]:
        return [*range(self.row), *self.columns]

    def _enter(self, entrant: Variable) -> bool:
        """Pivot, and say whether the mixture has changed."""
        old = self._adjugate
        levels, falls = old @ _whole([*self.floors, 1]), old @ self._entries(entrant)
        places = (self.basis.index(each) for each in self._order if each in self.basis)
        falling = (at for at in places if falls[at] > 0)
        leaving = min(falling, key=lambda at: Fraction(levels[at], falls[at]))
        # Each entry is a minor of the new basis, so this division leaves no remainder.
        self._adjugate = (old * falls[leaving] - np.outer(falls, old[leaving])) // self._determinant
        self._adjugate[leaving], self._determinant = old[leaving], falls[leaving]
        self.basis = [entrant if at == leaving else each for at, each in enumerate(self.basis)]
        return levels[leaving] != 0

    def _entries(self, variable: Variable) -> np.ndarray:
        if variable not in self._known:
            self._known[variable] = _whole(
                [*variable.totals, 1]
                if isinstance(variable, Candidate)
                else [-(row == variable) for row in range(len(self.floors) + 1)]
            )
        return self._known[variable]


def _whole(numbers: list[float]) -> np.ndarray:
    """Times the least power of 2 that makes them all whole."""
    ratios = [float(each).as_integer_ratio() for each in numbers]
    scale = max(below for _, below in ratios)
    return np.array([above * (scale // below) for above, below in ratios], object)
