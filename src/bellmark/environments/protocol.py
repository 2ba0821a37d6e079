"""What kernels ask of every environment, and what Python asks of the adapter that made it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bellmark.base.random import Random
from bellmark.model.actions import Actions
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import Policy
from bellmark.states.space import StateSpace

NONE = -1
"""In place of a state or a pair."""
UNLIMITED = 2**62


class Pause(Exception):
    """Leaves a kernel so that Python can make room. The reset or step is then asked for again."""


class Step(NamedTuple):
    """What happened. Rewards are to be maximised: an environment negates costs."""

    state: int
    pair: int
    reward: float
    next_state: int
    discount: float
    """0 where the episode terminated, so that targets need no branch."""
    terminated: bool
    truncated: bool
    next_pair: int
    """The next action where the environment dictates it, as a log does; otherwise NONE."""
    duration: float
    """The time that the step took, which `discount` allows for; 1 if steps are not timed."""


class Environment(Protocol):
    """A `record` that turns actions into steps.

    A state is a number. A model or log numbers all its states. A simulator holds one state for
    each of its copies, which goes by the number of the copy and is moved on in place.
    """

    def reset(self, copy: int, rng: Random) -> int:
        """Start an episode and give its first state, which has at least one action."""

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        """Take `pair`, or whatever the environment dictates, as the episode's `age`-th step."""

    def observe(self, state: int, row: np.ndarray) -> None:
        """Fill `row` with the numbers that describe `state`."""

    def pairs(self, state: int) -> tuple[int, int]:
        """The available actions: the first pair of `state`, and one past its last."""

    def action(self, state: int, pair: int) -> int:
        """The position of a pair's action among the adapter's `actions`."""

    def won(self, state: int) -> bool:
        """Whether an episode that has just terminated in `state` was a win."""


class Adapter(ABC):
    """Makes an `Environment` of a problem, and knows the labels behind its numbers."""

    dictates: ClassVar[bool] = False
    """Whether the environment picks the actions itself."""
    compiled: ClassVar[bool] = True
    """Whether steps need no Python."""
    choices: Choices | None = None
    """All the states and their actions, where they are listed."""
    can_end: bool | None = None
    """Whether any episode terminates, where that is known beforehand."""
    masked = False
    """Whether the available actions may differ between visits to one state."""

    actions: Sequence[Any]
    """Those met so far. There is `action_room` for so many before the next `Pause`."""
    action_room: int
    rows: np.ndarray
    """What `observe` gives for each state."""

    def __init__(self, problem: Any) -> None:
        self.problem, self.objective = problem, problem.objective
        self.skipped = np.zeros(1, np.int64)
        """How many episodes were passed over, since they began in a terminal state."""
        self.measured = np.zeros(len(self.objective.measures))
        """The measures of the latest step."""
        self.callbacks: list[Callable[[], None]] = []
        """Python functions that kernels call by address, held here to keep them alive."""

    @abstractmethod
    def environment(self) -> Any:
        """The bare `Environment`. It is good until `make_room` or `observe_through`."""

    @property
    @abstractmethod
    def final_values(self) -> tuple[np.ndarray, int]:
        """What each state is worth at the horizon; and a callback that fills that in, or 0."""

    @abstractmethod
    def observe_through(self, encode: Callable[[Sequence[Any]], np.ndarray], width: int) -> None:
        """Describe states by `width` numbers, which `encode` gives with a row for each."""

    @abstractmethod
    def label(self, state: int) -> Any:
        """`state` as the user knows it."""

    @abstractmethod
    def sample(self, count: int) -> Sequence[Any]:
        """Some states that have actions: all if they are listed, and otherwise `count`."""

    @abstractmethod
    def space(self) -> StateSpace:
        """How the states are laid out. A simulator's ranges are those that it states."""

    @property
    def available(self) -> Actions | Choices:
        """What says which actions a state has."""
        return self.choices or self.problem.available

    def behaviour(self) -> Policy | None:
        """The policy that an environment follows if it `dictates`."""
        return None

    @property
    def time_limit(self) -> int:
        """The step at which an episode is cut. There always is one, so that no run gets stuck."""
        if self.problem.max_steps or self.objective.horizon:
            return self.problem.max_steps or UNLIMITED
        states, discount = len(self.choices.states) if self.choices else 0, self.objective.discount
        foresight = 0 if discount == 1 else round(20 / (1 - discount))
        return min(max(100_000, 100 * states, foresight), UNLIMITED)

    def make_room(self) -> None:  # noqa: B027
        """After a `Pause`: grow if need be, and give the outcome that it held up once more."""

    def reserve_actions(self, room: int) -> None:  # noqa: B027
        """Have room for so many, if more may turn up."""

    def check(self) -> None:  # noqa: B027
        """Between slices of work: make sure that compiled code still agrees with its source."""

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Go back to where `snapshot` was taken. False if the episodes under way are lost."""
        return True
