"""Listing every state that an outcomes function reaches, in Python."""

import struct
from bisect import bisect
from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.arrays import offsets
from bellmark.base.errors import BellmarkError, ModelError, brief
from bellmark.base.messages import Message, Remedy
from bellmark.model.actions import MAX_ACTIONS, Actions, checked_actions, listed_actions
from bellmark.model.choices import Choices
from bellmark.model.objective import Objective
from bellmark.model.terms.measures import refuse_other_order, reward_advice
from bellmark.model.transitions import Transitions
from bellmark.states.labels import Labels, hashable

Outcomes = Callable[..., Iterable[tuple[Any, ...]]]
"""`outcomes(state, action)` yields `(probability, next_state, reward[, terminated])`."""

MAX_STATES = 2_000_000
MAX_TRANSITIONS = 150_000_000
MAX_OUTCOMES = 1_000_000
"""For one state and action."""

_BATCH = 10_000  # outcomes held as Python objects before they are packed into arrays
_ORDERED = frozenset({list, tuple, range})
_UNMET = 2**30  # above every state's number
FORM = "(probability, next_state, reward) or (probability, next_state, reward, terminated)"


class _FirstMet(dict[Hashable, int]):
    def __init__(self, first: int) -> None:
        self._first = first

    def __missing__(self, label: Hashable) -> int:
        self[label] = number = self._first + len(self)
        return number


class Listing:
    """A breadth-first search, which numbers states as it meets them and keeps their outcomes."""

    def __init__(
        self,
        outcomes: Outcomes,
        actions: Actions,
        objective: Objective,
        max_states: int,
        weight: str = "probability",
    ) -> None:
        self._weight, self._form = weight, FORM.replace("probability", weight)
        self.outcomes, self.actions, self.max_states = outcomes, actions, max_states
        self.forbidden, self.measures = objective.worst, objective.measures
        self.states: list[Hashable] = []
        self._number: dict[Hashable, int] = {}
        # An outcome that terminates is stored as ~number. These are its states, if not yet met.
        self._endings = _FirstMet(_UNMET)
        self._action_number = _FirstMet(0)
        self.explored = self._packed = 0
        self._counts, self._pair_action = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
        self._chunks: list[list[np.ndarray]] = [[np.zeros(1, np.int64)], [], [], []]

    def add(self, states: Iterable[Hashable]) -> None:
        for state in islice(states, self.max_states + 1):
            try:
                if self._number.setdefault(state, len(self.states)) == len(self.states):
                    self.states.append(state)
            except TypeError:
                raise ModelError(
                    f"The state {brief(state)} is not hashable. Use a tuple."
                ) from None

    def explore(self, report: Callable[[float], None], until: int | None = None) -> None:
        """List the outcomes of the states not yet explored, up to number `until` if it is given."""
        while self.explored < (len(self.states) if until is None else until):
            self.explore_batch(until)
            report(self.explored)

    @property
    def action_labels(self) -> Labels:
        return plain_labels(list(self._action_number))

    @property
    def outcomes_expected(self) -> float:
        """How many outcomes the states met so far will have."""
        return self._packed * len(self.states) / max(self.explored, 1)

    def explore_batch(self, until: int | None = None) -> None:
        """This loop runs once for each outcome, so it keeps to locals and calls little."""
        outcomes, number, states, endings = self.outcomes, self._number, self.states, self._endings
        offered, forbidden, measured = self.actions, self.forbidden, bool(self.measures)
        actions: Any = None if callable(offered) else listed_actions(offered)
        batch = _Batch([], list(actions or ()), [0], [], [], [])
        counts, taken, first, targets, probabilities, rewards = batch
        varying, size, count, limit = actions is None, len(states), 0, MAX_OUTCOMES
        most = None if until is None else until - self.explored
        # A list's iterator goes on to the items that are appended meanwhile.
        waiting = iter(states)
        waiting.__setstate__(self.explored)  # type: ignore[attr-defined]
        state = action = outcome = None
        try:
            for state in islice(waiting, most):
                if varying:
                    action = outcome = None
                    actions = offered(state)  # type: ignore[operator]
                    if type(actions) not in _ORDERED or actions[MAX_ACTIONS:]:
                        actions = checked_actions(actions, state)
                    taken += actions
                counts.append(len(actions))
                for action in actions:
                    outcome = None
                    for outcome in outcomes(state, action):
                        if len(outcome) == 3:
                            probability, following, reward = outcome
                            target = number.get(following)
                        else:
                            probability, following, reward, terminated = outcome
                            target = number.get(following)
                            if terminated:
                                if terminated != 1:
                                    raise ValueError("terminated must be True or False")
                                target = ~(endings[following] if target is None else target)
                        if target is None:
                            paid = reward[0] if measured else reward
                            if probability == 0.0 or paid == forbidden:
                                target = 0  # validation drops this outcome, so it leads nowhere
                            else:
                                number[following] = target = size
                                states.append(following)
                                size += 1
                        targets.append(target)
                        probabilities.append(probability)
                        rewards.append(reward)
                        count += 1
                        if count > limit and count > (limit := first[-1] + MAX_OUTCOMES):
                            raise ModelError(
                                f"State {brief(state)}, action {brief(action)} has over "
                                f"{MAX_OUTCOMES:,} outcomes. Stop the list, and give the last "
                                "outcome what is left."
                            )
                    first.append(count)
                if count >= _BATCH:
                    break
        except Exception as error:
            place = f"state {brief(state)}, action {brief(action)}"
            if _raised_here(error) and not isinstance(error, BellmarkError):
                raise ModelError(
                    f"In {place}, the outcome {brief(outcome)} cannot be read: {error}. "
                    f"The function must yield {self._form}, with a hashable state, and actions "
                    "must give a list.",
                    reward_advice(None, self.measures) if measured else "",
                ) from None
            error.add_note(f"While listing the outcomes of {place}.")
            raise
        self._pack(batch)
        if _holds_nan(states[-1]):  # no two are equal, so there would be no end to them
            raise ModelError(
                f"The next state {brief(states[-1])} holds a NaN. Give a number or None."
            )
        check_size(len(states), self._packed, self.max_states, states[-1])

    def _pack(self, batch: "_Batch") -> None:
        try:
            numbers = _array("d", batch.probabilities), self._amounts(batch.rewards)
            actions = _array("i", list(map(self._action_number.__getitem__, batch.actions)))
        except (struct.error, TypeError):
            raise ModelError(self._misfit(batch)) from None
        self._counts.append(_array("i", batch.counts))
        self._pair_action.append(np.tile(actions, (len(batch.first) - 1) // max(len(actions), 1)))
        columns = self._packed + _array("q", batch.first)[1:], _array("i", batch.targets)
        for chunks, column in zip(self._chunks, (*columns, *numbers), strict=True):
            chunks.append(column)
        self._packed += len(batch.targets)
        self.explored += len(batch.counts)

    def _amounts(self, rewards: list[Any]) -> np.ndarray:
        """Each outcome's reward and then its measures."""
        if self.measures and set(map(len, rewards)) - {1 + len(self.measures)}:
            raise TypeError
        if self.measures:
            for one_of_a_type in dict(zip(map(type, rewards), rewards, strict=True)).values():
                refuse_other_order(one_of_a_type, self.measures)
        return _array("d", list(chain.from_iterable(rewards)) if self.measures else rewards)

    def _misfit(self, batch: "_Batch") -> str:
        """What in `batch` could not be packed."""
        for name, column in (self._weight, batch.probabilities), ("reward", batch.rewards):
            for place, value in enumerate(column):
                try:
                    self._amounts([value]) if name == "reward" else _array("d", [value])
                except (struct.error, TypeError):
                    pair = bisect(batch.first, place) - 1
                    position = self.explored + bisect(list(accumulate(batch.counts)), pair)
                    state, action = self.states[position], batch.actions[pair % len(batch.actions)]
                    return Message(
                        f"In state {brief(state)}, action {brief(action)}, the {name} is "
                        f"{brief(value)}.",
                        reward_advice(value, self.measures)
                        if name == "reward"
                        else "Give a number.",
                        f"Keep to the order {self._form}.",
                    )
        return "An action is not hashable. Use a tuple in place of a list."

    def table(self) -> tuple[Choices, Transitions]:
        """What has been listed, not yet validated."""
        endings = [state for state in self._endings if state not in self._number]
        self._number.update(zip(endings, range(len(self.states), 2**31), strict=False))
        first, target, probability, reward = (np.concatenate(self._chunks.pop(0)) for _ in range(4))
        terminated = target < 0
        numbers = np.array([self._number[state] for state in self._endings], np.int32)
        np.invert(target, out=target, where=terminated)
        unmet = target >= _UNMET
        target[unmet] = numbers[target[unmet] - _UNMET]
        choices = Choices(
            plain_labels(self.states + endings),
            self.action_labels,
            offsets(np.pad(np.concatenate(self._counts), (0, len(endings)))),
            np.concatenate(self._pair_action),
        )
        refuse_repeats(choices)
        return choices, Transitions(first, target, probability, reward, terminated).apart(
            len(self.measures)
        )


class _Batch(NamedTuple):
    counts: list[int]
    """How many actions each state has."""
    actions: list[Hashable]
    """Those of each state in turn, or just once if all states have the same."""
    first: list[int]
    targets: list[int]
    probabilities: list[float]
    rewards: list[float]


def _holds_nan(state: Any) -> bool:
    return any(map(_holds_nan, state)) if isinstance(state, tuple) else state != state


def check_size(states: int, transitions: int, max_states: int, latest: Any) -> None:
    if states > max_states or transitions > MAX_TRANSITIONS:
        raise ModelError(
            f"The model has passed {states:,} states and {transitions:,} transitions, lately "
            f"reaching {brief(latest)}.",
            Remedy(
                "The limits are {max_states}{} and {} transitions. Cap any part of the state that "
                "grows without end, raise the first limit, or use from_dynamics or lookahead.",
                f"{max_states:,}",
                f"{MAX_TRANSITIONS:,}",
                max_states=...,
            ),
        )


def _array(code: str, numbers: list[Any]) -> np.ndarray:
    """`struct` converts a list several times faster than NumPy does, and takes no text."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def plain_labels(labels: list[Any]) -> Labels:
    """NumPy's numbers, which creep in through arithmetic, become plain ones."""
    kinds = set(map(type, labels))
    if kinds == {tuple}:
        kinds = set(map(type, chain.from_iterable(labels)))
    from_numpy = any(issubclass(kind, np.generic) for kind in kinds)
    return Labels(map(hashable, labels) if from_numpy else labels)


def _raised_here(error: Exception) -> bool:
    """Whether `error` arose in reading an outcome, and not inside the user's own function."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return trace is None


def refuse_repeats(choices: Choices) -> None:
    keys = choices.pair_keys
    if (keys[1:] > keys[:-1]).all():
        return
    order = np.argsort(keys, kind="stable")
    for pair in order[1:][np.diff(keys[order]) == 0][:1]:
        raise ModelError(f"In {choices.describe(pair)}, the action is repeated. List it once.")
