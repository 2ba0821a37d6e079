"""When learning starts an episode over, so that it is not spent in a state with no way out."""

from weakref import WeakKeyDictionary

import numpy as np

from bellmark._jit import inline
from bellmark.learning.learner import UNLIMITED, Problem
from bellmark.learning.worlds.model import model_host
from bellmark.model.log import Log
from bellmark.model.mdp import MDP

_traps: WeakKeyDictionary[MDP, bool] = WeakKeyDictionary()


def foresight(discount: float) -> int:
    """Little beyond this many steps counts at the start, and some states are seen only early on."""
    return max(1000, round(20 / (1 - discount)))


def restart_after(problem: Problem) -> int:
    """The step at which every learner cuts an episode of a model that has no endings."""
    if _is_open_ended(problem) and isinstance(problem, MDP) and not model_host(problem).can_end:
        return foresight(problem.discount)
    return UNLIMITED


def patience(problem: Problem) -> int:
    """The earliest cut, for an explorer that cannot tell a trap from a long episode."""
    if _is_open_ended(problem) and (not isinstance(problem, MDP) or _has_trap(problem)):
        return max(100, round(5 / (1 - problem.objective.discount)))
    return UNLIMITED


@inline
def outlasts(age: int, shortest: int, episodes: int) -> bool:
    """Episodes get `shortest` × 1, 2, 1, 4, 1, 2, 1, 8, ... steps: equal time for each length."""
    number = episodes + 1
    return age >= shortest and age >= shortest * (number & -number)


def _is_open_ended(problem: Problem) -> bool:
    if isinstance(problem, Log):
        return False
    return problem.discount < 1 and not (problem.max_steps or problem.objective.horizon)


def _has_trap(mdp: MDP) -> bool:
    """Whether episodes end, but not from every state."""
    if mdp not in _traps:  # a study asks for every seed
        _traps[mdp] = bool(model_host(mdp).can_end) and not _can_always_end(mdp)
    return _traps[mdp]


def _can_always_end(mdp: MDP) -> bool:
    from bellmark.planning.graph import search_back
    from bellmark.planning.table import table_of

    table = table_of(mdp)
    return bool(np.all(search_back(table.rows, table.owner, table.counts == 0)[0] >= 0))
