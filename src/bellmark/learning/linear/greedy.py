"""A policy of learned weights, for rollouts of a compiled simulator."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.base.random import Random
from bellmark.environments.policies import Asked
from bellmark.environments.protocol import Environment
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.learning.linear.function import FeatureFunction
from bellmark.learning.linear.native import CompiledFeatures
from bellmark.learning.linear.slots import FeatureEncoder, Slots, new_slots
from bellmark.states.labels import Labels


@record
class GreedyWeights(NamedTuple):
    encoder: FeatureEncoder
    slots: Slots
    weights: np.ndarray
    """As rewards, with a row for each stage."""
    declined: np.ndarray
    """Set where the encoder leaves a state to Python."""
    otherwise: Asked

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        slots, row = self.slots, stage if len(self.weights) > 1 else 0
        slots.load(0, environment, state)
        self.encoder.encode(slots, 0)
        if self.declined[0] or row >= len(self.weights):
            self.declined[0] = False
            return self.otherwise.choose(environment, state, stage, rng)
        rng.bits()  # as asking does, so that a seed gives the same steps either way
        chosen, best = 0, -np.inf
        for pair in range(slots.heads[0].actions):
            value = slots.dot(0, pair, self.weights[row])
            if value > best:
                chosen, best = pair, value
        return chosen


def greedy_on_set(
    features: FeatureSet, weights: np.ndarray, adapter: Any, otherwise: Asked
) -> GreedyWeights | None:
    if features.fitted(adapter) != features:  # they are another problem's
        return None
    count = adapter.action_room
    slots = new_slots(1, count, features.most_entries(count), features.dimensions)
    encoder = features.row_encoder(per_state=False)
    return GreedyWeights(encoder, slots, weights, np.zeros(1, np.bool_), otherwise)


def greedy_on_function(
    function: FeatureFunction, names: Labels, weights: np.ndarray, adapter: Any, otherwise: Asked
) -> GreedyWeights | None:
    compiled, declined = CompiledFeatures(function, adapter), np.zeros(1, np.bool_)
    if compiled.native is None:
        return None

    def decline() -> None:
        declined.fill(True)
        compiled.review()

    def number_of(name: Any) -> int:
        """A name that learning never met gets the last weight, which is 0."""
        return len(names) if (number := names.find(name)) is None else number

    adapter.callbacks.append(decline)
    encoder, count = compiled.encoder(number_of, decline), adapter.action_room
    slots = new_slots(1, count, count * compiled.width, adapter.rows.shape[1])
    return GreedyWeights(encoder, slots, np.pad(weights, ((0, 0), (0, 1))), declined, otherwise)
