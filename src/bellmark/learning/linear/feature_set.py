"""What built-in features have in common. They are compiled, and know their own scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.environments.protocol import Adapter
from bellmark.learning.approximation.numbers import numbers_in
from bellmark.learning.learner import Described
from bellmark.learning.linear.slots import FeatureEncoder, Shared, Slots, new_slots
from bellmark.learning.linear.weights import PATIENCE
from bellmark.states.space import StateSpace


@dataclass(frozen=True)
class FeatureSet(Described, ABC):
    """Settings only. The other methods are for the result of `fitted`."""

    of_state: ClassVar[bool] = True
    """Whether the features leave out the action, so that each action needs weights of its own."""
    patience: ClassVar[float] = PATIENCE

    @abstractmethod
    def fitted(self, adapter: Adapter) -> Self:
        """The same features, with whatever the user left open taken from the problem."""

    def guesses(self, adapter: Adapter) -> np.ndarray | None:
        """Which of its ranges `fitted` has to guess, if it has any."""
        return None

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    def vectors(self, states: Any, space: StateSpace | None = None) -> np.ndarray:
        """Each of `states`, which are laid out as `space` says, as `dimensions` numbers."""
        return numbers_in(states, space, self.dimensions)

    @abstractmethod
    def names(self) -> Sequence[str]: ...

    @abstractmethod
    def scales(self) -> np.ndarray:
        """The size of each feature. A larger one makes the default steps of its weight smaller."""

    @abstractmethod
    def encoder(self) -> FeatureEncoder:
        """A new one, with its own scratch space. If `of_state`, it only puts entries."""

    def most_entries(self, actions: int) -> int:
        """How many features other than 0 a state with so many `actions` may have."""
        return len(self.scales()) * (1 if self.of_state else actions)

    def row_encoder(self, per_state: bool) -> FeatureEncoder:
        if not self.of_state:
            return self.encoder()
        return Shared(self.encoder(), 0 if per_state else len(self.scales()))


class Scorer:
    """Works out values for Python."""

    def __init__(self, features: FeatureSet, actions: int, per_state: bool) -> None:
        self.encoder = features.row_encoder(per_state)
        self.slots = new_slots(1, actions, features.most_entries(actions), features.dimensions)

    def __call__(self, weights: np.ndarray, vectors: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The value of each allowed action in each state, and NaN for the others."""
        scores = np.full(allowed.shape, np.nan)
        _score(
            self.encoder,
            self.slots,
            weights,
            np.require(vectors, None, ["C", "W"]),
            allowed,
            scores,
        )
        return scores


def active_features(features: FeatureSet, state: Any, action: int = 0) -> dict[str, float]:
    """Those that are not 0, by name."""
    scorer, names = Scorer(features, 1, per_state=True), features.names()
    scorer(np.zeros(len(names)), features.vectors((state,)), np.arange(action + 1)[None] == action)
    entries = scorer.slots.entries[0, : scorer.slots.rows["stop"][0, 0]]
    return {names[feature]: amount for feature, amount in entries.tolist()}


def _score_all(
    encoder: FeatureEncoder,
    slots: Slots,
    weights: np.ndarray,
    vectors: np.ndarray,
    allowed: np.ndarray,
    scores: np.ndarray,
) -> None:
    head = slots.heads[0]
    for at in range(len(vectors)):
        head.actions = head.entries = 0
        for entry in range(vectors.shape[1]):
            slots.vectors[0, entry] = vectors[at, entry]
        for action in range(allowed.shape[1]):
            if allowed[at, action]:
                slots.row(0, head.actions).action = action
                head.actions += 1
        if head.actions:
            encoder.encode(slots, 0)
        for pair in range(head.actions):
            scores[at, slots.row(0, pair).action] = slots.dot(0, pair, weights)


# It keeps the GIL, so threads may share a policy although they share its scratch space.
_score = lean_kernel(_score_all, nogil=False)
