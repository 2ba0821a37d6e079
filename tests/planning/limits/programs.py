"""Random models with measures, and their linear programs, which share no code with the solver."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.stats import poisson

import bellmark as bm

OBJECTIVES = {
    "discounted": {"discount": 0.93},
    "total": {"discount": 1},
    "horizon": {"horizon": 5, "discount": 0.97},
    "average": {"average": True},
}


class Arrays(NamedTuple):
    """Indexed by state and action. What a row of `moves` lacks of 1 is the chance of ending."""

    moves: np.ndarray
    reward: np.ndarray
    measures: dict
    start: np.ndarray
    settings: dict

    def model(self):
        size, actions = self.reward.shape

        def outcomes(state, action):
            paid = self.reward[state, action], *(m[state, action] for m in self.measures.values())
            row = self.moves[state, action]
            yield from ((row[to], int(to), paid) for to in np.flatnonzero(row))
            if row.sum() < 1 - 1e-9:
                yield 1 - row.sum(), state, paid, True

        return bm.from_function(
            outcomes,
            states=range(size),
            actions=range(actions),
            start=dict(enumerate(self.start)),
            measures=list(self.measures),
            compile=False,
            **self.settings,
        )


def random_arrays(seed, objective, size=9, actions=3, measures=3, successors=3, whole=False):
    """With `whole` amounts and few `successors`, ties and separate classes are common."""
    rng, settings = np.random.default_rng(seed), dict(OBJECTIVES[objective])
    moves = np.zeros((size, actions, size))
    for pair in np.ndindex(size, actions):
        chances = np.full(successors, 1 / successors) if whole else rng.dirichlet([1] * successors)
        np.add.at(moves[pair], rng.integers(size, size=successors), chances)
    if objective == "total":
        moves *= rng.choice([0.5, 0.75, 0.875], (size, actions, 1))
    if objective == "horizon":
        settings["final_values"] = rng.normal(size=size)
    amounts = rng.normal(1, 1, (1 + measures, size, actions))
    reward, *others = amounts.round() if whole else amounts
    start = np.eye(size)[0] if seed % 2 else rng.dirichlet(np.ones(size))
    named = {f"m{number}": each for number, each in enumerate(others)}
    return Arrays(moves, reward, named, start, settings | {"minimize": seed % 3 == 0})


def best_by_program(arrays, at_most=None, at_least=None, times=None):
    """The best value and each limit's price, or None if the limits cannot be met.

    The variables are the visits to each pair (Altman, 1999; Puterman, 1994, section 9.3).
    """
    moves, reward, measures, start, settings = arrays
    size, actions = reward.shape
    discount, stages = settings.get("discount", 1), settings.get("horizon", 1)
    out, into = np.repeat(np.eye(size), actions, axis=1), moves.reshape(-1, size).T
    times = np.ones(size * actions) if times is None else times.ravel()
    bonus = np.zeros((stages, size * actions))
    if settings.get("average"):
        flows = np.block([[out - into, 0 * out], [out * times, out - into]])
        totals, spread = np.append(0 * start, start), lambda x: np.append(x, 0 * x)
    elif "horizon" in settings:
        flows = np.kron(np.eye(stages), out) - discount * np.kron(np.eye(stages, k=-1), into)
        totals, spread = np.pad(start, (0, size * (stages - 1))), lambda x: np.resize(x, bonus.size)
        bonus[-1] = discount * settings.get("final_values", 0 * start) @ into
    else:
        flows, totals, spread = out - discount**times * into, start, np.ravel
    sign = -1 if settings.get("minimize") else 1
    limits = [(1, *each) for each in (at_most or {}).items()]
    limits += [(-1, *each) for each in (at_least or {}).items()]
    found = linprog(
        -sign * (spread(reward) + (bonus.ravel() if "horizon" in settings else 0)),
        [side * spread(measures[name]) for side, name, _ in limits] or None,
        [side * bound for side, _, bound in limits] or None,
        flows,
        totals,
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if found.status == 2:
        return None
    assert found.success, found.message
    duals = zip(limits, found.ineqlin.marginals, strict=True)
    return -sign * found.fun, {name: -side * dual for (side, name, _), dual in duals}


def extreme(arrays, name, minimize, **limits):
    """The least or most of a measure, under `limits`."""
    settings = {key: x for key, x in arrays.settings.items() if key != "final_values"}
    alone = arrays._replace(
        reward=arrays.measures[name], settings=settings | {"minimize": minimize}
    )
    return best_by_program(alone, **limits)[0]


def limits_for(arrays, count, seed):
    """Limits that can be met together, each part of the way to what the earlier ones allow."""
    rng, limits = np.random.default_rng(seed), {"at_most": {}, "at_least": {}}
    for name in list(arrays.measures)[:count]:
        low, high = (extreme(arrays, name, minimize, **limits) for minimize in (True, False))
        share, upper = rng.uniform(0.15, 0.6), rng.random() < 0.6
        bound = low + (high - low) * (share if upper else 1 - share)
        limits["at_most" if upper else "at_least"][name] = bound
    return limits


def shop(**settings):
    """Stock of up to 40, with orders that arrive at once."""
    chances = poisson(5).pmf(range(31))

    def step(state, order, demand):
        left = max(state.stock + order - demand, 0)
        lost = max(demand - state.stock - order, 0)
        return (left,), (20 * (order > 0) + left, lost, order > 0)

    return bm.from_dynamics(
        step,
        states={"stock": range(41)},
        actions=lambda state: range(41 - state.stock),
        noise=dict(enumerate(chances / chances.sum())),
        measures=["lost", "orders"],
        minimize=True,
        **(settings or {"average": True}),
    )
