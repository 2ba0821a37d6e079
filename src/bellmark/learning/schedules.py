"""Numbers that change as learning goes on: step sizes, ε and temperatures."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bellmark._jit import record
from bellmark.base.errors import ModelError, check_number

Per = Literal["step", "episode", "visit"]
"""What a schedule counts. Visits are the earlier ones: to the pair for a step size, and to the
state for ε or a temperature."""

_COUNTS = ("step", "episode", "visit")
_PER_STEP, _PER_EPISODE, PER_VISIT = range(3)
_CONSTANT, _LINEAR, _EXPONENTIAL, _POLYNOMIAL, _RESCALED, _BIAS_CORRECTED = range(6)


@record
class Formula(NamedTuple):
    """Any schedule, for kernels. One class for all means that changing it compiles nothing."""

    shape: int
    per: int
    start: float
    end: float
    pace: float

    def at(self, clock: Any, visits: int) -> float:
        if self.shape == _CONSTANT:
            return self.start
        if self.per == PER_VISIT:
            return self.after(visits)
        return self.after(clock.steps if self.per == _PER_STEP else clock.episodes)

    def after(self, count: int) -> float:
        if self.shape == _RESCALED:
            return self.start * self.pace / (self.pace + count)
        if self.shape == _LINEAR:
            return self.start + (self.end - self.start) * min(1.0, count / self.pace)
        if self.shape == _EXPONENTIAL:
            return max(self.end, self.start * self.pace ** float(count))
        if self.shape == _POLYNOMIAL and self.pace == 0.25:  # a default, so worth a quick path
            return max(self.end, self.start / math.sqrt(math.sqrt(1.0 + count)))
        if self.shape == _POLYNOMIAL:
            return max(self.end, self.start / (1.0 + count) ** self.pace)
        if self.shape == _BIAS_CORRECTED:
            return self.start / (1.0 - (1.0 - self.start) ** (1.0 + count))
        return self.start


class Schedule(ABC):
    """A number that depends on a count. Call it with one to see its value."""

    def __post_init__(self) -> None:
        self.formula()

    @abstractmethod
    def formula(self) -> Formula: ...

    def __call__(self, count: int) -> float:
        return self.formula().after(count)


@dataclass(frozen=True)
class Constant(Schedule):
    """Always `value`. A plain number does as well.

    >>> bm.Constant(0.1)(1000)
    0.1
    """

    value: float

    def formula(self) -> Formula:
        return _formula(_CONSTANT, "step", self.value)


@dataclass(frozen=True)
class Linear(Schedule):
    """From `start` to `end` in a straight line `over` so many counts, and then `end`.

    The count is `per` "step", "episode" or "visit".

    >>> bm.Linear(1.0, 0.0, over=100)(25)
    0.75
    """

    start: float
    end: float
    over: float
    per: Per = "step"

    def formula(self) -> Formula:
        return _formula(_LINEAR, self.per, self.start, self.end, check_number("over", self.over, 1))


@dataclass(frozen=True)
class Exponential(Schedule):
    """`start * decay**count`, but never below `end`.

    The count is `per` "step", "episode" or "visit".

    >>> bm.Exponential(1.0, 0.5, per="episode")(3)
    0.125
    """

    start: float
    decay: float
    end: float = 0.0
    per: Per = "step"

    def formula(self) -> Formula:
        decay = check_number("decay", self.decay, 0, 1)
        return _formula(_EXPONENTIAL, self.per, self.start, self.end, decay)


@dataclass(frozen=True)
class Polynomial(Schedule):
    """`start / (1 + count)**power`, but never below `end`.

    The count is `per` "step", "episode" or "visit".

    >>> bm.Polynomial(0.5)(15)
    0.25
    """

    power: float
    start: float = 1.0
    end: float = 0.0
    per: Per = "visit"

    def formula(self) -> Formula:
        power = check_number("power", self.power, 0)
        return _formula(_POLYNOMIAL, self.per, self.start, self.end, power)


@dataclass(frozen=True)
class RescaledLinear(Schedule):
    """`(horizon + 1) / (horizon + 1 + count)`. A horizon of 1 / (1 - discount) suits Q-learning.

    The count is `per` "step", "episode" or "visit".

    >>> bm.RescaledLinear(9)(10)
    0.5
    """

    horizon: float
    per: Per = "visit"

    def formula(self) -> Formula:
        return _formula(_RESCALED, self.per, 1, pace=1 + check_number("horizon", self.horizon, 0))


@dataclass(frozen=True)
class InverseVisits(Schedule):
    """`1 / (1 + visits)`. As a step size it gives the plain mean of the targets.

    >>> bm.InverseVisits()(3)
    0.25
    """

    def formula(self) -> Formula:
        return RescaledLinear(0).formula()


@dataclass(frozen=True)
class BiasCorrected(Schedule):
    """A step size that gives the mean of the targets, weighted by `(1 - alpha)**age`.

    >>> [round(bm.BiasCorrected(0.5)(visits), 2) for visits in (0, 1, 20)]
    [1.0, 0.67, 0.5]
    """

    alpha: float

    def formula(self) -> Formula:
        return _formula(_BIAS_CORRECTED, "visit", check_number("alpha", self.alpha, 1e-12, 1))


def _formula(shape: int, per: str, start: float, end: float = 0, pace: float = 0) -> Formula:
    if per not in _COUNTS:
        raise ModelError(f"A schedule counts per 'step', 'episode' or 'visit', not {per!r}.")
    start, end = (check_number("A schedule's value", value, 0) for value in (start, end))
    return Formula(shape, _COUNTS.index(per), start, end, float(pace))


def as_formula(name: str, given: float | Schedule, high: float = math.inf) -> Formula:
    """A number or schedule, checked to stay from 0 to `high`."""
    if not isinstance(given, Schedule):
        return Constant(check_number(name, given, 0, high)).formula()
    formula = given.formula()
    check_number(f"The largest {name}", max(formula.start, formula.end), 0, high)
    return formula
