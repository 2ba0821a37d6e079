"""The best policy of a model, with a proof: which solver serves which objective."""

from functools import partial
from typing import Any

import numpy as np

from bellmark.base.arrays import finite_size
from bellmark.base.errors import ConvergenceError, ModelError
from bellmark.base.files import PathLike
from bellmark.base.interrupts import Interrupted
from bellmark.base.messages import Message, Remedy
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.per_state import per_state
from bellmark.model.policies.table import TablePolicy
from bellmark.model.simulator import Simulator
from bellmark.planning.bellman import Answer
from bellmark.planning.explain import Sweeps, most_kept, rounds, sweeps
from bellmark.planning.methods import Automatic, ExplainedPolicyIteration, Method, PolicyIteration
from bellmark.planning.objectives.horizon import backward_induction, stage_table
from bellmark.planning.objectives.total import best_total, refuse_trapped_start
from bellmark.planning.penalties import setting_penalties_apart
from bellmark.planning.solution import Solution
from bellmark.planning.table import ModelTable, for_user, table_of
from bellmark.planning.table_operator import stage_operators
from bellmark.planning.timing import tick

DEFAULT_AIM = 1e-6
_AUTOMATIC = Automatic()
_LEAST_BOUND = 1e-300
_LEAST_PRECISION = 1e-3  # a bound above this share of the values is no answer, whatever the cause


def optimum(
    mdp: MDP,
    method: Method = _AUTOMATIC,
    tol: float | None = None,
    explain: bool = False,
    guess: np.ndarray | None = None,
    checkpoint: PathLike | None = None,
    executor: Any = None,
) -> Solution:
    """What `solve` gives where there are no limits."""
    aim, objective = tol or DEFAULT_AIM, mdp.objective
    if not mdp.stored and isinstance(method, Automatic) and not (explain or objective.is_total):
        answer = _without_table(mdp, aim, guess, checkpoint, executor)
        if answer.bound <= aim or answer.at_limit or not objective.average:
            return accepted(answer, aim, tol, _solution(mdp, answer, ()))
        if not mdp.fits:  # type: ignore[attr-defined]
            raise ConvergenceError(
                f"The gain is known only to within {answer.bound:.2g}. It may differ from state to "
                "state, which cannot be solved for with no table.",
                Remedy("Give the builder {start}, to leave out the other states.", start=...),
                partial=_solution(mdp, answer, ()),
            )
    table = table_of(mdp.at(0))
    if by_rounds := explain and isinstance(method, PolicyIteration) and not objective.horizon:
        method = ExplainedPolicyIteration(most_kept(mdp))
    with np.errstate(over="ignore", invalid="ignore"):  # overflow shows as a bound that fails
        answer = _within_range(_answer(mdp, table, method, aim, guess), table)
        trace = rounds(mdp, answer) if by_rounds else sweeps(mdp, aim) if explain else ()
        solution = _solution(mdp, answer, trace)
    return accepted(answer, aim, tol, solution, None if answer.gains is None else table.reward)


def _without_table(mdp: Any, aim: float, guess: Any, checkpoint: Any, executor: Any) -> Answer:
    from bellmark.planning.implicit.cluster import operator_on
    from bellmark.planning.implicit.passes import Passes

    with operator_on(executor, mdp) as operator, np.errstate(over="ignore", invalid="ignore"):
        passes = Passes(mdp, operator, aim, checkpoint)
        try:
            return passes.run(guess)
        except KeyboardInterrupt:
            passes.save()
            if (answer := passes.answer) is None:
                raise Interrupted("Stopped before the first pass was over.") from None
    if mdp.objective.horizon is not None:
        mdp = mdp.replace(horizon=len(answer.pairs))
    kept = Remedy("The solution so far is this exception's `partial`.").as_command("")
    advice = passes.checkpoint.advice if passes.checkpoint else kept
    said = f"Stopped after {answer.work}, with an error bound of {answer.bound:.2g}."
    raise Interrupted(Message(said, advice), _solution(mdp, answer, ()))


def accepted(
    answer: Answer, aim: float, tol: float | None, solution: Solution, rewards: Any = None
) -> Solution:
    """`solution`, if its bound meets the aim, or is all that float64 allows and no `tol` is set.

    A bound on gains is judged against the `rewards`, and any other against the values.
    """
    if not answer.bound <= aim:
        scale = finite_size(answer.values if rewards is None else rewards)
        usable = answer.at_limit and answer.bound <= _LEAST_PRECISION * scale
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
            "from_arrays, from_function, from_dynamics, from_grid or from_gymnasium."
        )


def _answer(mdp: MDP, table: ModelTable, method: Method, aim: float, guess: Any) -> Answer:
    if mdp.objective.horizon is not None:
        values = stage_table(mdp)
        return backward_induction(stage_operators(mdp, values[-1]), values)
    answer = best_on_table(mdp, table, method, aim, guess)
    if table.discount == 1 and not mdp.objective.average:
        refuse_trapped_start(mdp, answer.values)
    return answer


def best_on_table(mdp: MDP, table: ModelTable, method: Method, aim: float, guess: Any) -> Answer:
    """With no horizon. `table` has the model's moves, and may pay other rewards."""

    def solver(table: ModelTable, aim: float) -> Answer:
        if mdp.objective.average:
            return method.best_gain(table, aim, guess)
        if table.discount < 1:
            return method.best_values(table, aim, guess)
        return best_total(mdp, table, partial(method.best_values, aim=aim), guess)

    return setting_penalties_apart(solver, table, aim)


def first_guess(mdp: MDP, initial: Any) -> np.ndarray | None:
    """`initial` as the solvers' values. A state that it lacks, or has no number for, gets 0."""
    if initial is None:
        return None
    values, earlier = getattr(initial, "values", None), getattr(initial, "mdp", None)
    if not isinstance(earlier, MDP) or values is None:
        values = per_state(mdp.states, initial, "initial", mdp.objective.worst)
    elif earlier.states != mdp.states:
        values = np.append(values, 0.0)[earlier.states.positions(mdp.states)]
    usable = np.isfinite(values) & (mdp.choices.counts > 0)
    return np.append(np.where(usable, mdp.objective.sign * values / tick(mdp), 0.0), 0.0)


def _within_range(answer: Answer, table: ModelTable) -> Answer:
    """The proofs take rounding to be relative, which it is not past either end of float64."""
    if np.isnan(answer.bound):
        return answer._replace(bound=np.inf)
    if answer.bound < _LEAST_BOUND and (table.reward.any() or answer.values.any()):
        return answer._replace(bound=_LEAST_BOUND, at_limit=True)
    return answer


def _solution(mdp: MDP, answer: Answer, trace: Any) -> Solution:
    values = for_user(mdp, answer.values)
    values *= tick(mdp)
    pairs = np.ascontiguousarray(answer.pairs[..., :-1], np.int64)
    return Solution(
        mdp,
        TablePolicy(mdp.choices, offered_only(mdp, pairs)),
        values if values.ndim == 1 else values[0],
        float(answer.bound),
        answer.work,
        None if answer.gains is None else for_user(mdp, answer.gains),
        None if values.ndim == 1 else values,
        Sweeps(trace),
    )


def offered_only(mdp: MDP, pairs: np.ndarray) -> np.ndarray:
    """Where all of a state's pairs are worth -inf, a solver may pick one that is not offered."""
    choices = mdp.choices
    if choices.offered is None:
        return pairs
    offered = np.take_along_axis(choices.offered, pairs, axis=1)
    return np.where(choices.acting, np.where(offered, pairs, choices.first_offered), -1)


def _shortfall(answer: Answer, aim: float) -> Message:
    if answer.at_limit:
        remedy = Remedy(
            "float64 allows no better for this model. Give a larger {tol}, smaller rewards or a "
            "discount further from 1.",
            tol=...,
        )
    else:
        remedy = Remedy(
            "Raise the method's limit, give a larger {tol}, or leave the method out.", tol=...
        )
    return Message(
        f"After {answer.work}, the error bound is {answer.bound:.2g}, not {aim:.2g}.", remedy
    )
