"""A user's feature function at compiled speed, where Numba can compile it."""

from typing import Any

import numpy as np

from bellmark._jit_user import native_function
from bellmark.learning.linear.function import FeatureFunction
from bellmark.learning.linear.venues import CompiledVenue

_TRIAL_STATES = 30


def compiled_features(
    features: FeatureFunction, venue: CompiledVenue
) -> tuple[Any, list[list[Any]]] | None:
    """Machine code, and for each action the names of its results. None if Python must serve."""
    states, engine, actions = venue.sample(_TRIAL_STATES), venue.engine, tuple(venue.actions)
    example = features.call(states[0], venue.problem.actions(states[0])[0])
    native = native_function(features.function, states[0], actions, example, features.of_state)
    if native is None:
        return None
    # Numba's arithmetic is not always Python's, as with very large integers.
    results, names = np.zeros(len(example)), dict[Any, list[Any]]()
    for state in states:
        vector, offered = engine.vector(state), venue.problem.actions(state)
        for action, row in zip(offered, features.rows(state, offered), strict=True):
            worked = native.ctypes(vector.ctypes.data, actions.index(action), results.ctypes.data)
            named, amounts = [name for name, _ in row], [amount for _, amount in row]
            if not worked or names.setdefault(action, named) != named:
                return None
            if len(amounts) != len(results) or not np.allclose(results, amounts, 1e-12, 0):
                return None
    return (native, [names[action] for action in actions]) if len(names) == len(actions) else None
