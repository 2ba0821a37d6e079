"""A run in progress on the compiled loop."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np

from bellmark.base.random import seeded
from bellmark.learning.agent import ENTRY, Agent
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Trace, Update
from bellmark.learning.learner import UNLIMITED, Problem, Session, Totals
from bellmark.learning.loop import CLOCK, NONE, advance
from bellmark.learning.space import Space
from bellmark.model.log import Log
from bellmark.model.mdp import MDP


class LoopSession(Session):
    """`learner` is a `LoopLearner`. Everything that changes is in the arrays of two records."""

    def __init__(self, learner: Any, space: Space) -> None:
        self.learner, self.space, self.updates = learner, space, list[Update]()
        self.time_limit = min(time_limit(space.problem), space.restart_after)
        self._make_parts()
        self.clock["state"] = self.clock["promised"] = NONE

    def _make_parts(self) -> None:
        learner, space = self.learner, self.space
        self.world, self.rule = space.world(), space.guarded(learner.rule(space))
        self.agent = Agent(
            space.values(),
            learner.explorer(space),
            learner.step_size(space),
            seeded(space.job.seed),
            np.zeros(1, CLOCK),
            np.zeros(space.job.explain, ENTRY),
        )
        self.clock = self.agent.clock[0]

    def advance(self, steps: int, episodes: int) -> Totals:
        while (totals := self._totals()).steps < steps and totals.episodes < episodes:
            # While explaining, go step by step: the loop's numbers may soon mean other states.
            explaining = len(self.updates) < len(self.agent.journal)
            until = totals.steps + 1 if explaining else steps
            roomy = advance(self.world, self.agent, self.rule, self.time_limit, until, episodes)
            if explaining:
                entries = self.agent.journal[len(self.updates) : self.clock["noted"]]
                self.updates += (self._update(until, entry) for entry in entries)
            if not roomy:
                self.space.memory *= 2
            if self.space.make_room() or not roomy:
                self._load(self._arrays())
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
        self.space.restore(snapshot["space"])
        self.space.memory = snapshot["memory"]
        self.updates = [Update(*fields) for fields in snapshot["updates"]]
        self._load(snapshot["arrays"])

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
        yield from _changing_arrays(f"{name}.{field}", getattr(part, field))


def time_limit(problem: Problem) -> int:
    """The step at which an episode is cut. There always is one, so that no run gets stuck."""
    if isinstance(problem, Log):
        return UNLIMITED
    objective = problem.objective
    if problem.max_steps or objective.horizon:
        return problem.max_steps or UNLIMITED
    states = len(problem.states) if isinstance(problem, MDP) else 0
    foresight = 0 if objective.discount == 1 else round(20 / (1 - objective.discount))
    return min(max(100_000, 100 * states, foresight), UNLIMITED)
