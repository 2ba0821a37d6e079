"""A run in progress on the compiled loop."""

import contextlib
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np

from bellmark.base.random import seeded
from bellmark.environments.protocol import NONE, Pause
from bellmark.environments.rollout import new_clocks, rollout
from bellmark.learning.agent import ENTRY, Agent
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Trace, Update
from bellmark.learning.learner import Session, Totals
from bellmark.learning.loop import Learning
from bellmark.learning.space import Space


class LoopSession(Session):
    """`learner` is a `LoopLearner`. Everything that changes is in the arrays of two records."""

    def __init__(self, learner: Any, space: Space) -> None:
        self.learner, self.space, self.updates = learner, space, list[Update]()
        self._make_parts()

    def _make_parts(self) -> None:
        learner, space = self.learner, self.space
        self.environment, self.rule = space.environment(), space.guarded(learner.rule(space))
        self.agent = Agent(
            space.values(),
            learner.explorer(space),
            learner.step_size(space),
            seeded(space.job.seed),
            new_clocks(),
            np.zeros(space.job.explain, ENTRY),
        )
        self.actor = Learning(self.agent, self.rule, learner.patience(space))
        self.clock = self.agent.clock[0]

    def advance(self, steps: int, episodes: int) -> Totals:
        while (totals := self._totals()).steps < steps and totals.episodes < episodes:
            # While explaining, go step by step: the loop's numbers may soon mean other states.
            explaining = len(self.updates) < len(self.agent.journal)
            until = totals.steps + 1 if explaining else steps
            agent, roomy = self.agent, None
            with contextlib.suppress(Pause):
                roomy = rollout(
                    self.environment, self.actor, agent.clock, agent.rng, until, episodes
                )
            if explaining:
                entries = agent.journal[len(self.updates) : self.clock["noted"]]
                self.updates += (self._update(until, entry) for entry in entries)
            if roomy is None:
                self.space.make_room()
            elif not roomy:
                self.space.memory *= 2
            if not roomy:
                self._load(self._arrays())
        self.space.adapter.check()
        return totals

    def _totals(self) -> Totals:
        steps, episodes, *_, earned, banked, _ = self.clock.item()
        sign = self.space.objective.sign
        return Totals(steps, episodes, sign * (banked + earned), sign * banked)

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
        if not whole:
            self.clock["banked"] += self.clock["earned"]
            self.clock["state"], self.clock["promised"], self.clock["earned"] = NONE, NONE, 0.0

    def _arrays(self) -> dict[str, np.ndarray]:
        named = [*_changing_arrays("rule", self.rule), *_changing_arrays("agent", self.agent)]
        return dict({id(array): (name, array) for name, array in named}.values())  # each once

    def _load(self, arrays: dict[str, np.ndarray]) -> None:
        """Make the parts afresh, at their present size, and put `arrays` at the front of them."""
        self._make_parts()
        for name, array in self._arrays().items():
            kept = tuple(map(slice, np.minimum(array.shape, arrays[name].shape)))
            array[kept] = arrays[name][kept]


def _changing_arrays(name: str, part: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(part, np.ndarray) and part.flags.writeable:
        yield name, part
    for field in getattr(part, "_fields", ()):
        if field not in ("environment", "chooser"):  # the adapter makes these again
            yield from _changing_arrays(f"{name}.{field}", getattr(part, field))
