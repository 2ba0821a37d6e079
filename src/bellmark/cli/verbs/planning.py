"""The verbs that need a model."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.base.words import label
from bellmark.cli.emit import check_outputs, check_paths, emit, keeping_partial
from bellmark.cli.files import is_file
from bellmark.cli.flags import (
    AS_GIVEN,
    PRINT,
    AtLeast,
    AtMost,
    Baseline,
    Label,
    More,
    Output,
    Problem,
    Source,
    Whole,
)
from bellmark.cli.messages import flag
from bellmark.cli.methods import method_named
from bellmark.cli.problems import (
    final_values_named,
    limits_given,
    objective_of,
    open_baseline,
    open_problem,
    state_named,
)
from bellmark.cli.settings import Flags, label_named, literal, split, users_object


def solve(
    problem: Problem,
    /,
    *,
    method: str | None = None,
    tol: float | None = None,
    explain: bool = False,
    at_most: AtMost = (),
    at_least: AtLeast = (),
    against: Baseline = None,
    checkpoint: Path | None = None,
    cluster: str | None = None,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find the best policy, with a proved bound on the error.

    Args:
        method: Such as value-iteration. By default one is chosen to suit the model.
        tol: The error to allow in the values. By default 1e-6.
        explain: Show the sweeps of value iteration, or the rounds of policy-iteration.
        checkpoint: For a model too large to store, a file to keep the work in and take it up from.
        cluster: For such a model, the address of a Dask scheduler.
    """
    check_paths(output, problem, source.rewards, checkpoint, against)
    flags, limits = Flags(more), limits_given(at_most, at_least)
    chosen = None if method is None else method_named(method, flags)
    opened = open_problem(problem, source, flags)
    check_outputs(output, bm.Solution, opened)
    baseline = open_baseline(against, opened, source, output)
    with keeping_partial(output, problem):
        best = bm.solve(
            opened, chosen, tol, explain, checkpoint=checkpoint, executor=cluster, **limits
        )
    emit(best, output, problem, against=baseline)


def tradeoff(
    problem: Problem,
    measure: str,
    /,
    *,
    raising: bool = False,
    to: float | None = None,
    points: Whole = 20,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find the best value for each limit on one measure.

    For example: bellmark tradeoff shop.py:shop lost --plot lost.png

    Args:
        measure: The one to limit.
        raising: More of it is wanted. By default less is.
        to: The tightest limit to show. By default the tightest that can be kept.
        points: The most points on the curve.
    """
    check_paths(output, problem, source.rewards)
    opened = open_problem(problem, source, Flags(more))
    check_outputs(output, bm.Tradeoff, opened, rows=0)
    emit(bm.tradeoff(opened, measure, raising=raising, to=to, points=points), output, problem)


def lookahead(
    problem: Problem,
    /,
    *,
    depth: Whole,
    state: Label = None,
    leaf: str | None = None,
    actions: str | None = None,
    explain: bool = False,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find the best action in one state, looking a few steps ahead.

    Args:
        depth: How many decisions to look ahead.
        state: Where to decide. By default the start, if there is just one.
        leaf: file.py:name, a function that values the states where the search stops.
        actions: file.py:name, or a list such as left,right. The problem is then an outcomes
            function, of which only the states within reach are listed.
        explain: Show the top of the expectimax tree.
    """
    check_paths(output, problem, source.rewards)
    check_outputs(output, bm.Lookahead, None)
    guess = None if leaf is None else users_object(leaf, "--leaf")
    state = source.start if state is None else state
    if actions is not None and problem.partition(":")[0].endswith(".py"):
        Flags(more).finish()
        if state is None:
            raise ModelError("Say where to decide, with --state.")
        listed = [literal(each) for each in split(actions)]
        offered = users_object(actions, "--actions") if ".py:" in actions else listed
        outcomes, here = users_object(problem, "The problem"), label_named(state, ())
        settings = objective_of(source)
        if source.state_names is not None:
            settings["state_names"] = split(source.state_names, calls=False)
        if source.final_values is not None:
            settings["final_values"] = final_values_named(source.final_values)
        found = bm.lookahead(
            outcomes, here, depth, leaf=guess, actions=offered, explain=explain, **settings
        )
    else:
        given = more if actions is None else more | {"actions": [actions]}
        opened = open_problem(problem, source, Flags(given))
        here = _only_start(opened) if state is None else state_named(state, opened)
        found = bm.lookahead(opened, here, depth, leaf=guess, explain=explain)
    emit(found, output, problem, more_fields={"state": here})


def _only_start(problem: Any) -> Any:
    if not isinstance(problem, bm.MDP):
        return None  # lookahead itself says why it needs a model
    if problem.start.max() < 1:
        raise ModelError(
            f"Say where to decide, as in --state {shlex.quote(label(problem.states[0]))}."
        )
    return problem.states[problem.start.argmax()]


def sensitivity(
    problem: Problem,
    vary: str,
    low: float,
    high: float,
    *,
    samples: Whole = 32,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find where the best policy changes as one number varies.

    For example: bellmark sensitivity grid-4x3 step-reward -3 -0.001

    Args:
        vary: discount, or a setting of the problem.
        low: Its lowest value.
        high: Its highest value.
        samples: At how many evenly spaced values to look for a change.
    """
    check_paths(output, problem, source.rewards)
    name = vary.replace("-", "_")
    if name in ("horizon", "max_steps"):
        raise ModelError(f"{flag(name)} is a whole number, so it cannot vary. Solve with each.")
    if name in Flags(more).given or (name == "discount" and source.discount is not None):
        raise ModelError(f"{flag(name)} is what varies, so leave it out.")

    def build(x: float) -> Any:
        if name == "discount":
            return open_problem(problem, dataclasses.replace(source, discount=x), Flags(more))
        return open_problem(problem, source, Flags(more | {name: [repr(x)]}))

    first = build(low)  # a fault in the flags shows here, and is not blamed on a value
    check_outputs(output, bm.Sensitivity, first, rows=0)
    if name == "discount" and is_file(problem):
        found = bm.sensitivity(lambda x: first.replace(discount=x), low, high, samples)
    else:
        found = bm.sensitivity(build, low, high, samples)
    emit(found, output, f"{problem}, {vary}", more_fields={"vary": name})
