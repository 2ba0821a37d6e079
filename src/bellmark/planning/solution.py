"""The best policy, what it is worth, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.base.errors import check_count
from bellmark.model.digest import UNIT
from bellmark.model.frames import Tabular, frame
from bellmark.model.mdp import MDP
from bellmark.model.policy import TablePolicy
from bellmark.planning.explain import Sweep
from bellmark.planning.table import table_of

if TYPE_CHECKING:
    import polars as pl

_BIAS_TIE = 1e-11  # relative; the bound is on the gain, so it says nothing of ties in the bias


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Tabular):
    """The optimal values, and those that `policy` earns, are within `error_bound` of `values`.

    Under `average` that holds for `gains`, and `values` is the policy's bias. With a horizon,
    `values` is for stage 0, and `stage_values` has a row for each stage and one for the end.
    """

    mdp: MDP
    policy: TablePolicy
    values: np.ndarray
    error_bound: float
    method: str
    """What was done, in words."""
    gains: np.ndarray | None = None
    stage_values: np.ndarray | None = None
    trace: tuple[Sweep, ...] = ()
    """With `explain`, the sweeps of value iteration from V = 0."""

    @property
    def gain(self) -> float | None:
        """Under `average`, the reward per step from the start."""
        return None if self.gains is None else self.start_value

    @property
    def start_value(self) -> float:
        """What the objective is worth from the start: under `average`, the gain."""
        return from_start(self.mdp, self.values if self.gains is None else self.gains)

    def value(self, state: Any, stage: int = 0) -> float:
        values = at_stage(self.values, self.stage_values, stage)
        return float(values[self.mdp.states.position(state)])

    def action(self, state: Any, stage: int = 0) -> Any:
        """The action to take, or None in a terminal state."""
        return self.policy.action(state, self._deciding(stage))

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        """What it is worth to take `action` now, and follow the policy afterward."""
        return self._q(self.mdp.choices.pair(state, action), self.mdp.states.position(state), stage)

    @cached_property
    def q_values(self) -> np.ndarray:
        """`q` at stage 0 for every pair of `mdp.choices`."""
        sign = self.mdp.objective.sign
        q = sign * table_of(self.mdp).backup(np.append(sign * self._after(0), 0.0)) + 0.0
        return q if self.gains is None else q - self.gains[self.mdp.choices.pair_state]

    def best_actions(self, state: Any, stage: int = 0) -> tuple[Any, ...]:
        """The actions that the error bound cannot tell from the best."""
        mdp, position = self.mdp, self.mdp.states.position(state)
        taken = int(self.policy.table[self._deciding(stage), position])
        if taken < 0:
            return ()
        top, sign = self._q(taken, position, stage), mdp.objective.sign
        slack = 2 * self.error_bound + 8 * UNIT * abs(top)
        if self.gains is not None:
            slack += _BIAS_TIE * np.abs(self.values).max()

        def ties(pair: int) -> bool:
            if self._forfeits(pair, position):
                return False
            return sign * (top - self._q(pair, position, stage)) <= slack

        pairs = [pair for pair in mdp.choices.pairs(position) if pair == taken or ties(pair)]
        return tuple(map(mdp.choices.action_of, pairs))

    def _forfeits(self, pair: int, position: int) -> bool:
        """Whether keeping to `pair` gives up value in a way that its `q` does not show."""
        objective, table = self.mdp.objective, self.mdp.transitions
        if self.gains is not None:
            lost = objective.sign * (self.gains[position] - self._mean(pair, self.gains))
            return lost > 2 * self.error_bound + _BIAS_TIE * abs(self.gains[position])
        rows = slice(*table.first[pair : pair + 2])
        idles = (table.next_state[rows] == position).all() and not table.terminated[rows].any()
        endless = objective.discount == 1 and objective.horizon is None
        return endless and idles and objective.sign * self.values[position] > self.error_bound

    def _deciding(self, stage: int) -> int:
        horizon = self.mdp.objective.horizon
        return 0 if horizon is None else check_count("stage", stage, 0, horizon - 1)

    def _after(self, stage: int) -> np.ndarray:
        return at_stage(self.values, self.stage_values, self._deciding(stage) + 1)

    def _mean(self, pair: int, values: np.ndarray) -> float:
        table = self.mdp.transitions
        rows = slice(*table.first[pair : pair + 2])
        ahead = np.where(table.terminated[rows], 0.0, values[table.next_state[rows]])
        return float(table.probability[rows] @ ahead)

    def _q(self, pair: int, position: int, stage: int) -> float:
        table = self.mdp.transitions
        rows = slice(*table.first[pair : pair + 2])
        reward = table.probability[rows] @ table.reward[rows]
        q = reward + self.mdp.discount * self._mean(pair, self._after(stage))
        return float(q if self.gains is None else q - self.gains[position])

    def to_frame(self) -> "pl.DataFrame":
        """A row for each state: `[stage,] state, action, value[, gain]`."""
        choices, pairs = self.mdp.choices, self.policy.table.ravel()
        stage, state = np.divmod(np.arange(len(pairs)), len(choices.states))
        staged = self.stage_values
        return frame(
            **({} if staged is None else {"stage": stage}),
            state=(choices.states, state),
            action=(choices.actions, np.where(pairs >= 0, choices.pair_action[pairs], -1)),
            value=self.values if staged is None else staged[:-1].ravel(),
            **({} if self.gains is None else {"gain": self.gains}),
        )

    def __repr__(self) -> str:
        name = "start value" if self.gains is None else "gain"
        return (
            f"Solution({name} {self.start_value:.7g} ± {self.error_bound:.1e}, "
            f"{len(self.values):,} states, by {self.method})"
        )


def at_stage(values: np.ndarray, stage_values: np.ndarray | None, stage: int) -> np.ndarray:
    if stage_values is None:
        return values
    return stage_values[check_count("stage", stage, 0, len(stage_values) - 1)]


def from_start(mdp: MDP, values: np.ndarray) -> float:
    """The mean of `values` over the start. An infinite one elsewhere does not spoil it."""
    starts = mdp.start > 0
    with np.errstate(invalid="ignore"):
        return float((mdp.start[starts] * values[starts]).sum())
