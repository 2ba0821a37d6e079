"""A network's best action in an environment."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, record
from bellmark.base.random import Random
from bellmark.environments.policies import Asked
from bellmark.environments.protocol import Environment
from bellmark.learning.neural.network import Numbers, Perceptron, Shape, perceptron


@inline
def look(
    environment: Environment,
    state: int,
    horizon: int,
    stage: int,
    row: np.ndarray,
    allowed: np.ndarray,
) -> None:
    if horizon:
        row[0] = horizon - stage
    environment.observe(state, row[1 if horizon else 0 :])
    for action in range(len(allowed)):
        allowed[action] = False
    first, last = environment.pairs(state)
    for pair in range(first, last):
        allowed[environment.action(state, pair)] = True


@inline
def pair_of(environment: Environment, state: int, action: int) -> int:
    pair = environment.pairs(state)[0]
    while environment.action(state, pair) != action:
        pair += 1
    return pair


@inline
def best_allowed(values: np.ndarray, allowed: np.ndarray) -> tuple[int, int]:
    """The best of the allowed actions, and how many there are."""
    best, count = -1, 0
    for action in range(len(allowed)):
        count += allowed[action]
        if allowed[action] and (best < 0 or values[action] > values[best]):
            best = action
    return best, count


@record
class GreedyNetwork(NamedTuple):
    """A trained network, for rollouts of a compiled simulator."""

    network: Perceptron
    horizon: int
    row: np.ndarray
    allowed: np.ndarray
    values: np.ndarray
    otherwise: Asked

    def choose(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        if 0 < self.horizon <= stage:
            return self.otherwise.choose(environment, state, stage, rng)
        rng.bits()  # as asking does, so that a seed gives the same steps either way
        look(environment, state, self.horizon, stage, self.row, self.allowed)
        self.network.rate(0, self.row, self.allowed, self.values)
        return pair_of(environment, state, best_allowed(self.values, self.allowed)[0])


def greedy_network(
    shape: Shape, numbers: Numbers, horizon: int | None, otherwise: Asked
) -> GreedyNetwork:
    row, values = (np.zeros(size, np.float32) for size in (shape.reals, shape.actions))
    scratch = row, np.zeros(shape.actions, np.bool_), values
    return GreedyNetwork(perceptron(shape, numbers), horizon or 0, *scratch, otherwise)
