"""A record of past decisions."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.model.choices import Choices, freeze
from bellmark.model.labels import Labels
from bellmark.model.mdp import start_probabilities
from bellmark.model.objective import Objective, Settings
from bellmark.model.result import Description, Result, ResultTable
from bellmark.model.states import StateSpace


@dataclass(frozen=True, eq=False, repr=False)
class Log(Result):
    """Steps, episode by episode and in order. Make one with `from_log` or `simulate`.

    `choices` holds only the pairs that were seen, so a state with no action may be terminal or
    merely a place where the record stops. The last row of every episode is `terminated` or
    `truncated`, never both, and no other row is either.
    """

    choices: Choices
    pair: np.ndarray
    """int32, the state-action pair of each row."""
    reward: np.ndarray
    next_state: np.ndarray
    """int32; -1 where an episode's last row does not say."""
    terminated: np.ndarray
    truncated: np.ndarray
    objective: Objective
    given_start: np.ndarray | None = None

    def __post_init__(self) -> None:
        freeze(self.pair, self.reward, self.next_state, self.terminated, self.truncated)

    @classmethod
    def of(
        cls,
        states: Labels,
        actions: Labels,
        settings: Settings,
        *,
        state: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        next_state: np.ndarray,
        terminated: np.ndarray,
        last: np.ndarray,
    ) -> "Log":
        """From ordered rows of positions. `last` marks where an episode's record stops."""
        if not len(state):
            raise ModelError("The log has no steps. Give at least one.")
        keys, pair = number_keys(np.asarray(state, np.int64) * len(actions) + action)
        ended = np.array(terminated, np.bool_)
        truncated = np.asarray(last, np.bool_) & ~ended
        truncated[-1] = not ended[-1]
        return cls(
            Choices.of(states, actions, *np.divmod(keys, len(actions))),
            pair.astype(np.int32, copy=False),
            np.array(reward, np.float64),
            np.array(next_state, np.int32),
            ended,
            truncated,
            Objective.of(settings),
        ).replace(**settings)

    @property
    def states(self) -> Labels:
        return self.choices.states

    @property
    def state_space(self) -> StateSpace:
        return self.states.space

    @property
    def state_names(self) -> tuple[str, ...]:
        """Those of the state's parts; none for plain labels."""
        return self.states.names

    @property
    def discount(self) -> float:
        return self.objective.discount

    @cached_property
    def state(self) -> np.ndarray:
        """The state of each row."""
        return self.choices.pair_state[self.pair]

    @cached_property
    def first_row(self) -> np.ndarray:
        """Episode `e` owns rows `first_row[e]` to `first_row[e + 1]`."""
        return np.concatenate([[0], 1 + np.flatnonzero(self.terminated | self.truncated)])

    @property
    def episodes(self) -> int:
        return len(self.first_row) - 1

    @property
    def began(self) -> np.ndarray:
        """Where episodes began. If only one step counts, so did every row of a single stream."""
        whole = self.episodes == 1 and self.objective.one_step
        return self.state if whole else self.state[self.first_row[:-1]]

    @property
    def start(self) -> np.ndarray:
        """The probability of starting in each state: as given, or else as the episodes began."""
        if self.given_start is not None:
            return self.given_start
        return np.bincount(began := self.began, minlength=len(self.states)) / len(began)

    def actions(self, state: Any) -> tuple[Any, ...]:
        """The actions seen in `state`."""
        return self.choices.available(state)

    def replace(self, **changes: Unpack[Settings]) -> "Log":
        """The same steps with another objective or start."""
        objective, start = self.objective.changed(changes), self.given_start
        for name in ("final_values", "max_steps"):
            if changes.get(name) is not None:
                raise ModelError(f"A log takes no {name}. Give it to the model, estimate(log).")
        choices = self.choices.named(changes.get("state_names"))
        if changes.get("start") is not None:
            start = start_probabilities(choices, changes["start"])
        return dataclasses.replace(self, choices=choices, objective=objective, given_start=start)

    def check_endings(self) -> None:
        """Refuse a log that cannot be valued until the user says how its episodes end."""
        objective = self.objective
        if self.terminated.any() or objective.one_step:
            return
        if objective.discount == 1 and objective.horizon is None and not objective.average:
            reason = "so there is no total at discount 1"
        elif (self.next_state < 0).all():
            reason = "and no row shows what came next"
        else:
            return
        raise ModelError(
            f"Nothing in the log ends, {reason}. Is an episode's last row an ending or a cut-off? "
            "For endings, give from_log a terminated column, ends='terminated' or the terminal= "
            "states. For cut-offs, give a discount below 1, and log the next state."
        )

    def tabulate(self) -> ResultTable:
        """One row per step, in the form that `from_log` reads."""
        return ResultTable(
            episode=np.repeat(np.arange(self.episodes), np.diff(self.first_row)),
            state=(self.states, self.state),
            action=(self.choices.actions, self.choices.pair_action[self.pair]),
            reward=self.reward,
            next_state=(self.states, self.next_state),
            terminated=self.terminated,
            truncated=self.truncated,
        )

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        return self.tabulate(), dataclasses.asdict(self.objective)

    def fields(self) -> dict[str, Any]:
        return self._named("objective episodes") | {"steps": len(self), "rows": self.tabulate()}

    def facts(self) -> dict[str, str]:
        sizes = words.sizes(step=len(self), episode=self.episodes, state=len(self.states))
        return {"Log": sizes, "Objective": str(self.objective)}

    def describe(self) -> Description:
        ended, total = int(self.terminated.sum()), self.reward.sum()
        paid = f"{total / len(self):.4g} a step, {total / self.episodes:.4g} an episode"
        facts = {"Episodes": f"{ended:,} ended, {self.episodes - ended:,} cut off"}
        facts["Cost" if self.objective.minimize else "Reward"] = paid
        return Description("Log", self.facts() | facts, {"": self.tabulate()})

    def __len__(self) -> int:
        return len(self.pair)

    def __repr__(self) -> str:
        return (
            f"Log({len(self):,} steps, {self.episodes:,} episodes, "
            f"{len(self.states):,} states, {self.objective})"
        )


def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without the sort where the keys are dense."""
    if not len(keys) or keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(int(keys.max()) + 1, np.bool_)
    seen[keys] = True
    if seen.all():
        return np.arange(len(seen)), keys.astype(np.int32)
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[keys]
