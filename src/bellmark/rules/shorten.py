"""`rule`: the best short rule for any kind of problem."""

from typing import Any

from bellmark.base.errors import ModelError, check_count
from bellmark.model.mdp import MDP
from bellmark.rules.on_model import rule_on_model
from bellmark.rules.rule import Rule

MAX_LEAVES = 100


def rule(problem: Any, policy: Any = None, leaves: int = 8, *, seed: int = 0) -> Rule:
    """The best rule found with at most `leaves` cases, chosen for the value that it earns.

    Args:
        problem: A model.
        policy: What to shorten, and to measure `gap` from. By default, the best policy.
        leaves: The most cases. It uses fewer where more gain next to nothing.
        seed: The same one gives the same rule.

    >>> print(rule(problems.machine_replacement()))
    If the state is at most 3, choose keep.
    Otherwise, choose replace.
    """
    leaves, seed = check_count("leaves", leaves, 1, MAX_LEAVES), check_count("seed", seed, 0, 2**64)
    if not isinstance(problem, MDP):
        raise ModelError(f"rule needs a model, not {type(problem).__name__}.")
    return rule_on_model(problem, policy, leaves, seed)
