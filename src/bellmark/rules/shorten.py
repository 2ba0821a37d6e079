"""`rule`: the best short rule for any kind of problem."""

from collections.abc import Mapping
from typing import Any

from bellmark.base.errors import ModelError, brief, check_count
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import as_policy
from bellmark.model.simulator import Simulator
from bellmark.rules.rule import Rule

MAX_LEAVES = 100


def rule(
    problem: MDP | Simulator | Log,
    policy: Any = None,
    leaves: int = 8,
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    seed: int = 0,
) -> Rule:
    """The best rule found with at most `leaves` cases, chosen for the value that it earns.

    Args:
        problem: A model, a simulator or a log.
        policy: What to shorten, and to measure `gap` from. By default it is the best policy of a
            model, a policy learned on a simulator, or the advice from a log.
        leaves: The most cases. It uses fewer where more gain next to nothing.
        at_most: On a model, limits for the rule to keep, as for `solve`. By default they are those
            that `policy` was solved under.
        at_least: Likewise.
        seed: The same one gives the same rule.

    >>> print(bm.rule(bm.problems.inventory()))
    If the state is 0, choose 3.
    Otherwise, choose 0.
    """
    leaves, seed = check_count("leaves", leaves, 1, MAX_LEAVES), check_count("seed", seed, 0, 2**64)
    if not isinstance(problem, MDP | Simulator | Log):
        raise ModelError(
            f"rule needs a model, a simulator or a log, not {brief(problem)}. Give that first, and "
            "then any policy to shorten."
        )
    if policy is not None and not hasattr(policy, "policy"):
        policy = as_policy(policy, problem)
    if isinstance(problem, MDP):
        from bellmark.rules.judges.on_model import rule_on_model

        found = rule_on_model(problem, policy, leaves, seed, at_most, at_least)
    elif at_most or at_least or getattr(policy, "limits", None):
        raise ModelError(
            "Only a model can show that a rule keeps a limit. Find the rule on a model, such as "
            "the one that estimate makes from a log, and then evaluate it here."
        )
    elif isinstance(problem, Simulator):
        from bellmark.rules.judges.simulator import rule_on_simulator

        found = rule_on_simulator(problem, policy, leaves, seed)
    else:
        from bellmark.rules.judges.log import rule_on_log

        found = rule_on_log(problem, policy, leaves, seed)
    vars(found)["problem"] = problem
    return found
