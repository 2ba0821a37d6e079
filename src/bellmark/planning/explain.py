"""The textbook's sweeps from V = 0, kept one by one to be shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.base import words
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import ResultTable, View
from bellmark.planning.table import chosen, for_user, tables_of
from bellmark.planning.timing import reweighted, tick

MAX_SWEEPS = 1000
MAX_VALUES = 10_000_000
_STATES_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Sweep:
    """The values after `number` sweeps, in the order of the model's states."""

    number: int
    values: np.ndarray
    change: float
    """The most that any value moved in this sweep."""
    policy: TablePolicy | None
    """The actions that gave these values; None when a given policy is being evaluated."""

    def view(self, mdp: MDP) -> View:
        pairs = None if self.policy is None else self.policy.table[0]
        title = f"Sweep {self.number}, change {self.change:.3g}"
        return View(title, mdp, mdp.choices, self.values, pairs)

    def __repr__(self) -> str:
        return f"Sweep({self.number}, change {self.change:.3g})"


def sweeps(mdp: MDP, tol: float, weights: Sequence[np.ndarray] | None = None) -> tuple[Sweep, ...]:
    """Value iteration, or iterative evaluation of the policy with these `weights` by stage."""
    objective, values, trace = mdp.objective, np.zeros(len(mdp.states) + 1), []
    table_at = tables_of(mdp)
    if mdp.final_values is not None:
        values[:-1] = objective.sign * mdp.final_values
    most = min(objective.horizon or MAX_SWEEPS, MAX_SWEEPS, max(MAX_VALUES // len(values), 1))
    for number in range(1, most + 1):
        table = table_at(stage := (objective.horizon or number) - number)
        scores, policy = table.backup(values), None
        if weights is None:
            pairs = table.best(scores)
            updated, policy = chosen(scores, pairs), TablePolicy(mdp.choices, pairs[:-1])
        else:
            shares = reweighted(mdp, weights[stage])
            updated = np.bincount(
                mdp.choices.pair_state, shares * np.where(shares > 0, scores, 0.0), table.size
            )
        finite = np.isfinite(updated[:-1]) & np.isfinite(values[:-1])
        moved, values = updated[:-1][finite] - values[:-1][finite], updated
        shown = for_user(mdp.at(stage), values * tick(mdp))
        trace.append(Sweep(number, shown, np.abs(moved).max(initial=0.0), policy))
        # Under the average the values never settle, but their changes do.
        unsettled = np.ptp(moved) if objective.average else trace[-1].change
        if objective.horizon is None and unsettled <= tol:
            break
    return tuple(trace)


def working(mdp: MDP, trace: Sequence[Sweep]) -> list[View] | ResultTable:
    """The sweeps as maps, or else as a table of the first few states."""
    if mdp.grid is not None or not trace:
        return [sweep.view(mdp) for sweep in trace]
    table = ResultTable(sweep=[sweep.number for sweep in trace])
    for at, state in enumerate(mdp.states[:_STATES_SHOWN]):
        table[f"V({words.label(state)})"] = [sweep.values[at] for sweep in trace]
    return ResultTable(table, change=[sweep.change for sweep in trace])
