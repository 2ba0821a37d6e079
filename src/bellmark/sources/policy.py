"""Policies given as a table, such as those that `export` writes."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError
from bellmark.model.choices import Choices
from bellmark.model.log import Log
from bellmark.model.per_state import ROUNDING
from bellmark.model.policies.forms import array_table
from bellmark.model.policies.table import TablePolicy
from bellmark.sources.reader.columns import POLICY, Columns, header_for, plain, role_of
from bellmark.sources.reader.loading import open_source, read_sheet
from bellmark.sources.reader.sheet import Findings, Reading, Sheet
from bellmark.sources.reader.spelling import folded, match_labels, respelled
from bellmark.sources.reader.states import read_labels, read_states
from bellmark.sources.reader.values import numbers, spread
from bellmark.states.frames import label_series
from bellmark.states.labels import Labels, hashable
from bellmark.states.space import StateSpace

_MOST_ENTRIES = 2**28


def read_policy(
    source: Any,
    problem: Any = None,
    *,
    columns: Columns | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> TablePolicy:
    """A policy from a file or frame, the `source`, of `[stage,] state, action[, probability]`.

    A state with an empty action is terminal, and other columns are ignored. Given a model or log as
    `problem`, labels are matched to its own: a typed "(1, 2)" is the tuple, "Worn" is "worn", and a
    misspelling is refused. An array is in the order of the problem's states. `columns`, `sheet`,
    `encoding` and `decimal` are as for `from_table`.

    >>> rows = {"state": ["new", "worn"], "action": ["run", "fix"]}
    >>> bm.read_policy(rows).action("worn")
    'fix'
    """
    if isinstance(source, np.ndarray) and problem is not None:
        return TablePolicy(*array_table(source, getattr(problem, "choices", None)))
    findings = Findings()
    known = getattr(problem, "choices", None)
    space = problem.state_space if getattr(problem, "state_names", ()) else None
    opened = _open(source, Reading(columns, sheet, encoding, decimal), space, findings)
    states, (state, _) = read_states(opened, space)
    actions, action = read_labels(opened, "action")
    if known is not None:
        action, actions = _respell(opened, "action", action, actions, known.actions)
        if not states.names:
            state, states = _respell(opened, "state", state, states, known.states)
    findings.notes.clear()  # a result's values beside its policy need no remark
    if isinstance(known, Choices):
        familiar = match_labels(states, known.states) >= 0
        _check_states(opened, states, state, familiar, known)
        shared = spread(familiar, state, False)
        _check_actions(opened, actions, np.where(shared, action, -1), problem)
    acting = action >= 0
    if plain(opened.header("action")) == "advisedaction":
        opened.fault(
            ~acting,
            "the advised action is empty. Fill it in, or write the advice with export(), which "
            "spells out the practice that is kept.",
        )
    stage, share = _column(opened, "stage", 0, acting), _column(opened, "probability", 1, acting)
    opened.fault(state < 0, "the state is missing. Fill it in.")
    opened.fault(
        (stage % 1 > 0) | (stage >= len(opened)), "the stage must count 0, 1, 2 and so on."
    )
    findings.settle()
    findings.notes.clear()
    if not acting.any():
        raise ModelError(f"{opened.name} has no actions. Fill in one for each state.")

    keys, pair = number_keys(state[acting].astype(np.int64) * len(actions) + action[acting])
    choices = Choices.of(states, actions, *np.divmod(keys, len(actions)))
    stage = np.where(stage <= stage[acting].max(), stage, 0).astype(np.int64)
    if (stage.max() + 1) * len(keys) > _MOST_ENTRIES:
        raise ModelError(f"{opened.name} must give every state an action at every stage.")
    weights = np.zeros((stage.max() + 1, len(keys)))
    np.add.at(weights, (stage[acting], pair), share[acting])
    if "probability" not in opened.roles:
        weights = np.minimum(weights, 1)
    totals = choices.reduce(np.add, weights, terminal=1)
    idle = _idle(stage[~acting], state[~acting], totals, states, known)
    totals[idle] = 1
    for at, position in np.argwhere(abs(totals - 1) > ROUNDING)[:10]:
        when = f" at stage {at}" * (len(weights) > 1)
        findings.faults.append(
            f"In {opened.place(int(np.argmax(state == position)))}, the actions of state "
            f"{states[position]!r}{when} have probabilities that sum to {totals[at, position]:g}. "
            "Give one action, or a probability column that sums to 1."
        )
    findings.settle()
    if "probability" not in opened.roles:
        return TablePolicy(choices, np.where(idle, -1, choices.best_pairs(weights)))
    # Rescale rounded probabilities, but leave exact ones to the last digit.
    return TablePolicy(
        choices, weights / np.where(abs(totals - 1) < 1e-12, 1, totals)[:, choices.pair_state]
    )


def _idle(stage: Any, state: Any, totals: np.ndarray, states: Labels, known: Any) -> np.ndarray:
    """Where a state has no action at a stage: a row with none says so, or else the model does."""
    idle = np.zeros(totals.shape, np.bool_)
    if len(totals) > 1:
        idle[stage, state] = True
        if known is not None and len(known.acting) == len(totals):
            idle |= ~known.acting[:, match_labels(states, known.states)]
    return idle & (totals == 0)


def _column(sheet: Sheet, role: str, default: float, acting: np.ndarray) -> np.ndarray:
    if role not in sheet.roles:
        return np.full(len(sheet), default)
    values, reported = numbers(sheet, sheet.roles[role][0])
    sound = np.isfinite(values) & (values >= 0)
    sheet.fault(acting & ~sound & ~reported, f"the {role} must be a number of at least 0.")
    return np.where(sound, values, 0)


def _open(source: Any, reading: Reading, space: StateSpace | None, findings: Findings) -> Sheet:
    """With no column headed "state", its parts are the problem's, or all before the action."""
    if hasattr(source, "iloc") and source.ndim == 1:
        source = {"state": list(source.index), "action": list(source)}
    cells = open_source(source, [POLICY], reading)
    headers, given = cells.headers or [], dict(reading.columns or {})
    roles = [role_of(name, POLICY) for name in headers]
    if "state" not in {*given, *map(plain, headers)}:
        parts: Any = [header_for(name, headers) for name in (space.names if space else ())]
        if not (parts and all(parts)) and "action" in roles:
            exact = [at for at, name in enumerate(headers) if name in ("action", "advised_action")]
            before = headers[: exact[0] if exact else roles.index("action")]
            parts = [name for name in before if name not in ("", "stage", "advice")]
            if "state" in roles:  # a column such as "condition" is the whole state if it can be
                alone = cells.body.select(str(roles.index("state"))).head(1000).collect()
                parts = parts if alone.is_duplicated().any() and len(parts) > 1 else None
        given |= {"state": parts} if parts and all(parts) else {}
    return read_sheet(cells, POLICY, replace(reading, columns=given), findings)


def _respell(
    sheet: Sheet, role: str, codes: np.ndarray, labels: Labels, known: Labels
) -> tuple[np.ndarray, Labels]:
    if sheet.cells.typed and not all(label in known for label in labels):
        # A result's frame shows labels of mixed types as text, where "1" may be the number.
        shown = Labels(map(hashable, label_series(known).to_list()))
        if all(label in shown for label in labels):
            return codes, type(known)(known[shown.position(label)] for label in labels)
    return respelled(codes, labels, known, exact=sheet.roles[role][0] in sheet.cells.as_json)


def _check_states(
    sheet: Sheet, states: Labels, state: np.ndarray, familiar: np.ndarray, known: Choices
) -> None:
    """A policy may cover more states than the problem, but not a misspelling of one it lacks."""
    if strangers := np.flatnonzero(~familiar)[:20].tolist():
        live = known.states.take(np.flatnonzero(known.counts))
        lacking = [each for each in live if each not in states]
        for at in strangers:
            for meant in _closest(states[at], lacking):
                sheet.fault(
                    np.flatnonzero(state == at)[:1],
                    f"the problem has no state {states[at]!r}, and the policy has no row for "
                    f"{meant!r}. Spell them alike, or add that row.",
                )


def _check_actions(sheet: Sheet, actions: Labels, action: np.ndarray, problem: Any) -> None:
    """A model lists every action. A log has only those that were tried, so others may be meant."""
    known = problem.choices.actions
    for at in islice((at for at in np.unique(action[action >= 0]) if actions[at] not in known), 20):
        row, close = int(np.argmax(action == at)), _closest(actions[at], known)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {known!r}."
        if not isinstance(problem, Log):
            sheet.fault(np.array([row]), f"the problem has no action {actions[at]!r}. {hint}")
        elif close:
            sheet.note(f"the action {actions[at]!r} is not in the log. {hint}")


def _closest(label: Any, known: Iterable[Any]) -> list[Any]:
    """The one of `known` that `label` could be a slip for, if any. Another number is no slip."""
    digits = partial(re.findall, r"[1-9]\d*")
    texts = {folded(each): each for each in islice(known, 2000)}
    wanted = folded(label)
    rivals = [text for text in texts if digits(text) == digits(wanted)]
    return [texts[text] for text in difflib.get_close_matches(wanted, rivals, n=1, cutoff=0.65)]
