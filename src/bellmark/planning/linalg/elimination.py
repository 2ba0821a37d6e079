"""Gaussian elimination on a Markov chain, exact or incomplete.

States are put in depth-first order, successors first. Then a chain with no cycles is triangular,
and a banded one, with or without resets, factorises with little fill.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.threads import in_pieces
from bellmark.planning.linalg.rows import Rows, block, mean_of

_LUMPED = 0.95
_MOST_FILL = 100_000_000


class System(NamedTuple):
    """The matrix `diagonal - moves`. No state moves to itself."""

    diagonal: np.ndarray
    moves: Rows

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @property
    def cost(self) -> int:
        return self.moves.cost + self.size

    def times(self, x: np.ndarray) -> np.ndarray:
        product = np.empty(self.size)
        in_pieces(lambda *piece: _times(self, x, product, *piece), self.size, self.cost)
        return product

    def transposed(self) -> "System":
        return System(self.diagonal, self.moves.transposed(self.size))


class Factors(NamedTuple):
    """The matrix of `system` is close to `(I - lower) pivots (I - upper)`."""

    system: System
    lower: Rows
    inverse_pivots: np.ndarray
    upper: Rows

    @property
    def cost(self) -> int:
        return self.lower.cost + self.upper.cost + 2 * self.system.cost

    def transposed(self) -> "Factors":
        lower, upper = (rows.transposed(rows.size) for rows in (self.upper, self.lower))
        return Factors(self.system.transposed(), lower, self.inverse_pivots, upper)

    def substitute(self, b: np.ndarray) -> np.ndarray:
        _substitute(*self[1:], b, x := np.empty(len(b)))
        return x

    def apply(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (step := self.substitute(residual)), self.system.times(step)


class Ordered:
    """`I - discount * P` for a chain, with its states in `order`, by default depth first."""

    def __init__(self, chain: Rows, discount: float, order: np.ndarray | None = None) -> None:
        size, place = chain.size, np.full(chain.size, -1, np.int32)
        if order is None:
            order = np.empty(size, np.uint32)
            _depth_first(chain, order, place, np.empty(size, np.uint32), np.empty(size, np.int64))
        else:
            place[order] = np.arange(size)
        moves, diagonal = Rows.empty(size, chain.cost), np.empty(size)
        _arrange(chain, discount, order, place, moves, diagonal)
        self.order, self.place, self.system = order, place, System(diagonal, moves.filled())
        self._leak = np.where(chain.lengths.take(order) > 0, 1.0 - discount, 1.0)

    def factorise(self, drop: float, effort: float) -> Factors | None:
        """Leave out fill below `drop`. None if that takes over `effort` steps for each entry."""
        system, size = self.system, self.system.size
        room = int(min(max(effort / 20, 4) * system.cost + 100_000, size**2, _MOST_FILL))
        lower, upper, inverse = Rows.empty(size, room), Rows.empty(size, room), np.empty(size)
        scratch = np.zeros(size), np.empty(size, np.uint32), np.empty(size, np.uint32)
        factors = Factors(system, lower, inverse, upper)
        if not _factorise(factors, Rows.of(*upper), drop, effort, self._leak.copy(), *scratch):
            return None
        return Factors(system, lower.filled(), inverse, upper.filled())


def minimum_degree_order(chain: Rows) -> np.ndarray:
    """An order that keeps the fill low in any number of dimensions, which SuperLU finds."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import spilu

    pattern = (2 * eye_array(chain.size) - chain.matrix(chain.size)).tocsc()
    return np.argsort(spilu(pattern, drop_tol=1, fill_factor=1).perm_c).astype(np.uint32)


@lean_kernel
def _depth_first(
    chain: Rows, order: np.ndarray, place: np.ndarray, path: np.ndarray, cursor: np.ndarray
) -> None:
    """List each state as the search leaves it, having tried its likeliest successor first."""
    count = 0
    for root in range(len(order)):
        depth, found = -1, root if place[root] == -1 else -1
        while found >= 0 or depth >= 0:
            if found >= 0:
                depth += 1
                path[depth], cursor[depth], place[found] = found, chain.first[found], -2
            state, found, likeliest = path[depth], -1, 0.0
            entry, end = cursor[depth], chain.first[state + 1]
            while entry < end and place[chain.target[entry]] != -1:
                entry += 1
            cursor[depth] = entry
            for other in range(entry, min(end, entry + 32)):
                if place[chain.target[other]] == -1 and chain.probability[other] >= likeliest:
                    found, likeliest = chain.target[other], chain.probability[other]
            if found < 0:
                order[count], place[state] = state, count
                count += 1
                depth -= 1


@lean_kernel
def _arrange(
    chain: Rows,
    discount: float,
    order: np.ndarray,
    place: np.ndarray,
    moves: Rows,
    diagonal: np.ndarray,
) -> None:
    count = 0
    for row in range(len(order)):
        state, leaving = order[row], 0.0
        for entry in block(chain.first, state):
            if chain.target[entry] != state:
                moves.target[count] = place[chain.target[entry]]
                moves.probability[count] = discount * chain.probability[entry]
                leaving += moves.probability[count]
                count += 1
        ends = chain.first[state] == chain.first[state + 1]
        moves.first[row + 1], diagonal[row] = count, 1.0 if ends else 1.0 - discount + leaving


@lean_kernel
def _factorise(
    factors: Factors,
    finished: Rows,
    drop: float,
    effort: float,
    leak: np.ndarray,
    weight: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> bool:
    """Row by row, replace each move to an earlier state by where that state leads.

    A pivot is the sum of the ways to leave, never a difference, so even the slowest exit keeps its
    digits (Grassmann, Taksar and Heyman, 1985). `finished` is a read-only view of the upper factor.
    """
    moves, lower, upper = factors.system.moves, factors.lower, factors.upper
    below = above = 0
    budget = 200_000.0 + 0.02 * effort * moves.first[-1]
    for row in range(len(weight)):
        least, dropped = drop * factors.system.diagonal[row], 0.0
        budget += effort * (1 + moves.first[row + 1] - moves.first[row])
        earlier = later = 0
        source, via, share = moves, row, 1.0
        while True:
            for entry in block(source.first, via):
                target, flow = source.target[entry], share * source.probability[entry]
                if target == row:
                    continue
                if weight[target] != 0:
                    weight[target] += flow
                elif flow <= least:
                    dropped += flow
                elif target < row:
                    weight[target], before[earlier] = flow, target
                    earlier += 1
                else:
                    weight[target], after[later] = flow, target
                    later += 1
            budget -= source.first[via + 1] - source.first[via] + earlier / 4
            if budget < 0 or max(below + 1, above + later) > len(lower.target):
                return False
            if earlier == 0:
                break
            lowest = 0
            for other in range(1, earlier):
                lowest = other if before[other] < before[lowest] else lowest
            earlier -= 1
            source, via, before[lowest] = finished, before[lowest], before[earlier]
            share, weight[via] = weight[via], 0.0
            leak[row] += share * leak[via]
            lower.target[below] = via
            lower.probability[below] = share * factors.inverse_pivots[via]
            below += 1
        # A dropped move is mostly counted as staying put, which keeps the slow modes right.
        pivot = leak[row] = leak[row] + (1 - _LUMPED) * dropped
        for other in range(later):
            pivot += weight[after[other]]
        inverse = 1.0 / pivot
        leak[row] *= inverse
        for other in range(later):
            upper.target[above] = after[other]
            upper.probability[above], weight[after[other]] = inverse * weight[after[other]], 0.0
            above += 1
        lower.first[row + 1], upper.first[row + 1] = below, above
        factors.inverse_pivots[row] = inverse
    return True


@lean_kernel
def _substitute(
    lower: Rows, inverse_pivots: np.ndarray, upper: Rows, b: np.ndarray, x: np.ndarray
) -> None:
    for row in range(len(b)):
        x[row] = b[row] + mean_of(lower, row, x)
    for row in range(len(b) - 1, -1, -1):
        x[row] = inverse_pivots[row] * x[row] + mean_of(upper, row, x)


@lean_kernel
def _times(system: System, x: np.ndarray, product: np.ndarray, begin: int, end: int) -> None:
    for row in range(np.uint64(begin), np.uint64(end)):
        product[row] = system.diagonal[row] * x[row] - mean_of(system.moves, row, x)
