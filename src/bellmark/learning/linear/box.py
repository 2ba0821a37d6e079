"""What the built-in features share: the state's numbers, each scaled to run from 0 to 1."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark._jit import record
from bellmark.base.errors import ModelError, check_number
from bellmark.environments.protocol import Adapter
from bellmark.learning.approximation.numbers import numbers_in
from bellmark.learning.linear.feature_set import FeatureSet, active_features
from bellmark.learning.linear.slots import Slots

_TRIAL_STEPS, _UNBOUNDED = 3_000, 1e30
Bound = float | Sequence[float] | np.ndarray | None


@record
class Box(NamedTuple):
    low: np.ndarray
    stretch: np.ndarray
    point: np.ndarray

    def place(self, slots: Slots, slot: int) -> None:
        """Set `point` to the slot's state, in the unit box."""
        for axis in range(len(self.point)):
            position = (slots.vectors[slot, axis] - self.low[axis]) * self.stretch[axis]
            self.point[axis] = min(max(position, 0.0), 1.0)


@dataclass(frozen=True)
class Basis(FeatureSet):
    """`low` and `high` bound each number of the state, and a state beyond them counts as on the
    edge. By default they are the problem's own, or else follow the states that are met.
    """

    low: Bound = field(default=None, kw_only=True)
    high: Bound = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            if (bound := getattr(self, name)) is not None:
                numbers = tuple(check_number(name, each) for each in np.ravel(bound).tolist())
                object.__setattr__(self, name, numbers if np.ndim(bound) else numbers[0])

    def fitted(self, adapter: Adapter) -> Self:
        space, stated = adapter.space(), _stated_bounds(adapter)
        if not (count := stated.shape[1]):
            numbers_in(adapter.sample(1), space)  # to say what is wrong
        if adapter.choices is not None:  # states that are never acted in do not count
            stated[:] = [[-math.inf], [math.inf]]
        low, high = (
            _for_each_axis(fallback if given is None else given, count)
            for given, fallback in zip((self.low, self.high), stated, strict=True)
        )
        if max(-low.min(), high.max()) > _UNBOUNDED:
            seen = numbers_in(adapter.sample(_TRIAL_STEPS), space)
            least, most = seen.min(axis=0), seen.max(axis=0)
            # A good policy often goes farther than a random one.
            margin = 0.0 if adapter.choices else (most - least) / 4
            low = np.where(low < -_UNBOUNDED, np.minimum(least - margin, high), low)
            high = np.where(high > _UNBOUNDED, np.maximum(most + margin, low), high)
        return dataclasses.replace(self, low=low, high=high)

    def guesses(self, adapter: Adapter) -> np.ndarray:
        """Which bounds `fitted` takes from random play: a row for `low`, and one for `high`."""
        left_open = np.array([[self.low is None], [self.high is None]]) & (not adapter.choices)
        return left_open & (np.abs(_stated_bounds(adapter)) > _UNBOUNDED)

    @cached_property
    def dimensions(self) -> int:
        return max(np.size(self.low), np.size(self.high))  # type: ignore[arg-type]

    def box(self) -> Box:
        low, high = (_for_each_axis(bound, self.dimensions) for bound in (self.low, self.high))
        if (low > high).any():
            raise ModelError(f"low is {self.low}, which is above high, {self.high}. Swap them.")
        stretch = np.divide(1.0, high - low, out=np.zeros(len(low)), where=high > low)
        return Box(low, stretch, np.zeros(len(low)))

    def __call__(self, state: Any) -> dict[str, float]:
        """The features of `state` that are not 0, by name."""
        if self.low is None or self.high is None:
            raise ModelError("Give low and high, or use the fitted run.estimates.features.")
        count = numbers_in((state,), None).shape[1]
        low, high = (_for_each_axis(bound, count) for bound in (self.low, self.high))
        return active_features(dataclasses.replace(self, low=low, high=high), state)


def _stated_bounds(adapter: Adapter) -> np.ndarray:
    space = adapter.space()
    return np.array([space.low, space.high])[:, space.are_numbers]


def _for_each_axis(bound: Any, count: int) -> np.ndarray:
    if np.ndim(bound) and len(bound) != count:
        raise ModelError(f"A state has {count} numbers, so low and high need {count}: not {bound}.")
    return np.full(count, bound, np.float64)
