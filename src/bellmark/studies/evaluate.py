"""`evaluate`: what a policy is worth, on any kind of problem."""

import dataclasses
from typing import Any

from bellmark.base.errors import check_count
from bellmark.base.interval import Interval
from bellmark.environments.adapt import Problem, check_problem
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy, is_random
from bellmark.planning.analysis.rollouts import by_rollouts
from bellmark.planning.evaluation import Evaluation, evaluate_exactly

MAX_EPISODES = 100_000_000


def evaluate(
    problem: Problem,
    policy: PolicyLike,
    *,
    against: PolicyLike | None = None,
    episodes: int | None = None,
    seed: int = 0,
    explain: bool = False,
) -> Evaluation:
    """What `policy` is worth on `problem`: exactly, by rollouts, or off-policy from a log.

    `policy` is a `Policy`, a result that has one, a mapping, a function, an array or `"random"`.
    With another policy as `against`, the result has its value as `baseline`, and the gain over it
    as `improvement`; on a simulator, both meet the same random numbers. `episodes` (200 or more)
    and `seed` serve a simulator, and `explain` a model.

    >>> forest = bm.problems.forest()
    >>> round(bm.evaluate(forest, bm.solve(forest), against="random").improvement.estimate, 2)
    21.77
    """
    check_problem(problem, "evaluate")
    seed = check_count("seed", seed, 0, 2**64)
    if episodes is not None:
        episodes = check_count("episodes", episodes, 1, MAX_EPISODES)
    given = [policy] if against is None else [policy, against]
    if not isinstance(problem, MDP | Log):
        own, *other = (None if is_random(each) else as_policy(each, problem) for each in given)
        return by_rollouts(problem, own, episodes, seed, tuple(other))
    policies: Any = [x if hasattr(x, "policy") else as_policy(x, problem) for x in given]
    if isinstance(problem, Log):
        from bellmark.offline.off_policy import evaluate_off_policy

        return evaluate_off_policy(problem, *policies)
    found = evaluate_exactly(problem, policies[0], explain)
    if against is None:
        return found
    baseline = evaluate_exactly(problem, policies[1]).interval
    gain = problem.objective.sign * (found.start_value - baseline.estimate) + 0.0
    return dataclasses.replace(found, baseline=baseline, improvement=Interval(gain, gain, gain))
