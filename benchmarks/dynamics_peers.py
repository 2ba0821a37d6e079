"""Families of large models, each for Bellmark and written by hand for Numba; and other peers."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from scipy import sparse, stats

import bellmark as bm

DEMAND = np.diff(stats.gamma(4).cdf(np.arange(100) + 0.5), prepend=0, append=1)
by_hand = numba.njit(inline="always", fastmath=True)


class Family(NamedTuple):
    build: Callable[[], bm.MDP]
    sizes: tuple[int, ...]
    actions: int
    chances: np.ndarray
    discount: float
    move: Callable
    """`move(parts, action, noise)` gives the next state's number and the cost."""


def value_iteration(family: Family, tol: float = 1e-6) -> float:
    """The first state's cost, by parallel sweeps until the span proves it to within `tol`."""
    _, sizes, actions, chances, discount, move = family
    count, width, shape = int(np.prod(sizes)), len(sizes), np.array(sizes)

    @numba.njit(parallel=True, fastmath=True)
    def sweep(values, updated):
        low, high = np.inf, -np.inf
        for chunk in numba.prange((count + 1023) // 1024):
            parts = np.empty(width, np.int64)
            for state in range(1024 * chunk, min(1024 * chunk + 1024, count)):
                rest = state
                for part in range(width - 1, -1, -1):
                    rest, parts[part] = divmod(rest, shape[part])
                known, best = to_fixed_tuple(parts, width), np.inf
                for action in range(actions):
                    total = 0.0
                    for noise in range(len(chances)):
                        following, cost = move(known, action, noise)
                        total += chances[noise] * (cost + discount * values[np.uint64(following)])
                    best = min(best, total)
                updated[state] = best
                low, high = min(low, best - values[state]), max(high, best - values[state])
        return low, high

    values, updated, steps = np.zeros(count), np.empty(count), discount / (1 - discount)
    while True:
        low, high = sweep(values, updated)
        if steps * (high - low) / 2 <= tol:
            return updated[0] + steps * (high + low) / 2
        values, updated = updated, values


def routing(room: int = 60) -> Family:
    """Send each arrival to one of three queues."""
    chances, discount = np.array([0.46, 0.24, 0.18, 0.12]), 0.999

    def step(state, target, event):
        queues = list(state)
        if event == 0:
            queues[target] = min(queues[target] + 1, room - 1)
        else:
            queues[event - 1] = max(queues[event - 1] - 1, 0)
        return tuple(queues), 0.01 * sum(state) + 5 * (event == 0 and state[target] == room - 1)

    @by_hand
    def move(state, target, event):
        a, b, c = state
        a = min(max(a + (event == 0) * (target == 0) - (event == 1), 0), room - 1)
        b = min(max(b + (event == 0) * (target == 1) - (event == 2), 0), room - 1)
        c = min(max(c + (event == 0) * (target == 2) - (event == 3), 0), room - 1)
        lost = event == 0 and state[target] == room - 1
        return (a * room + b) * room + c, 0.01 * (state[0] + state[1] + state[2]) + 5 * lost

    states, noise = dict.fromkeys("abc", range(room)), dict(enumerate(chances))
    return _family(step, states, range(3), noise, chances, discount, move)


def maintenance(parts: int = 7, levels: int = 6) -> Family:
    """Renew at most one of several wearing parts in each period."""
    shocks = [stats.bernoulli(0.1 + 0.03 * part) for part in range(parts)]
    chances = np.prod(list(itertools.product(*(each.pmf([0, 1]) for each in shocks))), axis=1)

    def step(state, renewed, shocks):
        wear = [0 if part == renewed else level for part, level in enumerate(state)]
        wear = tuple(min(w + s, levels - 1) for w, s in zip(wear, shocks, strict=True))
        return wear, 8 * (renewed < parts) + 20 * wear.count(levels - 1) + 0.2 * sum(wear)

    @by_hand
    def move(state, renewed, shocks):
        following, cost = 0, 8.0 * (renewed < parts)
        for part in range(parts):
            shock = shocks >> (parts - 1 - part) & 1
            wear = min((0 if part == renewed else state[part]) + shock, levels - 1)
            following, cost = (
                following * levels + wear,
                cost + 20 * (wear == levels - 1) + 0.2 * wear,
            )
        return following, cost

    states = {f"part_{part}": range(levels) for part in range(parts)}
    return _family(step, states, range(parts + 1), shocks, chances, 0.99, move)


def pricing(room: int = 120, memories: int = 100) -> Family:
    """Set a price and order stock, for customers who remember what they paid."""
    shoppers = stats.binom(39, 0.5)
    actions = [(order, price) for order in range(0, 110, 10) for price in range(10, 100, 9)]

    def step(state, action, shoppers):
        order, price = action
        demand = max(shoppers * (130 - price) // 80 + (state.usual - price) // 5, 0)
        sold = min(state.stock, demand)
        stock, usual = min(state.stock - sold + order, room - 1), (4 * state.usual + price + 2) // 5
        return (stock, usual), 400 * (order > 0) + 20 * order + 0.3 * stock - price * sold

    @by_hand
    def move(state, action, shoppers):
        order, price = action // 10 * 10, 10 + action % 10 * 9
        demand = max(shoppers * (130 - price) // 80 + (state[1] - price) // 5, 0)
        sold = min(state[0], demand)
        stock, usual = min(state[0] - sold + order, room - 1), (4 * state[1] + price + 2) // 5
        return stock * memories + usual, 400 * (order > 0) + 20 * order + 0.3 * stock - price * sold

    states = {"stock": range(room), "usual": range(memories)}
    return _family(step, states, actions, shoppers, shoppers.pmf(range(40)), 0.99, move)


def perishable(life: int = 5) -> Family:
    aged = 11 ** (life - 1)

    @by_hand
    def move(state, order, demand):
        following, cost, stride = (order * 11 + state[0]) * aged, 3.0 * order, 1
        for part in range(life, 0, -1):
            left, demand = max(state[part] - demand, 0), max(demand - state[part], 0)
            if part == life:
                cost += 7 * left
            else:
                following, cost, stride = following + left * stride, cost + left, stride * 11
        return following, cost + 5 * demand

    build = partial(bm.problems.perishable_stock, life, 2)
    return Family(build, (11,) * (life + 1), 11, np.trim_zeros(DEMAND), 0.99, move)


def _family(step, states, actions, noise, chances, discount, move) -> Family:
    settings = {"states": states, "actions": actions, "noise": noise, "discount": discount}
    build = partial(bm.from_dynamics, step, **settings, minimize=True)
    return Family(build, tuple(map(len, states.values())), len(actions), chances, discount, move)


def factored_by_hand(lifetime: int, tol: float = 1e-6) -> float:
    """Perishable stock with lead time 2, in NumPy, taking one expectation for all the orders."""
    stock = np.indices((11,) * lifetime).reshape(lifetime, -1)
    count, cost, moves = stock.shape[1], 0.0, None
    for demand, chance in enumerate(np.trim_zeros(DEMAND)):
        older = stock[::-1].cumsum(axis=0)[::-1]
        left = np.clip(older - demand, 0, stock)
        cost += chance * (
            5 * np.maximum(demand - older[0], 0) + 7 * left[-1] + left[:-1].sum(axis=0)
        )
        aged = np.ravel_multi_index(tuple(left[:-1]), (11,) * (lifetime - 1))
        these = sparse.csr_array(
            (np.full(count, chance), aged, np.arange(count + 1)), (count, count // 11)
        )
        moves = these if moves is None else moves + these
    values = np.zeros((11, count))
    while True:
        ahead = 0.99 * values.reshape(121, -1).T + 3.0 * np.arange(11).repeat(11)
        updated = (moves @ ahead).reshape(count, 11, 11).min(axis=1).T + cost
        change, values = updated - values, np.ascontiguousarray(updated)
        if 99 * np.ptp(change) / 2 <= tol:
            return values[0, 0] + 99 * (change.max() + change.min()) / 2
