"""The exact answer for a model that was counted while learning."""

import dataclasses

import numpy as np

from bellmark.base.errors import BellmarkError
from bellmark.learning.estimates import TableEstimates
from bellmark.learning.tabular.counts import Memory
from bellmark.learning.tabular.space import TableSpace
from bellmark.model.build import build_mdp, group_rows
from bellmark.model.labels import Labels
from bellmark.model.mdp import MDP

_NEARLY_ONE = 0.9999


def planned_estimates(space: TableSpace, memory: Memory) -> TableEstimates:
    from bellmark.planning.solve import solve

    values, visits = np.zeros(space.pair_room), memory.trials["count"].copy()
    if not visits.any():
        return space.estimates_of(values, visits)
    model = _counted_model(space, memory)
    try:
        solution = solve(model)
    except BellmarkError:
        # Thin counts can show a loop that pays or costs for ever, where the problem has none.
        solution = solve(model.replace(discount=_NEARLY_ONE))
    # Among tied actions the planner chose one that really ends, so the others go a hair lower.
    q, chosen = solution.q_values, solution.policy.table[0, model.choices.pair_state]
    rivals = np.minimum(q, np.nextafter(q[chosen], -np.inf))
    values[visits > 0] = np.where(np.arange(len(q)) == chosen, q, rivals)
    gain = space.objective.sign * solution.gain if solution.gain is not None else None
    return dataclasses.replace(space.estimates_of(values, visits), gain=gain)


def _counted_model(space: TableSpace, memory: Memory) -> MDP:
    """A model over the loop's own numbers, with the pairs that were tried and signed rewards."""
    links = memory.links[1 : 1 + memory.sizes[0]["links"]]
    trials = memory.trials[links["pair"]]
    state, next_state = trials["state"], links["next_state"]
    # Nothing is known of a state that was never acted in: it must not pass for an ending.
    known = np.bincount(state, minlength=space.state_room) > 0
    offset = links["pair"] - space.first_pair[state]
    choices, raw, _ = group_rows(
        Labels(range(space.state_room)),
        Labels(range(offset.max() + 1)),
        state=state,
        action=offset,
        next_state=np.where(known[next_state], next_state, state),
        probability=links["count"] / trials["count"],
        reward=links["reward"],
        terminated=links["terminated"],
    )
    objective = space.objective
    return build_mdp(
        choices, raw, {"discount": objective.discount, "average": objective.average}, derived=True
    )
