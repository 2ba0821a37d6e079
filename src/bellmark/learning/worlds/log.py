"""A log replayed in order, and from the top again when it runs out."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark._jit import record, struct, wide
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.learning.loop import NONE, Step
from bellmark.learning.worlds.host import Host
from bellmark.model.labels import Labels
from bellmark.model.log import Log
from bellmark.model.objective import Settings

_ROW = struct(
    reward=np.float64,
    state=np.int32,
    pair=np.int32,
    next_state=np.int32,
    next_pair=np.int32,
    terminated=np.bool_,
    last=np.bool_,
)


@record
class LogWorld(NamedTuple):
    rows: np.ndarray
    cursor: np.ndarray
    """The row of the last step."""
    discount: float

    def ready(self) -> bool:
        return True

    def begin(self, rng: Random) -> int:
        # A horizon may have ended the last episode before its record did.
        while not self.rows[self.cursor[0]].last:
            self.cursor[0] += 1
        if self.cursor[0] == len(self.rows) - 1:
            self.cursor[0] = -1
        return wide(self.rows[self.cursor[0] + 1].state)

    def step(self, state: int, pair: int, out_of_time: bool, rng: Random) -> Step:
        self.cursor[0] += 1
        row = self.rows[self.cursor[0]]
        ended = row.terminated
        discount, cut = 0.0 if ended else self.discount, row.last and not ended
        taken, next_state = wide(row.pair), wide(row.next_state)
        return Step(state, taken, row.reward, next_state, discount, ended, cut, wide(row.next_pair))


class LogHost(Host):
    dictates = True

    def __init__(self, log: Log) -> None:
        self.cursor = np.array([-1])
        world = LogWorld(_usable_rows(log), self.cursor, log.discount)
        super().__init__(world, log.choices, None, bool(log.terminated.any()))

    def snapshot(self) -> dict[str, Any]:
        return {"cursor": self.cursor}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.cursor[:] = snapshot["cursor"]


def replayed_episodes(log: Log) -> int:
    """How many episodes one replay of `log` has."""
    return int(_usable(log)[log.first_row[:-1]].sum())


def _usable(log: Log) -> np.ndarray:
    """A row that is cut off with no next state has no target: it only ends the row before it."""
    usable = log.terminated | (log.next_state >= 0)
    if not usable.any():
        raise ModelError("No row of the log says what came next. Add a next_state column.")
    return usable


def _usable_rows(log: Log) -> np.ndarray:
    usable, last = _usable(log), log.terminated | log.truncated
    # Where the record stops, the next action is one that was logged in that state, if any was.
    logged = np.full(len(log.states) + 1, NONE, np.int32)
    logged[log.state] = log.pair
    rows = np.zeros(len(log), _ROW)
    rows["reward"], rows["terminated"] = log.objective.sign * log.reward, log.terminated
    rows["state"], rows["pair"] = log.state, log.pair
    rows["next_state"] = np.where(log.next_state < 0, log.state, log.next_state)
    rows["next_pair"] = np.where(last, logged[log.next_state], np.roll(log.pair, -1))
    rows["last"] = last | ~np.roll(usable, -1)
    return rows if usable.all() else rows[usable]


def joined(first: Log, second: Log) -> Log:
    """The episodes of `first`, and then those of `second`."""
    if first.objective != second.objective:
        raise ModelError(f"The new log needs the objective of the old one: {first.objective}.")
    logs = first, second
    states = Labels(dict.fromkeys([*first.states, *second.states]))
    actions = Labels(dict.fromkeys([*first.choices.actions, *second.choices.actions]))

    def renumbered(labels: Labels, old: Labels, positions: np.ndarray) -> np.ndarray:
        return np.array([*map(labels.find, old), NONE])[positions]

    def column(of: Callable[[Log], np.ndarray]) -> np.ndarray:
        return np.concatenate([of(log) for log in logs])

    return Log.of(
        states,
        actions,
        cast(Settings, dataclasses.asdict(first.objective)),
        state=column(lambda log: renumbered(states, log.states, log.state)),
        action=column(
            lambda log: renumbered(actions, log.choices.actions, log.choices.pair_action)[log.pair]
        ),
        reward=column(lambda log: log.reward),
        next_state=column(lambda log: renumbered(states, log.states, log.next_state)),
        terminated=column(lambda log: log.terminated),
        last=column(lambda log: log.truncated),
    )
