"""A user's feature function at compiled speed, where it can be compiled."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.compiling.calling import call_native
from bellmark.compiling.obstacles import Unsupported
from bellmark.environments.simulator import CompiledAdapter
from bellmark.learning.linear.function import FeatureFunction
from bellmark.learning.linear.slots import Slots

_TRIAL_STATES = 60
_WORTH_COMPILING, _LONG_RUN = 3_000, 300_000  # steps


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
            count = call_native(self.native, slots.vectors[slot], action, self.results, 0)
            if count != len(self.results):
                return False
            for position in range(len(self.results)):
                slots.put(slot, self.numbers[action, position], self.results[position])
            slots.close(slot, pair)
        return True


def compiled_features(
    features: FeatureFunction, adapter: CompiledAdapter
) -> tuple[Any, list[list[Any]]] | None:
    """Machine code, and for each action the names of its results. None if Python must serve."""
    if adapter.expected_steps < _WORTH_COMPILING or adapter.action_room != len(adapter.actions):
        return None
    try:
        return _compiled(features, adapter)
    except Unsupported as obstacle:
        if adapter.expected_steps >= _LONG_RUN and obstacle.place is not None:
            obstacle.note("The features run", optional=False)
        return None


def _compiled(features: FeatureFunction, adapter: CompiledAdapter) -> Any:
    from bellmark.compiling.native import MOST_DECLINED, Native, try_tracing
    from bellmark.compiling.packing import Packing

    states, engine, actions = adapter.sample(_TRIAL_STATES), adapter.engine, list(adapter.actions)
    vectors = np.array(list(map(engine.vector, states)))
    packing = getattr(engine, "packing", None) or Packing.of(states)
    if not np.array_equal(packing.encode_all(states), vectors):
        return None
    function, of_state, keys = features.function, features.of_state, list[Any]()

    def given(vector: np.ndarray, position: int) -> Any:
        state = packing.read(vector)
        return function(state) if of_state else function(state, actions[position])

    def routine(vector: np.ndarray, position: int, out: np.ndarray, rng: Any) -> int:
        if vector[0] != vector[0]:
            raise ValueError
        result, count = given(vector, position), 0
        if isinstance(result, dict):
            if tuple(result) != keys[position]:
                raise KeyError
            result = result.values()
        for amount in result:
            if not math.isfinite(amount):
                raise ValueError
            out[count], count = amount * 1.0, count + 1
        return count

    try_tracing(lambda vector, position, out, rng: 0 * len([given(vector, position)]), 1)
    names, cases = dict[Any, list[Any]](), []
    for state, vector in zip(states, vectors, strict=True):
        offered = adapter.problem.actions(state)
        for action, row in zip(offered, features.rows(state, offered), strict=True):
            if names.setdefault(action, named := [name for name, _ in row]) != named:
                return None
            cases.append((vector, actions.index(action)))
    if len(names) < len(actions) or len(sizes := set(map(len, names.values()))) > 1:
        return None
    by_action = of_state and not features.per_state
    keys += [tuple(name[0] if by_action else name for name in names[each]) for each in actions]
    native = Native(routine, lambda: min(sizes))
    if native.check(cases) > MOST_DECLINED:
        return None
    return native, [names[action] for action in actions]
