"""The verb that finds a short rule."""

import bellmark as bm
from bellmark.cli.emit import check_outputs, check_paths, emit
from bellmark.cli.files import load_saved
from bellmark.cli.flags import (
    AS_GIVEN,
    PRINT,
    AtLeast,
    AtMost,
    Baseline,
    More,
    Output,
    PolicyName,
    Problem,
    Source,
    Whole,
)
from bellmark.cli.problems import limits_given, open_baseline, open_policy, open_problem
from bellmark.cli.saved_code import claim_code
from bellmark.cli.settings import Flags


def rule(
    problem: Problem,
    /,
    *,
    policy: PolicyName | None = None,
    leaves: Whole = 8,
    at_most: AtMost = (),
    at_least: AtLeast = (),
    against: Baseline = None,
    seed: Whole = 0,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find the best rule of a few lines, and what it costs to be that short.

    For example: bellmark rule tandem-queue --leaves 4 --out policy.py

    Args:
        leaves: The most cases that the rule may tell apart. By default 8.
        seed: Fixes the result.
    """
    check_paths(output, problem, source.rewards, policy, against)
    code = claim_code(policy or problem, flags := Flags(more))
    opened = open_problem(problem, source, flags)
    check_outputs(output, bm.Rule, opened)
    shortened = None if policy is None else open_policy(policy, opened, source, code)
    if isinstance(saved := load_saved(policy or problem), bm.LimitedSolution):
        shortened = saved  # which brings its limits
    baseline = open_baseline(against, opened, source, output)
    limits = limits_given(at_most, at_least)
    emit(bm.rule(opened, shortened, leaves, seed=seed, **limits), output, problem, against=baseline)
