"""A log, counted."""

from dataclasses import dataclass

import numpy as np

from bellmark.model.choices import Choices
from bellmark.model.errors import ModelError
from bellmark.model.log import Log, number_keys

UNKNOWN = -1
ALWAYS_STOPS = 5
"""Where the record stops this many times and never goes on, it is no accident of timing."""


def require_log(log: Log, verb: str) -> None:
    if not isinstance(log, Log):
        raise ModelError(f"{verb} takes a log, not {type(log).__name__}. Make one with from_log.")
    log.check_endings()


@dataclass(frozen=True)
class Outcomes:
    """The distinct things that followed each pair in a log, in order of pair."""

    choices: Choices
    pair: np.ndarray
    next_state: np.ndarray
    """`UNKNOWN` where the log does not say."""
    terminated: np.ndarray

    @classmethod
    def of(cls, log: Log) -> tuple["Outcomes", np.ndarray]:
        """The outcomes of `log`, and which of them each row had."""
        width = len(log.states) + 1
        keys, outcome = number_keys(
            (log.pair.astype(np.int64) * width + log.next_state + 1) * 2 + log.terminated
        )
        pair, target = np.divmod(keys >> 1, width)
        columns = pair.astype(np.int32), (target - 1).astype(np.int32), (keys & 1).astype(np.bool_)
        return cls(log.choices, *columns), outcome

    def per_pair(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.pair, values, self.choices.pair_count)


def fill_in(outcomes: Outcomes, count: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """`count`, with the rows of the `lost` outcomes shared among those that went on.

    Those rows are known not to have ended. Dropping them would make endings seem too likely.
    A pair that never went on to a known state keeps its lost rows as they are.
    """
    going = ~lost & ~outcomes.terminated
    known, unknown = outcomes.per_pair(count * going), outcomes.per_pair(count * lost)
    scale = 1 + np.divide(unknown, known, out=np.zeros_like(known), where=known > 0)
    shared = lost & (known > 0)[outcomes.pair]
    return np.where(going, count * scale[outcomes.pair], count * ~shared)
