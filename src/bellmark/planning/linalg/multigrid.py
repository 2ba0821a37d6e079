"""Aggregation multigrid (Notay, 2010), for chains that spread slowly in several dimensions.

Sweeps remove the error that varies from state to state. What is left is nearly the same over
neighbours, so it is solved for on a chain of groups of about four, and so on down. The work for
each digit then grows no faster than the chain.

A group's equation adds up those of its states, each weighted by how often the chain visits it.
With equal weights, a chain that drifts is grouped into one that drifts at another speed.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, wide
from bellmark.planning.linalg.elimination import System
from bellmark.planning.linalg.rows import Rows, block, mean_of

_COARSEST = 200
_STRONG = 0.25  # of a state's likeliest move
_SWEEPS = 12  # each way, to find the visits; only the ratios between neighbours matter


class Multigrid(NamedTuple):
    system: System
    visits: np.ndarray
    levels: "_Level"
    is_transposed: bool = False

    @classmethod
    def of(cls, system: System) -> "Multigrid | None":
        visits, inflow, moves = np.ones(system.size), system.transposed(), system.moves
        _sweep_both_ways(inflow, np.ones(system.size), visits, _SWEEPS)
        flows = Rows.of(moves.first, moves.target, moves.probability * visits.repeat(moves.lengths))
        levels = _Level.of(System(system.diagonal * visits, flows))
        return levels and cls(system, visits, levels)

    @property
    def cost(self) -> float:
        return self.levels.cost

    def transposed(self) -> "Multigrid":
        return Multigrid(self.system.transposed(), self.visits, self.levels.transposed(), True)

    def apply(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.is_transposed:
            step = self.levels.cycle(residual) * self.visits
        else:
            step = self.levels.cycle(residual * self.visits)
        return step, self.system.times(step)


class _Level(NamedTuple):
    system: System
    group: np.ndarray
    """Each state's group. One that all but ends at once needs none, and has one past the last."""
    coarse: "_Level | np.ndarray"
    """The same for the groups or, where they are few, the inverse of their matrix."""
    cost: float

    @classmethod
    def of(cls, system: System) -> "_Level | None":
        """None unless grouping shrinks the chain enough to visit each level twice."""
        first, halved = _pair_up(system)
        second, coarse = _pair_up(halved)
        group, size = np.append(second, np.uint32(coarse.size))[first], coarse.size
        if size <= _COARSEST:
            matrix = np.diag(coarse.diagonal) - coarse.moves.dense()
            return cls(system, group, np.linalg.pinv(matrix, 1e-15), 3 * system.cost + size**2 / 4)
        below = cls.of(coarse) if coarse.cost < system.cost / 1.5 else None
        return below and cls(system, group, below, 3 * system.cost + 2 * below.cost)

    def transposed(self) -> "_Level":
        coarse = self.coarse.transposed() if isinstance(self.coarse, _Level) else self.coarse.T
        return self._replace(system=self.system.transposed(), coarse=coarse)

    def cycle(self, residual: np.ndarray) -> np.ndarray:
        """A W-cycle: sweep, correct twice by the groups, and sweep back."""
        system, coarse = self.system, self.coarse
        size = coarse.system.size if isinstance(coarse, _Level) else len(coarse)
        step, left = np.zeros(system.size), np.zeros(size + 1)
        _smooth_and_restrict(system, residual, step, self.group, left)
        if isinstance(coarse, _Level):
            first = coarse.cycle(left[:-1])
            left[:-1] = first + coarse.cycle(left[:-1] - coarse.system.times(first))
        else:
            left[:-1] = coarse @ left[:-1]
        left[-1] = 0.0
        _prolong_and_smooth(system, residual, step, self.group, left)
        return step


def _pair_up(system: System) -> tuple[np.ndarray, System]:
    size, entries = system.size, system.moves.cost
    group = np.full(size, size, np.uint32)
    count = _match(system, group, np.zeros(size, np.bool_))
    np.minimum(group, count, out=group)
    members = Rows.of(np.arange(size + 1), group, system.diagonal).transposed(count + 1)
    moves, diagonal = Rows.empty(count, entries), np.zeros(count)
    _lump(system, group, members, np.full(count + 1, -1), moves, diagonal)
    return group, System(diagonal, moves.filled())


@lean_kernel
def _match(system: System, group: np.ndarray, added: np.ndarray) -> int:
    """Pair each state with its likeliest free successor, or else add it to its likeliest's pair.

    None is added through a state that was itself `added`, or one group would swallow a whole drift.
    """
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
        is_weak = best < _STRONG * strongest
        if total < system.diagonal[state] / 5:
            group[state] = free + 1
        elif is_weak and group[likeliest] < free and not added[likeliest]:
            group[state], added[state] = group[likeliest], True
        else:
            group[state] = group[state if is_weak else partner] = count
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


@inline
def _sweep(system: System, b: np.ndarray, x: np.ndarray, backward: bool) -> None:
    for step in range(len(x)):
        row = np.uint64(len(x) - 1 - step if backward else step)
        x[row] = (b[row] + mean_of(system.moves, row, x)) * (1 / system.diagonal[row])


@lean_kernel
def _sweep_both_ways(system: System, b: np.ndarray, x: np.ndarray, times: int) -> None:
    for _ in range(times):
        _sweep(system, b, x, False)
        _sweep(system, b, x, True)


@lean_kernel
def _smooth_and_restrict(
    system: System, b: np.ndarray, x: np.ndarray, group: np.ndarray, left: np.ndarray
) -> None:
    _sweep(system, b, x, False)
    for state in range(np.uint64(len(x))):
        own = system.diagonal[state] * x[state]
        left[group[state]] += b[state] + mean_of(system.moves, state, x) - own


@lean_kernel
def _prolong_and_smooth(
    system: System, b: np.ndarray, x: np.ndarray, group: np.ndarray, correction: np.ndarray
) -> None:
    for state in range(len(x)):
        x[state] += correction[group[state]]
    _sweep(system, b, x, True)
