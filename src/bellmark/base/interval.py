"""An estimate with its uncertainty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Interval:
    """An `estimate`, and its 95% interval from `low` to `high`.

    >>> 1.5 in bm.Interval(2.0, 1.0, 3.0)
    True
    """

    estimate: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, samples: np.ndarray) -> "Interval":
        """Student's interval for the mean of independent `samples`."""
        from scipy.special import stdtrit

        mean, count = float(np.mean(samples)), len(samples)
        if count < 2:
            return cls(mean, -np.inf, np.inf)
        half = float(stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(count))
        return cls(mean, mean - half, mean + half)

    @classmethod
    def of_outcomes(cls, samples: np.ndarray, random: bool = True) -> "Interval":
        """`of_mean`, allowing for rare outcomes, which samples show too seldom or not at all.

        Each end is as if the most extreme sample on its side had come once more. If the samples
        are all alike though their source is `random`, they say nothing of how others may differ.
        """
        mean, least, most = (float(each(samples)) for each in (np.mean, np.min, np.max))
        if most - least <= 1e-12 * abs(mean):
            return cls(mean, -np.inf, np.inf) if random else cls(mean, mean, mean)
        low, high = (cls.of_mean(np.append(samples, end)) for end in (least, most))
        return cls(mean, low.low, high.high)

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high - self.low == np.inf and -self.low == self.high:
            return f"{self.estimate:.5g} (95%: no bound)"
        return f"{self.estimate:.5g} (95%: {self.low:.5g} to {self.high:.5g})"
