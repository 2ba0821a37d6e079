"""The Python side of a run's features: the names of the weights, and how much room they need."""

import difflib
import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError
from bellmark.base.messages import Made, Remedy
from bellmark.environments.protocol import Adapter, Pause
from bellmark.environments.simulator import SimulatorAdapter
from bellmark.learning.linear.coverage import Coverage, coverage_of, widened
from bellmark.learning.linear.estimates import (
    FunctionEstimates,
    LinearEstimates,
    SetEstimates,
    weight_names,
)
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.learning.linear.function import FeatureFunction, Row, form_of, is_among
from bellmark.learning.linear.native import CalledRows, CompiledFeatures
from bellmark.learning.linear.slots import FeatureEncoder, Slots
from bellmark.learning.linear.weights import PATIENCE
from bellmark.model.choices import Choices
from bellmark.states.labels import Labels, is_hashable

MAX_LISTED_ENTRIES = 100_000_000
_TRIAL_STATES = 1_000


class FeatureMap(ABC):
    """`size` is the room for weights, and `entries` that for the features of one state."""

    size: int
    entries: int
    scales: np.ndarray | None = None
    patience = PATIENCE
    coverage: Coverage

    @abstractmethod
    def encoder(self, slots: Slots) -> FeatureEncoder: ...

    @abstractmethod
    def names(self) -> list[Any]:
        """Those of the weights in use so far."""

    @abstractmethod
    def estimates(self, weights: np.ndarray, **common: Any) -> LinearEstimates: ...

    def expect(self, names: Sequence[Any]) -> None:  # noqa: B027
        """Make a place for any of `names` that could still turn up."""

    def make_room(self) -> None:  # noqa: B027
        """Enlarge `size` and `entries` if they have run out."""

    def widen(self) -> bool:
        """Cover the states that learning has reached, and say if that changed the features."""
        return False

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.make_room()


def feature_map(features: Any, adapter: Adapter, per_state: bool) -> FeatureMap:
    if isinstance(features, FeatureSet):
        return SetMap(features, adapter, per_state)
    function = FeatureFunction(features, per_state)
    if adapter.choices is not None:
        return ListedMap(function, adapter, adapter.choices)
    return CalledMap(function, adapter)


class SetMap(FeatureMap):
    def __init__(self, features: FeatureSet, adapter: Adapter, per_state: bool) -> None:
        if per_state and not features.of_state:
            raise ModelError(f"{features!r} describes actions. Use it with Sarsa or QLearning.")
        self._guessed, features = features.guesses(adapter), features.fitted(adapter)
        self.features, self.adapter, self.per_state = features, adapter, per_state
        self.coverage = coverage_of(features, self._guessed)
        self.space = adapter.space()
        self.scales = features.scales()
        self.patience = features.patience
        adapter.observe_through(partial(features.vectors, space=self.space), features.dimensions)
        self.make_room()

    def encoder(self, slots: Slots) -> FeatureEncoder:
        return self.features.row_encoder(self.per_state)

    def names(self) -> list[Any]:
        return weight_names(self.features, self.adapter.actions, self.per_state)

    def make_room(self) -> None:
        features, room = self.features, self.adapter.action_room
        per_action = features.of_state and not self.per_state
        self.size = len(features.scales()) * (room if per_action else 1)
        self.entries = features.most_entries(room)

    def widen(self) -> bool:
        wider = self.coverage.bounds.size and widened(self.features, self.coverage)
        if wider:
            self.features, self.coverage = wider, coverage_of(wider, self._guessed)
        return bool(wider)

    def snapshot(self) -> dict[str, Any]:
        return {"features": self.features, "coverage": list(self.coverage)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.features, coverage = snapshot["features"], snapshot["coverage"]
        self.coverage = coverage_of(self.features, self._guessed)
        for own, saved in zip(self.coverage, coverage, strict=False):
            own[:] = saved
        self.make_room()

    def estimates(self, weights: np.ndarray, **common: Any) -> SetEstimates:
        common |= {"actions": Labels(self.adapter.actions), "space": self.space}
        return SetEstimates(features=self.features, vector=weights, **common)


class FunctionMap(FeatureMap):
    """Numbers the names as they turn up."""

    def __init__(self, function: FeatureFunction, adapter: Adapter) -> None:
        self.function, self.adapter, self.numbers = function, adapter, dict[Any, int]()
        self.example, self.coverage = adapter.sample(1)[0], coverage_of(None, None)
        self.layout, self.forms = adapter.space().layout, [form_of(self.example)]

    def rows(self, state: Any, actions: Sequence[Any]) -> list[Row]:
        if not is_among(form := form_of(state), self.forms):
            self.forms.append(form)
        return self.function.rows(state, actions)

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
            vector=weights[: len(names) * common["stages"]].copy(),
            layout=self.layout,
            forms=tuple(self.forms),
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
        shift = self.first_pair[slots.heads[slot].place]
        for pair in range(slots.heads[slot].actions):
            for entry in range(self.first_entry[pair + shift], self.first_entry[pair + shift + 1]):
                slots.put(slot, self.features[entry], self.amounts[entry])
            slots.close(slot, pair)


class ListedMap(FunctionMap):
    """The function is called once for each pair of a model or log, before learning."""

    def __init__(self, function: FeatureFunction, adapter: Adapter, choices: Choices) -> None:
        super().__init__(function, adapter)
        counts, features, amounts = [], array("q"), array("d")
        for place in np.flatnonzero(choices.counts).tolist():
            actions = tuple(map(choices.action_of, choices.pairs(place)))
            for entries in map(self.numbered, self.rows(choices.states[place], actions)):
                counts.append(len(entries))
                features.extend([number for number, _ in entries])
                amounts.extend([amount for _, amount in entries])
            if len(features) > MAX_LISTED_ENTRIES:
                raise ModelError(
                    f"Over all states and actions, more than {MAX_LISTED_ENTRIES:,} features are "
                    "not 0.",
                    Remedy(
                        "Use fewer, or built-in ones, as with {features}.",
                        features=Made("features.Tiles"),
                    ),
                )
        first = offsets(np.array(counts))
        self.listed = ListedRows(choices.first_pair, first, np.array(features), np.array(amounts))
        self.size, self.entries = len(self.numbers), int(np.diff(first[choices.first_pair]).max())

    def encoder(self, slots: Slots) -> ListedRows:
        return self.listed


class CalledMap(FunctionMap):
    """The function is called at each step of a simulator."""

    adapter: SimulatorAdapter

    def __init__(self, function: FeatureFunction, adapter: Any) -> None:
        super().__init__(function, adapter)
        self.size, self.entries, self._callback = 1, 1, self._encode
        rows = function.rows(self.example, adapter.problem.actions(self.example))
        self.most = sum(len(self.numbered(row)) for row in rows)
        self.compiled = CompiledFeatures(function, adapter)
        self.make_room()

    def encoder(self, slots: Slots) -> CalledRows:
        self.slots = slots
        return self.compiled.encoder(self.numbers.get, self._callback)

    def _encode(self) -> None:
        slots, adapter = self.slots, self.adapter
        slot, offered = slots.oldest(), adapter.offered(0)
        rows, entries = [], list[tuple[int, float]]()
        actions = adapter.offers[0, : len(offered)].tolist()
        for action, row in zip(actions, self.rows(adapter.label(0), offered), strict=True):
            start = len(entries)
            entries += self.numbered(row)
            rows.append((action, start, len(entries), 0))
        self.most = max(self.most, len(entries))
        if self.most > self.entries or len(self.numbers) > self.size:
            raise Pause
        slots.rows[slot, : len(rows)], slots.entries[slot, : len(entries)] = rows, entries
        slots.heads["entries"][slot] = len(entries)
        self.compiled.review()

    def expect(self, names: Sequence[Any]) -> None:
        if set(names) - self.numbers.keys():
            self._refuse_slips(names)
        self.numbered([(name, 0.0) for name in names])
        self.make_room()

    def _refuse_slips(self, names: Sequence[Any]) -> None:
        """A name that random play never shows may be rare, unless it stands in for one it does."""
        function, actions = self.function, self.adapter.problem.actions
        states = self.adapter.sample(_TRIAL_STATES)
        rows = (row for state in states for row in function.rows(state, actions(state)))
        kinds = {frozenset(name for name, _ in row) for row in rows}
        met = Labels(sorted(frozenset().union(*kinds), key=str))
        unnamed = [_letters(name) for name in set(met) - set(names)]
        for name in names:
            near = difflib.get_close_matches(_letters(name), unnamed, cutoff=0.75)
            if name not in met and unnamed and (len(kinds) == 1 or set(near) - {_letters(name)}):
                raise ModelError(
                    met.unknown(name, "feature"),
                    "If it is only rare, have the function give it as 0 in other states.",
                )

    def make_room(self) -> None:
        self.most = max(self.most, self.compiled.width * len(self.compiled.names))
        if self.most > self.entries:
            self.entries = 2 * self.most
        if len(self.numbers) > self.size:
            self.size = 2 * len(self.numbers)

    def snapshot(self) -> dict[str, Any]:
        room = [self.most, self.entries, self.size]
        return {"names": self.names(), "room": room, "forms": list(self.forms)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.numbers = {name: number for number, name in enumerate(snapshot["names"])}
        self.most, self.entries, self.size = snapshot["room"]
        self.make_room()
        self.forms = list(snapshot.get("forms", self.forms))


def _letters(name: Any) -> str:
    """Names that are numbered, or that are made of states and actions, are meant to be alike."""
    return re.sub(r"\d+", "", name) if isinstance(name, str) else ""
