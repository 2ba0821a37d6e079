"""Find the best policy of a model, with a proof."""

from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError, check_number
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policy import TablePolicy
from bellmark.model.simulator import Simulator
from bellmark.planning.bellman import Answer
from bellmark.planning.explain import sweeps
from bellmark.planning.methods import Automatic, Method
from bellmark.planning.objectives.horizon import backward_induction, stage_table
from bellmark.planning.objectives.total import best_total
from bellmark.planning.solution import Solution
from bellmark.planning.table import ModelTable, table_of
from bellmark.planning.table_operator import TableOperator

DEFAULT_AIM = 1e-6
_LEAST_BOUND = 1e-300
_LEAST_PRECISION = 1e-3  # a bound above this share of the values is no answer, whatever the cause


def solve(
    mdp: MDP, method: Method | None = None, tol: float | None = None, explain: bool = False
) -> Solution:
    """The best policy of `mdp`, with values proved to lie within `error_bound` of the optimum.

    With no `method`, one is chosen from the model's structure and from how the work goes. With no
    `tol` the aim is 1e-6, or what float64 allows if that is larger. Missing the aim raises
    `ConvergenceError`. `explain` keeps the sweeps of value iteration in `trace`.
    """
    require_model(mdp, "solve")
    aim = DEFAULT_AIM if tol is None else check_number("tol", tol, 0)
    if aim == 0:
        raise ModelError("tol must be above 0. Leave it out to aim at 1e-6.")
    if method is None:
        method = Automatic()
    if not isinstance(method, Method):
        raise ModelError(
            "method must be ValueIteration(), PolicyIteration(), ModifiedPolicyIteration() or "
            f"LinearProgram(), not {method!r}. Leave it out to have one chosen."
        )
    table = table_of(mdp)
    with np.errstate(over="ignore", invalid="ignore"):  # overflow shows as a bound that fails
        answer = _within_range(_answer(mdp, table, method, aim), table)
        solution = _solution(mdp, answer, sweeps(mdp, table, aim) if explain else ())
    return accepted(answer, aim, tol, solution, None if answer.gains is None else table.reward)


def accepted(
    answer: Answer, aim: float, tol: float | None, solution: Solution, rewards: Any = None
) -> Solution:
    """`solution`, if its bound meets the aim, or is all that float64 allows and no `tol` is set.

    A bound on gains is judged against the `rewards`, and any other against the values.
    """
    if not answer.bound <= aim:
        scale = np.abs(answer.values if rewards is None else rewards).max()
        usable = answer.at_limit and answer.bound <= _LEAST_PRECISION * scale < np.inf
        if tol is not None or not usable:
            raise ConvergenceError(_shortfall(answer, aim), partial=solution)
    return solution


def require_model(problem: Any, verb: str) -> None:
    if isinstance(problem, Simulator):
        raise ModelError(
            f"{verb} needs a model, and a simulator's probabilities are unknown. Use learn, or "
            "state the probabilities with from_function or from_table."
        )
    if isinstance(problem, Log):
        raise ModelError(
            f"{verb} needs a model, not a log. Use recommend for advice that allows for thin "
            "data, or estimate for the model given by counting."
        )
    if not isinstance(problem, MDP):
        raise ModelError(
            f"{verb} needs a model, not {type(problem).__name__}. Make one with from_table, "
            "from_arrays, from_function, from_grid or from_gymnasium."
        )


def _answer(mdp: MDP, table: ModelTable, method: Method, aim: float) -> Answer:
    if mdp.objective.horizon is not None:
        return backward_induction(TableOperator(table), stage_table(mdp))
    if mdp.objective.average:
        return method.best_gain(table, aim)
    if table.discount < 1:
        return method.best_values(table, aim)
    return best_total(mdp, table, lambda reduced: method.best_values(reduced, aim))


def _within_range(answer: Answer, table: ModelTable) -> Answer:
    """The proofs take rounding to be relative, which it is not past either end of float64."""
    if np.isnan(answer.bound):
        return answer._replace(bound=np.inf)
    if answer.bound < _LEAST_BOUND and (table.reward.any() or answer.values.any()):
        return answer._replace(bound=_LEAST_BOUND, at_limit=True)
    return answer


def _solution(mdp: MDP, answer: Answer, trace: Any) -> Solution:
    sign = mdp.objective.sign
    values = answer.values[..., :-1]
    values *= sign
    values += 0.0  # turns -0 into 0
    return Solution(
        mdp,
        TablePolicy(mdp.choices, np.ascontiguousarray(answer.pairs[..., :-1], np.int64)),
        values if values.ndim == 1 else values[0],
        float(answer.bound),
        answer.work,
        None if answer.gains is None else sign * answer.gains[:-1] + 0.0,
        None if values.ndim == 1 else values,
        trace,
    )


def _shortfall(answer: Answer, aim: float) -> str:
    if answer.at_limit:
        remedy = (
            "float64 allows no better for this model. Give a larger tol, smaller rewards or a "
            "discount further from 1."
        )
    else:
        remedy = "Raise the method's limit, give a larger tol, or leave the method out."
    return f"After {answer.work}, the error bound is {answer.bound:.2g}, not {aim:.2g}. {remedy}"
