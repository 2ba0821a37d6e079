"""Whether a log's episodes end as it is taken to say, judged by its own rows.

A cut-off comes by the clock, whatever was done. An ending comes of what was done, whatever the
clock says. Where the rows show the opposite, the user is asked.
"""

import re
from typing import Any, Literal

import numpy as np
from scipy.special import rel_entr

from bellmark.base.arrays import number_keys
from bellmark.base.errors import brief
from bellmark.base.messages import Remedy, Setting
from bellmark.sources.logs.rows import LogRows
from bellmark.sources.reader.columns import plain
from bellmark.sources.reader.sheet import Sheet
from bellmark.states.labels import Labels

Ends = Literal["terminated", "truncated"]

_SAMPLE, _MOST_ENVIRONMENTS = 200_000, 256
_SURPRISE = np.log(1000)
"""No question rests on what one sound log in 1,000 would show by chance."""
_ENDS = Setting("ends", "terminated"), Setting("ends", "truncated")
_PAIR_WITH_DICT = re.compile(r"(?s)[(\[].+,\s*\{.*\}\s*[)\]]")


def ask_about_stops(
    sheet: Sheet, rows: LogRows, states: Labels, actions: Labels, horizon: int | None
) -> None:
    """Episodes that are taken as cut off must not stop more often after some actions."""
    if "terminated" in sheet.roles or rows.last.sum() < 2:
        return
    # A state that is often reached and never left already counts as an ending.
    left = np.bincount(rows.state, minlength=len(states)) > 0
    explained = ~left & (np.bincount(rows.next_state + 1, minlength=len(states) + 1)[1:] > 1)
    divided = bool({"episode", "step"} & sheet.roles.keys())
    if not divided:  # a stop then shows only where the next start differs
        explained[rows.state[rows.first]] = True
    rows = rows.head(_SAMPLE)
    step = rows.step
    judged = ~np.append(explained, False)[rows.next_state] & ~rows.truncated
    judged &= step + 1 < (horizon or np.inf)
    stops, step = rows.last[judged], step[judged]
    if not 0 < stops.sum() < len(stops):
        return
    by_clock = (np.bincount(step, stops) / np.maximum(np.bincount(step), 1))[step]
    state, action = rows.state[judged], rows.action[judged]
    for keys in action, state, state.astype(np.int64) * len(actions) + action:
        group = number_keys(keys)[1]
        count, seen, due = (np.bincount(group, each) for each in (None, stops, by_clock))
        # The clock is no excuse for an action, or for a set of states, that always comes last.
        if divided and (keys is action or seen[seen == count].sum() == stops.sum()):
            due = np.where(seen == count, np.minimum(due, count * stops.mean()), due)
        # Chernoff's bound on the chance of so many stops.
        surprise = rel_entr(seen, due) + rel_entr(count - seen, np.maximum(count - due, 0))
        marked = seen * (stops.sum() - due) > 1.5 * due * (stops.sum() - seen)
        surprise = np.where(marked & (seen > due), surprise, 0)
        if surprise[worst := surprise.argmax()] > _SURPRISE + np.log(len(count)):
            row = np.argmax(group == worst)
            cause = f" after the action {brief(actions[action[row]])}" * (keys is not state)
            cause += f" in state {brief(states[state[row]])}" * (keys is not action)
            return sheet.refuse(
                f"the episode stops {seen[worst]:,.0f} times in {count[worst]:,}{cause}, which "
                "looks more like an ending than a cut-off.",
                Remedy("Give {} if every last row is an ending, {} if none is,", *_ENDS),
                Remedy("or add a terminated column that says which are."),
            )


def settle_time_limit(
    sheet: Sheet, rows: LogRows, states: Labels, ends: Ends | None, horizon: int | None
) -> None:
    """A flag such as `done` may be set by a time limit too, where nothing has ended."""
    if ends == "terminated" or not rows.terminated.any():
        return
    header = sheet.header("terminated") if "terminated" in sheet.roles else "terminated"
    if "truncated" in sheet.roles:
        both = rows.terminated & rows.truncated
        if not plain(header).startswith("termina") and both.sum() == rows.truncated.sum():
            _cut_off(rows, both)
        return
    step = rows.step
    limit = int(step.max())
    if "terminated" not in sheet.roles or not 0 < limit < (horizon or np.inf) - 1:
        return
    if _ends_by_the_clock(rows.head(max(_SAMPLE, 20 * limit)), states, limit):
        if ends == "truncated":
            return _cut_off(rows, rows.terminated & (step == limit))
        sheet.refuse(
            f"{header!r} is set whenever an episode reaches {limit + 1:,} steps, as if by a time "
            "limit.",
            Remedy("Give {} if those are endings, or {} if they are cut-offs.", *_ENDS),
        )


def _ends_by_the_clock(rows: LogRows, states: Labels, limit: int) -> bool:
    """Whether the rows at step `limit` end, though the same steps go on at other times."""
    step = rows.step
    late, ended = step == limit, rows.terminated
    if late.sum() < 2 or ended[late].mean() < 0.9:
        return False
    columns = states.matrix.T if isinstance(states.items, np.ndarray) else ()
    for part in (rows.state, *(column[rows.state] for column in columns)):
        own = np.unique(part[late])
        if 2 * len(own) <= late.sum() and not np.isin(part[~late], own).any():
            return False  # the state itself says that time is up
    pair = number_keys(rows.state.astype(np.int64) * (rows.action.max() + 1) + rows.action)[1]
    count, ending = (np.bincount(pair, each & ~late)[pair[late]] for each in (late | True, ended))
    before = step == limit - 1
    usual = (ended[before].sum() + 1) / (before.sum() + 1)
    surprise = -np.log(np.maximum(usual, ending / np.maximum(count, 1)))
    return bool(surprise.sum() - surprise.max() > _SURPRISE)  # some episode has to be the longest


def _cut_off(rows: LogRows, limited: np.ndarray) -> None:
    """Make the `limited` rows cut-offs, but for steps that are always endings elsewhere."""
    if limited.any() and (rows.terminated & ~limited).any():
        key = rows.state.astype(np.int64) * (rows.action.max() + 1) + rows.action
        key = number_keys(key)[1].astype(np.int64) * (rows.next_state.max() + 2) + rows.next_state
        endings = np.intersect1d(key[limited], key[rows.terminated & ~limited])
        going_on = key[np.isin(key, endings) & ~rows.terminated]
        limited = limited & ~np.isin(key, np.setdiff1d(endings, going_on))
    rows.terminated, rows.truncated = rows.terminated & ~limited, rows.truncated | limited


def drop_reset_rows(sheet: Sheet, rows: LogRows, reset_rows: bool | None) -> None:
    """A vector environment spends the step after an ending on its reset, which is no decision."""
    flagged = rows.terminated | rows.truncated
    if reset_rows is False or not flagged.any():
        return
    ends, stride = np.flatnonzero(flagged[:_SAMPLE]), _stride(rows)
    if reset_rows:
        after = np.append(np.zeros(stride, np.bool_), flagged)[: len(flagged)]
        rows.keep(~(after & ~flagged & (rows.reward == 0)))
        rows.last[-1:] = True
    elif _are_resets(rows, ends, stride):
        ways = Setting("reset_rows", True), Setting("reset_rows", False)
        sheet.refuse(
            "each episode's ending is followed by a row that starts where it ended and earns "
            f"nothing, such as row {sheet.row_number(rows.source[ends[0] + stride])}, as when a "
            "vector environment resets.",
            Remedy("Give {} to leave those rows out, or {} if they are real steps.", *ways),
        )


def _stride(rows: LogRows) -> int:
    """How many environments take turns, to judge by where each row's next state appears."""
    state, reached = rows.state[:5000], rows.next_state[:5000]
    going_on = ~(rows.terminated | rows.truncated)[:5000] & (reached >= 0)
    for stride in range(1, min(_MOST_ENVIRONMENTS, len(state) // 20) + 1):
        follows = (reached[:-stride] == state[stride:])[going_on[:-stride]]
        if follows.sum() >= 0.98 * len(follows):
            return stride
    return 1


def _are_resets(rows: LogRows, ends: np.ndarray, stride: int) -> bool:
    """Whether the rows `stride` after `ends` earn nothing, and are unlike the log's first row."""
    ends = ends[ends + 2 * stride < len(rows.state)]
    after, said = ends + stride, rows.next_state[ends] >= 0
    idle = (rows.reward[after] == 0) & (rows.action[after] >= 0) & ~rows.terminated[after]
    idle &= ~said | (rows.state[after] == rows.next_state[ends])
    if len(ends) < 5 or idle.mean() < 0.9:  # one environment's rows may follow another's
        return False
    if rows.reward[0] != 0 and idle.sum() * np.mean(rows.reward[:_SAMPLE] != 0) > _SURPRISE:
        return bool(idle.mean() > 0.97 or said.all())
    ended = after[idle & rows.terminated[ends]]
    first, second = (rows.state[each] == rows.state[0] for each in (after, after + stride))
    if second[idle].all() and first.mean() < 0.9:
        return True
    recur = said.all() and 2 * len(np.unique(rows.state[ended])) < len(ended)
    return bool(
        (recur or second.sum() > _SURPRISE)
        and rows.state[0] not in rows.state[ended]
        and len(ended)
    )


def forget_resets(sheet: Sheet, rows: LogRows) -> None:
    """A reset within the last step, or a shifted column, logs the next episode's start."""
    cut_off = rows.last & ~rows.terminated
    cuts = np.flatnonzero((cut_off & ~rows.first)[:-1])
    if len(cuts) < 5 or np.mean(rows.next_state[cuts] == rows.state[cuts + 1]) < 0.9:
        return
    head = rows.head(_SAMPLE)
    move = head.state.astype(np.int64) * (head.next_state.max() + 2) + head.next_state
    if np.isin(move[cuts[cuts < len(move)]], move[~head.last]).sum() < 0.9 * np.sum(
        cuts < len(move)
    ):
        sheet.note("each cut-off's next state is the next episode's start, so it is not used.")
        rows.next_state = np.where(cut_off, -1, rows.next_state)


def ask_about_info(sheet: Sheet, rows: LogRows, states: Labels) -> None:
    """Gymnasium's `reset` gives `(obs, info)`, and a loop that was written for Gym logs both."""
    opening = np.flatnonzero((rows.first & (rows.state >= 0) & (rows.next_state >= 0))[:_SAMPLE])
    pairs = [(states[rows.state[at]], states[rows.next_state[at]]) for at in opening[:20]]
    parts: Any = [pairs] if pairs else []
    if len(sheet.roles.get("state", ())) > 1:
        parts = zip(*(zip(*pair, strict=True) for pair in pairs), strict=True)
    for own in parts:
        if _has_info(own[0][0]) and not any(_is_nested(after) for _, after in own):
            return sheet.refuse(
                f"the state on row {sheet.row_number(rows.source[opening[0]])} is "
                f"{brief(own[0][0])}, unlike the one after it. It looks like the (obs, info) that "
                "Gymnasium's reset returns.",
                Remedy(
                    "Log only the observation, as in `state, info = env.reset()`, or give "
                    "{exact_labels} if the state is right.",
                    exact_labels=True,
                ),
            )


def _is_nested(label: Any) -> bool:
    """Whether `label` is a pair that ends in a tuple, or the text of one that ends in a dict."""
    if isinstance(label, str):
        return bool(_PAIR_WITH_DICT.fullmatch(label))
    return isinstance(label, tuple) and len(label) == 2 and isinstance(label[1], tuple)


def _has_info(label: Any) -> bool:
    if isinstance(label, str) or not _is_nested(label):
        return _is_nested(label)
    # As a label, a dict is its pairs.
    return all(isinstance(each, tuple) and each and isinstance(each[0], str) for each in label[1])
