"""Models in continuous time, given as the rates of their events."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.actions import Actions
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.terms.staging import goes_by_stage
from bellmark.model.terms.timing import check_rates, for_rates, timed_by_rates
from bellmark.sources.code.listing import MAX_STATES, Outcomes
from bellmark.sources.code.search import StateSearch
from bellmark.sources.function import check_actions


def from_rates(
    events: Outcomes,
    *,
    actions: Actions,
    reward_rate: Callable[[Any, Any], Any] | None = None,
    states: Iterable[Any] | None = None,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    max_states: int = MAX_STATES,
    compile: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model in continuous time, whose `average` or `discount` is for each unit of time.

    `events(state, action)` yields `(rate, next_state, reward[, terminated])`. The first event to
    happen pays its reward, and the next action is then chosen. Meanwhile `reward_rate(state,
    action)` accrues. With `measures`, both give a tuple such as `(reward, lost)` in the reward's
    place. `actions`, `states`, `terminal`, `max_states` and `compile` are as in `from_function`.

    >>> def events(state, crew):
    ...     yield (0.1, "down", -5) if state == "up" else (crew, "up", 0)
    >>> def earns(state, crew):
    ...     return 10 if state == "up" else -crew**2
    >>> machine = bm.from_rates(events, actions=[1, 4], start="up", reward_rate=earns, average=True)
    >>> round(bm.solve(machine).gain, 3)
    8.878
    """
    if not callable(events) or not (reward_rate is None or callable(reward_rate)):
        raise ModelError(
            "Give a function events(state, action) that yields (rate, next_state, reward), and "
            "any reward_rate as a function of the state and the action."
        )
    check_actions(actions)
    if goes_by_stage(1, (events, 2), (reward_rate, 2), (actions, 1)):
        raise ModelError("Continuous time has no stages. Make the stage a part of the state.")
    timed = for_rates(settings)
    check_rates(Objective.of(timed))
    own: Any = timed["measures"]
    nothing = (0.0,) * (1 + len(own)) if own else 0.0

    def outcomes(state: Any, action: Any) -> Iterator[tuple[Any, ...]]:
        """What accrues comes first, as an event that never happens."""
        yield 0.0, state, nothing if reward_rate is None else reward_rate(state, action)
        if (listed := events(state, action)) is None:
            raise ModelError(f"In state {brief(state)}, events gave None. Give a list, or yield.")
        yield from listed

    untimed: Settings = {**timed, "duration": None}
    search = StateSearch(outcomes, actions, states, terminal, max_states, compile, untimed, "rate")
    choices, raw = search.table()
    heads = raw.first[:-1]
    for at in np.flatnonzero(~np.isfinite(raw.probability) | (raw.probability < 0))[:1]:
        raise ModelError(
            f"In {choices.describe(int(heads.searchsorted(at, 'right')) - 1)}, an event has the "
            f"rate {brief(float(raw.probability[at]))}. Give a finite number, 0 or more."
        )
    accruing = np.column_stack([column[heads] for column in (raw.reward, *raw.measures.T)])
    return search.model(choices, timed_by_rates(raw, accruing, choices.pair_state), timed, True)
