"""Temporal-difference prediction (Sutton, 1988)."""

from dataclasses import dataclass

from bellmark.learning.learners.q_learning import BestNext
from bellmark.learning.loop_learner import TemporalDifference
from bellmark.learning.space import Space


@dataclass(frozen=True, kw_only=True)
class TD(TemporalDifference):
    """Learns the state values of a policy or a log: the target is r + γ V(s′)."""

    def outlook(self, space: Space) -> BestNext:
        # A state has one value here, so it is the best, and every action counts as greedy.
        return BestNext()
