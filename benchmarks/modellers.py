"""Problems as modellers write them, for judging how much plain Python compiles.

Each function here returns a builder's name and its arguments. These shaped the compiler; those in
modellers_held_back.py were written once it was finished.
"""

import itertools
import math
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import stats


def newsvendor_with_backorders():
    holding, backorder, fixed = 1.0, 9.0, 20

    def cost(level):
        return holding * max(level, 0) + backorder * max(-level, 0)

    def step(level, order, rng):
        level = max(min(level + order, 30) - rng.poisson(4), -10)
        return level, -cost(level) - (fixed if order > 0 else 0), False

    return "simulator", step, lambda rng: 0, list(range(0, 21, 5))


def pipeline():
    def step(state, order, rng):
        stock, *on_the_way = state
        demand = int(rng.integers(0, 6))
        sales = min(stock, demand)
        on_the_way.append(order)
        arriving = on_the_way.pop(0)
        stock = min(stock - sales + arriving, 15)
        return (stock, *on_the_way), 5 * sales - 2 * order - 0.1 * stock, False

    return "simulator", step, lambda rng: (5, 0, 0), range(6)


def windy_maze():
    moves = {"N": (0, 1), "S": (0, -1), "E": (1, 0), "W": (-1, 0)}
    walls = {(2, 2), (2, 3), (3, 2), (5, 5), (6, 1)}

    def step(position, action, rng):
        if rng.random() < 0.1:
            action = rng.choice(list(moves))
        dx, dy = moves[action]
        x, y = position[0] + dx, position[1] + dy
        if (x, y) in walls or not (0 <= x < 8 and 0 <= y < 8):
            x, y = position
        return (x, y), 10.0 if (x, y) == (7, 7) else -1.0, (x, y) == (7, 7)

    return "simulator", step, lambda rng: (0, 0), list(moves)


def battery():
    prices = np.array([20, 18, 17, 25, 40, 55, 48, 30], dtype=float)

    def step(state, action, rng):
        charge, hour = state
        flow = {"buy": 1, "hold": 0, "sell": -1}[action]
        new_charge = int(np.clip(charge + flow, 0, 10))
        price = prices[hour] * np.exp(rng.normal(0, 0.2))
        return (new_charge, (hour + 1) % len(prices)), -(new_charge - charge) * price, False

    return "simulator", step, lambda rng: (0, 0), ["buy", "hold", "sell"]


def blackjack():
    deck = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10]

    def total(hand):
        return sum(hand) + 10 if 1 in hand and sum(hand) <= 11 else sum(hand)

    def step(state, action, rng):
        points, shown = state
        if action == "hit":
            points += int(rng.choice(deck))
            return (points, shown), -1 if points > 21 else 0, points > 21
        dealer = [shown, rng.choice(deck)]
        while total(dealer) < 17:
            dealer.append(rng.choice(deck))
        score = 0 if total(dealer) > 21 else total(dealer)
        return state, float(np.sign(points - score)), True

    return "simulator", step, lambda rng: (12, int(rng.integers(1, 11))), ["hit", "stick"]


def epidemic():
    def step(state, action, rng):
        rate = 0.3 * (0.4 if action == "close" else 1.0)
        caught = rng.binomial(state["well"], 1 - math.exp(-rate * state["ill"] / 50))
        cured = rng.binomial(state["ill"], 0.15)
        after = {"well": state["well"] - caught, "ill": state["ill"] + caught - cured}
        return after, -after["ill"] - 3 * (action == "close"), after["ill"] == 0

    return "simulator", step, lambda rng: {"well": 47, "ill": 3}, ["open", "close"]


def parallel_queues():
    rates = [0.5, 0.3, 0.2]

    def step(queues, target, rng):
        queues = list(queues)
        if rng.random() < 0.7:
            queues[target] = min(queues[target] + 1, 8)
        for i, rate in enumerate(rates):
            if queues[i] > 0 and rng.random() < rate:
                queues[i] -= 1
        return tuple(queues), -sum(queues), False

    return "simulator", step, lambda rng: (0, 0, 0), [0, 1, 2]


def pendulum():
    def step(state, torque, rng):
        angle, speed = state
        speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
        angle = (angle + speed * 0.05 + np.pi) % (2 * np.pi) - np.pi
        return np.array([angle, speed]), -(angle**2 + 0.1 * speed**2), False

    return "simulator", step, lambda rng: rng.uniform(-1, 1, size=2), [-2.0, 0.0, 2.0]


def car_rental():
    @lru_cache(None)
    def poisson(n, mean):
        return math.exp(-mean) * mean**n / math.factorial(n)

    def outcomes(state, moved):
        first, second = min(state[0] - moved, 8), min(state[1] + moved, 8)
        for a in range(12):
            for b in range(12):
                p = poisson(a, 2) * poisson(b, 1)
                rented = min(a, first), min(b, second)
                after = min(first - rented[0] + 2, 8), min(second - rented[1] + 1, 8)
                yield p, after, 10 * sum(rented) - 2 * abs(moved)

    return "function", outcomes, (4, 4), lambda s: range(-min(s[1], 3), min(s[0], 3) + 1)


def machine():
    wear = {
        "new": {"new": 0.7, "used": 0.3},
        "used": {"used": 0.6, "worn": 0.3, "broken": 0.1},
        "worn": {"worn": 0.5, "broken": 0.5},
        "broken": {"broken": 1.0},
    }
    income = {"new": 100, "used": 80, "worn": 40, "broken": 0}

    def outcomes(condition, action):
        if action == "replace":
            return [(1.0, "new", -150)]
        return [(p, after, income[condition]) for after, p in wear[condition].items()]

    return "function", outcomes, "new", ["run", "replace"]


def components():
    failure = [0.01, 0.05, 0.2, 0.5, 1.0]

    def outcomes(ages, replace):
        ages = tuple(0 if new else age for age, new in zip(ages, replace, strict=True))
        cost = 10 * sum(replace) + (25 if any(replace) else 0)
        for failed in itertools.product([False, True], repeat=len(ages)):
            p = 1.0
            for age, fails in zip(ages, failed, strict=True):
                p *= failure[age] if fails else 1 - failure[age]
            after = tuple(0 if f else min(a + 1, 4) for a, f in zip(ages, failed, strict=True))
            yield p, after, -cost - 100 * sum(failed)

    return "function", outcomes, (0, 0, 0), list(itertools.product([0, 1], repeat=3))


def seats():
    state_type = namedtuple("Seats", "left days")

    def outcomes(state, price):
        if state.days == 0 or state.left == 0:
            return [(1.0, "gone", 0.0, True)]
        mean, result = 6 * math.exp(-price / 100), []
        for sold in range(state.left):
            after = state._replace(left=state.left - sold, days=state.days - 1)
            result.append((stats.poisson.pmf(sold, mean), after, price * sold))
        rest = stats.poisson.sf(state.left - 1, mean)
        return [*result, (rest, state_type(0, state.days - 1), price * state.left)]

    return "function", outcomes, state_type(8, 5), [80, 120, 160]


def dice():
    def outcomes(state, action):
        banked, turn = state
        if action == "hold":
            yield 1, (banked + turn, 0), -1, banked + turn >= 30
            return
        chances = defaultdict(float)
        for face in range(1, 7):
            chances[(banked, 0) if face == 1 else (banked, min(turn + face, 30))] += 1 / 6
        for after, p in chances.items():
            yield p, after, -1 if after[1] == 0 else 0

    return "function", outcomes, (0, 0), ["roll", "hold"]


def savings():
    @dataclass
    class Model:
        rate: float = 1.03
        aversion: float = 2.0
        wages: tuple = (0.5, 1.0, 2.0)

        def utility(self, eaten):
            return eaten ** (1 - self.aversion) / (1 - self.aversion)

    model, grid = Model(), np.linspace(0, 5, 25)
    moves = np.array([[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8]])

    def outcomes(state, kept):
        wealth, job = state
        eaten = model.rate * grid[wealth] + model.wages[job] - grid[kept]
        reward = model.utility(eaten) if eaten > 0 else -np.inf
        return [(moves[job, k], (kept, k), reward) for k in range(3)]

    return "function", outcomes, (0, 1), range(25)


def blood_bank():
    def step(state, order, demand):
        stock = [order, *state]
        for i in range(len(stock) - 1, -1, -1):
            used = min(stock[i], demand)
            stock[i] -= used
            demand -= used
        return tuple(stock[:-1]), -(order + 8 * demand + 5 * stock[-1])

    return "dynamics", step, dict.fromkeys(["a", "b", "c"], range(5)), range(5), stats.poisson(2)


def tandem():
    def step(state, speed, event):
        first, second = state
        if event == "arrival":
            first = min(first + 1, 9)
        elif (event == "first" or (event == "extra" and speed == "fast")) and first and second < 9:
            first, second = first - 1, second + 1
        elif event == "second":
            second = max(second - 1, 0)
        return (first, second), -(first + 2 * second) - 3 * (speed == "fast")

    events = {"arrival": 0.3, "first": 0.2, "extra": 0.15, "second": 0.35}
    return "dynamics", step, {"first": range(10), "second": range(10)}, ["slow", "fast"], events


def reservoir():
    def step(state, release, weather):
        rain, dry = weather
        level = state.level + rain * (2 if state.season == "wet" else 1)
        release = min(release, level)
        spilt = max(level - release - 20, 0)
        season = ("dry" if state.season == "wet" else "wet") if dry else state.season
        return (level - release - spilt, season), math.sqrt(release) - 0.5 * spilt

    parts = {"level": range(21), "season": ["wet", "dry"]}
    return "dynamics", step, parts, range(6), [stats.binom(4, 0.4), {True: 0.1, False: 0.9}]


def fishery():
    grid = np.round(np.linspace(0, 1, 21), 2)

    def step(state, share, shock):
        left = state.stock * (1 - share)
        grown = left + shock * 0.8 * left * (1 - left)
        return (grid[np.abs(grid - grown).argmin()],), state.stock * share

    return "dynamics", step, {"stock": grid}, [0, 0.1, 0.25, 0.5], {0.5: 0.25, 1.0: 0.5, 1.5: 0.25}
