"""Checks that a model's endings are meant, since a state with no actions is a free way out."""

import re
from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Message, Remedy
from bellmark.model.choices import Choices
from bellmark.model.transitions import Transitions, safe_pairs

_MOST_SLIPS = 20  # more endings of different spellings than this are no accident
_NUMBER = re.compile(r"-?\d+|(?<=[a-z]{2}[ _-])([a-z]|[ivx]+)$")  # s1, room_b, grade ii


def slips(choices: Choices, raw: Transitions, terminal: np.ndarray) -> Iterator[Message]:
    """A message for each next state that has no rows and looks like one that has.

    `terminal` marks the states that the user has said are endings.
    """
    unlisted = (choices.counts == 0) & ~terminal
    if not unlisted.any():
        return
    leads = unlisted[raw.next_state] & (raw.probability > 0) & ~raw.terminated
    endings = choices.states.take(np.unique(raw.next_state[leads]))
    if all(type(part) is int for ending in endings for part in _parts(ending)) and not (
        endings and isinstance(choices.states[int(choices.pair_state[0])], str)
    ):
        return
    acting = choices.states.take(np.flatnonzero(choices.counts))
    spellings: dict[str, Any] = {}
    words: dict[tuple[int, str], Any] = {}
    for state in acting:
        spellings[_whole(spelling := tuple(map(_spelling, _parts(state))))] = state
        words.update({word: state for word in _words(spelling) if word not in words})
    unknown: dict[tuple[int, str], Any] = {}
    for ending in endings:
        spelling = tuple(map(_spelling, _parts(ending)))
        if _whole(spelling) in spellings:
            yield _slip(ending, spellings[_whole(spelling)])
        unknown.update({word: ending for word in _words(spelling) if word not in words})
    for (part, word), ending in unknown.items() if len(unknown) <= _MOST_SLIPS else ():
        if meant := _misspelt(word, [known for at, known in words if at == part]):
            yield _slip(ending, words[part, meant])


def _slip(ending: Any, meant: Any) -> Message:
    return Message(
        f"The next state {brief(ending)} has no actions of its own, and looks like a slip for "
        f"{brief(meant)}.",
        Remedy("Write them alike or, if it ends the episode, give {terminal}.", terminal=[ending]),
    )


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def _spelling(part: Any) -> str:
    """The same for labels that differ only in case, spaces, type or rounding."""
    if isinstance(part, float):
        part = float(f"{round(part, 12):.7g}") + 0.0
        part = int(part) if part.is_integer() else part
    return " ".join(str(part).casefold().split())


def _whole(spelling: tuple[str, ...]) -> str:
    """The same for a tuple and for its text."""
    return ",".join(spelling).replace(" ", "").replace("'", "").strip("()[]")


def _words(spelling: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """Each part without its numbers, since numbered states are meant to differ in those."""
    return enumerate(_NUMBER.sub("", part) for part in spelling)


def _misspelt(word: str, known: list[str]) -> str | None:
    """The known word that is one slip away, unless known words differ in just that way too."""
    for meant in known:
        own, other = _difference(word, meant)
        swapped = len(own) == 2 and own == other[::-1]
        near = swapped or max(len(own), len(other)) <= max(len(meant) // 5, 1)
        # A letter in place of a mark is a move on a board, as from "x_o" to "xo_".
        near &= len(set(map(str.isalpha, own + other))) == 1
        near |= len(stem := word.removesuffix(".")) >= 3 and _is_cut_short(stem, meant)
        # Another first letter makes another word, as in "hold" and "sold".
        near &= word[1:] != meant[1:]
        if near and min(len(word), len(meant)) >= 2 and max(len(word), len(meant)) >= 3:
            shape = sorted(map(len, (own, other)))
            if not any(sorted(map(len, _difference(meant, each))) == shape for each in known):
                return meant
    return None


def _is_cut_short(stem: str, word: str) -> bool:
    """As "med" is of "medium". A whole word more, as in "sold out", makes another state."""
    return word.startswith(stem) and word[len(stem) - 1 :].isalpha()


def _difference(one: str, other: str) -> tuple[str, str]:
    """What is left of each without the start and the end that they share."""
    start = sum(takewhile(bool, map(eq, one, other)))
    end = sum(takewhile(bool, map(eq, one[start:][::-1], other[start:][::-1])))
    return one[start : len(one) - end], other[start : len(other) - end]


def require_decisions(choices: Choices, table: Transitions) -> None:
    if 1 < choices.pair_count == np.count_nonzero(choices.counts) and table.terminated.all():
        raise ModelError(
            "Every state has one action, which ends the episode, so there is nothing to decide. "
            "Check what is marked as terminated, and that the next states have actions."
        )


def require_long_run(choices: Choices, table: Transitions) -> None:
    if table.terminated.any():
        goes_on = ~np.logical_or.reduceat(table.terminated, table.first[:-1])
        if not safe_pairs(choices, table, goes_on).any():
            raise ModelError(
                "Every policy ends, so its average per step is 0. If no ending is meant, check "
                "what is marked as terminated: that is the fourth item of an outcome.",
                Remedy("Otherwise give {discount} for the total, not the average.", discount=1),
            )
