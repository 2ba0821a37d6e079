"""Aggregation multigrid (Notay, 2010), for chains that spread slowly in several dimensions.

Sweeps remove the error that varies from state to state. What is left is nearly the same over
neighbours, so it is solved for on a chain of groups of about four, and so on down. The work for
each digit then grows no faster than the chain.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, wide
from bellmark.planning.linalg.elimination import System
from bellmark.planning.linalg.rows import Rows, block, mean_of

_COARSEST = 200
_STRONG = 0.25  # of a state's likeliest move


class Multigrid(NamedTuple):
    system: System
    group: np.ndarray
    """Each state's group. One that all but ends at once needs none, and has one past the last."""
    coarse: "Multigrid | np.ndarray"
    """The same for the groups or, where they are few, the inverse of their matrix."""
    cost: float

    @classmethod
    def of(cls, system: System) -> "Multigrid | None":
        """None unless grouping shrinks the chain enough to visit each level twice."""
        first, halved = _pair_up(system)
        second, coarse = _pair_up(halved)
        group, size = np.append(second, np.uint32(coarse.size))[first], coarse.size
        if size <= _COARSEST:
            matrix = np.diag(coarse.diagonal) - coarse.moves.dense()
            return cls(system, group, np.linalg.pinv(matrix, 1e-15), 3 * system.cost + size**2 / 4)
        below = cls.of(coarse) if coarse.cost < system.cost / 1.5 else None
        return below and cls(system, group, below, 3 * system.cost + 2 * below.cost)

    def transposed(self) -> "Multigrid":
        coarse = self.coarse.transposed() if isinstance(self.coarse, Multigrid) else self.coarse.T
        return self._replace(system=self.system.transposed(), coarse=coarse)

    def apply(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (step := self._cycle(residual)), self.system.times(step)

    def _cycle(self, residual: np.ndarray) -> np.ndarray:
        """A W-cycle: sweep, correct twice by the groups, and sweep back."""
        system, coarse = self.system, self.coarse
        size = coarse.system.size if isinstance(coarse, Multigrid) else len(coarse)
        step, left = np.zeros(system.size), np.zeros(size + 1)
        _smooth_and_restrict(system, residual, step, self.group, left)
        if isinstance(coarse, Multigrid):
            first, effect = coarse.apply(left[:-1])
            left[:-1] = first + coarse._cycle(left[:-1] - effect)
        else:
            left[:-1] = coarse @ left[:-1]
        left[-1] = 0.0
        _prolong_and_smooth(system, residual, step, self.group, left)
        return step


def _pair_up(system: System) -> tuple[np.ndarray, System]:
    size, entries = system.size, system.moves.cost
    group = np.full(size, size, np.uint32)
    count = _match(system, group)
    np.minimum(group, count, out=group)
    members = Rows.of(np.arange(size + 1), group, system.diagonal).transposed(count + 1)
    moves, diagonal = Rows.empty(count, entries), np.zeros(count)
    _lump(system, group, members, np.full(count + 1, -1), moves, diagonal)
    return group, System(diagonal, moves.filled())


@lean_kernel
def _match(system: System, group: np.ndarray) -> int:
    """Pair each state with its likeliest free successor, or else add it to its likeliest's pair."""
    moves, count, free = system.moves, 0, len(group)
    for state in range(len(group)):
        if group[state] != free:
            continue
        total = strongest = best = 0.0
        likeliest = partner = state
        for entry in block(moves.first, state):
            target, chance = wide(moves.target[entry]), moves.probability[entry]
            total += chance
            if chance > strongest:
                strongest, likeliest = chance, target
            if chance > best and group[target] == free and len(block(moves.first, target)):
                best, partner = chance, target
        if total < system.diagonal[state] / 5:
            group[state] = free + 1
        elif best < _STRONG * strongest and group[likeliest] < free:
            group[state] = group[likeliest]
        else:
            group[state] = group[partner] = count
            count += 1
    return count


@lean_kernel
def _lump(
    system: System,
    group: np.ndarray,
    members: Rows,
    last_written: np.ndarray,
    moves: Rows,
    diagonal: np.ndarray,
) -> None:
    """Add up the equations of each group, and their terms in each group."""
    given, written = system.moves, 0
    for row in range(len(diagonal)):
        for member in block(members.first, row):
            diagonal[row] += members.probability[member]
            for entry in block(given.first, members.target[member]):
                target = group[given.target[entry]]
                if target == row:
                    diagonal[row] -= given.probability[entry]
                elif last_written[target] >= moves.first[row]:
                    moves.probability[last_written[target]] += given.probability[entry]
                elif target < len(diagonal):
                    moves.target[written] = target
                    moves.probability[written] = given.probability[entry]
                    last_written[target] = written
                    written += 1
        moves.first[row + 1] = written


@lean_kernel
def _smooth_and_restrict(
    system: System, b: np.ndarray, x: np.ndarray, group: np.ndarray, left: np.ndarray
) -> None:
    for state in range(np.uint64(len(x))):
        x[state] = (b[state] + mean_of(system.moves, state, x)) * (1 / system.diagonal[state])
    for state in range(np.uint64(len(x))):
        own = system.diagonal[state] * x[state]
        left[group[state]] += b[state] + mean_of(system.moves, state, x) - own


@lean_kernel
def _prolong_and_smooth(
    system: System, b: np.ndarray, x: np.ndarray, group: np.ndarray, correction: np.ndarray
) -> None:
    for state in range(len(x)):
        x[state] += correction[group[state]]
    for step in range(len(x)):
        row = np.uint64(len(x) - 1 - step)
        x[row] = (b[row] + mean_of(system.moves, row, x)) * (1 / system.diagonal[row])
