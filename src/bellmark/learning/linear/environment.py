"""Any environment, with each state's features worked out as it is met."""

from typing import NamedTuple

from bellmark._jit import call_python, record
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Environment, Pause, Step
from bellmark.learning.linear.coverage import Coverage
from bellmark.learning.linear.slots import FeatureEncoder
from bellmark.learning.linear.weights import LinearValues


@record
class Featured(NamedTuple):
    """Its states are slots, and a pair is a position among the state's actions."""

    inner: Environment
    encoder: FeatureEncoder
    values: LinearValues
    coverage: Coverage
    stages: int
    measures: bool
    """False where the scales are known and the weights start at 0, which saves time."""
    on_show: int
    """A callback for each state, or 0."""

    def reset(self, copy: int, rng: Random) -> int:
        return self.show(self.inner.reset(copy, rng), 0, False)

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        inner, place, gauge = self.inner, self.values.place(state), self.values.gauge[0]
        if gauge.diverged:
            raise Pause
        first = inner.pairs(place)[0]
        _, pair, reward, to, discount, ended, cut, next_pair, duration = inner.step(
            place, first + pair, age, rng
        )
        gauge.reward = max(gauge.reward, abs(reward))
        if next_pair != NONE:
            next_pair -= inner.pairs(to)[0]
        slot = self.show(to, age, ended)
        return Step(state, pair - first, reward, slot, discount, ended, cut, next_pair, duration)

    def show(self, state: int, stage: int, ended: bool) -> int:
        slots = self.values.slots
        slot = slots.oldest()
        slots.heads[slot].actions = 0
        if not ended:
            slots.load(slot, self.inner, state)
            self.encoder.encode(slots, slot)
            self.coverage.note(slots.vectors[slot])
            if self.stages > 1:
                slots.separate(slot, stage, self.stages)
            if self.measures:
                self.values.measure(slot)
            if self.on_show:
                call_python(self.on_show)
        slots.newest[0] = slot  # only now, since the encoder may have had to pause
        return slot
