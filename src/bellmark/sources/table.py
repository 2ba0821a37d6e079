"""Models given as a table of outcomes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import brief
from bellmark.model.build import build_mdp, find_faults, group_rows
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP, ROUNDING, Transitions
from bellmark.model.objective import Objective, Settings
from bellmark.sources.exits import add_exits
from bellmark.sources.reader.columns import TABLE, Columns
from bellmark.sources.reader.formats.matrices import by_next_state
from bellmark.sources.reader.loading import open_source
from bellmark.sources.reader.sheet import Findings, Reading, Sheet
from bellmark.sources.reader.spelling import lookalikes, match_labels, named_states
from bellmark.sources.reader.states import read_labels, read_states
from bellmark.sources.reader.values import flags, numbers, spread
from bellmark.sources.rewards import open_beside, read_rewards, refuse_reward_sources
from bellmark.states.labels import Labels

_SAMPLE = 1000


def from_table(
    source: Any,
    *,
    columns: Columns | None = None,
    rewards: Any = None,
    terminal: Iterable[Hashable] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model from rows of `state, action, next_state, probability, reward[, terminated]`.

    `source` is a data frame or the path of a CSV, TSV, xlsx, Parquet or JSON file. It may instead
    have a column for each next state, or a sheet for each action, or be a dictionary of outcomes,
    `P[state][action]`. `columns` maps our names to its own. `rewards` is a second source, with a
    reward for leaving or entering each state, or per pair or transition.

    `sheet`, `encoding` and `decimal` (the mark, "." or ",") settle what the file leaves open.
    A state with no rows of its own is terminal, but one that looks like a slip for
    another must be listed in `terminal`.

        from_table("machine.csv", columns={"state": "wear", "reward": "profit"}, discount=0.95)
    """
    findings = Findings()
    opened = open_table(source, Reading(columns, sheet, encoding, decimal), rewards, findings)
    settings = opened.settings(settings)
    table = read_table(opened, rewards, terminal, settings.get("minimize"))
    findings.settle()
    declared = table.choices.states.take(np.flatnonzero(table.declared))
    model = build_mdp(table.choices, table.raw, settings, terminal=declared)
    return model if settings.get("start") is not None else model.starting(table.start)


def open_table(source: Any, reading: Reading, rewards: Any, findings: Findings) -> Sheet:
    cells = by_next_state(open_source(source, [TABLE], reading), reading.columns or {})
    return open_beside(rewards, cells, TABLE, reading, findings)


@dataclass
class Outcomes:
    """What a transition table says, before it has an objective."""

    choices: Choices
    raw: Transitions
    terminal: np.ndarray
    """Which states end the episode, whether or not they pay on the way out."""
    declared: np.ndarray
    """Which states the user has said do so."""
    start: np.ndarray


def read_table(sheet: Sheet, rewards: Any, endings: Any, minimize: bool | None) -> Outcomes:
    """Make sense of `sheet`, adding whatever is wrong to its findings."""
    states, (state, next_state) = read_states(sheet)
    actions, action = read_labels(sheet, "action")
    probability, spoiled = numbers(sheet, sheet.roles["probability"][0])
    rows = {"state": state, "action": action, "next_state": next_state, "probability": probability}
    # A row with a state and no outcome says that the state is terminal.
    bare = (state >= 0) & (action < 0) & (next_state < 0) & ~(probability > 0)
    possible = ~bare & (probability != 0)
    declared = np.zeros(len(states), np.bool_)
    if endings is not None:
        declared[named_states(endings, states)] = True
        possible &= ~spread(declared, state, False)
        rows["probability"] = probability = np.where(possible, probability, 0)
    declared[state[bare]] = True
    empties = {"state": state < 0, "action": (action < 0) & possible}
    empties["next_state"] = (next_state < 0) & possible
    empties["probability"] = np.isnan(probability) & possible & ~spoiled

    sheet.check_costs(minimize)
    rewards = sheet.cells.rewards if rewards is None else rewards
    if ("reward" in sheet.roles) == (rewards is not None):
        refuse_reward_sources(sheet)
    reward, own_reward = np.zeros(len(sheet)), np.zeros(len(states))
    if "reward" in sheet.roles:
        reward, wrong = numbers(sheet, sheet.roles["reward"][0])
        empties["reward"] = np.isnan(reward) & possible & ~wrong
        own_reward[state[bare]] = np.nan_to_num(reward[bare], posinf=np.inf, neginf=-np.inf)
        spoiled = spoiled | wrong
    for role, empty in empties.items():
        sheet.fault(empty, f"the {sheet.header(role)} is missing. Fill it in on every row.")
        spoiled = spoiled | empty

    terminal = np.ones(len(states), np.bool_)
    terminal[state[possible & (state >= 0)]] = False
    sheet.fault(
        bare & ~terminal[state] if len(states) else bare,
        "a state that has actions on other rows has none. Fill in the row, or remove it.",
    )
    if rewards is not None:
        used = possible & ~spoiled
        reward, own_reward, _ = read_rewards(
            rewards, sheet, states, actions, rows, used, terminal, minimize
        )
    if sheet.roles["state"][0] not in sheet.cells.as_json:
        _check_spelling(sheet, states, rows, possible, declared)
    if possible.any() and spread(terminal, next_state[:_SAMPLE], True).all():
        _check_order(sheet, states, actions, action[possible], next_state[possible])
    rows |= {"reward": reward, "terminated": flags(sheet, "terminated")}

    # `build_mdp` drops impossible outcomes in place, which is quicker than copying the rest here.
    used = possible | ((state >= 0) & (action >= 0) & (next_state >= 0))
    if spoiled.any():  # a pair with a bad cell would only repeat its fault as a bad sum
        pair = state.astype(np.int64) * (len(actions) + 1) + action
        used = possible & ~np.isin(pair, pair[spoiled])
    if not used.all():
        rows = {name: column[used] for name, column in rows.items()}
    actions, rows = add_exits(actions, rows, own_reward, terminal)
    choices, raw, order = group_rows(states, actions, **rows)
    _scale_percentages(raw)
    source_rows = cache(lambda: np.flatnonzero(used))

    def locate(outcome: int) -> str:
        row = int(order[outcome])
        return sheet.place(source_rows()[row]) if row < len(source_rows()) else sheet.name

    faults = find_faults(choices, raw, Objective(1.0, minimize=bool(minimize)), locate)
    sheet.findings.faults += islice(faults, 1000)
    return Outcomes(choices, raw, terminal, declared, _start(sheet, state, terminal))


def _scale_percentages(raw: Transitions) -> None:
    """Probabilities that all sum to 100 are percentages without their sign."""
    if len(raw.probability) and raw.probability.max() > 1:
        totals = np.add.reduceat(raw.probability, raw.first[:-1])
        if np.mean(abs(totals[totals != 0] / 100 - 1) <= ROUNDING) > 0.5:
            raw.probability[:] /= 100


def _start(sheet: Sheet, state: np.ndarray, terminal: np.ndarray) -> np.ndarray:
    if "start_probability" not in sheet.roles:
        return (~terminal | terminal.all()).astype(np.float64)
    given, _ = numbers(sheet, sheet.roles["start_probability"][0])
    filled = ~np.isnan(given) & (state >= 0)
    start = np.zeros(len(terminal))
    start[state[filled]] = given[filled]
    if (
        (start < 0).any()
        or abs(start.sum() - 1) > ROUNDING
        or (start[state] != given)[filled].any()
    ):
        sheet.findings.faults.append(
            f"In {sheet.name}, the start probabilities must be one for each state, and sum to 1."
        )
    return start


def _check_order(
    sheet: Sheet, states: Labels, actions: Labels, action: np.ndarray, next_state: np.ndarray
) -> None:
    """In `P[action][state]`, the next states are found among what is taken for the actions."""
    as_action = spread(match_labels(states, actions), next_state, -1)
    if (as_action >= 0).all() and (as_action != action).any() and "terminated" not in sheet.roles:
        sheet.refuse(
            f"next states such as {brief(states[next_state[0]])} are among the actions, and not "
            "among the states. Give the state first and then the action, as in P[state][action]."
        )


def _check_spelling(
    sheet: Sheet,
    states: Labels,
    rows: dict[str, np.ndarray],
    possible: np.ndarray,
    declared: np.ndarray,
) -> None:
    """Stop a slip of the keyboard from making a terminal state, or splitting a state in two."""
    state, next_state = rows["state"], rows["next_state"]
    for group in lookalikes(states)[:100]:
        offered = [set(rows["action"][(state == each) & possible].tolist()) for each in group]
        uses = [np.flatnonzero((state == each) | (next_state == each)) for each in group]
        ranked = sorted(range(len(group)), key=lambda at: (bool(offered[at]), len(uses[at])))
        rare, usual = ranked[0], ranked[-1]
        if offered[rare]:
            meant = bool(offered[rare] & offered[usual] or np.isin(group, next_state).all())
        else:
            meant = declared[group[rare]] or not offered[usual]
        if not meant:
            sheet.fault(
                uses[rare][:1],
                f"the state {states[group[rare]]!r} looks like {states[group[usual]]!r} but "
                "lacks its actions. Spell them alike, or give them clearly different names.",
            )
