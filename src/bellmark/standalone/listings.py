"""A problem's states, and the actions that they offer, in the runtime's terms."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark.model.actions import Actions, actions_in
from bellmark.model.choices import Choices
from bellmark.standalone.runtime.greedy import Offers
from bellmark.standalone.runtime.states import Listing, Reader, keys_of
from bellmark.states.bins import BinnedLabels
from bellmark.states.labels import Labels
from bellmark.states.layout import Layout
from bellmark.states.space import StateSpace

MOST_ASKED = 200_000
"""The most states for which a simulator's `actions` function is asked, to list its answers."""


def reader_of(space: StateSpace) -> Reader:
    levels = (
        {level: code for code, level in enumerate(part.levels)} if part.kind == "category" else None
        for part in space.parts
    )
    return Reader(_nesting(space.layout), space.names, tuple(levels))


def _nesting(layout: Layout) -> Any:
    if layout.form in ("value", "array"):
        return None if layout.form == "value" else layout.size
    return layout.keys, tuple(map(_nesting, layout.children))


def listing_of(states: Labels) -> tuple[Listing, np.ndarray]:
    """Also the position among `states` of each that it numbers."""
    reader = reader_of(states.space)
    if isinstance(states, BinnedLabels):
        bins = (
            tuple((low, high, levels[name]) for low, high, name in each)
            for each, levels in zip(states.bins, reader.levels, strict=True)
        )
        reader = reader._replace(bins=tuple(bins))
    rows = np.where(np.isnan(states.matrix), np.nan, states.matrix + 0.0)  # one NaN, and one 0
    by_label = states.plain | (not rows.shape[1])
    order, others = np.flatnonzero(~by_label), np.flatnonzero(by_label)
    order = order[np.argsort(keys_of(rows[order]))] if len(order) else order
    numbers = {label: len(order) + at for at, label in enumerate(states.take(others))}
    return Listing(reader, rows[order], numbers), np.append(order, others)


def offers_of(available: Actions | Choices, space: StateSpace) -> Offers:
    """A function cannot go along, so it is asked about each state of `space`, if those are few."""
    if callable(available):
        states, offered = _asked(available, space)
        return _listed(states, offered, None) if states else Offers(None)
    if not isinstance(available, Choices):
        return Offers(tuple(available))
    actions, count = tuple(available.actions), len(available.states)
    full = available.pair_count == count * len(actions)
    if full and (available.pair_action.reshape(count, -1) == np.arange(len(actions))).all():
        return Offers(actions)
    first, numbers = available.first_pair.tolist(), available.pair_action
    keys = [numbers[first[at] : first[at + 1]].tobytes() for at in range(count)]
    sets = {
        key: tuple(available.actions.take(np.frombuffer(key, numbers.dtype))) for key in set(keys)
    }
    return _listed(available.states, [sets[key] for key in keys], actions)


def _listed(states: Labels, offered: Sequence[tuple[Any, ...]], otherwise: Any) -> Offers:
    listing, order = listing_of(states)
    sets: dict[tuple[Any, ...], int] = {}
    which = np.array([sets.setdefault(each, len(sets)) for each in offered], np.int32)
    return Offers(otherwise, listing, which[order], tuple(sets))


def _asked(
    available: Callable[[Any], Any], space: StateSpace
) -> tuple[Labels, list[tuple[Any, ...]]]:
    sizes = np.floor(space.high) - np.ceil(space.low) + 1
    if any(part.kind == "real" for part in space.parts) or not math.prod(sizes) <= MOST_ASKED:
        return Labels(()), []
    box = np.indices(sizes.astype(int).tolist()).reshape(len(sizes), -1).T + np.ceil(space.low)
    offered = {}
    for row, state in enumerate(space.decode(box)):
        with contextlib.suppress(Exception):  # the box may hold what is no state
            offered[row] = actions_in(available, state)
    return Labels(box[list(offered)], space), list(offered.values())
