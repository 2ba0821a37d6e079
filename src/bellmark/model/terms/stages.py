"""A model whose table depends on the stage."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Unpack

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import freeze, number_keys, offsets
from bellmark.base.errors import ModelError, brief, check_count
from bellmark.base.messages import Remedy
from bellmark.model.build import compacted, sound_pairs
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.per_state import per_state, start_probabilities
from bellmark.model.result import Chart, ResultTable
from bellmark.model.terms.timing import check_times
from bellmark.model.transitions import Transitions
from bellmark.states.labels import Labels

MAX_STAGE_PAIRS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StagedMDP(MDP):
    """All stages number their pairs alike. A pair that a stage does not offer pays -inf there."""

    transitions: Transitions = field(init=False)
    stacked: Transitions
    """The table of each stage in turn."""
    idle_values: np.ndarray
    """For each stage and state with no action: 0 if it is terminal there, -inf if it is infeasible,
    and NaN if it cannot occur. Like the solvers' values, these are of rewards.
    """
    staged: ClassVar[bool] = True

    def __post_init__(self) -> None:
        freeze(*self.stacked, self.idle_values, self.start, self.final_values)

    @property
    def whole_table(self) -> Transitions:
        return self.stacked

    def at(self, stage: int) -> MDP:
        stage = check_count("stage", stage, 0, len(self.idle_values) - 1)
        if stage not in self._made:
            count = self.choices.pair_count
            table = self.stacked.of_pair(stage * count, count)
            offered = np.asarray(self.choices.offered)[stage : stage + 1]
            choices = dataclasses.replace(self.choices, offered=offered)
            self._made[stage] = MDP(choices, table, self.objective, self.start)
        return self._made[stage]

    @cached_property
    def _made(self) -> dict[int, MDP]:
        return {}

    @cached_property
    def pair_reward(self) -> np.ndarray:
        """With a row for each stage."""
        return self.stacked.means(self.stacked.reward).reshape(len(self.idle_values), -1)

    @cached_property
    def terminal(self) -> np.ndarray:
        return (self.choices.counts == 0) & (self.idle_values == 0).any(axis=0)

    @cached_property
    def infeasible(self) -> np.ndarray:
        return np.isinf(self.idle_values[0])

    def replace(self, **changes: Unpack[Settings]) -> MDP:
        objective, table = self.objective.changed(changes), self.stacked
        if objective.horizon != (horizon := self.objective.horizon):
            raise ModelError(
                f"The model has a table for each of {horizon:,} stages.",
                Remedy("Build it again for another objective, or keep {horizon}.", horizon=horizon),
            )
        final = changes.get("final_values", self.final_values)
        if final is not None:
            final = per_state(self.states, final, "final_values", objective.worst)
        model = self._sharing(
            choices=self.choices.named(changes.get("state_names")),
            stacked=table if objective.sign == self.objective.sign else table.with_worst_negated(),
            objective=objective,
            final_values=None if final is None else np.where(self.terminal, 0.0, final),
            max_steps=time_limit(changes, self.max_steps),
        )
        if changes.get("start") is not None:
            model = model.starting(start_probabilities(model.choices, changes["start"]))
        elif "start" in changes:
            model = model.starting(self.choices.acting[0])
        return check_times(model)

    def starting(self, weights: np.ndarray) -> MDP:
        if not weights.any():
            raise ModelError("No state has an action at stage 0, so there is nothing to decide.")
        for state in self.states.take(
            np.flatnonzero(np.isnan(self.idle_values[0]) & (weights > 0))
        ):
            raise ModelError(
                f"The model does not have the state {brief(state)} at stage 0.",
                Remedy("Build it with that as its {start}, or give another.", start=...),
            )
        return self._sharing(start=weights / weights.sum())

    def _sharing(self, **changes: Any) -> MDP:
        return dataclasses.replace(self, **changes)

    def tabulate(self) -> ResultTable:
        choices = self.choices
        listed = np.isinf(self.idle_values)[:, choices.pair_state] | choices.offered
        stage, pair = np.nonzero(listed)
        table = self.stacked.keeping(listed.ravel())
        stages = np.repeat(stage, np.diff(table.first))
        return ResultTable(stage=stages, **self._rows(choices, pair, table))

    def charts(self) -> list[Chart]:
        return []

    @cached_property
    def transition_count(self) -> int:
        return int(np.isfinite(self.stacked.reward).sum())


def _no_one_table(mdp: MDP) -> Transitions:
    raise ModelError("This needs one table for all stages, and the model has one for each.")


# Within the class, this would be taken for the field's default.
StagedMDP.transitions = property(_no_one_table)  # type: ignore[assignment]


class StagedRows(NamedTuple):
    """A raw table, with the stage, state and action of each of its pairs, in any order."""

    states: Labels
    actions: Labels
    stage: np.ndarray
    state: np.ndarray
    action: np.ndarray
    raw: Transitions

    def describe(self, pair: int) -> str:
        state, action = self.states[self.state[pair]], self.actions[self.action[pair]]
        return f"state {state!r} at stage {self.stage[pair]}, action {action!r}"

    def keeping(self, pairs: np.ndarray) -> "StagedRows":
        if pairs.all():
            return self
        columns = (column[pairs] for column in (self.stage, self.state, self.action))
        return StagedRows(self.states, self.actions, *columns, self.raw.keeping(pairs))  # type: ignore[call-arg]

    def in_order(self, rank: Any) -> "StagedRows":
        """With the states at these positions first to last."""
        if (np.diff(rank) > 0).all():
            return self
        place = np.argsort(rank).astype(np.int32)
        raw = self.raw._replace(next_state=place[self.raw.next_state])
        return self._replace(states=self.states.subset(rank), state=place[self.state], raw=raw)

    @staticmethod
    def joined(parts: list["StagedRows"]) -> "StagedRows":
        """They number their states and actions as the last does."""
        raws = [part.raw for part in parts]
        first = offsets(np.concatenate([np.diff(raw.first) for raw in raws]))
        outcomes = map(np.concatenate, zip(*(raw.columns.values() for raw in raws), strict=True))
        pairs = map(np.concatenate, zip(*(part[2:5] for part in parts), strict=True))
        return StagedRows(*parts[-1][:2], *pairs, Transitions(first, *outcomes))  # type: ignore[call-arg, arg-type]


def check_stage_size(stages: int, count: int) -> None:
    if stages * count > MAX_STAGE_PAIRS:
        raise ModelError(
            f"There are {stages:,} stages of {count:,} states or pairs of state and action, and "
            f"the limit on their product is {MAX_STAGE_PAIRS:,}. Use fewer, or a simulator."
        )


def build_staged(rows: StagedRows, known: np.ndarray, settings: Settings) -> MDP:
    """Validate `rows`. A state that is `known` at a stage, and has no pairs there, is terminal."""
    objective, width = Objective.of(settings), len(rows.actions)
    sound, forbidden = sound_pairs(rows, rows.raw, objective)
    idle = np.where(known, 0.0, np.nan)
    idle[rows.stage[forbidden], rows.state[forbidden]] = -np.inf
    idle[rows.stage[sound], rows.state[sound]] = 1.0  # for now, to mark those that act
    listed = sound | np.isinf(idle[rows.stage, rows.state])
    keys, pair = number_keys(rows.state[listed].astype(np.int64) * width + rows.action[listed])
    check_stage_size(len(known), len(keys))
    rows, pair = rows.keeping(sound), pair[sound[listed]]
    offered = np.zeros((len(known), len(keys)), np.bool_)
    offered[rows.stage, pair] = True
    choices = Choices.of(rows.states, rows.actions, *np.divmod(keys, max(width, 1)))
    _end_at_terminals(rows, idle, (choices.counts == 0) & known.any(axis=0))
    if not len(keys):
        raise ModelError("No state has an available action, so there is nothing to decide.")
    stacked = _stacked(rows.raw, rows.stage * len(keys) + pair, offered.size, objective)
    return StagedMDP(
        dataclasses.replace(choices, offered=offered),
        objective,
        np.zeros(len(rows.states)),
        stacked=compacted(stacked, np.ones(offered.size, np.bool_), np.zeros_like(known[0])),
        idle_values=np.where(idle == 1, 0.0, idle),
    ).replace(**{"start": None} | settings)


def _end_at_terminals(rows: StagedRows, idle: np.ndarray, always: np.ndarray) -> None:
    raw, later = rows.raw, np.vstack([idle[1:], ~always])
    if (later == 1).all():
        return
    ahead = later[np.repeat(rows.stage, np.diff(raw.first)), raw.next_state]
    raw.terminated[ahead == 0] = True
    for outcome in np.flatnonzero(np.isnan(ahead) & ~raw.terminated & (raw.probability > 0))[:1]:
        raise ModelError(
            f"In {rows.describe(int(raw.first.searchsorted(outcome, 'right')) - 1)}, the next "
            f"state {brief(rows.states[raw.next_state[outcome]])} has no actions at the next "
            "stage. Give it some, or mark the outcome as terminated."
        )


def _stacked(raw: Transitions, row: np.ndarray, count: int, objective: Objective) -> Transitions:
    """Each pair's outcomes in its `row` of so many. Any other row has one, which is the worst."""
    sizes = np.ones(count, np.int64)
    sizes[row] = np.diff(raw.first)
    first, columns, blanks = offsets(sizes), [], (0, 1.0, objective.worst, True, 0.0)
    unused = np.delete(first[:-1], row)
    for blank, column in zip(blanks, raw.columns.values(), strict=False):
        columns.append(placed := np.empty((first[-1], *column.shape[1:]), column.dtype))
        placed[unused], width = blank, placed[0].nbytes
        source, target = (each.reshape(-1).view(np.uint8) for each in (column, placed))
        _copy_blocks(source, width * raw.first, target, width * first[row])
    return Transitions(first, *columns)


@lean_kernel
def _copy_blocks(source: np.ndarray, first: np.ndarray, target: np.ndarray, to: np.ndarray) -> None:
    for block in range(len(to)):
        begin, place = np.uint64(first[block]), np.uint64(to[block])
        for at in range(np.uint64(first[block + 1] - first[block])):
            target[place + at] = source[begin + at]
