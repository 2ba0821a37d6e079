"""Penalties so large that they only forbid, which must not swamp what is learned of the rest."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.environments.model import FORBIDDING

_SIZES = struct(
    least=np.float64,  # the range in size of ordinary rewards, other than 0
    most=np.float64,
    penalty=np.float64,  # the smallest that is not ordinary
    threshold=np.float64,  # between the two, or infinite while there are no penalties
    gained=np.bool_,
    misled=np.bool_,  # the first rewards were taken for ordinary, and were penalties
)


@record
class Heedless(NamedTuple):
    """For the textbook's rules, which treat all rewards alike."""

    def note(self, reward: float) -> None:
        pass

    def is_huge(self, amount: float) -> bool:
        return False

    def forbid(self, values: Any, state: int, pair: int, value: float) -> bool:
        return False


@record
class Penalties(NamedTuple):
    sizes: np.ndarray
    foresight: float

    def note(self, reward: float) -> None:
        sizes, size = self.sizes[0], abs(reward)
        if (size == 0.0) | ((sizes.least <= size) & (size <= sizes.most)):
            return
        if sizes.most and reward < -FORBIDDING * sizes.most:
            sizes.penalty = min(sizes.penalty, size)
        elif sizes.most and size * FORBIDDING < sizes.least and not sizes.gained:
            sizes.penalty, sizes.least, sizes.most, sizes.misled = sizes.least, size, size, True
        else:
            sizes.least, sizes.most = min(sizes.least, size), max(sizes.most, size)
        sizes.gained |= reward > 0.0
        apart = sizes.penalty > FORBIDDING * sizes.most
        sizes.threshold = sizes.penalty**0.75 * sizes.most**0.25 if apart else np.inf

    def is_huge(self, amount: float) -> bool:
        return abs(amount) > self.sizes[0].threshold

    def forbid(self, values: Any, state: int, pair: int, value: float) -> bool:
        """Whether `pair`, which is worth `value`, is ruinous where another is not.

        One loss among many visits may be a risk worth taking, so it is shared out over them.
        """
        sizes = self.sizes[0]
        if sizes.threshold == np.inf:
            return False
        first, last = values.pairs(state)
        ruin = value + sizes.threshold * max(values.visits(state, pair), 1)
        sound = max(ruin, -sizes.threshold - sizes.most * self.foresight)
        for other in range(first, last):
            if other != pair and values.value(state, other) > sound:
                return True
        return False


def new_penalties(discount: float) -> Penalties:
    sizes = np.array([(np.inf, 0.0, np.inf, np.inf, False, False)], _SIZES)
    return Penalties(sizes, 1 / (1 - discount) if discount < 1 else 1.0)
