"""Advice from a log of past decisions."""

import numpy as np

from bellmark.base.progress import progress
from bellmark.base.threads import one_thread
from bellmark.model.log import Log
from bellmark.offline.advice import Advice
from bellmark.offline.estimator import Estimator
from bellmark.offline.judge import cross_fit, score_policy, signed, without_each_fold
from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.model import KEEP, Model, TargetPolicy, practice_of
from bellmark.offline.present import explain, present

_FOLDS = {5: 8_000, 3: 600_000, 2: np.inf}
"""The rows up to which there are so many. The more rows, the less it costs to hold some out."""


def recommend(log: Log) -> Advice:
    """Advice that departs from the logged practice only where the log supports it.

    The state of `log` may have any columns. The advice comes with its improvement over the
    practice, which is judged on episodes that had no part in choosing it. All of this assumes that
    the logged state, or the logged propensity, holds everything that drove the decisions.

    >>> bm.recommend(bm.from_log("examples/repairs.csv", discount=0.95)).action("worn")
    'repair'
    """
    with one_thread(), progress("Weighing the log", 1) as report:
        estimator = Estimator(log)
        steps, others = estimator.steps, list[TargetPolicy]()
        folds = min(next(n for n in _FOLDS if len(steps) < _FOLDS[n]), steps.cluster.max() + 1)

        def choose(rows: LoggedSteps) -> tuple[Model, TargetPolicy]:
            report((len(others) + 2) / (folds + 2))
            part = estimator.fit(rows)
            others.append(part.improve().target(steps.actions))
            return estimator.scorer(model, part), others[-1]

        report(1 / (folds + 2))
        model, practice = estimator.fit(steps), practice_of(steps)
        changes, logged = model.improve(), score_policy(model, practice)
        target, is_advisable = changes.target(steps.actions), False
        if folds > 1 and (changes.action != KEEP).any():
            advised = score_policy(model, target)
            gain = cross_fit(steps, folds, map(choose, without_each_fold(steps, folds)))
            # The final advice learns from more rows than the advice that was scored did. The best
            # that it can be lies about halfway to what its own rows say of it.
            above = max(advised.estimate - logged.estimate - gain.estimate, 0) / 2
            # A choice that noise made in each fold is scored on the noise that made the others,
            # which can double the variance.
            is_real = model.is_convinced(firmly=True)
            variance = advised.resampling + gain.resampling + (not is_real) * gain.variance(steps)
            improvement = gain.interval(steps, variance, above)
            # The less sure the model, the more the held-out rows must bear it out.
            is_borne_out = (improvement.high if is_real else improvement.estimate) > 0
            is_advisable = improvement.low > 0 or (
                is_borne_out and model.is_convinced() and not estimator.may_never_end
            )
        measures = usual = estimator.measures(practice)
        if is_advisable:
            value = (logged + gain).interval(steps, variance, above)
            measures = estimator.measures(target, others)
        else:
            changes = changes._replace(action=np.full_like(changes.action, KEEP))
            value = logged.interval(steps, logged.resampling)
            improvement = (logged - logged).interval(steps, logged.resampling)
        return Advice(
            *present(estimator, model, changes),
            signed(value, log),
            signed(logged.interval(steps), log),
            improvement,
            *explain(estimator, model),
            overlap=float(estimator.visits @ model.overlap() / len(log)),
            measures=measures,
            logged_measures=usual,
        )
