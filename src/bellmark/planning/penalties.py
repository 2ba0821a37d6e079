"""Huge penalties, such as -1e30 on a forbidden move, would drown the digits of every other value.

So the model is first solved without them. That answer stands if no penalty then looks worth paying.
"""

from collections.abc import Callable

import numpy as np

from bellmark.planning.bellman import Answer
from bellmark.planning.graph import avoiding
from bellmark.planning.table import ModelTable, penalties

Solver = Callable[[ModelTable, float], Answer]


def setting_penalties_apart(solver: Solver, table: ModelTable, aim: float) -> Answer:
    huge = penalties(table.reward)
    if huge is None or not (kept := avoiding(table, ~huge)).any():
        return solver(table, aim)
    answer = setting_penalties_apart(solver, table.only(kept), aim).among(kept)
    paying = (table.counts > 0) & ((answer.pairs < 0) | np.isinf(answer.values))
    hope = answer.values + 2 * answer.bound
    if paying.any():
        answer, bound = _with_those_who_pay(solver, table, answer, paying, aim)
        hope = np.where(paying, answer.values + bound, hope)
    owner = table.owner
    tempting = table.backup(hope) > answer.values[owner]
    if answer.gains is not None:
        rise, error = table.paying(np.zeros(len(kept))).advantages(answer.gains)
        tempting = table.backup(hope) - answer.gains[owner] > answer.values[owner]
        tempting = (rise > 8 * error) | (tempting & (rise >= -8 * error))
    return solver(table, aim) if (tempting & ~kept & ~paying[owner]).any() else answer


def _with_those_who_pay(
    solver: Solver, table: ModelTable, others: Answer, paying: np.ndarray, aim: float
) -> tuple[Answer, float]:
    """Solve in units of the penalty, with the others' actions fixed. Also gives that bound."""
    kept, unit = paying[table.owner], 2.0 ** (np.frexp(table.reward.min())[1] - 1)
    kept[others.pairs[(others.pairs >= 0) & ~paying]] = True
    scaled = table.paying(table.reward / unit)._replace(cancelled=table.cancelled / unit)
    own = solver(scaled.only(kept), aim / unit)
    values, bound = np.where(paying, unit * own.values, others.values), unit * own.bound
    gains = others.gains
    if own.gains is not None and gains is not None:
        gains = np.where(paying, unit * own.gains, gains)
    counts = np.isfinite((values if gains is None else gains)[paying]).any()
    return Answer(
        values,
        np.where(paying, own.among(kept).pairs, others.pairs),
        3 * others.bound + (bound if counts else 0.0),
        others.work,
        own.at_limit or others.at_limit,
        gains,
    ), bound
