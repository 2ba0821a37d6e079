"""The Python side of a run's features: the names of the weights, and how much room they need."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark._jit_user import call_native
from bellmark.base.errors import ModelError
from bellmark.learning.linear.estimates import (
    FunctionEstimates,
    LinearEstimates,
    SetEstimates,
    weight_names,
)
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.learning.linear.function import FeatureFunction, Row
from bellmark.learning.linear.native import compiled_features
from bellmark.learning.linear.slots import Encoder, Slots
from bellmark.learning.linear.venues import CompiledVenue, ListedVenue, Vector, Venue
from bellmark.learning.linear.weights import PATIENCE
from bellmark.model.choices import offsets
from bellmark.model.labels import Labels, is_hashable

MAX_LISTED_ENTRIES = 100_000_000


class Encoding(ABC):
    """`size` is the room for weights, and `entries` that for the features of one state."""

    size: int
    entries: int
    dimensions = 0
    vector: Vector | None = None
    scales: np.ndarray | None = None
    patience = PATIENCE

    @abstractmethod
    def encoder(self, slots: Slots) -> Encoder: ...

    @abstractmethod
    def names(self) -> list[Any]:
        """Those of the weights in use so far."""

    @abstractmethod
    def estimates(self, weights: np.ndarray, **common: Any) -> LinearEstimates: ...

    def expect(self, names: Sequence[Any]) -> None:  # noqa: B027
        """Make a place for any of `names` that could still turn up."""

    def make_room(self) -> None:  # noqa: B027
        """Enlarge `size` and `entries` if they are running out."""

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.make_room()


def encoding_for(features: Any, venue: Venue, per_state: bool) -> Encoding:
    if isinstance(features, FeatureSet):
        return SetEncoding(features.fitted(venue), venue, per_state)
    function = FeatureFunction(features, per_state)
    if isinstance(venue, ListedVenue):
        return ListedEncoding(function, venue)
    return CalledEncoding(function, venue)


class SetEncoding(Encoding):
    def __init__(self, features: FeatureSet, venue: Venue, per_state: bool) -> None:
        if per_state and not features.of_state:
            raise ModelError(f"{features!r} describes actions. Use it with Sarsa or QLearning.")
        self.features, self.venue, self.per_state = features, venue, per_state
        self.vector, self.dimensions = features.vector, features.dimensions
        self.scales, self.entries = features.scales(), features.most_entries(venue.stride)
        self.patience = features.patience
        if venue.grows:
            venue.sample(1_000)  # to meet most of the actions
        self.make_room()

    def encoder(self, slots: Slots) -> Encoder:
        return self.features.row_encoder(self.per_state)

    def names(self) -> list[Any]:
        return weight_names(self.features, self.venue.actions, self.per_state)

    def make_room(self) -> None:
        self.venue.make_room()
        per_action = self.features.of_state and not self.per_state
        self.size = len(self.features.scales()) * (self.venue.action_room if per_action else 1)

    def estimates(self, weights: np.ndarray, **common: Any) -> SetEstimates:
        actions = Labels(self.venue.actions)
        return SetEstimates(features=self.features, actions=actions, vector=weights, **common)


class FunctionEncoding(Encoding):
    """Numbers the names as they turn up."""

    def __init__(self, function: FeatureFunction, venue: Venue) -> None:
        self.function, self.numbers = function, dict[Any, int]()
        self.example = venue.sample(1)[0]

    def numbered(self, row: Row) -> list[tuple[int, float]]:
        numbers = self.numbers
        entries = [(numbers.setdefault(name, len(numbers)), amount) for name, amount in row]
        return [entry for entry in entries if entry[1]]

    def names(self) -> list[Any]:
        return list(self.numbers)

    def estimates(self, weights: np.ndarray, **common: Any) -> FunctionEstimates:
        names, function = Labels(self.numbers), self.function.function
        return FunctionEstimates(
            features=function,
            names=names,
            vector=weights[: len(names)].copy(),
            takes_tuples=isinstance(self.example, tuple) and is_hashable(self.example),
            **common,
        )


@record
class ListedRows(NamedTuple):
    first_pair: np.ndarray
    first_entry: np.ndarray
    features: np.ndarray
    amounts: np.ndarray

    def encode(self, slots: Slots, slot: int) -> None:
        first, last = slots.pairs(slot)
        shift = self.first_pair[slots.heads[slot].place] - first
        for pair in range(first, last):
            for entry in range(self.first_entry[pair + shift], self.first_entry[pair + shift + 1]):
                slots.put(slot, self.features[entry], self.amounts[entry])
            slots.close(slot, pair)


class ListedEncoding(FunctionEncoding):
    """The function is called once for each pair of a model or log, before learning."""

    def __init__(self, function: FeatureFunction, venue: ListedVenue) -> None:
        super().__init__(function, venue)
        choices, counts, features, amounts = venue.choices, [], array("q"), array("d")
        for place in np.flatnonzero(choices.counts).tolist():
            actions = tuple(map(choices.action_of, choices.pairs(place)))
            for entries in map(self.numbered, function.rows(choices.states[place], actions)):
                counts.append(len(entries))
                features.extend([number for number, _ in entries])
                amounts.extend([amount for _, amount in entries])
            if len(features) > MAX_LISTED_ENTRIES:
                raise ModelError(
                    f"Over all states and actions, more than {MAX_LISTED_ENTRIES:,} features are "
                    "not 0. Use fewer, or built-in ones such as bm.features.Tiles()."
                )
        first = offsets(np.array(counts))
        self.rows = ListedRows(choices.first_pair, first, np.array(features), np.array(amounts))
        self.size, self.entries = len(self.numbers), int(np.diff(first[choices.first_pair]).max())

    def encoder(self, slots: Slots) -> ListedRows:
        return self.rows


@record
class CalledRows(NamedTuple):
    """Calls the compiled function if there is one. If it fails, Python does better or says why."""

    native: int
    numbers: np.ndarray
    """For each action, the weights of the compiled function's results."""
    results: np.ndarray
    in_python: int

    def encode(self, slots: Slots, slot: int) -> None:
        if self.native == 0 or not self.encode_natively(slots, slot):
            call_python(self.in_python)

    def encode_natively(self, slots: Slots, slot: int) -> bool:
        first, last = slots.pairs(slot)
        for pair in range(first, last):
            action = slots.rows[pair].action
            if not call_native(self.native, slots.vectors[slot], action, self.results):
                return False
            for position in range(len(self.results)):
                slots.put(slot, self.numbers[action, position], self.results[position])
            slots.close(slot, pair)
        return True


class CalledEncoding(FunctionEncoding):
    """The function is called at each step of a simulator."""

    _LEAST_ENTRIES = 2_048

    def __init__(self, function: FeatureFunction, venue: Venue) -> None:
        super().__init__(function, venue)
        self.venue, self.size, self.entries, self._callback = venue, 0, 0, self._encode
        rows = function.rows(self.example, venue.problem.actions(self.example))
        self.most = sum(len(self.numbered(row)) for row in rows)
        self.native, self.native_numbers = None, np.zeros((0, 0), np.int64)
        if isinstance(venue, CompiledVenue) and (compiled := compiled_features(function, venue)):
            self.native, names = compiled
            self.expect([name for of_action in names for name in of_action])
            self.native_numbers = np.array([[self.numbers[n] for n in each] for each in names])
            self.most = max(self.most, self.native_numbers.size)
        self.make_room()

    def encoder(self, slots: Slots) -> CalledRows:
        self.slots, numbers = slots, self.native_numbers
        address = self.native.address if self.native else 0
        return CalledRows(address, numbers, np.zeros(numbers.shape[1]), id(self._callback))

    def _encode(self) -> None:
        slots, venue = self.slots, self.venue
        slot = slots.newest.item()
        pairs = slice(slot * slots.stride, slot * slots.stride + slots.heads.item(slot)[0])
        actions = [row[0] for row in slots.rows[pairs].tolist()]
        rows, entries = [], list[tuple[int, float]]()
        described = self.function.rows(venue.state(slot), [venue.actions[a] for a in actions])
        for action, row in zip(actions, described, strict=True):
            start = len(entries)
            entries += self.numbered(row)
            rows.append((action, start, len(entries), 0))
        self.most = max(self.most, len(entries))
        if self.most > self.entries or len(self.numbers) > self.size:
            raise ModelError(
                f"State {venue.state(slot)!r} has many times more features than any before it. "
                "Give each state a similar number."
            )
        slots.rows[pairs], slots.entries[slot, : len(entries)] = rows, entries
        if self._is_crowded():
            venue.crowded[0] = True

    def expect(self, names: Sequence[Any]) -> None:
        self.numbered([(name, 0.0) for name in names])
        self.make_room()

    def _is_crowded(self) -> bool:
        # One step can show two states, and every feature of both may be new.
        return 4 * self.most > self.entries or len(self.numbers) + 2 * self.entries > self.size

    def make_room(self) -> None:
        if self._is_crowded() or not self.size:
            self.entries = max(self.entries, self._LEAST_ENTRIES, 8 * self.most)
            self.size = max(self.size, 2 * len(self.numbers) + 2 * self.entries + 256)

    def snapshot(self) -> dict[str, Any]:
        return {"names": self.names(), "room": [self.most, self.entries, self.size]}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.numbers = {name: number for number, name in enumerate(snapshot["names"])}
        self.most, self.entries, self.size = snapshot["room"]
