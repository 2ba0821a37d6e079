"""A shop that counts its lost sales beside its costs, so that they can be limited."""

from scipy.stats import poisson

import bellmark as bm


def step(state, order, demand):
    left = max(state.stock + order - demand, 0)
    lost = max(demand - state.stock - order, 0)
    return (left,), (20 * (order > 0) + left, lost)


shop = bm.from_dynamics(
    step,
    states={"stock": range(41)},
    actions=lambda state: range(41 - state.stock),
    noise=poisson(5),
    measures=["lost"],
    average=True,
    minimize=True,
)
