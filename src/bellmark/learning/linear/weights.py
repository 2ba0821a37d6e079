"""Values as a weighted sum of features, and the step sizes that suit them."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, record_like, struct
from bellmark.base.random import Random
from bellmark.learning.linear.slots import Slots
from bellmark.learning.step_size import Scheduled
from bellmark.learning.tabular.table import scan_for_best, scan_for_highest

RUNAWAY = 100.0
"""A value this many times larger than any return could be shows that learning has diverged."""
PATIENCE = 4.0
"""After about this many whole updates of its own, a weight's default pace starts to fall."""
_LEAST_SCALE = 1e-100  # the inverse of its square is still an ordinary number

_CELL = struct(
    weight=np.float64,
    eligibility=np.float64,
    pace=np.float64,  # this weight's share of the step size
    scale=np.float64,  # the largest size of its feature
    evidence=np.float64,  # the sum of (feature / scale)² over its updates
    initial=np.float64,
    average=np.float64,
    averaged_to=np.float64,  # the cube of the time of its last update
    visits=np.int64,
    life=np.int64,  # how many more settlements its trace lasts
)
_GAUGE = struct(
    owed=np.float64,  # every weight is `weight + owed * eligibility`: see `DutchTraces`
    updates=np.float64,
    norm=np.float64,  # the largest sum of (feature / scale)² in a pair
    reward=np.float64,  # the largest size of a reward
    initial=np.float64,  # the largest size of a value under the initial weights
    diverged=np.bool_,
)


@record
class AveragedWeights(NamedTuple):
    """The values under each weight's average, as of its last update."""

    slots: Slots
    cells: np.ndarray

    def pairs(self, state: int) -> tuple[int, int]:
        return self.slots.pairs(state)

    def value(self, state: int, pair: int) -> float:
        total, (start, stop) = 0.0, self.slots.span(state, pair)
        for position in range(start, stop):
            number, amount = self.slots.entry(state, pair, position)
            total += amount * self.cells[number].average
        return total


@record
class LinearValues(NamedTuple):
    """If `tuned`, each weight moves at a pace of its own, and the result is their recent average.

    The pace is in proportion to 1 / scale², so a feature's unit does not matter (Ross, Mineiro and
    Langford, 2013), and falls with the feature's own use, so rare ones are still learned. The
    average weighs time t by t², and is brought up to date only when a weight is about to change.
    """

    slots: Slots
    cells: np.ndarray
    gauge: np.ndarray
    foresight: float
    """1 / (1 - discount)."""
    tuned: bool
    patience: float
    steady: np.ndarray
    """Once set, the averages pick the best pair, so that no maximum is taken over noise."""
    part: int = 0

    def pairs(self, state: int) -> tuple[int, int]:
        return self.slots.pairs(state)

    def place(self, state: int) -> int:
        return self.slots.heads[np.uint64(state)].place

    def key(self, state: int, pair: int) -> int:
        return pair

    def value(self, state: int, pair: int) -> float:
        start, stop = self.slots.span(state, pair)
        settled, traced = 0.0, 0.0
        for position in range(start, stop):
            number, amount = self.slots.entry(state, pair, position)
            settled += amount * self.cells[number].weight
            traced += amount * self.cells[number].eligibility
        return settled + self.gauge[0].owed * traced

    def best(self, state: int) -> float:
        if self.steady[0] and self.pairs(state)[1]:
            return self.value(state, self.best_on_average(state))
        return self.highest(state)

    def highest(self, state: int) -> float:
        return scan_for_highest(self, state)

    def greedy(self, state: int, rng: Random) -> int:
        if self.steady[0]:
            averages: Any = AveragedWeights(self.slots, self.cells)
            return scan_for_best(averages, state, rng)
        return scan_for_best(self, state, rng)

    def best_on_average(self, state: int) -> int:
        averages, chosen = AveragedWeights(self.slots, self.cells), 0
        for pair in range(1, self.pairs(state)[1]):
            if averages.value(state, pair) > averages.value(state, chosen):
                chosen = pair
        return chosen

    def visits(self, state: int, pair: int) -> int:
        """Those of the pair's least used weight, so one feature for each pair counts as a table."""
        start, stop = self.slots.span(state, pair)
        least = max(1, int(self.gauge[0].updates))
        for position in range(start, stop):
            least = min(least, self.cells[self.slots.entry(state, pair, position)[0]].visits)
        return least

    def count_visit(self, state: int, pair: int) -> None:
        gauge, (start, stop) = self.gauge[0], self.slots.span(state, pair)
        gauge.updates += 1.0
        norm, value, ripeness = 0.0, 0.0, gauge.updates**3
        haste = 1.0 / (self.patience * max(gauge.norm, 1.0))
        for position in range(start, stop):
            number, amount = self.slots.entry(state, pair, position)
            cell = self.cells[number]
            weight = cell.weight + gauge.owed * cell.eligibility
            value += amount * weight
            cell.visits += 1
            if self.tuned:
                unit = 1.0 / (cell.scale * cell.scale)
                norm += amount * amount * unit
                cell.pace = unit / math.sqrt(1.0 + cell.evidence * haste)
                cell.evidence += amount * amount * unit
                cell.average += (1.0 - cell.averaged_to / ripeness) * (weight - cell.average)
                cell.averaged_to = ripeness
        gauge.norm = max(gauge.norm, norm)
        possible = gauge.initial + gauge.reward * min(self.foresight, gauge.updates)
        gauge.diverged |= not abs(value) <= RUNAWAY * possible

    def add(self, state: int, pair: int, amount: float) -> None:
        start, stop = self.slots.span(state, pair)
        for position in range(start, stop):
            number, feature = self.slots.entry(state, pair, position)
            self.cells[number].weight += amount * feature * self.cells[number].pace

    def measure(self, state: int) -> None:
        """Note the size of a new state's features, and of its values under the initial weights.

        Where a feature is larger than ever before, what was learned of it shrinks to match.
        """
        first, last = self.pairs(state)
        for pair in range(first, last):
            initial, (start, stop) = 0.0, self.slots.span(state, pair)
            for position in range(start, stop):
                number, amount = self.slots.entry(state, pair, position)
                cell = self.cells[number]
                initial += abs(amount * cell.initial)
                if self.tuned and abs(amount) > cell.scale:
                    shrink, cell.scale = cell.scale / abs(amount), abs(amount)
                    cell.weight = cell.initial + shrink * (cell.weight - cell.initial)
                    cell.average = cell.initial + shrink * (cell.average - cell.initial)
                    cell.eligibility *= shrink
                    cell.evidence *= shrink * shrink
            self.gauge[0].initial = max(self.gauge[0].initial, initial)

    def report(self) -> np.ndarray:
        """From Python, the weights as the user should see them, in a new array."""
        cells, gauge = self.cells, self.gauge[0]
        with np.errstate(all="ignore"):  # the caller checks for divergence
            weights = cells["weight"] + gauge["owed"] * cells["eligibility"]
            if not self.tuned:
                return weights
            earlier = cells["averaged_to"] / (gauge["updates"] + 1.0) ** 3
            return weights + earlier * (cells["average"] - weights)


def linear_values(
    slots: Slots,
    initial: np.ndarray,
    scales: np.ndarray | None,
    discount: float,
    tuned: bool,
    patience: float,
) -> LinearValues:
    """Without `scales`, they are found by `measure` as learning goes."""
    cells = np.zeros(len(initial), _CELL)
    cells["weight"] = cells["initial"] = cells["average"] = initial
    cells["pace"] = 1.0
    cells["scale"] = _LEAST_SCALE if scales is None else np.resize(scales, len(cells))
    foresight = math.inf if discount == 1 else 1 / (1 - discount)
    gauge, steady = np.zeros(1, _GAUGE), np.zeros(1, np.bool_)
    return LinearValues(slots, cells, gauge, foresight, tuned, patience, steady)


@record_like(Scheduled)
class Normalised(NamedTuple):
    """The default step size: the largest with which no update overshoots its target."""

    gauge: np.ndarray

    def rate(self, clock: Any, visits: int) -> float:
        return 1.0 / max(self.gauge[0].norm, 1.0)
