"""Chains that take so long to settle that float64 lacks the range or the digits for them.

With a tiny `leak` from every state, the sum of the rewards is gain / leak + bias, whatever the
chain's classes and periods. Decimals can hold such sums. They are slow, so this is a last resort.
"""

import decimal
from collections.abc import Iterable
from contextlib import AbstractContextManager
from decimal import Decimal
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError
from bellmark.base.messages import Remedy
from bellmark.planning.linalg.elimination import minimum_degree_order
from bellmark.planning.linalg.rows import Rows

_MOST_WORK = 1e8  # steps times their digits: a few seconds
_NO_LEAK = Decimal("1e-100000000")  # far below the chance of any path
_FLOAT_RANGE = 340  # digits, beyond which a bias would overflow


def digits(count: int) -> AbstractContextManager[Any]:
    return decimal.localcontext(prec=count, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def as_dicts(rows: Rows) -> list[dict[int, Decimal]]:
    _check_work(rows.cost)
    found: list[dict[int, Decimal]] = [{} for _ in range(rows.size)]
    columns = rows.source.tolist(), rows.target.tolist(), rows.probability.tolist()
    with digits(40):  # the same chances, whatever digits the caller works in
        for row, target, chance in zip(*columns, strict=True):
            found[row][target] = found[row].get(target, 0) + Decimal(chance)
    return found


class DecimalEquations:
    """leak * x = b + P x - x, by the elimination of elimination.py. An empty row stays put."""

    def __init__(self, chain: Rows, leak: Decimal) -> None:
        rows, self._order = as_dicts(chain), minimum_degree_order(chain).tolist()
        place = {state: at for at, state in enumerate(self._order)}
        self._lower: dict[int, dict[int, Decimal]] = {}
        self._upper, self._pivot, leaks, work = rows, [leak] * len(rows), [leak] * len(rows), 0
        for state in self._order:
            row, self._lower[state] = rows[state], (lower := {})
            while row and place[via := min(row, key=place.__getitem__)] <= place[state]:
                chance = row.pop(via)
                if via != state:
                    lower[via] = share = chance / self._pivot[via]
                    leaks[state] += share * leaks[via]
                    for target, onward in rows[via].items():
                        row[target] = row.get(target, 0) + share * onward
                    _check_work(work := work + len(row))
            self._pivot[state] = leaks[state] + sum(row.values())

    def solve(self, b: Iterable[Any]) -> list[Decimal]:
        x = list(map(Decimal, b))
        for state in self._order:
            x[state] += sum(share * x[via] for via, share in self._lower[state].items())
        for state in reversed(self._order):
            x[state] += sum(chance * x[to] for to, chance in self._upper[state].items())
            x[state] /= self._pivot[state]
        return x

    def visits(self, start: Iterable[float]) -> list[Decimal]:
        x = list(map(Decimal, start))
        for state in self._order:
            x[state] /= self._pivot[state]
            for target, chance in self._upper[state].items():
                x[target] += chance * x[state]
        for state in reversed(self._order):
            for via, share in self._lower[state].items():
                x[via] += share * x[state]
        return x


def decimal_shares(chain: Rows, start: np.ndarray) -> np.ndarray:
    with digits(30):
        visits = DecimalEquations(chain, _NO_LEAK).visits(start.tolist())
        return np.array([each * _NO_LEAK for each in visits], float)


def decimal_gain_and_bias(
    chain: Rows, reward: np.ndarray, stay: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """`stay` is about how many steps the chain takes to settle."""
    places = int(min(np.log10(stay) + 30, _FLOAT_RANGE))
    with digits(2 * places):
        gain = [x * _NO_LEAK for x in DecimalEquations(chain, _NO_LEAK).solve(reward.tolist())]
        excess = [Decimal(paid) - mean for paid, mean in zip(reward.tolist(), gain, strict=True)]
        bias = DecimalEquations(chain, Decimal(10) ** -places).solve(excess)
        return np.array(gain, float), np.array(bias, float)


def _check_work(work: int) -> None:
    if work * (decimal.getcontext().prec + 100) > _MOST_WORK:
        raise ConvergenceError(
            "The process takes too long to settle for float64, and is too large for more digits.",
            Remedy("Give a {discount} below 1, or a {horizon}.", discount=..., horizon=...),
        )
