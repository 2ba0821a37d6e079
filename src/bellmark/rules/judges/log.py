"""A rule from a log, with intervals from episodes that had no part in the choice.

The rule is chosen from the whole log. Rules chosen without each fold in turn are scored on that
fold, which is fair but speaks of slightly poorer rules. The rule's own scores flatter it. Each
interval spans those of both, and its estimate is the fair one.
"""

from typing import Any

import numpy as np

from bellmark.base.interval import Interval
from bellmark.base.threads import one_thread
from bellmark.model.log import Log
from bellmark.offline.advice import Advice
from bellmark.offline.estimator import Estimator
from bellmark.offline.judge import (
    Scores,
    cross_fit,
    score,
    score_policy,
    signed,
    spanning,
    without_each_fold,
)
from bellmark.offline.model import Model, TargetPolicy, practice_of
from bellmark.offline.off_policy import is_advice_from
from bellmark.offline.targets import target_of
from bellmark.rules.judges.log_models import RegressionJudge, TableJudge
from bellmark.rules.rule import Rule
from bellmark.rules.search.rounds import best_tree
from bellmark.rules.tree import gappy_parts

_FOLDS = 3
_UNKNOWN = Interval(np.nan, -np.inf, np.inf)


@one_thread()
def rule_on_log(log: Log, policy: Any, leaves: int, seed: int) -> Rule:
    """`policy` only sets what the gap is measured from. By default it is the log's own advice."""
    estimator = Estimator(log)
    steps, kind = estimator.steps, TableJudge if estimator.coding is None else RegressionJudge
    given = None if policy is None else target_of(estimator, policy)
    judge = kind(estimator, steps)
    tree, baseline = best_tree(judge, leaves, seed), given or judge.advice
    # Advice that was drawn from this log has to be drawn again without each fold.
    redrawn = (policy is None or is_advice_from(log, policy)) and any(each.nnz for each in baseline)
    target, practice = judge.target(tree), practice_of(steps)
    own, other = (_scores(judge.model, each) for each in (target, baseline))
    value = gap = _UNKNOWN
    measures = dict.fromkeys(log.measure_names, _UNKNOWN)
    if own and (folds := min(_FOLDS, steps.cluster.max() + 1)) > 1:
        rules, baselines = [], []
        for rows in without_each_fold(steps, folds):
            fold = kind(estimator, rows)
            fold.allowance /= _FOLDS
            model = estimator.scorer(judge.model, fold.model)
            rules.append((model, fold.target(best_tree(fold, tree.leaves, seed))))
            baselines.append((model, fold.advice if redrawn else baseline))
        gain, logged = cross_fit(steps, folds, rules), score_policy(judge.model, practice)
        value = spanning((logged + gain).interval(steps), own.interval(steps))
        measures = estimator.measures(target, [each for _, each in rules])
        if other:
            fair, rounding = cross_fit(steps, folds, baselines) - gain, (1e-9 * own.estimate) ** 2
            gap = spanning(fair.interval(steps, rounding), (other - own).interval(steps, rounding))
    states = estimator.situations.labels
    return Rule(
        tree=tree,
        state_space=states.space,
        labels=judge.menu.actions,
        objective=log.objective,
        start_value=signed(value, log),
        gap=gap,
        measures=measures,
        against="the advice" if policy is None or isinstance(policy, Advice) else "the policy",
        facts=log.facts(),
        gappy=gappy_parts(states.matrix),
        substitutes=judge.offers.substitutes(tree.wanted(judge.columns)),
        available=judge.choices(),
    )


def _scores(model: Model, target: TargetPolicy) -> Scores | None:
    """None if the log cannot tell what `target` is worth."""
    valuation = model.follow(target)
    if valuation.leaves_the_data or len(valuation.endless):
        return None
    return score(model, target, valuation, model.steps)
