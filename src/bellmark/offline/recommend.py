"""Advice from a log of past decisions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Comparison
from bellmark.base.interval import Interval
from bellmark.model.log import Log
from bellmark.model.policy import Policy, PolicyLike, TablePolicy, as_policy
from bellmark.model.result import Chart, Description, Result, ResultTable, View
from bellmark.offline.fit import Fit
from bellmark.offline.improve import KEEP, Changes, improve, weights_of
from bellmark.offline.noise import interval, practice_variance, variance
from bellmark.offline.pool import pool_rewards

KEEP_PRACTICE = "keep current practice"


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Result):
    """What to change in the logged practice, and what that is worth from the log's start.

    Under `minimize` the values are costs, and a positive `improvement` is a saving.
    """

    log: Log
    policy: TablePolicy
    """The advised action where there is one, and elsewhere the logged frequencies."""
    value: Interval
    logged_value: Interval
    improvement: Interval
    stages: tuple[Changes, ...]

    @property
    def changed(self) -> tuple[Any, ...]:
        """The states in which the advice departs from the practice."""
        departs = np.any([stage.pair != KEEP for stage in self.stages], axis=0)
        return tuple(self.log.states.take(np.flatnonzero(departs)))

    @property
    def verdict(self) -> str:
        """The advice in a line."""
        if not (count := len(self.changed)):
            return KEEP_PRACTICE
        logged = np.count_nonzero(self.log.choices.counts)
        return f"change practice in {count:,} of {logged:,} states"

    def action(self, state: Any, stage: int = 0) -> Any:
        """The advised action or, where practice is kept, the usual one."""
        return self.policy.action(state, stage)

    def with_fallback(self, fallback: PolicyLike) -> Policy:
        """The advised policy, following `fallback` in states where the log shows no action."""
        return _Backed(self.policy, as_policy(fallback))

    def tabulate(self) -> ResultTable:
        """A row for each logged state, and each stage if there is a horizon.

        `advantage` is what one use of the advised action gains over the practice, and `evidence`
        is that in standard errors. All three are empty where practice is kept.
        """
        choices, rows = self.log.choices, np.bincount(self.log.pair)
        live = np.flatnonzero(choices.counts)
        state, usual = np.tile(live, len(self.stages)), choices.best_pairs(rows)
        visits = choices.reduce(np.add, rows)[state]

        def column(name: str) -> np.ndarray:
            return np.concatenate([getattr(stage, name)[live] for stage in self.stages])

        pair = column("pair")
        kept = pair == KEEP
        stage = np.repeat(np.arange(len(self.stages)), len(live))
        return ResultTable(
            **({"stage": stage} if len(self.stages) > 1 else {}),
            state=(choices.states, state),
            advice=np.where(kept, KEEP_PRACTICE, "change"),
            advised_action=(choices.actions, np.where(kept, -1, choices.pair_action[pair])),
            usual_action=(choices.actions, choices.pair_action[usual[state]]),
            usual_share=rows[usual[state]] / visits,
            visits=visits,
            **{name: np.where(kept, np.nan, column(name)) for name in ("advantage", "evidence")},
        )

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        """Where practice is kept there is a row for each logged action, to make it a policy."""
        policy, live = self.policy.tabulate(), np.flatnonzero(self.log.choices.counts)
        rows = policy.get("stage", 0) * len(live) + np.searchsorted(live, policy["state"][1])
        table = self.tabulate().take(rows)
        table |= {"advised_action": policy["action"], "probability": policy["probability"]}
        return table, {}

    def fields(self) -> dict[str, Any]:
        names = "verdict changed value logged_value improvement"
        return self._named(names) | {"states": self.tabulate()}

    def _by_evidence(self) -> ResultTable:
        """The changes, best supported first, and then the rest by their visits."""
        table = self.tabulate()
        return table.take(np.lexsort((-table["visits"], -table["evidence"])))

    def describe(self) -> Description:
        costs, table = self.log.objective.minimize, self._by_evidence()
        noun = "Cost" if costs else "Value"
        facts = {"Verdict": self.verdict, f"{noun} of current practice": str(self.logged_value)}
        note = "The log does not show that any change would be better."
        if self.changed:
            facts[f"{noun} if followed"] = str(self.value)
            facts["Saving" if costs else "Improvement"] = str(self.improvement)
            note = (
                "The advantage is what one use of the advised action gains over current practice, "
                "and the evidence is that in standard errors."
            )
        del table["advice"]
        actions, advised = table["advised_action"]
        usual = zip(table["usual_action"][1], table.pop("usual_share"), strict=True)
        table["advised_action"] = ("(as now)" if at < 0 else actions[at] for at in advised)
        table["usual_action"] = (f"{words.label(actions[at], 40)} ({p:.0%})" for at, p in usual)
        table |= {name: map(words.rounded, table[name]) for name in ("advantage", "evidence")}
        notes = [note, "This assumes that the logged state holds all that drove the decisions."]
        return Description("Advice", self.log.facts() | facts, {"": table}, notes)

    def view(self, stage: int = 0) -> View:
        choices = self.policy.choices
        unknown = np.full(len(choices.states), np.nan)
        return View("Advised", self.log, choices, unknown, self.policy.likeliest(choices, stage))

    def charts(self) -> list[Chart]:
        worth = {"current practice": self.logged_value}
        worth |= {"if followed": self.value} if self.changed else {}
        values = [each.estimate for each in worth.values()]
        ends = [(each.low, each.high) for each in worth.values()]
        title = "From the start, with 95% intervals"
        return [self._evidence(), Comparison(title, self.view().measure, [*worth], values, ends)]

    def _evidence(self) -> Comparison:
        table, choices = self._by_evidence(), self.log.choices
        if self.changed:
            table = table.take(np.flatnonzero(table["advised_action"][1] >= 0))
        names = [words.label(state, 24) for state in choices.states.take(table["state"][1])]
        for at, stage in enumerate(table.get("stage", ())):
            names[at] += f", stage {stage}"
        if not self.changed:
            return Comparison("No change is advised", "visits in the log", names, table["visits"])
        for at, action in enumerate(choices.actions.take(table["advised_action"][1])):
            names[at] += f": {words.label(action, 20)} ({words.sizes(visit=table['visits'][at])})"
        gains, errors = table["advantage"], 1.96 * table["advantage"] / table["evidence"]
        ends = list(zip(gains - errors, gains + errors, strict=True))
        measure = "gain of one use over current practice, with 95% bars"
        return Comparison("Advised changes", measure, names, gains, ends, baseline=0.0)

    def __repr__(self) -> str:
        if not self.changed:
            return f"Advice({self.verdict}, logged value {self.logged_value})"
        return f"Advice({self.verdict}, improvement {self.improvement})"


def recommend(log: Log) -> Advice:
    """Advice that departs from the logged practice only where the data supports it.

    It never advises an action in a state where the log does not show it. It assumes that the
    logged state holds everything that drove the logged decisions.
    """
    fit = Fit(log)
    logged = fit.worth(fit.practice)
    pooled = pool_rewards(fit)
    usual = logged if pooled is fit else pooled.worth(fit.practice)
    stages = improve(pooled, usual.now)
    pairs = np.array([stage.pair for stage in stages])
    weights = weights_of(fit, pairs)
    advised = fit.worth(weights, logged.now) if (pairs != KEEP).any() else logged

    # The actions were chosen for looking good in this log, so it flatters them. The correction is
    # itself uncertain, and the intervals reach back past the uncorrected value.
    luck = np.where(pairs == KEEP, 0, [stage.luck for stage in stages])
    flattery = float(np.sum(advised.visits[:, :-1] * luck))
    flattery += float((advised.use - logged.use).sum(axis=0) @ (fit.reward - pooled.reward))
    leeway, sampled = flattery**2 / 2, practice_variance(fit, logged)
    total, sign = advised.total - flattery, log.objective.sign
    logged_value = interval(fit, sign * logged.total, variance(fit, logged) + sampled)
    if advised is logged:
        value, improvement = logged_value, interval(fit, 0.0, sampled)
    else:
        value = interval(fit, sign * total, variance(fit, advised) + leeway)
        gain_variance = variance(fit, advised, logged) + leeway + sampled
        improvement = interval(fit, total - logged.total, gain_variance)
    policy = TablePolicy(log.choices, weights)
    return Advice(log, policy, value, logged_value, improvement, tuple(stages))


class _Backed(Policy):
    def __init__(self, advised: TablePolicy, fallback: Policy) -> None:
        self._advised, self._fallback = advised, fallback
        self.stages = max(advised.stages, fallback.stages)

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        logged = state in self._advised.choices.states and self._advised.probabilities(state, stage)
        return logged or self._fallback.probabilities(state, stage)
