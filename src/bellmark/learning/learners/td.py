"""Temporal-difference prediction (Sutton, 1988)."""

from dataclasses import dataclass

from bellmark.learning.learners.q_learning import BestNext
from bellmark.learning.loop_learner import TemporalDifference
from bellmark.learning.space import Space


@dataclass(frozen=True, kw_only=True)
class TD(TemporalDifference):
    """Learns the state values of a policy or a log: the target is r + γ V(s′).

    `alpha` is the step size, which tunes itself by default, and `initial` the first values. `n` or
    `lam` looks further ahead, and `features` learns weights in place of a table.

    >>> episodes = [[("A", "go", "B", 1), ("B", "go", "end", 3)]] * 2
    >>> bm.learn(bm.from_log(episodes, discount=1), bm.TD(alpha=0.5)).value("A")
    1.5
    """

    def outlook(self, space: Space) -> BestNext:
        # A state has one value here, so it is the best, and every action counts as greedy.
        return BestNext()
