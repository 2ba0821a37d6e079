"""Proofs that values are near the optimum, and that a policy earns them. See docs/bounds.md."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bellmark.model.errors import ConvergenceError
from bellmark.planning.graph import can_reach
from bellmark.planning.linear import Equations
from bellmark.planning.table import UNIT, Table, chosen

_SEARCH_ROUNDS = 50


class Answer(NamedTuple):
    """Both the optimal values and those of `pairs` are within `bound` of `values`."""

    values: np.ndarray
    pairs: np.ndarray
    bound: float
    work: str = ""
    """What was done, in words."""
    at_limit: bool = False
    """Whether only rounding keeps the bound from being smaller."""
    gains: np.ndarray | None = None
    """Under the average objective the bound is on these, and `values` is the bias."""


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def prove(table: Table, values: np.ndarray, pairs: np.ndarray, aim: float) -> Answer:
    """The bound that holds for any `values` and `pairs`; it tries less hard once under `aim`."""
    advantage, error = table.advantages(values)
    most, least = advantage + error, (advantage - error)[pairs[pairs >= 0]]
    if table.discount < 1:
        return bracket(table, values, pairs, least.min(), most.max())
    bound = np.inf
    for weight in _weights(table, values, pairs, advantage, error):
        bound = min(bound, _weighted_bound(table, weight, pairs, most, least))
        if bound <= aim:
            break
    return Answer(values, pairs, bound + 2 * UNIT * np.abs(values).max())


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


def _weighted_bound(
    table: Table, weight: np.ndarray, pairs: np.ndarray, most: np.ndarray, least: np.ndarray
) -> float:
    """The bound at discount 1, from any `weight` >= 0 that falls along the chosen pairs.

    Adding c * weight to the values lowers each advantage by c times the pair's expected fall in
    weight. If some c leaves none positive, no policy beats those values. A weight that always
    falls also shows that the chosen policy ends.
    """
    rise, error = table.paying(np.zeros(len(most))).advantages(weight)
    fall = -rise - error
    falls, along = fall > 0, fall[pairs[pairs >= 0]]
    if weight.min() < 0 or along.min() <= 0:
        return np.inf
    above = (most[falls] / fall[falls]).max(initial=0.0) * (1 + 8 * UNIT)
    if (most[~falls] > above * fall[~falls] * (1 + 8 * UNIT)).any():
        return np.inf
    return max(above, (-least / along).max()) * weight.max() * (1 + 8 * UNIT)


def _weights(
    table: Table, values: np.ndarray, pairs: np.ndarray, advantage: np.ndarray, error: np.ndarray
) -> Iterator[np.ndarray]:
    """Weights to try, the cheapest first."""
    # Where every step costs something, the distance below a ceiling falls by that cost.
    yield np.where(pairs >= 0, max(values.max(), 0.0) + np.abs(values).max() + UNIT - values, 0.0)
    doubt = chosen(np.abs(advantage) + error, pairs)
    # An even margin is the sturdier, but a very slow exit multiplies it too many times.
    for share in (1.0, 1e-6, 1e-12):
        margin = 2 * doubt + share * max(doubt.max(), 1e-150)
        try:
            yield _longest_ride(
                table.paying(advantage + error + margin[table.owner]), pairs, margin
            )
        except ConvergenceError:
            continue


def _longest_ride(table: Table, pairs: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """The most of these rewards that a policy can collect: policy iteration, to within `margin`."""
    weight = np.zeros(table.size)
    for _ in range(_SEARCH_ROUNDS):
        chain = table.rows.take(pairs)
        if not can_reach(chain, pairs < 0).all():
            break
        weight = Equations(chain, 1.0).solve(chosen(table.reward, pairs), margin.min() / 8)
        advantage, _ = table.advantages(weight)
        best = table.best(advantage)
        better = (chosen(advantage, best) > margin / 2) & (best != pairs)
        if not better.any():
            break
        pairs = np.where(better, best, pairs)
    return np.where(pairs >= 0, weight, 0.0)
