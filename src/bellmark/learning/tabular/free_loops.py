"""Loops that pay nothing and never end, at discount 1.

On such a loop any value satisfies the Bellman equation, so updates keep whatever luck put there,
and a greedy policy then circles for ever. Only the outcomes that were seen can settle it.
"""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.tabular.counts import Counts

_TIE = 1e-9


@record
class LoopWatch(NamedTuple):
    """Counts outcomes, from the first step that could be part of a free loop."""

    counts: Counts

    def remember(self, step: Step) -> bool:
        if self.counts.sizes[0].tried or (step.reward == 0.0 and not step.terminated):
            return self.counts.remember(step)
        return True


def has_free_loop(counts: Counts, states: int) -> bool:
    """Drop the free pairs that can leave their strong component, until none does."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = counts.seen
    leaves = (links["reward"] != 0) | (links["scatter"] > 0) | links["terminated"]
    while len(links := links[~np.isin(links["pair"], links["pair"][leaves])]):
        ends = counts.trials["state"][links["pair"]], links["next_state"]
        graph = coo_array((np.ones(len(links)), ends), (states, states))
        component = connected_components(graph, connection="strong")[1]
        if not (leaves := component[ends[0]] != component[ends[1]]).any():
            return True
    return False


def with_ties_broken(values: np.ndarray, state: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`values`, with each of the `chosen` pairs a hair ahead of those that it ties with."""
    best = np.full(state.max() + 1, -np.inf)
    np.maximum.at(best, state, values)
    tied = chosen & np.isclose(values, best[state], _TIE, 0)
    return np.where(tied, np.nextafter(best[state], np.inf), values)
