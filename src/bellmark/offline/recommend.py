"""Advice from a log of past decisions."""

import numpy as np

from bellmark.base.interval import Interval
from bellmark.base.progress import progress
from bellmark.model.log import Log
from bellmark.offline.advice import Advice
from bellmark.offline.chooser import Chooser
from bellmark.offline.estimator import Estimator
from bellmark.offline.judge import cross_fit, score_policy, signed
from bellmark.offline.logged.steps import LoggedSteps, require_log
from bellmark.offline.model import KEEP, Model, TargetPolicy, practice_of

_FOLDS, _FOLDS_IF_LARGE, _LARGE = 5, 2, 600_000


def recommend(log: Log) -> Advice:
    """Advice that departs from the logged practice only where the log supports it.

    The state may have any columns. The advice comes with its improvement over the practice, which
    is judged on episodes that had no part in choosing it. All of this assumes that the logged
    state, or the logged propensity, holds everything that drove the decisions.

    >>> import bellmark as bm
    >>> bm.recommend(bm.from_log("examples/repairs.csv", discount=0.95)).action("worn")
    'repair'
    """
    with progress("Weighing the log", 1) as report:
        estimator = Estimator(log, regress=require_log(log).raw is not None)
        steps, chooser = estimator.steps, Chooser(estimator)
        folds = min(_FOLDS if len(steps) < _LARGE else _FOLDS_IF_LARGE, steps.cluster.max() + 1)
        shares = iter(np.arange(1, folds + 2) / (folds + 2))

        def choose(rows: LoggedSteps) -> tuple[Model, TargetPolicy]:
            report(next(shares))
            model = estimator.fit(rows)
            return model, chooser.target(chooser.changes(model))

        report(next(shares))
        model = estimator.fit(steps)
        changes, logged = chooser.changes(model), score_policy(model, practice_of(steps))
        is_advisable = False
        if folds > 1 and (changes.action != KEEP).any():
            advised = score_policy(model, chooser.target(changes))
            gain, resampling = cross_fit(steps, folds, choose), advised.resampling
            # The final advice learns from more rows than the advice that was scored did. The best
            # that it can be lies about halfway to what its own rows say of it.
            above = max(advised.estimate - logged.estimate - gain.estimate, 0) / 2
            is_advisable = _is_advisable(gain.interval(steps, resampling, above), model)
        if not is_advisable:
            changes = changes._replace(action=np.full_like(changes.action, KEEP))
            gain, resampling, above = logged - logged, logged.resampling, 0.0
        policy, cases = chooser.present(model, changes)
        kind, importance = chooser.explain(model)
    return Advice(
        log,
        policy,
        value=signed((logged + gain).interval(steps, resampling, above), log),
        logged_value=signed(logged.interval(steps), log),
        improvement=gain.interval(steps, resampling, above),
        cases=cases,
        model=kind,
        importance=importance,
        overlap=float(estimator.visits @ model.overlap() / len(log)),
    )


def _is_advisable(improvement: Interval, model: Model) -> bool:
    """Held-out episodes show a gain, or show no loss while the model has little doubt of a gain."""
    return improvement.low > 0 or (improvement.high > 0 and model.is_convinced())
