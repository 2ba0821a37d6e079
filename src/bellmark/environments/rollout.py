"""The one loop in which anything acts. The classes of its arguments decide what it compiles to."""

from typing import Protocol

import numpy as np

from bellmark._jit import inline, lean_kernel, struct
from bellmark.base.random import Random
from bellmark.environments.protocol import NONE, Environment, Step
from bellmark.environments.wrappers import cut_if

_CLOCK = struct(
    steps=np.int64,
    episodes=np.int64,
    endings=np.int64,  # episodes that terminated, as opposed to being cut short
    state=np.int64,  # NONE between episodes
    promised=np.int64,  # a pair that has been chosen and not yet taken, or NONE
    age=np.int64,  # steps in this episode
    earned=np.float64,  # reward in this episode
    banked=np.float64,  # reward in earlier episodes
    noted=np.int64,  # entries in the actor's journal
)


def new_clocks(copies: int = 1) -> np.ndarray:
    """Where play stands in each copy of an environment, before the first step."""
    clocks = np.zeros(copies, _CLOCK)
    clocks["state"] = clocks["promised"] = NONE
    return clocks


class Actor(Protocol):
    """A `record` that takes the steps: a learner, or a policy with something that keeps score."""

    def act(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        """The pair to take, after `stage` steps of the episode."""

    def gives_up(self, state: int, age: int) -> bool:
        """Whether to cut the episode short after its `age`-th step, which is from `state`."""

    def observe(self, environment: Environment, step: Step, age: int) -> bool:
        """See a step. Give False if Python must make room before the next."""


@inline
def play(
    environment: Environment,
    actor: Actor,
    clocks: np.ndarray,
    copy: int,
    rng: Random,
    steps: int,
    episodes: int,
) -> bool:
    """Act in one copy until either total is reached. False if the actor has run out of room.

    The first of `clocks` is the copy's. It is kept up to date, so play can go on after a `Pause` as
    if there had been none.
    """
    clock = clocks[0]
    state, roomy = clock.state, True
    while clock.steps < steps and clock.episodes < episodes and roomy:
        if state == NONE:
            state = environment.reset(copy, rng)
            clock.state, clock.age = state, 0
        pair, age = clock.promised, clock.age + 1
        if pair == NONE:
            pair = clock.promised = actor.act(environment, state, age - 1, rng)
        step = cut_if(actor.gives_up(state, age), environment.step(state, pair, age, rng))
        clock.promised, clock.age = NONE, age
        roomy = actor.observe(environment, step, age)
        clock.steps += 1
        clock.earned += step.reward
        state = step.next_state
        if step.terminated or step.truncated:
            clock.episodes += 1
            clock.endings += step.terminated
            clock.banked += clock.earned
            state, clock.earned, clock.promised = NONE, 0.0, NONE
        clock.state = state
    return roomy


rollout = lean_kernel(play)
"""`play`, for Python to call."""
