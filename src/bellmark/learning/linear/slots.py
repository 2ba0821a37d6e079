"""The few states that an update can still need, each with the features of its actions.

The loop knows a state by its slot, and a pair by its position among the state's actions.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark._jit import record, struct, wide
from bellmark.environments.protocol import Environment

_HEAD = struct(
    actions=np.int64,
    entries=np.int64,
    place=np.int64,  # the state's number in the environment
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
    """Each slot's state as numbers, for the encoders that use them."""
    newest: np.ndarray

    def oldest(self) -> int:
        """The slot to fill next."""
        return self.newest[0] + 1 if self.newest[0] + 1 < len(self.heads) else 0

    def load(self, slot: int, environment: Environment, state: int) -> None:
        """Put a state and its actions in `slot`, with no features yet."""
        head, (first, last) = self.heads[np.uint64(slot)], environment.pairs(state)
        head.place, head.actions, head.entries = state, last - first, 0
        environment.observe(state, self.vectors[np.uint64(slot)])
        for pair in range(last - first):
            self.row(slot, pair).action = environment.action(state, first + pair)

    def pairs(self, slot: int) -> tuple[int, int]:
        return 0, self.heads[np.uint64(slot)].actions

    def row(self, slot: int, pair: int) -> Any:
        return self.rows[np.uint64(slot), np.uint64(pair)]

    def put(self, slot: int, feature: int, amount: float) -> None:
        head = self.heads[np.uint64(slot)]
        entry = self.entries[np.uint64(slot), np.uint64(head.entries)]
        entry.feature, entry.amount = feature, amount
        head.entries += amount != 0.0

    def close(self, slot: int, pair: int) -> None:
        """Give `pair` the entries put since the pair before it was closed."""
        row = self.row(slot, pair)
        row.start = self.row(slot, pair - 1).stop if pair else 0
        row.stop, row.shift = self.heads[slot].entries, 0

    def share(self, slot: int, width: int) -> None:
        """Give every pair all the entries, with the weights of the actions `width` apart."""
        for pair in range(self.heads[slot].actions):
            row = self.row(slot, pair)
            row.start, row.stop, row.shift = 0, self.heads[slot].entries, row.action * width

    def separate(self, slot: int, stage: int, stages: int) -> None:
        """Give each stage weights of its own, side by side."""
        for pair in range(self.heads[slot].actions):
            self.row(slot, pair).shift = self.row(slot, pair).shift * stages + stage
        for position in range(self.heads[slot].entries):
            self.entries[slot, position].feature *= stages

    def span(self, slot: int, pair: int) -> tuple[int, int]:
        row = self.row(slot, pair)
        return wide(row.start), wide(row.stop)

    def entry(self, slot: int, pair: int, position: int) -> tuple[np.uint64, float]:
        """The number of a weight, and the amount of its feature."""
        entry = self.entries[np.uint64(slot), np.uint64(position)]
        return np.uint64(self.row(slot, pair).shift + entry.feature), entry.amount

    def dot(self, slot: int, pair: int, weights: np.ndarray) -> float:
        total, (start, stop) = 0.0, self.span(slot, pair)
        for position in range(start, stop):
            number, amount = self.entry(slot, pair, position)
            total += weights[number] * amount
        return total


def new_slots(count: int, actions: int, entries: int, dimensions: int) -> Slots:
    """`count` slots, each with room for so many `actions`, `entries` and `dimensions`."""
    return Slots(
        np.zeros(count, _HEAD),
        np.zeros((count, actions), _ROW),
        np.zeros((count, entries + 1), _ENTRY),  # `put` writes even what it then leaves out
        np.zeros((count, dimensions)),
        np.zeros(1, np.int64),
    )


class FeatureEncoder(Protocol):
    """A `record` that works out features."""

    def encode(self, slots: Slots, slot: int) -> None:
        """Fill the rows of a slot whose state and actions are in place."""


@record
class Shared(NamedTuple):
    """Features of the state alone. With a `width` of 0 the actions share their weights too."""

    of_state: FeatureEncoder
    width: int

    def encode(self, slots: Slots, slot: int) -> None:
        self.of_state.encode(slots, slot)
        slots.share(slot, self.width)
