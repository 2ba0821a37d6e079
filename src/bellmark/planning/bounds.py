"""Proofs that values are near the optimum, and that a policy earns them. See docs/bounds.md."""

import numpy as np

from bellmark.model.digest import UNIT
from bellmark.planning.answer import Answer
from bellmark.planning.linalg.rows import frozen
from bellmark.planning.objectives.total_bound import headroom
from bellmark.planning.table import Table


def prove(table: Table, values: np.ndarray, pairs: np.ndarray, aim: float) -> Answer:
    """The bound that holds for any `values`, and any `pairs` that end if the discount is 1."""
    live = pairs >= 0
    if table.discount < 1:
        advantage, error = table.advantages(values)
        low, high = (advantage - error)[pairs[live]].min(), (advantage + error).max()
        return bracket(table, values, pairs, low, high)
    # Where every step costs something, the distance below a ceiling falls by that cost.
    largest = np.abs(values).max()
    guess = live * (max(values.max(), 0.0) + largest + UNIT - values)
    # What the policy earns is at least what its losses, taken as rewards, allow.
    own = table.keeping(pairs[live], live)
    losses = own._replace(reward=frozen(-own.reward, float))
    below = headroom(losses, -values, own.best(own.reward), guess, aim)
    above = headroom(table, values, pairs, guess, max(aim, below))
    return Answer(values, pairs, max(below, above) + 2 * UNIT * largest)


def bracket(table: Table, values: np.ndarray, pairs: np.ndarray, low: float, high: float) -> Answer:
    """MacQueen's bounds, given that no advantage is above `high` and no chosen one below `low`.

    Raising all values by c lowers every advantage by (1 - discount) c. So at c = high / (1 -
    discount) no policy can beat them, and at c = low / (1 - discount) the chosen one earns them.
    The sink cannot be raised, which is the same as giving it an advantage of 0.
    """
    if table.ends:
        low, high = min(low, 0.0), max(high, 0.0)
    steps = 1 / (1 - table.discount)
    shift = steps * (low + high) / 2
    centred = np.where(pairs >= 0, values + shift, 0.0)
    # A discount such as 0.99 is itself rounded, and the shift magnifies that too.
    rounding = UNIT * ((4 + steps) * steps * max(abs(low), abs(high)) + np.abs(centred).max())
    return Answer(centred, pairs, steps * (high - low) / 2 + 2 * rounding)
