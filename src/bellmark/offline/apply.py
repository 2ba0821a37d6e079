"""A policy's actions for a table of today's cases."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.policies.policy import NoAction, Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import labelled
from bellmark.offline.advice import Advice
from bellmark.offline.regression.policy import RegressionPolicy
from bellmark.sources.cases import Cases, read_cases
from bellmark.sources.reader.columns import Columns, header_for
from bellmark.states.bins import BinnedLabels
from bellmark.states.frames import frame
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace

_UNCOVERED = object()


def apply(
    policy: PolicyLike,
    source: Any,
    *,
    stage: int | None = None,
    columns: Columns | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> pl.DataFrame:
    """The table `source`, in the same order, with the `action` that `policy` takes in each row.

    `policy` is advice, any other result with a policy, a mapping or a function. The action is null
    where the advice is to keep current practice. `unfamiliar` flags a case that is unlike anything
    logged, or that the policy does not cover. Columns of those two names are kept, as `old_action`
    and `old_unfamiliar`.

    With a horizon, `stage` is that of all the rows, and by default comes from a `stage` column.
    `source`, `columns`, `sheet`, `encoding` and `decimal` are as for `from_log`.

    >>> bm.apply({"worn": "repair", "new": "run"}, {"state": ["new", "worn"]})["action"].to_list()
    ['run', 'repair']
    """
    advice, own = policy if isinstance(policy, Advice) else None, as_policy(policy)
    space, actions = _space_and_actions(policy, own)
    optional = []
    if space and (needed := getattr(own, "needed", None)) is not None:
        optional = [name for at, name in enumerate(space.names) if at not in needed]
    reading: Any = {"columns": columns, "sheet": sheet, "encoding": encoding, "decimal": decimal}
    cases = read_cases(source, space, optional=optional, actions=actions, **reading)
    stages, count = _stages(cases.table, stage, own), cases.table.height
    chosen, unfamiliar = np.full(count, None), np.zeros(count, np.bool_)
    for each in np.unique(stages).tolist():
        rows = np.flatnonzero(stages == each)
        offers = None if cases.available is None else cases.available[rows]
        states = cases.states if len(rows) == count else cases.states[rows]
        part = replace(cases, states=states, available=offers)
        answers = _by_advice(advice, part, each) if advice else _by_policy(own, space, part, each)
        chosen[rows], unfamiliar[rows] = np.fromiter(answers[0], object, len(rows)), answers[1]
    table = cases.table
    for name in ("action", "unfamiliar"):
        old = name
        while old in table.columns:
            old = f"old_{old}"
        table = table.rename({name: old}, strict=False)
    column = labelled(chosen) if actions is None else (actions, _positions(actions, chosen))
    added = frame(action=column, unfamiliar=unfamiliar)
    return table.hstack(added) if table.width else added


def _space_and_actions(given: Any, policy: Policy) -> tuple[StateSpace | None, Labels | None]:
    """How the policy's states are laid out, and its actions, as far as it knows."""
    if isinstance(given, Advice) and given.log.raw:
        return given.log.raw.states.space, given.log.choices.actions
    if isinstance(policy, RegressionPolicy):
        return policy.space, policy.known_actions
    if isinstance(policy, TablePolicy):
        states = policy.choices.states
        space = states.raw_space if isinstance(states, BinnedLabels) else states.space
        return space, policy.choices.actions
    problem = getattr(given, "problem", None)  # a rule that was loaded has none
    return getattr(policy if problem is None else problem, "state_space", None), None


def _stages(table: pl.DataFrame, stage: int | None, policy: Policy) -> np.ndarray:
    if stage is not None or (stages := policy.stages) == 1:
        return np.full(table.height, stage or 0)
    header = None if "stage" in policy.state_names else header_for("stage", table.columns)
    if header is None:
        raise ModelError(
            f"The policy differs over its {stages:,} stages, and the cases do not say theirs.",
            Remedy("Add a column called stage, or give {stage} if all are at the first.", stage=0),
        )
    numbers = table[header].cast(pl.Float64, strict=False).to_numpy()
    for row in np.flatnonzero(~np.isin(numbers, np.arange(stages)))[:1].tolist():
        raise ModelError(f"In case {row + 1:,}, the stage must be from 0 to {stages - 1:,}.")
    return numbers.astype(np.int64)


def _by_advice(advice: Advice, cases: Cases, stage: int) -> tuple[list[Any], np.ndarray]:
    actions, offered = advice.log.choices.actions, None
    if cases.available is not None:
        offers = cases.available.to_list()
        offered = np.array([[each is None or a in each for a in actions] for each in offers])
    action, unfamiliar = advice.decide(cases.states, stage, offered, cases.lacking)
    return list(map([*actions, None].__getitem__, action.tolist())), unfamiliar


def _by_policy(
    policy: Policy, space: StateSpace | None, cases: Cases, stage: int
) -> tuple[list[Any], np.ndarray]:
    states = (space or StateSpace.of_frame(cases.states)).each(cases.states)
    unfamiliar = np.zeros(len(states), np.bool_)
    try:
        chosen = policy.actions(states, stage)
    except NoAction:
        chosen = policy.with_fallback(lambda _: _UNCOVERED).actions(states, stage)
        unfamiliar = np.array([each is _UNCOVERED for each in chosen])
        chosen = [None if each is _UNCOVERED else each for each in chosen]
    for row, offers in enumerate(() if cases.available is None else cases.available.to_list()):
        if offers is not None and chosen[row] is not None and chosen[row] not in offers:
            scores = policy.preferences(states[row], stage)
            chosen[row] = max(scores.keys() & offers, key=scores.__getitem__, default=None)
    return chosen, unfamiliar


def _positions(actions: Labels, chosen: np.ndarray) -> np.ndarray:
    places = {action: at for at, action in enumerate(actions)}
    return np.array([places.get(each, -1) for each in chosen], np.int64)
