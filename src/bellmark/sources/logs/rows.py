"""A log's rows as steps: each with its own action, reward and next state."""

import copy
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy, Setting
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.spelling import named_states
from bellmark.states.labels import Labels

Timing = Literal["before", "after", "reward-after"]

_MANY_JUMPS = 5
_NO_NEXT_STATE = Setting("columns", {"next_state": None})
_WHICH_TIMING = Remedy(
    "Which row owns the action and reward? Give {} if they follow the row's state, {} if they "
    "led to it, or {} if only the reward did.",
    *(Setting("timing", each) for each in ("before", "after", "reward-after")),
)


@dataclass
class LogRows:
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
    paid: np.ndarray | None = None
    """The same for each reward."""

    @property
    def first(self) -> np.ndarray:
        return np.roll(self.last, 1)

    @property
    def step(self) -> np.ndarray:
        """How many rows of its episode come before each."""
        rows = np.arange(len(self.last), dtype=np.int32)
        return rows - np.maximum.accumulate(np.where(self.first, rows, 0))

    def head(self, count: int) -> "LogRows":
        """The whole episodes among the first `count` rows, or those rows if there are none."""
        ends = np.flatnonzero(self.last[:count])
        head = copy.copy(self)
        head.keep(slice(ends[-1] + 1 if len(ends) else count))
        return head

    def keep(self, rows: np.ndarray | slice) -> None:
        for each in fields(self):
            if (column := getattr(self, each.name)) is not None:
                setattr(self, each.name, column[rows])

    def pull_back(self, name: str, absent: float) -> None:
        """Move each cell of a column to the row before it in its episode."""
        setattr(self, name, np.where(self.last, absent, np.roll(getattr(self, name), -1)))


def clear_copied_flags(sheet: Sheet, rows: LogRows) -> None:
    """A flag that is on all of some episodes' rows, and none of the others', is the episode's."""
    for role in "terminated", "truncated":
        flagged = getattr(rows, role)
        copied = flagged & ~rows.last
        is_constant = copied.any() and (flagged == np.roll(flagged, -1))[~rows.last].all()
        if is_constant and (~flagged & ~rows.last).any():
            sheet.note(
                f"{sheet.header(role)!r} is the same on all of an episode's rows, so it is taken "
                "to describe the last."
            )
            setattr(rows, role, flagged & rows.last)


def end_at_flags(rows: LogRows) -> None:
    """An episode stops at a flag, or at a row after it that only shows the state reached."""
    flagged = rows.terminated | rows.truncated
    idle = rows.action < 0
    if idle.any():
        flagged &= ~np.roll(idle & (rows.last | flagged), -1)
    rows.last = rows.last | flagged


def cut(sheet: Sheet, rows: LogRows, breaks: np.ndarray, reason: str) -> None:
    if breaks.any():
        row = sheet.row_number(rows.source[breaks.argmax()])
        more = f" and {breaks.sum() - 1:,} more" * bool(breaks.sum() > 1)
        sheet.note(f"{reason} after row {row}{more}, so the record is taken as cut off there.")
        rows.last, rows.truncated = rows.last | breaks, rows.truncated | breaks


def align(
    sheet: Sheet, rows: LogRows, actions: Labels, timing: Timing | None, one_step: bool
) -> None:
    """Put each action and reward on the row of the state in which the action was taken."""
    timing = timing or _tell_timing(sheet, rows, actions)
    if timing != "before" and "next_state" in sheet.roles:
        raise ModelError(
            f"In {sheet.name}, each row has its {sheet.header('next_state')!r}, so it is a whole "
            "step.",
            Remedy(
                "Leave out {timing}, or give {columns}.", timing=..., columns={"next_state": None}
            ),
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
        rows.paid = np.roll(rows.source, -1)
        if timing == "after":
            rows.pull_back("action", -1)
            rows.chosen = rows.paid
        rows.action = np.where(rows.last, -1, rows.action)
    closing = rows.last & (rows.action < 0) & (rows.state >= 0)
    if closing.any():
        closing &= (np.nan_to_num(rows.reward) == 0) & (rows.next_state < 0)
        if timing == "before" and closing.sum() < max(rows.last.sum(), 2 * one_step):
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


def _tell_timing(sheet: Sheet, rows: LogRows, actions: Labels) -> Timing:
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
        sheet.refuse(
            f"the {sheet.header('reward')} is blank on the first row of every episode, such as "
            f"row {sheet.row_number(rows.source[first.argmax()])}. If nothing was earned, write 0.",
            Remedy("If each belongs to the row before it, give {timing}.", timing="reward-after"),
        )
        return "reward-after"
    doubt = None
    if (rows.action[last] < 0).all() and np.nan_to_num(rows.reward[last]).any():
        doubt = "episodes end on a row with a reward but no action"
    elif unpaid.all() and (opening == opening[0]).all():
        word = actions[opening[0]]
        filler = str(word).lower() in ("none", "na", "null", "-", "-1", "start", "reset", "init")
        if filler and not (rows.action[~rows.first] == opening[0]).any():
            doubt = f"the action {brief(word)} only ever opens an episode, and earns nothing"
    if doubt:
        sheet.refuse(f"{doubt}.", _WHICH_TIMING)
        return "reward-after"
    return "before"


def link(
    sheet: Sheet, rows: LogRows, states: Labels, bin_of: np.ndarray | None, terminal: Any
) -> None:
    """Fill in the next states, and mark the endings."""

    def shown(positions: np.ndarray) -> np.ndarray:
        return positions if bin_of is None else bin_of[positions]

    following = np.roll(rows.state, -1)
    rows.next_state = np.where((rows.next_state < 0) & ~rows.last, following, rows.next_state)
    if terminal is not None:
        positions = named_states(terminal, states)
        reached = np.isin(shown(rows.next_state), positions)
        rows.terminated, rows.last = rows.terminated | reached, rows.last | reached
        # What is logged after the end, in the terminal state itself, is not a step.
        after = np.isin(shown(rows.state), positions)
        sheet.fault(
            rows.source[after & (np.nan_to_num(rows.reward) != 0)],
            "a reward is earned in a terminal state. Mark this row as terminated in a column,",
            Remedy("or give {ends} in place of {terminal}.", ends="terminated", terminal=...),
        )
        following = following[~after]
        rows.keep(~after)
    jumps = (shown(rows.next_state) != shown(following)) & (following >= 0) & ~rows.last
    if "episode" in sheet.roles or "step" in sheet.roles:
        if jumps.sum() >= _MANY_JUMPS and (rows.next_state == rows.state)[~rows.last].all():
            sheet.refuse(
                "each next state repeats its row's state, though the state changes from row to "
                "row. Log the state before it is overwritten.",
                Remedy("If it is the next state that is wrong, give {}.", _NO_NEXT_STATE),
            )
        cut(sheet, rows, jumps, "the next state is not the state on the following row")
    else:
        rows.last = rows.last | jumps
