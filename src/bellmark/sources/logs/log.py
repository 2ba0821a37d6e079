"""Logs given as a table of steps."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.log import Log
from bellmark.model.objective import Objective, Settings
from bellmark.sources.logs.endings import (
    Ends,
    ask_about_info,
    ask_about_stops,
    drop_reset_rows,
    forget_resets,
    settle_time_limit,
)
from bellmark.sources.logs.episodes import arrange, read_owners, skipped_steps
from bellmark.sources.logs.offers import read_available, read_propensity
from bellmark.sources.logs.paying import paid
from bellmark.sources.logs.rows import (
    LogRows,
    Timing,
    align,
    clear_copied_flags,
    cut,
    end_at_flags,
    link,
)
from bellmark.sources.logs.typed import as_rows
from bellmark.sources.logs.unused import (
    ask_about_flags,
    ask_about_links,
    ask_about_owners,
    ask_if_a_table,
    ask_if_interleaved,
)
from bellmark.sources.reader.columns import LOG, MEASURE, Columns
from bellmark.sources.reader.loading import open_source
from bellmark.sources.reader.naming import is_missing_word
from bellmark.sources.reader.sheet import Findings, Reading, Sheet, settings_for
from bellmark.sources.reader.spelling import lookalikes
from bellmark.sources.reader.states import (
    Bins,
    Column,
    binned,
    binned_positions,
    number_states,
    read_columns,
    read_labels,
)
from bellmark.sources.reader.terms import read_amounts
from bellmark.sources.reader.values import flags, numbers, spread
from bellmark.sources.rewards import open_beside, refuse_reward_sources
from bellmark.states.labels import Labels


def from_log(
    source: Any,
    *,
    columns: Columns | None = None,
    rewards: Any = None,
    bins: Bins | None = None,
    ends: Ends | None = None,
    terminal: Iterable[Hashable] | None = None,
    timing: Timing | None = None,
    reset_rows: bool | None = None,
    exact_labels: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    **settings: Unpack[Settings],
) -> Log:
    """A log from rows of `[episode,] state, action, reward[, next_state, terminated, truncated]`.

    `source`, `columns`, `rewards`, `sheet`, `encoding` and `decimal` are as for `from_table`.
    `source` may also be a list of episodes, each a list of `(state, action, next_state, reward)`.
    The state may be many columns, of numbers or categories and with blanks, or none. `propensity`
    is the chance that the action had, and `available` lists those on offer. A `step` or `time`
    column orders the rows, and `day_first` says how to read a date such as 01/02/2025. `bins` maps
    a column of the state to a number of bins or to their edges.

    An episode's last row is a cut-off unless a column says otherwise, or it reaches one of the
    `terminal` states, or `ends="terminated"`. With `timing="after"` a row's action and reward are
    those that led to its state; with `"reward-after"` only the reward is. `reset_rows` says that
    the row after an episode's last is only a vector environment's reset. Labels that differ only
    in case are refused as slips unless `exact_labels` is true. Where the rows go against a
    default, the error asks for one of these. `measures` and `duration` name further columns.

    >>> rows = {"state": ["new", "worn"], "action": ["run", "fix"], "reward": [5, -3]}
    >>> bm.from_log(rows | {"days": [9, 2]}, duration="days", discount=0.99).durations
    array([9., 2.])
    """
    meaning = Meaning(bins, ends, terminal, timing, reset_rows, exact_labels, rewards)
    reading, findings = Reading(columns, sheet, encoding, decimal, day_first), Findings()
    source = source if columns else as_rows(source, ends is None and terminal is None)
    settings = settings_for(cells := open_source(source, [LOG], reading), settings)
    opened = open_beside(rewards, cells, LOG, reading, findings, settings)
    log = read_log(opened, meaning, settings)
    findings.settle()
    assert log is not None
    log.check_endings(valuing=False)
    return log


@dataclass(frozen=True)
class Meaning:
    """What a log's rows mean, where that cannot be told from them."""

    bins: Bins | None = None
    ends: Ends | None = None
    terminal: Iterable[Hashable] | None = None
    timing: Timing | None = None
    reset_rows: bool | None = None
    exact_labels: bool = False
    rewards: Any = None

    def __post_init__(self) -> None:
        if self.ends not in (None, "terminated", "truncated"):
            raise ModelError(f"ends is 'terminated' or 'truncated', not {self.ends!r}.")
        if self.timing not in (None, "before", "after", "reward-after"):
            raise ModelError(f"timing is 'before', 'after' or 'reward-after', not {self.timing!r}.")


def read_log(sheet: Sheet, meaning: Meaning, settings: Settings) -> Log | None:
    """Make sense of `sheet`, adding whatever is wrong to its findings. None if it has no steps."""
    sheet.check_costs(settings.get("minimize"))
    bins = binned_positions(sheet, meaning.bins or {})
    if "state" not in {*sheet.roles, *(sheet.reading.columns or {})}:
        sheet.note("there is no column for the state, so every row is taken to be in the same one.")
    parts = read_columns(sheet, numeric=bins)
    raw, (state, next_state) = number_states(sheet, parts)
    states, bin_of = raw, None
    if bins:
        states, bin_of = _bin_states(sheet, parts, bins, raw, np.append(state, next_state))
    actions, action = read_labels(sheet, "action")
    if not meaning.exact_labels:
        for part in parts:
            if part.labels is not None:
                _check_spelling(sheet, part.position, part.labels, part.cells)
        _check_spelling(sheet, sheet.roles["action"][0], actions, action)
    objective, owner = Objective.of(settings), read_owners(sheet)
    rows = _in_order(sheet, state, actions, action, next_state, owner, objective)
    if meaning.terminal is None:
        _forget_blank_words(rows, raw)
    drop_reset_rows(sheet, rows, meaning.reset_rows)
    align(sheet, rows, actions, meaning.timing, objective.one_step)
    link(sheet, rows, states, bin_of, meaning.terminal)
    if not meaning.exact_labels:
        ask_about_info(sheet, rows, raw)

    empties = {"state": rows.state < 0, "action": rows.action < 0, "reward": np.isnan(rows.reward)}
    for role in filter(sheet.roles.get, empties):
        sheet.fault(rows.source[empties[role]], f"the {sheet.header(role)} is missing. Fill it in.")
    if sheet.findings.faults:
        rows.keep((rows.state >= 0) & (rows.action >= 0))
    if not len(rows.state):
        sheet.findings.faults.append(f"{sheet.name} has no complete steps. Give at least one.")
        return None
    if not objective.one_step and not sheet.findings.faults:
        forget_resets(sheet, rows)
        settle_time_limit(sheet, rows, raw, meaning.ends, objective.horizon)
        if meaning.ends is None and meaning.terminal is None:
            ask_about_stops(sheet, rows, raw, actions, objective.horizon)
            ask_about_flags(sheet, rows)
    if meaning.ends == "terminated":
        rows.terminated = rows.terminated | (rows.last & ~rows.truncated)

    names = ("state", "action", "reward", "next_state", "terminated", "last")
    steps = {name: getattr(rows, name) for name in names}
    chosen = rows.source if rows.chosen is None else rows.chosen
    steps["owner"] = owner = None if owner is None else owner[rows.source]
    if objective.measures:
        steps["amounts"] = _measures(sheet, rows, objective)
    if "propensity" in sheet.roles:
        steps["propensity"] = read_propensity(sheet, actions, rows.action, chosen, owner)
    if "available" in sheet.roles:
        actions, steps["available"] = read_available(sheet, actions, rows.action, chosen)
    if bin_of is not None:
        steps["raw"] = raw, rows.state, rows.next_state
        steps |= {"state": bin_of[rows.state], "next_state": bin_of[rows.next_state]}
    if meaning.rewards is not None and "reward" in sheet.roles:
        refuse_reward_sources(sheet)
    elif meaning.rewards is not None:
        actions, steps = paid(steps, meaning.rewards, sheet, states, actions, objective.minimize)
    return Log.of(states, actions, settings, **steps)


def _in_order(
    sheet: Sheet,
    state: np.ndarray,
    actions: Labels,
    action: np.ndarray,
    next_state: np.ndarray,
    owner: np.ndarray | None,
    objective: Objective,
) -> LogRows:
    """The rows as they happened, divided into episodes."""
    reward = np.where(action < 0, np.nan, 0) if "reward" not in sheet.roles else _rewards(sheet)
    if (unrewarded := np.isnan(reward)).any():  # a word such as NA may stand for no action
        never_paid = np.bincount(action[~unrewarded & (action >= 0)], minlength=len(actions)) == 0
        action = np.where(spread(is_missing_word(actions) & never_paid, action, False), -1, action)
    terminated, truncated = flags(sheet, "terminated"), flags(sheet, "truncated")
    order: np.ndarray | slice = slice(None)
    begins = np.append(True, np.zeros(len(sheet) - 1, np.bool_))
    if not objective.one_step or {"episode", "step"} & sheet.roles.keys():
        order, begins = arrange(sheet, owner, not (objective.one_step or next_state.max() >= 0))
    if objective.one_step:
        ask_about_owners(sheet, action)
    else:
        ask_about_links(sheet, order, begins, terminated | truncated)
        ask_if_interleaved(sheet, order, state, next_state)
    ask_if_a_table(sheet, state, action)
    source = np.arange(len(sheet), dtype=np.int32)
    rows = LogRows(source, state, action, reward, next_state, terminated, truncated, begins)
    rows.keep(order)
    rows.last = np.roll(begins, -1)
    clear_copied_flags(sheet, rows)
    end_at_flags(rows)
    gaps = np.roll(skipped_steps(sheet, order, begins), -1) & ~rows.last
    cut(sheet, rows, gaps, "the step counter skips")
    return rows


def _forget_blank_words(rows: LogRows, states: Labels) -> None:
    """A next state such as NA that is never a state is unknown, and no place to end in."""
    jumps = rows.last | (rows.next_state != np.roll(rows.state, -1))
    reached, counts = np.unique(rows.next_state[jumps][:20_000], return_counts=True)
    common = np.setdiff1d(reached[np.argsort(-counts)[:1000]], -1)
    words = [at for at in common[is_missing_word(states.subset(common))] if at not in rows.state]
    if words:
        unknown = np.isin(rows.next_state, words) & ~rows.terminated
        rows.next_state = np.where(unknown, -1, rows.next_state)


def _rewards(sheet: Sheet) -> np.ndarray:
    reward, reported = numbers(sheet, sheet.roles["reward"][0])
    sheet.fault(np.isinf(reward), f"the {sheet.header('reward')} is infinite. Give a number.")
    return np.where(reported, 0, reward) if reported.any() else reward


def _measures(sheet: Sheet, rows: LogRows, objective: Objective) -> np.ndarray:
    """They are on the row of the reward."""
    roles = [MEASURE + name for name in objective.measures]
    source = rows.source if rows.paid is None else rows.paid
    amounts = read_amounts(sheet, roles)[source]
    for name, role, column in zip(objective.measures, roles, amounts.T, strict=True):
        if name == objective.duration:
            sheet.fault(source[column < 0], f"the {sheet.header(role)} is negative.")
            # Where nothing is known to follow, there is no time until the next decision to give.
            blank = np.isnan(column)
            if not blank.all():
                column[blank & (rows.terminated | (rows.next_state < 0))] = column[~blank].mean()
        sheet.fault(source[~np.isfinite(column)], f"the {sheet.header(role)} needs a number.")
    return np.ones_like(amounts) if sheet.findings.faults else amounts


def _bin_states(
    sheet: Sheet, parts: list[Column], bins: dict[int, Any], raw: Labels, codes: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """The binned states, and the position among them of each raw one. That of -1 is -1."""
    parts = [binned(sheet, p, bins[p.position]) if p.position in bins else p for p in parts]
    states, positions = number_states(sheet, parts)
    bin_of = np.full(len(raw) + 1, -1, np.int32)
    bin_of[codes] = positions.ravel()
    return states, bin_of


def _check_spelling(sheet: Sheet, position: int, labels: Labels, cells: Any) -> None:
    """`cells` has the positions among `labels` in one column, or in two end to end."""
    if position in sheet.cells.as_json:
        return
    for group in lookalikes(labels, numerals=False)[:100]:
        uses = {each: np.flatnonzero(np.asarray(cells) == each) for each in group}
        *rare, usual = sorted(group, key=lambda each: len(uses[each]))
        for each in rare:
            if len(str(labels[each])) > 1 or uses[each][0] >= len(sheet):
                sheet.fault(
                    np.sort(uses[each] % len(sheet))[:1],
                    f"the {sheet.headers[position]} {brief(labels[each])} looks like "
                    f"{brief(labels[usual])}.",
                    Remedy(
                        "Spell them alike, or give {exact_labels} if they differ.",
                        exact_labels=True,
                    ),
                )
