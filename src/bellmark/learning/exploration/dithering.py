"""Exploring by chance: ε-greedy and Boltzmann."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark._jit import inline, record_like
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.explorer import Explorer
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.schedules import PER_VISIT, Formula, Schedule, as_formula
from bellmark.learning.space import Space

_LOG2_E, _LEAST_KEPT = math.log2(math.e), 0.942


@inline
def _now(formula: Formula, agent: Agent, state: int) -> float:
    visits = 0
    if formula.per == PER_VISIT:
        first, last = agent.values.pairs(state)
        for pair in range(first, last):
            visits += agent.values.visits(state, pair)
    return formula.at(agent.clock[0], visits)


@record_like(Explorer)
class EpsilonExplorer(NamedTuple):
    epsilon: Formula

    def choose(self, agent: Agent, state: int) -> int:
        if agent.rng.uniform() >= _now(self.epsilon, agent, state):
            return agent.values.greedy(state, agent.rng)
        first, last = agent.values.pairs(state)
        return first + agent.rng.below(last - first)

    def expected(self, agent: Agent, state: int) -> float:
        first, last = agent.values.pairs(state)
        best, shortfall = agent.values.best(state), 0.0
        for pair in range(first, last):
            gap = best - agent.values.value(state, pair)
            shortfall += 0.0 if agent.penalties.forbids(gap) else gap
        return best - _now(self.epsilon, agent, state) * shortfall / max(last - first, 1)


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """A random available action with probability `epsilon`, and otherwise the best.

    >>> learner = bm.QLearning(exploration=bm.EpsilonGreedy(bm.Linear(1.0, 0.05, over=10_000)))
    """

    epsilon: float | Schedule = 0.1

    def __post_init__(self) -> None:
        as_formula("epsilon", self.epsilon, 1)

    def explorer(self, space: Space) -> EpsilonExplorer:
        return EpsilonExplorer(as_formula("epsilon", self.epsilon))


@inline
def _rough_weight(halvings: float) -> float:
    """2 ** -halvings, made as a float's bits (Schraudolph, 1999). It joins the whole powers by
    straight lines, so it is never too low, and the truth is at least `_LEAST_KEPT` of it.
    """
    return np.int64((1023.0 - min(halvings, 1023.0)) * 2.0**52).view(np.float64)


@record_like(Explorer)
class BoltzmannExplorer(NamedTuple):
    temperature: Formula

    def weight(self, shortfall: float, temperature: float) -> float:
        # Measured from the best value, so that nothing overflows even at temperature 0.
        return math.exp(-shortfall / temperature) if shortfall > 0.0 else 1.0

    def choose(self, agent: Agent, state: int) -> int:
        values, temperature = agent.values, _now(self.temperature, agent, state)
        first, last = values.pairs(state)
        best = values.highest(state)
        halvings, total = _LOG2_E / max(temperature, 1e-300), 0.0
        for pair in range(first, last):
            total += _rough_weight((best - values.value(state, pair)) * halvings)
        while True:  # pick by the rough weights, and then turn away their excess
            draw, chosen = agent.rng.uniform() * total, first
            for pair in range(first, last - 1):
                draw -= _rough_weight((best - values.value(state, pair)) * halvings)
                chosen += draw >= 0.0
            chance = agent.rng.uniform()
            if chance < _LEAST_KEPT:
                return chosen
            shortfall = best - values.value(state, chosen)
            if chance * _rough_weight(shortfall * halvings) < self.weight(shortfall, temperature):
                return chosen

    def expected(self, agent: Agent, state: int) -> float:
        values, temperature = agent.values, _now(self.temperature, agent, state)
        first, last = values.pairs(state)
        total, weighted, best = 0.0, 0.0, values.highest(state)
        for pair in range(first, last):
            shortfall = best - values.value(state, pair)
            weight = self.weight(shortfall, temperature)
            total, weighted = total + weight, weighted + weight * shortfall
        return best - weighted / max(total, 1.0)


@dataclass(frozen=True)
class Boltzmann(Exploration):
    """Each action with probability in proportion to `exp(value / temperature)`.

    >>> learner = bm.QLearning(exploration=bm.Boltzmann(temperature=0.5))
    """

    temperature: float | Schedule = 1.0

    def __post_init__(self) -> None:
        as_formula("temperature", self.temperature)

    def explorer(self, space: Space) -> BoltzmannExplorer:
        return BoltzmannExplorer(as_formula("temperature", self.temperature))
