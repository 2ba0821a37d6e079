"""One colour scheme for terminals, pages and plots, safe for colour-blind readers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

RAMP = np.array([(200, 90, 10), (245, 175, 100), (246, 244, 238), (130, 185, 225), (20, 95, 170)])
"""From the worst value, in orange, to the best, in blue."""
INFINITE = np.array([(100, 20, 10), (5, 35, 85)])
"""Beyond each end of the ramp."""
WALL = (72, 76, 84)
UNKNOWN = (200, 200, 200)
INK = "#14181f"
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#f0e442")
"""Okabe and Ito's palette, for things that have no order."""


@dataclass(frozen=True)
class Scale:
    """Colours the values from `low` to `high`. If both signs count, 0 is the pale middle."""

    low: float
    high: float
    minimize: bool = False

    @classmethod
    def over(cls, arrays: Iterable[np.ndarray], minimize: bool) -> "Scale":
        values = np.concatenate([each[np.isfinite(each)] for each in arrays])
        if not len(values):
            return cls(0.0, 0.0, minimize)
        return cls(float(values.min()), float(values.max()), minimize)

    @property
    def key(self) -> str:
        """What the colours mean, for a map too large to carry its numbers."""
        worst, best = (self.high, self.low) if self.minimize else (self.low, self.high)
        return f"orange {worst:.4g} to blue {best:.4g}"

    def rgb(self, values: np.ndarray) -> np.ndarray:
        """Bytes of red, green and blue along a new last axis."""
        place = np.where(np.isnan(values), 0.0, values)
        if min(-self.low, self.high) > (self.high - self.low) / 20:
            place = np.interp(place, [self.low, 0, self.high], [-1, 0, 1])
        elif self.low < self.high:
            place = np.interp(place, [self.low, self.high], [-1, 1])
        else:
            place = np.zeros_like(place)
        stops = np.linspace(-1, 1, len(RAMP))
        ramp = RAMP[::-1] if self.minimize else RAMP
        colours = np.stack([np.interp(place, stops, part) for part in ramp.T], axis=-1)
        colours[values == -np.inf], colours[values == np.inf] = INFINITE[:: 1 - 2 * self.minimize]
        colours[np.isnan(values)] = UNKNOWN
        return colours.astype(np.uint8)


def css(rgb: Iterable[int]) -> str:
    return "#" + bytes(map(int, rgb)).hex()


def ink_on(rgb: np.ndarray) -> str:
    """The colour of text that can be read on `rgb`."""
    return INK if np.dot(rgb, (0.3, 0.59, 0.11)) > 125 else "#ffffff"
