"""Rewards kept apart from their transition table or log."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.objective import Settings
from bellmark.sources.reader.cells import Cells
from bellmark.sources.reader.columns import (
    REWARDS,
    Columns,
    FileKind,
    count_known,
    header_for,
    names_cost,
    names_present,
    plain,
    role_of,
)
from bellmark.sources.reader.formats.matrices import by_action
from bellmark.sources.reader.formats.opening import open_cells
from bellmark.sources.reader.loading import read_sheet
from bellmark.sources.reader.rivals import ask_about_rivals
from bellmark.sources.reader.sheet import Findings, Reading, Sheet
from bellmark.sources.reader.spelling import match_labels
from bellmark.sources.reader.states import read_labels, read_states
from bellmark.sources.reader.terms import ask_about_durations, durations_matter, with_measures
from bellmark.sources.reader.values import numbers, spread
from bellmark.states.labels import Labels

_REWARD_ALONE = replace(REWARDS, required=("reward",), optional=())


def open_beside(
    rewards: Any,
    cells: Cells,
    kind: FileKind,
    reading: Reading,
    findings: Findings,
    settings: Settings,
) -> Sheet:
    """Read `cells`. A second source of `rewards` has their column, and may have one set aside."""
    headers = cells.headers or []
    kind, columns = with_measures(kind, reading.columns or {}, settings, headers)
    if rewards is not None:
        own = {*kind.roles, *(name for name in columns if header_for(name, headers))}
        columns = {name: to for name, to in columns.items() if to or name in own}
        columns = {**columns, "reward": None} if "reward" in columns else columns
        if "reward" in kind.required:
            kind = replace(kind, required=kind.required[:-1], optional=("reward", *kind.optional))
    sheet = read_sheet(cells, kind, replace(reading, columns=columns), findings)
    untimed = "rate" not in sheet.roles and durations_matter(settings, reading.columns or {})
    sheet = replace(sheet, reading=reading, untimed=untimed)
    if untimed:
        ask_about_durations(sheet)
    return sheet


def read_rewards(
    source: Any,
    table: Sheet,
    states: Labels,
    actions: Labels,
    rows: dict[str, np.ndarray],
    used: np.ndarray,
    terminal: np.ndarray,
    minimize: bool | None,
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """From a second source: the reward of each of `rows`, each state's own, and what they go by."""
    sheet = _open(_listed(source, states, actions), table, states, actions)
    sheet.check_costs(minimize)
    ask_about_rivals(sheet, table)
    if table.untimed:
        ask_about_durations(sheet, f"move it to {table.name} and ")
    roles: list[str] = [role for role in ("state", "action", "next_state") if role in sheet.roles]
    if not roles:
        remedy = "Add a column for the state, the action or the next state."
        raise ModelError(f"{sheet.name} does not say what its rewards are for. {remedy}")
    named, (state, next_state) = read_states(sheet, states.space if states.names else None)
    in_model = match_labels(named, states)
    given = {"state": spread(in_model, state, -1), "next_state": spread(in_model, next_state, -1)}
    if "action" in roles:
        named_actions, action = read_labels(sheet, "action")
        given["action"] = spread(match_labels(named_actions, actions), action, -1)
    sizes = [len(actions if role == "action" else states) + 1 for role in roles]
    keys = np.ravel_multi_index(tuple(given[role] + 1 for role in roles), sizes)
    wanted = np.ravel_multi_index(tuple(rows[role] + 1 for role in roles), sizes)
    per_state = roles == ["state"]
    if "next_state" in roles:
        used = used & (rows["next_state"] >= 0)
    needed = np.append(wanted[used], np.flatnonzero(terminal) + 1) if per_state else wanted[used]

    matched = np.isin(keys, needed)
    rows_left_out = np.flatnonzero(~matched)
    left_out = ", ".join(str(sheet.row_number(row)) for row in rows_left_out[:10])
    strange = np.logical_or.reduce([given[role] < 0 for role in roles])  # a log lacks some pairs
    unmatched_have_numbers = _have_numbers(sheet, strange if table.kind.measured else ~matched)
    sheet.keep(matched)
    keys = keys[matched]
    reward, reported = numbers(sheet, sheet.roles["reward"][0])
    sheet.fault(np.isnan(reward) & ~reported, "the reward is missing. Give a number.")
    reward = np.nan_to_num(reward, posinf=np.inf, neginf=-np.inf)
    listed, first, twin = np.unique(keys, return_index=True, return_inverse=True)
    sheet.fault(
        reward != reward[first][twin],
        lambda row: (
            f"the same {' and '.join(roles)} has another reward than on row "
            f"{sheet.row_number(first[twin[row]])}. Keep one."
        ),
    )

    def look_up(keys: np.ndarray) -> np.ndarray:
        positions = np.where(np.isin(keys, listed), np.searchsorted(listed, keys), -1)
        return spread(reward[first], positions, 0)

    lacking = np.setdiff1d(needed, listed)
    if len(lacking):
        parts = zip(roles, np.unravel_index(lacking[0], sizes), strict=True)
        example = ", ".join(
            f"{role} {(actions if role == 'action' else states)[at - 1]!r}" for role, at in parts
        )
        gap = f"there is no reward for {example}" + f" or {len(lacking) - 1:,} more" * (
            len(lacking) > 1
        )
        if unmatched_have_numbers:
            sheet.findings.faults.append(
                f"In {sheet.name}, {gap}, while rows {left_out} match nothing in {table.name}. "
                "Spell the labels alike, or list every reward."
            )
        else:
            sheet.note(f"{gap}, so 0 is used.")
    if len(rows_left_out):
        sheet.note(
            f"{len(rows_left_out):,} of the rows match nothing in {table.name}, and are left out: "
            f"{left_out}{', ...' * (len(rows_left_out) > 10)}."
        )
    own = look_up(np.arange(len(states)) + 1) if per_state else np.zeros(len(states))
    return look_up(wanted), own, roles


def refuse_reward_sources(sheet: Sheet) -> None:
    """Rewards come from a column or from a second source, and not from both or neither."""
    if "reward" in sheet.roles:
        ways = Remedy(
            "Leave out {rewards}, or give {columns}.", rewards=..., columns={"reward": None}
        )
        return sheet.refuse(
            f"{sheet.header('reward')!r} has rewards, and so has a second source.", ways
        )
    ways = Remedy(
        "Name it with {columns}, or give {rewards}.", columns={"reward": ...}, rewards=...
    )
    sheet.refuse("there is no column for the reward.", ways)


def _listed(source: Any, states: Labels, actions: Labels) -> Any:
    """A mapping to rewards as columns. Its keys are states, or else actions, pairs or moves."""
    header = "cost" if names_cost(str(getattr(source, "name", ""))) else "reward"
    if hasattr(source, "iloc") and source.ndim == 1:
        named = [role_of(str(name), REWARDS) for name in source.index.names]
        if all(named) or not source.index.is_unique:
            return source.to_frame(header)
        source = source.to_dict()
    if isinstance(source, Mapping) and all(isinstance(x, Mapping) for x in source.values()):
        source = _unnested(source, states, actions)
    if not (isinstance(source, Mapping) and all(isinstance(x, Real) for x in source.values())):
        return source
    sizes = {len(key) if isinstance(key, tuple) and key not in states else 0 for key in source}
    parts = zip(*source, strict=True) if sizes in ({2}, {3}) else [source]
    by_action = all(key in actions and key not in states for key in source)
    roles = ("state", "action", "next_state")[by_action:]
    columns = dict(zip(roles, map(list, parts), strict=False))
    return {**columns, header: list(map(float, source.values()))}


def _unnested(source: Mapping[Any, Any], states: Labels, actions: Labels) -> Mapping[Any, Any]:
    """`R[state][action]` by pairs, and `R[state][action][next_state]` by moves."""
    pairs = {(key, inner): each for key, row in source.items() for inner, each in row.items()}
    if not all(state in states and action in actions for state, action in pairs):
        return source
    if all(isinstance(each, Mapping) for each in pairs.values()):
        return {(*pair, key): each for pair, row in pairs.items() for key, each in row.items()}
    if all(state in actions and action in states for state, action in pairs):
        raise ModelError(
            "The rewards could be R[state][action] or R[action][state], since the states and "
            "actions have the same labels. Give a mapping from pairs, as R[state, action]."
        )
    return pairs


def _open(source: Any, table: Sheet, states: Labels, actions: Labels) -> Sheet:
    given = table.reading.columns or {}
    named = {"reward": given["reward"]} if given.get("reward") else {}
    # The table's own names for its columns hold here too, where they appear.
    own: Columns = {
        role: [table.headers[at] for at in table.roles[role]]
        for role in ("state", "action", "next_state")
        if role in table.roles
    }
    choices = {plain(str(each)) for each in actions[:1000]}
    places = {plain(str(each)) for each in states[:1000]} - choices

    def score(row: list[str]) -> int:
        """In a workbook that also holds the transitions, only one sheet has a reward."""
        pays = count_known(row, _REWARD_ALONE, named)
        cells = set(map(plain, row))
        if not pays and len(cells & choices) >= min(len(choices), 2) and not cells & places:
            return 4  # a column for each action
        return pays and count_known(row, REWARDS, given)

    cells = open_cells(source, score, table.reading.encoding, None)
    headers = cells.headers or []
    aside = [name for name in given.keys() - REWARDS.roles if not given[name]]
    aside = [name for name in aside if header_for(name, headers)]
    columns = {**names_present(own, headers), **dict.fromkeys(aside), **named}
    cells = by_action(cells, actions[:1000], columns)
    return read_sheet(cells, REWARDS, replace(table.reading, columns=columns), table.findings)


def _have_numbers(sheet: Sheet, rows: np.ndarray) -> bool:
    cells = sheet.column(sheet.roles["reward"][0]).filter(rows)
    return cells.cast(str).str.contains(r"\d").any()
