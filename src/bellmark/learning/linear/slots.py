"""The few states that an update can still need, each with the features of its actions.

The loop knows a state by its slot, and a pair as `slot * stride + its place among the actions`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark._jit import record, struct, wide
from bellmark.learning.loop import NONE

_HEAD = struct(
    actions=np.int64,
    entries=np.int64,
    place=np.int64,  # the state's number, where a model or log lists its states
)
_ROW = struct(action=np.int64, start=np.int64, stop=np.int64, shift=np.int64)
_ENTRY = struct(feature=np.int64, amount=np.float64)


@record
class Slots(NamedTuple):
    """A pair's features are entries `start` to `stop` of its slot, less those that are 0.

    The weight of an entry is number `shift + feature`, so actions can share their entries.
    """

    heads: np.ndarray
    rows: np.ndarray
    entries: np.ndarray
    vectors: np.ndarray
    """Each slot's state as numbers, for the sources and encoders that use them."""
    newest: np.ndarray
    stride: int

    def claim(self) -> int:
        """Empty the oldest slot, and give it."""
        slot = self.newest[0] + 1 if self.newest[0] + 1 < len(self.heads) else 0
        self.newest[0] = slot
        self.heads[slot].actions = self.heads[slot].entries = 0
        return slot

    def pairs(self, slot: int) -> tuple[int, int]:
        first = slot * self.stride
        return first, first + self.heads[np.uint64(slot)].actions

    def offer(self, slot: int, action: int) -> None:
        self.rows[np.uint64(self.pairs(slot)[1])].action = action
        self.heads[np.uint64(slot)].actions += 1

    def find(self, slot: int, action: int) -> int:
        first, last = self.pairs(slot)
        for pair in range(first, last):
            if self.rows[pair].action == action:
                return pair
        return NONE

    def put(self, slot: int, feature: int, amount: float) -> None:
        head = self.heads[np.uint64(slot)]
        entry = self.entries[np.uint64(slot), np.uint64(head.entries)]
        entry.feature, entry.amount = feature, amount
        head.entries += amount != 0.0

    def close(self, slot: int, pair: int) -> None:
        """Give `pair` the entries put since the pair before it was closed."""
        row = self.rows[pair]
        row.start = 0 if pair == slot * self.stride else self.rows[pair - 1].stop
        row.stop, row.shift = self.heads[slot].entries, 0

    def share(self, slot: int, width: int) -> None:
        """Give every pair all the entries, with the weights of the actions `width` apart."""
        first, last = self.pairs(slot)
        for pair in range(first, last):
            row = self.rows[np.uint64(pair)]
            row.start, row.stop, row.shift = 0, self.heads[slot].entries, row.action * width

    def span(self, pair: int) -> tuple[int, int]:
        row = self.rows[np.uint64(pair)]
        return wide(row.start), wide(row.stop)

    def entry(self, slot: int, pair: int, position: int) -> tuple[np.uint64, float]:
        """The number of a weight, and the amount of its feature."""
        entry = self.entries[np.uint64(slot), np.uint64(position)]
        return np.uint64(self.rows[np.uint64(pair)].shift + entry.feature), entry.amount


def new_slots(count: int, actions: int, entries: int, dimensions: int) -> Slots:
    """`count` slots, each with room for so many `actions`, `entries` and `dimensions`."""
    return Slots(
        np.zeros(count, _HEAD),
        np.zeros(count * actions, _ROW),
        np.zeros((count, entries + 1), _ENTRY),  # `put` writes even what it then leaves out
        np.zeros((count, dimensions)),
        np.zeros(1, np.int64),
        actions,
    )


class Encoder(Protocol):
    """A `record` that works out features."""

    def encode(self, slots: Slots, slot: int) -> None:
        """Fill the rows of a slot whose state and actions are in place."""


@record
class Shared(NamedTuple):
    """Features of the state alone. With a `width` of 0 the actions share their weights too."""

    of_state: Encoder
    width: int

    def encode(self, slots: Slots, slot: int) -> None:
        self.of_state.encode(slots, slot)
        slots.share(slot, self.width)
