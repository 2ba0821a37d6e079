"""Listing a function that takes the stage, as one whose state includes it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bellmark.model.build import sound_pairs
from bellmark.model.choices import Choices
from bellmark.model.objective import Objective
from bellmark.model.terms.stages import StagedRows, check_stage_size
from bellmark.model.terms.staging import AtStage
from bellmark.model.transitions import Transitions
from bellmark.sources.code.listing import plain_labels

Lister = Callable[[Any, Any, list[AtStage], bool], tuple[Choices, Transitions]]
"""Lists what outcomes and actions reach from some roots. The flag marks the main listing."""


class StagedListing:
    """`outcomes` and `actions` take the stage last."""

    def __init__(self, outcomes: Any, actions: Any, objective: Objective, lister: Lister) -> None:
        self._outcomes, self._actions, self._lister = outcomes, actions, lister
        self._objective, self._horizon = objective, objective.horizon or 1
        self._states: dict[Any, int] = {}
        self._action_numbers: dict[Any, int] = {}

    def table(self, roots: list[Any]) -> tuple[StagedRows, np.ndarray]:
        """The rows, and which states are known at each stage.

        The code need not make sense for a state at a stage that it cannot reach. Where it does for
        all of those, and leads to no new state, they are listed too.
        """
        rows, stage, state = self._listed([AtStage(each, 0) for each in roots], 1)
        check_stage_size(self._horizon, len(self._states))
        known = np.zeros((self._horizon + 1, len(self._states)), np.bool_)
        known[stage, state] = True
        known, parts, labels = known[:-1], [rows], list(self._states)
        wanted: Any = known.any(axis=0)
        if not wanted.all():
            wanted[_led_to(rows.raw)] = True
        missing = wanted & ~known
        # The last state to be met is the likeliest to lead further, so it is tried alone first.
        last = np.arange(len(labels)) == np.flatnonzero(missing.any(axis=0)).max(initial=0)
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            for some in filter(np.any, (missing & last, missing & ~last)):
                places = np.argwhere(some).tolist()
                more = self._listed([AtStage(labels[s], t) for t, s in places], self._horizon)[0]
                sound_pairs(more, more.raw, self._objective)
                if not np.isin(_led_to(more.raw), np.flatnonzero(wanted)).all():
                    raise LookupError
                parts.append(more)
            endings = len(parts[-1].states) - len(labels)
            return StagedRows.joined(parts), np.pad(known | wanted, [(0, 0), (0, endings)])
        return rows, known

    def _listed(self, roots: list[AtStage], stride: int) -> tuple[StagedRows, Any, Any]:
        """With the stage and state of all that were met. The horizon's own are not explored."""
        outcomes, actions, horizon = self._outcomes, self._actions, self._horizon

        def lifted(at: Any, action: Any) -> Iterator[tuple[Any, ...]]:
            for outcome in outcomes(at[0], action, at[1]):
                # One of the wrong form is passed on as it is, for the listing to name.
                if not (isinstance(outcome, tuple | list) and len(outcome) > 2):
                    yield outcome
                    continue
                later = horizon if len(outcome) > 3 and outcome[3] else min(at[1] + stride, horizon)
                yield outcome[0], AtStage(outcome[1], later), *outcome[2:]

        def offered(at: Any) -> Any:
            return () if at[1] == horizon else actions(at[0], at[1])

        choices, raw = self._lister(lifted, offered, roots, not self._states)
        labels, stages = zip(*choices.states, strict=True)
        state, stage = _numbered(labels, self._states), np.array(stages)
        action = _numbered(choices.actions, self._action_numbers)[choices.pair_action]
        return (
            StagedRows(
                plain_labels(list(self._states)),
                plain_labels(list(self._action_numbers)),
                stage[choices.pair_state],
                state[choices.pair_state],
                action,
                raw._replace(next_state=state[raw.next_state]),
            ),
            stage,
            state,
        )


def _numbered(labels: Any, numbers: dict[Any, int]) -> np.ndarray:
    return np.array([numbers.setdefault(each, len(numbers)) for each in labels], np.int32)


def _led_to(raw: Transitions) -> np.ndarray:
    """The states in which an episode may go on."""
    going_on = ~raw.terminated & (raw.probability > 0) & np.isfinite(raw.reward)
    return np.flatnonzero(np.bincount(raw.next_state[going_on]))
