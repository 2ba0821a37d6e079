"""How far each update moves: by the user's schedule, or by a rule that needs no tuning."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.learning.agent import Target, Values
from bellmark.learning.schedules import Formula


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
        return target.reward + target.discount * target.next_value - predicted

    def observe(self, target: Target, predicted: float) -> float:
        """Take note of a new target, and give its error."""
        return self.error(target, predicted)

    def smooth(self, values: Values, state: int, pair: int, visits: int) -> None:
        """Take note that a value has moved."""

    def report(self, cells: np.ndarray) -> np.ndarray:
        """From Python, a table's values as the user should see them, in a new array."""
        return cells["value"].copy()


_TUNING = struct(
    targets=np.float64,
    forgotten=np.float64,  # the sum of 1 - discount over the targets
    horizon=np.float64,
    level=np.float64,
    continuing=np.bool_,
)


@record
class SelfTuning(NamedTuple):
    """The default for tables."""

    tuning: np.ndarray
    averages: np.ndarray
    knobs: tuple[float, ...]

    def rate(self, clock: Any, visits: int) -> float:
        horizon = self.tuning[0].horizon
        return horizon / (horizon + visits)

    def level(self) -> float:
        return self.tuning[0].level

    def error(self, target: Target, predicted: float) -> float:
        reward = target.reward - (1.0 - target.discount) * self.level()
        return reward + target.discount * target.next_value - predicted

    def observe(self, target: Target, predicted: float) -> float:
        tuning = self.tuning[0]
        tuning.targets += 1.0
        tuning.forgotten += 1.0 - target.discount
        tuning.horizon = max(1.0, self.knobs[0] * tuning.targets / max(tuning.forgotten, 1.0))
        if tuning.continuing and target.discount == 0.0:
            tuning.continuing = False
            if tuning.forgotten < 10.0:
                tuning.level = 0.0
        if tuning.continuing:
            share = 10.0 / (9.0 + tuning.targets)
            tuning.level += share * self.error(target, predicted) / (1.0 - target.discount)
        return self.error(target, predicted)

    def smooth(self, values: Values, state: int, pair: int, visits: int) -> None:
        key = values.key(state, pair)
        share = self.knobs[1] / (self.knobs[1] - 1.0 + visits)
        self.averages[key] += share * (values.value(state, pair) - self.averages[key])

    def report(self, cells: np.ndarray) -> np.ndarray:
        return (
            np.where(cells["visits"] > 0, self.averages, cells["value"]) + self.tuning[0]["level"]
        )


KNOBS = [1.0, 3.0]


def self_tuning(size: int, continuing: bool) -> SelfTuning:
    tuning = np.zeros(1, _TUNING)
    tuning["continuing"] = continuing
    return SelfTuning(tuning, np.zeros(size), tuple(KNOBS))
