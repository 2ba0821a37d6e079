"""Policies given as a table, such as those that `export` writes."""

from typing import Any

import numpy as np

from bellmark.model.choices import Choices
from bellmark.model.errors import ModelError
from bellmark.model.labels import Labels
from bellmark.model.log import number_keys
from bellmark.model.mdp import ROUNDING
from bellmark.model.policy import TablePolicy
from bellmark.sources.columns import POLICY, Columns
from bellmark.sources.naming import match_labels, read_labels
from bellmark.sources.sheet import Findings, Reading, Sheet, read_sheet
from bellmark.sources.values import numbers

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
    """A policy from rows of `[stage,] state, action[, probability]`. Other columns are ignored.

    A state with an empty action is terminal. Given a model or log as `problem`, labels are matched
    to its own by their spelling, so that a typed "(1, 2)" is the tuple. The other arguments are as
    for `from_table`.
    """
    findings = Findings()
    opened = read_sheet(source, POLICY, Reading(columns, sheet, encoding, decimal), findings)
    states, (state,) = read_labels(opened, "state")
    actions, (action,) = read_labels(opened, "action")
    if isinstance(known := getattr(problem, "choices", None), Choices):
        states, actions = _respell(states, known.states), _respell(actions, known.actions)
    acting = action >= 0
    stage, share = _column(opened, "stage", 0, acting), _column(opened, "probability", 1, acting)
    opened.fault(state < 0, "the state is missing. Fill it in.")
    opened.fault(
        (stage % 1 > 0) | (stage >= len(opened)), "the stage must count 0, 1, 2 and so on."
    )
    findings.notes.clear()  # a result's values beside its policy need no remark
    findings.settle()
    if not acting.any():
        raise ModelError(f"{opened.name} has no actions. Fill in one for each state.")

    keys, pair = number_keys(state[acting].astype(np.int64) * len(actions) + action[acting])
    choices = Choices.of(states, actions, *np.divmod(keys, len(actions)))
    stage = stage.astype(np.int64)
    if (stage.max() + 1) * len(keys) > _MOST_ENTRIES:
        raise ModelError(f"{opened.name} must give every state an action at every stage.")
    weights = np.zeros((stage.max() + 1, len(keys)))
    np.add.at(weights, (stage[acting], pair), share[acting])
    if "probability" not in opened.roles:
        weights = np.minimum(weights, 1)
    totals = choices.reduce(np.add, weights, terminal=1)
    for at, position in np.argwhere(abs(totals - 1) > ROUNDING)[:10]:
        when = f" at stage {at}" * (len(weights) > 1)
        findings.faults.append(
            f"In {opened.place(int(np.argmax(state == position)))}, the actions of state "
            f"{states[position]!r}{when} have probabilities that sum to {totals[at, position]:g}. "
            "Give one action, or a probability column that sums to 1."
        )
    findings.settle()
    if "probability" not in opened.roles:
        return TablePolicy(choices, choices.best_pairs(weights))
    # Rescale rounded probabilities, but leave exact ones to the last digit.
    return TablePolicy(
        choices, weights / np.where(abs(totals - 1) < 1e-12, 1, totals)[:, choices.pair_state]
    )


def _column(sheet: Sheet, role: str, default: float, acting: np.ndarray) -> np.ndarray:
    if role not in sheet.roles:
        return np.full(len(sheet), default)
    values, reported = numbers(sheet, sheet.roles[role][0])
    sound = np.isfinite(values) & (values >= 0)
    sheet.fault(acting & ~sound & ~reported, f"the {role} must be a number of at least 0.")
    return np.where(acting & sound, values, 0)


def _respell(labels: Labels, known: Labels) -> Labels:
    """`labels`, each replaced by the one of `known` that is written the same way."""
    positions = match_labels(labels, known).tolist()
    respelled = [
        label if at < 0 or label in known else known[at]
        for label, at in zip(labels, positions, strict=True)
    ]
    return type(labels)(respelled) if len(set(respelled)) == len(labels) else labels
