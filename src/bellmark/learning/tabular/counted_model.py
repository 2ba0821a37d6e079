"""The exact answer for a model that was counted while learning."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import BellmarkError
from bellmark.learning.tabular.counts import Counts
from bellmark.model.build import build_mdp, group_rows
from bellmark.model.mdp import MDP
from bellmark.states.labels import Labels

_NEARLY_ONE = 0.9999


class Planned(NamedTuple):
    """An entry for each pair that was tried, in order."""

    values: np.ndarray
    chosen: np.ndarray
    gain: float | None


def planned(space: Any, counts: Counts) -> Planned:
    from bellmark.planning.solve import solve

    model = _counted_model(space, counts)
    try:
        solution = solve(model)
    except BellmarkError:
        solution = None
    if solution is None or not np.isfinite(solution.q_values).all():
        # Thin counts can show a loop that pays or costs for ever, where the problem has none.
        solution = solve(model.replace(discount=_NEARLY_ONE))
    # Among tied actions the planner chose one that really ends, so the others go a hair lower.
    q, best = solution.q_values, solution.policy.table[0, model.choices.pair_state]
    chosen, rivals = np.arange(len(q)) == best, np.minimum(q, np.nextafter(q[best], -np.inf))
    return Planned(np.where(chosen, q, rivals), chosen, solution.gain)


def _counted_model(space: Any, counts: Counts) -> MDP:
    """A model over the loop's own numbers, with the pairs that were tried and signed rewards."""
    links, objective = counts.seen, space.objective
    trials = counts.trials[links["pair"]]
    state, next_state = trials["state"], links["next_state"]
    # Nothing is known of a state that was never acted in. It must not pass for an ending, except
    # in a log, which shows no other sign of one if it has no column for them.
    known = (np.bincount(state, minlength=space.state_room) > 0)[next_state]
    dead_end = ~known & (space.adapter.dictates and not objective.average)
    offset = links["pair"] - space.first_pair[state]
    choices, raw, _ = group_rows(
        Labels(range(space.state_room)),
        Labels(range(offset.max() + 1)),
        state=state,
        action=offset,
        next_state=np.where(known, next_state, state),
        probability=links["count"] / trials["count"],
        reward=links["reward"],
        terminated=links["terminated"] | dead_end,
    )
    return build_mdp(
        choices, raw, {"discount": objective.discount, "average": objective.average}, derived=True
    )
