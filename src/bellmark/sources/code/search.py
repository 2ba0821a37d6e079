"""From a user's functions to a model: which states to list, and in Python or compiled."""

import time
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief, check_count
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.compiling.obstacles import LONG_JOB, Unsupported, checked_compile
from bellmark.model.actions import Actions, actions_in, listed_actions
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import start_probabilities
from bellmark.model.terms.stages import build_staged
from bellmark.model.terms.staging import goes_by_stage, stage_parameter, with_stage
from bellmark.model.transitions import Transitions
from bellmark.sources.code.checks import refuse_drawing, refuse_number_as_ending, spread
from bellmark.sources.code.dict_states import DictStates
from bellmark.sources.code.endings import Terminal
from bellmark.sources.code.listing import MAX_OUTCOMES, Listing, Outcomes
from bellmark.sources.code.staged_listing import StagedListing
from bellmark.states.labels import Labels
from bellmark.states.space import by_position

# Compiling takes about as long as Python takes to list this many outcomes.
_WORTH_COMPILING = 150_000
_WORTH_SECONDS = 0.5


class StateSearch:
    """Its arguments are those of `from_function`. An outcome's first item is called `weight`."""

    def __init__(
        self,
        outcomes: Outcomes,
        actions: Actions,
        states: Any,
        terminal: Any,
        max_states: int,
        compile: bool | None,
        settings: Settings,
        weight: str = "probability",
    ) -> None:
        self._objective, start = Objective.of(settings), settings.get("start")
        if not np.iterable(states := () if states is None else states):
            raise ModelError(
                f"states must list the states, as range(10) does, not be {brief(states)}."
            )
        self._most, self._compile = check_count("max_states", max_states), checked_compile(compile)
        self._endings, self._weight, self._compiled = Terminal(terminal), weight, False
        self.staged = goes_by_stage(self._objective.horizon, (outcomes, 2), (actions, 1))
        self._ends_vary = bool(stage_parameter(actions, 1))
        states = list(islice(states, self._most + 1))
        first = outcomes, actions
        if self.staged:
            fixed = listed_actions(actions)
            outcomes = with_stage(outcomes, 2)
            actions = with_stage(actions, 1) if callable(actions) else lambda *_: fixed or ()
            first = _at_first(outcomes), _at_first(actions)
        actions = self._endings.limiting(actions)
        if dicts := DictStates.found(first[0], self._endings.limiting(first[1]), start, states):
            outcomes, actions = dicts.for_labels(outcomes, actions)
            states, start = list(map(dicts.label, states)), dicts.label(start)
        else:
            start = by_position(start, settings.get("state_names"))
        self._listing = listing = Listing(outcomes, actions, self._objective, self._most, weight)
        listing.add(states)
        listing.add(start if isinstance(start, Mapping) else [] if start is None else [start])
        if not listing.states:
            explore = "Give {start}, a state or a mapping to probabilities, to explore from."
            raise ModelError(Remedy(explore, start=...))
        # The start is read now, so that a fault in it does not wait for a long listing.
        roots = Choices.of(Labels(listing.states), Labels(()), *np.zeros((2, 0), np.int64))
        self._start = None if start is None else start_probabilities(roots, start)

    def table(self) -> tuple[Choices, Transitions]:
        """What has been listed, not yet validated."""
        choices, raw, self._compiled = _listed(self._listing, self._compile)
        if len(raw.terminated) and raw.terminated.all():
            state, action = choices.states[choices.pair_state[0]], choices.action_of(0)
            for outcome in islice(self._listing.outcomes(state, action), 1):
                refuse_number_as_ending(outcome, 3)
        return choices, raw

    def model(
        self, choices: Choices, raw: Transitions, settings: Settings, rates: bool = False
    ) -> MDP:
        given: Settings = {**settings, "start": None}
        terminal = self._endings.among(choices)
        return self._started(build_mdp(choices, raw, given, terminal=terminal, rates=rates))

    def staged_model(self, settings: Settings, order: Callable[[Any], int] | None = None) -> MDP:
        """`order` sorts the states, which are otherwise in the order met."""
        outcomes, actions = self._listing.outcomes, self._listing.actions
        listing = StagedListing(outcomes, actions, self._objective, self._list)
        rows, known = listing.table(self._listing.states)
        # Of the states that were never asked about, those that end the episode get no final value.
        unasked, raw = np.flatnonzero(~known.any(axis=0)).tolist(), rows.raw
        going_on = np.bincount(
            raw.next_state[~raw.terminated] if unasked else [0], None, len(known[0])
        )
        for at in unasked:
            state = rows.states[at]
            ends = not going_on[at] or self._endings.has(state)
            known[:, at] = ends or not (self._ends_vary or actions_in(_at_first(actions), state))
        rank = np.argsort(list(map(order, rows.states))) if order else slice(None)
        rows, known = rows.in_order(rank) if order else rows, known[:, rank]
        mdp = build_staged(rows, known, {**settings, "start": None})
        self._endings.among(mdp.choices)
        return self._started(mdp, rank)

    def _list(self, outcomes: Any, actions: Any, roots: list[Any], main: bool) -> Any:
        listing = Listing(outcomes, actions, self._objective, self._most, self._weight)
        listing.add(roots)
        choices, raw, compiled = _listed(listing, self._compile if main else self._compile and None)
        self._compiled |= compiled
        return choices, raw

    def _started(self, mdp: MDP, rank: Any = slice(None)) -> MDP:
        mdp, start = mdp._sharing(compiled=True) if self._compiled else mdp, self._start
        return (
            mdp
            if start is None
            else mdp.starting(np.pad(start, (0, len(mdp.states) - len(start)))[rank])
        )


def _at_first(function: Any) -> Callable[..., Any]:
    return lambda *given: function(*given, 0)


def _listed(listing: Listing, compile: bool | None) -> tuple[Choices, Transitions, bool]:
    """Python begins, and compiled code starts afresh once the job shows itself to be large."""
    began, obstacle, untried, batches = time.perf_counter(), None, compile is not False, 0
    roots = len(listing.states)
    with progress("States listed") as report:
        while listing.explored < len(listing.states):
            listing.explore_batch()
            report(listing.explored)
            seconds, batches = time.perf_counter() - began, batches + 1
            unfinished = listing.explored < len(listing.states)
            large = listing.outcomes_expected > _WORTH_COMPILING or seconds > _WORTH_SECONDS
            if untried and (compile or (large and unfinished)):
                from bellmark.sources.code.compiled_listing import compiled_table

                try:
                    return (*compiled_table(listing, roots, report), True)
                except Unsupported as error:
                    obstacle, untried = error, False
                if compile and obstacle.place:
                    raise obstacle.as_error()
            if obstacle is not None and not compile and seconds > LONG_JOB:
                obstacle.note()
                obstacle = None
            if batches == 1 or not unfinished:  # draws may also make the states endless
                ask_again(listing, seconds)
    if (
        compile and obstacle is not None
    ):  # a fault in the model, which Python words better, goes first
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
