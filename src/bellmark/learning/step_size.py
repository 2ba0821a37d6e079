"""How far each update moves: by the user's schedule, or by a rule that needs no tuning."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, record, record_like, struct
from bellmark.learning.agent import Target
from bellmark.learning.schedules import Formula
from bellmark.model.objective import Objective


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

    def observe(self, target: Target, predicted: float) -> float:
        """Take note of a new target, and give its error."""
        return self.error(target, predicted)


_TUNING = struct(
    horizon=np.float64, level=np.float64, targets=np.int64, endings=np.int64, settle=np.int64
)
_LEVELLING_TARGETS = 100_000
_USUAL_HORIZON = 100.0


@record
class SelfTuning(NamedTuple):
    """The default for tables: α = H / (H + visits), with H twice as far as the problem looks ahead.

    Such steps are large, so that news travels far; a `SteadyTable` removes their noise. While
    nothing has ended, values are stored relative to a common `level`, which early errors adjust
    quickly. Adding a constant to every reward then changes only the level.
    """

    tuning: np.ndarray
    undiscounted: bool

    def rate(self, clock: Any, visits: int) -> float:
        return self.tuning[0].horizon / (self.tuning[0].horizon + visits)

    def level(self) -> float:
        return self.tuning[0]["level"]

    def error(self, target: Target, predicted: float) -> float:
        return plain_error(target, predicted) - (1.0 - target.discount) * self.level()

    def observe(self, target: Target, predicted: float) -> float:
        tuning = self.tuning[0]
        tuning.targets += 1
        if tuning.targets <= tuning.settle:
            self.adjust_level(target, predicted)
        if self.undiscounted and target.discount == 0.0:
            tuning.endings += 1
            tuning.horizon = 2.0 * max(_USUAL_HORIZON, tuning.targets / tuning.endings)
        return self.error(target, predicted)

    def adjust_level(self, target: Target, predicted: float) -> None:
        tuning = self.tuning[0]
        if target.discount > 0.0:
            share = 10.0 / (9.0 + tuning.targets)
            tuning.level += share * self.error(target, predicted) / (1.0 - target.discount)
        else:
            # Episodes do end. If they are short, a level that assumed otherwise is far off.
            tuning.settle = 0
            tuning.level *= tuning.targets > 5.0 * tuning.horizon


def self_tuning(objective: Objective, levelled: bool) -> SelfTuning:
    """`levelled` is False where episodes are known to end, or the user chose the first values."""
    discounted = objective.discount < 1
    foresight = 1 / (1 - objective.discount) if discounted else _USUAL_HORIZON
    tuning = np.zeros(1, _TUNING)
    tuning["horizon"] = 2 * min(foresight, objective.horizon or np.inf)
    tuning["settle"] = _LEVELLING_TARGETS * (levelled and discounted and not objective.horizon)
    return SelfTuning(tuning, not discounted and not objective.horizon)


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

    def observe(self, target: Target, predicted: float) -> float:
        self.shares[0] += 1.0
        self.shares[1] += 1.0 - target.discount
        return plain_error(target, predicted)
