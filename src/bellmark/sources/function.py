"""Models given as a function that lists what may happen."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief, check_count
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.compiling.obstacles import LONG_JOB, Unsupported, checked_wish
from bellmark.model.actions import Actions, actions_in, refuse_action_table
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP, Transitions, start_probabilities
from bellmark.model.objective import Objective, Settings
from bellmark.sources.code.checks import refuse_drawing, refuse_number_as_ending, spread
from bellmark.sources.code.dict_states import DictStates
from bellmark.sources.code.endings import Terminal
from bellmark.sources.code.listing import FORM, MAX_OUTCOMES, MAX_STATES, Listing, Outcomes
from bellmark.states.labels import Labels

# Compiling takes about as long as Python takes to list this many outcomes.
_WORTH_COMPILING = 150_000
_WORTH_SECONDS = 0.5


def from_function(
    outcomes: Outcomes,
    *,
    actions: Actions,
    states: Iterable[Any] | None = None,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    max_states: int = MAX_STATES,
    compile: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """The model of every state that can be reached from `start`, or from `states`.

    `outcomes(state, action)` yields `(probability, next_state, reward[, terminated])`. `actions`
    is a list or a function of the state. A state is terminal if it has none, if it is reached only
    by terminating, or if it is in `terminal`, which may also be a test of the state. The model
    lists `states` first, in the order given. Large models are listed by compiled code, which
    `compile` forbids or insists on. At most `max_states` are listed.

    With `measures`, a tuple such as `(reward, lost)` takes the reward's place.

    >>> def outcomes(stock, order):
    ...     for demand in range(3):
    ...         left = max(min(stock + order, 5) - demand, 0)
    ...         yield 1 / 3, left, min(stock, demand) - order / 2
    >>> bm.from_function(outcomes, actions=[0, 1, 2], start=0, discount=0.9)
    MDP(6 states, 3 actions, 54 transitions, discount 0.9)
    """
    check_functions(outcomes, actions)
    search = Search(actions, states, terminal, max_states, compile)
    return search.run(outcomes, settings).model(settings)


class FoundTable(NamedTuple):
    """A raw table, with what else the search for it has found."""

    choices: Choices
    raw: Transitions
    compiled: bool
    terminal: list[Any] | None
    start: np.ndarray | None

    def model(self, settings: Settings, rates: bool = False) -> MDP:
        settings = {**settings, "start": None}
        mdp = build_mdp(self.choices, self.raw, settings, terminal=self.terminal, rates=rates)
        if self.compiled:
            mdp = mdp._sharing(compiled=True)
        if self.start is None:
            return mdp
        return mdp.starting(np.pad(self.start, (0, len(mdp.states) - len(self.start))))


class Search(NamedTuple):
    """The arguments of `from_function` that say how to list the states."""

    actions: Actions
    states: Any
    terminal: Any
    max_states: int
    compile: bool | None

    def run(
        self, outcomes: Outcomes, settings: Settings, weight: str = "probability"
    ) -> FoundTable:
        """`weight` is what the first item of an outcome is called."""
        objective, start = Objective.of(settings), settings.get("start")
        if not np.iterable(states := () if self.states is None else self.states):
            raise ModelError(
                f"states must list the states, as range(10) does, not be {brief(states)}."
            )
        most = check_count("max_states", self.max_states)
        states, endings = list(islice(states, most + 1)), Terminal(self.terminal)
        actions = endings.limiting(self.actions)
        if dicts := DictStates.found(outcomes, actions, start, states):
            outcomes, actions = dicts.for_labels(outcomes, actions)
            states, start = list(map(dicts.label, states)), dicts.label(start)
        listing = Listing(outcomes, actions, objective, most, weight)
        listing.add(states)
        listing.add(start if isinstance(start, Mapping) else [] if start is None else [start])
        if not listing.states:
            explore = "Give {start}, a state or a mapping to probabilities, to explore from."
            raise ModelError(Remedy(explore, start=...))
        # The start is read now, so that a fault in it does not wait for a long listing.
        roots = Choices.of(Labels(listing.states), Labels(()), *np.zeros((2, 0), np.int64))
        weights = None if start is None else start_probabilities(roots, start)
        choices, raw, compiled = _listed(listing, len(roots.states), checked_wish(self.compile))
        if len(raw.terminated) and raw.terminated.all():
            state, action = choices.states[choices.pair_state[0]], choices.action_of(0)
            for outcome in islice(outcomes(state, action), 1):
                refuse_number_as_ending(outcome, 3)
        return FoundTable(choices, raw, compiled, endings.among(choices), weights)


def check_functions(outcomes: Any, actions: Any) -> None:
    if not callable(outcomes):
        raise ModelError(f"Give a function outcomes(state, action) that yields {FORM}.")
    check_actions(actions)


def check_actions(actions: Any) -> None:
    if isinstance(actions, str | Iterator) or not (
        callable(actions) or hasattr(actions, "__len__")
    ):
        raise ModelError("actions must be a list of actions, or a function of the state.")
    refuse_action_table(actions)


def _listed(listing: Listing, roots: int, wish: bool | None) -> tuple[Choices, Transitions, bool]:
    """Python begins, and compiled code starts afresh once the job shows itself to be large."""
    began, obstacle, untried, batches = time.perf_counter(), None, wish is not False, 0
    with progress("States listed") as report:
        while listing.explored < len(listing.states):
            listing.explore_batch()
            report(listing.explored)
            seconds, batches = time.perf_counter() - began, batches + 1
            unfinished = listing.explored < len(listing.states)
            large = listing.outcomes_expected > _WORTH_COMPILING or seconds > _WORTH_SECONDS
            if untried and (wish or (large and unfinished)):
                from bellmark.sources.code.compiled_listing import compiled_table

                try:
                    return (*compiled_table(listing, roots, report), True)
                except Unsupported as error:
                    obstacle, untried = error, False
                if wish and obstacle.place:
                    raise obstacle.as_error()
            if obstacle is not None and not wish and seconds > LONG_JOB:
                obstacle.note()
                obstacle = None
            if batches == 1 or not unfinished:  # draws may also make the states endless
                ask_again(listing, seconds)
    if wish and obstacle is not None:  # a fault in the model, which Python words better, goes first
        raise obstacle.as_error()
    return (*listing.table(), False)


def ask_again(listing: Listing, seconds: float) -> None:
    def answer(state: Any) -> Any:
        offered = actions_in(listing.actions, state)
        asked = [offered[at] for at in spread(len(offered), 8)]
        return offered, [list(islice(listing.outcomes(state, a), MAX_OUTCOMES)) for a in asked]

    refuse_drawing(
        answer,
        [listing.states[at] for at in spread(listing.explored)],
        seconds,
        "outcomes must list every possibility with its probability. Or use from_simulator.",
    )
