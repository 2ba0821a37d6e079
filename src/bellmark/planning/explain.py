"""The textbook's sweeps from V = 0 and rounds of policy iteration, kept to be shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellmark.base import words
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import ResultTable, View, Working
from bellmark.planning.bellman import Answer
from bellmark.planning.table import chosen, for_user, tables_of
from bellmark.planning.timing import reweighted, tick
from bellmark.states.labels import Labels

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
    states: Labels
    kind: str = "sweep"
    """Or "round", of policy iteration, in which `values` are exactly those of `policy`."""

    def view(self, mdp: MDP) -> View:
        pairs = None if self.policy is None else self.policy.table[0]
        title = f"{self.kind.title()} {self.number}, change {self.change:.3g}"
        return View(title, mdp, mdp.choices, self.values, pairs)

    def __repr__(self) -> str:
        return f"{self.kind.title()}({self.number}, change {self.change:.3g})"


class Sweeps(Working):
    """`to_frame()` has a row for each state in each: `sweep` or `round, state, action, value`."""

    item = Sweep

    def tabulate(self) -> ResultTable:
        if not self:
            return ResultTable()
        first, count = self[0], len(self[0].states)
        table = ResultTable({first.kind: np.repeat([each.number for each in self], count)})
        table["state"] = first.states, np.tile(np.arange(count), len(self))
        if first.policy is not None:
            choices, pairs = first.policy.choices, np.hstack([s.policy.table[0] for s in self])
            table["action"] = choices.actions, choices.actions_of(pairs)
        return ResultTable(table, value=np.hstack([each.values for each in self]))


def most_kept(mdp: MDP) -> int:
    return min(MAX_SWEEPS, max(MAX_VALUES // (len(mdp.states) + 1), 1))


def _change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    finite = np.isfinite(before[:-1]) & np.isfinite(after[:-1])
    return after[:-1][finite] - before[:-1][finite]


def rounds(mdp: MDP, answer: Answer) -> Sweeps:
    """The policies that led to `answer`, each with its own values."""
    trace, before, trapped = [], np.zeros(len(answer.values)), np.isinf(answer.values)
    for number, each in enumerate(answer.rounds or [answer], 1):
        values = np.where(trapped, answer.values, each.values)
        policy = TablePolicy(mdp.choices, np.where(trapped, answer.pairs, each.pairs)[:-1])
        change, before = np.abs(_change(before, values)).max(initial=0.0), values
        shown = for_user(mdp, values * tick(mdp))
        trace.append(Sweep(number, shown, change, policy, mdp.states, "round"))
    return Sweeps(trace)


def sweeps(mdp: MDP, tol: float, weights: Sequence[np.ndarray] | None = None) -> Sweeps:
    """Value iteration, or iterative evaluation of the policy with these `weights` by stage."""
    objective, values, trace = mdp.objective, np.zeros(len(mdp.states) + 1), []
    table_at = tables_of(mdp)
    if mdp.final_values is not None:
        values[:-1] = objective.sign * mdp.final_values
    for number in range(1, min(objective.horizon or MAX_SWEEPS, most_kept(mdp)) + 1):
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
        moved, values = _change(values, updated), updated
        shown = for_user(mdp.at(stage), values * tick(mdp))
        trace.append(Sweep(number, shown, np.abs(moved).max(initial=0.0), policy, mdp.states))
        # Under the average the values never settle, but their changes do.
        unsettled = np.ptp(moved) if objective.average else trace[-1].change
        if objective.horizon is None and unsettled <= tol:
            break
    return Sweeps(trace)


def working(mdp: MDP, trace: Sequence[Sweep]) -> list[View] | ResultTable:
    """The sweeps as maps, or else as a table of the first few states."""
    if mdp.grid is not None or not trace:
        return [sweep.view(mdp) for sweep in trace]
    table = ResultTable({trace[0].kind: [sweep.number for sweep in trace]})
    for at, state in enumerate(mdp.states[:_STATES_SHOWN]):
        table[f"V({words.label(state)})"] = [sweep.values[at] for sweep in trace]
    return ResultTable(table, change=[sweep.change for sweep in trace])
