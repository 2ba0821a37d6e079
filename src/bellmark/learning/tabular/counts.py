"""A model of the world, by counting what has happened."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.random import Random
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Target, Values

MAX_PLANNING = 100_000
"""The most updates on remembered steps after each real one."""
END = 0
"""The end of a list of links. Link 0 is never used, so that new arrays of zeros are empty."""

LINK = struct(
    count=np.int64,
    reward=np.float64,  # the mean
    scatter=np.float64,  # the sum of squared differences from it
    discount=np.float64,
    pair=np.int32,
    next_state=np.int32,
    sibling=np.int32,  # the next link from the same pair
    cousin=np.int32,  # the next link into the same state
    terminated=np.bool_,
)
_TRIAL = struct(count=np.int64, state=np.int32, first_link=np.int32)
_SIZES = struct(links=np.int64, tried=np.int64)


@record
class Counts(NamedTuple):
    """A *link* for each way that a pair has turned out."""

    links: np.ndarray
    trials: np.ndarray
    """One for each pair."""
    arrivals: np.ndarray
    """The first link into each state."""
    tried: np.ndarray
    """The pairs that have been tried."""
    sizes: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return self.links[1 : 1 + self.sizes[0]["links"]]

    def remember(self, step: Step) -> bool:
        """Count the step. Gives False if there is no room for another link."""
        trial, sizes = self.trials[step.pair], self.sizes[0]
        if trial.count == 0:
            trial.state, self.tried[sizes.tried] = step.state, step.pair
            sizes.tried += 1
        trial.count += 1
        link = self.links[self.link_for(step)]
        link.count += 1
        surprise = step.reward - link.reward
        link.reward += surprise / link.count
        link.scatter += surprise * (step.reward - link.reward)
        return sizes.links + 1 < len(self.links)

    def link_for(self, step: Step) -> int:
        trial = self.trials[step.pair]
        number = trial.first_link
        while number != END:
            link = self.links[number]
            same_place = step.terminated or link.next_state == step.next_state
            if same_place and link.terminated == step.terminated:
                return number
            number = link.sibling
        self.sizes[0].links += 1
        number = self.sizes[0].links
        link = self.links[number]
        link.pair, link.next_state = step.pair, step.next_state
        link.discount, link.terminated = step.discount, step.terminated
        link.sibling, trial.first_link = trial.first_link, number
        if not step.terminated:
            link.cousin, self.arrivals[step.next_state] = self.arrivals[step.next_state], number
        return number

    def drawn_target(self, pair: int, values: Values, rng: Random) -> Target:
        """The target of one outcome, drawn as often as it has been seen."""
        link, draw = self.links[self.trials[pair].first_link], rng.below(self.trials[pair].count)
        while draw >= link.count:
            link, draw = self.links[link.sibling], draw - link.count
        return Target(link.reward, link.discount, values.best(link.next_state))

    def mean_target(self, pair: int, values: Values) -> Target:
        """The target averaged over the outcomes."""
        reward = discount = future = 0.0
        number = self.trials[pair].first_link
        while number != END:
            link = self.links[number]
            share = link.count / self.trials[pair].count
            reward += share * link.reward
            discount += share * link.discount
            future += share * link.discount * values.best(link.next_state)
            number = link.sibling
        return Target(reward, discount, future / discount if discount > 0.0 else 0.0)


def new_counts(space: Any) -> Counts:
    return Counts(
        np.zeros(space.memory, LINK),
        np.zeros(space.pair_room, _TRIAL),
        np.zeros(space.state_room, np.int32),
        np.zeros(space.pair_room, np.int32),
        np.zeros(1, _SIZES),
    )
