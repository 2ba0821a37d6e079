"""A policy at work, with something that keeps score."""

from typing import Any, NamedTuple, Protocol

from bellmark._jit import record
from bellmark.base.random import Random
from bellmark.environments.policies import Chooser
from bellmark.environments.protocol import Adapter, Environment, Pause, Step
from bellmark.environments.rollout import new_clocks, rollout
from bellmark.environments.wrappers import limited

SLICE = 2**16
"""The most steps between chances to show progress, or to stop."""


class Recorder(Protocol):
    """A `record` that takes note of steps."""

    def before(self, environment: Environment, state: int, pair: int, stage: int) -> None:
        """A simulator's state is moved on in place, so it can be looked at only now."""

    def gives_up(self, state: int) -> bool: ...

    def after(self, environment: Environment, step: Step, age: int) -> None: ...


@record
class Following(NamedTuple):
    chooser: Chooser
    recorder: Recorder
    dice: Random
    """The policy's own randomness, so that it does not disturb the environment's."""

    def act(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        pair = environment.pairs(state)[0] + self.chooser.choose(
            environment, state, stage, self.dice
        )
        self.recorder.before(environment, state, pair, stage)
        return pair

    def gives_up(self, state: int, age: int) -> bool:
        return self.recorder.gives_up(state)

    def observe(self, environment: Environment, step: Step, age: int) -> bool:
        self.recorder.after(environment, step, age)
        return True


class Trajectory:
    """The episodes of one policy, played a slice at a time."""

    def __init__(self, adapter: Adapter, chooser: Chooser, time_limit: int, rng: Random) -> None:
        self.adapter, self.chooser, self.time_limit, self.rng = adapter, chooser, time_limit, rng
        self.dice = Random(~rng.counter)
        self.environment, self.clocks = limited(adapter, time_limit), new_clocks()
        self.steps = self.episodes = 0

    def advance(self, recorder: Any, steps: int, episodes: int) -> None:
        """Play for a slice, or until the total of steps or of episodes reaches these."""
        actor, until = Following(self.chooser, recorder, self.dice), min(steps, self.steps + SLICE)
        while self.steps < until and self.episodes < episodes:
            try:
                rollout(self.environment, actor, self.clocks, 0, self.rng, until, episodes)
            except Pause:
                self.adapter.make_room()
                self.environment = limited(self.adapter, self.time_limit)
            self.steps, self.episodes = self.clocks.item(0)[:2]
        self.adapter.check()
