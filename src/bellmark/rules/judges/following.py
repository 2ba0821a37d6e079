"""What it costs to follow a policy on a model, and where it goes, quickly enough for a search.

A *row* is a state at a stage. Arrays over rows have one line for each stage, or one for all.
"""

import contextlib
from typing import Any

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.planning.linalg.iterative import NEARLY_ONE, IterativeSolver
from bellmark.planning.linalg.race import CALL, Race
from bellmark.planning.linalg.rows import block, frozen, mean_of
from bellmark.planning.solution import Solution
from bellmark.planning.table import ModelTable, chosen, table_of
from bellmark.rules.judges.walks import Walks

_PRECISION = 1e-3  # the error to allow in a loss, as a share of it
_MOST_STEPS = 5  # of refinement, each of which gains about two digits
_FEW = 2000  # states, for which more digits cost less than more calls
_MOST_WORK = 4e8  # in solving for one policy


class _TooSlow(Exception):
    pass


class _LimitedRace(Race):
    limit = np.inf

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self.work > self.limit:
            raise _TooSlow

    def begin(self, work: float) -> "_LimitedRace":
        """A solve, which takes this much `work` to set up."""
        self.limit = self.work + _MOST_WORK
        self.work += work
        return self


class Unending:
    """With no horizon. Costs are regrets, so a small loss is not lost in large values.

    With no discount, a slight one keeps every sum finite, and turns a mean into a sum. Once a
    policy's equations prove too slow to solve, random walks take over.
    """

    def __init__(self, best: Solution) -> None:
        mdp, table = best.mdp, table_of(best.mdp)
        sign, owner = mdp.objective.sign, table.owner
        values = np.append(_finite(sign * best.values, table.reward), 0.0)
        discount, regret = min(table.discount, NEARLY_ONE), -table.advantages(values)[0]
        self.scale = 1.0
        """Turns a cost into the objective's own units."""
        if best.gains is not None:
            gains, self.scale = np.append(sign * best.gains, 0.0), 1 - discount
            given_up = gains[owner] - table.rows.expect(gains)
            regret += gains[owner] + given_up * (given_up > 4 * best.error_bound) / self.scale
        elif table.discount == 1:  # never to end is to forgo the whole value
            regret += (1 - discount) * np.maximum(values, 0.0)[owner]
        self.table = table.paying(regret)._replace(discount=discount)
        self.least_costs = np.zeros((1, table.size))
        self._start, self._races = np.append(mdp.start, 0.0), (_LimitedRace(), _LimitedRace())
        self._walks: Walks | None = None
        self._known, self._least = np.zeros(table.size), np.inf
        optimal = np.append(best.policy.table[0], -1)
        self._usual = self._start / (1 - discount) * (not table.ends)
        self._usual = self.visits(optimal[None], 1e-4)[0]
        self._floor = np.sum(self._usual * chosen(regret, optimal))

    @property
    def work(self) -> float:
        solving = sum(race.work for race in self._races) / 1.5  # these entries are quick to read
        return solving + (self._walks.work if self._walks else 0.0)

    def value(self, pairs: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the cost to go from each row. Walks give the best policy's for those."""
        if self._walks is None:
            with contextlib.suppress(_TooSlow):
                costs = self._costs(pairs)
                return self.scale * float(np.sum(self._start * costs[0]) - self._floor), costs
        total = np.sum(self._walked(pairs) * chosen(self.table.reward, pairs[0]))
        return self.scale * float(total - self._floor), self.least_costs

    def visits(self, pairs: np.ndarray, share: float = 1e-2) -> np.ndarray:
        """About the discounted visits to each row, from the start."""
        if self._walks is None:
            with contextlib.suppress(_TooSlow):
                return self._visits(pairs, share)
        return self._walked(pairs)

    def _walked(self, pairs: np.ndarray) -> np.ndarray:
        self._walks = self._walks or Walks(self.table, self._start)
        return self._walks.visits(pairs[0])[None]

    def _costs(self, pairs: np.ndarray) -> np.ndarray:
        """Refined from the best policy's so far, until the residual is slight where that counts."""
        chain, discount = self.table.rows.take(pairs[0]), self.table.discount
        race = self._races[0].begin(4 * chain.cost)
        live, regret = chain.never_ending(), chosen(self.table.reward, pairs[0])
        equations = IterativeSolver(chain, discount, race, live)
        costs, residual = self._known, regret + discount * chain.expect(self._known) - self._known
        if np.sum(residual**2) > np.sum(regret**2):
            costs, residual = np.zeros(len(regret)), regret
        for _ in range(_MOST_STEPS):
            costs = costs + equations.solve(residual, 1e-2 if chain.size > _FEW else 1e-8)
            residual = regret + discount * chain.expect(costs) - costs
            total, race.work = np.sum(self._start * costs), race.work + 4 * chain.cost + 10 * CALL
            # A loss that is far from the least needs no more than to be seen to be so.
            allowed = max(_PRECISION * total, (total - self._least) / 4)
            if np.sum(self._usual * np.abs(residual)) <= allowed:
                break
        if total < self._least:
            self._known, self._least = costs, total
        return costs[None]

    def _visits(self, pairs: np.ndarray, share: float) -> np.ndarray:
        chain, usual = self.table.rows.take(pairs[0]), self._usual
        race = self._races[1].begin(15 * chain.cost + 20 * CALL)
        flow = np.bincount(chain.target, chain.probability * usual[chain.source], chain.size)
        residual = self._start + self.table.discount * flow - usual
        equations = IterativeSolver(chain, self.table.discount, race, transposed=True)
        return np.maximum(usual + equations.solve(residual, share), 0.0)[None]


class Horizon:
    """With a horizon. The last line of costs is for the end."""

    scale = 1.0

    def __init__(self, best: Solution) -> None:
        mdp, table = best.mdp, table_of(best.mdp)
        assert best.stage_values is not None
        costs = np.pad(-mdp.objective.sign * best.stage_values, ((0, 0), (0, 1)))
        self.table = table.paying(_finite(-table.reward, costs))
        self.least_costs, self.work = _finite(costs, table.reward), 0.0
        self._start = np.append(mdp.start, 0.0)

    def value(self, pairs: np.ndarray) -> tuple[float, np.ndarray]:
        costs = self.least_costs.copy()
        self.work += 3 * _backward(self.table, frozen(pairs, np.int64), costs) + CALL
        return float(np.sum(self._start * (costs[0] - self.least_costs[0]))), costs

    def visits(self, pairs: np.ndarray) -> np.ndarray:
        visits = np.zeros((len(self.least_costs) - 1, self.table.size))
        visits[0] = self._start
        self.work += 3 * _forward(self.table, frozen(pairs, np.int64), visits) + CALL
        return visits


def scores(
    table: ModelTable, costs: np.ndarray, stages: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """What each of `pairs` costs at its stage, if `costs` follow."""
    found = np.empty(len(pairs))
    _scores(table, costs, np.minimum(stages + 1, len(costs) - 1), pairs, found)
    return found


def _finite(numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A dead end becomes a cost far beyond all of `numbers` and `others`, which can be summed."""
    if np.isfinite(numbers).all():
        return numbers
    vast = 1e6 * (max(np.abs(x[np.isfinite(x)]).max(initial=0) for x in (numbers, others)) or 1)
    return np.clip(numbers, -vast, vast)


@lean_kernel
def _scores(
    table: ModelTable, costs: np.ndarray, after: np.ndarray, pairs: np.ndarray, scores: np.ndarray
) -> None:
    for at, pair in enumerate(pairs):
        scores[at] = table.reward[pair] + table.discount * mean_of(
            table.rows, pair, costs[after[at]]
        )


@lean_kernel
def _backward(table: ModelTable, pairs: np.ndarray, costs: np.ndarray) -> int:
    rows, read = table.rows, 0
    for stage in range(len(costs) - 2, -1, -1):
        for state, pair in enumerate(pairs[min(stage, len(pairs) - 1)]):
            if pair >= 0:
                ahead = mean_of(rows, pair, costs[stage + 1])
                costs[stage, state] = table.reward[pair] + table.discount * ahead
                read += rows.first[pair + 1] - rows.first[pair]
    return read


@lean_kernel
def _forward(table: ModelTable, pairs: np.ndarray, visits: np.ndarray) -> int:
    rows, read = table.rows, 0
    for stage in range(len(visits) - 1):
        for state, pair in enumerate(pairs[min(stage, len(pairs) - 1)]):
            here = table.discount * visits[stage, state]
            if pair >= 0 and here > 0:
                for entry in block(rows.first, pair):
                    visits[stage + 1, rows.target[entry]] += here * rows.probability[entry]
                read += rows.first[pair + 1] - rows.first[pair]
    return read
