"""Models given as a function that lists what may happen."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Unpack

from bellmark.base.errors import ModelError
from bellmark.model.actions import Actions, refuse_action_table
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings
from bellmark.sources.code.listing import FORM, MAX_STATES, Outcomes
from bellmark.sources.code.search import StateSearch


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

    With `measures`, a tuple such as `(reward, lost)` takes the reward's place. With a `horizon`,
    either function is given the stage, from 0, if it has a parameter called `stage`.

    >>> def outcomes(stock, order):
    ...     for demand in range(3):
    ...         left = max(min(stock + order, 5) - demand, 0)
    ...         yield 1 / 3, left, min(stock, demand) - order / 2
    >>> bm.from_function(outcomes, actions=[0, 1, 2], start=0, discount=0.9)
    MDP(6 states, 3 actions, 50 transitions, discount 0.9)
    """
    check_functions(outcomes, actions)
    search = StateSearch(outcomes, actions, states, terminal, max_states, compile, settings)
    return (
        search.staged_model(settings) if search.staged else search.model(*search.table(), settings)
    )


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
