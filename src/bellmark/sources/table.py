"""Models given as a table of outcomes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.build import build_mdp, find_faults, group_rows
from bellmark.model.choices import Choices
from bellmark.model.endings import slips
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import ROUNDING
from bellmark.model.terms.measures import measure_names
from bellmark.model.terms.stages import StagedRows, build_staged, check_stage_size
from bellmark.model.terms.timing import for_rates, timed_by_rates
from bellmark.model.transitions import Transitions
from bellmark.sources.exits import add_exits
from bellmark.sources.reader.cells import Cells
from bellmark.sources.reader.columns import (
    MEASURE,
    RATES,
    TABLE,
    Columns,
    listed_names,
    plain,
    role_of,
)
from bellmark.sources.reader.formats.matrices import by_next_state
from bellmark.sources.reader.loading import open_source
from bellmark.sources.reader.rivals import ask_about_rivals, refuse_mixed_senses
from bellmark.sources.reader.sheet import Findings, Reading, Sheet, settings_for
from bellmark.sources.reader.spelling import lookalikes, match_labels, named_states
from bellmark.sources.reader.states import read_labels, read_states
from bellmark.sources.reader.terms import (
    by_stage,
    names_in,
    read_accruing,
    read_amounts,
    read_stages,
)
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

    `measures` and `duration` name further columns. A `rate` column in place of the probability
    makes time continuous, and a `stage` column gives each stage its own rows.

    >>> bm.from_table("examples/machine.csv", discount=0.95).actions("worn")
    ('run', 'repair', 'replace')
    """
    reading, findings = Reading(columns, sheet, encoding, decimal), Findings()
    cells = open_source(source, [TABLE, RATES], reading)
    opened, settings = open_table(cells, reading, rewards, findings, settings)
    table = read_table(opened, rewards, terminal, settings)
    findings.settle()
    if table.stages:
        return _staged(table, {**settings, "horizon": table.stages})
    declared = table.choices.states.take(np.flatnonzero(table.declared))
    rates = "rate" in opened.roles
    model = build_mdp(table.choices, table.raw, settings, terminal=declared, rates=rates)
    return model if settings.get("start") is not None else model.starting(table.start)


def open_table(
    cells: Cells, reading: Reading, rewards: Any, findings: Findings, given: Settings
) -> tuple[Sheet, Settings]:
    """Its columns by role, and the settings that it and `given` come to."""
    columns, settings = reading.columns or {}, settings_for(cells, given)
    if has_rates(cells, columns):
        sheet = open_beside(rewards, cells, RATES, reading, findings, settings)
        settings = for_rates(settings)
        refuse_mixed_senses(sheet)
    else:
        cells = by_next_state(cells, columns)
        sheet = open_beside(rewards, cells, TABLE, reading, findings, settings)
    ask_about_rivals(sheet, sheet)
    return sheet, settings


def has_rates(cells: Cells, columns: Columns) -> bool:
    """Whether a column of rates stands in place of the probabilities."""
    taken = {plain(name) for names in columns.values() for name in listed_names(names)}
    headers = [name for name in cells.headers or [] if plain(name) not in taken]
    found = {role_of(name, kind) for name in headers for kind in (TABLE, RATES)} - columns.keys()
    found |= {*filter(columns.get, columns)}
    return "rate" in found and "probability" not in found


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
    stages: int
    """How many there are, if each action is an `AtStage`; otherwise 0."""


def read_table(sheet: Sheet, rewards: Any, endings: Any, settings: Settings) -> Outcomes:
    """Make sense of `sheet`, adding whatever is wrong to its findings."""
    states, (state, next_state) = read_states(sheet)
    actions, action = read_labels(sheet, "action")
    minimize, names = settings.get("minimize"), names_in(sheet.kind, settings)
    weight = "rate" if "rate" in sheet.roles else "probability"
    probability, spoiled = numbers(sheet, sheet.roles[weight][0])
    rows = {"state": state, "action": action, "next_state": next_state, "probability": probability}
    # A row with a state and no outcome says that the state is terminal.
    bare = (state >= 0) & (action < 0) & (next_state < 0) & ~(probability > 0)
    # Where nothing can happen, time still passes.
    possible = ~bare & ((probability != 0) | (weight == "rate"))
    declared = np.zeros(len(states), np.bool_)
    if endings is not None:
        declared[named_states(endings, states)] = True
        possible &= ~spread(declared, state, False)
        rows["probability"] = probability = np.where(possible, probability, 0)
    declared[state[bare]] = True
    empties = {"state": state < 0, "action": (action < 0) & possible}
    empties["next_state"] = (next_state < 0) & possible
    empties[weight] = np.isnan(probability) & possible & ~spoiled

    sheet.check_costs(minimize)
    rewards = sheet.cells.rewards if rewards is None else rewards
    sources = ("reward" in sheet.roles) + (rewards is not None)
    if sources == 2 or not (sources or "reward_rate" in sheet.roles):
        refuse_reward_sources(sheet)
    reward, own_reward = np.zeros(len(sheet)), np.zeros(len(states))
    if "reward" in sheet.roles:
        reward, wrong = numbers(sheet, sheet.roles["reward"][0])
        empties["reward"] = np.isnan(reward) & possible & ~wrong
        own_reward[state[bare]] = np.nan_to_num(reward[bare], posinf=np.inf, neginf=-np.inf)
        spoiled = spoiled | wrong
    if weight == "rate":
        wrong = ((probability < 0) | np.isinf(probability)) & possible
        sheet.fault(wrong, f"the {sheet.header('rate')} must be a finite number, 0 or more.")
        spoiled = spoiled | wrong
    if names:
        roles = [MEASURE + name for name in names]
        rows["measures"] = read_amounts(sheet, roles)
        empties |= zip(roles, np.isnan(rows["measures"]).T & possible, strict=True)
    for role, empty in empties.items():
        if not empty.any():
            continue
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

    stage, stages = read_stages(sheet, state, settings)
    rows |= {"stage": stage} if stages else {}
    # `build_mdp` drops impossible outcomes in place, which is quicker than copying the rest here.
    used = possible | ((state >= 0) & (action >= 0) & (next_state >= 0))
    if spoiled.any():  # a pair with a bad cell would only repeat its fault as a bad sum
        pair = state.astype(np.int64) * (len(actions) + 1) + action
        used = possible & ~np.isin(pair, pair[spoiled])
    if not used.all():
        rows = {name: column[used] for name, column in rows.items()}
    actions, rows = add_exits(actions, rows, own_reward, terminal)
    if stages:
        actions, rows, origin = by_stage(actions, rows, stages)
    choices, raw, order = group_rows(states, actions, **rows)
    order = origin[order] if stages else order
    source_rows = cache(lambda: np.flatnonzero(used))
    if weight == "rate":
        row = np.pad(source_rows(), (0, len(order) - used.sum()), constant_values=-1)[order]
        raw = timed_by_rates(raw, read_accruing(sheet, names, row, raw.first), choices.pair_state)
    else:
        _scale_percentages(raw)

    def locate(outcome: int) -> str:
        row = int(order[outcome])
        return sheet.place(source_rows()[row]) if row < len(source_rows()) else sheet.name

    duration = settings.get("duration")
    objective = Objective(
        1.0, None, False, bool(minimize), measure_names(names, duration), duration
    )
    faults = find_faults(choices, raw, objective, locate)
    sheet.findings.faults += islice(faults, 1000)
    start = _start(sheet, state, terminal)
    if stages and "start_probability" not in sheet.roles:
        start *= np.isin(np.arange(len(states)), state[possible & (stage <= 0)])
    # With stages, a state that has no rows may be one in which only the horizon finds itself.
    declared[state[bare]] &= not stages
    return Outcomes(choices, raw, terminal, declared, start, stages)


def _staged(table: Outcomes, settings: Settings) -> MDP:
    choices, raw, last = table.choices, table.raw, table.stages - 1
    for slip in slips(choices, raw, table.declared):
        raise ModelError(slip)
    labels, stages = zip(*choices.actions, strict=True)
    actions, stage = Labels(dict.fromkeys(labels)), np.array(stages)[choices.pair_action]
    action = actions.positions(labels)[choices.pair_action]
    check_stage_size(table.stages, len(choices.states))
    known = np.zeros((table.stages, len(choices.states)), np.bool_)
    known[stage, choices.pair_state] = True
    # With no rows, a state is terminal unless only the last stage leads to it and goes on there.
    early = raw.terminated | np.repeat(stage < last, np.diff(raw.first))
    ends = table.declared | (np.bincount(raw.next_state, early, len(choices.states)) > 0)
    rows = StagedRows(choices.states, actions, stage, choices.pair_state, action, raw)
    model = build_staged(rows, known | (table.terminal & ends), settings)
    return model if settings.get("start") is not None else model.starting(table.start)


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
