"""What the judge asks of a model that was fitted to some steps."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from bellmark.offline.logged.steps import LoggedSteps

KEEP = -1
EVIDENCE = 0.5
"""The standard errors by which an action must beat the practice, once it has been shrunk."""
SURPRISES = 2.0
"""The log may just have missed this many steps as surprising as the most surprising in it."""

TargetPolicy = Sequence[sparse.csr_array]
"""A policy to judge: each action's probability in each state, for each stage or for all.

What a state's probabilities leave over is the chance that the practice is kept there. One
more column, if there is one, has the chance of an action that is unknown or not on offer.
"""


class Changes(NamedTuple):
    """For each stage and state, the action to change to, or `KEEP`, and the case for it."""

    action: np.ndarray
    advantage: np.ndarray
    """What one use of it is believed to gain over the practice."""
    evidence: np.ndarray
    """That advantage in standard errors."""

    def at(self, states: np.ndarray) -> "Changes":
        return Changes(*(each[:, states] for each in self))

    def target(self, actions: int) -> TargetPolicy:
        return [one_action_each(stage, actions) for stage in self.action]

    def flattened(self) -> "Changes":
        return Changes(*(each.ravel() for each in self))


def one_action_each(action: np.ndarray, actions: int) -> sparse.csr_array:
    changed = action != KEEP
    parts = np.ones(changed.sum()), action[changed], np.append(0, np.cumsum(changed))
    return sparse.csr_array(parts, shape=(len(action), actions))


def practice_of(steps: LoggedSteps) -> TargetPolicy:
    """The target that changes nothing."""
    return [sparse.csr_array((steps.states, steps.actions))]


class Predictions(NamedTuple):
    """What a model says of each of some rows, at one stage, if a target is followed."""

    occupancy: np.ndarray
    """The target's discounted visits to the row's state, for each logged visit."""
    value: np.ndarray
    action_value: np.ndarray
    next_value: np.ndarray
    """That of the row's next state; NaN where that is not known."""
    expected_next_value: np.ndarray
    """Given the state and action, and that the episode goes on."""


@dataclass(frozen=True)
class Valuation:
    """What a model says of following a target."""

    values: np.ndarray
    """Each state's, at the first stage."""
    predict: Callable[[LoggedSteps], Iterable[Predictions]]
    """For each stage."""
    unsupported: np.ndarray
    """The discounted visits to each stage and state where the target does what was not tried."""
    leaves_the_data: bool
    """Whether those are too many for its value to be told."""
    doubt: float
    """How far the value could be off because of steps that the log says nothing of."""
    endless: Sequence[int] = ()
    """At discount 1, states that the target reaches, and from which only it never ends."""
    overrun: Callable[[], Sequence[int]] = tuple
    """Finds states at the edge of the log, past which the target would go."""


class Model(Protocol):
    steps: LoggedSteps

    def propensity(self, rows: LoggedSteps) -> np.ndarray:
        """The chance that the practice takes each row's action."""

    def leverage(self, rows: LoggedSteps) -> np.ndarray:
        """How much each of the model's own rows shaped the prediction for it, from 0 to 1."""

    def tried(self, state: int) -> np.ndarray:
        """Whether each action has been taken in `state`, or in those like it."""

    def follow(self, target: TargetPolicy) -> Valuation: ...

    def improve(self) -> Changes:
        """The changes that the steps support."""

    def is_convinced(self, firmly: bool = False) -> bool:
        """Whether chance is a poor explanation of the gains, or `firmly` that it is none."""

    def overlap(self) -> np.ndarray:
        """The states in which more than one action has been tried enough to compare them."""
