"""The policy that given values suggest."""

from typing import Any

import numpy as np

from bellmark.base.arrays import finite_size
from bellmark.model.mdp import MDP
from bellmark.model.per_state import per_state
from bellmark.model.policies.table import TablePolicy
from bellmark.planning.graph import can_reach, route
from bellmark.planning.optimum import offered_only, require_model
from bellmark.planning.table import chosen, table_of
from bellmark.planning.timing import tick

_TIE = 1e-9


def greedy_policy(mdp: MDP, values: Any) -> TablePolicy:
    """The actions of `mdp` that look best one step ahead of `values`: a mapping, function or array.

    At discount 1, an action that leads toward the end is preferred to one that only ties with it.

    >>> bm.greedy_policy(bm.problems.grid_4x3(), lambda cell: cell[0]).action((1, 1))
    'east'
    """
    require_model(mdp, "greedy_policy")
    objective, table = mdp.objective, table_of(mdp.at(0))
    ahead = np.append(
        objective.sign * per_state(mdp.states, values, "values", objective.worst), 0.0
    )
    scores = table.backup(ahead / tick(mdp))
    pairs = table.best(scores)
    if objective.is_total:
        ties = scores >= chosen(scores, pairs)[table.owner] - _TIE * finite_size(ahead)
        onward = route(table, can_reach(table.rows.take(pairs), pairs < 0), ties)
        pairs = np.where(onward >= 0, onward, pairs)
    return TablePolicy(mdp.choices, offered_only(mdp.at(0), pairs[None, :-1]))
