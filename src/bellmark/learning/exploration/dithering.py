"""Exploring by chance: ε-greedy and Boltzmann."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from bellmark._jit import inline, record_like
from bellmark.learning.agent import Agent
from bellmark.learning.exploration.strategy import Exploration, Explorer
from bellmark.learning.schedules import PER_VISIT, Formula, Schedule, as_formula
from bellmark.learning.space import Space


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
            shortfall += best - agent.values.value(state, pair)
        return best - _now(self.epsilon, agent, state) * shortfall / max(last - first, 1)


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """A random available action with probability `epsilon`, and otherwise the best."""

    epsilon: float | Schedule = 0.1

    def __post_init__(self) -> None:
        as_formula("epsilon", self.epsilon, 1)

    def explorer(self, space: Space) -> EpsilonExplorer:
        return EpsilonExplorer(as_formula("epsilon", self.epsilon))


@record_like(Explorer)
class BoltzmannExplorer(NamedTuple):
    temperature: Formula

    def weight(self, shortfall: float, temperature: float) -> float:
        # Measured from the best value, so that nothing overflows even at temperature 0.
        return math.exp(-shortfall / temperature) if shortfall > 0.0 else 1.0

    def highest(self, agent: Agent, state: int) -> float:
        first, last = agent.values.pairs(state)
        highest = agent.values.best(state) if first == last else -math.inf
        for pair in range(first, last):
            highest = max(highest, agent.values.value(state, pair))
        return highest

    def choose(self, agent: Agent, state: int) -> int:
        values, temperature = agent.values, _now(self.temperature, agent, state)
        first, last = values.pairs(state)
        best = self.highest(agent, state)
        while True:  # pick evenly, and keep the pick with the probability of its weight
            draw = agent.rng.uniform() * (last - first)
            pair, chance = first + int(draw), draw - int(draw)
            shortfall = best - values.value(state, pair)
            # A bound on the exponential turns most picks away without working it out.
            hopeless = chance * (temperature + shortfall / 2) ** 2 > temperature**2
            if not hopeless and chance < self.weight(shortfall, temperature):
                return pair

    def expected(self, agent: Agent, state: int) -> float:
        values, temperature = agent.values, _now(self.temperature, agent, state)
        first, last = values.pairs(state)
        total, weighted, best = 0.0, 0.0, self.highest(agent, state)
        for pair in range(first, last):
            shortfall = best - values.value(state, pair)
            weight = self.weight(shortfall, temperature)
            total, weighted = total + weight, weighted + weight * shortfall
        return best - weighted / max(total, 1.0)


@dataclass(frozen=True)
class Boltzmann(Exploration):
    """Each action with probability in proportion to `exp(value / temperature)`."""

    temperature: float | Schedule = 1.0

    def __post_init__(self) -> None:
        as_formula("temperature", self.temperature)

    def explorer(self, space: Space) -> BoltzmannExplorer:
        return BoltzmannExplorer(as_formula("temperature", self.temperature))
