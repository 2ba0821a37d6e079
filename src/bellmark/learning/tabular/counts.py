"""A model of the world, by counting what has happened."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct, wide
from bellmark.base.random import Random
from bellmark.environments.protocol import Step
from bellmark.learning.agent import Target, Values
from bellmark.states.numbering import mixed

MAX_PLANNING = 100_000
"""The most updates on remembered steps after each real one."""
END = 0
"""The end of a list of links. Link 0 is never used, so that new arrays of zeros are empty."""

LINK = struct(
    count=np.int64,
    reward=np.float64,  # the mean
    scatter=np.float64,  # the sum of squared differences from it
    discount=np.float64,  # the mean, as is the duration
    duration=np.float64,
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
    buckets: np.ndarray
    """A hash table of the links. Its first entry is the length that it was filled at."""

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
        if step.reward != link.reward:
            surprise = step.reward - link.reward
            link.reward += surprise / link.count
            link.scatter += surprise * (step.reward - link.reward)
        if step.duration != link.duration:
            link.duration += (step.duration - link.duration) / link.count
            link.discount += (step.discount - link.discount) / link.count
        return sizes.links + 1 < len(self.links)

    def link_for(self, step: Step) -> int:
        if self.buckets[0] != len(self.buckets):
            self.fill_buckets()
        bucket = self.bucket(step.pair, -1 if step.terminated else step.next_state)
        if self.buckets[bucket] == END:
            self.sizes[0].links += 1
            number = self.buckets[bucket] = self.sizes[0].links
            link, trial = self.links[number], self.trials[step.pair]
            link.pair, link.next_state = step.pair, step.next_state
            link.discount, link.duration = step.discount, step.duration
            link.terminated = step.terminated
            link.sibling, trial.first_link = trial.first_link, number
            if not step.terminated:
                link.cousin, self.arrivals[step.next_state] = self.arrivals[step.next_state], number
        return wide(self.buckets[bucket])

    def bucket(self, pair: int, place: int) -> int:
        """The one that holds this link, or else would. All endings are the `place` -1."""
        last = len(self.buckets) - 2
        bucket = wide(mixed(np.uint64(0), np.uint64(pair << 32 ^ place)) & np.uint64(last))
        while self.buckets[1 + bucket] != END:
            link = self.links[self.buckets[1 + bucket]]
            if link.pair == pair and (-1 if link.terminated else link.next_state) == place:
                break
            bucket = (bucket + 1) & last
        return 1 + bucket

    def fill_buckets(self) -> None:
        for bucket in range(len(self.buckets)):
            self.buckets[bucket] = END
        for number in range(1, 1 + self.sizes[0].links):
            link = self.links[number]
            place = -1 if link.terminated else wide(link.next_state)
            self.buckets[self.bucket(wide(link.pair), place)] = number
        self.buckets[0] = len(self.buckets)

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
        np.zeros(1 + (2 << (space.memory - 1).bit_length()), np.int32),
    )
