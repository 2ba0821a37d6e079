"""A log replayed in order, and from the top again when it runs out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record_like, struct, wide
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.environments.listed import Listed, ListedAdapter
from bellmark.environments.protocol import NONE, UNLIMITED, Step
from bellmark.environments.wrappers import Wrapper
from bellmark.model.choices import Choices
from bellmark.model.log import Log
from bellmark.model.policies.table import TablePolicy
from bellmark.states.labels import Labels

_ROW = struct(
    reward=np.float64,
    state=np.int32,
    pair=np.int32,
    next_state=np.int32,
    next_pair=np.int32,
    terminated=np.bool_,
    last=np.bool_,
)


@record_like(Listed)
class LogEnvironment(NamedTuple):
    first_pair: np.ndarray
    pair_action: np.ndarray
    rows: np.ndarray
    steps: np.ndarray
    cursor: np.ndarray
    """The row of the last step."""
    discount: float

    def reset(self, copy: int, rng: Random) -> int:
        # A horizon may have ended the last episode before its record did.
        while not self.steps[self.cursor[0]].last:
            self.cursor[0] += 1
        if self.cursor[0] == len(self.steps) - 1:
            self.cursor[0] = -1
        return wide(self.steps[self.cursor[0] + 1].state)

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        self.cursor[0] += 1
        row = self.steps[self.cursor[0]]
        ended = row.terminated
        discount, cut = 0.0 if ended else self.discount, row.last and not ended
        taken, next_state = wide(row.pair), wide(row.next_state)
        return Step(
            state, taken, row.reward, next_state, discount, ended, cut, wide(row.next_pair), 1.0
        )


@record_like(Wrapper)
class MeasuredLog(NamedTuple):
    inner: LogEnvironment
    amounts: np.ndarray
    measured: np.ndarray

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        for at in range(len(self.measured)):
            self.measured[at] = self.amounts[self.inner.cursor[0] + 1, at]
        return self.inner.step(state, pair, age, rng)


class LogAdapter(ListedAdapter):
    """Where values are shared between states, so that `generalising`, more actions are on offer."""

    dictates = True
    time_limit = UNLIMITED

    def __init__(self, log: Log, generalising: bool) -> None:
        super().__init__(log, _widened(log) if generalising else log.choices)
        pair = log.pair
        if generalising:
            pair = np.searchsorted(self.choices.pair_keys, log.choices.pair_keys)[pair]
        self.steps, self.cursor = _usable_steps(log, pair), np.array([-1])
        # Nothing follows a state that was never acted in, just as in the model that the log gives.
        dead_ends = not log.objective.average and (
            log.choices.counts[self.steps["next_state"]] == 0
        )
        self.can_end = bool(log.terminated.any() or np.any(dead_ends))

    def environment(self) -> LogEnvironment | MeasuredLog:
        log = self.problem
        bare = LogEnvironment(*self.listed(), self.steps, self.cursor, log.discount)
        if log.amounts is None:
            return bare
        return MeasuredLog(bare, log.amounts[_usable(log)], self.measured)

    def behaviour(self) -> TablePolicy:
        choices = self.problem.choices
        counts = np.bincount(self.problem.pair, minlength=choices.pair_count)
        return TablePolicy(choices, counts / choices.reduce(np.add, counts)[choices.pair_state])

    def snapshot(self) -> dict[str, Any]:
        return {"cursor": self.cursor}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        self.cursor[:] = snapshot["cursor"]
        return True


def _widened(log: Log) -> Choices:
    """A state offers the actions logged in it, unless it has none or the states are continuous.

    Then the log cannot tell what was available, and the state offers every action.
    """
    choices, count = log.choices, len(log.choices.actions)
    reals = log.states.matrix[:, [part.kind == "real" for part in log.states.space.parts]]
    open_ended = np.zeros(len(log.states), np.bool_)
    open_ended[log.next_state[~log.terminated & (log.next_state >= 0)]] = True
    if (reals % 1 > 0).any():
        open_ended |= choices.counts > 0
    else:
        open_ended &= choices.counts == 0
    added = np.flatnonzero(open_ended)[:, None] * count + np.arange(count)
    keys = np.union1d(choices.pair_keys, added)
    return Choices.of(log.states, choices.actions, *np.divmod(keys, count))


def replayed_episodes(log: Log) -> int:
    """How many episodes one replay of `log` has."""
    return int(_usable(log)[log.first_row[:-1]].sum())


def _usable(log: Log) -> np.ndarray:
    """A row that is cut off with no next state has no target: it only ends the row before it."""
    usable = log.terminated | (log.next_state >= 0)
    if not usable.any():
        raise ModelError("No row of the log says what came next. Add a next_state column.")
    return usable


def _usable_steps(log: Log, pair: np.ndarray) -> np.ndarray:
    usable, last = _usable(log), log.terminated | log.truncated
    # Where the record stops, the next action is one that was logged in that state, if any was.
    logged = np.full(len(log.states) + 1, NONE, np.int32)
    logged[log.state] = pair
    rows = np.zeros(len(log), _ROW)
    rows["reward"], rows["terminated"] = log.objective.sign * log.reward, log.terminated
    rows["state"], rows["pair"] = log.state, pair
    rows["next_state"] = np.where(log.next_state < 0, log.state, log.next_state)
    rows["next_pair"] = np.where(last, logged[log.next_state], np.roll(pair, -1))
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
        states.named(first.state_names or None),
        actions,
        first.objective.settings,
        state=column(lambda log: renumbered(states, log.states, log.state)),
        action=column(
            lambda log: renumbered(actions, log.choices.actions, log.choices.pair_action)[log.pair]
        ),
        reward=column(lambda log: log.reward),
        next_state=column(lambda log: renumbered(states, log.states, log.next_state)),
        terminated=column(lambda log: log.terminated),
        last=column(lambda log: log.truncated),
        amounts=None if first.amounts is None else column(lambda log: np.asarray(log.amounts)),
    )
