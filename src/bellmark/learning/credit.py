"""How far back each step's error is carried: one step, n steps, or by traces.

Each rule takes an `Outlook`, which is all that tells Q-learning from Sarsa.
"""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark._jit import record, struct
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Agent, Target

FAINTEST_TRACE = 1e-6
"""A trace below this is dropped, so that a step costs time only for the live ones."""

PAST_STEP = struct(state=np.int64, pair=np.int64, reward=np.float64, discount=np.float64)
_TRACE = struct(state=np.int64, pair=np.int64, eligibility=np.float64)


class Outlook(Protocol):
    """A `record` that says what the future is worth, under the policy being learned."""

    def next_value(self, agent: Agent, step: Step) -> float: ...

    def follows(self, agent: Agent, step: Step) -> bool:
        """Whether that policy could have taken the step, so that earlier ones may share in it."""


class Traces(Protocol):
    """A `record` of the eligibility traces that suit some `Values`."""

    def clear(self) -> None: ...

    def update(self, agent: Agent, step: Step, target: Target) -> None:
        """Mark the step, move every marked value by its error, and let the marks fade."""


@record
class OneStep(NamedTuple):
    outlook: Outlook

    def learn(self, agent: Agent, step: Step) -> bool:
        target = Target(step.reward, step.discount, self.outlook.next_value(agent, step))
        agent.update(step.state, step.pair, target)
        return True


@record
class NStep(NamedTuple):
    """Each value waits for `len(waiting)` rewards, or for the episode to end or go off policy."""

    outlook: Outlook
    waiting: np.ndarray
    held: np.ndarray

    def learn(self, agent: Agent, step: Step) -> bool:
        if agent.penalties.is_forbidden(agent.values, step) or not self.outlook.follows(
            agent, step
        ):
            self.release(agent, agent.values.best(step.state), 0)
        newest = self.waiting[self.held[0]]
        newest.state, newest.pair = step.state, step.pair
        newest.reward, newest.discount = step.reward, step.discount
        self.held[0] += 1
        keep = 0 if step.terminated or step.truncated else len(self.waiting) - 1
        self.release(agent, self.outlook.next_value(agent, step), keep)
        return True

    def release(self, agent: Agent, next_value: float, keep: int) -> None:
        """Update the oldest values until no more than `keep` are waiting."""
        while self.held[0] > keep:
            state, pair = self.waiting[0].state, self.waiting[0].pair
            reward, discount = 0.0, 1.0
            for age in range(self.held[0]):
                reward += discount * self.waiting[age].reward
                discount *= self.waiting[age].discount
                self.waiting[max(age - 1, 0)] = self.waiting[age]
            self.held[0] -= 1
            agent.update(state, pair, Target(reward, discount, next_value))


def n_step(outlook: Outlook, n: int) -> NStep:
    return NStep(outlook, np.zeros(n, PAST_STEP), np.zeros(1, np.int64))


@record
class Traced(NamedTuple):
    """The λ forms. Traces are cut where the step is off policy (Watkins, 1989)."""

    outlook: Outlook
    traces: Traces

    def learn(self, agent: Agent, step: Step) -> bool:
        if agent.penalties.is_forbidden(agent.values, step) or not self.outlook.follows(
            agent, step
        ):
            self.traces.clear()
        target = Target(step.reward, step.discount, self.outlook.next_value(agent, step))
        self.traces.update(agent, step, target)
        if step.terminated or step.truncated:
            self.traces.clear()
        return True


@record
class TableTraces(NamedTuple):
    """Replacing traces, as a list of the live ones from oldest to newest."""

    fade: float
    live: np.ndarray
    held: np.ndarray

    def clear(self) -> None:
        self.held[0] = 0

    def update(self, agent: Agent, step: Step, target: Target) -> None:
        values, fade = agent.values, self.fade * step.discount
        predicted, key = values.value(step.state, step.pair), values.key(step.state, step.pair)
        agent.update(step.state, step.pair, target)
        kept = 0
        for position in range(self.held[0]):
            trace = self.live[position]
            state, pair, eligibility = trace.state, trace.pair, trace.eligibility
            if values.key(state, pair) != key:
                agent.move(values, state, pair, target, predicted, eligibility)
                kept = self.keep(kept, state, pair, eligibility * fade)
        self.held[0] = self.keep(kept, step.state, step.pair, fade)

    def keep(self, kept: int, state: int, pair: int, eligibility: float) -> int:
        if eligibility < FAINTEST_TRACE:
            return kept
        trace = self.live[kept]
        trace.state, trace.pair, trace.eligibility = state, pair, eligibility
        return kept + 1


def table_traces(fade: float, discount: float, size: int) -> TableTraces:
    """Traces for a table of `size` cells, each of which has at most one."""
    if fade * discount < 1:
        size = min(size, 2 + int(np.log(FAINTEST_TRACE) / np.log(max(fade * discount, 1e-9))))
    return TableTraces(fade, np.zeros(size, _TRACE), np.zeros(1, np.int64))
