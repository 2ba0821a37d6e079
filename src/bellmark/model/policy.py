"""What to do in each state."""

import inspect
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief, check_count, check_number
from bellmark.model.choices import Choices
from bellmark.model.labels import Labels, as_label
from bellmark.model.mdp import ROUNDING
from bellmark.model.policy_arrays import array_table
from bellmark.model.result import Result, ResultTable
from bellmark.model.states import StateSpace

Actions = Sequence[Any] | Callable[[Any], Sequence[Any]]
"""The available actions: the same in every state, or a function of the state."""


_REPEATS, _REPEAT_SECONDS = 2_000, 0.5
"""How long a function is asked again: enough to catch one that draws in 1% of calls."""


class NoAction(ModelError):
    """A policy was asked about a state that it does not cover."""


class NeverMet(NoAction):
    """A learned policy was asked about a state that learning never met."""


class Policy(Result):
    """A deterministic or stochastic rule for acting.

    `rule` is a mapping or function from a state to an action, or to a mapping from actions to
    probabilities. Subclasses override `probabilities`.

    >>> Policy({"good": "run", "worn": {"run": 0.2, "fix": 0.8}}).actions(["good", "worn"])
    ['run', 'fix']
    """

    stages: int = 1
    """How many stages have a rule of their own; 1 if the rule never changes."""

    def __init__(self, rule: Mapping[Any, Any] | Callable[[Any], Any]) -> None:
        if not isinstance(rule, Mapping) and not callable(rule):
            raise ModelError(
                f"A policy is a Policy, a mapping or a function of the state, not {brief(rule)}."
            )
        self.rule = rule

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        """The actions that may be taken in `state`, with their probabilities."""
        if isinstance(self.rule, Mapping):
            try:
                choice = self.rule[as_label(state)]
            except KeyError:  # a key may be spelt another way, or hold NaN
                if (found := self._keys.find(state)) is None:
                    raise _no_action(state) from None
                choice = self.rule[self._keys[found]]
        else:
            choice = self.rule(state)
        if not isinstance(choice, Mapping):
            return {as_label(choice, "action"): 1.0}
        name = f"In state {brief(state)}, the policy's probability"
        total = sum(check_number(f"{name} of {a!r}", p, 0, 1) for a, p in choice.items())
        if abs(total - 1) > ROUNDING:
            raise ModelError(f"{name} of all actions sums to {total:g}. Make it sum to 1.")
        return {action: share / total for action, share in choice.items() if share > 0}

    @cached_property
    def _keys(self) -> Labels:
        return Labels(self.rule if isinstance(self.rule, Mapping) else ())

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        """A score for each action that the policy would consider: the higher, the sooner."""
        return self.probabilities(state, stage)

    def action(
        self, state: Any, stage: int = 0, rng: np.random.Generator | None = None, mask: Any = None
    ) -> Any:
        """The likeliest action, or one drawn with `rng`. None in a terminal state.

        `mask` has a flag for each of the problem's actions, as Gymnasium's `action_mask` has. A
        learned policy then takes the best action that is allowed.
        """
        shares = self.probabilities(state, stage)
        if mask is not None and shares:
            shares = self._masked(shares, state, stage, self.allowed_by(mask))
        if rng is None or len(shares) < 2:
            return max(shares, key=shares.__getitem__, default=None)
        draw = rng.random() * sum(shares.values())
        for action, share in shares.items():  # noqa: B007 - the last takes any rounding
            draw -= share
            if draw < 0:
                break
        return action

    def actions(self, states: Any, stage: int = 0) -> list[Any]:
        """The likeliest action in each of a list, an array or a frame of `states`."""
        if hasattr(states, "columns"):
            states = StateSpace.of_frame(states).each(states)
        elif hasattr(states, "shape") and states.ndim < 3:
            states = map(as_label, states.tolist())
        return [self.action(state, stage) for state in states]

    def with_fallback(self, fallback: Any) -> "Policy":
        """This policy, following `fallback` in states for which it has no action.

        `fallback` is any policy, or one action to take in all such states.
        """
        is_policy = isinstance(fallback, Policy | Mapping) or hasattr(fallback, "policy")
        if is_policy or callable(fallback):
            return FallbackPolicy(self, as_policy(fallback))
        return FallbackPolicy(self, ConstantPolicy(as_label(fallback, "action")))

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        """Those of `actions` that `mask` allows. Actions that are not listed are its positions."""
        flags = np.asarray(mask)
        if (
            flags.ndim != 1
            or not np.isin(flags, (0, 1)).all()
            or len(flags) != len(actions or flags)
        ):
            each = f"each of {len(actions)} actions" if actions else "each action"
            raise ModelError(f"A mask has a 1 or a 0 for {each}, unlike {brief(mask)}.")
        return set((actions or Labels(range(len(flags)))).take(np.flatnonzero(flags)))

    def _masked(
        self, shares: dict[Any, float], state: Any, stage: int, allowed: set[Any]
    ) -> dict[Any, float]:
        if kept := {action: share for action, share in shares.items() if action in allowed}:
            return kept
        scores = self.preferences(state, stage)
        if not (others := [action for action in scores if action in allowed]):
            raise ModelError(f"In state {brief(state)}, the mask allows no action of the policy's.")
        return {max(others, key=scores.__getitem__): 1.0}

    def weights_on(self, choices: Choices) -> np.ndarray:
        """The probability of each pair of `choices`, with a row for each stage.

        Where a learned policy never met a state, it takes the first action there.
        """
        weights, positions = (
            np.zeros((self.stages, choices.pair_count)),
            np.flatnonzero(choices.counts),
        )
        asked = []
        for position, state in zip(positions.tolist(), choices.states.take(positions), strict=True):
            for stage in range(self.stages):
                try:
                    shares = self.probabilities(state, stage)
                except NeverMet:
                    weights[stage, choices.first_pair[position]] = 1.0
                    continue
                if not shares:
                    raise _no_action(state)
                for action, share in shares.items():
                    weights[stage, choices.pair(state, action)] += share
                asked.append((state, stage, shares))
        if self.is_code:
            self._refuse_drawing(asked)
        return weights

    def likeliest(self, choices: Choices, stage: int = 0) -> np.ndarray:
        """The likeliest pair of each state of `choices`, or -1."""
        return choices.best_pairs(self.weights_on(choices)[stage_row(stage, self.stages)])

    @property
    def is_code(self) -> bool:
        """Whether the answers come from a user's own code, which might draw them at random."""
        own_class = not type(self).__module__.startswith("bellmark.")
        return own_class or callable(getattr(self, "rule", None))

    def _refuse_drawing(self, asked: list[tuple[Any, int, dict[Any, float]]]) -> None:
        deadline = time.monotonic() + _REPEAT_SECONDS
        for _ in range(1 + _REPEATS // max(len(asked), 1)):
            for state, stage, shares in asked:
                if not _alike(shares, again := self.probabilities(state, stage)):
                    raise ModelError(
                        f"In state {brief(state)}, the policy gave {brief(list(shares))} and then "
                        f"{brief(list(again))}, so it has no exact value. If it acts at random, "
                        "return a mapping from actions to probabilities in place of one draw."
                    )
            if time.monotonic() > deadline:
                return

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _no_action(state: Any) -> NoAction:
    return NoAction(f"The policy has no action for state {brief(state)}. Add one.")


def _alike(first: dict[Any, float], second: dict[Any, float]) -> bool:
    return first.keys() == second.keys() and all(math.isclose(first[k], second[k]) for k in first)


class ConstantPolicy(Policy):
    """The same action in every state."""

    def __init__(self, choice: Any) -> None:
        self.choice = choice

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return {self.choice: 1.0}


class FallbackPolicy(Policy):
    """`first`, and `fallback` in the states for which that has no action."""

    def __init__(self, first: Policy, fallback: Policy) -> None:
        self.first, self.fallback, self.stages = first, fallback, max(first.stages, fallback.stages)

    def _deciding(self, state: Any, stage: int) -> Policy:
        try:
            return self.first if self.first.probabilities(state, stage) else self.fallback
        except NoAction:
            return self.fallback

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return self._deciding(state, stage).probabilities(state, stage)

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return self._deciding(state, stage).preferences(state, stage)

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        return self.first.allowed_by(mask, actions)

    def actions(self, states: Any, stage: int = 0) -> list[Any]:
        if not isinstance(self.first, TablePolicy):
            return super().actions(states, stage)
        chosen = self.first.listed_actions(states, stage)
        if None in chosen:
            each = self.first.choices.states.space.each(states)
            pairs = zip(chosen, each, strict=True)
            return [self.action(state, stage) if own is None else own for own, state in pairs]
        return chosen

    @property
    def is_code(self) -> bool:
        return self.first.is_code or self.fallback.is_code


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
        own = self.choices.actions
        # A table may list only some of the numbers, and not in order.
        numbered = all(type(each) is int and 0 <= each < np.size(mask) for each in own)
        return super().allowed_by(mask, actions or (None if numbered else own))

    def actions(self, states: Any, stage: int = 0) -> list[Any]:
        return self._actions_at(self._positions(states), stage)

    def listed_actions(self, states: Any, stage: int = 0) -> list[Any]:
        """`actions`, with None for a state that is not listed."""
        return self._actions_at(self.choices.states.positions(states), stage)

    def _positions(self, states: Any) -> np.ndarray:
        positions = self.choices.states.positions(states)
        for row in np.flatnonzero(positions < 0)[:1].tolist():
            self.position(self.choices.states.space.each(states[row : row + 1])[0])
        return positions

    def _actions_at(self, positions: np.ndarray, stage: int) -> list[Any]:
        choices, row = self.choices, self.table[stage_row(stage, self.stages)]
        pairs = np.where(
            positions < 0, -1, (row if self.deterministic else choices.best_pairs(row))[positions]
        )
        numbers = np.where(pairs < 0, -1, choices.pair_action[pairs])
        return list(map([*choices.actions, None].__getitem__, numbers.tolist()))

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

    def to_array(self) -> np.ndarray:
        """Each state's action as its position among `all_actions`, or -1 if it is terminal.

        A stochastic policy gives its probabilities, as states × actions. Any stages come first.
        """
        choices, table = self.choices, self.table[0] if self.stages == 1 else self.table
        if self.deterministic:
            return np.where(table < 0, -1, choices.pair_action[table]).astype(np.int64)
        return choices.by_action(table, 0.0)

    @property
    def all_actions(self) -> Labels:
        return self.choices.actions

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


PolicyLike = Policy | Mapping[Any, Any] | Callable[[Any], Any] | Sequence[Any] | np.ndarray


def as_policy(policy: Any, problem: Any = None) -> Policy:
    """A `Policy` from one, from a result that has one, or from a mapping, function or array."""
    if hasattr(policy, "iloc"):  # pandas has labels, which may be in another order
        return Policy(policy.to_dict("index") if policy.ndim == 2 else policy.to_dict())
    if isinstance(policy, list | tuple) or hasattr(policy, "__array__"):
        return TablePolicy(*array_table(policy, getattr(problem, "choices", None)))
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
            f"In state {brief(state)}, actions gave {brief(given)}. It must give a list of "
            "actions, which is empty if the state is terminal."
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
