"""Steps that pay nothing, where there is next to no discount.

Any value fits the Bellman equation on a loop of them, so errors pile up there, and circling looks
as good as going to the goal. The policy is therefore learned with a slight discount on such steps,
which vanishes as learning goes on (Blackwell, 1962). A second set of weights learns what that
policy earns without it, and those are the values that are reported.
"""

import math

from bellmark._jit import inline
from bellmark.model.objective import Objective

NEGLIGIBLE = 1e-3
"""A step is free if its reward is no more than this share of the largest gain, in size."""
UNDISCOUNTED = 0.999
"""And if its own discount, which goes by its duration, is at least this."""
REACH = 3.0
"""On a loop nothing else holds the second values, so they stay within this many times the size of
the first."""
_PRIZES = 4.0


def may_circle(objective: Objective) -> bool:
    return objective.step_discount >= UNDISCOUNTED and not objective.horizon


@inline
def free_discount(steps: float, value: float, prize: float) -> float:
    """It keeps pace with the errors of the values, so that they cannot hide a wasted step.

    It takes its share of no more than a few of the usual `prize`. A share of a whole `value` that
    sums hundreds of rewards would outweigh them, and the policy would only shun or seek free steps.
    """
    most = _PRIZES * prize
    share = most / abs(value) if abs(value) > most else 1.0
    return 1.0 - share * min(0.015, 3.0 / math.sqrt(steps + 1.0))
