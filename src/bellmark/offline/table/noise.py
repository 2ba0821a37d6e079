"""How much one step's return varies by chance."""

from dataclasses import dataclass

import numpy as np

from bellmark.offline.table.empirical import EmpiricalModel

BORROWED_ROWS = 4.0
"""A variance is mixed with this many rows' worth of that of the level above."""

_SURPRISES = 2.0
"""The log may just have missed this many steps as surprising as the most surprising in it."""


@dataclass(frozen=True)
class Noise:
    """The variance of one step's return, which is its reward and the value of where it leads."""

    seen: np.ndarray
    """For each pair, in its own rows."""
    pooled: float
    """In the log at large, counting the differences between actions."""
    unseen: float
    """What events too rare to have been logged could add to any pair."""

    @classmethod
    def of(cls, model: EmpiricalModel, later: np.ndarray) -> "Noise":
        surprise = model.returns(later)
        q = model.tally.per_pair(model.probability * surprise)
        surprise -= q[model.tally.pair]
        squares = surprise**2 + model.discount_noise * later[model.target] ** 2
        seen = model.tally.per_pair(model.probability * squares) + model.reward_noise
        advantage = q - model.usual(q)
        freedom = model.rows - np.count_nonzero(model.state_visits)
        pooled = model.visits @ (seen + advantage**2) / max(freedom, 1)
        surprise += advantage[model.tally.pair]
        largest = np.max(surprise**2, where=model.probability > 0, initial=model.reward_noise.max())
        return cls(seen, float(pooled), _SURPRISES * float(largest) / model.rows)
