"""Small random models with a measure and a duration, and their values by dense algebra."""

from itertools import product

import numpy as np

import bellmark as bm

NAMES = ["lost", "days"]
STATES, ACTIONS, OUTCOMES = 4, 2, 3


def random_rules(seed, ending=0.0, stages=None):
    """`rules[[stage,] state, action]` has rows of chance, next state, reward, lost, days, ends."""
    rng = np.random.default_rng(seed)
    shape = (*([stages] if stages else []), STATES, ACTIONS, OUTCOMES)
    following = rng.integers(STATES, size=shape)
    following[..., 0] = (np.arange(STATES)[:, None] + 1) % STATES  # so that every state recurs
    ends = (rng.random(shape) < ending) | ((np.arange(OUTCOMES) == 1) & (ending > 0))
    amounts = rng.integers(-3, 6, shape), rng.integers(0, 3, shape), rng.choice([0.5, 1, 4], shape)
    return np.stack([rng.dirichlet(np.ones(OUTCOMES), shape[:-1]), following, *amounts, ends], -1)


def listed(rows):
    return [(p, int(to), (r, lost, days), bool(ends)) for p, to, r, lost, days, ends in rows]


def model_of(rules, **settings):
    table = rules.tolist()
    return bm.from_function(
        lambda state, action: listed(table[state][action]),
        states=range(STATES),
        actions=range(ACTIONS),
        **{"start": 0, "measures": NAMES} | settings,
    )


def worth(rules, shares, discount=1.0, horizon=None, average=False, duration=None, minimize=None):
    """The reward, lost and days from each state, under `shares[[stage,] state, action]`."""
    sums = np.zeros((STATES, 3))
    for stage in reversed(range(horizon or 1)):
        rows = rules[stage] if rules.ndim == 5 else rules
        chance = rows[..., 0] * (shares[stage] if shares.ndim == 3 else shares)[..., None]
        paid = np.einsum("sao,saok->sk", chance, rows[..., 2:5])
        kept = chance * (1 - rows[..., 5]) * discount ** (rows[..., 4] if duration else 1)
        moves = np.einsum("sao,saot->st", kept, np.eye(STATES)[rows[..., 1].astype(int)])
        sums = paid + moves @ sums
    if average:
        equations = np.vstack([moves.T - np.eye(STATES), np.ones(STATES)])
        means = np.linalg.lstsq(equations, np.eye(STATES + 1)[-1], rcond=None)[0] @ paid
        return np.tile(means / (means[2] if duration else 1), (STATES, 1))
    return sums if horizon else np.linalg.solve(np.eye(STATES) - moves, paid)


def best_worth(rules, **objective):
    """`worth` from state 0 under the best of all the policies that never change."""
    every = product(np.eye(ACTIONS), repeat=STATES)
    worths = [worth(rules, np.array(each), **objective)[0] for each in every]
    return (min if objective.get("minimize") else max)(worths, key=lambda each: each[0])


def all_of(result):
    return [result.start_value, *result.measures.values()]
