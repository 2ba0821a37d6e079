"""What a method hands back, in the solvers' own terms."""

from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    """Both the optimal values and those of `pairs` are within `bound` of `values`."""

    values: np.ndarray
    pairs: np.ndarray
    bound: float
    work: str = ""
    """What was done, in words."""
    at_limit: bool = False
    """Whether only rounding keeps the bound from being smaller."""
    gains: np.ndarray | None = None
    """Under the average objective the bound is on these, and `values` is the bias."""
