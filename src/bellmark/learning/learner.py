"""What `learn` needs of any learner, be it a table, features or a network."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from bellmark.environments.adapt import Problem
from bellmark.environments.protocol import UNLIMITED
from bellmark.learning.estimates import Estimates
from bellmark.learning.explain import Trace
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.model.simulator import Simulator


@dataclass(frozen=True)
class Job:
    """What was asked of `learn`. One of `steps` and `episodes` may be `UNLIMITED`."""

    seed: int
    steps: int
    episodes: int
    policy: Policy | None = None
    """The policy to follow, in place of the learner's own choices."""
    explain: int = 0
    """How many updates to show."""

    @property
    def expected_steps(self) -> int:
        """Roughly, for deciding whether to compile."""
        return self.steps if self.steps < UNLIMITED else 100 * self.episodes


class Totals(NamedTuple):
    """How far a session has come. Rewards are in the user's terms, and are not discounted."""

    steps: int
    episodes: int
    reward: float
    finished_reward: float
    """The part of `reward` that was earned in episodes that are over."""


class Session(ABC):
    """One run in progress. Its results must not depend on how its work is sliced."""

    first_slice = 1
    """How many steps are sure to take only a moment."""

    @abstractmethod
    def advance(self, steps: int, episodes: int) -> Totals:
        """Go on until the total of steps or of episodes reaches these."""

    @abstractmethod
    def estimates(self) -> Estimates:
        """What has been learned so far. Further learning does not change it."""

    @abstractmethod
    def snapshot(self) -> dict[str, Any]:
        """All that `restore` needs, as arrays, labels and numbers. Arrays are not copied."""

    @abstractmethod
    def restore(self, snapshot: dict[str, Any]) -> None:
        """Bring a new session to where an earlier one with the same settings stood."""

    def finish(self) -> Estimates:
        """The answer to return, once the budget is spent."""
        return self.estimates()

    def trace(self) -> Trace:
        """The first updates, if the job asked to see them."""
        return Trace()


@dataclass(frozen=True, kw_only=True, repr=False)
class Described:
    """Frozen settings whose `repr` shows only what differs from the defaults."""

    def __init_subclass__(cls) -> None:
        # A dataclass keeps a __repr__ that it finds in its own namespace.
        cls.__repr__ = Described.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        changed = (f"{f.name}={v!r}" for f, v in values if repr(v) != repr(f.default))
        return f"{type(self).__name__}({', '.join(changed)})"


@dataclass(frozen=True, kw_only=True)
class Learner(Described, ABC):
    """A learning method. Its fields are its settings, its flags and what is saved of it."""

    solves: ClassVar[bool] = False
    """Whether it counts outcomes, and finds its estimates by solving the counted model."""

    @abstractmethod
    def start(self, problem: Problem, job: Job) -> Session:
        """Begin a run, or raise `ModelError` if this learner cannot serve the problem."""

    def default_steps(self, problem: MDP | Simulator) -> int:
        """The budget where the user gives none."""
        return 5_000_000 if isinstance(problem, MDP) else 200_000
