"""When learning starts an episode over, so that it is not spent in a state with no way out."""

from weakref import WeakKeyDictionary

import numpy as np

from bellmark._jit import inline
from bellmark.environments.protocol import UNLIMITED, Adapter
from bellmark.model.mdp import MDP

SHORTEST_EPISODE = 128
"""No default explorer cuts an episode sooner."""
EARLIEST_CUT, FORESIGHTS = 1000, 20
"""An endless episode is cut after so many steps, or so many times the discount's reach."""

_traps: WeakKeyDictionary[MDP, bool] = WeakKeyDictionary()


def restart_after(adapter: Adapter) -> int:
    """The step at which episodes are cut: early, if they can never end.

    Little beyond the discount's reach counts at the start, and some states are seen only early on.
    """
    discount, limit = adapter.objective.discount, adapter.time_limit
    if discount == 1 or adapter.can_end is not False or not is_open_ended(adapter):
        return limit
    if adapter.objective.duration is not None:  # only a model is known never to end
        discount = float(np.mean(adapter.problem.discounts(adapter.problem.whole_table)[1]))
    return min(limit, max(EARLIEST_CUT, round(FORESIGHTS / max(1 - discount, 1 / limit))))


def earliest_restart(adapter: Adapter, eager: bool = False) -> int:
    """The earliest cut, for an explorer that cannot tell a trap from a long episode.

    An `eager` one also cuts to see more of the start, to which there may be no way back.
    """
    objective = adapter.objective
    if not is_open_ended(adapter) or objective.average:
        return UNLIMITED
    if eager and objective.discount < 1 and (not adapter.can_end or _may_have_trap(adapter)):
        return SHORTEST_EPISODE
    if not _may_have_trap(adapter):
        return UNLIMITED
    return 1000 if objective.discount == 1 else max(100, round(5 / (1 - objective.discount)))


@inline
def restart_is_due(age: int, shortest: int, episodes: int) -> bool:
    """Episodes get `shortest` × 1, 2, 1, 4, 1, 2, 1, 8, ... steps: equal time for each length."""
    number = episodes + 1
    return age >= shortest and age >= shortest * (number & -number)


def is_open_ended(adapter: Adapter) -> bool:
    return not (adapter.dictates or adapter.problem.max_steps or adapter.objective.horizon)


def _may_have_trap(adapter: Adapter) -> bool:
    """Whether episodes end, but not from every state. Only a model can rule that out."""
    if not adapter.can_end:
        return adapter.can_end is None
    if (mdp := adapter.problem) not in _traps:  # a study asks for every seed
        _traps[mdp] = not _can_always_end(mdp)
    return _traps[mdp]


def _can_always_end(mdp: MDP) -> bool:
    from bellmark.planning.graph import search_back
    from bellmark.planning.table import table_of

    table = table_of(mdp)
    return bool(np.all(search_back(table.rows, table.owner, table.counts == 0)[0] >= 0))
