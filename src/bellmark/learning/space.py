"""How a problem looks to the learning loop: a world, and values over its states and pairs."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.learning.agent import Agent, Values
from bellmark.learning.credit import Traces
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Update
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Rule, World
from bellmark.learning.restarts import restart_after
from bellmark.model.log import Log
from bellmark.model.policy import Policy, TablePolicy


class Space(ABC):
    """Makes the parts of an agent that depend on how values are stored."""

    def __init__(self, problem: Problem, job: Job, per_state: bool) -> None:
        self.problem, self.job, self.objective = problem, job, problem.objective
        self.per_state = per_state
        self.restart_after = restart_after(problem)
        """The step at which learning cuts an episode, if that is before the time limit."""
        self.memory = 1024
        """How many things a rule may remember. It doubles when the rule runs out of room."""
        self.callbacks: list[Any] = []
        """Python functions that the loop calls, held here to keep them alive."""

    @cached_property
    def followed(self) -> Policy | None:
        """The given policy, or the behaviour in a log."""
        if not isinstance(self.problem, Log):
            return self.job.policy
        choices = self.problem.choices
        counts = np.bincount(self.problem.pair, minlength=choices.pair_count)
        return TablePolicy(choices, counts / choices.reduce(np.add, counts)[choices.pair_state])

    @abstractmethod
    def world(self) -> World: ...

    @abstractmethod
    def values(self) -> Values:
        """New values, as they stand before any learning."""

    @abstractmethod
    def traces(self, fade: float) -> Traces: ...

    @abstractmethod
    def default_step_size(self) -> Any: ...

    @abstractmethod
    def follower(self) -> Any | None:
        """The explorer to use where a log or a given policy picks the actions, else None."""

    @abstractmethod
    def estimates(self, agent: Agent) -> Estimates: ...

    @abstractmethod
    def labels(self, state: int, pair: int) -> tuple[Any, Any, int | None]:
        """The state, action and stage that the loop's numbers stood for in the last step."""

    def guarded(self, rule: Rule) -> Rule:
        """`rule`, with anything more that the default step size needs."""
        return rule

    def explained(self, update: Update, state: int, pair: int, moved: float) -> Update:
        """An update of the last step, with anything more to say. Its value changed by `moved`."""
        return update

    def make_room(self) -> bool:
        """Grow if the world is not ready. If this gives True, the parts must be made again."""
        return False

    @abstractmethod
    def snapshot(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, snapshot: dict[str, Any]) -> None: ...
