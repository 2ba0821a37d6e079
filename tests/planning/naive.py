"""Slow and obvious answers, in exact fractions, and small models to ask them of."""

from fractions import Fraction
from itertools import product

import numpy as np

import bellmark as bm

NEARLY_ONE = 1 - Fraction(1, 10**40)
"""At this discount a value is gain / (1 - discount) + bias, to about 40 places."""

METHODS = [
    None,
    bm.ValueIteration(),
    bm.PolicyIteration(),
    bm.ModifiedPolicyIteration(5),
    bm.LinearProgram(),
]


def model(rules, **settings):
    """A model from `{state: {action: [(probability, next_state, reward[, terminated])]}}`."""
    return bm.from_function(
        lambda state, action: rules[state][action],
        states=rules,
        actions=lambda state: list(rules.get(state, ())),
        **settings,
    )


def random_model(seed, states=4, **settings):
    """Few successors and small whole rewards, so that ties, traps and periods are common."""
    rng = np.random.default_rng(seed)
    rewards = [[-2, -1, 0, 0, 1, 3], [-1, 0, 0], [-3, -1, -1, 0.3], [0, 0, 0, 0, 1]][seed % 4]
    ending = rng.choice([0, 0.2, 0.4])

    def outcomes():
        chances = rng.dirichlet(np.ones(rng.choice([1, 1, 2, 3])))
        return [
            (p, int(rng.integers(states)), rng.choice(rewards), rng.random() < ending)
            for p in chances
        ]

    rules = {s: {a: outcomes() for a in range(rng.integers(1, 4))} for s in range(states)}
    return model(rules, **settings)


def exact_outcomes(mdp, state, action):
    outcomes = mdp.outcomes(state, action)
    total = sum(Fraction(each.probability) for each in outcomes)
    return [(Fraction(p) / total, s, Fraction(r), ended) for p, s, r, ended in outcomes]


def values_of(mdp, probabilities):
    """A policy's values by Gauss-Jordan elimination; under `average`, its gains."""
    size, discount = len(mdp.states), min(Fraction(mdp.discount), NEARLY_ONE)
    rows = [[Fraction(i == j) for j in range(size + 1)] for i in range(size)]
    for row, state in zip(rows, mdp.states, strict=True):
        for action, share in probabilities(state).items() if mdp.actions(state) else ():
            for chance, following, reward, ended in exact_outcomes(mdp, state, action):
                row[-1] += Fraction(share) * chance * reward
                row[mdp.states.index(following)] -= (
                    Fraction(share) * chance * discount * (not ended)
                )
    for i in range(size):
        pivot = [x / rows[i][i] for x in rows[i]]
        rows = [[x - row[i] * y for x, y in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return np.array([row[-1] * (1 - discount if mdp.objective.average else 1) for row in rows])


def best_values(mdp):
    """The best that any deterministic policy does, state by state."""
    tables = product(*(mdp.actions(state) or [None] for state in mdp.states))
    every = [
        values_of(mdp, lambda s, table=table: {table[mdp.states.index(s)]: 1}) for table in tables
    ]
    return np.min(every, axis=0) if mdp.objective.minimize else np.max(every, axis=0)


def expectimax(mdp, state, stage, policy=None):
    """The value with `stage` decisions made, by plain recursion, following `policy` if given."""
    if not mdp.actions(state):
        return Fraction(0)
    if stage == mdp.objective.horizon:
        return Fraction(
            0 if mdp.final_values is None else mdp.final_values[mdp.states.index(state)]
        )
    worth = [
        sum(
            p
            * (r + (0 if ended else Fraction(mdp.discount) * expectimax(mdp, s, stage + 1, policy)))
            for p, s, r, ended in exact_outcomes(mdp, state, action)
        )
        for action in ([policy.action(state, stage)] if policy else mdp.actions(state))
    ]
    return min(worth) if mdp.objective.minimize else max(worth)


def distance(floats, fractions):
    """The largest difference, less what the stand-in for a discount of 1 accounts for."""
    worst = max(abs(Fraction(x) - y) for x, y in zip(floats.tolist(), fractions, strict=True))
    return worst - Fraction(1, 10**24)
