"""More problems as modellers write them. These were written once the compiler was finished."""

import heapq
import math
from collections import Counter, deque
from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import stats


def taxi_rank():
    zones = ["airport", "centre", "suburb"]
    fares = {("airport", "centre"): 30, ("centre", "airport"): 25, ("centre", "suburb"): 12}
    chance_of_fare = {"airport": 0.9, "centre": 0.6, "suburb": 0.2}

    def step(state, action, rng):
        zone, hour = state
        reward = -1
        if action != "wait":
            zone = action.removeprefix("to ")
        elif rng.random() < chance_of_fare[zone]:
            destination = zones[rng.integers(len(zones))]
            reward, zone = fares.get((zone, destination), 8), destination
        return (zone, hour + 1), reward, hour + 1 >= 12

    return "simulator", step, lambda rng: ("centre", 0), ["wait"] + [f"to {z}" for z in zones]


def hospital():
    @dataclass(frozen=True)
    class Ward:
        beds: int = 0
        waiting: int = 0

    def step(ward, admit, rng):
        admit = min(admit, ward.waiting, 12 - ward.beds)
        leaving = sum(rng.random() < 0.25 for _ in range(ward.beds))
        ward = replace(ward, beds=ward.beds + admit - leaving, waiting=ward.waiting - admit)
        urgent, planned = rng.poisson([1.0, 2.0])
        turned_away = max(0, ward.beds + urgent - 12)
        after = Ward(int(min(ward.beds + urgent, 12)), int(min(ward.waiting + planned, 10)))
        return after, -20 * turned_away - after.waiting, False

    return "simulator", step, lambda rng: Ward(), range(4)


def noughts_and_crosses():
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]

    def wins(board, mark):
        return any(all(board[i] == mark for i in line) for line in lines)

    def free(board):
        return [i for i, cell in enumerate(board) if cell == " "]

    def step(board, move, rng):
        board = list(board)
        board[move] = "X"
        if wins(board, "X") or not free(board):
            return tuple(board), int(wins(board, "X")), True
        board[rng.choice(free(board))] = "O"
        return tuple(board), -int(wins(board, "O")), wins(board, "O")

    return "simulator", step, lambda rng: (" ",) * 9, free


def option():
    drift, volatility, strike, days = 0.05, 0.3, 100, 20

    def step(state, action, rng):
        price, day = state
        if action == "exercise" or day == days:
            return state, max(strike - price, 0), True
        shock = (drift - volatility**2 / 2) / 250 + volatility * rng.standard_normal() / 250**0.5
        return (round(price * math.exp(shock), 1), day + 1), 0, False

    return "simulator", step, lambda rng: (100.0, 0), ["hold", "exercise"]


def beer_game():
    def step(state, order, rng):
        stock, shipping = state[0], deque(state[1:])
        shipping.append(order)
        stock += shipping.popleft() - rng.choice([2, 4, 8], p=[0.25, 0.5, 0.25])
        stock = int(np.clip(stock, -12, 20))
        return (stock, *shipping), -(0.5 * stock if stock > 0 else -stock), False

    return "simulator", step, lambda rng: (8, 4, 4), [0, 4, 8]


def lift():
    class Move(IntEnum):
        DOWN = -1
        STAY = 0
        UP = 1

    def step(state, move, rng):
        floor, calls = state
        floor = max(0, min(4, floor + move))
        calls = tuple(
            False if i == floor and move == Move.STAY else called or rng.random() < 0.05
            for i, called in enumerate(calls)
        )
        return (floor, calls), -calls.count(True), False

    return "simulator", step, lambda rng: (0, (False,) * 5), list(Move)


def job_shop():
    def step(state, rule, rng):
        jobs = [length for length in state if length]
        if rng.random() < 0.6 and len(jobs) < 4:
            jobs.append(int(rng.geometric(0.4)) % 5 + 1)
        if jobs:
            heapq.heapify(jobs)
            length = heapq.heappop(jobs) if rule == "shortest" else jobs.pop()
            jobs += [length - 1] if length > 1 else []
        return tuple(sorted(jobs + [0] * (4 - len(jobs)))), -len(jobs), False

    return "simulator", step, lambda rng: (0, 0, 0, 0), ["shortest", "other", "same"]


def advertising():
    class Market:
        def __init__(self, size, churn):
            self.size, self.churn = size, churn
            self.effects = np.array([0.02, 0.08, 0.12])

        def reset(self, rng):
            return 5

        def step(self, customers, spend, rng):
            won = rng.binomial(self.size - customers, self.effects[spend])
            lost = rng.binomial(customers, self.churn)
            return customers + won - lost, 2.0 * customers - 8 * spend**1.5, False

    market = Market(60, 0.1)
    return "simulator", market.step, market.reset, [0, 1, 2]


def secretary():
    def outcomes(state, action, n=40):
        seen, best = state
        if action == "hire" or seen == n:
            return [(1, "done", Fraction(seen, n) if best else 0, True)]
        p = Fraction(1, seen + 1)
        return [(p, (seen + 1, True), 0), (1 - p, (seen + 1, False), 0)]

    return "function", outcomes, (1, True), ["hire", "pass"]


def trial():
    class Counts(NamedTuple):
        wins: tuple
        losses: tuple

    def bump(counts, arm):
        return counts[:arm] + (counts[arm] + 1,) + counts[arm + 1 :]  # noqa: RUF005

    def outcomes(state, arm):
        p = (state.wins[arm] + 1) / (state.wins[arm] + state.losses[arm] + 2)
        over = sum(state.wins) + sum(state.losses) == 7
        yield p, Counts(bump(state.wins, arm), state.losses), 1, over
        yield 1 - p, Counts(state.wins, bump(state.losses, arm)), 0, over

    return "function", outcomes, Counts((0, 0), (0, 0)), [0, 1]


def frozen_pond():
    pond = ["SFFFF", "FHFFH", "FFFHF", "HFFFG"]
    turns = {"L": "UD", "R": "UD", "U": "LR", "D": "LR"}
    steps = {"L": (0, -1), "R": (0, 1), "U": (-1, 0), "D": (1, 0)}

    def outcomes(cell, action):
        result = []
        for way, p in [(action, 0.8)] + [(side, 0.1) for side in turns[action]]:
            row = min(max(cell[0] + steps[way][0], 0), len(pond) - 1)
            column = min(max(cell[1] + steps[way][1], 0), len(pond[0]) - 1)
            ground = pond[row][column]
            result.append((p, (row, column), float(ground == "G"), ground in "GH"))
        return result

    return "function", outcomes, (0, 0), list("LRUD")


def overbooking():
    def outcomes(state, accept):
        booked, days = state["booked"], state["days"]
        if days == 0:
            bumped = sum(
                math.comb(booked, k) * 0.9**k * 0.1 ** (booked - k) * (k - 10)
                for k in range(11, booked + 1)
            )
            return [(1, state, -300 * bumped, True)]
        asking = stats.binom(3, 0.4)
        return [
            (
                asking.pmf(k),
                {"booked": booked + min(k, accept), "days": days - 1},
                99 * min(k, accept),
            )
            for k in range(4)
        ]

    return "function", outcomes, {"booked": 0, "days": 6}, range(4)


def yahtzee():
    def outcomes(state, keep):
        dice, throws = state
        kept = [die for die in dice if die == keep]
        if throws == 0 or len(kept) == len(dice):
            yield 1, state, max(Counter(dice).values()), True
            return
        for face in range(1, 7):
            after = sorted([*kept, face, *[die for die in dice if die != keep][1:]])
            yield 1 / 6, (tuple(after), throws - 1), 0

    return "function", outcomes, ((1, 2, 3), 3), range(1, 7)


def deliveries():
    distance = [[0, 4, 7, 3], [4, 0, 2, 5], [7, 2, 0, 6], [3, 5, 6, 0]]

    def outcomes(state, town):
        here, left = state
        left = left - {town}
        return [(0.8, (town, left), -distance[here][town]), (0.2, state, -1)]

    return "function", outcomes, (0, frozenset({1, 2, 3})), lambda state: sorted(state[1])


def two_suppliers():
    costs = {"slow": 1.0, "fast": 1.6, "holding": 0.2, "backlog": 3.0}

    def step(state, orders, demand):
        slow, fast = orders
        level = max(-5, min(state.level + state.coming + fast - demand, 12))
        cost = costs["slow"] * slow + costs["fast"] * fast
        cost += costs["holding"] * level if level >= 0 else -costs["backlog"] * level
        return state._replace(level=level, coming=slow), -cost

    orders = [(slow, fast) for slow in range(4) for fast in range(3)]
    return (
        "dynamics",
        step,
        {"level": range(-5, 13), "coming": range(4)},
        orders,
        stats.randint(0, 5),
    )


def wind_farm():
    def step(state, action, noise):
        *wear, weather = state
        shocks, change = noise[:-1], noise[-1]
        repaired = action if action is not None and weather == "calm" else -1
        wear = [
            0 if i == repaired else min(w + s, 3)
            for i, (w, s) in enumerate(zip(wear, shocks, strict=True))
        ]
        weather = {"calm": "rough", "rough": "calm"}[weather] if change else weather
        return (*wear, weather), sum(w < 3 for w in wear) * 10 - 15 * (repaired >= 0)

    parts = {"north": range(4), "south": range(4), "weather": ["calm", "rough"]}
    return (
        "dynamics",
        step,
        parts,
        [None, 0, 1],
        [stats.bernoulli(0.2)] * 2 + [stats.bernoulli(0.3)],
    )


def markdown():
    ladder = (1.0, 0.8, 0.6, 0.4)

    def step(state, cut, shoppers):
        rung = min(state.rung + cut, len(ladder) - 1)
        buyers = int(shoppers / (1 + np.exp(6 * (ladder[rung] - 0.7))))
        sold = min(buyers, state.stock)
        if state.week == 5:
            return state, sold * ladder[rung] + 0.1 * (state.stock - sold), True
        return (state.stock - sold, rung, state.week + 1), sold * ladder[rung], False

    parts = {"stock": range(16), "rung": range(4), "week": range(6)}
    return "dynamics", step, parts, [0, 1], stats.nbinom(4, 0.4)


def cash():
    fees = np.array([[0, 2.0], [3.0, 0]])

    def step(state, transfer, flow):
        balances = np.array(state) + np.array([transfer, -transfer]) + np.array(flow)
        short = np.maximum(-balances, 0).sum()
        fee = fees[int(transfer > 0), int(transfer < 0)] if transfer else 0
        return tuple(np.clip(balances, 0, 8)), -fee - 5 * short - np.dot([0.1, 0.05], balances)

    flow = {-1: 0.3, 0: 0.4, 1: 0.3}
    return "dynamics", step, {"till": range(9), "bank": range(9)}, range(-2, 3), [flow, flow]
