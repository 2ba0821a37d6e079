"""Families of random problems of up to 5,000 states, and a way to hide a model in a simulator.

Defaults are designed on `DESIGN` and judged on `HELD_BACK`, which nothing may be tuned to.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import stats

import bellmark as bm
from bellmark.model.policies.table import TablePolicy

Family = Callable[[np.random.Generator], bm.MDP]


def _size(rng: np.random.Generator, least: int, most: int) -> int:
    return int(least * (most / least) ** rng.random())


def _discount(rng: np.random.Generator) -> float:
    return float(rng.choice([0.9, 0.95, 0.98, 0.99]))


def _poisson(mean: float, most: int) -> list[tuple[int, float]]:
    chances = np.append(stats.poisson.pmf(range(most), mean), stats.poisson.sf(most - 1, mean))
    return list(enumerate(chances.tolist()))


def graph(rng):
    """Random moves and rewards."""
    size, actions, branches = _size(rng, 20, 5000), *rng.integers(2, 7, 2).tolist()
    return bm.problems.garnet(
        size, actions, branches, seed=int(rng.integers(2**31)), discount=_discount(rng)
    )


def terrain(rng):
    """A slippery map with walls and pits."""
    side = _size(rng, 5, 40)
    cells = rng.choice([".", "#", "-1"], (side, side), p=[0.84, 0.12, 0.04])
    cells[-1, :], cells[:, -1], cells[-1, 0], cells[0, -1] = ".", ".", "S", "5"
    text, noise = "\n".join(map(" ".join, cells)), rng.uniform(0, 0.3)
    return bm.from_grid(text, noise=noise, step_reward=-0.01, discount=0.99)


def stock(rng):
    """Lost sales, with an order on its way."""
    mean, penalty, fee = rng.uniform(1, 5), rng.uniform(3, 15), rng.uniform(0, 6)
    room, demands = int(4 * mean) + 4, _poisson(mean, int(3 * mean) + 3)

    def outcomes(state, order):
        for demand, chance in demands:
            left, lost = max(state[0] - demand, 0), max(demand - state[0], 0)
            yield chance, (left + state[1], order), left + penalty * lost + fee * (order > 0)

    def orders(state):
        return range(min(room // 2, room - sum(state)) + 1)

    settings = {"discount": _discount(rng), "minimize": True}
    return bm.from_function(outcomes, start=(0, 0), actions=orders, **settings)


def climb(rng):
    """A long way up, by one action of several, past a small reward at the bottom."""
    height, count, up = _size(rng, 8, 60), int(rng.integers(2, 5)), rng.uniform(0.4, 1)
    keys, fall = rng.integers(count, size=height), int(rng.choice([1, 3, height]))

    def outcomes(place, action):
        if action != keys[place]:
            yield 1.0, max(place - fall, 0), 0.01 * (place == 0)
        else:
            yield up, min(place + 1, height - 1), float(place == height - 1)
            yield 1 - up, place, 0.0

    return bm.from_function(outcomes, start=0, actions=range(count), discount=0.99)


def plant(rng):
    """Machines that wear out, and are cheaper to replace together."""
    count, levels = int(rng.integers(2, 4)), int(rng.integers(4, 11))
    wear, price, visit = rng.uniform(0.1, 0.5, count), rng.uniform(3, 12), rng.uniform(2, 15)

    def outcomes(state, chosen):
        now = [0 if chosen >> n & 1 else level for n, level in enumerate(state)]
        cost = price * chosen.bit_count() + visit * (chosen > 0) + 25 * now.count(levels - 1)
        for worn in np.ndindex(*[2] * count):
            after = tuple(min(a + b, levels - 1) for a, b in zip(now, worn, strict=True))
            yield np.where(worn, wear, 1 - wear).prod(), after, cost + 0.2 * sum(now)

    settings = {"discount": _discount(rng), "minimize": True}
    return bm.from_function(outcomes, start=(0,) * count, actions=range(2**count), **settings)


def fishery(rng):
    """A stock that grows by chance, and collapses if it is too low."""
    most, growth, shares = _size(rng, 30, 1000), rng.uniform(0.2, 0.8), int(rng.integers(4, 10))

    def outcomes(fish, effort):
        left = fish - (caught := fish * effort // (shares + 2))
        mean = left + growth * left * (1 - left / most) * (1 if 10 * left > most else -1)
        for chance, weather in (0.25, 0.85), (0.5, 1.0), (0.25, 1.15):
            yield chance, min(round(mean * weather), most), caught

    return bm.from_function(
        outcomes, start=most // 2, actions=range(shares), discount=_discount(rng)
    )


def fares(rng):
    """Seats to sell before a deadline, at a price chosen each day. Discount 1."""
    seats, days = _size(rng, 4, 40), _size(rng, 15, 120)
    prices, rush = np.linspace(50, 300, int(rng.integers(3, 7))).tolist(), rng.uniform(60, 160)

    def outcomes(state, price):
        left, day = state
        chance = float(np.exp(-price / (rush * (1 + day / days))))
        yield chance, (left - 1, day + 1), price, left == 1 or day + 1 == days
        yield 1 - chance, (left, day + 1), 0.0, day + 1 == days

    return bm.from_function(outcomes, start=(seats, 0), actions=prices, discount=1)


def roads(rng):
    """The quickest way round a ring of towns, where any road may be jammed. Discount 1."""
    towns, exits = _size(rng, 20, 600), int(rng.integers(3, 6))
    hops = rng.integers(-4, 8, (towns, exits))
    hops[:, 0] = 1
    times, jams = rng.uniform(1, 10, hops.shape), rng.uniform(0, 0.3, hops.shape)

    def outcomes(town, road):
        to = int(np.clip(town + hops[town, road], 0, towns - 1))
        yield 1 - jams[town, road], to, times[town, road], to == towns - 1
        yield jams[town, road], town, 3 * times[town, road], False

    return bm.from_function(outcomes, start=0, actions=range(exits), discount=1, minimize=True)


def battery(rng):
    """Buy and sell power as its price wanders."""
    room, levels, loss = _size(rng, 5, 100), _size(rng, 5, 50), rng.uniform(0.02, 0.2)

    def outcomes(state, bought):
        charge, level = state
        paid = bought * (10 + 40 * level / levels) * (1 + loss * np.sign(bought))
        rise = 0.7 - 0.6 * level / (levels - 1)
        for chance, move in (rise, 1), (0.2, 0), (0.8 - rise, -1):
            yield chance, (charge + bought, min(max(level + move, 0), levels - 1)), -paid

    def trades(state):
        return [each for each in range(-2, 3) if 0 <= state[0] + each <= room]

    return bm.from_function(outcomes, start=(0, levels // 2), actions=trades, discount=0.99)


def desks(rng):
    """Send each caller to one of two queues, or away. The cost is per step, for ever."""
    room, arrive = _size(rng, 5, 25), rng.uniform(0.3, 0.5)
    fast, away = rng.uniform(0.55, 0.8) * (1 - arrive), rng.uniform(10, 80)

    def outcomes(state, desk):
        first, second = state
        joined = min(first + (desk == 0), room), min(second + (desk == 1), room)
        yield arrive, joined, sum(state) + away * (joined == state)
        yield fast, (max(first - 1, 0), second), sum(state)
        yield 1 - arrive - fast, (first, max(second - 1, 0)), sum(state)

    return bm.from_function(outcomes, start=(0, 0), actions=range(3), average=True, minimize=True)


def prospects(rng):
    """A tree of choices, whose leaves pay seldom and much, or often and little."""
    depth, width = int(rng.integers(2, 6)), int(rng.integers(2, 5))
    means, odds = rng.uniform(0, 1, width**depth), 10 ** rng.uniform(-2, 0, width**depth)

    def outcomes(state, branch):
        level, node = state[0] + 1, state[1] * width + branch
        if level < depth:
            yield 1.0, (level, node), 0.0, False
        else:
            yield odds[node], state, means[node] / odds[node], True
            yield 1 - odds[node], state, 0.0, True

    return bm.from_function(outcomes, start=(0, 0), actions=range(width), discount=1)


DESIGN: tuple[Family, ...] = (graph, terrain, stock, climb)
HELD_BACK: tuple[Family, ...] = (plant, fishery, fares, roads, battery, desks, prospects)


def fresh(families: tuple[Family, ...], count: int, seed: int = 0) -> dict[str, bm.MDP]:
    """`count` problems of each family, with rewards on scales from 0.01 to 1,000."""
    problems = {}
    for number in range(seed, seed + count):
        for family in families:
            rng = np.random.default_rng([number, *family.__name__.encode()])
            mdp, scale = family(rng), 10 ** rng.uniform(-2, 3)
            table = mdp.transitions._replace(reward=mdp.transitions.reward * scale)
            problems[f"{family.__name__} {number}"] = dataclasses.replace(mdp, transitions=table)
    return problems


def lost_sales() -> bm.MDP:
    """Lead time 3, Poisson(5) demand, holding 1 and penalty 9. The best cost is 654."""
    demands = _poisson(5, 30)

    def outcomes(state, order):
        for demand, chance in demands:
            left, lost = max(state[0] - demand, 0), max(demand - state[0], 0)
            yield chance, (left + state[1], state[2], order), left + 9 * lost

    def orders(state):
        return range(min(10, 30 - sum(state)) + 1)

    return bm.from_function(outcomes, start=(5, 5, 5), actions=orders, discount=0.99, minimize=True)


def hidden(mdp: bm.MDP, **settings) -> bm.Simulator:
    """A simulator of `mdp`. A state is its position, and an action its place among the state's."""
    table, first_pair, counts = mdp.transitions, mdp.choices.first_pair, mdp.choices.counts
    first, reward, ended = table.first, table.reward, table.terminated
    after = table.next_state.astype(np.int64)
    passed = np.append(0, table.probability.cumsum())
    passed = passed[1:] - np.repeat(passed[first[:-1]], np.diff(first))
    starts = np.cumsum(mdp.start)

    def draw(totals, low, high, chance):
        while low < high:
            middle = (low + high) // 2
            if totals[middle] <= chance:
                low = middle + 1
            else:
                high = middle
        return low

    def reset(rng):
        return draw(starts, 0, len(starts) - 1, rng.random())

    def step(state, action, rng):
        pair = first_pair[state] + action
        at = draw(passed, int(first[pair]), int(first[pair + 1]) - 1, rng.random())
        return int(after[at]), float(reward[at]), bool(ended[at])

    objective = mdp.objective
    aim = {"average": True} if objective.average else {"discount": objective.discount}
    settings = aim | {"minimize": objective.minimize} | settings
    return bm.from_simulator(reset, step, lambda state: range(counts[state]), **settings)


def revealed(mdp: bm.MDP, run: bm.Run) -> TablePolicy:
    """The policy of a table that was learned on `hidden(mdp)`, as one for `mdp`."""
    states, places = list(run.states), np.zeros(len(mdp.states), np.int64)
    places[states] = [action or 0 for action in run.policy.actions(states)]
    choices = mdp.choices
    return TablePolicy(choices, np.where(choices.counts > 0, choices.first_pair[:-1] + places, -1))
