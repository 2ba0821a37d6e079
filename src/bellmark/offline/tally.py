"""A log, counted."""

import logging
from functools import cached_property

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.labels import Labels
from bellmark.model.log import Log, number_keys

UNKNOWN = -1

_ACCIDENT = 0.01
"""The chance allowed that some place where the record always stops is not really an end."""


class Tally:
    """The distinct *outcomes* that followed each pair in a log, in order of pair."""

    def __init__(self, log: Log) -> None:
        if not isinstance(log, Log):
            raise ModelError(f"This needs a log, not {type(log).__name__}. Make one with from_log.")
        log.check_endings()
        self.log, self.choices = log, log.choices
        width = len(log.states) + 1
        keys, self.outcome = number_keys(
            (log.pair.astype(np.int64) * width + log.next_state + 1) * 2 + _endings(log)
        )
        self.pair, shifted = np.divmod(keys >> 1, width)
        self.next_state = (shifted - 1).astype(np.int32)
        self.terminated = (keys & 1).astype(np.bool_)
        self.count = np.bincount(self.outcome).astype(np.float64)
        self.reward = np.bincount(self.outcome, log.reward) / self.count
        self.visits = self.per_pair(self.count)

    def per_pair(self, per_outcome: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair, per_outcome, self.choices.pair_count)

    @cached_property
    def unfollowed(self) -> np.ndarray:
        """The outcomes that did not end, and after which the log shows no action."""
        idle = np.append(self.choices.counts == 0, True)
        return ~self.terminated & idle[self.next_state]

    @cached_property
    def final(self) -> np.ndarray:
        """In a log that marks no endings, the outcomes that can only be endings.

        They are where the record stops too often, and never goes on, for it to be an accident.
        """
        log, unknown = self.log, self.next_state == UNKNOWN
        if log.terminated.any() or not self.unfollowed.any():
            return np.zeros(len(self.pair), np.bool_)
        stop_rate = log.truncated.mean()
        arrivals = np.bincount(self.next_state + 1, self.count)[self.next_state + 1]
        # Even among unconnected steps, a live state is acted in about as often as it is reached.
        accident = np.where(unknown, stop_rate**self.count, min(stop_rate, 0.37) ** arrivals)
        always = ~unknown | (self.count == self.visits[self.pair])
        return self.unfollowed & always & (accident * len(log.states) < _ACCIDENT)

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

    def say_ended(self, outcomes: np.ndarray) -> None:
        """Tell the user that `outcomes`, which the log does not mark as endings, are taken so."""
        if outcomes.any() and not self.log.objective.one_step:
            reached, left = self.next_state[outcomes], self.choices.pair_state[self.pair[outcomes]]
            places = self.log.states.take(np.unique(np.where(reached == UNKNOWN, left, reached)))
            logging.getLogger("bellmark").warning(
                f"The log stops at the states {Labels(places)} and never shows what follows, so "
                "nothing more is counted from there."
            )


def _endings(log: Log) -> np.ndarray:
    """Which rows end because of their state and action, and not because the horizon is up."""
    horizon = log.objective.horizon
    if horizon is None or horizon > len(log):
        return log.terminated
    closing = log.first_row[:-1][np.diff(log.first_row) >= horizon] + horizon - 1
    if not log.terminated[closing].all():
        return log.terminated
    reached = log.next_state[closing]
    ended = log.terminated.copy()
    ended[closing] = (reached != UNKNOWN) & (log.choices.counts[reached] == 0)
    return ended


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where `bottom` is."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)
