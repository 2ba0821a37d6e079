"""Sparse equations by BiCGStab (van der Vorst, 1992), on an incomplete LU factorisation.

States are put in depth-first order, successors first. Then a chain with no cycles is triangular,
and a banded one, with or without resets, factorises with little fill. For those the factorisation
is exact, and one iteration solves the system.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.model.digest import UNIT, reordered_sums
from bellmark.planning.linalg.rows import Rows, block, mean_of

_SLICE = 20_000_000  # entries visited between chances for Ctrl-C
_LUMPED = 0.95


class Factors(NamedTuple):
    """The matrix is `diagonal - moves`, which is close to `(I - lower) pivots (I - upper)`."""

    diagonal: np.ndarray
    moves: Rows
    lower: Rows
    inverse_pivots: np.ndarray
    upper: Rows

    def transposed(self) -> "Factors":
        def flip(rows: Rows) -> Rows:
            end = rows.first[-1]
            turned = Rows.of(rows.first, rows.target[:end], rows.probability[:end]).transposed(
                rows.size
            )
            return Rows(turned.first.copy(), turned.target.copy(), turned.probability.copy())

        moves, lower, upper = map(flip, (self.moves, self.upper, self.lower))
        return Factors(self.diagonal, moves, lower, self.inverse_pivots, upper)


class Ordered:
    """`I - discount * P` for a chain, with its states in a good order for elimination."""

    def __init__(self, chain: Rows, discount: float) -> None:
        size, entries = chain.size, len(chain.target)
        self.order, place = np.empty(size, np.uint32), np.full(size, -1, np.int32)
        _depth_first(chain, self.order, place, np.empty(size, np.uint32), np.empty(size, np.int64))
        self.moves = _room(size, entries)
        self.diagonal = np.empty(size)
        self._leak = np.where(chain.lengths[self.order] > 0, 1.0 - discount, 1.0)
        _arrange(chain, discount, self.order, place, self.moves, self.diagonal)

    def factorise(self, drop: float, effort: float) -> Factors | None:
        """Leave out fill below `drop`. None if that takes over `effort` steps for each entry."""
        size = len(self.order)
        entries = self.moves.first[-1] + size
        room = int(min(effort, 6) * entries) + 100_000
        factors = Factors(
            self.diagonal, self.moves, _room(size, room), np.empty(size), _room(size, room)
        )
        scratch = np.zeros(size), np.empty(size, np.uint32), np.empty(size, np.uint32)
        return factors if _factorise(factors, drop, effort, self._leak.copy(), *scratch) else None

    def substitute(self, factors: Factors, b: np.ndarray) -> np.ndarray:
        """The solution, if `factors` dropped nothing."""
        step, solved = np.empty(len(b)), np.empty(len(b))
        _apply(factors, b[self.order], step, solved)
        solved[self.order] = step
        return solved

    def solve(
        self, factors: Factors, b: np.ndarray, tolerance: float, patience: int
    ) -> np.ndarray | None:
        """None if the residual fails to fall tenfold in `patience` iterations."""
        work, scalars = np.zeros((8, len(b))), np.zeros(3)
        b, solved = b[self.order], np.empty(len(b))
        cost = factors.moves.first[-1] + factors.lower.first[-1] + factors.upper.first[-1] + len(b)
        most = int(np.clip(_SLICE // cost, 1, patience))
        best, checked, waited, ended = np.inf, np.inf, 0, True
        while True:
            if ended:  # the running residual drifts, so only a fresh one is believed
                residual, noise = _restart(factors, b, work, scalars)
                if residual <= max(tolerance, noise) or checked / 2 < residual <= 1000 * noise:
                    solved[self.order] = work[0]
                    return solved
                checked = residual
            if residual < best / 10:
                best, waited = residual, 0
            if waited >= patience or not np.isfinite(residual):
                return None
            done, residual, ended = _iterate(
                factors, work, scalars, max(tolerance, noise) / 2, most
            )
            waited += done


def _room(size: int, entries: int) -> Rows:
    return Rows(np.zeros(size + 1, np.int64), np.empty(entries, np.uint32), np.empty(entries))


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
    drop: float,
    effort: float,
    leak: np.ndarray,
    weight: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> bool:
    """Row by row, replace each move to an earlier state by where that state leads.

    A pivot is the sum of the ways to leave, never a difference, so even the slowest exit keeps its
    digits (Grassmann, Taksar and Heyman, 1985).
    """
    moves, lower, upper = factors.moves, factors.lower, factors.upper
    below = above = 0
    budget = 200_000.0 + 0.02 * effort * moves.first[-1]
    for row in range(len(weight)):
        least, dropped = drop * factors.diagonal[row], 0.0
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
            source, via, before[lowest] = upper, before[lowest], before[earlier]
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
def _restart(
    factors: Factors, b: np.ndarray, work: np.ndarray, scalars: np.ndarray
) -> tuple[float, float]:
    """Compute the residual afresh. Gives its size, and the size that rounding alone would give."""
    x, largest, scale, total = work[0], 0.0, 0.0, 0.0
    for row in range(len(b)):
        own = factors.diagonal[row] * x[row]
        residual = b[row] - own + mean_of(factors.moves, row, x)
        largest, scale = max(largest, abs(residual)), max(scale, abs(b[row]) + abs(own))
        work[1, row] = work[2, row] = work[3, row] = residual
        total += residual * residual
    scalars[0] = total
    return largest + 0.0 * total, 8 * UNIT * scale


@lean_kernel
def _apply(factors: Factors, given: np.ndarray, step: np.ndarray, effect: np.ndarray) -> None:
    """`step` solves the factorised system for `given`; `effect` is the true matrix times it."""
    size = len(given)
    for row in range(size):
        step[row] = given[row] + mean_of(factors.lower, row, step)
    for row in range(size - 1, -1, -1):
        step[row] = factors.inverse_pivots[row] * step[row] + mean_of(factors.upper, row, step)
    for row in range(size):
        effect[row] = factors.diagonal[row] * step[row] - mean_of(factors.moves, row, step)


@reordered_sums
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for row in range(len(left)):
        total += left[row] * right[row]
    return total


@lean_kernel
def _advance(
    x: np.ndarray,
    residual: np.ndarray,
    length: float,
    step: np.ndarray,
    effect: np.ndarray,
    tolerance: float,
) -> bool:
    """Take the step, and say whether the residual is now within `tolerance`."""
    outside = False
    for row in range(len(x)):
        x[row] += length * step[row]
        residual[row] -= length * effect[row]
        outside |= abs(residual[row]) > tolerance
    return not outside


@lean_kernel
def _iterate(
    factors: Factors, work: np.ndarray, scalars: np.ndarray, tolerance: float, most: int
) -> tuple[int, float, bool]:
    """Gives the iterations done, the residual, and whether the run has converged or broken down."""
    x, residual, shadow, direction = work[0], work[1], work[2], work[3]
    step, effect, second_effect = work[4], work[5], work[6]
    for done in range(1, most + 1):
        _apply(factors, direction, step, effect)
        alpha = scalars[0] / _dot(shadow, effect)
        if not np.isfinite(alpha) or _advance(x, residual, alpha, step, effect, tolerance):
            return done, 0.0, True
        _apply(factors, residual, step, second_effect)
        omega = _dot(second_effect, residual) / _dot(second_effect, second_effect)
        if not np.isfinite(omega) or _advance(x, residual, omega, step, second_effect, tolerance):
            return done, 0.0, True
        rho = _dot(shadow, residual)
        beta, scalars[0] = rho / scalars[0] * alpha / omega, rho
        for row in range(len(x)):
            direction[row] = residual[row] + beta * (direction[row] - omega * effect[row])
    largest = 0.0
    for row in range(len(x)):
        largest = max(largest, abs(residual[row]))
    return most, largest, False
