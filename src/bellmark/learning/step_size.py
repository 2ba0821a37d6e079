"""How far each update moves: by the user's schedule, or by a rule that needs no tuning."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, record, record_like, struct
from bellmark.learning.agent import Target
from bellmark.learning.schedules import Formula


@inline
def plain_error(target: Target, predicted: float) -> float:
    return target.reward + target.discount * target.next_value - predicted


@record
class Scheduled(NamedTuple):
    """The textbook update, with the step size that the user chose."""

    formula: Formula

    def rate(self, clock: Any, visits: int) -> float:
        return self.formula.at(clock, visits)

    def level(self) -> float:
        """What to add to a stored value to get the true one."""
        return 0.0

    def error(self, target: Target, predicted: float) -> float:
        return plain_error(target, predicted)

    def observe(self, target: Target, predicted: float) -> None:
        """Take note of a new target."""


_LEVEL = struct(value=np.float64, targets=np.int64, adjusting=np.bool_)
_LONG_EPISODE = 1000


@record
class SelfTuning(NamedTuple):
    """The default for tables: α = 4 / √(16 + visits), with an average to remove its noise.

    A rate that falls as 1 / √visits forgets stale targets at any discount, and averaging its
    results is as precise as any rate can be (Polyak and Juditsky, 1992).

    While nothing has ended, values are stored relative to a common level, which every error
    adjusts. A rise or fall that all values share then reaches even the pairs that are seldom
    tried, and adding a constant to every reward changes only the level.
    """

    common: np.ndarray
    """The level and, where steps take time, the mean of what their discounts take away."""

    def rate(self, clock: Any, visits: int) -> float:
        return 4.0 / math.sqrt(16.0 + visits)

    def level(self) -> float:
        return self.common[0]["value"]

    def error(self, target: Target, predicted: float) -> float:
        return plain_error(target, predicted) - (1.0 - target.discount) * self.level()

    def observe(self, target: Target, predicted: float) -> None:
        level = self.common[0]
        if level.adjusting:
            level.targets += 1
            level.adjusting = target.discount > 0.0
            if target.discount > 0.0:
                share = 10.0 / ((9.0 + level.targets) * self.mean_loss(1.0 - target.discount))
                level.value += share * self.error(target, predicted)
            elif level.targets < _LONG_EPISODE:
                level.value = 0.0  # it assumed that rewards go on for ever, and so is far off

    def mean_loss(self, loss: float) -> float:
        """One step's own would give a very short step all the weight."""
        if len(self.common) == 1:
            return loss
        mean = self.common[1]
        mean.targets += 1
        mean.value += (loss - mean.value) / mean.targets
        return mean.value if mean.targets > 10 and mean.value > 0.0 else np.inf


def self_tuning(levelled: bool, timed: bool = False) -> SelfTuning:
    return SelfTuning(np.array([(0.0, 0, levelled)] * (1 + timed), _LEVEL))


@record_like(Scheduled)
class Averaging(NamedTuple):
    """The default for whole returns: α = 1 / (1 + visits), which gives their plain mean.

    A return that was cut short leans on an estimate, and the plain mean would keep the error of
    early estimates for very long. So steps grow with the share of each target that is borrowed.
    """

    shares: np.ndarray
    """The number of targets, and the sum of the parts of them that were not borrowed."""

    def rate(self, clock: Any, visits: int) -> float:
        horizon = self.shares[0] / max(self.shares[1], self.shares[0] * 1e-4)
        return horizon / (horizon + visits)

    def observe(self, target: Target, predicted: float) -> None:
        self.shares[0] += 1.0
        self.shares[1] += 1.0 - target.discount
