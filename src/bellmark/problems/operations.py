"""Classic problems of stock, upkeep and harvest."""

from collections.abc import Iterator, Sequence
from itertools import product
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.model.per_state import ROUNDING
from bellmark.sources.function import from_function

Listed = Iterator[tuple[Any, ...]]


def forest(
    ages: int = 3,
    fire: float = 0.1,
    old_growth_reward: float = 4.0,
    old_timber_reward: float = 2.0,
    **settings: Unpack[Settings],
) -> MDP:
    """Cut a stand of trees, or wait for old growth. Discount 0.9.

    The stand has one of so many `ages`, and burns with probability `fire` in a step. At the oldest,
    waiting pays `old_growth_reward` and cutting `old_timber_reward`. Cutting younger trees pays 1.

    >>> round(bm.solve(bm.problems.forest()).value(0), 3)
    26.244
    """
    oldest, fire = check_count("ages", ages, 2) - 1, check_number("fire", fire, 0, 1)

    def outcomes(age: int, action: str) -> Listed:
        if action == "cut":
            yield 1.0, 0, old_timber_reward if age == oldest else min(age, 1)
        else:
            reward = old_growth_reward if age == oldest else 0
            yield fire, 0, reward
            yield 1 - fire, min(age + 1, oldest), reward

    settings = with_defaults(settings, {"discount": 0.9})
    return from_function(outcomes, states=range(oldest + 1), actions=["wait", "cut"], **settings)


def inventory(
    capacity: int = 3,
    demand: float | Sequence[float] = (0.25, 0.5, 0.25),
    order_cost: float = 4.0,
    unit_cost: float = 2.0,
    holding_cost: float = 1.0,
    price: float = 8.0,
    **settings: Unpack[Settings],
) -> MDP:
    """Puterman's shop: how much to order, when unmet demand is lost. Discount 0.95.

    The shop holds up to `capacity` units, which sell at `price`. `demand` gives the probabilities
    of 0, 1, 2, ... units, or the mean of a Poisson number. An order costs `order_cost`, plus
    `unit_cost` a unit. Each unit on the shelf after delivery costs `holding_cost`.

    >>> best = bm.solve(bm.problems.inventory())
    >>> [best.action(stock) for stock in range(4)]
    [3, 0, 0, 0]
    """
    capacity = check_count("capacity", capacity, 1, 900)
    if isinstance(demand, Real):
        chances = _poisson(check_number("demand", demand, 0), capacity).tolist()
    else:
        chances = [check_number("Each demand probability", p, 0, 1) for p in np.ravel(demand)]
    if abs(sum(chances) - 1) > ROUNDING:
        raise ModelError(f"The demand probabilities sum to {sum(chances):g}. Make them sum to 1.")
    selling_out = [sum(chances[stocked:]) for stocked in range(capacity + 1)]

    def outcomes(stock: int, order: int) -> Listed:
        stocked = stock + order
        cost = order_cost * (order > 0) + unit_cost * order + holding_cost * stocked
        for sold, chance in enumerate(chances[:stocked]):
            yield chance, stocked - sold, price * sold - cost
        yield selling_out[stocked], 0, price * stocked - cost

    return from_function(
        outcomes,
        states=range(capacity + 1),
        actions=lambda stock: range(capacity - stock + 1),
        **with_defaults(settings, {"discount": 0.95}),
    )


def machine_replacement(
    levels: int = 10,
    wear: float = 0.3,
    running_cost: float = 1.0,
    replacement_cost: float = 20.0,
    **settings: Unpack[Settings],
) -> MDP:
    """Keep a machine that costs more as it wears, or replace it. Costs, at discount 0.95.

    It has one of so many `levels`, and goes up one with probability `wear`. A step costs
    `running_cost` times the level, or `replacement_cost` to return to level 0.

    >>> best = bm.solve(bm.problems.machine_replacement())
    >>> best.action(3), best.action(4)
    ('keep', 'replace')
    """
    worst, wear = check_count("levels", levels, 2) - 1, check_number("wear", wear, 0, 1)

    def outcomes(level: int, action: str) -> Listed:
        if action == "replace":
            yield 1.0, 0, replacement_cost
        else:
            yield 1 - wear, level, running_cost * level
            yield wear, min(level + 1, worst), running_cost * level

    settings = with_defaults(settings, {"discount": 0.95, "minimize": True})
    return from_function(outcomes, states=range(worst + 1), actions=["keep", "replace"], **settings)


def car_rental(
    capacity: int = 20,
    most_moved: int = 5,
    price: float = 10.0,
    moving_cost: float = 2.0,
    **settings: Unpack[Settings],
) -> MDP:
    """Jack's car rental: how many cars to move overnight from the first lot to the second.

    Each lot holds `capacity` cars. Up to `most_moved` can be moved, for `moving_cost` each, and a
    rental earns `price`. Requests are Poisson with means 3 and 4, and returns with means 3 and 2.
    A move pays the day's expected takings. Discount 0.9.

    >>> bm.solve(bm.problems.car_rental()).action((20, 0))
    5
    """
    capacity = check_count("capacity", capacity, 1, 40)
    most_moved = check_count("most_moved", most_moved, 0)
    first_day, first_rented = _rental_day(capacity, 3, 3)
    second_day, second_rented = _rental_day(capacity, 4, 2)
    lots = list(product(range(capacity + 1), repeat=2))

    def outcomes(cars: tuple[int, int], moved: int) -> Listed:
        first, second = min(cars[0] - moved, capacity), min(cars[1] + moved, capacity)
        reward = price * (first_rented[first] + second_rented[second]) - moving_cost * abs(moved)
        chances = np.outer(first_day[first], second_day[second]).ravel().tolist()
        return zip(chances, lots, [float(reward)] * len(lots), strict=True)

    return from_function(
        outcomes,
        states=lots,
        compile=False,
        actions=lambda cars: range(-min(cars[1], most_moved), min(cars[0], most_moved) + 1),
        **with_defaults(settings, {"discount": 0.9, "state_names": ("first", "second")}),
    )


def _rental_day(capacity: int, requests: float, returns: float) -> tuple[np.ndarray, np.ndarray]:
    """By the morning's count of cars: the chances of the evening's, and the mean number rented."""
    evening, mean_rented = np.zeros((capacity + 1, capacity + 1)), np.zeros(capacity + 1)
    for cars in range(capacity + 1):
        for rented, chance in enumerate(_poisson(requests, cars)):
            mean_rented[cars] += chance * rented
            evening[cars, cars - rented :] += chance * _poisson(returns, capacity - cars + rented)
    return evening, mean_rented


def _poisson(mean: float, most: int) -> np.ndarray:
    """The chances of 0 to `most`, where the last stands for `most` or more."""
    from scipy.special import gammainc, gammaln, xlogy

    counts = np.arange(most)
    chances = np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))
    return np.append(chances, gammainc(most, mean) if most else 1.0)
