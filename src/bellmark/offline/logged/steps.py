"""A log as plain arrays, which is all that the estimators see."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError, brief
from bellmark.model.log import Log
from bellmark.offline.logged.endings import find_endings

UNKNOWN = -1

_LONGEST_MEMORY = 1e6
_LONGER = 30
"""With no discount, a policy's episodes are taken to be at most this much longer than the log's."""
_FEWEST_STARTS = 5
"""Fewer starts than this are too few to stand for others, and are taken as given."""
_PER_ROW = (
    *("state", "action", "reward", "next_state", "terminated"),
    *("begins", "cluster", "propensity", "repeats", "amounts"),
)


@dataclass(frozen=True, eq=False)
class LoggedSteps:
    """Rows of positions among `states` states and `actions` actions, with rewards to maximise."""

    states: int
    actions: int
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    discount: np.ndarray
    """What each row's next state counts for, unless the row is `terminated`."""
    begins: np.ndarray
    cluster: np.ndarray
    """Rows in different clusters are independent. The numbers are in random order."""
    propensity: np.ndarray | None = None
    horizon: int | None = None
    given_start: np.ndarray | None = None
    """Each state's chance of being the first. Without it, the rows that begin are a sample."""
    scale: float = 1.0
    """What turns a value from the start into the objective."""
    repeats: np.ndarray | None = None
    """The rows that are only copies of others, standing for a later stage."""
    amounts: np.ndarray | None = None
    """A column for each measure."""

    @classmethod
    def of(cls, log: Log, clustered: bool = True) -> "LoggedSteps":
        """The steps between the log's unbinned states."""
        require_log(log).check_endings()
        objective, raw, begins, start = log.objective, log.unbinned, log.begins, _given_start(log)
        discount, scale = 0.0 if objective.one_step else objective.discount, 1.0
        if objective.average:
            # The average is the limit of the value times the rate of interest, as that nears 0.
            scale = 1 / min(10 * len(log), _LONGEST_MEMORY) / log.durations.mean()
            discount, begins, start = np.exp(-scale), np.ones(len(log), np.bool_), None
        elif start is None and begins.sum() < _FEWEST_STARTS:
            start = np.bincount(raw.state[begins], minlength=len(raw.states)) / begins.sum()
        if objective.duration is not None and discount:
            discount = discount**log.durations
        return cls(
            len(raw.states),
            len(log.choices.actions),
            raw.state,
            log.action,
            objective.sign * log.reward,
            raw.next_state,
            find_endings(log),
            np.broadcast_to(discount, len(log)),
            begins,
            log.clusters() if clustered else log.episode,
            log.propensity,
            None if objective.one_step else objective.horizon,
            start,
            scale,
            amounts=log.amounts,
        )

    def take(self, rows: np.ndarray) -> "LoggedSteps":
        """The rows at these positions."""
        columns = {n: each[rows] for n in _PER_ROW if (each := getattr(self, n)) is not None}
        same = np.broadcast_to(self.discount[:1], len(rows))
        discount = self.discount[rows] if self.is_timed else same
        part = dataclasses.replace(self, discount=discount, **columns)
        if "outcome" in vars(self):  # which spares sorting again
            vars(part)["outcome"] = number_keys(self.outcome[rows], dense=True)[1]
        return part

    def paying(self, measure: int) -> "LoggedSteps":
        """The same steps, with a measure for their reward."""
        other = dataclasses.replace(self, reward=cast(np.ndarray, self.amounts)[:, measure].copy())
        vars(other)["outcome"] = self.outcome
        return other

    def sample(self, most: int) -> "LoggedSteps":
        """At most this many rows, drawn at random."""
        return self if len(self) <= most else self.take(drawn(self.cluster, most))

    @cached_property
    def outcome(self) -> np.ndarray:
        """Numbers the distinct moves, in order of state, action, next state and ending."""
        pair = number_keys(self.state.astype(np.int64) * self.actions + self.action)[1]
        moves = pair.astype(np.int64) * (self.states + 1) + self.next_state + 1
        return number_keys(2 * moves + self.terminated)[1]

    @cached_property
    def distinct(self) -> "LoggedSteps":
        """A row for each outcome."""
        rows = np.empty(self.outcome.max() + 1, np.int64)
        rows[self.outcome] = np.arange(len(self))
        return self.take(rows)

    @property
    def start(self) -> np.ndarray:
        """Each state's chance of being the first."""
        if self.given_start is not None:
            return self.given_start
        first = self.state[self.begins] if self.begins.any() else self.state
        return np.bincount(first, minlength=self.states) / len(first)

    @property
    def is_timed(self) -> bool:
        """Whether rows may differ in their discounts."""
        return self.discount.strides != (0,)

    @property
    def goes_on(self) -> np.ndarray:
        """The rows after which something more counts."""
        return ~self.terminated & (self.discount > 0)

    @property
    def persistence(self) -> float:
        """A little more than a step can pass on to the next, under any policy."""
        if (most := self.discount.max()) < 1:
            return most + (1 - most) / 10
        return 1 - (np.sum(1 - self.discount * ~self.terminated) or 1) / len(self) / _LONGER

    def __len__(self) -> int:
        return len(self.state)


def require_log(log: Log) -> Log:
    if not isinstance(log, Log):
        raise ModelError(f"This needs a log, not {type(log).__name__}. Make one with from_log.")
    return log


def _given_start(log: Log) -> np.ndarray | None:
    """The start that the user gave. A bin's chance is shared among the rows that fall in it."""
    if log.given_start is None:
        return None
    rows = np.bincount(log.state, minlength=len(log.states))
    for state in log.states.take(np.flatnonzero((log.given_start > 0) & (rows == 0))):
        raise ModelError(f"The log has no steps from the start {brief(state)}. Choose another.")
    raw = log.unbinned
    return np.bincount(raw.state, log.given_start[log.state] / rows[log.state], len(raw.states))


def drawn(cluster: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most this many rows, drawn in a way that their order does not affect."""
    if len(cluster) <= most:
        return np.arange(len(cluster))
    chosen = np.random.default_rng(0).choice(len(cluster), most, replace=False)
    return np.sort(np.argsort(cluster, kind="stable")[chosen])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where `bottom` is."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)
