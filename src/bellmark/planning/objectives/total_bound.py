"""At discount 1: how far above given values the optimum can lie. See docs/bounds.md."""

from collections.abc import Iterator

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.model.digest import UNIT
from bellmark.planning.graph import EndComponents, can_reach, make_ending
from bellmark.planning.linalg.iterative import IterativeSolver
from bellmark.planning.linalg.race import Race
from bellmark.planning.objectives.quotient import Quotient
from bellmark.planning.table import ModelTable, chosen

_SEARCH_ROUNDS = 50
_GAPS = (1e3, 1e5, 1e7)  # between plateaus, in units of the largest residual


def upper_bound(
    table: ModelTable, values: np.ndarray, pairs: np.ndarray, guess: np.ndarray, aim: float
) -> float:
    """The least bound found, stopping at one within `aim`. `guess` is a weight to try first."""
    least = np.inf
    for bound in _bounds(table, values, pairs, guess):
        least = min(least, bound)
        if least <= aim:
            break
    return least


def _bounds(
    table: ModelTable, values: np.ndarray, pairs: np.ndarray, guess: np.ndarray
) -> Iterator[float]:
    advantage, error = table.advantages(values, exact=True)
    yield _weighted(table, advantage + error, guess)
    yield _by_policy_search(table, values, pairs)
    if table.counts.max() > 1:
        doubt = max(chosen(np.abs(advantage) + error, pairs).max(), UNIT * np.abs(values).max())
        for gap in _GAPS:
            yield _on_plateaus(table, values, gap * doubt)


def _weighted(table: ModelTable, most: np.ndarray, weight: np.ndarray) -> float:
    """The bound from any `weight`, where no pair's advantage is above `most`.

    Adding c * weight to the values lowers each advantage by c times the pair's expected fall in
    weight. If some c leaves none positive, no policy that ends can beat those values.
    """
    rise, error = table.paying(np.zeros(len(most))).advantages(weight, exact=True)
    fall, up = -rise - error, 1 + 8 * UNIT
    falls = fall > 0
    c = (most[falls] / fall[falls]).max(initial=0.0) * up
    holds = (most[~falls] <= c * fall[~falls] * up).all()
    return c * weight.max() * up if holds and c < np.inf else np.inf


def _on_plateaus(table: ModelTable, values: np.ndarray, gap: float) -> float:
    """Merge states whose values are within `gap`, which can only raise the optimum.

    A policy may wander among such states for longer than float64 can count. Once they are one
    state, the wandering takes no time.
    """
    live = np.flatnonzero(table.counts)
    order = live[np.argsort(values[live])]
    is_top = np.diff(values[order], append=np.inf) > gap
    number, tops = np.full(table.size, -1), values[order[is_top]]
    number[order] = np.cumsum(is_top) - is_top
    rows = table.rows
    moves = number[rows.target] != np.repeat(number[table.owner], rows.lengths)
    inside = ~np.logical_or.reduceat(moves, rows.first[:-1]) & (table.reward <= 0)
    quotient = Quotient(table, EndComponents(number, inside), tops - np.abs(tops).max() - 1)
    merged = quotient.table
    raised = np.pad(tops, (0, merged.size - len(tops)))
    pairs = make_ending(merged, merged.best(merged.advantages(raised)[0]))
    lifted = (raised[quotient.merged] - values).max() * (1 + 8 * UNIT)
    return lifted + _by_policy_search(merged, raised, pairs)


def _by_policy_search(table: ModelTable, values: np.ndarray, pairs: np.ndarray) -> float:
    """Weigh each state by the most that a policy can collect of the advantages and a margin."""
    advantage, error = table.advantages(values, exact=True)
    most = advantage + error
    margin, race = max(1e-9 * chosen(np.abs(advantage) + error, pairs).max(), 1e-150), Race()
    for _ in range(_SEARCH_ROUNDS):
        chain, collected = table.rows.take(pairs), table.paying(most + error + margin)
        if not can_reach(chain, pairs < 0).all():
            break
        try:
            weight = IterativeSolver(chain, 1.0, race).solve(
                chosen(collected.reward, pairs), 1e-13
            ) * (pairs >= 0)
        except ConvergenceError:
            break
        rise = collected.advantages(weight)[0]
        best, noise = collected.best(rise), 100 * (table.longest + 8) * UNIT * np.abs(weight).max()
        better = (chosen(rise, best) > max(margin / 2, noise)) & (best != pairs)
        if np.abs(weight).max() > max(np.abs(values).max() / 10, 1e-100):
            break
        if better.any():
            pairs = np.where(better, best, pairs)
        elif (bound := _weighted(table, most, weight)) < np.inf or margin >= 4 * noise:
            return bound
        else:
            margin = 8 * noise  # it must cover the rounding of the weights
    return np.inf
