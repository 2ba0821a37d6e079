"""A Markov decision process, held as a sparse table."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Unpack

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import freeze
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.choices import Choices
from bellmark.model.digest import Digest
from bellmark.model.endings import require_long_run
from bellmark.model.grid import Grid
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.per_state import final_value_array, start_probabilities
from bellmark.model.result import (
    Chart,
    Decisions,
    Description,
    Result,
    ResultTable,
    View,
    are_integers,
)
from bellmark.model.terms.measures import DURATION
from bellmark.model.terms.timing import check_times
from bellmark.model.transitions import Transitions, safe_pairs
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace


class Outcome(NamedTuple):
    probability: float
    next_state: Any
    reward: float
    terminated: bool


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Result):
    """A validated, immutable model. Make one with a `from_*` builder."""

    choices: Choices
    transitions: Transitions
    objective: Objective
    start: np.ndarray
    """The probability of starting in each state."""
    final_values: np.ndarray | None = None
    max_steps: int | None = None
    grid: Grid | None = None
    unpruned: "MDP | None" = None
    """Only where some states have no feasible action. In it, each of them loops and pays -inf.

    With a horizon this model has the same table, since the last step may lead anywhere. With none,
    it lacks every pair that may come to such a state, so that all who use it keep away.
    """
    compiled: bool = False
    """Whether the user's code that gave this model ran compiled."""
    rates: bool = False
    """Whether time is continuous: a duration is the mean wait for an event, which then pays."""
    stored: ClassVar[bool] = True
    """Whether the table is held. If not, the user's code gives its rows when they are needed."""
    staged: ClassVar[bool] = False
    """Whether the table depends on the stage. Then only `at(stage)` has `transitions`."""

    def __post_init__(self) -> None:
        freeze(*self.transitions, self.start, self.final_values)

    def __reduce__(self) -> tuple[Any, ...]:
        # Going through __init__ freezes the copies too, so they use the same compiled kernels.
        given = {x.name: getattr(self, x.name) for x in dataclasses.fields(self) if x.init}
        return partial(type(self), **given), ()

    def at(self, stage: int) -> "MDP":
        """The model that holds at one stage, whose states and pairs are numbered alike."""
        return self

    @property
    def whole_table(self) -> Transitions:
        """That of each stage in turn, or the one for all."""
        return self.transitions

    @property
    def transition_count(self) -> int:
        return len(self.transitions.reward)

    @cached_property
    def digest(self) -> Digest:
        """Derived from the table and never stored, so the two cannot disagree."""
        return Digest.of(self.transitions, len(self.states))

    @property
    def pair_reward(self) -> np.ndarray:
        """The expected reward of each pair."""
        return self.digest.pair_reward

    @property
    def measure_names(self) -> tuple[str, ...]:
        return self.objective.measures

    @cached_property
    def pair_measures(self) -> dict[str, np.ndarray]:
        """The expected amount of each measure, for each pair."""
        names = self.measure_names
        amounts = map(self.transitions.means, self.transitions.measures.T) if names else ()
        return dict(zip(names, amounts, strict=True))

    def durations(self, table: Transitions) -> Any:
        """The time that each outcome in a part of the table takes; 1 if steps are not timed."""
        return 1.0 if (at := self.objective.duration_at) is None else table.measures[:, at]

    def discounts(self, table: Transitions) -> tuple[Any, Any]:
        """What each outcome's reward is multiplied by, and what the value after it is."""
        if not self.rates:
            return 1.0, self.discount ** self.durations(table)
        waited = 1 / (1 - np.log(self.discount) * self.durations(table))  # over an exponential wait
        return waited, waited

    def backup(self, row: Transitions, values: np.ndarray) -> float:
        """The worth of one pair's outcomes, if the states that they lead to have these values."""
        paid, kept = self.discounts(row)
        ahead = np.where(row.terminated | (kept == 0), 0.0, values[row.next_state])
        return float(row.probability @ (paid * row.reward + kept * ahead))

    @property
    def terminal(self) -> np.ndarray:
        """Which states end the episode."""
        return (self.unpruned or self).choices.counts == 0

    @cached_property
    def infeasible(self) -> np.ndarray:
        """Which states are worth -inf (+inf as a cost), because no action there is feasible."""
        if self.unpruned is None:
            return np.zeros(len(self.states), np.bool_)
        feasible = self.choices.reduce(np.logical_or, np.isfinite(self.pair_reward))
        return (self.unpruned.choices.counts > 0) & ~feasible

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

    def actions(self, state: Any, stage: int = 0) -> tuple[Any, ...]:
        """The actions available in `state`: none if it is terminal."""
        return self.choices.available(state, stage)

    def outcomes(self, state: Any, action: Any, stage: int = 0) -> tuple[Outcome, ...]:
        """What may follow `action` in `state`."""
        row = self.at(stage).row(self.choices.pair(state, action, stage))
        return tuple(
            map(
                Outcome,
                row.probability.tolist(),
                self.states.take(row.next_state),
                row.reward.tolist(),
                row.terminated.tolist(),
            )
        )

    def row(self, pair: int) -> Transitions:
        """The outcomes of one pair."""
        return self.transitions.of_pair(pair)

    def replace(self, **changes: Unpack[Settings]) -> "MDP":
        """The same model with another objective, start or time limit. The table is shared."""
        objective = self.objective.changed(changes)
        choices = self.choices.named(changes.get("state_names"))
        start, final = self.start, self.final_values if objective.horizon else None
        if "start" in changes:
            start = start_probabilities(choices, changes["start"])
        if "final_values" in changes:
            final = changes["final_values"]
        final = final_value_array((self.unpruned or self).choices, final, objective)
        limit = time_limit(changes, self.max_steps)
        changed = self._sharing(
            choices=choices, objective=objective, start=start, final_values=final, max_steps=limit
        )
        if self.unpruned is None and (self.objective.average or not objective.average):
            return check_times(changed)
        anywhere = np.array_equal(start > 0, (self.choices.counts > 0) & ~self.infeasible)
        return changed.fitted(changes["start"] is None if "start" in changes else anywhere)

    def fitted(self, start_anywhere: bool) -> "MDP":
        """This model with the table that its objective needs, if it makes sense under that."""
        model, objective = self, self.objective
        if (whole := self.unpruned) is not None:
            choices = dataclasses.replace(whole.choices, states=self.states)
            table = whole.transitions
            if objective.sign != whole.objective.sign:
                table = table.with_worst_negated()
            if objective.discount == 0:  # what comes next counts for nothing, however bad
                stuck = choices.reduce(np.logical_or, np.isinf(whole.pair_reward))
                table = table._replace(terminated=table.terminated | stuck[table.next_state])
            if objective.horizon is None or objective.discount == 0:
                safe = safe_pairs(choices, table, np.isfinite(whole.pair_reward))
                choices, table = choices.keeping(safe), table.keeping(safe)
            require_feasible(choices, objective)
            model = dataclasses.replace(self, choices=choices, transitions=table)
            model = model.starting(choices.counts > 0 if start_anywhere else self.start)
        if objective.average:
            require_long_run(model.choices, model.transitions)
        return check_times(model)

    def starting(self, weights: np.ndarray) -> "MDP":
        """The same model, starting in proportion to `weights`, or a mask's feasible states."""
        if self.unpruned is not None:
            if np.isin(weights, (0, 1)).all() and weights[~self.infeasible].any():
                weights = weights * ~self.infeasible
            for state in self.states.take(np.flatnonzero(self.infeasible & (weights > 0))[:1]):
                raise ModelError(
                    f"The start {brief(state)} is worth {self.objective.worst:+}: every "
                    "policy may come from it to a state in which no action is feasible.",
                    Remedy("Give another {start}.", start=...),
                )
        return self._sharing(start=weights / weights.sum())

    def _sharing(self, **changes: Any) -> "MDP":
        """A copy with the same table, and so the same digest."""
        other = dataclasses.replace(self, **changes)
        vars(other)["digest"] = self.digest
        return other

    def tabulate(self) -> ResultTable:
        """One row per outcome, in the form that `from_table` reads."""
        choices, table = self.choices, self.transitions
        if self.unpruned is not None:
            choices = dataclasses.replace(self.unpruned.choices, states=self.states)
            table = self.unpruned.transitions
        return self._rows(choices, slice(None), table)

    def _rows(self, choices: Choices, pairs: Any, table: Transitions) -> ResultTable:
        sizes = np.diff(table.first)
        named = dict(zip(self.measure_names, table.measures.T, strict=True))
        rates = table.probability / named.pop(DURATION) if self.rates else None
        return ResultTable(
            state=(choices.states, np.repeat(choices.pair_state[pairs], sizes)),
            action=(choices.actions, np.repeat(choices.pair_action[pairs], sizes)),
            next_state=(choices.states, table.next_state),
            **({"rate": rates} if self.rates else {"probability": table.probability}),
            reward=table.reward,
            terminated=table.terminated,
            **named,
        )

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        """A terminal state has a row of its own where it would else be lost or out of place."""
        table, count, terminal = self.tabulate(), len(self.states), self.terminal
        state, whole = table["state"][1], are_integers(self.states)
        if self.staged:  # its states are read back in the order of their rows
            table = table.with_bare_states(np.flatnonzero(self.choices.counts == 0))
            state = table["state"][1]
        elif terminal.any():
            ahead = table["next_state"][1]
            named = np.append(np.flatnonzero(~terminal), ahead[terminal[ahead]])
            implied, first = np.unique(named, return_index=True)
            in_place = len(implied) == count and (whole or (np.diff(first) > 0).all())
            if not in_place or self.start[terminal].any():
                table = table.with_bare_states(np.flatnonzero(terminal))
                state = table["state"][1]
        if not np.allclose(self.start, start_probabilities(self.choices, None), 1e-12, 0):
            table["start_probability"] = self.start[state]
        settings = dataclasses.asdict(self.objective) | {"max_steps": self.max_steps}
        if self.final_values is not None:  # whole numbers are read back in order of size
            order = np.argsort(list(self.states)) if whole else slice(None)
            settings["final_values"] = self.final_values[order].tolist()
        return table, settings

    def fields(self) -> dict[str, Any]:
        more = {"actions": self.choices.actions, "transitions": self.tabulate()}
        return self._named("objective states") | more

    def facts(self) -> dict[str, str]:
        """What the description of any result says of this problem."""
        counts = {"state": len(self.states), "action": len(self.choices.actions)}
        sizes = words.sizes(**counts, transition=self.transition_count) + ", by stage" * self.staged
        return {"Model": sizes, "Objective": str(self.objective)}

    def describe(self) -> Description:
        facts = self.facts() | {"Actions": words.some(self.choices.actions)}
        if self.measure_names:
            facts["Measures"] = words.some(self.measure_names)
        for kind, marked in ("Terminal", self.terminal), ("Infeasible", self.infeasible):
            if marked.any():
                facts[f"{kind} states"] = words.some(self.states.take(np.flatnonzero(marked)))
        if self.grid is not None:
            return Description("Model", facts, views=[self.view()])
        return Description("Model", facts, {"": self.tabulate()})

    def view(self, stage: int = 0) -> View:
        """The only values are what a map's exits pay."""
        exits = (self.choices.counts == 1) & (self.grid is not None)
        paid = self.choices.reduce(np.add, self.at(stage).pair_reward)
        return View("Map", self, self.choices, np.where(exits, paid, np.nan))

    def charts(self) -> list[Chart]:
        return [self.view() if self.grid else Decisions(self.view())]

    def __repr__(self) -> str:
        return (
            f"MDP({len(self.states):,} states, {len(self.choices.actions):,} actions, "
            f"{self.transition_count:,} transitions, {self.objective})"
        )


def _spelt_out(mdp: Any) -> Transitions:
    freeze(*(table := mdp.digest.table()))
    return table


# A model that holds no table has all of it in its digest, which is enough for planning.
# Within the class, this would be taken for the field's default.
MDP.transitions = cached_property(_spelt_out)  # type: ignore[assignment]
vars(MDP)["transitions"].__set_name__(MDP, "transitions")


def require_feasible(choices: Choices, objective: Objective) -> None:
    if not choices.pair_count:
        raise ModelError(
            "Every policy may come to a state in which no action is feasible, so all "
            f"values are {objective.worst:+}.",
            Remedy("If such states end the episode, list them in {terminal}.", terminal=...),
        )
