"""`solve`: the best policy of a model, with a proof."""

import logging
from collections.abc import Mapping
from typing import Any

from bellmark.base.errors import ModelError, brief, check_number
from bellmark.base.files import PathLike
from bellmark.base.messages import Remedy, Setting
from bellmark.model.mdp import MDP
from bellmark.planning.methods import Automatic, Method
from bellmark.planning.optimum import first_guess, optimum, require_model
from bellmark.planning.solution import Solution


def solve(
    mdp: MDP,
    method: Method | None = None,
    tol: float | None = None,
    explain: bool = False,
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    initial: Any = None,
    checkpoint: PathLike | None = None,
    executor: Any = None,
) -> Solution:
    """The best policy of a model, with values proved to lie within `error_bound` of the optimum.

    Ctrl-C on a model with no stored table raises `Interrupted`, with the solution so far as its
    `partial`.

    Args:
        mdp: The model.
        method: By default one is chosen from the model's structure and from how the work goes.
        tol: The error to allow. By default it is 1e-6, or what float64 allows if that is larger.
            Missing it raises `ConvergenceError`.
        explain: Keep the sweeps of value iteration in `trace`, or the rounds of `PolicyIteration`.
        at_most: The most that each named measure may come to, from the start. The policy then
            draws lots where it must, and the solution has the `prices` of the limits.
        at_least: The least, likewise.
        initial: The solution of a similar model, or a guess at the values, to begin from.
        checkpoint: For a model with no stored table, a file in which the work is saved every few
            seconds. The same call takes it up again.
        executor: For such a model, a `concurrent.futures.Executor`, a Dask client or a scheduler's
            address, among whose workers the passes are shared.

    >>> best = bm.solve(bm.problems.forest(discount=0.9))
    >>> best.values.round(3).tolist()
    [26.244, 29.484, 33.484]
    """
    require_model(mdp, "solve")
    if tol is not None and (tol := check_number("tol", tol, 0)) == 0:
        raise ModelError("tol must be above 0.", Remedy("Leave {tol} out to aim at 1e-6.", tol=...))
    if method is None:
        method = Automatic()
    if not isinstance(method, Method):
        raise ModelError(
            "method must be ValueIteration(), PolicyIteration(), ModifiedPolicyIteration() or "
            f"LinearProgram(), not {brief(method)}. Leave it out to have one chosen."
        )
    guess = first_guess(mdp, initial)
    if at_most is not None or at_least is not None:
        from bellmark.planning.limits.limit import limits_of
        from bellmark.planning.limits.solution import solve_within

        if limits := limits_of(mdp, at_most, at_least):
            unused = {"explain": explain, "checkpoint": checkpoint, "executor": executor}
            for name in filter(unused.get, unused):
                raise ModelError(Remedy("Leave out {} where there are limits.", Setting(name)))
            found = solve_within(mdp, limits, method, tol, guess)
            for caveat in found.caveats:
                logging.getLogger("bellmark").warning(caveat)
            return found
    return optimum(mdp, method, tol, explain, guess, checkpoint, executor)
