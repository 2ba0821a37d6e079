"""What to do in each state."""

import inspect
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief, check_count, check_number
from bellmark.base.messages import Remedy
from bellmark.model.choices import Choices
from bellmark.model.objective import Objective
from bellmark.model.per_state import ROUNDING
from bellmark.model.result import Result
from bellmark.model.terms.staging import goes_by_stage, stage_parameter, with_stage
from bellmark.states.labels import Labels, as_label
from bellmark.states.layout import keyed
from bellmark.states.space import StateSpace

_REPEATS, _REPEAT_SECONDS = 2_000, 0.5
"""How long a function is asked again: enough to catch one that draws in 1% of calls."""


class NoAction(ModelError):
    """A policy was asked about a state that it does not cover."""


class NeverMet(NoAction):
    """A learned policy was asked about a state that learning never met."""


class Policy(Result):
    """A deterministic or stochastic rule for acting.

    `rule` is a mapping or function from a state to an action, or to a mapping from actions to
    probabilities. A function with a parameter called `stage` is given it. Subclasses override
    `probabilities`.

    >>> bm.Policy({"good": "run", "worn": {"run": 0.2, "fix": 0.8}}).actions(["good", "worn"])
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
            state = keyed(state)
            choice = self._staged(state, stage) if self._staged else self.rule(state)
        if not isinstance(choice, Mapping):
            return {as_label(choice, "action"): 1.0}
        name = f"In state {brief(state)}, the policy's probability"
        total = sum(check_number(f"{name} of {a!r}", p, 0, 1) for a, p in choice.items())
        if abs(total - 1) > ROUNDING:
            raise ModelError(f"{name} of all actions sums to {total:g}. Make it sum to 1.")
        return {action: share / total for action, share in choice.items() if share > 0}

    @cached_property
    def _staged(self) -> Callable[[Any, int], Any] | None:
        return with_stage(self.rule, 1) if stage_parameter(self.rule, 1) else None

    def over(self, horizon: int | None) -> "Policy":
        """This policy for a problem. A function that takes a `stage` has a rule for each one."""
        if type(self) is Policy and goes_by_stage(horizon, (self.rule, 1)):
            return _ByStage(self.rule, horizon or 1)
        return self

    def check_stages(self, objective: Objective) -> None:
        """Refuse an objective whose horizon is not the one that this policy was made for."""
        if self.stages not in (1, objective.horizon):
            raise ModelError(
                f"The policy has {self.stages:,} stages, but the objective is {objective}.",
                Remedy("Give {horizon}.", horizon=self.stages),
            )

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
        if hasattr(state, "keys") and "stage" in state and self.reads_stage:
            stage = state["stage"]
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
        """The likeliest action in each of a list, an array or a frame of `states`.

        A frame's column called `stage`, or a dict's key, stands in for that argument.
        """
        if not self.reads_stage:
            return self.actions_at(states, stage)
        if "stage" in getattr(states, "columns", ()):
            stages, chosen = np.asarray(states["stage"]), np.full(len(states), None)
            for each in set(stages.tolist()):
                rows = np.flatnonzero(stages == stage_row(each, self.stages))
                found = self.actions_at(getattr(states, "iloc", states)[rows], each)
                chosen[rows] = np.fromiter(found, object)
            return chosen.tolist()
        if isinstance(states, list | tuple) and any(hasattr(each, "keys") for each in states[:1]):
            return [self.action(state, stage) for state in states]
        return self.actions_at(states, stage)

    def actions_at(self, states: Any, stage: int) -> list[Any]:
        """`actions`, all at one stage."""
        return self.actions_or(self, states, stage)

    @property
    def state_names(self) -> tuple[str, ...]:
        """Those of the state's parts, if it knows them."""
        return ()

    @property
    def reads_stage(self) -> bool:
        """Whether what a dict or a frame holds as `stage` is the stage, and no part of a state."""
        return self.stages > 1 and "stage" not in self.state_names

    def actions_or(self, other: "Policy", states: Any, stage: int) -> list[Any]:
        """`actions`, where `other` answers for each state that cannot be looked up at once."""
        if hasattr(states, "columns"):
            states = StateSpace.of_frame(states).each(states)
        elif hasattr(states, "shape") and states.ndim < 3:
            states = map(as_label, states.tolist())
        return [other.action(state, stage) for state in states]

    def with_fallback(self, fallback: Any) -> "Policy":
        """This policy, following `fallback` in states for which it has no action.

        `fallback` is any policy, or one action to take in all such states.
        """
        is_policy = isinstance(fallback, Policy | Mapping) or hasattr(fallback, "policy")
        if is_policy or callable(fallback):
            return FallbackPolicy(self, policy_of(fallback))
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
        weights = np.zeros((self.stages, choices.pair_count))
        positions = np.flatnonzero(choices.counts)
        asked = []
        for position, state in zip(positions.tolist(), choices.states.take(positions), strict=True):
            for stage in range(self.stages):
                row = min(stage, len(choices.acting) - 1)
                try:
                    if self.stages > 1 and not choices.acting[row, position]:
                        raise NeverMet
                    shares = self.probabilities(state, stage)
                except NeverMet:
                    weights[stage, choices.first_offered[row, position]] = 1.0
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

    def over(self, horizon: int | None) -> Policy:
        return FallbackPolicy(self.first.over(horizon), self.fallback.over(horizon))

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

    def actions_at(self, states: Any, stage: int) -> list[Any]:
        return self.first.actions_or(self, states, stage)

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.first.state_names or self.fallback.state_names

    @property
    def is_code(self) -> bool:
        return self.first.is_code or self.fallback.is_code


def policy_of(policy: Any) -> Policy:
    """A `Policy` from one, from a result that has one, or from a mapping or function."""
    if inspect.ismethod(policy) and policy.__name__ in ("action", "probabilities"):
        owner = getattr(policy.__self__, "policy", policy.__self__)
        if isinstance(owner, Policy):
            return _ByStage(policy, owner.stages)
    policy = getattr(policy, "policy", policy)
    return policy if isinstance(policy, Policy) else Policy(policy)


class _ByStage(Policy):
    """A function of the state and the stage, such as `solution.action`."""

    def __init__(self, rule: Any, stages: int) -> None:
        self.rule, self.stages = rule, stages

    @property
    def reads_stage(self) -> bool:
        return False  # what its states hold is not known


def masked_actions(own: Labels, mask: Any) -> Labels | None:
    """What a mask's flags stand for. None for positions, of which `own` may list only some."""
    return None if all(type(each) is int and 0 <= each < np.size(mask) for each in own) else own


def stage_row(stage: int, stages: int) -> int:
    """The row that holds `stage`, in a table with one row for each stage or one for all."""
    return 0 if stages == 1 else check_count("stage", stage, 0, stages - 1)
