"""The guards of `approximation` against huge penalties and free loops, for weights on features."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, record, record_like
from bellmark.environments.protocol import Step
from bellmark.learning.approximation.free_steps import (
    NEGLIGIBLE,
    REACH,
    UNDISCOUNTED,
    free_discount,
)
from bellmark.learning.approximation.penalty_cap import REVIEW, PenaltyCap
from bellmark.learning.linear.weights import LinearValues
from bellmark.learning.penalties import NoPenalties


@inline
def _is_free(step: Step, cap: PenaltyCap) -> bool:
    return abs(step.reward) <= NEGLIGIBLE * cap.state[0].gain and step.discount >= UNDISCOUNTED


@record_like(NoPenalties)
class Safeguards(NamedTuple):
    cap: PenaltyCap
    may_circle: bool
    steady: np.ndarray

    def counted(self, agent: Any, step: Step) -> Step:
        """`step` as the rule is to learn from it."""
        values, state, steps = agent.values, self.cap.state[0], agent.clock[0].steps
        here, pair, reward, to, discount, ended, cut, next_pair, duration = step
        explored = state.cap < math.inf and (
            pair != values.best_on_average(here) or values.value(here, pair) < values.highest(here)
        )
        self.cap.note(0, reward, explored, ended or cut)
        if steps % REVIEW == 0:
            self.cap.review(steps)
        if self.may_circle and _is_free(step, self.cap):
            slight = free_discount(steps, values.value(here, pair), state.prize)
            discount, self.steady[0] = min(discount, slight), True
        reward = max(reward, -state.cap)
        state.worst = max(state.worst, -reward)
        return Step(here, pair, reward, to, discount, ended, cut, next_pair, duration)

    def exist(self) -> bool:
        return self.cap.state[0].cap < math.inf or self.steady[0]

    def forbids(self, shortfall: float) -> bool:
        """A slip here costs far more than its share of steps, so Sarsa counts none."""
        return self.exist() and shortfall > 0.0

    def is_forbidden(self, values: LinearValues, step: Step) -> bool:
        """Whether earlier steps are kept from this one: it explores, or is found to be a ruin."""
        if not self.exist():
            return False
        here, pair = step.state, step.pair
        share = step.reward / (values.visits(here, pair) + 1)
        return share < -self.cap.state[0].ordinary or values.value(here, pair) < values.best(here)


@record
class Undiscounting(NamedTuple):
    """Learns the `extra` that makes `values` those of the greedy policy, with no discount on free
    steps. It begins at the first of those.
    """

    values: LinearValues
    extra: LinearValues
    cap: PenaltyCap

    def remember(self, step: Step) -> bool:
        values, extra, best, more = self.values, self.extra, 0.0, 0.0
        if not values.steady[0]:
            return True
        if values.pairs(step.next_state)[1]:
            pair = values.best_on_average(step.next_state)
            best, more = values.value(step.next_state, pair), extra.value(step.next_state, pair)
        if _is_free(step, self.cap):
            more = min(max(more, -REACH * abs(best)), REACH * abs(best))
        target = max(step.reward, -self.cap.state[0].cap) + step.discount * (best + more)
        state, pair = step.state, step.pair
        extra.measure(state)
        extra.count_visit(state, pair)
        error = target - values.value(state, pair) - extra.value(state, pair)
        extra.add(state, pair, error / max(extra.gauge[0].norm, 1.0))
        return True
