"""The Bellman operator: all that the iterative solvers know of a model, stored or not."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark.model.digest import UNIT
from bellmark.planning.linalg.rows import Product, Rows


class Residual(NamedTuple):
    """What one backup did to the values."""

    low: float
    high: float
    """The least and greatest change in a value."""
    largest: float
    """No value, old or new, is larger in size."""
    rounding: float
    """A bound on the error in each new value."""

    @classmethod
    def of(
        cls, low: float, high: float, largest: float, terms: int, cancelled: float
    ) -> "Residual":
        """`largest` is that of the new values. `terms` and `cancelled` are as in `Digest`."""
        largest += max(-low, high, 0.0)
        # A sum of n terms, whose probabilities were themselves rescaled by a sum of n terms.
        return cls(low, high, largest, UNIT * (2 * terms + 6) * (2 * largest + cancelled))

    @property
    def noise(self) -> float:
        """A span this small comes from rounding, and no backup will lessen it."""
        return 4 * UNIT * self.largest

    def span(self, ends: bool) -> float:
        """How much the changes differ. Where the episode `ends`, the sink's change of 0 counts."""
        return max(self.high, 0.0) - min(self.low, 0.0) if ends else self.high - self.low


class Reduction(NamedTuple):
    """A policy's chain. The sum of `b` along it is `lift(b, sum of restrict(b) along chain)`."""

    chain: Rows | Product
    live: np.ndarray
    """Which states of `chain` go on."""
    restrict: Callable[[np.ndarray], np.ndarray] = lambda b: b
    lift: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda b, x: x


class BellmanOperator(ABC):
    """Rewards are maximised. The last state is the sink, where endings lead, and is worth 0.

    A policy is an int32 array of *choices*, in the operator's own numbering. A state with no
    actions has the choice -1 and the value 0.
    """

    size: int
    """The number of states, with the sink."""
    discount: float
    ends: bool
    """Whether any outcome leads to a state with no actions."""
    cost: int
    """How many transitions a backup reads."""

    @abstractmethod
    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        """Fill `updated` with each state's best backup of `values`, and `choices` with its own."""

    @abstractmethod
    def chain(self, choices: np.ndarray) -> Rows | Product:
        """The transition matrix of a policy. Stored rows allow quicker ways to evaluate it."""

    def reduced(self, choices: np.ndarray) -> Reduction:
        """`chain`, or a smaller one that serves as well."""
        return Reduction(self.chain(choices), choices >= 0)


class Answer(NamedTuple):
    """Both the optimal values and those of the policy `pairs` are within `bound` of `values`."""

    values: np.ndarray
    pairs: np.ndarray
    bound: float
    work: str = ""
    """What was done, in words."""
    at_limit: bool = False
    """Whether only rounding keeps the bound from being smaller."""
    gains: np.ndarray | None = None
    """Under the average objective the bound is on these, and `values` is the bias."""
    rounds: tuple[Any, ...] = ()
    """The `Answer` of each round of policy iteration, if they were asked for."""

    def among(self, kept: np.ndarray) -> "Answer":
        """This answer for `table.only(kept)`, in the numbering of the whole table."""
        pairs = np.append(np.flatnonzero(kept), -1)[self.pairs]
        return self._replace(pairs=pairs, rounds=tuple(each.among(kept) for each in self.rounds))

    def after(self, work: str) -> "Answer":
        return self._replace(work=f"{work}; then {self.work}")


def span_bounds(
    values: np.ndarray, pairs: np.ndarray, low: float, high: float, discount: float, ends: bool
) -> Answer:
    """MacQueen's bounds, given that no advantage is above `high` and no chosen one below `low`.

    Raising all values by c lowers every advantage by (1 - discount) c. So at c = high / (1 -
    discount) no policy can beat them, and at c = low / (1 - discount) the chosen one earns them.
    The sink cannot be raised, which is the same as giving it an advantage of 0.
    """
    if ends:
        low, high = min(low, 0.0), max(high, 0.0)
    steps = 1 / (1 - discount)
    centred = np.where(pairs >= 0, values + steps * (low + high) / 2, 0.0)
    # A discount such as 0.99 is itself rounded, and the shift magnifies that too.
    rounding = UNIT * ((4 + steps) * steps * max(abs(low), abs(high)) + np.abs(centred).max())
    return Answer(centred, pairs, steps * (high - low) / 2 + 2 * rounding)
