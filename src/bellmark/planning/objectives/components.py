"""The best gain, one end component at a time, where policy iteration runs out of digits.

A policy that lingers in two far places has a bias too large to show which action is better.
Relative values need only bound the gain, and stay small wherever a policy can get about.
"""

import contextlib
from decimal import Decimal

import numpy as np

from bellmark.base.errors import ConvergenceError, counted
from bellmark.planning.bellman import Answer, Residual
from bellmark.planning.graph import EndComponents, end_components
from bellmark.planning.linalg.decimals import (
    DecimalEquations,
    as_dicts,
    decimal_gain_and_bias,
    digits,
)
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.iterative import NEARLY_ONE
from bellmark.planning.linalg.long_run import LongRun
from bellmark.planning.objectives.quotient import Quotient
from bellmark.planning.solvers.adaptive import adaptive
from bellmark.planning.solvers.modified_policy_iteration import iterate
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.table import ModelTable, chosen
from bellmark.planning.table_operator import TableOperator

_DECIMAL_WORK = 1e12  # entries times the square of their digits: some ten seconds


def best_settling(
    table: ModelTable, components: EndComponents, gains: np.ndarray, aim: float
) -> Answer:
    """The total-reward problem in which staying in a component pays its gain once."""
    quotient = Quotient(table.paying(np.zeros(len(table.reward))), components, gains)
    return quotient.expand(policy_iteration(quotient.table, aim / 4))


def by_components(table: ModelTable, aim: float) -> Answer:
    """Find the one gain of each end component, and then where to settle."""
    components = end_components(table, np.ones(len(table.reward), np.bool_))
    number, inside = components.number, np.flatnonzero(components.inside)
    owner, found = table.owner[inside], []
    place, bias, own = (np.zeros(table.size, kind) for kind in (np.uint32, float, np.int64))
    order, edges = np.argsort(number[owner], kind="stable"), np.cumsum(np.bincount(number[owner]))
    for members in np.split(order, edges)[:-1]:
        states, counts = np.unique(owner[members], return_counts=True)
        place[states] = np.arange(len(states))
        part = table.keeping(inside[members], np.append(counts, 0))
        found.append(_one_gain(part._replace(rows=part.rows.renamed(place), ends=False), aim / 2))
        bias[states], own[states] = found[-1].values[:-1], inside[members][found[-1].pairs[:-1]]
    best = best_settling(table, components, np.array([np.asarray(x.gains)[0] for x in found]), aim)
    leaving = (best.pairs >= 0) & ~components.inside[best.pairs]
    stays = (number >= 0) & ~np.isin(number, number[leaving])
    pairs = np.where(stays, own, best.pairs)
    chain, reward = table.rows.take(pairs), chosen(table.reward, pairs)
    try:
        until_settled = Equations(table.rows.take(np.where(stays, -1, pairs)), 1.0)
        bias = until_settled.solve(np.where(stays, bias, reward - best.values))
        bias -= LongRun(chain).mean(bias)
    except ConvergenceError:  # as it is where decimals have left the bias unknown
        bias = decimal_gain_and_bias(chain, reward)[1]
    bound = best.bound + max((each.bound for each in found), default=0.0)
    work = f"relative value iteration on {counted(len(found), 'end component')}"
    return Answer(bias, pairs, bound, work, True, best.values)


def _one_gain(table: ModelTable, aim: float) -> Answer:
    """For a table in which every state can reach every other."""
    rough = adaptive(table._replace(discount=NEARLY_ONE), aim / (1 - NEARLY_ONE))
    start = (rough.values - rough.values[0]) * (rough.pairs >= 0)
    *_, answer = iterate(TableOperator(table), aim, start, average=True)
    if answer.bound > aim and not answer.at_limit:
        with contextlib.suppress(ConvergenceError):
            return _in_decimals(table, rough.pairs.copy(), aim) or answer
    return answer


def _in_decimals(table: ModelTable, pairs: np.ndarray, aim: float) -> Answer | None:
    """Policy iteration with an ever smaller leak, for a model that no policy can get about in.

    The best advantage of each state is then the leak times its value, and these bound the gain.
    """
    rows, places, work = as_dicts(table.rows), 50, 0
    reward, owner = list(map(Decimal, table.reward.tolist())), table.owner.tolist()
    error = Residual.of(0, 0, np.abs(table.reward).max(), table.longest, table.cancelled).rounding
    while (work := work + (places + 500) ** 2 * table.rows.cost) < _DECIMAL_WORK:
        with digits(places + 40):
            leak = Decimal(10) ** -places
            values = DecimalEquations(table.rows.take(pairs), leak).solve(
                chosen(table.reward, pairs)
            )
            scores = np.array(
                [
                    paid + sum(chance * (values[to] - values[state]) for to, chance in row.items())
                    for paid, row, state in zip(reward, rows, owner, strict=True)
                ],
                float,
            )
        best = table.best(scores)
        low, high = scores[pairs[:-1]].min(), scores.max()
        if (bound := (high - low) / 2 + error) <= max(aim, 2 * error):
            gains = (pairs >= 0) * (low + high) / 2
            return Answer(np.full(table.size, np.nan), pairs, bound, gains=gains)
        better = chosen(scores, best) > chosen(scores, pairs) + error
        pairs, places = np.where(better, best, pairs), places if better.any() else 3 * places
    return None
