"""A user's feature function at compiled speed, where it can be compiled."""

import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.compiling.calling import call_native
from bellmark.compiling.obstacles import Unsupported
from bellmark.environments.simulator import CompiledAdapter
from bellmark.learning.linear.function import FeatureFunction
from bellmark.learning.linear.slots import Slots

_TRIAL_STATES = 100
_WORTH_COMPILING, _LONG_RUN = 3_000, 300_000  # steps
_UNLINKED = -1


@record
class CalledRows(NamedTuple):
    """Calls the compiled function if there is one. If it fails, Python does better or says why."""

    native: int
    positions: np.ndarray
    """For each of the run's actions, its position among those compiled for, once its features
    have weights."""
    numbers: np.ndarray
    """For each such position, the weights of the compiled function's results."""
    results: np.ndarray
    unchecked: np.ndarray
    """How many more states may be encoded before one is compared with Python."""
    in_python: int

    def encode(self, slots: Slots, slot: int) -> None:
        self.unchecked[0] -= 1
        if self.unchecked[0] < 0 or not self.encode_natively(slots, slot):
            call_python(self.in_python)

    def encode_natively(self, slots: Slots, slot: int) -> bool:
        for pair in range(slots.heads[slot].actions):
            action = self.positions[slots.row(slot, pair).action]
            if action == _UNLINKED:
                return False
            count = call_native(self.native, slots.vectors[slot], action, self.results, 0)
            if count < 0:
                return False
            for position in range(count):
                slots.put(slot, self.numbers[action, position], self.results[position])
            slots.close(slot, pair)
        return True


class CompiledFeatures:
    """`native` is None where Python must serve. `names` has those of each action's features."""

    def __init__(self, features: FeatureFunction, adapter: Any) -> None:
        self.adapter, self.names = adapter, dict[Any, list[Any]]()
        self.native: Any = None
        try:
            if adapter.compiled and adapter.expected_steps >= _WORTH_COMPILING:
                self.native = _compiled(features, adapter, self.names)
        except Unsupported as obstacle:
            if adapter.expected_steps >= _LONG_RUN and obstacle.place is not None:
                obstacle.note("The features run", optional=False)
        self._positions = {action: at for at, action in enumerate(self.names)}
        self.width, self._checks = self.native.room if self.native else 0, 0

    def encoder(self, number_of: Callable[[Any], int | None], in_python: Any) -> CalledRows:
        """`number_of` gives a name's weight, if it has one yet. `in_python` must call `review`."""
        self._number_of = number_of
        self._rows = CalledRows(
            self.native.address if self.native else 0,
            np.full(self.adapter.action_room, _UNLINKED),
            np.zeros((len(self.names), self.width), np.int64),
            np.zeros(self.width),
            np.zeros(1, np.int64),
            id(in_python),
        )
        return self._rows

    def review(self) -> None:
        """Link the actions of the present state to their weights, and now and then check it."""
        if self.native is None:
            return
        adapter, rows, cases = self.adapter, self._rows, []
        for own in adapter.offers[0, : adapter.counts[0]].tolist():
            if (at := self._positions.get(action := adapter.actions[own])) is not None:
                cases.append((adapter.rows[0], at))
                if rows.positions[own] == _UNLINKED:
                    numbers = list(map(self._number_of, self.names[action]))
                    if None not in numbers:
                        rows.positions[own], rows.numbers[at, : len(numbers)] = at, numbers
        try:
            if rows.unchecked[0] < 0:
                self.native.check(cases)
                self._checks += 1
                rows.unchecked[0] = 100 * self._checks**2  # which leaves Python a vanishing share
        except Unsupported as obstacle:
            said = f"The features go on in Python: {obstacle.explained()}."
            logging.getLogger("bellmark").warning(said)
            self.native = None


def _compiled(features: FeatureFunction, adapter: CompiledAdapter, names: dict[Any, Any]) -> Any:
    """Fills in `names` from a trial, in which they must depend only on the action."""
    from bellmark.compiling.native import MOST_DECLINED, Native, try_tracing
    from bellmark.compiling.packing import Packing

    states, engine = adapter.sample(_TRIAL_STATES), adapter.engine
    vectors = np.array(list(map(engine.vector, states)))
    packing = getattr(engine, "packing", None) or Packing.of(states)
    if not (hasattr(engine, "packing") or np.array_equal(packing.encode_all(states), vectors)):
        return None
    offers = list(map(adapter.problem.actions, states))
    actions = list(dict.fromkeys(action for offered in offers for action in offered))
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
        if count != len(keys[position]):
            raise ValueError
        return count

    try_tracing(lambda vector, position, out, rng: 0 * len([given(vector, position)]), 1)
    cases = []
    for state, vector, offered in zip(states, vectors, offers, strict=True):
        for action, row in zip(offered, features.rows(state, offered), strict=True):
            if names.setdefault(action, named := [name for name, _ in row]) != named:
                return None
            cases.append((vector, actions.index(action)))
    by_action = of_state and not features.per_state
    keys += [tuple(name[0] if by_action else name for name in names[each]) for each in actions]
    native = Native(routine, lambda: max(map(len, keys)))
    return None if native.check(cases) > MOST_DECLINED else native
