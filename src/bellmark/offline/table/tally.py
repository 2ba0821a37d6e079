"""Steps, counted."""

from functools import cached_property

import numpy as np

from bellmark.model.choices import Choices
from bellmark.offline.logged.steps import LoggedSteps, ratio
from bellmark.states.labels import Labels


class Tally:
    """The distinct *outcomes* that followed each pair in some steps, in order of pair.

    Where propensities are logged and differ within a pair, the rows are weighted so as to be like
    all the rows of their state, whatever it was that made the action likelier in some.
    """

    def __init__(self, steps: LoggedSteps) -> None:
        self.steps, self.outcome, each = steps, steps.outcome, steps.distinct
        new = np.append(True, (np.diff(each.state) != 0) | (np.diff(each.action) != 0))
        self.pair, self.next_state = np.cumsum(new) - 1, each.next_state
        self.terminated = each.terminated
        labels = Labels(range(steps.states)), Labels(range(steps.actions))
        self.choices = Choices.of(*labels, each.state[new], each.action[new])

        self.count: np.ndarray = np.bincount(self.outcome).astype(np.float64)
        self.visits = self.effective_visits = self.per_pair(self.count)
        self.weight: np.ndarray | None = None
        if steps.propensity is not None:
            pair, inverse = self.pair[self.outcome], 1 / steps.propensity
            self.weight = inverse * (self.visits / np.bincount(pair, inverse))[pair]
            self.count = np.bincount(self.outcome, self.weight)
            self.effective_visits = np.round(self.visits**2 / np.bincount(pair, self.weight**2), 6)
        self.reward = self.mean(steps.reward)
        self.discount = self.mean(steps.discount) if steps.is_timed else each.discount

    def mean(self, per_row: np.ndarray) -> np.ndarray:
        """For each outcome."""
        return (
            np.bincount(self.outcome, per_row if self.weight is None else self.weight * per_row)
            / self.count
        )

    def scatter(self, per_row: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Its variance about each outcome's mean."""
        return self.mean((per_row - means[self.outcome]) ** 2)

    def per_pair(self, per_outcome: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair, per_outcome, self.choices.pair_count)

    @cached_property
    def unfollowed(self) -> np.ndarray:
        """The outcomes that did not end, and after which the log shows no action."""
        idle = np.append(self.choices.counts == 0, True)
        return ~self.terminated & idle[self.next_state]

    def fill_in(self, lost: np.ndarray) -> np.ndarray:
        """`count`, with the rows of the `lost` outcomes shared among those that went on.

        Those rows are known not to have ended. Dropping them would make endings seem too likely.
        A pair that never went on to a known state keeps its lost rows as they are.
        """
        if not lost.any():
            return self.count
        going = ~lost & ~self.terminated
        known, unknown = self.per_pair(self.count * going), self.per_pair(self.count * lost)
        shared = lost & (known > 0)[self.pair]
        return self.count * np.where(going, 1 + ratio(unknown, known)[self.pair], ~shared)
