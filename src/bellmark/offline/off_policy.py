"""What a policy is worth, judged from a log of another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.interval import Interval
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.base.threads import one_thread
from bellmark.model.log import Log
from bellmark.model.policies.forms import as_policy
from bellmark.model.policies.policy import Policy
from bellmark.model.result import ResultTable
from bellmark.offline.advice import Advice
from bellmark.offline.estimator import Estimator
from bellmark.offline.judge import Scores, score, score_policy, signed
from bellmark.offline.model import Model, TargetPolicy, Valuation, practice_of
from bellmark.offline.targets import states_for, target_of
from bellmark.planning.evaluation import Evaluation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OffPolicyEvaluation(Evaluation):
    """An evaluation from a log."""

    logged_value: Interval
    improvement: Interval
    """Over the logged practice, or the policy given as `against`. Under `minimize`, a saving."""

    def tabulate(self) -> ResultTable:
        gain = self.improvement
        more = {"logged_value": self.logged_value.estimate, "improvement": gain.estimate}
        more |= {"improvement_low": gain.low, "improvement_high": gain.high}
        return ResultTable(super().tabulate() | {name: [each] for name, each in more.items()})

    def fields(self) -> dict[str, Any]:
        return super().fields() | self._named("logged_value improvement")

    def _contrast(self) -> dict[str, str]:
        gain = super()._contrast() or {"Improvement": str(self.improvement)}
        return {"Current practice": str(self.logged_value)} | gain

    def __repr__(self) -> str:
        said = super().__repr__()
        return said if self.baseline else f"{said[:-1]}, improvement {self.improvement})"


def evaluate_off_policy(log: Log, policy: Any, against: Any = None) -> OffPolicyEvaluation:
    """The value of `policy` from the log's start, and its improvement, with 95% intervals.

    It is refused if the policy takes actions that the log does not show in similar cases. The
    intervals do not allow for a policy that was tuned on this same log, unless it is its advice.
    """
    episodes = None if log.objective.one_step else log.episodes
    if against is None and is_advice_from(log, policy):
        figures = {n: getattr(policy, n) for n in ("logged_value", "improvement", "measures")}
        return OffPolicyEvaluation(policy.value, episodes=episodes, **figures)
    with one_thread(), progress("Weighing the log", 3) as report:
        estimator = Estimator(log, advising=False)
        steps, target = estimator.steps, target_of(estimator, policy)
        report(1)
        model, value = _judge(estimator, policy, target)
        report(2)
        other = logged = score_policy(model, practice_of(steps))
        if against is not None:
            other = _judge(estimator, against, target_of(estimator, against))[1]
        return OffPolicyEvaluation(
            signed(value.interval(steps), log),
            episodes=episodes,
            measures=estimator.measures(target),
            baseline=None if against is None else signed(other.interval(steps), log),
            logged_value=signed(logged.interval(steps), log),
            improvement=(value - other).interval(steps),
        )


def is_advice_from(log: Log, policy: Any) -> bool:
    if not isinstance(policy, Advice) or policy.log.objective != log.objective:
        return False
    same = "reward", "action", "given_start"
    return all(np.array_equal(getattr(policy.log, name), getattr(log, name)) for name in same)


def _judge(estimator: Estimator, policy: Any, target: TargetPolicy) -> tuple[Model, Scores]:
    model = estimator.fit(estimator.steps, target)
    valuation = model.follow(target)
    if valuation.leaves_the_data:
        raise _left_the_data(estimator, as_policy(policy), valuation, model)
    labels, position = estimator.situations.labels, estimator.situations.position
    for state in valuation.overrun()[:1]:
        raise ModelError(
            f"The policy leaves the data: it leads on past state {brief(labels[position[state]])}, "
            "and the log hardly shows what lies beyond. Keep within the logged states, or collect "
            "data there."
        )
    for state in valuation.endless[:1]:
        raise ModelError(
            "Going by the log, the policy never ends once it reaches state "
            f"{brief(labels[position[state]])}, so it has no total.",
            Remedy("Change the policy there, or give a {discount} below 1.", discount=...),
        )
    return model, score(model, target, valuation, estimator.steps)


def _left_the_data(
    estimator: Estimator, policy: Policy, valuation: Valuation, model: Model
) -> ModelError:
    situations, actions = estimator.situations, estimator.log.choices.actions
    stage, at = map(
        int, np.unravel_index(valuation.unsupported.argmax(), valuation.unsupported.shape)
    )
    labels, (position,) = states_for(estimator, policy, np.array([at]))
    state, tried = labels[position], actions.take(np.flatnonzero(model.tried(at)))
    shares = policy.probabilities(
        state, stage if situations.stage is None else situations.stage[at]
    )
    if not (others := [each for each in shares if each not in (*tried, None)]):
        return ModelError(f"The policy has no action for state {brief(state)}. Add one.")
    where = "there" if estimator.coding is None else "in cases like it"
    return ModelError(
        f"The policy leaves the data: in state {brief(state)} it takes {brief(others[0])}, and "
        f"the log shows only {brief(tuple(tried))} {where}. Keep to logged actions that are on "
        "offer, or collect data on that one."
    )
