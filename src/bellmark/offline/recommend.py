"""Advice from a log of past decisions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.base.interval import Interval
from bellmark.model.frames import Tabular, frame
from bellmark.model.log import Log
from bellmark.model.policy import Policy, PolicyLike, TablePolicy, as_policy
from bellmark.offline.fit import Fit
from bellmark.offline.improve import KEEP, Changes, improve, weights_of
from bellmark.offline.noise import interval, practice_variance, variance
from bellmark.offline.pool import pool_rewards

if TYPE_CHECKING:
    import polars as pl

KEEP_PRACTICE = "keep current practice"


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Tabular):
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

    def to_frame(self) -> "pl.DataFrame":
        """A row for each logged state, and each stage if there is a horizon.

        `advantage` is what one use of the advised action gains over the practice, and `evidence`
        is that in standard errors. All three are empty where practice is kept.
        """
        import polars as pl

        choices, rows = self.log.choices, np.bincount(self.log.pair)
        live = np.flatnonzero(choices.counts)
        state, usual = np.tile(live, len(self.stages)), choices.best_pairs(rows)
        visits = choices.reduce(np.add, rows)[state]

        def column(name: str) -> np.ndarray:
            return np.concatenate([getattr(stage, name)[live] for stage in self.stages])

        pair = column("pair")
        kept = pair == KEEP
        stage = np.repeat(np.arange(len(self.stages)), len(live))
        return frame(
            **({"stage": stage} if len(self.stages) > 1 else {}),
            state=(choices.states, state),
            advice=pl.Series(["change", KEEP_PRACTICE]).gather(kept.astype(np.int8)),
            advised_action=(choices.actions, np.where(kept, -1, choices.pair_action[pair])),
            usual_action=(choices.actions, choices.pair_action[usual[state]]),
            usual_share=rows[usual[state]] / visits,
            visits=visits,
            **{
                name: pl.Series(np.where(kept, np.nan, column(name)), nan_to_null=True)
                for name in ("advantage", "evidence")
            },
        )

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
