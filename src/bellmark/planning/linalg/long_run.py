"""Where a Markov chain spends its time in the long run, and what it earns there."""

from functools import cached_property

import numpy as np

from bellmark.model.digest import UNIT
from bellmark.planning.graph import closed_classes
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.rows import Rows

_MIXING_STATES = 2000  # fewer are as quick to solve for directly
_MIXING_STEPS = 8


def mixing_sum(
    chain: Rows, reward: np.ndarray, discount: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The long-run mean reward, and the discounted sum of the excess over it.

    This just follows the chain, so it gives None unless that soon forgets where it began.
    """
    live = chain.lengths > 0
    if chain.size < _MIXING_STATES or not live[:-1].all() or chain.target.max() == chain.size - 1:
        return None
    term, total, mean, weight, weights = reward, np.zeros(chain.size), 0.0, 1.0, 0.0
    first = spread = np.ptp(reward[:-1])
    while spread > UNIT * first:
        for _ in range(_MIXING_STEPS):
            # Keeping each term centred lets it shrink past the rounding of the mean.
            middle = term[:-1].mean()
            term, mean = term - middle, mean + middle
            total += weight * term - weights * middle
            term, weight, weights = chain.expect(term), weight * discount, weights + weight
        spread, before = np.ptp(term[:-1]), spread
        if not spread < before / 2:
            return None
    return live * mean, live * total


def gain_and_bias(chain: Rows, reward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return mixing_sum(chain, reward, 1.0) or LongRun(chain).gain_and_bias(reward)


class LongRun:
    """Cuts each closed class at one anchor state, which leaves a chain that always ends.

    Periodic classes need no care, since nothing here waits for a distribution to settle.
    """

    def __init__(self, chain: Rows) -> None:
        self.chain, self.classes = chain, closed_classes(chain)
        self.recurrent = np.flatnonzero(self.classes >= 0)
        self.anchors = self._busiest_states()
        kept = np.arange(chain.size)
        kept[self.anchors] = -1
        self._cut = chain.take(kept)
        self._until_anchor = Equations(self._cut, 1.0)
        self._visits = Equations(self._cut, 1.0, transposed=True)

    def _busiest_states(self) -> np.ndarray:
        """One for each class. A rarely seen anchor would make the equations ill-conditioned."""
        start = (self.classes >= 0) * 1.0
        visits = Equations(self.chain, 1 - 1e-8, transposed=True).solve(start, 0.1)
        ranked = self.recurrent[np.argsort(-visits[self.recurrent], kind="stable")]
        return ranked[np.unique(self.classes[ranked], return_index=True)[1]]

    def _class_sums(self, per_state: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes[self.recurrent], per_state[self.recurrent])

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each state's share of the time in its class, from its visits per round trip."""
        leaving = self.chain.take(self.anchors)
        entries = np.bincount(leaving.target, leaving.probability, self.chain.size)
        visits = np.maximum(self._visits.solve(entries.astype(float)), 0.0)
        visits[self.anchors] = 1.0
        return np.where(self.classes >= 0, visits / self._class_sums(visits)[self.classes], 0.0)

    def shares(self, start: np.ndarray) -> np.ndarray:
        """The long-run share of time in each state."""
        arriving = self._visits.solve_closely(start)[self.anchors]
        return self._shares * np.maximum(arriving, 0.0)[self.classes]

    def mean(self, per_state: np.ndarray) -> np.ndarray:
        """The long-run mean of `per_state`, from each state."""
        means = self._class_sums(self._shares * per_state)
        entered = means[self.classes[self.chain.target][self.classes[self.chain.target] >= 0]]
        common = entered[0] if len(entered) else 0.0
        transient = np.full(self.chain.size, common)
        if (entered != common).any():
            paid = np.zeros(self.chain.size)
            paid[self.anchors] = means
            transient = self._until_anchor.solve_closely(paid)
        return np.where(self.classes >= 0, means[self.classes], transient)

    def gain_and_bias(self, reward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = self.mean(reward)
        excess = reward - gain
        excess[self.anchors] = 0.0
        relative = self._until_anchor.solve_closely(excess)
        return gain, relative - self.mean(relative)
