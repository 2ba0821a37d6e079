"""Any problem as a world whose states are slots."""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark._jit import call_python, record, struct, wide
from bellmark.base.random import Random
from bellmark.learning.linear.slots import Encoder, Slots
from bellmark.learning.linear.weights import LinearValues
from bellmark.learning.loop import NONE, Step, World
from bellmark.model.dynamics import Dynamics


class Source(Protocol):
    """A `record` that puts states, and their available actions, in empty slots."""

    def begin(self, slots: Slots, slot: int, rng: Random) -> None: ...

    def step(self, slots: Slots, slot: int, pair: int, to: int, rng: Random) -> Step:
        """Take `pair`. If the episode terminates, `to` gets no actions."""


@record
class SlotWorld(NamedTuple):
    source: Source
    encoder: Encoder
    values: LinearValues
    measures: bool
    """False where the scales are known and the weights start at 0, which saves time."""
    crowded: np.ndarray
    """Set from Python when new features or actions are using up their room."""

    def ready(self) -> bool:
        return not (self.crowded[0] or self.values.gauge[0].diverged)

    def begin(self, rng: Random) -> int:
        slot = self.values.slots.claim()
        self.source.begin(self.values.slots, slot, rng)
        self.describe(slot)
        return slot

    def step(self, state: int, pair: int, out_of_time: bool, rng: Random) -> Step:
        slots, gauge = self.values.slots, self.values.gauge[0]
        step = self.source.step(slots, state, pair, slots.claim(), rng)
        ended, to = step.terminated, step.next_state
        if not ended:
            self.describe(to)
        gauge.reward = max(gauge.reward, abs(step.reward))
        cut = (out_of_time or step.truncated) and not ended
        return Step(state, step.pair, step.reward, to, step.discount, ended, cut, step.next_pair)

    def describe(self, slot: int) -> None:
        self.encoder.encode(self.values.slots, slot)
        if self.measures:
            self.values.measure(slot)


@record
class CompiledSource(NamedTuple):
    dynamics: Dynamics
    discount: float
    sign: float

    def begin(self, slots: Slots, slot: int, rng: Random) -> None:
        self.dynamics.reset(slots.vectors[slot], rng)
        self.offer(slots, slot)

    def step(self, slots: Slots, slot: int, pair: int, to: int, rng: Random) -> Step:
        for entry in range(slots.vectors.shape[1]):
            slots.vectors[to, entry] = slots.vectors[slot, entry]
        reward, ended = self.dynamics.step(slots.vectors[to], slots.rows[pair].action, rng)
        if not ended:
            self.offer(slots, to)
        ended = slots.heads[to].actions == 0
        discount = 0.0 if ended else self.discount
        return Step(slot, pair, self.sign * reward, to, discount, ended, False, NONE)

    def offer(self, slots: Slots, slot: int) -> None:
        for action in range(slots.stride):
            if self.dynamics.allows(slots.vectors[slot], action):
                slots.offer(slot, action)


@record
class ListedSource(NamedTuple):
    """A model or a log. A log may offer more pairs than its own world knows."""

    inner: World
    inner_action: np.ndarray
    first_pair: np.ndarray
    pair_action: np.ndarray
    vectors: np.ndarray
    policy: np.ndarray
    """The probability of each pair, if a policy is followed. Otherwise it is empty."""
    chances: np.ndarray
    """The same for the pairs of the slots."""

    def begin(self, slots: Slots, slot: int, rng: Random) -> None:
        self.show(slots, slot, self.inner.begin(rng))

    def step(self, slots: Slots, slot: int, pair: int, to: int, rng: Random) -> Step:
        place = slots.heads[slot].place
        chosen = self.first_pair[place] + pair - slots.pairs(slot)[0]
        step = self.inner.step(place, chosen, False, rng)
        taken, next_pair, ended = slots.find(slot, self.action(step.pair)), NONE, step.terminated
        if not ended:
            self.show(slots, to, step.next_state)
            if step.next_pair != NONE:
                next_pair = slots.find(to, self.action(step.next_pair))
        return Step(slot, taken, step.reward, to, step.discount, ended, step.truncated, next_pair)

    def action(self, inner_pair: int) -> int:
        return wide(self.inner_action[inner_pair])

    def show(self, slots: Slots, slot: int, place: int) -> None:
        slots.heads[slot].place = place
        for entry in range(slots.vectors.shape[1]):
            slots.vectors[slot, entry] = self.vectors[place, entry]
        for pair in range(self.first_pair[place], self.first_pair[place + 1]):
            if len(self.policy):
                self.chances[slots.pairs(slot)[1]] = self.policy[pair]
            slots.offer(slot, wide(self.pair_action[pair]))


MAIL = struct(pair=np.int64, reward=np.float64, truncated=np.bool_)


@record
class PythonSource(NamedTuple):
    """A Python simulator, whose two callbacks fill the newest slot."""

    mail: np.ndarray
    on_begin: int
    on_step: int
    discount: float

    def begin(self, slots: Slots, slot: int, rng: Random) -> None:
        call_python(self.on_begin)

    def step(self, slots: Slots, slot: int, pair: int, to: int, rng: Random) -> Step:
        mail = self.mail[0]
        mail.pair = pair
        call_python(self.on_step)
        ended = slots.heads[to].actions == 0
        discount = 0.0 if ended else self.discount
        return Step(slot, pair, mail.reward, to, discount, ended, mail.truncated, NONE)
