"""An estimate with its uncertainty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval."""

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

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{self.estimate:.5g} (95%: {self.low:.5g} to {self.high:.5g})"
