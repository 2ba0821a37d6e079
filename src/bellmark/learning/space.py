"""How a problem looks to a learner: an environment, and values over its states and pairs."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from bellmark.environments.adapt import adapt
from bellmark.environments.policies import Chooser, chooser_for
from bellmark.environments.protocol import Environment
from bellmark.environments.wrappers import limited
from bellmark.learning.agent import Agent, Values
from bellmark.learning.credit import Traces
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Update
from bellmark.learning.exploration.following import LoggedExplorer, PolicyExplorer
from bellmark.learning.learner import Job, Problem
from bellmark.learning.loop import Unwatched
from bellmark.learning.restarts import restart_after
from bellmark.model.policies.policy import Policy


class Space(ABC):
    """Makes the parts of an agent that depend on how values are stored."""

    numbers_per_state = 1
    """How many of the values' places each of the adapter's states has; 0 for a simulator's one."""

    def __init__(self, problem: Problem, job: Job, per_state: bool, **reading: bool) -> None:
        self.problem, self.job, self.objective = problem, job, problem.objective
        self.per_state = per_state
        self.adapter = adapt(problem, job.seed, steps=job.expected_steps, **reading)
        self.memory = 1024
        """How many things a rule may remember. It doubles when the rule runs out of room."""

    @cached_property
    def followed(self) -> Policy | None:
        """The given policy, or the behaviour in a log."""
        return self.adapter.behaviour() or self.job.policy

    @cached_property
    def _chooser(self) -> Chooser:
        return chooser_for(self.job.policy, self.adapter)

    def limited(self) -> Environment:
        return limited(self.adapter, restart_after(self.adapter))

    def follower(self) -> Any | None:
        """The explorer to use where a log or a given policy picks the actions, else None."""
        if self.adapter.dictates:
            return LoggedExplorer()
        if self.job.policy is None:
            return None
        return PolicyExplorer(self.adapter.environment(), self._chooser, self.numbers_per_state)

    @abstractmethod
    def environment(self) -> Any:
        """One whose states and pairs are those of `values`. It need only reset and step."""

    @abstractmethod
    def values(self) -> Values:
        """New values, as they stand before any learning."""

    @abstractmethod
    def traces(self, fade: float) -> Traces: ...

    @abstractmethod
    def default_step_size(self) -> Any: ...

    @abstractmethod
    def estimates(self, agent: Agent, optimal: bool = False) -> Estimates:
        """`optimal` says that they are meant to be the best policy's, by whatever means."""

    @abstractmethod
    def labels(self, state: int, pair: int) -> tuple[Any, Any, int | None]:
        """The state, action and stage that the loop's numbers stood for in the last step."""

    def watch(self) -> Any:
        """A `record` that is shown each step, for `estimates` to use."""
        return Unwatched()

    def is_outgrown(self, steps: int) -> bool:
        """Asked whenever the steps have doubled. If so, learning starts over on new parts."""
        return False

    def explained(self, update: Update, state: int, pair: int, moved: float) -> Update:
        """An update of the last step, with anything more to say. Its value changed by `moved`."""
        return update

    def make_room(self) -> None:
        """After a `Pause`. The parts must then be made again."""
        self.adapter.make_room()

    def snapshot(self) -> dict[str, Any]:
        return {"adapter": self.adapter.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """False if the episode that was under way is lost."""
        return self.adapter.restore(snapshot["adapter"])
