"""Logs given as a table of steps."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.labels import Labels
from bellmark.model.log import Log
from bellmark.model.objective import Objective, Settings
from bellmark.sources.logs.episodes import arrange, read_owners, skipped_steps
from bellmark.sources.logs.offers import read_available, read_propensity
from bellmark.sources.logs.unused import ask_about_links, ask_if_a_table, ask_if_interleaved
from bellmark.sources.reader.columns import LOG, Columns, plain
from bellmark.sources.reader.naming import is_missing_word, read_labels
from bellmark.sources.reader.sheet import Findings, Reading, Sheet, read_sheet
from bellmark.sources.reader.spelling import lookalikes, match_labels
from bellmark.sources.reader.states import (
    Bins,
    Column,
    binned,
    binned_positions,
    number_states,
    read_columns,
)
from bellmark.sources.reader.values import flags, numbers, spread

Ends = Literal["terminated", "truncated"]
Timing = Literal["before", "after", "reward-after"]

_TIMING_QUESTION = (
    "Which row owns the action and reward? Give timing='before' if they follow the row's state, "
    "timing='after' if they led to it, or timing='reward-after' if only the reward did."
)


def from_log(
    source: Any,
    *,
    columns: Columns | None = None,
    bins: Bins | None = None,
    ends: Ends | None = None,
    terminal: Iterable[Hashable] | None = None,
    timing: Timing | None = None,
    exact_labels: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    **settings: Unpack[Settings],
) -> Log:
    """A log from rows of `[episode,] state, action, reward[, next_state, terminated, truncated]`.

    `source`, `columns`, `sheet`, `encoding` and `decimal` are as for `from_table`. A `step` or
    `time` column orders the rows. `bins` maps a continuous column of the state to a number of
    bins or to their edges.

    An episode's last row is a cut-off unless a column says otherwise, or it reaches one of the
    `terminal` states, or `ends="terminated"`. With `timing="after"` a row's action and reward are
    those that led to its state; with `"reward-after"` only the reward is. Labels that differ only
    in case are refused as slips unless `exact_labels` is true.
    """
    meaning, findings = Meaning(bins, ends, terminal, timing, exact_labels), Findings()
    opened = read_sheet(
        source, LOG, Reading(columns, sheet, encoding, decimal, day_first), findings
    )
    settings = opened.settings(settings)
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
    exact_labels: bool = False

    def __post_init__(self) -> None:
        if self.ends not in (None, "terminated", "truncated"):
            raise ModelError(f"ends is 'terminated' or 'truncated', not {self.ends!r}.")
        if self.timing not in (None, "before", "after", "reward-after"):
            raise ModelError(f"timing is 'before', 'after' or 'reward-after', not {self.timing!r}.")


@dataclass
class _Rows:
    """The log's rows in the order in which they happened. -1 and NaN mark empty cells."""

    source: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    last: np.ndarray
    chosen: np.ndarray | None = None
    """The source row of each action, where that is not the row of its state."""

    @property
    def first(self) -> np.ndarray:
        return np.roll(self.last, 1)

    def keep(self, rows: np.ndarray | slice) -> None:
        for each in fields(self):
            if (column := getattr(self, each.name)) is not None:
                setattr(self, each.name, column[rows])

    def pull_back(self, name: str, absent: float) -> None:
        """Move each cell of a column to the row before it in its episode."""
        setattr(self, name, np.where(self.last, absent, np.roll(getattr(self, name), -1)))


def read_log(sheet: Sheet, meaning: Meaning, settings: Settings) -> Log | None:
    """Make sense of `sheet`, adding whatever is wrong to its findings. None if it has no steps."""
    sheet.check_costs(settings.get("minimize"))
    bins = binned_positions(sheet, meaning.bins or {})
    parts = read_columns(sheet, numeric=bins)
    raw, (state, next_state) = number_states(sheet, parts)
    states, bin_of = (
        _bin_states(sheet, parts, bins, raw, np.append(state, next_state)) if bins else (raw, None)
    )
    actions, action = read_labels(sheet, "action")
    reward, reported = numbers(sheet, sheet.roles["reward"][0])
    if reported.any():
        reward = np.where(reported, 0, reward)
    sheet.fault(np.isinf(reward), f"the {sheet.header('reward')} is infinite. Give a number.")
    if not meaning.exact_labels:
        for part in parts:
            if part.labels is not None:
                _check_spelling(sheet, part.position, part.labels, part.cells)
        _check_spelling(sheet, sheet.roles["action"][0], actions, action)
    terminated, truncated = flags(sheet, "terminated"), flags(sheet, "truncated")
    if "terminated" in sheet.roles and "done" in plain(sheet.header("terminated")):
        terminated = terminated & ~truncated  # "done" is set by a time limit too
    unrewarded = np.isnan(reward)
    if unrewarded.any():
        never_paid = np.bincount(action[~unrewarded & (action >= 0)], minlength=len(actions)) == 0
        action = np.where(spread(is_missing_word(actions) & never_paid, action, False), -1, action)

    owner, alone = read_owners(sheet), Objective.of(settings).one_step
    if alone and not {"episode", "step"} & sheet.roles.keys():
        order: np.ndarray | slice = slice(None)
        begins = np.arange(len(sheet)) == 0
    else:
        order, begins = arrange(sheet, owner)
    if not alone:
        ask_about_links(sheet, order, begins, terminated | truncated)
        ask_if_interleaved(sheet, order, state, next_state)
    ask_if_a_table(sheet, state, action)
    source = np.arange(len(sheet), dtype=np.int32)
    rows = _Rows(source, state, action, reward, next_state, terminated, truncated, begins)
    rows.keep(order)
    rows.last = np.roll(begins, -1)
    _end_at_flags(rows)
    gaps = np.roll(skipped_steps(sheet, order, begins), -1) & ~rows.last
    _cut(sheet, rows, gaps, "the step counter skips")
    _align(sheet, rows, actions, meaning.timing)
    _link(sheet, rows, states, bin_of, meaning)

    empties = {"state": rows.state < 0, "action": rows.action < 0, "reward": np.isnan(rows.reward)}
    for role in filter(sheet.roles.get, empties):
        sheet.fault(rows.source[empties[role]], f"the {sheet.header(role)} is missing. Fill it in.")
    if sheet.findings.faults:
        rows.keep((rows.state >= 0) & (rows.action >= 0))
    if not len(rows.state):
        sheet.findings.faults.append(f"{sheet.name} has no complete steps. Give at least one.")
        return None
    names = ("state", "action", "reward", "next_state", "terminated", "last")
    steps = {name: getattr(rows, name) for name in names}
    chosen = rows.source if rows.chosen is None else rows.chosen
    steps["owner"] = owner = None if owner is None else np.maximum(owner[rows.source], 0)
    if "propensity" in sheet.roles:
        steps["propensity"] = read_propensity(sheet, actions, rows.action, chosen, owner)
    if "available" in sheet.roles:
        actions, steps["available"] = read_available(sheet, actions, rows.action, chosen)
    if bin_of is not None:
        steps["raw"] = raw, rows.state, rows.next_state
        steps |= {"state": bin_of[rows.state], "next_state": bin_of[rows.next_state]}
    return Log.of(states, actions, settings, **steps)


def _bin_states(
    sheet: Sheet, parts: list[Column], bins: dict[int, Any], raw: Labels, codes: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """The binned states, and the position among them of each raw one. That of -1 is -1."""
    parts = [binned(sheet, p, bins[p.position]) if p.position in bins else p for p in parts]
    states, positions = number_states(sheet, parts)
    bin_of = np.full(len(raw) + 1, -1, np.int32)
    bin_of[codes] = positions.ravel()
    return states, bin_of


def _end_at_flags(rows: _Rows) -> None:
    """An episode stops at a flag, or at a row after it that only shows the state reached."""
    flagged = rows.terminated | rows.truncated
    idle = rows.action < 0
    if idle.any():
        flagged &= ~np.roll(idle & (rows.last | flagged), -1)
    rows.last = rows.last | flagged


def _cut(sheet: Sheet, rows: _Rows, breaks: np.ndarray, reason: str) -> None:
    if breaks.any():
        row = sheet.row_number(rows.source[breaks.argmax()])
        more = f" and {breaks.sum() - 1:,} more" * bool(breaks.sum() > 1)
        sheet.note(f"{reason} after row {row}{more}, so the record is taken as cut off there.")
        rows.last, rows.truncated = rows.last | breaks, rows.truncated | breaks


def _align(sheet: Sheet, rows: _Rows, actions: Labels, timing: Timing | None) -> None:
    """Put each action and reward on the row of the state in which the action was taken."""
    timing = timing or _tell_timing(sheet, rows, actions)
    if timing != "before" and "next_state" in sheet.roles:
        raise ModelError(
            f"In {sheet.name}, each row has its {sheet.header('next_state')!r}, so it is a whole "
            "step. Leave out timing=, or set that column aside with columns={'next_state': None}."
        )
    if timing != "before":
        unowned = rows.first & (np.nan_to_num(rows.reward) != 0)
        if unowned.any():
            sheet.note(
                f"{unowned.sum():,} rewards, the first on row "
                f"{sheet.row_number(rows.source[unowned.argmax()])}, come before any logged state "
                "and are left out."
            )
        rows.pull_back("reward", np.nan)
        if timing == "after":
            rows.pull_back("action", -1)
            rows.chosen = np.roll(rows.source, -1)
        rows.action = np.where(rows.last, -1, rows.action)
    closing = rows.last & (rows.action < 0) & (rows.state >= 0)
    if closing.any():
        closing &= (np.nan_to_num(rows.reward) == 0) & (rows.next_state < 0)
        if timing == "before" and closing.sum() < rows.last.sum():
            # Where other episodes end on a whole step, this may be one whose action is missing.
            acted = np.isin(rows.state, rows.state[rows.action >= 0])
            closing &= ~rows.first & (np.isnan(rows.reward) | ~acted)
        # Such a row only shows where the step before it led.
        before = np.roll(closing & ~rows.first, -1)
        for name in ("terminated", "truncated"):
            column = getattr(rows, name)
            setattr(rows, name, column | (before & np.roll(column, -1)))
        unsaid = before & (rows.next_state < 0)
        rows.next_state = np.where(unsaid, np.roll(rows.state, -1), rows.next_state)
        rows.last = rows.last | before
        rows.keep(~closing)


def _tell_timing(sheet: Sheet, rows: _Rows, actions: Labels) -> Timing:
    """The only timing that fits the empty cells at the ends of episodes, or a question."""
    if "next_state" in sheet.roles:
        return "before"
    first, last = rows.first & ~rows.last, rows.last & ~rows.first
    if not first.any():
        return "before"
    opening, unpaid = rows.action[first], np.nan_to_num(rows.reward[first]) == 0
    if (opening < 0).all() and unpaid.all():
        sheet.note("each action and reward is taken to have led to the state on its row.")
        return "after"
    if np.isnan(rows.reward[first]).all() and len(opening) > 1:
        sheet.note("each reward is taken to belong to the action on the row before it.")
        return "reward-after"
    doubt = None
    if (rows.action[last] < 0).all() and np.nan_to_num(rows.reward[last]).any():
        doubt = "episodes end on a row with a reward but no action"
    elif unpaid.all() and (opening == opening[0]).all():
        word = actions[opening[0]]
        filler = str(word).lower() in ("none", "na", "null", "-", "-1", "start", "reset", "init")
        if filler and not (rows.action[~rows.first] == opening[0]).any():
            doubt = f"the action {word!r} only ever opens an episode, and earns nothing"
    if doubt:
        sheet.findings.faults.append(f"In {sheet.name}, {doubt}. {_TIMING_QUESTION}")
        return "reward-after"
    return "before"


def _link(
    sheet: Sheet, rows: _Rows, states: Labels, bin_of: np.ndarray | None, meaning: Meaning
) -> None:
    """Fill in the next states, and mark the endings."""

    def shown(positions: np.ndarray) -> np.ndarray:
        return positions if bin_of is None else bin_of[positions]

    following = np.roll(rows.state, -1)
    rows.next_state = np.where((rows.next_state < 0) & ~rows.last, following, rows.next_state)
    if meaning.terminal is not None:
        given: Any = meaning.terminal
        lone = isinstance(given, str) or not np.iterable(given)
        names = Labels([given] if lone or (isinstance(given, tuple) and given in states) else given)
        positions = match_labels(names, states)
        for name in names.take(np.flatnonzero(positions < 0)):
            states.position(name)
        reached = np.isin(shown(rows.next_state), positions)
        rows.terminated, rows.last = rows.terminated | reached, rows.last | reached
        # What is logged after the end, in the terminal state itself, is not a step.
        after = np.isin(shown(rows.state), positions)
        sheet.fault(
            rows.source[after & (np.nan_to_num(rows.reward) != 0)],
            "a reward is earned in a terminal state. Mark this row as terminated in a column, or "
            "give ends='terminated' in place of terminal=.",
        )
        following = following[~after]
        rows.keep(~after)
    jumps = (shown(rows.next_state) != shown(following)) & (following >= 0) & ~rows.last
    if "episode" in sheet.roles or "step" in sheet.roles:
        _cut(sheet, rows, jumps, "the next state is not the state on the following row")
    else:
        rows.last = rows.last | jumps
    if meaning.ends == "terminated":
        rows.terminated = rows.terminated | (rows.last & ~rows.truncated)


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
