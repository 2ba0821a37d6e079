"""Proofs that values are near the optimum, and that a policy earns them. See docs/bounds.md."""

import numpy as np

from bellmark.base.arrays import frozen
from bellmark.model.digest import UNIT
from bellmark.planning.bellman import Answer, span_bounds
from bellmark.planning.objectives.total_bound import upper_bound
from bellmark.planning.table import ModelTable


def prove(table: ModelTable, values: np.ndarray, pairs: np.ndarray, aim: float) -> Answer:
    """The bound that holds for any `values`, and any `pairs` that end if the discount is 1."""
    live = pairs >= 0
    if table.discount < 1:
        advantage, error = table.advantages(values)
        low, high = (advantage - error)[pairs[live]].min(), (advantage + error).max()
        return span_bounds(values, pairs, low, high, table.discount, table.ends)
    # Where every step costs something, the distance below a ceiling falls by that cost.
    largest = np.abs(values).max()
    guess = live * (max(values.max(), 0.0) + largest + UNIT - values)
    # What the policy earns is at least what its losses, taken as rewards, allow.
    own = table.keeping(pairs[live], live)
    losses = own._replace(reward=frozen(-own.reward, float))
    below = upper_bound(losses, -values, own.best(own.reward), guess, aim)
    above = upper_bound(table, values, pairs, guess, max(aim, below))
    return Answer(values, pairs, max(below, above) + 2 * UNIT * largest)
