"""How good a run is, in one sentence."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.base.errors import BellmarkError, counted
from bellmark.base.interval import Interval
from bellmark.learning.estimates import TableEstimates
from bellmark.learning.running import judging
from bellmark.learning.running.gap_bound import SETTLED, GapBound, stake
from bellmark.learning.running.grading import Grader
from bellmark.learning.running.judging import Earnings
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.result import Description, Result

_FAR, _LITTLE = 0.1, 0.25  # of the way from random play to the claim, and to the best


class Verdict(NamedTuple):
    settled: bool
    sentence: str


class Judged(Result):
    """The part of a `Run` that says how good it is. It is worked out when it is first read."""

    problem: Any
    learner: Any
    job: Any
    estimates: Any
    snapshot: Any
    steps: Any
    policy: Any
    gap: Any
    stopped: str
    findings: dict[str, Any]
    shows_verdict = True
    """Whether a summary waits for one. It does not after Ctrl-C."""

    @property
    def earned(self) -> Interval | None:
        """The policy's start value: exact on a model, from new episodes, or None on a log."""
        return None if isinstance(self.problem, Log) else self.earnings().evaluation.interval

    @property
    def gap_bound(self) -> float:
        """From experience alone, a 95% upper bound on what the policy loses at the start beside
        the best. It is infinite with no table, on a log, and while much is untried.
        """
        return self._bound.most if self._bound else np.inf

    @property
    def settled(self) -> bool:
        """Whether more steps could gain no more than 1% of what is at stake."""
        return self._verdict.settled

    @property
    def verdict(self) -> str:
        return self._verdict.sentence

    @property
    def judging_steps(self) -> int:
        """How many steps have gone on the other four so far. They are not among `steps`."""
        earnings = self.findings.get("earnings")
        return self.findings.get("steps", 0) + (earnings.steps if earnings else 0)

    def earnings(self, episodes: int | None = None) -> Earnings:
        if episodes or "earnings" not in self.findings:
            is_exact = isinstance(self.problem, MDP)
            found = (
                judging.exact_earnings(self)
                if is_exact
                else judging.played_earnings(self, episodes)
            )
            self.findings["earnings"] = found
            vars(self).pop("_verdict", None)
        return self.findings["earnings"]

    @property
    def _bound(self) -> GapBound | None:
        problem, job, estimates = self.problem, self.job, self.estimates
        if (
            isinstance(problem, Log)
            or not isinstance(estimates, TableEstimates)
            or estimates.per_state
        ):
            return None
        if "bound" not in self.findings:
            if self.learner.solves and self.snapshot is not None:
                (session := self.learner.start(problem, job)).restore(self.snapshot)
                bound, spent = judging.bound_of(session, problem, job, self.steps)
            else:
                bound, spent = judging.bound_by_exploring(estimates, problem, job, self.steps)
            self.findings.update(bound=bound, steps=self.findings.get("steps", 0) + spent)
        return self.findings["bound"]

    @cached_property
    def _verdict(self) -> Verdict:
        if isinstance(self.problem, Log):
            return Verdict(
                False,
                "Not settled: a log cannot be played, so ask recommend for advice with intervals.",
            )
        objective, earned = self.problem.objective, self.earnings()
        value, verb = earned.evaluation.interval, "costs" if objective.minimize else "earns"
        figure = _figure(words.tidied(value.estimate, np.array([earned.claim])))
        low, high = _figure(value.low), _figure(value.high)
        clauses = [
            f"the policy {verb} {'about ' * (value.low < value.high)}{figure}"
            + f" per {objective.time_unit}" * objective.average
            + f" ({low} to {high})" * (low != high and not _is_unbounded(value))
        ]
        if self.estimates.per_state:
            error = max(abs(earned.claim - value.low), abs(earned.claim - value.high))
            settled, last = (
                error <= SETTLED * abs(value.estimate),
                f"its values say {_figure(earned.claim)}",
            )
        else:
            bound, last = self._loss()
            if not (settled := bound is not None and bound.settles):
                clauses += _doubts(earned, bound, objective.sign)
        state = "Settled" if settled else f"Not settled {self.stopped}".strip()
        return Verdict(bool(settled), f"{state}: {', '.join(clauses)}, and {last}.")

    def _loss(self) -> tuple[GapBound | None, str]:
        """What the policy may lose beside the best, and that in words. A model says exactly."""
        if (grader := Grader.of(self.problem)) and grader.best is not None:
            if self.gap <= 2 * grader.best.error_bound:
                return GapBound(0.0), "none does better"
            exact = GapBound(self.gap, self.gap, stake(grader.mdp, self.policy))
            return exact, f"loses {_figure(self.gap, 3)} beside the best"
        if (bound := self._bound) is None:
            return None, "with no table there is no bound on what it loses beside the best"
        if bound.most == np.inf:
            return bound, "too little is known to bound what it loses beside the best"
        value, sign = self.earnings().evaluation.interval, self.problem.objective.sign
        miss = max(value.low - sign * bound.worth, sign * bound.worth - value.high)
        if miss > max(_FAR * bound.stake, bound.most, value.high - value.low):
            return None, (
                f"its gap bound is in doubt: the counts expect {_figure(sign * bound.worth)}, so "
                "the state seems to leave out something that matters"
            )
        if bound.likely > bound.most / 2 and not bound.settles:  # the loss is more than a doubt
            likely, most = _figure(bound.likely, 3), _figure(bound.most, 3)
            return bound, f"loses about {likely} (at most {most}) beside the best"
        return bound, f"loses at most {_figure(bound.most, 3)} beside the best"

    def judged_fields(self) -> dict[str, Any]:
        names = "earned settled verdict gap_bound judging_steps"
        return self._named(names) if self._can_judge() else {}

    def judged(self) -> Description:
        """The facts and notes of a summary. A model's exact figures are left to the run."""
        said = Description("")
        if not self._can_judge():
            return said
        if not isinstance(self.problem, MDP | Log):
            said = self.earnings().evaluation.describe()
            said.facts["Judged on"] += f"; {counted(self.judging_steps, 'step')} of judging in all"
            if self._bound:
                bound = self.gap_bound
                said.facts["Gap bound (95%)"] = _figure(bound, 3) if bound < np.inf else "none yet"
        said.facts["Verdict"] = self.verdict
        return said

    def _can_judge(self) -> bool:
        try:
            return self.shows_verdict and bool(self.verdict)
        except BellmarkError:  # as for a file that could not hold the user's code
            return False


def _doubts(earned: Earnings, bound: GapBound | None, sign: float) -> list[str]:
    gain, chance, value = earned.over_chance, earned.chance.estimate, earned.evaluation.interval
    doubts, room = [], gain.estimate + (bound.likely if bound else 0.0)
    if gain.high < 0:
        doubts.append(f"does worse than random play ({_figure(chance)})")
    elif not _is_above(gain, 0.0):
        doubts.append(f"does not clearly beat random play ({_figure(chance)})")
    elif gain.estimate < (_LITTLE * room if bound else SETTLED * abs(chance)):
        doubts.append(f"barely beats random play ({_figure(chance)})")
    if earned.progress and _is_above(
        earned.progress, SETTLED * min(abs(room), abs(value.estimate))
    ):
        doubts.append("is still improving")
    low, high = sorted(sign * (earned.claim - end) for end in (value.low, value.high))
    shortfall = Interval(sign * (earned.claim - value.estimate), low, high)
    far = _FAR * min(abs(earned.claim - chance), abs(earned.claim))
    if _is_above(shortfall, far) and _figure(earned.claim) != _figure(value.estimate):
        direction = "earns far less" if sign > 0 else "costs far more"
        doubts.append(f"{direction} than the {_figure(earned.claim)} that its values claim")
    return doubts


def _is_above(amount: Interval, least: float) -> bool:
    """Episodes that are all alike give no interval, yet leave little doubt."""
    return amount.estimate > least and (amount.low > 0 or _is_unbounded(amount))


def _is_unbounded(amount: Interval) -> bool:
    return amount.low == -amount.high == -np.inf


def _figure(value: float, digits: int = 4) -> str:
    return words.number(float(value), digits)
