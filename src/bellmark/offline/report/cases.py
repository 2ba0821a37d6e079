"""What is advised in each logged state, and what was done there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellmark.model.choices import Choices
from bellmark.model.log import offer_column
from bellmark.model.result import ResultTable
from bellmark.offline.logged.steps import ratio
from bellmark.offline.model import KEEP, Changes
from bellmark.states.space import StateSpace

KEEP_PRACTICE = "keep current practice"


@dataclass(frozen=True, eq=False)
class AdvisedCases:
    """A row for each logged state: what is advised there, as in `Changes`, and what was done."""

    state: np.ndarray
    action: np.ndarray
    advantage: np.ndarray
    evidence: np.ndarray
    visits: np.ndarray
    usual: np.ndarray
    """The action that is taken most."""
    usual_visits: np.ndarray
    stage: np.ndarray | None = None
    offered: np.ndarray | None = None

    @classmethod
    def of_table(cls, choices: Choices, changes: Changes, counts: np.ndarray) -> "AdvisedCases":
        """`counts` are each pair's rows, at each stage or at all."""
        stages, live = len(changes.action), np.flatnonzero(choices.counts)
        counts = np.broadcast_to(counts, (stages, choices.pair_count))
        usual = choices.best_pairs(counts)[:, live]
        return cls(
            np.tile(live, stages),
            *changes.at(live).flattened(),
            choices.reduce(np.add, counts)[:, live].ravel(),
            choices.pair_action[usual].ravel(),
            np.take_along_axis(counts, usual, axis=1).ravel(),
            np.repeat(np.arange(stages), len(live)) if stages > 1 else None,
        )

    @cached_property
    def changed_states(self) -> np.ndarray:
        return np.unique(self.state[self.action != KEEP])

    @property
    def changed_share(self) -> str:
        return percent(self.visits @ (self.action != KEEP) / self.visits.sum())

    def actions_at(self, stage: int, states: int, or_usual: bool = False) -> np.ndarray:
        """The advised action in each of the log's `states`."""
        own = np.where(self.action == KEEP, self.usual, self.action) if or_usual else self.action
        rows = slice(None) if self.stage is None else self.stage == stage
        action = np.full(states, KEEP)
        action[self.state[rows]] = own[rows]
        return action

    def tabulate(self, choices: Choices) -> ResultTable:
        kept, table = self.action == KEEP, ResultTable()
        if self.stage is not None:
            table["stage"] = self.stage
        table["state"] = choices.states, self.state
        if self.offered is not None:
            table["available_actions"] = offer_column(choices.actions, self.offered)
        return ResultTable(
            table,
            advice=np.where(kept, KEEP_PRACTICE, "change"),
            advised_action=(choices.actions, self.action),
            usual_action=(choices.actions, np.where(self.visits > 0, self.usual, -1)),
            usual_share=ratio(self.usual_visits, self.visits),
            visits=self.visits,
            advantage=np.where(kept, np.nan, self.advantage),
            evidence=np.where(kept, np.nan, self.evidence),
        )


def part_names(space: StateSpace) -> tuple[str, ...]:
    """What to call the parts of a state, whether or not they have names."""
    count = len(space.parts)
    return space.names or (("state",) if count == 1 else tuple(f"state_{n}" for n in range(count)))


def percent(share: float) -> str:
    """It says 0% and 100% only of none and of all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"
