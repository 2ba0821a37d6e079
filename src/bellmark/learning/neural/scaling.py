"""The units in which a network sees states and values, found from the steps so far."""

import math

import numpy as np

from bellmark.learning.neural.images import spatial_axes
from bellmark.learning.neural.replay import Tape

_FURTHEST = 5.0
"""No state met so far lies more spreads than this from the centre, however rare it is."""
_LONGEST_FORESIGHT = 100


class Scaler:
    """Running moments of each number of the state, then of the discount and the reward."""

    def __init__(self, reals: int) -> None:
        self.reals, self.count = reals, 0
        self.moments = np.zeros((4, reals + 2))
        self.moments[2], self.moments[3] = np.inf, -np.inf

    def add(self, tape: Tape, steps: slice, cap: float = math.inf) -> None:
        """Losses count up to `cap`. If that has moved far, earlier rewards are forgotten."""
        rewards = np.maximum(tape.rewards[steps], -cap)
        least = self.moments[2, -1]
        if cap < math.inf and (least < -2 * cap or rewards.min() < 2 * least):
            self.moments[:, -1] = rewards.mean(), rewards.var(), rewards.min(), rewards.max()
        mean, variance, low, high = self.moments
        columns = tape.rows[steps, : self.reals].T, tape.discounts[steps], rewards
        batch = np.ascontiguousarray(np.vstack(columns), np.float64)
        self.count += batch.shape[1]
        share, shift = batch.shape[1] / self.count, batch.mean(axis=1) - mean
        mean += share * shift
        variance += share * (batch.var(axis=1) - variance + (1 - share) * shift**2)
        np.minimum(low, batch.min(axis=1), out=low)
        np.maximum(high, batch.max(axis=1), out=high)

    @property
    def largest_reward(self) -> float:
        return float(np.abs(self.moments[2:, -1]).max())

    @property
    def informative(self) -> bool:
        """Whether the steps so far could make one action look better than another."""
        discounts_vary, rewards_vary = self.moments[3, -2:] > self.moments[2, -2:]
        return bool(rewards_vary or (discounts_vary and self.largest_reward > 0))

    def units(self, image: tuple[int, ...] = ()) -> tuple[np.ndarray, ...]:
        """The centre and spread of states, and the scale of values."""
        mean, variance, low, high = moments = self.moments.copy()
        if image:  # a convolution needs a channel to have one unit in all places
            axes, pixels = spatial_axes(image), slice(self.reals - math.prod(image), self.reals)
            means, variances, lows, highs = (each[pixels].reshape(image) for each in moments)
            variances[:] = variances.mean(axes, keepdims=True) + means.var(axes, keepdims=True)
            means[:] = means.mean(axes, keepdims=True)
            lows[:], highs[:] = lows.min(axes, keepdims=True), highs.max(axes, keepdims=True)
        spread = np.maximum(np.sqrt(variance), np.maximum(high - mean, mean - low) / _FURTHEST)
        spread = np.where(high > low, spread, 1.0)
        if image:  # a dark background stays 0, so that it excites nothing
            mean[pixels] = np.where(mean - low < spread, low, mean)[pixels]
        # Over the steps that count, noise adds up as a root, and the mean reward in full.
        foresight = 1 / max(1 - mean[-2], 1 / _LONGEST_FORESIGHT)
        scale = np.sqrt(variance[-1:] * foresight + (mean[-1:] * foresight / 3) ** 2)
        return tuple(each.astype(np.float32) for each in (mean[:-2], spread[:-2], scale))
