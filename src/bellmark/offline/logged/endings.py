"""Which of a log's rows end an episode because of what happened in them."""

import logging

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.log import Log
from bellmark.states.labels import Labels

_ACCIDENT = 0.01
"""The chance allowed that some place where the record always stops is not really an end."""


def find_endings(log: Log) -> np.ndarray:
    """The marked endings, less those of the horizon, and with those that the log's rows prove."""
    if log.objective.one_step:
        return log.terminated
    raw = log.unbinned
    acted_in = np.bincount(raw.state + 1, minlength=len(raw.states) + 1) > 0
    unfollowed = ~acted_in[raw.next_state + 1]
    if log.terminated.any():
        ended = _before_the_horizon(log, log.terminated | _hidden_by_cut_offs(log), unfollowed)
    else:
        ended = _where_the_record_always_stops(log, unfollowed)
        say_ended(raw.states, np.where(raw.next_state < 0, raw.state, raw.next_state)[ended])
    if log.objective.average and ended.any():
        raise ModelError(
            "The log has episodes that end, so it has no long-run average.",
            Remedy(
                "Give a {discount}, or read marked endings as cut-offs with {columns}.",
                discount=...,
                columns={"terminated": None},
            ),
        )
    return ended


def say_ended(states: Labels, positions: np.ndarray) -> None:
    """Tell the user of states that are taken as endings, though the log does not mark them so."""
    if len(positions):
        logging.getLogger("bellmark").warning(
            f"The log stops at the states {Labels(states.take(np.unique(positions)))} and never "
            "shows what follows, so nothing more is counted from there."
        )


def _hidden_by_cut_offs(log: Log) -> np.ndarray:
    """Cut-offs at a step that ends the episode whenever it is taken with time to spare."""
    if not log.truncated.any():
        return log.truncated
    raw, number = log.unbinned, log.step_numbers
    time_to_spare = 2 * np.bincount(number, log.truncated) <= np.bincount(number, ~log.terminated)
    # A step is known by where it leads or, if that is not logged, by what it did and paid.
    kind, unknown = raw.next_state.astype(np.int64), raw.next_state < 0
    if unknown.any():
        pair = number_keys(raw.state.astype(np.int64) * len(log.choices.actions) + log.action)[1]
        paid = np.unique(log.reward, return_inverse=True)[1]
        if (unknown & log.terminated).any():
            unknown = np.ones(len(log), np.bool_)
        own = number_keys(pair.astype(np.int64) * len(log) + paid)[1]
        kind = np.where(unknown, len(raw.states) + own, kind)
    spare = time_to_spare[number]
    ends = np.bincount(kind, log.terminated & spare)
    does_not = np.bincount(kind, ~log.terminated & (spare | ~log.truncated))
    return log.truncated & ((ends > 0) & (does_not == 0))[kind]


def _before_the_horizon(log: Log, ended: np.ndarray, unfollowed: np.ndarray) -> np.ndarray:
    """If every episode that lasts until the horizon ends there, it is the horizon that ends it."""
    horizon = log.objective.horizon
    if horizon is None or horizon > len(log):
        return ended
    closing = log.first_row[:-1][np.diff(log.first_row) >= horizon] + horizon - 1
    if ended[closing].all():
        ended[closing] = unfollowed[closing] & (log.unbinned.next_state[closing] >= 0)
    return ended


def _where_the_record_always_stops(log: Log, unfollowed: np.ndarray) -> np.ndarray:
    """Places where the record stops too often, and never goes on, for it to be an accident."""
    if not unfollowed.any():
        return unfollowed
    raw, stop_rate = log.unbinned, log.truncated.mean()
    unknown, arrivals = raw.next_state < 0, np.bincount(raw.next_state + 1)
    # Even among unconnected steps, a live state is acted in about as often as it is reached.
    accident = (min(stop_rate, 0.37) ** arrivals)[raw.next_state + 1]
    if unknown.any():
        pair = number_keys(raw.state.astype(np.int64) * len(log.choices.actions) + log.action)[1]
        rows, lost = np.bincount(pair), np.bincount(pair, unknown)
        accident[unknown] = np.where(lost == rows, stop_rate**lost, 1)[pair[unknown]]
    return unfollowed & (accident * len(raw.states) < _ACCIDENT)
