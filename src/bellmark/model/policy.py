"""What to do in each state."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.model.choices import Choices
from bellmark.model.labels import as_label
from bellmark.model.mdp import ROUNDING
from bellmark.model.result import Result, ResultTable

Actions = Sequence[Any] | Callable[[Any], Sequence[Any]]
"""The available actions: the same in every state, or a function of the state."""


class Policy(Result):
    """A deterministic or stochastic rule for acting.

    `rule` is a mapping or function from a state to an action, or to a mapping from actions to
    probabilities. Subclasses override `probabilities`.
    """

    stages: int = 1
    """How many stages have a rule of their own; 1 if the rule never changes."""

    def __init__(self, rule: Mapping[Any, Any] | Callable[[Any], Any]) -> None:
        if not isinstance(rule, Mapping) and not callable(rule):
            raise ModelError(
                f"A policy is a Policy, a mapping or a function of the state, not {rule!r}."
            )
        self.rule = rule

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        """The actions that may be taken in `state`, with their probabilities."""
        if isinstance(self.rule, Mapping):
            try:
                choice = self.rule[as_label(state)]
            except KeyError:
                raise ModelError(
                    f"The policy has no action for state {state!r}. Add one."
                ) from None
        else:
            choice = self.rule(state)
        if not isinstance(choice, Mapping):
            return {as_label(choice, "action"): 1.0}
        name = f"In state {state!r}, the policy's probability"
        total = sum(check_number(f"{name} of {a!r}", p, 0, 1) for a, p in choice.items())
        if abs(total - 1) > ROUNDING:
            raise ModelError(f"{name} of all actions sums to {total:g}. Make it sum to 1.")
        return {action: share / total for action, share in choice.items() if share > 0}

    def action(self, state: Any, stage: int = 0, rng: np.random.Generator | None = None) -> Any:
        """The likeliest action, or one drawn with `rng`. None in a terminal state."""
        shares = self.probabilities(state, stage)
        if rng is None or len(shares) < 2:
            return max(shares, key=shares.__getitem__, default=None)
        draw = rng.random()
        for action, share in shares.items():  # noqa: B007 - the last takes any rounding
            draw -= share
            if draw < 0:
                break
        return action

    def weights_on(self, choices: Choices) -> np.ndarray:
        """The probability of each pair of `choices`, with a row for each stage."""
        weights = np.zeros((self.stages, choices.pair_count))
        for state in choices.states.take(np.flatnonzero(choices.counts)):
            for stage in range(self.stages):
                shares = self.probabilities(state, stage)
                if not shares:
                    raise ModelError(f"The policy has no action for state {state!r}. Add one.")
                for action, share in shares.items():
                    weights[stage, choices.pair(state, action)] += share
        return weights

    def likeliest(self, choices: Choices, stage: int = 0) -> np.ndarray:
        """The likeliest pair of each state of `choices`, or -1."""
        return choices.best_pairs(self.weights_on(choices)[stage_row(stage, self.stages)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class TablePolicy(Policy):
    """A policy over listed states.

    `table` has a row for each stage. A row holds either integers, the chosen pair of each state
    (-1 if it is terminal), or floats, the probability of each pair. A state that is not listed
    gets the first of its `fallback` actions, if there are any.
    """

    def __init__(
        self, choices: Choices, table: np.ndarray, fallback: Actions | None = None
    ) -> None:
        self.choices, self.table, self.fallback = choices, np.atleast_2d(table), fallback
        self.stages = len(self.table)
        self.deterministic = self.table.dtype.kind == "i"

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        choices, row = self.choices, self.table[stage_row(stage, self.stages)]
        position = choices.states.find(state)
        if position is None:
            if self.fallback is not None:
                return dict.fromkeys(actions_in(self.fallback, state)[:1], 1.0)
            position = choices.states.position(state)
        if self.deterministic:
            return {choices.action_of(row[position]): 1.0} if row[position] >= 0 else {}
        return {choices.action_of(p): float(row[p]) for p in choices.pairs(position) if row[p] > 0}

    def weights_on(self, choices: Choices) -> np.ndarray:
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
        np.put_along_axis(weights, self.table[:, own.counts > 0], 1.0, axis=1)
        return weights

    def likeliest(self, choices: Choices, stage: int = 0) -> np.ndarray:
        if self.choices is choices and self.deterministic:
            return self.table[stage_row(stage, self.stages)]
        return super().likeliest(choices, stage)

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        return self.tabulate().with_bare_states(np.flatnonzero(self.choices.counts == 0)), {}

    def tabulate(self) -> ResultTable:
        """A row for each action that may be taken: `[stage,] state, action[, probability]`."""
        choices = self.choices
        stage, column = np.nonzero(self.table >= 0 if self.deterministic else self.table)
        pair = self.table[stage, column] if self.deterministic else column
        return ResultTable(
            **({"stage": stage} if self.stages > 1 else {}),
            state=(choices.states, choices.pair_state[pair]),
            action=(choices.actions, choices.pair_action[pair]),
            **({} if self.deterministic else {"probability": self.table[stage, pair]}),
        )

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "stochastic"
        stages = f", {self.stages:,} stages" if self.stages > 1 else ""
        return f"Policy({kind}, {len(self.choices.states):,} states{stages})"


PolicyLike = Policy | Mapping[Any, Any] | Callable[[Any], Any]


def as_policy(policy: Any) -> Policy:
    """A `Policy` from one, from a result that has one, or from a mapping or function."""
    if inspect.ismethod(policy) and policy.__name__ in ("action", "probabilities"):
        owner = getattr(policy.__self__, "policy", policy.__self__)
        if isinstance(owner, Policy) and owner.stages > 1:
            return _ByStage(policy, owner.stages)
    policy = getattr(policy, "policy", policy)
    return policy if isinstance(policy, Policy) else Policy(policy)


class _ByStage(Policy):
    """A method such as `solution.action`, which would answer for stage 0 if it were not told."""

    def __init__(self, method: Callable[..., Any], stages: int) -> None:
        self._method, self.stages = method, stages

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return Policy(partial(self._method, stage=stage)).probabilities(state)


def uniform_policy(choices: Choices) -> TablePolicy:
    """Every available action with equal probability."""
    return TablePolicy(choices, 1.0 / choices.counts[choices.pair_state])


def actions_in(actions: Actions, state: Any) -> tuple[Any, ...]:
    return checked_actions(actions(state), state) if callable(actions) else tuple(actions)


def checked_actions(given: Any, state: Any) -> tuple[Any, ...]:
    """What a user's `actions` function gave for `state`, as a tuple."""
    if (offered := listed_actions(given)) is None:
        raise ModelError(
            f"In state {state!r}, actions gave {given!r}. It must give a list of actions, "
            "which is empty if the state is terminal."
        )
    return offered


def refuse_action_table(actions: Any) -> None:
    """A mapping's keys would pass for the actions, even where they are the states."""
    lists = list(map(listed_actions, actions.values())) if isinstance(actions, Mapping) else [None]
    if None not in lists and not _are_offsets(list(actions.values())):
        raise ModelError(
            "actions is a mapping, whose keys could be states or actions. If they are states, "
            "give lambda state: actions[state]. If they are actions, give list(actions)."
        )


def _are_offsets(values: list[Any]) -> bool:
    """Whether `values` are like those of {"north": (0, 1), "east": (1, 0)}."""
    numeric = all(
        isinstance(each, tuple) and all(isinstance(part, Real) for part in each) for each in values
    )
    return numeric and len(set(values)) == len(values) and len(set(map(len, values))) == 1


def listed_actions(given: Any) -> tuple[Any, ...] | None:
    """`given` as a tuple of labels, or None if it is no collection of actions."""
    if not isinstance(given, tuple | list | range):
        if isinstance(given, str | bytes) or not np.iterable(given):
            return None
        if isinstance(given, np.ndarray):
            given = given.tolist()
        elif isinstance(given, set | frozenset):
            given = sorted(given, key=repr)  # a set's own order differs from process to process
    offered: tuple[Any, ...] = as_label(tuple(given), "list of actions")
    return offered


def stage_row(stage: int, stages: int) -> int:
    """The row that holds `stage`, in a table with one row for each stage or one for all."""
    return 0 if stages == 1 else check_count("stage", stage, 0, stages - 1)
