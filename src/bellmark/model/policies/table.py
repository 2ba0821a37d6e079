"""A policy over listed states."""

from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import NeverMet, NoAction, Policy, masked_actions, stage_row
from bellmark.model.result import ResultTable
from bellmark.states.labels import Labels


class TablePolicy(Policy):
    """A policy over listed states.

    `table` has a row for each stage. A row holds either integers, the chosen pair of each state
    (-1 if it is terminal), or floats, the probability of each pair. `scores`, a number for each
    stage and pair, rank the actions where a mask forbids the chosen one. A policy that was
    `learned` lists only the states that learning met.
    """

    def __init__(
        self,
        choices: Choices,
        table: np.ndarray,
        learned: bool = False,
        scores: np.ndarray | None = None,
    ) -> None:
        self.choices, self.table = choices, np.atleast_2d(table)
        self.learned, self.scores = learned, scores
        self.stages = len(self.table)
        self.deterministic = self.table.dtype.kind == "i"

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        choices, row = self.choices, self.table[stage_row(stage, self.stages)]
        position = self.position(state)
        if self.deterministic:
            return {choices.action_of(row[position]): 1.0} if row[position] >= 0 else {}
        return {choices.action_of(p): float(row[p]) for p in choices.pairs(position) if row[p] > 0}

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.choices.states.names

    def position(self, state: Any) -> int:
        """Where `state` is listed, or an error that says why it is not."""
        states = self.choices.states
        if (found := states.find(state)) is not None:
            return found
        if not states.could_hold(state):
            raise ModelError(states.unknown(state))
        if not self.learned:
            raise NoAction(states.unknown(state))
        raise NeverMet(
            f"Learning never met the state {brief(state)}, so nothing is known of it. Learn for "
            "longer, or say what to do in such states with policy.with_fallback(...)."
        )

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        if self.scores is None:
            return self.probabilities(state, stage)
        scores = np.atleast_2d(self.scores)[stage_row(stage, self.stages)]
        pairs = self.choices.pairs(self.position(state))
        return {self.choices.action_of(pair): float(scores[pair]) for pair in pairs}

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        return super().allowed_by(mask, actions or masked_actions(self.choices.actions, mask))

    def actions_or(self, other: Policy, states: Any, stage: int) -> list[Any]:
        chosen = self.listed_actions(states, stage)
        if None in chosen:
            pairs = zip(chosen, self.choices.states.space.each(states), strict=True)
            return [other.action(state, stage) if own is None else own for own, state in pairs]
        return chosen

    def listed_actions(self, states: Any, stage: int = 0) -> list[Any]:
        """`actions`, with None for a state that is not listed."""
        return self._taken(self.choices.states.positions(states), stage)

    def _taken(self, positions: np.ndarray, stage: int) -> list[Any]:
        choices, row = self.choices, self.table[stage_row(stage, self.stages)]
        pairs = np.where(
            positions < 0, -1, (row if self.deterministic else choices.best_pairs(row))[positions]
        )
        numbers = choices.actions_of(pairs)
        return list(map([*choices.actions, None].__getitem__, numbers.tolist()))

    def weights_on(self, choices: Choices) -> np.ndarray:
        weights = self._weights_on(choices)
        if self.learned and choices.offered is not None and self.stages == len(choices.offered):
            # It may have met a state only at other stages, where the actions were others.
            stage, state = np.nonzero(choices.reduce(np.add, weights * ~choices.offered))
            weights = weights * choices.offered
            weights[stage, choices.first_offered[stage, state]] = 1.0
        return weights

    def _weights_on(self, choices: Choices) -> np.ndarray:
        own = self.choices
        same = own is choices or (
            np.array_equal(own.first_pair, choices.first_pair)
            and np.array_equal(own.pair_action, choices.pair_action)
            and (own.actions, own.states) == (choices.actions, choices.states)
        )
        if not same:
            return super().weights_on(choices)
        if not self.deterministic:
            return self.table
        weights = np.zeros((self.stages, own.pair_count))
        # At a stage that offers a state nothing, its first pair stands in.
        pairs = np.where(self.table < 0, own.first_pair[:-1], self.table)
        np.put_along_axis(weights, pairs[:, own.counts > 0], 1.0, axis=1)
        return weights

    def likeliest(self, choices: Choices, stage: int = 0) -> np.ndarray:
        if self.choices is choices and self.deterministic:
            return self.table[stage_row(stage, self.stages)]
        return super().likeliest(choices, stage)

    def to_array(self) -> np.ndarray:
        """Each state's action as its position among `all_actions`, or -1 if it is terminal.

        A stochastic policy gives its probabilities, as states × actions. Any stages come first.
        """
        choices, table = self.choices, self.table[0] if self.stages == 1 else self.table
        if self.deterministic:
            return choices.actions_of(table).astype(np.int64)
        return choices.by_action(table, 0.0)

    @property
    def all_actions(self) -> Labels:
        return self.choices.actions

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        return self.tabulate().with_bare_states(np.flatnonzero(self.choices.counts == 0)), {}

    def tabulate(self) -> ResultTable:
        """A row for each action that may be taken: `[stage,] state, action[, probability]`."""
        choices = self.choices
        listed = self.table >= 0 if self.deterministic else self.table > 0
        if self.deterministic:  # a state that acts at any stage has a row at each
            listed[:] = listed.any(axis=0)
        stage, column = np.nonzero(listed)
        pair = self.table[stage, column] if self.deterministic else column
        return ResultTable(
            **({"stage": stage} if self.stages > 1 else {}),
            state=(choices.states, column if self.deterministic else choices.pair_state[pair]),
            action=(choices.actions, choices.actions_of(pair)),
            **({} if self.deterministic else {"probability": self.table[stage, pair]}),
        )

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "stochastic"
        stages = f", {self.stages:,} stages" if self.stages > 1 else ""
        return f"Policy({kind}, {len(self.choices.states):,} states{stages})"


def uniform_policy(choices: Choices) -> TablePolicy:
    """Every available action with equal probability."""
    if choices.offered is None:
        return TablePolicy(choices, 1.0 / choices.counts[choices.pair_state])
    weights = (choices.offered | ~choices.acting[:, choices.pair_state]).astype(float)
    return TablePolicy(choices, weights / choices.reduce(np.add, weights)[:, choices.pair_state])
