"""What it costs to follow a policy on a model, and where it goes, quickly enough for a search.

A *row* is a state at a stage. Arrays over rows have one line for each stage, or one for all.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import finite_size, frozen, offsets
from bellmark.planning.bellman import Answer
from bellmark.planning.linalg.iterative import NEARLY_ONE, IterativeSolver
from bellmark.planning.linalg.race import CALL, Race
from bellmark.planning.linalg.rows import Rows, block, mean_of
from bellmark.planning.solution import Solution
from bellmark.planning.table import ModelTable, chosen, table_of
from bellmark.planning.timing import tick
from bellmark.rules.judges.walks import Walks

_PRECISION = 1e-3  # the error to allow in a loss, as a share of it
_MOST_STEPS = 5  # of refinement, each of which gains about two digits
_FEW = 2000  # states, for which more digits cost less than more calls
_MOST_WORK = 4e8  # in solving for one policy


class Optimum(NamedTuple):
    """A model's table, or that of each stage, and its best policy, in the solvers' terms."""

    tables: list[ModelTable]
    answer: Answer
    start: np.ndarray

    @classmethod
    def of(cls, best: Solution) -> "Optimum":
        def with_sink(array: Any, factor: float = 1, sink: int = 0) -> Any:
            return np.insert(factor * array, array.shape[-1], sink, axis=-1)

        mdp, sign = best.mdp, best.mdp.objective.sign
        values = best.values if best.stage_values is None else best.stage_values
        gains = None if best.gains is None else with_sink(best.gains, sign)
        pairs = with_sink(best.policy.table, sink=-1)
        answer = Answer(with_sink(values, sign / tick(mdp)), pairs, best.error_bound, gains=gains)
        tables = [table_of(mdp.at(stage)) for stage in range(len(pairs) if mdp.staged else 1)]
        return cls(tables, answer, with_sink(mdp.start))

    @property
    def start_value(self) -> float:
        values, gains, starts = np.atleast_2d(self.answer.values), self.answer.gains, self.start > 0
        return self.start[starts] @ (values[0] if gains is None else gains)[starts]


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

    stride = 0

    def __init__(self, best: Optimum) -> None:
        (table,), answer = best.tables, best.answer
        values, gains, owner = _finite(answer.values, table.reward), answer.gains, table.owner
        discount, regret = min(table.discount, NEARLY_ONE), -table.advantages(values)[0]
        self.scale = 1.0
        """Turns a cost into the objective's own units."""
        if gains is not None:
            given_up, self.scale = gains[owner] - table.rows.expect(gains), 1 - discount
            regret += gains[owner] + given_up * (given_up > 4 * answer.bound) / self.scale
        elif table.discount == 1:  # never to end is to forgo the whole value
            regret += (1 - discount) * np.maximum(values, 0.0)[owner]
        self.table = table.paying(regret)._replace(discount=discount)
        self.least_costs = np.zeros((1, table.size))
        self._start, self._races = best.start, (_LimitedRace(), _LimitedRace())
        self._walks: Walks | None = None
        self._known, self._least = np.zeros(table.size), np.inf
        optimal = answer.pairs.ravel()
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


class FiniteHorizon:
    """With a horizon. The last line of costs is for the end.

    `table` has the rows of each stage in turn, `stride` apart, or one set for all.
    """

    scale = 1.0

    def __init__(self, best: Optimum) -> None:
        table, costs = best.tables[0], -np.nan_to_num(best.answer.values, nan=0, neginf=-np.inf)
        reward = np.concatenate([each.reward for each in best.tables])
        if len(best.tables) > 1:
            parts = ((each.rows.lengths, *each.rows[1:3]) for each in best.tables)
            lengths, target, probability = map(np.concatenate, zip(*parts, strict=True))
            table = table._replace(rows=Rows.of(offsets(lengths), target, probability))
        self.table = table.paying(_finite(-reward, costs))
        self.stride = len(table.reward) * (len(best.tables) > 1)
        self.least_costs, self.work, self._start = _finite(costs, reward), 0.0, best.start

    def value(self, pairs: np.ndarray) -> tuple[float, np.ndarray]:
        costs = self.least_costs.copy()
        self.work += 3 * _backward(self.table, self._rows(pairs), costs) + CALL
        return float(np.sum(self._start * (costs[0] - self.least_costs[0]))), costs

    def visits(self, pairs: np.ndarray) -> np.ndarray:
        visits = np.zeros((len(self.least_costs) - 1, self.table.size))
        visits[0] = self._start
        self.work += 3 * _forward(self.table, self._rows(pairs), visits) + CALL
        return visits

    def _rows(self, pairs: np.ndarray) -> np.ndarray:
        if self.stride:
            stages = np.arange(len(self.least_costs) - 1)[:, None]
            pairs = np.where(pairs < 0, -1, pairs + self.stride * stages)
        return frozen(pairs, np.int64)


def scores(
    table: ModelTable, costs: np.ndarray, ahead: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """What each of `pairs` costs, if its line `ahead` of `costs` follows."""
    found = np.empty(len(pairs))
    _scores(table, costs, ahead, pairs, found)
    return found


def _finite(numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A dead end becomes a cost far beyond all of `numbers` and `others`, which can be summed."""
    if np.isfinite(numbers).all():
        return numbers
    vast = 1e6 * (max(finite_size(numbers), finite_size(others)) or 1)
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
