"""A run in progress on the compiled loop."""

import itertools
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any, cast

import numpy as np

from bellmark._jit import specialised
from bellmark.base.random import seeded
from bellmark.environments.protocol import NONE, Pause
from bellmark.environments.rollout import new_clocks, rollout
from bellmark.learning.agent import ENTRY, Agent
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Trace, Update
from bellmark.learning.learner import Session, Totals
from bellmark.learning.loop import Learning
from bellmark.learning.space import Space

_FIRST_REVIEW, _LAST_FRESH_START = 2**10, 2**14
_KEPT = ("agent.clock", "agent.rng", "agent.journal", "agent.penalties", "agent.values.slots")
"""What goes on when learning starts over."""


class LoopSession(Session):
    """`learner` is a `LoopLearner`. Everything that changes is in the arrays of its actor."""

    def __init__(self, learner: Any, space: Space) -> None:
        self.learner, self.space, self.updates = learner, space, list[Update]()
        self.first_slice = 256 if space.adapter.compiled else 1
        self._make_parts()

    def _make_parts(self) -> None:
        learner, space = self.learner, self.space
        self.environment, self.rule = space.environment(), learner.rule(space)
        self.agent = Agent(
            space.values(),
            learner.explorer(space),
            learner.step_size(space),
            seeded(space.job.seed),
            new_clocks(),
            np.zeros(space.job.explain, ENTRY),
            learner.penalties(space),
        )
        self.actor = Learning(
            self.agent, self.rule, learner.watch(space), learner.earliest_restart(space)
        )
        self.clock, self._rollout = self.agent.clock[0], cast(Any, None)

    def advance(self, steps: int, episodes: int) -> Totals:
        while (done := self.clock.item())[0] < steps and done[1] < episodes:
            review = max(_FIRST_REVIEW, 1 << done[0].bit_length())
            if 2 * done[0] == review > _FIRST_REVIEW and self._was_misled(done[0]):
                self._load({n: array for n, array in self._arrays().items() if n.startswith(_KEPT)})
            # While explaining, go step by step: the loop's numbers may soon mean other states.
            explaining = len(self.updates) < self.space.job.explain
            self._roll_out(done[0] + 1 if explaining else min(steps, review), episodes, explaining)
        self.space.adapter.check()
        steps, episodes, *_, earned, banked, _ = done
        sign = self.space.objective.sign
        return Totals(steps, episodes, sign * (banked + earned), sign * banked)

    def _roll_out(self, steps: int, episodes: int, explaining: bool) -> None:
        agent = self.agent
        arguments = self.environment, self.actor, agent.clock, 0, agent.rng, steps, episodes
        self._rollout = self._rollout or specialised(rollout, *arguments)
        try:
            roomy = self._rollout(*arguments)
        except Pause:
            roomy = None
        if explaining:
            entries = agent.journal[len(self.updates) : self.clock["noted"]]
            self.updates += (self._update(steps, entry) for entry in entries)
        if roomy is None:
            self.space.make_room()
        elif not roomy:
            self.space.memory *= 2
        if not roomy:
            self._load(self._arrays())

    def _was_misled(self, steps: int) -> bool:
        """Whether what was learned rests on a guess that the steps since have shown to be wrong."""
        sizes = getattr(self.agent.penalties, "sizes", None)
        if sizes is not None and sizes["misled"][0] and steps <= _LAST_FRESH_START:
            sizes["misled"] = False
            return True
        return self.space.is_outgrown(steps)

    def _update(self, step: int, entry: np.void) -> Update:
        place, pair, old, alpha, eligibility, reward, discount, future, predicted, part, moved = (
            entry.item()
        )
        state, action, stage = self.space.labels(place, pair)
        sign = self.space.objective.sign
        old, reward, future, predicted = (sign * each for each in (old, reward, future, predicted))
        new = old + alpha * eligibility * (reward + discount * future - predicted)
        name, action = ("V", None) if self.space.per_state else (f"Q{part or ''}", action)
        numbers = old, alpha, eligibility, reward, discount, future, predicted, new
        update = Update(step, name, state, action, stage, *numbers)
        if explained := getattr(self.agent.explorer, "_explained", None):
            update = explained(update, pair)
        return self.space.explained(update, place, pair, sign * moved)

    def estimates(self) -> Estimates:
        return self.learner.estimates(self.space, self.agent, self.rule)

    def trace(self) -> Trace:
        return Trace(self.updates)

    def snapshot(self) -> dict[str, Any]:
        return {
            "arrays": self._arrays(),
            "space": self.space.snapshot(),
            "memory": self.space.memory,
            "updates": [astuple(update) for update in self.updates],
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        whole = self.space.restore(snapshot["space"])
        self.space.memory = snapshot["memory"]
        self.updates = [Update(*fields) for fields in snapshot["updates"]]
        self._load(snapshot["arrays"])
        for name in snapshot["arrays"].keys() - self._arrays().keys():
            raise KeyError(name)  # something learned would be lost
        if not whole:
            self.clock["banked"] += self.clock["earned"]
            self.clock["state"], self.clock["promised"], self.clock["earned"] = NONE, NONE, 0.0

    def _arrays(self) -> dict[str, np.ndarray]:
        parts = (_changing_arrays(n, getattr(self.actor, n)) for n in ("watch", "rule", "agent"))
        named = itertools.chain(*parts)
        return dict({id(array): (name, array) for name, array in named}.values())  # each once

    def _load(self, arrays: dict[str, np.ndarray]) -> None:
        """Make the parts afresh, at their present size, and put `arrays` at the front of them."""
        self._make_parts()
        for name, array in self._arrays().items():
            if name in arrays:
                kept = tuple(map(slice, map(min, array.shape, arrays[name].shape)))
                array[kept] = arrays[name][kept]


def _changing_arrays(name: str, part: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(part, np.ndarray) and part.flags.writeable:
        yield name, part
    for field in getattr(part, "_fields", ()):
        if field not in ("environment", "chooser"):  # the adapter makes these again
            yield from _changing_arrays(f"{name}.{field}", getattr(part, field))
