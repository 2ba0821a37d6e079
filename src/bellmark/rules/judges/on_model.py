"""The best short rule for a model, with its exact value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, counted
from bellmark.base.messages import Remedy
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.limits.limit import Bounds, Limit, check_measure, limits_of
from bellmark.planning.limits.solution import LimitedSolution, solve_within
from bellmark.planning.methods import Automatic
from bellmark.planning.solution import Solution
from bellmark.planning.solve import solve
from bellmark.rules.judges.following import Optimum
from bellmark.rules.judges.limits import LimitedJudge
from bellmark.rules.judges.model import ModelJudge
from bellmark.rules.rule import Rule
from bellmark.rules.search.rounds import best_tree
from bellmark.rules.tree import gappy_parts

MAX_STAGE_STATES = 50_000_000


def rule_on_model(
    mdp: MDP, policy: Any, leaves: int, seed: int, at_most: Bounds, at_least: Bounds
) -> Rule:
    """A model shows what is best, so `policy` only sets the limits and what the gap is to."""
    if (rows := len(mdp.states) * (mdp.objective.horizon or 0)) > MAX_STAGE_STATES:
        raise ModelError(
            f"There are {rows:,} stages times states, and a rule can be found for at most "
            f"{MAX_STAGE_STATES:,}.",
            Remedy(
                "Shorten the {horizon}, or give a {discount} in its place.",
                horizon=...,
                discount=...,
            ),
        )
    own_limits = getattr(policy, "limits", ())
    limits = limits_of(mdp, at_most, at_least) or own_limits
    solved = isinstance(policy, Solution) and policy.mdp is mdp and limits == own_limits
    given = None if policy is None or solved else evaluate_exactly(mdp, policy).start_value
    best = policy if solved else _best(mdp, limits)
    if not np.isfinite(best.start_value):
        raise ModelError(
            f"The best policy is worth {best.start_value} from the start, so no rule is better "
            "than another.",
            Remedy("Give a {start} from which its value is finite.", start=...),
        )
    judge = (
        LimitedJudge(best)
        if isinstance(best, LimitedSolution)
        else ModelJudge(mdp, Optimum.of(best))
    )
    tree, choices = best_tree(judge, leaves, seed), mdp.choices
    if isinstance(judge, LimitedJudge) and not judge.admits(tree):
        judge.fines *= 100
        tree = best_tree(judge, leaves, seed)
    earned = evaluate_exactly(mdp, TablePolicy(choices, judge.pairs(tree)[:, :-1]))
    for limit in (each for each in limits if not each.is_kept(earned.measures[each.measure])):
        raise ModelError(
            f"No rule of up to {counted(leaves, 'case')} was found that keeps {limit}. The nearest "
            f"comes to {earned.measures[limit.measure]:.6g}.",
            Remedy("Give more {leaves}, or loosen the limit.", leaves=...),
        )
    gap = mdp.objective.sign * ((best.start_value if given is None else given) - earned.start_value)
    values: Any = earned.values if earned.stage_values is None else earned.stage_values[:-1]
    return Rule(
        tree=tree,
        state_space=mdp.state_space,
        labels=judge.menu.actions,
        objective=mdp.objective,
        start_value=earned.start_value,
        gap=(0.0 if gap <= best.error_bound else gap) if given is None else gap + 0.0,
        against="the optimum" if given is None else "the policy",
        facts=mdp.facts(),
        gappy=gappy_parts(mdp.states.matrix[choices.counts > 1]),
        substitutes=judge.substitutes(tree),
        available=choices,
        values=np.atleast_2d(values),
        grid=mdp.grid,
        measures=earned.measures,
        limits=tuple(limits),
    )


def _best(mdp: MDP, limits: Sequence[Limit]) -> Solution:
    for limit in limits:
        check_measure(mdp, limit.measure)
    return solve_within(mdp, limits, Automatic(), None, None) if limits else solve(mdp)
