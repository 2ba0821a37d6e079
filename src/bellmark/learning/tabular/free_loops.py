"""Loops that pay nothing and never end, at discount 1.

On such a loop any value satisfies the Bellman equation, so updates keep whatever noise put there,
and a greedy policy then circles for ever. Only the outcomes that were seen can settle it.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bellmark._jit import record
from bellmark.environments.protocol import Step
from bellmark.learning.tabular.counts import Counts

_TIE = 1e-9
_of_models: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


@record
class LoopWatch(NamedTuple):
    """Counts outcomes, from the first step that could be part of a free loop."""

    counts: Counts

    def remember(self, step: Step) -> bool:
        if self.counts.sizes[0].tried or (step.reward == 0.0 and not step.terminated):
            return self.counts.remember(step)
        return True


def may_have_free_loop(adapter: Any) -> bool:
    """Only a model can rule one out beforehand."""
    if adapter.choices is None or adapter.dictates:
        return True
    if (mdp := adapter.problem) not in _of_models:  # a study asks for every seed
        pair = np.repeat(np.arange(mdp.choices.pair_count), np.diff(mdp.transitions.first))
        _of_models[mdp] = _has_free_loop(adapter.slots, pair, mdp.choices.pair_state)
    return _of_models[mdp]


def shows_free_loop(counts: Counts) -> bool:
    links = counts.seen.copy()
    links["reward"] += np.where(links["reward"] == 0, links["scatter"], 0)  # 0 only on average
    return _has_free_loop(links, links["pair"], counts.trials["state"])


def _has_free_loop(outcomes: np.ndarray, pair: np.ndarray, pair_state: np.ndarray) -> bool:
    """Drop the free pairs that can leave their strong component, until none does."""
    leaves, to = (outcomes["reward"] != 0) | outcomes["terminated"], outcomes["next_state"]
    while (kept := ~np.isin(pair, pair[leaves])).any():
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        pair, to = pair[kept], to[kept].astype(np.int64)
        state, size = pair_state[pair], max(pair_state.max(), to.max()) + 1
        graph = coo_array((np.ones(len(pair)), (state, to)), (size, size))
        component = connected_components(graph, connection="strong")[1]
        if not (leaves := component[state] != component[to]).any():
            return True
    return False


def with_ties_broken(values: np.ndarray, state: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`values`, with each of the `chosen` pairs a hair ahead of those that it ties with."""
    best = np.full(state.max() + 1, -np.inf)
    np.maximum.at(best, state, values)
    tied = chosen & np.isclose(values, best[state], _TIE, 0)
    return np.where(tied, np.nextafter(best[state], np.inf), values)
