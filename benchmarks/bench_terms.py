"""Stages, rates and measures, each beside what a modeller would write without it.

Times are for building and solving, as processor time.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.stats import poisson

import bellmark as bm
from benchmarks.harness import show_table, verdict

WEEKS, CAPACITY, DEMANDS = 52, 100, 41
CHANCE = poisson.pmf(np.arange(DEMANDS), 12 + 8 * np.sin(2 * np.pi * np.c_[:WEEKS] / WEEKS))
CHANCE /= CHANCE.sum(axis=1, keepdims=True)
CHANCES = CHANCE.tolist()
ROOM, ARRIVAL, SPEEDS, SECOND = 300, 4.0, (3.0, 6.0), 5.0


def cost(stock, order, demand):
    return 20 * (order > 0) + max(stock + order - demand, 0) + 9 * max(demand - stock - order, 0)


def week(stock, order, stage):
    for demand in range(DEMANDS):
        yield CHANCES[stage][demand], max(stock + order - demand, 0), cost(stock, order, demand)


def orders(stock):
    return range(CAPACITY - stock + 1)


def by_stage():
    return bm.from_function(week, actions=orders, start=0, horizon=WEEKS, minimize=True)


def by_dynamics():
    return bm.from_dynamics(
        lambda stock, order, demand: (max(stock + order - demand, 0), cost(stock, order, demand)),
        states=range(CAPACITY + 1),
        actions=orders,
        noise=range(DEMANDS),
        chance=lambda stock, order, demand, stage: CHANCES[stage][demand],
        start=0,
        horizon=WEEKS,
        minimize=True,
    )


def week_in_state(compile):
    def outcomes(state, order):
        stage, stock = state
        for demand in range(DEMANDS):
            left = max(stock + order - demand, 0)
            yield CHANCES[stage][demand], (stage + 1, left), cost(stock, order, demand)

    return bm.from_function(
        outcomes,
        actions=lambda state: orders(state[1]) if state[0] < WEEKS else (),
        start=(0, 0),
        discount=1,
        minimize=True,
        compile=compile,
    )


def events(queues, fast):
    first, second = queues
    yield ARRIVAL, (min(first + 1, ROOM), second), 50.0 * (first == ROOM)
    yield SPEEDS[fast] * (first > 0 and second < ROOM), (first - 1, second + 1), 0.0
    yield SECOND * (second > 0), (first, second - 1), 0.0


def holding(queues, fast):
    return queues[0] + 2.0 * queues[1] + 8.0 * fast


QUEUES = {"actions": [0, 1], "start": (0, 0), "minimize": True}
TICKS = ARRIVAL + max(SPEEDS) + SECOND


def by_rates(**objective):
    return bm.from_rates(events, reward_rate=holding, **QUEUES, **objective)


def uniformised(discount=None):
    """Its rewards are scaled so that it has the same value."""
    fading = 0.0 if discount is None else -np.log(discount)
    scale = 1.0 if discount is None else 1 / (TICKS + fading)

    def outcomes(queues, fast):
        idle, held = TICKS, holding(queues, fast)
        for rate, following, paid in events(queues, fast):
            idle -= rate
            yield rate / TICKS, following, scale * (held + TICKS * paid)
        yield idle / TICKS, queues, scale * held

    objective = {"average": True} if discount is None else {"discount": TICKS * scale}
    return bm.from_function(outcomes, **QUEUES, **objective)


def stock(name=None):
    """A shop with its cost and two measures, or with one of those three as its only reward."""
    chosen = ("cost", "lost", "left").index(name) if name else None

    def outcomes(level, order):
        for demand in range(DEMANDS):
            left, lost = max(level + order - demand, 0), max(demand - level - order, 0)
            amounts = cost(level, order, demand), lost, left
            yield CHANCES[0][demand], left, amounts if chosen is None else amounts[chosen]

    return bm.from_function(
        outcomes,
        actions=lambda level: range(501 - level),
        start=0,
        average=True,
        minimize=True,
        measures=None if name else ["lost", "left"],
    )


def rebuilt() -> float:
    best = bm.solve(stock("cost"))
    return [bm.evaluate(stock(name), best).gain for name in ("lost", "left")][0]  # noqa: RUF015


def worth(build: Callable[..., bm.MDP], **settings) -> Callable[[], float]:
    return lambda: bm.solve(build(**settings)).start_value


def timed(work: Callable[[], float], repeats: int) -> tuple[float, float]:
    times = []
    for _ in range(repeats):
        began, value = time.process_time(), work()
        times.append(time.process_time() - began)
    return min(times), value


def rows() -> Iterator[list[object]]:
    in_python = timed(worth(week_in_state, compile=False), 1)
    compiled, rates = partial(week_in_state, None), worth(by_rates, average=True)
    for name, ours, other, theirs, target in [
        ("52 weeks, `stage`", worth(by_stage), "week in the state, in Python", in_python, 10),
        ("52 weeks, dynamics", worth(by_dynamics), "week in the state, in Python", in_python, 10),
        ("52 weeks, `stage`", worth(by_stage), "week in the state, compiled", worth(compiled), 0.5),
        ("Two queues, average", rates, "uniformised", worth(uniformised), 0.5),
        (
            "Two queues, discounted",
            worth(by_rates, discount=0.9),
            "uniformised",
            worth(uniformised, discount=0.9),
            0.5,
        ),
        (
            "Two measures",
            lambda: bm.solve(stock()).measures["lost"],
            "rebuilt for each",
            rebuilt,
            1,
        ),
    ]:
        own, value = timed(ours, 3)
        seconds, right = timed(theirs, 3) if callable(theirs) else theirs
        met = seconds / own >= target and np.isclose(value, right, rtol=1e-7)
        yield [name, own, other, seconds, seconds / own, target, verdict(met)]


if __name__ == "__main__":
    header = ["Model", "Seconds", "Beside", "Seconds", "Ratio", "Target", ""]
    show_table("Stages, rates and measures", header, rows())
