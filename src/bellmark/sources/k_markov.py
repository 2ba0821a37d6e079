"""Processes that depend on their last few states."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Unpack

from bellmark.base.errors import ModelError, brief, check_count
from bellmark.model.actions import Actions
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings
from bellmark.model.terms.staging import goes_by_stage, with_stage
from bellmark.sources.code.listing import MAX_STATES, Outcomes
from bellmark.sources.function import check_functions, from_function


def from_k_markov(
    outcomes: Outcomes,
    k: int,
    *,
    actions: Actions,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    max_states: int = MAX_STATES,
    compile: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model whose states are histories: tuples of the last `k` states, the oldest first.

    `outcomes(history, action)` yields `(probability, next_state, reward[, terminated])`, and
    `actions` is a list or a function of the history. `start` is a history, or a mapping from
    histories to probabilities. One that is shorter than `k` grows as the process runs. `terminal`,
    `max_states` and `compile` are as in `from_function`.

    >>> def weather(days, action):
    ...     rain = 0.8 if days == ("wet", "wet") else 0.3
    ...     yield rain, "wet", -1 if action == "umbrella" else -2
    ...     yield 1 - rain, "dry", -1 if action == "umbrella" else 0
    >>> options = {"start": ("dry", "dry"), "actions": ["umbrella", "hat"], "average": True}
    >>> bm.solve(bm.from_k_markov(weather, 2, **options)).action(("wet", "wet"))
    'umbrella'
    """
    k, start = check_count("k", k), settings.get("start")
    check_functions(outcomes, actions)
    for history in start if isinstance(start, Mapping) else [start]:
        if not isinstance(history, tuple) or not 0 < len(history) <= k:
            raise ModelError(f"start must be a tuple of 1 to {k} states, not {brief(history)}.")

    staged = goes_by_stage(settings.get("horizon"), (outcomes, 2))
    given = with_stage(outcomes, 2) if staged else outcomes

    def lifted(history: tuple[Any, ...], action: Any, *stage: int) -> Iterator[tuple[Any, ...]]:
        kept = history[len(history) >= k :]
        for outcome in given(history, action, *stage):
            # One of the wrong form is passed on as it is, for from_function to name.
            sound = isinstance(outcome, tuple | list) and len(outcome) > 2
            yield (outcome[0], (*kept, outcome[1]), *outcome[2:]) if sound else outcome

    return from_function(
        (lambda history, action, stage: lifted(history, action, stage)) if staged else lifted,
        actions=actions,
        terminal=terminal,
        max_states=max_states,
        compile=compile,
        **settings,
    )
