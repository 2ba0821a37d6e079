"""Models with named parts, none of which shaped the search for rules."""

from functools import partial

import numpy as np
from scipy import stats

import bellmark as bm
from bellmark.model.build import build_mdp, group_rows
from bellmark.states.labels import Labels


def box(parts, actions, events, step, **settings) -> bm.MDP:
    """`step(*parts, action, event)` gives the chance, the next parts and the reward, as arrays.

    Parts are kept within their sizes. An action whose reward is infinite is not available.
    """
    shape = tuple(parts.values())
    state, action, event = np.ogrid[: np.prod(shape), : len(actions), :events]
    columns = np.unravel_index(state.ravel(), shape)
    chance, after, reward = step(*(each[:, None, None] for each in columns), action, event)
    state, action, chance, reward, *after = np.broadcast_arrays(
        state, action, chance, reward, *after
    )
    kept = (chance > 0) & np.isfinite(reward)
    choices, raw, _ = group_rows(
        Labels.of_columns(dict(zip(parts, columns, strict=True))),
        Labels(actions),
        state=state[kept],
        action=action[kept],
        next_state=np.ravel_multi_index([each[kept] for each in after], shape, mode="clip"),
        probability=chance[kept],
        reward=reward[kept].astype(float),
    )
    return build_mdp(choices, raw, settings)


def battery(charges: int = 40, prices: int = 25, most: int = 4) -> bm.MDP:
    """Buy and sell power at a price that drifts back to its mean."""

    def step(charge, price, action, event):
        bought, chance = action - most, stats.norm(0.1 * (prices / 2 - price), 1.3).pdf(event - 3)
        paid = bought * (price + 5) * np.where(bought > 0, 1.1, 0.9) / prices
        fits = (charge + bought >= 0) & (charge + bought < charges)
        after = [charge + bought, price + event - 3]
        return chance / chance.sum(axis=2, keepdims=True), after, np.where(fits, -paid, -np.inf)

    parts = {"charge": charges, "price": prices}
    return box(parts, range(-most, most + 1), 7, step, discount=0.99)


def shared_link(room: int = 12) -> bm.MDP:
    """Which of three classes of call to admit to a link of `room` lines."""

    def step(low, middle, high, action, event):
        calls, kind = [low, middle, high], event % 3
        joins = (event < 3) & (kind >= action) & (low + middle + high < room - 1)
        leaving = np.choose(kind, calls) * np.array([0.1, 0.15, 0.2])[kind] / room
        rates = np.where(event < 3, np.array([0.15, 0.08, 0.05])[kind], leaving * (event < 6))
        chance = np.where(event == 6, 1 - rates.sum(axis=2, keepdims=True), rates)
        change = 1 * joins - (event >= 3) * (event < 6)
        after = [each + change * (kind == at) for at, each in enumerate(calls)]
        return chance, after, joins * np.array([1.5, 2.0, 5.0])[kind]

    parts = dict.fromkeys(["low", "middle", "high"], room)
    return box(parts, ["all", "middle and high", "high"], 7, step, discount=0.998)


def remanufacturing(size: int = 30) -> bm.MDP:
    """Make new units or mend returned ones, each with a setup cost."""
    demand, returns = stats.binom(6, 0.5).pmf(range(7)), stats.binom(3, 0.5).pmf(range(4))

    def step(stock, returned, action, event):
        made, mended = 10 * (action == 1), np.minimum(returned, size - stock) * (action == 2)
        left = stock + made + mended - event // 4
        cost = np.array([0, 25, 12])[action] + 2 * made + np.maximum(left, -12 * left)
        after = [left, returned - mended + event % 4]
        return np.outer(demand, returns).ravel()[event], after, cost + 0.4 * returned

    parts = {"stock": size, "returned": size}
    return box(parts, ["wait", "make", "mend"], 28, step, average=True, minimize=True)


def fishery(stocks: int = 60, prices: int = 5) -> bm.MDP:
    """How much to catch, with noisy regrowth and a wandering price."""

    def step(fish, price, catch, event):
        left = np.maximum(fish - catch, 0)
        grown = np.rint(left + left * (1 - left / stocks) * (0.2 + 0.15 * (event % 3))).astype(int)
        takings = np.where(catch <= fish, catch * (2 + price) - 0.04 * catch**2, -np.inf)
        return np.full(event.shape, 1 / 9), [grown, price + event // 3 - 1], takings

    return box({"fish": stocks, "price": prices}, range(25), 9, step, discount=0.95)


def server_farm(room: int = 40, servers: int = 8) -> bm.MDP:
    """Switch servers on and off, at a price, as a queue comes and goes."""

    def step(queue, running, action, event):
        on = np.clip(running + action - 1, 0, servers)
        served = 0.55 * np.minimum(queue, on) / servers
        chance = np.select([event == 0, event == 1], [0.3, served], 0.7 - served)
        cost = 0.25 * queue + on + 12 * (on > running)
        return chance, [queue + (event == 0) - (event == 1), on], cost

    parts = {"queue": room, "running": servers + 1}
    return box(parts, ["stop one", "hold", "start one"], 3, step, average=True, minimize=True)


def ferry(size: int = 25) -> bm.MDP:
    """When to sail, with two kinds of passenger waiting."""
    chances = np.outer([0.3, 0.4, 0.3], [0.6, 0.3, 0.1]).ravel()

    def step(cars, lorries, sails, event):
        cars, lorries = cars * (1 - sails), lorries * (1 - sails)
        cost = (cars + 1.7 * lorries) / size + sails * size / 5
        return chances[event], [cars + event // 3, lorries + event % 3], cost

    parts = {"cars": size, "lorries": size}
    return box(parts, ["wait", "sail"], 9, step, discount=0.99, minimize=True)


def liquidation(units: int = 20, prices: int = 11, days: int = 15) -> bm.MDP:
    """Sell a holding by a deadline, where selling fast lowers the takings."""

    def step(held, price, sold, event):
        takings = np.where(sold <= held, sold * (20 + price - 0.6 * sold), -np.inf)
        return np.array([0.3, 0.4, 0.3])[event], [held - sold, price + event - 1], takings

    parts = {"held": units + 1, "price": prices}
    return box(parts, range(8), 3, step, horizon=days, start=(units, prices // 2))


def two_stores(size: int = 14) -> bm.MDP:
    """Which of two stores gets the day's delivery, if either."""
    chances = np.outer(stats.binom(3, 0.5).pmf(range(4)), stats.binom(3, 0.3).pmf(range(4)))

    def step(east, west, action, event):
        east, west = east + 4 * (action == 1) - event // 4, west + 4 * (action == 2) - event % 4
        cost = np.maximum(east, -25 * east) + np.maximum(west, -15 * west) + 3 * (action > 0)
        return chances.ravel()[event], [east, west], cost

    parts = {"east": size, "west": size}
    return box(parts, ["neither", "east", "west"], 16, step, average=True, minimize=True)


SMALL = [
    battery,
    shared_link,
    remanufacturing,
    fishery,
    server_farm,
    ferry,
    liquidation,
    two_stores,
]
LARGE = {
    "battery": partial(battery, 1000, 100),
    "shared link": partial(shared_link, 47),
    "remanufacturing": partial(remanufacturing, 317),
    "server farm": partial(server_farm, 2000, 49),
    "ferry": partial(ferry, 317),
}
