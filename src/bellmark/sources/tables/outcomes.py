"""A table's rows as outcomes, with every fault in them."""

from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from bellmark.model.build import find_faults, group_rows
from bellmark.model.choices import Choices
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import ROUNDING
from bellmark.model.terms.measures import measure_names
from bellmark.model.terms.timing import timed_by_rates
from bellmark.model.transitions import Transitions
from bellmark.sources.exits import add_exits
from bellmark.sources.reader.columns import (
    MEASURE,
)
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.spelling import named_states
from bellmark.sources.reader.states import read_labels, read_states
from bellmark.sources.reader.terms import (
    by_stage,
    names_in,
    read_accruing,
    read_amounts,
    read_stages,
)
from bellmark.sources.reader.values import flags, numbers, spread
from bellmark.sources.rewards import read_rewards, refuse_reward_sources
from bellmark.sources.tables.slips import check_order, check_spelling

_SAMPLE = 1000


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
        check_spelling(sheet, states, rows, possible, declared)
    if possible.any() and spread(terminal, next_state[:_SAMPLE], True).all():
        check_order(sheet, states, actions, action[possible], next_state[possible])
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
