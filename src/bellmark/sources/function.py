"""Models given as a function that lists what may happen."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Unpack

import numpy as np

from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.errors import BellmarkError, ModelError, check_count
from bellmark.model.labels import Labels
from bellmark.model.mdp import MDP, Transitions
from bellmark.model.objective import Objective, Settings
from bellmark.model.policy import Actions
from bellmark.model.progress import progress

Outcomes = Callable[[Any, Any], Iterable[tuple[Any, ...]]]
"""`outcomes(state, action)` yields `(probability, next_state, reward[, terminated])`."""

MAX_STATES = 2_000_000
MAX_TRANSITIONS = 150_000_000
MAX_OUTCOMES = 1_000_000
"""For one state and action."""

_BATCH = 50_000  # outcomes held as Python objects before they are packed into arrays
_FORM = "(probability, next_state, reward) or (probability, next_state, reward, terminated)"


def from_function(
    outcomes: Outcomes,
    *,
    actions: Actions,
    states: Iterable[Hashable] = (),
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
    listing.add(states)
    listing.add(starts)
    if not listing.states:
        raise ModelError("Give start=, a state or a mapping to probabilities, to explore from.")
    with progress("States listed") as report:
        listing.explore(report)
    return build_mdp(*listing.table(), settings)


def check_functions(outcomes: Any, actions: Any) -> None:
    if not callable(outcomes):
        raise ModelError(f"Give a function outcomes(state, action) that yields {_FORM}.")
    if isinstance(actions, str | Iterator) or not (
        callable(actions) or hasattr(actions, "__len__")
    ):
        raise ModelError("actions must be a list of actions, or a function of the state.")


class _Numbering(dict[Hashable, int]):
    def __missing__(self, label: Hashable) -> int:
        self[label] = number = len(self)
        return number


class Listing:
    """A breadth-first search, which numbers states as it meets them and keeps their outcomes."""

    def __init__(
        self, outcomes: Outcomes, actions: Actions, objective: Objective, max_states: int
    ) -> None:
        self._outcomes, self._max_states = outcomes, max_states
        self._actions = actions if callable(actions) else lambda state: actions
        self._forbidden = -objective.sign * np.inf
        self.states: list[Hashable] = []
        self._number: dict[Hashable, int] = {}
        # States that are named but not explored. Their numbers are stored as ~number.
        self._endings = _Numbering()
        self._action_number = _Numbering()
        self._explored = self._packed = 0
        self._first_pair, self._pair_action = [0], list[int]()
        self._chunks: list[list[np.ndarray]] = [[], [], [], []]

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
        outcomes, find, states = self._outcomes, self._number.get, self.states
        action_number, pair_action = self._action_number, self._pair_action
        ends: list[int] = []
        targets: list[int] = []
        probabilities: list[float] = []
        rewards: list[float] = []
        position, state, action, outcome = self._explored, None, None, None
        try:
            while position < len(states) and position != until and len(targets) < _BATCH:
                state, action, outcome = states[position], None, None
                for action in self._actions(state):
                    for outcome in islice(outcomes(state, action), MAX_OUTCOMES):
                        if len(outcome) == 3:
                            probability, following, reward = outcome
                            target = find(following)
                        else:
                            probability, following, reward, terminated = outcome
                            target = ~self._endings[following] if terminated else find(following)
                        if target is None:
                            target = self._meet(following, probability, reward)
                        targets.append(target)
                        probabilities.append(probability)
                        rewards.append(reward)
                    pair_action.append(action_number[action])
                    ends.append(len(targets))
                    if ends[-1] >= MAX_OUTCOMES and ends[-1] - [0, *ends[-2:]][-2] == MAX_OUTCOMES:
                        raise ModelError(
                            f"State {state!r}, action {action!r} has {MAX_OUTCOMES:,} outcomes or "
                            "more. Stop the list, and give the last outcome what is left."
                        )
                self._first_pair.append(len(pair_action))
                position += 1
        except Exception as error:
            place = f"state {state!r}, action {action!r}"
            if _raised_here(error) and not isinstance(error, BellmarkError):
                raise ModelError(
                    f"In {place}, the outcome {outcome!r} cannot be read: {error}. outcomes must "
                    f"yield {_FORM}, with a hashable state, and actions must give a list."
                ) from None
            error.add_note(f"While listing the outcomes of {place}.")
            raise
        self._explored = position
        self._pack(ends, targets, probabilities, rewards)

    def _meet(self, state: Hashable, probability: float, reward: float) -> int:
        if probability == 0 or reward == self._forbidden:
            return 0  # validation drops this outcome, so its state is not reached
        self._number[state] = number = len(self.states)
        self.states.append(state)
        return number

    def _pack(self, ends: list[int], targets: list[int], *numbers: list[float]) -> None:
        self._chunks[0].append(self._packed + np.array(ends, np.int64))
        self._chunks[1].append(np.fromiter(targets, np.int32, len(targets)))
        for name, column, chunks in zip(
            ("probability", "reward"), numbers, self._chunks[2:], strict=True
        ):
            try:
                chunks.append(np.fromiter(column, np.float64, len(column)))
            except (TypeError, ValueError, OverflowError):
                place = next(i for i, x in enumerate(column) if not _is_number(x))
                pair = len(self._pair_action) - len(ends) + np.searchsorted(ends, place, "right")
                raise ModelError(
                    f"In {self._choices([]).describe(int(pair))}, the {name} is {column[place]!r}. "
                    f"Give a number, in the order {_FORM}."
                ) from None
        self._packed += len(targets)

    def _choices(self, endings: list[Hashable]) -> Choices:
        states = Labels(self.states + endings)
        first_pair = np.array(self._first_pair, np.int64)
        return Choices(
            states,
            Labels(self._action_number),
            np.pad(first_pair, (0, len(states) + 1 - len(first_pair)), "edge"),
            np.array(self._pair_action, np.int32),
        )

    def table(self) -> tuple[Choices, Transitions]:
        """What has been listed, not yet validated. A state that is unexplored has no actions."""
        endings = [state for state in self._endings if state not in self._number]
        self._number.update(zip(endings, range(len(self.states), 2**31), strict=False))
        self._chunks[0].insert(0, np.zeros(1, np.int64))
        first, target, probability, reward = (np.concatenate(self._chunks.pop(0)) for _ in range(4))
        terminated = target < 0
        numbers = np.array([self._number[state] for state in self._endings], np.int32)
        target[terminated] = numbers[~target[terminated]]
        choices = self._choices(endings)
        _refuse_repeats(choices)
        return choices, Transitions(first, target, probability, reward, terminated)


def _raised_here(error: Exception) -> bool:
    """Whether `error` arose in reading an outcome, and not inside the user's own function."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    return trace is None


def _is_number(value: Any) -> bool:
    try:
        np.fromiter([value], np.float64)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _refuse_repeats(choices: Choices) -> None:
    keys = choices.pair_state.astype(np.int64) * len(choices.actions) + choices.pair_action
    order = np.argsort(keys, kind="stable")
    for pair in order[1:][np.diff(keys[order]) == 0][:1]:
        raise ModelError(f"In {choices.describe(pair)}, the action is repeated. List it once.")
