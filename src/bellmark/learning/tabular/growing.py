"""The cells of a table for a simulator, which are numbered as its states are met."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.arrays import freeze
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Made, Remedy
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Environment, Pause, Step
from bellmark.model.choices import Choices
from bellmark.states.labels import Labels
from bellmark.states.numbering import Numbering, mixed, numbered

MAX_STATES = 20_000_000
_TRIAL_STATES = 5_000
_FIRST_ROOM = _TRIAL_STATES // 4
_LARGE = 1_000_000
_WITHOUT_A_TABLE = Remedy(
    "Give the learner {features}, or use {learner}.",
    features=Made("features.Tiles"),
    learner=Made("PQN"),
)


@record
class Numbered(NamedTuple):
    """A simulator whose states are numbered as they are met.

    A state has a *variant* for each stage and each mask, which follow its identity in the
    numbering. So every learner obeys a mask that changes between visits.
    """

    inner: Environment
    numbering: Numbering
    first_pair: np.ndarray
    pair_action: np.ndarray
    taken: np.ndarray
    """The last pair."""
    masked: bool
    last_stage: int
    on_new_state: int

    def reset(self, copy: int, rng: Random) -> int:
        self.inner.reset(0, rng)
        return self.number(0)

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        self.taken[0] = pair
        step = self.inner.step(0, pair - self.first_pair[state], age, rng)
        _, _, reward, _, discount, ended, cut, _, duration = step
        # The state that an episode ends in is never acted in, so it needs no number.
        to = state if ended else self.number(min(age, self.last_stage))
        return Step(state, pair, reward, to, discount, ended, cut, NONE, duration)

    def number(self, stage: int) -> int:
        inner, rows, new = self.inner, self.numbering.rows, self.numbering.size[0]
        first, count = self.first_pair[new], inner.pairs(0)[1]
        if new + 1 == len(rows) or first + count > len(self.pair_action):
            raise Pause
        variants = self.masked or self.last_stage > 0
        inner.observe(0, rows[new, : rows.shape[1] - 2 * variants])
        if variants:
            offer = np.uint64(0)
            for pair in range(count * self.masked):
                offer = mixed(offer, np.uint64(inner.action(0, pair) + 1))
            rows[new, -2], rows[new, -1] = stage, offer >> np.uint64(11)
        number = self.numbering.add()
        if number == new:
            self.first_pair[new + 1] = first + count
            for pair in range(count):
                self.pair_action[first + pair] = inner.action(0, pair)
            if self.on_new_state:
                call_python(self.on_new_state)
        return number


class GrowingLayout:
    """For a simulator. `on_new_state` is called just after each is numbered."""

    def __init__(
        self, adapter: Any, per_state: bool, on_new_state: Callable[[], None] | None
    ) -> None:
        if adapter.problem.continuous:
            raise ModelError(
                f"The states of {adapter.problem.name} are continuous, so no table can list them.",
                _WITHOUT_A_TABLE,
            )
        adapter.observe_identities()
        self.per_state = per_state
        self.adapter, self.stages = adapter, adapter.objective.horizon or 1
        self._variants, self._on_new_state = self.stages > 1 or adapter.masked, on_new_state
        self._taken, self._latest = np.full(1, NONE), dict[tuple[Any, ...], int]()
        self._width = adapter.rows.shape[1]
        self.state_room, self.pair_room = _FIRST_ROOM, 4 * _FIRST_ROOM
        rows = np.zeros((0, self._width + 2 * self._variants))
        self._fill(rows, np.zeros(1, np.int64), np.zeros(0, np.int32))

    def _fill(self, rows: np.ndarray, first_pair: np.ndarray, pair_action: np.ndarray) -> None:
        """Hold these states, with room for the next."""
        while self.state_room <= len(rows):
            self.state_room *= 4 if self.state_room < _LARGE else 2
        # Growing is slow, so both grow together: the pairs by what states have had so far.
        likely = len(pair_action) * self.state_room // max(len(rows), _FIRST_ROOM) * 9 // 8
        needed = len(pair_action) + int(self.adapter.counts[0])
        self.pair_room = max(self.pair_room if needed <= self.pair_room else 2 * needed, likely)
        self.numbering = numbered(rows, self.state_room)[0]
        self._first_pair = np.zeros(self.state_room + 1, np.int64)
        self.pair_action = np.zeros(self.pair_room, np.int32)
        self._first_pair[: len(first_pair)] = first_pair
        self.pair_action[: len(pair_action)] = pair_action
        self.first_pair = self._first_pair.view()
        freeze(self.first_pair)  # as a model's is, so that all problems share the compiled tables

    def _held(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first_pair = self.first_pair[: len(rows := self.numbering.known) + 1]
        return rows, first_pair, self.pair_action[: first_pair[-1]]

    def around(self, environment: Environment) -> Numbered:
        arrays = self.numbering, self._first_pair, self.pair_action, self._taken
        callback = id(self._on_new_state) if self._on_new_state else 0
        return Numbered(environment, *arrays, self.adapter.masked, self.stages - 1, callback)

    def precedents(self) -> tuple[list[int], list[int]]:
        """Cells of the newest variant, and those that last stood for the same under another mask.

        Starting from those, masks that hardly ever repeat still share what is learned.
        """
        if self._taken[0] != NONE:
            self._note(self._taken.item())
        state = len(self.numbering.known) - 1
        cells = [state] if self.per_state else range(*self.first_pair[state : state + 2])
        keys = (self._key(state, cell) for cell in cells)
        found = {
            cell: self._latest[k] for cell, k in zip(cells, keys, strict=True) if k in self._latest
        }
        return list(found), [
            self._owner(pair) if self.per_state else pair for pair in found.values()
        ]

    def _owner(self, pair: int) -> int:
        return int(np.searchsorted(self._held()[1], pair, "right")) - 1

    def _key(self, state: int, pair: int) -> tuple[Any, ...]:
        action = NONE if self.per_state else self.pair_action[pair]
        return *self.numbering.rows[state, :-1].tolist(), action

    def _note(self, pair: int) -> None:
        self._latest[self._key(self._owner(pair), pair)] = pair

    def make_room(self) -> None:
        rows = self.numbering.known
        if len(rows) >= MAX_STATES:
            raise ModelError(f"A table holds up to {MAX_STATES:,} states.", _WITHOUT_A_TABLE)
        if len(rows) == _TRIAL_STATES:
            _refuse_continuous(self._listed()[0].states)
        self._fill(*self._held())

    def _listed(self) -> tuple[Choices, np.ndarray, np.ndarray]:
        """With variants merged; and where each state and pair that was numbered is listed."""
        (rows, first_pair, pair_action), actions = self._held(), Labels(self.adapter.actions)
        if not self._variants:
            states = self._states(rows)
            choices = Choices(states, actions, first_pair.copy(), pair_action.copy())
            return choices, np.arange(len(rows)), np.arange(len(pair_action))
        distinct, place = numbered(rows[:, : self._width])
        keys = np.repeat(place, np.diff(first_pair)) * len(actions) + pair_action
        keys, pair = np.unique(keys, return_inverse=True)
        states = self._states(distinct.known)
        return Choices.of(states, actions, *np.divmod(keys, max(len(actions), 1))), place, pair

    def _states(self, identities: np.ndarray) -> Labels:
        states = self.adapter.labels_of(identities)
        if len(states):
            _refuse_unequal_objects(self.adapter.problem, states[0])
        return states

    def gathered(
        self, values: np.ndarray, visits: np.ndarray
    ) -> tuple[Choices, np.ndarray, np.ndarray]:
        """A value is the mean over the masks that it was learned under, weighted by visits."""
        (choices, place, pair), (rows, first_pair, _) = self._listed(), self._held()
        cell, size = (place, len(choices.states)) if self.per_state else (pair, choices.pair_count)
        values, visits = values[: len(cell)], visits[: len(cell)]
        if self._variants:
            stage = rows[:, -2].astype(np.int64)
            cell = cell + size * (
                stage if self.per_state else np.repeat(stage, np.diff(first_pair))
            )
            weight = visits + 1e-9
            share = weight / np.bincount(cell, weight)[cell]
            values = np.bincount(cell, share * values, size * self.stages)
            visits, each = np.zeros(len(values), np.int64), visits
            np.maximum.at(visits, cell, each)  # a variant carries on the count of its precedent
        return choices, values.reshape(self.stages, size), visits.reshape(self.stages, size)

    def spread(self, table: np.ndarray) -> np.ndarray:
        """From a row of the user's pairs for each stage, or one for all, to the loop's pairs."""
        rows, first_pair, _ = self._held()
        stage = rows[:, -2].astype(np.int64).repeat(np.diff(first_pair)) if len(table) > 1 else 0
        return table[stage, self._listed()[2]]

    def has_masks(self) -> bool:
        """Whether any state has offered different actions at one stage."""
        rows = self.numbering.known
        return self._variants and len(numbered(rows[:, :-1])[0].known) < len(rows)

    def labels(self, state: int, pair: int) -> tuple[Any, Any, int]:
        row, adapter = self.numbering.rows[state : state + 1], self.adapter
        stage = int(row[0, -2]) if self._variants else 0
        label = adapter.labels_of(row[:, : self._width])[0]
        return label, adapter.actions[self.pair_action[pair]], stage

    def snapshot(self) -> dict[str, Any]:
        rows, first_pair, pair_action = self._held()
        identities, place = rows, np.arange(len(rows))
        if self._variants:
            distinct, place = numbered(rows[:, : self._width])
            identities = distinct.known
        return {
            "states": self.adapter.labels_of(identities),
            "actions": list(self.adapter.actions),
            "place": place,
            "stage": rows[:, -2].astype(np.int64) if self._variants else 0 * place,
            "first_pair": first_pair,
            "pair_action": pair_action,
            "taken": [*self._latest.values(), self._taken.item()],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """The adapter has been restored already."""
        rows, first = self.adapter.identities_of(snapshot["states"]), snapshot["first_pair"]
        positions = Labels(self.adapter.actions).positions(snapshot["actions"])
        rows, pair_action = rows[snapshot["place"]], positions[snapshot["pair_action"]]
        if self._variants:
            offers, counts = np.zeros(len(rows), np.uint64), np.diff(first)
            for pair in range(counts.max(initial=0) * self.adapter.masked):
                actions = pair_action[first[:-1][counts > pair] + pair].astype(np.uint64)
                offers[counts > pair] = mixed(offers[counts > pair], actions + np.uint64(1))
            rows = np.column_stack([rows, snapshot["stage"], offers >> np.uint64(11)])
        self._fill(rows, first, pair_action)
        *latest, self._taken[0] = snapshot["taken"]
        for pair in latest:
            self._note(pair)


def unrounded_numbers(states: Labels) -> int:
    """How many different ones the states hold."""
    reals = np.unique(states.matrix[:, [part.kind == "real" for part in states.space.parts]])
    # The last digits of a float32, or of a sum of tenths, do not make it unrounded.
    unrounded = ~np.isclose(reals, reals.round(4), rtol=2e-7, atol=1e-9)
    return len(np.unique(reals[unrounded].astype(np.float32)))


def _refuse_continuous(states: Labels) -> None:
    if unrounded_numbers(states) > 0.5 * _TRIAL_STATES:
        raise ModelError(
            f"The states, such as {brief(states[-1])}, are continuous, so no table can list them "
            "unless you round them.",
            _WITHOUT_A_TABLE,
        )


def _refuse_unequal_objects(simulator: Any, state: Any) -> None:
    """Objects that equal only themselves, and are made afresh each time."""
    if type(state).__hash__ is not object.__hash__ or simulator.hidden_state:
        return
    one, other = (simulator.reset(np.random.default_rng(0)) for _ in range(2))
    if one is not other and repr(one.__getstate__()) == repr(other.__getstate__()):
        raise ModelError(
            f"No two {type(state).__name__} objects are equal, so a table would never meet a "
            "state twice.",
            Remedy("Make them tuples or frozen dataclasses, or give {features}.", features=...),
        )
