"""Penalties so large that they only forbid, which must not swamp what is learned of the rest.

Such a reward counts in full for the pair that pays it, and that pair is still explored. It is only
kept from what other pairs share. So taking a real cost for a penalty can slow learning, but does
not change its limit: the best policy's values.
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, record_like, struct
from bellmark.environments.model import FORBIDDING
from bellmark.environments.protocol import Step

_SIZES = struct(
    least=np.float64,  # the range in size of ordinary rewards, other than 0
    most=np.float64,
    penalty=np.float64,  # the smallest that is not ordinary
    threshold=np.float64,  # infinite while there are no penalties
    gained=np.bool_,
    misled=np.bool_,  # the first rewards were taken for ordinary, and were penalties
)


@record
class NoPenalties(NamedTuple):
    """For the textbook's rules, which treat all rewards alike."""

    def note(self, step: Step) -> None:
        pass

    def counted(self, agent: Any, step: Step) -> Step:
        """`step` as the rule is to learn from it."""
        return step

    def exist(self) -> bool:
        return False

    def is_huge(self, amount: float) -> bool:
        return False

    def swamps(self, values: Any, state: int, pair: int, target: Any) -> bool:
        return False

    def forbids(self, shortfall: float) -> bool:
        return False

    def is_forbidden(self, values: Any, step: Step) -> bool:
        return False


@record_like(NoPenalties)
class Penalties(NamedTuple):
    sizes: np.ndarray
    avoided: bool
    """Whether the policy being valued is the best one, and so avoids what it can."""

    def note(self, step: Step) -> None:
        sizes, reward, size = self.sizes[0], step.reward, abs(step.reward)
        if (size == 0.0) | ((sizes.least <= size) & (size <= sizes.most)):
            return
        if sizes.most and reward < -FORBIDDING * sizes.most:
            sizes.penalty = min(sizes.penalty, size)
        elif sizes.most and size * FORBIDDING < sizes.least and not sizes.gained:
            sizes.penalty, sizes.least, sizes.most, sizes.misled = sizes.least, size, size, True
        else:
            sizes.least, sizes.most = min(sizes.least, size), max(sizes.most, size)
        sizes.gained |= reward > 0.0
        limit = FORBIDDING * sizes.most
        sizes.threshold = limit if limit < sizes.penalty < np.inf else np.inf

    def exist(self) -> bool:
        return self.sizes[0].threshold < np.inf

    def is_huge(self, amount: float) -> bool:
        return abs(amount) > self.sizes[0].threshold

    def swamps(self, values: Any, state: int, pair: int, target: Any) -> bool:
        """Whether an update must be kept from the level that all values share."""
        room = self.sizes[0].threshold - abs(target.next_value) - abs(values.value(state, pair))
        return abs(target.reward) > room * values.visits(state, pair)

    def forbids(self, shortfall: float) -> bool:
        """Whether the policy being valued never takes an action that falls so short of the best."""
        return self.avoided and self.is_huge(shortfall)

    def is_forbidden(self, values: Any, step: Step) -> bool:
        """Whether the step's action is forbidden, or is about to be for this very step."""
        if not self.exist():
            return False
        value, visits = values.value(step.state, step.pair), values.visits(step.state, step.pair)
        error = step.reward + step.discount * values.best(step.next_state) - value
        # One loss among many visits may be a risk worth taking, so it is shared out over them.
        found_out = self.forbids(error / (visits + 1)) and not self.is_huge(value)
        return found_out or self.forbids(values.best(step.state) - value)


def new_penalties(avoided: bool) -> Penalties:
    return Penalties(np.array([(np.inf, 0.0, np.inf, np.inf, False, False)], _SIZES), avoided)
