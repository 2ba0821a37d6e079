"""A user's feature function at compiled speed, where Numba can compile it."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark._jit_user import call_native, native_function
from bellmark.environments.simulator import CompiledAdapter
from bellmark.learning.linear.function import FeatureFunction
from bellmark.learning.linear.slots import Slots

_TRIAL_STATES = 30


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
        for pair in range(slots.heads[slot].actions):
            action = slots.row(slot, pair).action
            if not call_native(self.native, slots.vectors[slot], action, self.results):
                return False
            for position in range(len(self.results)):
                slots.put(slot, self.numbers[action, position], self.results[position])
            slots.close(slot, pair)
        return True


def compiled_features(
    features: FeatureFunction, adapter: CompiledAdapter
) -> tuple[Any, list[list[Any]]] | None:
    """Machine code, and for each action the names of its results. None if Python must serve."""
    states, engine, actions = adapter.sample(_TRIAL_STATES), adapter.engine, tuple(adapter.actions)
    example = features.call(states[0], adapter.problem.actions(states[0])[0])
    native = native_function(features.function, states[0], actions, example, features.of_state)
    if native is None:
        return None
    # Numba's arithmetic is not always Python's, as with very large integers.
    results, names = np.zeros(len(example)), dict[Any, list[Any]]()
    for state in states:
        vector, offered = engine.vector(state), adapter.problem.actions(state)
        for action, row in zip(offered, features.rows(state, offered), strict=True):
            worked = native.ctypes(vector.ctypes.data, actions.index(action), results.ctypes.data)
            named, amounts = [name for name, _ in row], [amount for _, amount in row]
            if not worked or names.setdefault(action, named) != named:
                return None
            if len(amounts) != len(results) or not np.allclose(results, amounts, 1e-12, 0):
                return None
    return (native, [names[action] for action in actions]) if len(names) == len(actions) else None
