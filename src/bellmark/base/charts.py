"""The numbers behind a result's pictures. All text in them is plain, and may be a user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Line(NamedTuple):
    """NaN is no reading. `low` and `high` are the edges of a band."""

    name: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


@dataclass(frozen=True)
class Lines:
    """One quantity against another, such as a learning curve."""

    title: str
    x_name: str
    y_name: str
    lines: Sequence[Line]
    measure: str | None = None
    """What to ask another result for, to get lines that can be compared with these."""
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Comparison:
    """A number for each of a few named things, with its interval if it has one."""

    title: str
    measure: str
    names: Sequence[str]
    values: Sequence[float]
    intervals: Sequence[tuple[float, float]] | None = None
    baseline: float | None = None
    """A value to judge them against, such as a gain of 0."""


@dataclass(frozen=True)
class Ranges:
    """For each of some states, the action that it takes from each of `edges` to the next."""

    title: str
    edges: Sequence[float]
    actions: dict[Any, list[Any]]
