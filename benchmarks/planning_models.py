"""Model families from operations research and economics, for timing the planner."""

from collections.abc import Callable

import numpy as np
from scipy import stats

import bellmark as bm
from bellmark.model.build import build_mdp, group_rows
from bellmark.states.labels import Labels


def table(size, state, action, next_state, probability, reward, **settings) -> bm.MDP:
    """A model from columns that broadcast together, with one entry per outcome."""
    names = "state", "action", "next_state", "probability", "reward"
    columns = np.broadcast_arrays(state, action, next_state, probability, reward)
    kept = (columns[3] > 0) & np.isfinite(columns[4])
    choices, raw, _ = group_rows(
        Labels(range(size)),
        Labels(range(int(np.max(action)) + 1)),
        **{name: column[kept] for name, column in zip(names, columns, strict=True)},
    )
    return build_mdp(choices, raw, settings)


def shuffled(mdp: bm.MDP) -> bm.MDP:
    """The same model with its states in a random order."""
    name = np.random.default_rng(0).permutation(len(mdp.states))
    old, sizes = mdp.transitions, np.diff(mdp.transitions.first)
    choices, raw, _ = group_rows(
        Labels(range(len(name))),
        mdp.choices.actions,
        state=name[np.repeat(mdp.choices.pair_state, sizes)],
        action=np.repeat(mdp.choices.pair_action, sizes),
        next_state=name[old.next_state],
        probability=old.probability,
        reward=old.reward,
        terminated=old.terminated,
    )
    return build_mdp(choices, raw, {"discount": mdp.discount, "minimize": mdp.objective.minimize})


def map_text(side: int, walls: float = 0.2) -> str:
    """Random walls, which seal off some pockets, and exits in the far corner."""
    cells = np.where(np.random.default_rng(0).random((side, side)) < walls, "#", ".").astype("U2")
    cells[:3, -3:] = cells[-3:, :3] = "."
    cells[0, -1], cells[1, -1], cells[-1, 0] = "+1", "-1", "S"
    return "\n".join(map(" ".join, cells.tolist()))


def tandem(capacity: int, arrival: float = 0.3, discount: float = 0.999) -> bm.MDP:
    return bm.problems.tandem_queue(capacity, arrival, holding_cost=0.01, discount=discount)


def bus_engines(miles: int = 5000) -> bm.MDP:
    """Rust's engine replacement: a banded chain with resets, where factorising wins."""
    mile, renew, step = np.ogrid[:miles, :2, :3]
    cost = np.where(renew, 10.0, 1e-5 * mile)
    after = np.minimum(np.where(renew, 0, mile) + step, miles - 1)
    return table(miles, mile, renew, after, np.array([0.35, 0.6, 0.05]), -cost, discount=0.9999)


def service_rates(room: int = 20_000) -> bm.MDP:
    """One queue with a choice of five speeds: tridiagonal, and slow to mix."""
    queue, speed, event = np.ogrid[:room, :5, :3]
    rate = 0.3 + 0.05 * speed
    chance = np.where(event == 0, rate, np.where(event == 2, 0.4, 0.6 - rate))
    after, cost = np.clip(queue + event - 1, 0, room - 1), 1e-4 * queue + 0.1 * speed**2
    return table(room, queue, speed, after, chance, -cost, discount=0.9995)


def growth(points: int = 1500) -> bm.MDP:
    """Deterministic optimal growth: the action is tomorrow's capital."""
    capital = np.linspace(1e-3, 2, points)
    now, saved = np.ogrid[:points, :points]
    return table(
        points, now, saved, saved, 1.0, _log(capital[now] ** 0.65 - capital[saved]), discount=0.95
    )


def savings(points: int = 300, incomes: int = 7) -> bm.MDP:
    """A household that saves against a persistent income shock."""
    wealth, wage = np.linspace(0, 20, points), np.linspace(0.4, 1.6, incomes)
    held, income, saved, later = np.ogrid[:points, :incomes, :points, :incomes]
    chance = np.exp(-(np.subtract.outer(wage, wage) ** 2) / 0.05)
    chance /= chance.sum(axis=1, keepdims=True)
    utility = _log(wage[income] + 1.03 * wealth[held] - wealth[saved])
    state, after = held * incomes + income, saved * incomes + later
    return table(
        points * incomes, state, saved, after, chance[income, later], utility, discount=0.96
    )


def job_search(offers: int = 1500) -> bm.MDP:
    """McCall's search with job loss: refusing draws a new offer, so half the rows are dense."""
    wage, chance = np.linspace(1, 6, offers), stats.betabinom(offers - 1, 20, 10).pmf(range(offers))
    offer, accept, later = np.ogrid[:offers, :2, :offers]
    chances = np.where(accept, 0.98 * (later == offer) + 0.02 * (later == 0), chance[later])
    return table(
        offers, offer, accept, later, chances, np.where(accept, wage[offer], 2), discount=0.99
    )


def seat_pricing(days: int = 400, seats: int = 200) -> bm.MDP:
    """Prices for a flight as departure nears: no cycles but the last."""
    day, left, price, sold = np.ogrid[:days, :seats, :8, :2]
    sells = np.exp(-0.35 * (price + 1)) * (left > 0) * (day > 0)
    after = np.maximum(day - 1, 0) * seats + np.maximum(left - sold, 0)
    chance = np.where(sold, sells, 1 - sells)
    return table(
        days * seats, day * seats + left, price, after, chance, sold * (price + 1.0), discount=0.999
    )


def three_queues(room: int = 35, discount: float = 0.998) -> bm.MDP:
    """One server, and three classes of customer to choose among."""
    state, served, event = np.ogrid[: room**3, :3, :5]
    lengths = [state // room**place % room for place in range(3)]
    after = np.select(
        [event == place for place in range(4)],
        [state + room**place * (lengths[place] < room - 1) for place in range(3)]
        + [state - room**served * (state // room**served % room > 0)],
        state,
    )
    rate = np.array([0.45, 0.5, 0.55])[served]
    chance = np.where(event < 3, 0.15, np.where(event == 3, rate, 0.55 - rate))
    cost = 0.03 * lengths[0] + 0.02 * lengths[1] + 0.01 * lengths[2]
    return table(room**3, state, served, after, chance, -cost, discount=discount)


def option(prices: int = 3000) -> bm.MDP:
    """When to exercise a perpetual put, on a price that takes wide steps."""
    price, exercise, step = np.ogrid[: prices + 1, :2, -10:11]
    over = (exercise == 1) | (price == prices)
    after = np.where(over, prices, np.clip(price + step, 0, prices - 1))
    payoff = exercise * (price < prices) * np.maximum(10 - np.exp(4.6 * price / prices), 0)
    return table(
        prices + 1,
        price,
        exercise,
        after,
        stats.binom(20, 0.5).pmf(step + 10),
        payoff,
        discount=0.9999,
    )


def random_dense(states: int, actions: int, discount: float = 0.95) -> bm.MDP:
    """Every action can lead to every state."""
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(states), (states, actions))
    state, action, after = np.ogrid[:states, :actions, :states]
    reward = rng.normal(size=(states, actions, 1))
    return table(states, state, action, after, chances, reward, discount=discount)


def stochastic_growth(points: int = 200) -> bm.MDP:
    """Growth with a lognormal shock to output, which can reach every level."""
    output = np.linspace(0.05, 4, points)
    now, saved, after = np.ogrid[:points, :points, :points]
    chance = stats.lognorm(0.3, scale=output[:, None] ** 0.4).pdf(output)
    chance /= chance.sum(axis=1, keepdims=True)
    utility = _log(output[now] - output[saved] + 0.01)
    return table(points, now, saved, after, chance[saved, after], utility, discount=0.96)


def harvest(stocks: int = 500, efforts: int = 8) -> bm.MDP:
    """A fishery with noisy regrowth: dense, with no two rows alike, and slow to mix."""
    stock, effort, after = np.ogrid[:stocks, :efforts, :stocks]
    caught = (stock + 1) / stocks * 0.04 * effort
    left = (stock + 1) / stocks - caught
    chance = stats.norm(left + 0.3 * left * (1 - left), 0.04).pdf((after + 1) / stocks)
    chance /= chance.sum(axis=2, keepdims=True)
    return table(stocks, stock, effort, after, chance, caught - 0.002 * effort, discount=0.99)


def perishable(batch: int = 24, demands: int = 16) -> bm.MDP:
    """Stock of three ages, oldest sold first: many outcomes lead to the same next state."""
    state, order, demand = np.ogrid[: batch**3, :batch, :demands]
    chance, unmet, left = stats.poisson(7).pmf(demand), demand, []
    for age in range(3):
        held = state // batch**age % batch
        left, unmet = [*left, np.maximum(held - unmet, 0)], np.maximum(unmet - held, 0)
    after = left[1] + batch * left[2] + batch**2 * order
    cost = 3.0 * order + 5 * unmet + 7 * left[0] + left[1] + left[2]
    return table(batch**3, state, order, after, chance / chance.sum(), -cost, discount=0.99)


def two_machines(levels: int = 200) -> bm.MDP:
    """Replacing both at once shares a fixed cost."""
    state, renew, wear = np.ogrid[: levels**2, :4, :9]
    first, second = np.where(renew & 1, 0, state % levels), np.where(renew & 2, 0, state // levels)
    after = np.minimum(first + wear % 3, levels - 1)
    after = after + levels * np.minimum(second + wear // 3, levels - 1)
    cost = 0.05 * (first + second) + np.array([0, 180, 180, 260])[renew]
    chance = np.outer([0.5, 0.3, 0.2], [0.5, 0.3, 0.2]).ravel()
    return table(levels**2, state, renew, after, chance, -cost, discount=0.995)


def battery(charges: int = 200, prices: int = 50) -> bm.MDP:
    """Buy and sell power at a price that drifts back to its mean."""
    charge, price, bought, step = np.ogrid[:charges, :prices, -10:11, -3:4]
    chance = stats.norm(0.05 * (prices / 2 - price), 1.3).pdf(step)
    chance /= chance.sum(axis=3, keepdims=True)
    kept = np.clip(charge + bought, 0, charges - 1)
    paid = 0.01 * bought * (price + 5) * np.where(bought > 0, 1.1, 0.9)
    after, state = kept * prices + np.clip(price + step, 0, prices - 1), charge * prices + price
    reward = np.where(kept == charge + bought, -paid, -np.inf)
    return table(charges * prices, state, bought + 10, after, chance, reward, discount=0.999)


def shared_link(room: int = 40, lines: int = 70) -> bm.MDP:
    """Which of three classes of call to admit: three dimensions, and slow to mix."""
    state, gates, event = np.ogrid[: room**3, :8, :7]
    calls = [state // room**kind % room for kind in range(3)]
    kind = event % 3
    own, joins, leaves = np.choose(kind, calls), event < 3, (event >= 3) & (event < 6)
    admitted = joins & (gates >> kind & 1 > 0) & (own < room - 1) & (sum(calls) < lines)
    after = state + room**kind * (1 * admitted - (leaves & (own > 0)))
    chance = np.select([joins, leaves], [0.12, 0.005 * own], 0.64 - 0.005 * sum(calls))
    return table(room**3, state, gates, after, chance, admitted * (kind + 1.0), discount=0.999)


def cube(side: int, **settings) -> bm.MDP:
    """A slippery walk in three dimensions. The far corner pays, and leads back to the first."""
    state, move, slip = np.ogrid[: side**3, :6, :6]
    stride, step = side ** (slip // 2), 1 - 2 * (slip % 2)
    place = state // stride % side
    after = state + stride * (np.clip(place + step, 0, side - 1) - place)
    won, chance = state == side**3 - 1, np.where(move == slip, 0.75, 0.05)
    return table(side**3, state, move, np.where(won, 0, after), chance, 1.0 * won, **settings)


def queues_in_line(room: int, **settings) -> bm.MDP:
    """Three queues in a row, with a choice of whom to admit and which server to hurry."""
    state, action, event = np.ogrid[: room**3, :4, :5]
    one, two, three = (state // room**place % room for place in range(3))
    rates = [
        0.2 * (action > 0) * (one < room - 1),
        (0.19 + 0.08 * (action == 2)) * (one > 0) * (two < room - 1),
        (0.19 + 0.08 * (action == 3)) * (two > 0) * (three < room - 1),
        0.21 * (three > 0),
    ]
    chance = np.select([event == each for each in range(4)], rates, 1 - sum(rates))
    after = state + np.array([1, room - 1, room**2 - room, -(room**2), 0])[event]
    reward = 5 * rates[0] - 0.002 * (one + two + three) - 0.1 * (action > 1)
    return table(room**3, state, action, after, chance, reward, **settings)


def three_parts(levels: int = 30) -> bm.MDP:
    """Which of three wearing parts to renew, where a stop has one cost for all."""
    state, renew, wear = np.ogrid[: levels**3, :8, :8]
    after, chance, cost = 0, 1.0, 40.0 * (renew > 0)
    for part, rate in enumerate((0.15, 0.25, 0.4)):
        age = np.where(renew >> part & 1, 0, state // levels**part % levels)
        after = after + levels**part * np.minimum(age + (wear >> part & 1), levels - 1)
        chance = chance * np.where(wear >> part & 1, rate, 1 - rate)
        cost = cost + 25.0 * (renew >> part & 1) + 0.004 * age**2
    return table(levels**3, state, renew, after, chance, -cost, discount=0.998)


def priced_queue(room: int = 2000, moods: int = 15) -> bm.MDP:
    """What to charge at a queue whose demand drifts."""
    queue, mood, price, event = np.ogrid[:room, :moods, :12, :5]
    joins = 0.5 * (mood + 1) / moods * np.exp(-0.25 * price) * (queue < room - 1)
    chance = np.select([event == 0, event == 1, event < 4], [joins, 0.2, 0.01], 0.78 - joins)
    longer, shifted = np.array([1, -1, 0, 0, 0])[event], np.array([0, 0, 1, -1, 0])[event]
    after = np.maximum(queue + longer, 0) * moods + np.clip(mood + shifted, 0, moods - 1)
    reward = joins * price - 0.001 * queue
    return table(room * moods, queue * moods + mood, price, after, chance, reward, discount=0.9995)


def reservoir(levels: int = 400, weeks: int = 52) -> bm.MDP:
    """How much water to release through the seasons: a chain with a period of a year."""
    level, week, release, rain = np.ogrid[:levels, :weeks, :10, :12]
    chance = stats.binom(11, 0.4 + 0.3 * np.sin(2 * np.pi * week / weeks)).pmf(rain)
    after = np.clip(level - release + rain, 0, levels - 1) * weeks + (week + 1) % weeks
    reward = np.where(release <= level, np.sqrt(release * (1 + level / levels)), -np.inf)
    state = level * weeks + week
    return table(levels * weeks, state, release, after, chance, reward, discount=0.999)


def epidemic(people: int = 300) -> bm.MDP:
    """How far to limit contact, by the numbers susceptible and ill. Immunity wanes."""
    well, ill, limit, event = np.ogrid[:people, :people, :5, :4]
    caught = 0.6 * (1 - 0.2 * limit) * well * (ill + 1) / people**2 * (ill < people - 1)
    rates = [caught, 0.25 * ill / people, 0.05 * (people - 1 - well) / people]
    chance = np.select([event == each for each in range(3)], rates, 1 - sum(rates))
    state = well * people + ill
    after = state + np.array([1 - people, -1, people, 0])[event]
    cost = ill / people + 0.01 * limit**2
    return table(people**2, state, limit, after, chance, -cost, discount=0.9998)


def _log(amount: np.ndarray) -> np.ndarray:
    return np.log(amount, out=np.full(amount.shape, -np.inf), where=amount > 0)


HEADLINE: dict[str, Callable[[], bm.MDP]] = {
    "garnet": lambda: bm.problems.garnet(100_000, 8, 10, discount=0.99),
    "grid": lambda: bm.from_grid(map_text(300), discount=0.999),
    "forest": lambda: bm.problems.forest(100_000, discount=0.99),
    "inventory": lambda: bm.problems.inventory(300, 30.0, 40.0, holding_cost=0.2, discount=0.99),
    "tandem": lambda: tandem(199),
}
OTHERS: dict[str, Callable[[], bm.MDP]] = {
    "grid, shuffled": lambda: shuffled(HEADLINE["grid"]()),
    "forest, shuffled": lambda: shuffled(HEADLINE["forest"]()),
    "tandem, shuffled": lambda: shuffled(tandem(199)),
    "bus engines": bus_engines,
    "service rates": service_rates,
    "growth": growth,
    "savings": savings,
    "job search": job_search,
    "seat pricing": seat_pricing,
    "three queues": three_queues,
    "option": option,
    "car rental": bm.problems.car_rental,
    "random dense, 200": lambda: random_dense(200, 20),
    "random dense, 1,000": lambda: random_dense(1000, 4, 0.99),
    "stochastic growth": stochastic_growth,
    "harvest": harvest,
    "sparse garnet": lambda: bm.problems.garnet(100_000, 4, 2, discount=0.999),
    "wide garnet": lambda: bm.problems.garnet(2000, 300, 10, discount=0.99),
    "sure garnet": lambda: bm.problems.garnet(100_000, 4, 1, discount=0.999),
    "perishable stock": perishable,
    "two machines": two_machines,
    "battery": battery,
    "shared link": shared_link,
}
FURTHER: dict[str, Callable[[], bm.MDP]] = {
    "three parts": three_parts,
    "priced queue": priced_queue,
    "reservoir": reservoir,
    "epidemic": epidemic,
}
TINY: dict[str, Callable[[], bm.MDP]] = {
    "8x8 lake": lambda: bm.from_gymnasium("FrozenLake8x8-v1", discount=0.99),
    "taxi": lambda: bm.from_gymnasium("Taxi-v4", discount=0.99),
}
