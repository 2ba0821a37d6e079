"""Stock that takes time to arrive. These models grow quickly, and are seldom stored."""

from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import check_count, check_number
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.sources.dynamics.builder import from_dynamics

_MOST_DEMAND = 100


def perishable_stock(
    lifetime: int = 2,
    lead_time: int = 1,
    max_order: int = 10,
    mean_demand: float = 4.0,
    variation: float = 0.5,
    order_cost: float = 3.0,
    shortage_cost: float = 5.0,
    waste_cost: float = 7.0,
    holding_cost: float = 1.0,
    store: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """Order stock that spoils, of which the oldest is sold first (De Moor et al., 2022).

    Up to `max_order` units arrive after `lead_time` periods, and last for `lifetime`. A state has
    the units `due_k` to be on sale in k periods, and those with `life_k` periods left. Demand is a
    rounded gamma variable with `mean_demand`, whose standard deviation is `variation` times that.

    `order_cost`, `shortage_cost`, `waste_cost` and `holding_cost` are for each unit. They are
    minimised at discount 0.99, from an empty shop. `store` is as in `from_dynamics`.

    >>> bm.solve(bm.problems.perishable_stock()).action({"life_2": 0, "life_1": 0})
    4
    """
    from scipy.special import gammainc

    lifetime = check_count("lifetime", lifetime, 1, 30)
    lead_time = check_count("lead_time", lead_time, 1, 30)
    units = range(check_count("max_order", max_order) + 1)
    shape = check_number("variation", variation, 1e-3) ** -2
    scale = check_number("mean_demand", mean_demand, 1e-3, _MOST_DEMAND / 2) / shape
    below = gammainc(shape, (np.arange(_MOST_DEMAND) + 0.5) / scale)

    def step(state: Any, order: int, demand: int) -> tuple[Any, float]:
        stock = list(state[lead_time - 1 :])
        for age in reversed(range(lifetime)):
            sold = min(stock[age], demand)
            stock[age], demand = stock[age] - sold, demand - sold
        spoilt = stock.pop()
        cost = order_cost * order + shortage_cost * demand + waste_cost * spoilt
        return (order, *state[: lead_time - 1], *stock), cost + holding_cost * sum(stock)

    names = [f"due_{k}" for k in range(lead_time - 1, 0, -1)]
    names += [f"life_{k}" for k in range(lifetime, 0, -1)]
    settings = with_defaults(settings, {"discount": 0.99, "minimize": True})
    start = settings.pop("start", (0,) * len(names))
    demand = dict(enumerate(np.diff(below, prepend=0, append=1)))
    model = from_dynamics(
        step,
        states=dict.fromkeys(names, units),
        actions=units,
        noise=demand,
        store=store,
        **settings,
    )
    return model.replace(start=start)


def lost_sales(
    lead_time: int = 2,
    mean_demand: float = 5.0,
    holding_cost: float = 1.0,
    penalty: float = 4.0,
    store: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """Order stock for Poisson demand, of which what cannot be met at once is lost (Zipkin, 2008).

    An order takes `lead_time` periods, and each period has `mean_demand`. A state has the `stock`
    in hand and the units `due_k` to arrive in k periods. A unit left over costs `holding_cost`, and
    a lost sale `penalty`. The average cost is minimised. `store` is as in `from_dynamics`.

    >>> round(bm.solve(bm.problems.lost_sales()).gain, 2)
    4.4
    """
    from scipy.stats import poisson

    lead_time = check_count("lead_time", lead_time, 1, 30)
    mean = check_number("mean_demand", mean_demand, 1e-3, 1e4)
    holding_cost = check_number("holding_cost", holding_cost, 1e-9)
    penalty = check_number("penalty", penalty, 1e-9)
    # The best policy never holds and awaits more than it would if unmet demand were to wait.
    most = int(poisson.ppf(penalty / (penalty + holding_cost), mean * (lead_time + 1)))

    def step(state: Any, order: int, demand: int) -> tuple[Any, float]:
        left, due = max(state.stock - demand, 0), (*state[1:], order)
        cost = holding_cost * left + penalty * max(demand - state.stock, 0)
        return (left + due[0], *due[1:]), cost

    names = ["stock", *(f"due_{k}" for k in range(1, lead_time))]
    defaults: Settings = {"average": True, "minimize": True, "start": (0,) * lead_time}
    return from_dynamics(
        step,
        states=dict.fromkeys(names, range(most + 1)),
        actions=lambda state: range(max(most - sum(state), 0) + 1),
        noise=poisson(mean),
        store=store,
        **with_defaults(settings, defaults),
    )
