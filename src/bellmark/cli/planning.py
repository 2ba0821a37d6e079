"""The verbs that need a model."""

import bellmark as bm
from bellmark.cli.emit import check_paths, emit
from bellmark.cli.flags import AS_GIVEN, PRINT, More, Output, Problem, Source
from bellmark.cli.methods import method_named
from bellmark.cli.problems import open_problem
from bellmark.cli.settings import Flags


def solve(
    problem: Problem,
    /,
    *,
    method: str | None = None,
    tol: float | None = None,
    explain: bool = False,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find the best policy, with a proved bound on the error.

    Args:
        method: Such as value-iteration. By default one is chosen to suit the model.
        tol: The error to allow in the values. By default 1e-6.
        explain: Show the sweeps of value iteration.
    """
    check_paths(output, problem, source.rewards)
    flags = Flags(more)
    chosen = None if method is None else method_named(method, flags)
    emit(bm.solve(open_problem(problem, source, flags), chosen, tol, explain), output, problem)
