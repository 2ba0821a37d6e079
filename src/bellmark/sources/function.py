"""Models given as a function that lists what may happen."""

import struct
from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple, Unpack

import numpy as np

from bellmark.base.errors import BellmarkError, ModelError, check_count
from bellmark.base.progress import progress
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices, offsets
from bellmark.model.labels import Labels, hashable
from bellmark.model.mdp import MDP, Transitions, start_probabilities
from bellmark.model.objective import Objective, Settings
from bellmark.model.policy import Actions, checked_actions, listed_actions, refuse_action_table

Outcomes = Callable[[Any, Any], Iterable[tuple[Any, ...]]]
"""`outcomes(state, action)` yields `(probability, next_state, reward[, terminated])`."""

MAX_STATES = 2_000_000
MAX_TRANSITIONS = 150_000_000
MAX_OUTCOMES = 1_000_000
"""For one state and action."""

_BATCH = 10_000  # outcomes held as Python objects before they are packed into arrays
_ORDERED = frozenset({list, tuple, range})
_UNMET = 2**30  # above every state's number
_FORM = "(probability, next_state, reward) or (probability, next_state, reward, terminated)"


def from_function(
    outcomes: Outcomes,
    *,
    actions: Actions,
    states: Iterable[Hashable] | None = None,
    max_states: int = MAX_STATES,
    **settings: Unpack[Settings],
) -> MDP:
    """The model of every state that can be reached from `start`, or from `states`.

    `outcomes(state, action)` yields `(probability, next_state, reward[, terminated])`. `actions`
    is a list or a function of the state; a state with none is terminal, as is one that is reached
    only by terminating. The model lists `states` first, in the order given.
    """
    objective, start = Objective.of(settings), settings.get("start")
    check_functions(outcomes, actions)
    listing = Listing(outcomes, actions, objective, check_count("max_states", max_states))
    starts = start if isinstance(start, Mapping) else [] if start is None else [start]
    if not np.iterable(states := () if states is None else states):
        raise ModelError(f"states must list the states, as range(10) does, not be {states!r}.")
    listing.add(states)
    listing.add(starts)
    if not listing.states:
        raise ModelError("Give start=, a state or a mapping to probabilities, to explore from.")
    # The start is read now, so that a fault in it does not wait for a long listing.
    roots = Choices.of(Labels(listing.states), Labels(()), *np.zeros((2, 0), np.int64))
    weights = None if start is None else start_probabilities(roots, start)
    with progress("States listed") as report:
        listing.explore(report)
    mdp = build_mdp(*listing.table(), {**settings, "start": None})
    if weights is None:
        return mdp
    return mdp.starting(np.pad(weights, (0, len(mdp.states) - len(weights))))


def check_functions(outcomes: Any, actions: Any) -> None:
    if not callable(outcomes):
        raise ModelError(f"Give a function outcomes(state, action) that yields {_FORM}.")
    if isinstance(actions, str | Iterator) or not (
        callable(actions) or hasattr(actions, "__len__")
    ):
        raise ModelError("actions must be a list of actions, or a function of the state.")
    refuse_action_table(actions)


class _Numbering(dict[Hashable, int]):
    def __init__(self, first: int) -> None:
        self._first = first

    def __missing__(self, label: Hashable) -> int:
        self[label] = number = self._first + len(self)
        return number


class Listing:
    """A breadth-first search, which numbers states as it meets them and keeps their outcomes."""

    def __init__(
        self, outcomes: Outcomes, actions: Actions, objective: Objective, max_states: int
    ) -> None:
        self._outcomes, self._actions, self._max_states = outcomes, actions, max_states
        self._forbidden = -objective.sign * np.inf
        self.states: list[Hashable] = []
        self._number: dict[Hashable, int] = {}
        # An outcome that terminates is stored as ~number. These are its states, if not yet met.
        self._endings = _Numbering(_UNMET)
        self._action_number = _Numbering(0)
        self._explored = self._packed = 0
        self._counts, self._pair_action = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
        self._chunks: list[list[np.ndarray]] = [[np.zeros(1, np.int64)], [], [], []]

    def add(self, states: Iterable[Hashable]) -> None:
        for state in islice(states, self._max_states + 1):
            try:
                if self._number.setdefault(state, len(self.states)) == len(self.states):
                    self.states.append(state)
            except TypeError:
                raise ModelError(f"The state {state!r} is not hashable. Use a tuple.") from None

    def explore(self, report: Callable[[float], None], until: int | None = None) -> None:
        """List the outcomes of the states not yet explored, up to number `until` if it is given."""
        while self._explored < (len(self.states) if until is None else until):
            self._explore_batch(until)
            report(self._explored)
            if len(self.states) > self._max_states or self._packed > MAX_TRANSITIONS:
                raise ModelError(
                    f"The model has passed {len(self.states):,} states and {self._packed:,} "
                    f"transitions, lately reaching {self.states[-1]!r}. The limits are "
                    f"max_states={self._max_states:,} and {MAX_TRANSITIONS:,} transitions. Cap any "
                    "part of the state that grows without end, raise max_states, or look less far "
                    "ahead with lookahead."
                )

    def _explore_batch(self, until: int | None) -> None:
        """This loop runs once for each outcome, so it keeps to locals and calls little."""
        outcomes, number, states, endings = self._outcomes, self._number, self.states, self._endings
        offered, forbidden = self._actions, self._forbidden
        actions: Any = None if callable(offered) else listed_actions(offered)
        batch = _Batch([], list(actions or ()), [0], [], [], [])
        counts, taken, first, targets, probabilities, rewards = batch
        varying, size, count, limit = actions is None, len(states), 0, MAX_OUTCOMES
        most = None if until is None else until - self._explored
        # A list's iterator goes on to the items that are appended meanwhile.
        waiting = iter(states)
        waiting.__setstate__(self._explored)  # type: ignore[attr-defined]
        state = action = outcome = None
        try:
            for state in islice(waiting, most):
                if varying:
                    action = outcome = None
                    actions = offered(state)  # type: ignore[operator]
                    if type(actions) not in _ORDERED:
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
                            if probability == 0.0 or reward == forbidden:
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
                                f"State {state!r}, action {action!r} has over {MAX_OUTCOMES:,} "
                                "outcomes. Stop the list, and give the last outcome what is left."
                            )
                    first.append(count)
                if count >= _BATCH:
                    break
        except Exception as error:
            place = f"state {state!r}, action {action!r}"
            if _raised_here(error) and not isinstance(error, BellmarkError):
                raise ModelError(
                    f"In {place}, the outcome {outcome!r} cannot be read: {error}. outcomes must "
                    f"yield {_FORM}, with a hashable state, and actions must give a list."
                ) from None
            error.add_note(f"While listing the outcomes of {place}.")
            raise
        self._pack(batch)

    def _pack(self, batch: "_Batch") -> None:
        try:
            numbers = _array("d", batch.probabilities), _array("d", batch.rewards)
            actions = _array("i", list(map(self._action_number.__getitem__, batch.actions)))
        except (struct.error, TypeError):
            raise ModelError(self._misfit(batch)) from None
        self._counts.append(_array("i", batch.counts))
        self._pair_action.append(np.tile(actions, (len(batch.first) - 1) // max(len(actions), 1)))
        columns = self._packed + _array("q", batch.first)[1:], _array("i", batch.targets)
        for chunks, column in zip(self._chunks, (*columns, *numbers), strict=True):
            chunks.append(column)
        self._packed += len(batch.targets)
        self._explored += len(batch.counts)

    def _misfit(self, batch: "_Batch") -> str:
        """What in `batch` could not be packed."""
        for name, column in ("probability", batch.probabilities), ("reward", batch.rewards):
            for place, value in enumerate(column):
                try:
                    _array("d", [value])
                except (struct.error, TypeError):
                    pair = bisect(batch.first, place) - 1
                    position = self._explored + bisect(list(accumulate(batch.counts)), pair)
                    state, action = self.states[position], batch.actions[pair % len(batch.actions)]
                    return (
                        f"In state {state!r}, action {action!r}, the {name} is "
                        f"{value!r}. Give a number, in the order {_FORM}."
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
            _plain_labels(self.states + endings),
            _plain_labels(list(self._action_number)),
            offsets(np.pad(np.concatenate(self._counts), (0, len(endings)))),
            np.concatenate(self._pair_action),
        )
        _refuse_repeats(choices)
        return choices, Transitions(first, target, probability, reward, terminated)


class _Batch(NamedTuple):
    counts: list[int]
    """How many actions each state has."""
    actions: list[Hashable]
    """Those of each state in turn, or just once if all states have the same."""
    first: list[int]
    targets: list[int]
    probabilities: list[float]
    rewards: list[float]


def _array(code: str, numbers: list[Any]) -> np.ndarray:
    """`struct` converts a list several times faster than NumPy does, and takes no text."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def _plain_labels(labels: list[Any]) -> Labels:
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


def _refuse_repeats(choices: Choices) -> None:
    keys = choices.pair_state.astype(np.int64) * len(choices.actions) + choices.pair_action
    if (keys[1:] > keys[:-1]).all():
        return
    order = np.argsort(keys, kind="stable")
    for pair in order[1:][np.diff(keys[order]) == 0][:1]:
        raise ModelError(f"In {choices.describe(pair)}, the action is repeated. List it once.")
