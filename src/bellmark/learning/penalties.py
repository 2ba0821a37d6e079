"""Penalties so large that they only forbid, which must not swamp what is learned of the rest."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.environments.model import FORBIDDING
from bellmark.environments.protocol import Step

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

    def note(self, step: Step) -> None:
        pass

    def is_huge(self, amount: float) -> bool:
        return False

    def ruins(self, values: Any, step: Step) -> bool:
        return False

    def forbid(self, values: Any, state: int, pair: int, value: float) -> bool:
        return False


@record
class Penalties(NamedTuple):
    sizes: np.ndarray
    foresight: float
    tries: np.ndarray
    """For each pair, where the learner's own visits do not count them all. Otherwise empty."""

    def tried(self, values: Any, state: int, pair: int) -> int:
        return max(1, self.tries[pair] if len(self.tries) else values.visits(state, pair))

    def note(self, step: Step) -> None:
        sizes, reward, size = self.sizes[0], step.reward, abs(step.reward)
        if len(self.tries):
            self.tries[step.pair] += 1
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

    def ruins(self, values: Any, step: Step) -> bool:
        """Whether the step's penalty is huge even if shared out over all the pair's visits."""
        huge = self.is_huge(step.reward)
        return huge and self.is_huge(step.reward / self.tried(values, step.state, step.pair))

    def forbid(self, values: Any, state: int, pair: int, value: float) -> bool:
        """Whether `pair`, which is worth `value`, is ruinous where another is not.

        One loss among many visits may be a risk worth taking, so it is shared out over them.
        """
        sizes = self.sizes[0]
        if sizes.threshold == np.inf:
            return False
        first, last = values.pairs(state)
        ruin = value + sizes.threshold * self.tried(values, state, pair)
        sound = max(ruin, -sizes.threshold - sizes.most * self.foresight)
        for other in range(first, last):
            if other != pair and values.value(state, other) > sound:
                return True
        return False


def new_penalties(discount: float, pairs: int = 0) -> Penalties:
    sizes = np.array([(np.inf, 0.0, np.inf, np.inf, False, False)], _SIZES)
    return Penalties(sizes, 1 / (1 - discount) if discount < 1 else 1.0, np.zeros(pairs, np.int64))
