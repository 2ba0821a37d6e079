"""The one learning loop. The classes of its arguments decide what it compiles to."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from bellmark._jit import lean_kernel, struct
from bellmark.base.random import Random

NONE = -1
"""In place of a state or a pair."""

CLOCK = struct(
    steps=np.int64,
    episodes=np.int64,
    endings=np.int64,  # episodes that terminated, as opposed to being cut short
    state=np.int64,  # NONE between episodes
    promised=np.int64,  # a next pair that the last update relied on, or NONE
    age=np.int64,  # steps in this episode
    earned=np.float64,  # reward in this episode
    banked=np.float64,  # reward in earlier episodes
    noted=np.int64,  # entries in the journal
)


class Step(NamedTuple):
    """What happened. Rewards are to be maximised: a world negates costs."""

    state: int
    pair: int
    reward: float
    next_state: int
    discount: float
    """0 where the episode terminated, so that targets need no branch."""
    terminated: bool
    truncated: bool
    next_pair: int
    """The next action where the world dictates it, as a log does; otherwise NONE."""


class World(Protocol):
    """A `record` that turns actions into steps."""

    def ready(self) -> bool:
        """False if the session must make room before the next step."""

    def begin(self, rng: Random) -> int:
        """Start an episode and give its first state, which has at least one action."""

    def step(self, state: int, pair: int, out_of_time: bool, rng: Random) -> Step:
        """Take `pair`, or whatever the world dictates. Truncate if `out_of_time`."""


class Rule(Protocol):
    """A `record` that learns from steps, through the methods of an `Agent`."""

    def learn(self, agent: Any, step: Step) -> bool:
        """Update the values. Give False if the session must make room before the next step."""


@lean_kernel
def advance(
    world: World, agent: Any, rule: Rule, time_limit: int, steps: int, episodes: int
) -> bool:
    """Act and learn until either total is reached. False if the rule has run out of room."""
    clock = agent.clock[0]
    state, age, earned, roomy = clock.state, clock.age, clock.earned, True
    while clock.steps < steps and clock.episodes < episodes and roomy and world.ready():
        if state == NONE:
            state, age = world.begin(agent.rng), 0
        age += 1
        pair = agent.act(state)
        out_of_time = age >= time_limit or agent.explorer.gives_up(agent, state, age)
        step = world.step(state, pair, out_of_time, agent.rng)
        agent.explorer.observe(agent, step, age)
        roomy = rule.learn(agent, step)
        clock.steps += 1
        state, earned = step.next_state, earned + step.reward
        if step.terminated or step.truncated:
            clock.episodes += 1
            clock.endings += step.terminated
            clock.banked += earned
            state, earned, clock.promised = NONE, 0.0, NONE
    clock.state, clock.age, clock.earned = state, age, earned
    return roomy
