"""Labels that are written differently and mean the same, or look as if they did."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from bellmark.base.errors import ModelError
from bellmark.model.build import states_meant, terminal_mask
from bellmark.sources.reader.values import spread
from bellmark.states.bins import BinnedLabels
from bellmark.states.frames import label_series
from bellmark.states.labels import Labels

_MOST_TYPED = 100_000
"""More labels than this were written by a program, which spaces them all alike."""


def lookalikes(labels: Labels, numerals: bool = True) -> list[list[int]]:
    """Groups of labels that differ only in case, spacing or a full stop, or as 07 does from 7."""
    if isinstance(labels.items, range):
        return []
    if isinstance(labels.items, np.ndarray):
        if not any(lookalikes(Labels(part.levels), numerals) for part in labels.space.parts):
            return []
        texts = pl.Series([str(each) for each in labels])
    else:
        texts = label_series(labels)
    if texts.dtype == pl.List(pl.String):
        texts = texts.list.join("\0")
    if texts.dtype != pl.String:
        return []
    alike = texts.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\w)\.('|$)", "${1}${2}")
    if len(alike) <= _MOST_TYPED:
        # Only between words, since on a board such as "x_o" or "x  o" every mark counts.
        alike = (
            alike.str.replace_all(r"\p{Cf}", "")
            .str.replace_all(r"(\pL{2})(?:\s+|[_-])(\pL{2})", "${1} ${2}")
            .str.replace_all(r"(\pL{3})(?:\s+|_)(\d)", "${1}${2}")
        )
    if numerals:
        alike = alike.cast(pl.Float64, strict=False).cast(pl.String).fill_null(alike)
    groups = defaultdict(list)
    for position in alike.is_duplicated().arg_true():
        groups[alike[position]].append(position)
    return list(groups.values())


def match_labels(found: Labels, known: Labels, exact: bool = True) -> np.ndarray:
    """Where each label of one file is among those of another, or -1.

    7 matches "7". Unless `exact`, so does "Like_New" match "like new", if nothing else could.
    """
    if isinstance(found.items, np.ndarray):
        positions = known.positions(found)
    else:
        positions = np.array([-1 if at is None else at for at in map(known.find, found)], int)
    for spell in (_as_text, folded)[: 2 - exact]:
        if len(strangers := np.flatnonzero(positions < 0)):
            alike: dict[str, int] = {}
            for at, key in enumerate(map(spell, known)):
                alike[key] = -1 if key in alike else at
            positions[strangers] = [alike.get(spell(each), -1) for each in found.take(strangers)]
    return positions.astype(np.int32)


def named_states(given: Any, states: Labels) -> np.ndarray:
    """The positions of the `states_meant`, which may be typed as text."""
    if callable(given):
        if isinstance(states, BinnedLabels):
            raise ModelError(
                f"A test cannot tell which bins end an episode. List some of {states}."
            )
        return np.flatnonzero(terminal_mask(states, given))
    names = Labels(states_meant(given, states))
    positions = match_labels(names, states)
    for name in names.take(np.flatnonzero(positions < 0)):
        raise ModelError(states.unknown(name))
    return positions


def respelled(
    codes: np.ndarray, labels: Labels, known: Labels, exact: bool = False
) -> tuple[np.ndarray, Labels]:
    """A column of `labels`, written as in `known` where that is clear."""
    positions = match_labels(labels, known, exact).tolist()
    written = [
        label if at < 0 or label in known else known[at]
        for label, at in zip(labels, positions, strict=True)
    ]
    merged = type(labels)(dict.fromkeys(written))
    return spread(np.array(list(map(merged.find, written)), np.int32), codes, -1), merged


def folded(label: Any) -> str:
    """`label` without its case, the spacing between its words, or a closing full stop."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return re.sub(r"(?<=[^\W\d_])(?:[\s_]+|-(?!\d)|\.$)|(?<=,) |'", "", text)


def _as_text(label: Any) -> str:
    return str(label).replace(", ", ",").replace("'", "")
