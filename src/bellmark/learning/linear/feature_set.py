"""What built-in features have in common. They are compiled, and know their own scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.learning.learner import Described
from bellmark.learning.linear.slots import Encoder, Shared, Slots, new_slots
from bellmark.learning.linear.venues import Venue
from bellmark.learning.linear.weights import PATIENCE


@dataclass(frozen=True)
class FeatureSet(Described, ABC):
    """Settings only. The other methods are for the result of `fitted`."""

    of_state: ClassVar[bool] = True
    """Whether the features leave out the action, so that each action needs weights of its own."""
    patience: ClassVar[float] = PATIENCE

    @abstractmethod
    def fitted(self, venue: Venue) -> Self:
        """The same features, with whatever the user left open taken from the problem."""

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    @abstractmethod
    def vector(self, state: Any) -> np.ndarray:
        """`state` as `dimensions` numbers."""

    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def scales(self) -> np.ndarray:
        """The size of each feature. A larger one makes the default steps of its weight smaller."""

    @abstractmethod
    def encoder(self) -> Encoder:
        """A new one, with its own scratch space. If `of_state`, it only puts entries."""

    def most_entries(self, actions: int) -> int:
        """How many features other than 0 a state with so many `actions` may have."""
        return len(self.scales()) * (1 if self.of_state else actions)

    def row_encoder(self, per_state: bool) -> Encoder:
        if not self.of_state:
            return self.encoder()
        return Shared(self.encoder(), 0 if per_state else len(self.scales()))


class Scorer:
    """Works out values for Python, one state at a time."""

    def __init__(self, features: FeatureSet, actions: int, per_state: bool) -> None:
        self.features, self.encoder = features, features.row_encoder(per_state)
        self.slots = new_slots(1, actions, features.most_entries(actions), features.dimensions)

    def __call__(self, weights: np.ndarray, state: Any, actions: Sequence[int]) -> list[float]:
        scores = np.array(actions, np.float64)
        _score(self.encoder, self.slots, weights, self.features.vector(state), scores)
        return scores.tolist()


def active_features(features: FeatureSet, state: Any, action: int = 0) -> dict[str, float]:
    """Those that are not 0, by name."""
    scorer, names = Scorer(features, 1, per_state=True), features.names()
    scorer(np.zeros(len(names)), state, [action])
    entries = scorer.slots.entries[0, : scorer.slots.rows["stop"][0]]
    return {names[feature]: amount for feature, amount in entries.tolist()}


def _scores_for_actions(
    encoder: Encoder, slots: Slots, weights: np.ndarray, vector: np.ndarray, scores: np.ndarray
) -> None:
    """`scores` comes with the number of each action, and leaves with its value."""
    slot = slots.claim()
    for entry in range(len(vector)):
        slots.vectors[slot, entry] = vector[entry]
    for action in scores:
        slots.offer(slot, int(action))
    encoder.encode(slots, slot)
    for pair in range(len(scores)):
        start, stop = slots.span(pair)
        scores[pair] = 0.0
        for position in range(start, stop):
            number, amount = slots.entry(slot, pair, position)
            scores[pair] += weights[number] * amount


# It keeps the GIL, so threads may share a policy although they share its scratch space.
_score = lean_kernel(_scores_for_actions, nogil=False)
