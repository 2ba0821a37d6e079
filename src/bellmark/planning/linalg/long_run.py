"""Where a Markov chain spends its time in the long run, and what it earns there."""

import contextlib
from functools import cached_property

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.planning.graph import closed_classes
from bellmark.planning.linalg.decimals import decimal_gain_and_bias, decimal_shares
from bellmark.planning.linalg.equations import Equations, residual_of
from bellmark.planning.linalg.iterative import NEARLY_ONE, IterativeSolver
from bellmark.planning.linalg.krylov import centre
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.table import penalties

_FEW_STATES = 2000  # for these, elimination is as quick, and keeps the digits of a tiny gain
_LONG_STAY = 1e8  # the bias magnifies the gain's rounding by this much


def gain_and_bias(
    chain: Rows, reward: np.ndarray, guess: np.ndarray | None = None, patient: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's long-run mean reward, and its total excess over that. `guess` is at the bias.

    If `patient`, it turns to decimals where the chain is too slow for float64 to give the bias.
    """
    live = chain.never_ending() if chain.size > _FEW_STATES and penalties(reward) is None else None
    if live is not None:
        equations = IterativeSolver(chain, NEARLY_ONE, live=live)
        if (found := _poisson(equations, chain, reward, guess)) is not None:
            gain, relative = found
            if (level := _poisson(equations, chain, relative, None)) is not None:
                return live * gain, live * (relative - level[0])
    long_run = LongRun(chain)
    if patient and (stay := long_run.until_anchor.longest_stay) > _LONG_STAY:
        with contextlib.suppress(ConvergenceError):
            return decimal_gain_and_bias(chain, reward, stay)
        long_run = LongRun(chain, long_run.class_shares)  # the next best is the best anchors
    return long_run.gain_and_bias(reward)


def _poisson(
    equations: IterativeSolver, chain: Rows, reward: np.ndarray, guess: np.ndarray | None
) -> tuple[float, np.ndarray] | None:
    """The g and h of g + h = reward + P h. None unless the chain forgets where it began.

    Whatever h is, every state's gain lies between the least and the most of reward + P h - h.
    """
    live, scale = chain.lengths > 0, np.ptp(reward[chain.lengths > 0])
    h, span = np.zeros(chain.size) if guess is None else guess.copy(), np.inf
    centre(h, live)
    while True:
        residual = residual_of(chain, 1.0, reward, h)
        gain, span, before = centre(residual, live), np.ptp(residual[live]), span
        if span <= 1e-12 * scale or not span < before / 2:
            return (gain, h) if span <= 1e-10 * scale else None
        h += equations.solve(residual, max(1e-13 * scale / span, 1e-7))
        centre(h, live)


class LongRun:
    """Cuts each closed class at one anchor state, which leaves a chain that always ends.

    Periodic classes need no care, since nothing here waits for a distribution to settle.
    """

    def __init__(self, chain: Rows, visits: np.ndarray | None = None) -> None:
        self.chain, self.classes = chain, closed_classes(chain)
        self.recurrent = np.flatnonzero(self.classes >= 0)
        self.anchors = self._busiest_states(visits)
        kept = np.arange(chain.size)
        kept[self.anchors] = -1
        self._cut = chain.take(kept)
        self.until_anchor = Equations(self._cut, 1.0)
        self._visits = Equations(self._cut, 1.0, transposed=True)

    def _busiest_states(self, visits: np.ndarray | None) -> np.ndarray:
        """One for each class. A rarely seen anchor would make the equations ill-conditioned."""
        if visits is None:
            solver = IterativeSolver(self.chain, NEARLY_ONE, transposed=True)
            visits = solver.solve((self.classes >= 0) * 1.0, 1e-3)
        ranked = self.recurrent[np.argsort(-visits[self.recurrent], kind="stable")]
        return ranked[np.unique(self.classes[ranked], return_index=True)[1]]

    def _class_sums(self, per_state: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes[self.recurrent], per_state[self.recurrent])

    @cached_property
    def class_shares(self) -> np.ndarray:
        """Each state's share of the time in its class, from its visits per round trip."""
        leaving = self.chain.take(self.anchors)
        entries = np.bincount(leaving.target, leaving.probability, self.chain.size)
        visits = np.maximum(self._visits.solve(entries.astype(float)), 0.0)
        visits[self.anchors] = 1.0
        visits *= 2.0**-64  # so that their sum cannot overflow
        return np.where(self.classes >= 0, visits / self._class_sums(visits)[self.classes], 0.0)

    def shares(self, start: np.ndarray) -> np.ndarray:
        """The long-run share of time in each state."""
        try:
            arriving = self._visits.solve(start)[self.anchors]
            return self.class_shares * np.maximum(arriving, 0.0)[self.classes]
        except ConvergenceError:
            return decimal_shares(self.chain, start)

    def mean(self, per_state: np.ndarray) -> np.ndarray:
        """The long-run mean of `per_state`, from each state."""
        means = self._class_sums(self.class_shares * per_state)
        entered = means[self.classes[self.chain.target][self.classes[self.chain.target] >= 0]]
        common = entered[0] if len(entered) else 0.0
        transient = np.full(self.chain.size, common)
        if (entered != common).any():
            paid = np.zeros(self.chain.size)
            paid[self.anchors] = means
            transient = self.until_anchor.solve(paid)
        return np.where(self.classes >= 0, means[self.classes], transient)

    def gain_and_bias(self, reward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = self.mean(reward)
        excess = reward - gain
        excess[self.anchors] = 0.0
        relative = self.until_anchor.solve(excess)
        return gain, relative - self.mean(relative)
