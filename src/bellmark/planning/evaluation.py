"""What a given policy is worth."""

import dataclasses
import weakref
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import BellmarkError, ModelError, counted
from bellmark.base.interval import Interval
from bellmark.base.messages import Remedy
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.policies.policy import Policy
from bellmark.model.result import Chart, Description, Result, ResultTable, View
from bellmark.model.terms.measures import measure_facts
from bellmark.planning.explain import Sweeps, sweeps
from bellmark.planning.induced_chain import (
    StageWeights,
    exact_measures,
    expected_sums,
    from_start,
    stage_chains,
)
from bellmark.planning.linalg.long_run import gain_and_bias
from bellmark.planning.objectives.horizon import ahead, stage_table
from bellmark.planning.optimum import DEFAULT_AIM, optimum, require_model
from bellmark.planning.solution import at_stage, exact_description, exact_fields
from bellmark.planning.table import for_user
from bellmark.planning.timing import tick

# A learner's policy is graded many times against the same optimum.
_optima: weakref.WeakKeyDictionary[MDP, float | None] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """A policy's worth from the start. When it is exact, `interval` is a single point, and `values`
    follows the order of `mdp.states`; under `average` it is the bias.
    """

    interval: Interval
    success_rate: float | None = None
    episodes: int | None = None
    """How many episodes an estimate rests on."""
    capped: int = 0
    """How many of them were cut off by the step cap."""
    mdp: MDP | None = None
    values: np.ndarray | None = None
    gains: np.ndarray | None = None
    stage_values: np.ndarray | None = None
    never_ends: tuple[Any, ...] = ()
    """At discount 1, the states from which the episode may go on for ever."""
    trace: Sweeps = field(default_factory=Sweeps)
    """With `explain`, the sweeps of iterative policy evaluation from V = 0."""
    measures: dict[str, Any] = field(default_factory=dict)
    """Each measure, summed or averaged as the reward is: a number if exact, or an `Interval`."""
    baseline: Interval | None = None
    """What the policy given as `against` is worth."""
    improvement: Interval | None = None
    """The gain over that policy. Under `minimize`, a saving."""

    @property
    def exact(self) -> bool:
        return self.values is not None

    @property
    def start_value(self) -> float:
        """What the objective is worth from the start: under `average`, the gain."""
        return self.interval.estimate

    @property
    def gain(self) -> float | None:
        return None if self.gains is None else self.start_value

    def value(self, state: Any, stage: int = 0) -> float:
        if self.mdp is None or self.values is None:
            raise ModelError(
                "Only the start's value was estimated.",
                Remedy("For another state, evaluate the problem with that as {start}.", start=...),
            )
        values = at_stage(self.values, self.stage_values, stage)
        return float(values[self.mdp.states.position(state)])

    @cached_property
    def gap(self) -> float | None:
        """How far the start value falls short of the best. None with no model or no finite best."""
        if self.mdp is None:
            return None
        if self.mdp not in _optima:
            try:
                _optima[self.mdp] = optimum(self.mdp).start_value
            except BellmarkError:
                _optima[self.mdp] = None
        best = _optima[self.mdp]
        if best is None or np.isinf(best):
            return None
        return float(np.maximum(self.mdp.objective.sign * (best - self.start_value), 0.0)) + 0.0

    def tabulate(self) -> ResultTable:
        """Exact: a row for each state. Estimated: one row, with the interval."""
        if self.mdp is None or self.values is None:
            low, high = self.interval.low, self.interval.high
            facts = {"start_value": self.start_value, "low": low, "high": high}
            more = {"episodes": self.episodes, "success_rate": self.success_rate}
            if self.baseline and (gain := self.improvement):
                more |= {"baseline": self.baseline.estimate, "improvement": gain.estimate}
                more |= {"improvement_low": gain.low, "improvement_high": gain.high}
            for name, each in self.measures.items():
                ends = {f"{name}_low": each.low, f"{name}_high": each.high}
                more |= {f"measure_{name}" if name in facts | more else name: each.estimate} | ends
            return ResultTable({name: [x] for name, x in (facts | more).items() if x is not None})
        return ResultTable(
            state=(self.mdp.states, np.arange(len(self.values))),
            value=self.values,
            **({} if self.gains is None else {"gain": self.gains}),
        )

    def view(self, stage: int = 0, policy: Policy | None = None) -> View:
        """An evaluation does not keep its policy, so that is shown only if it is given."""
        if self.mdp is None or self.values is None:
            return super().view()
        choices, values = self.mdp.choices, at_stage(self.values, self.stage_values, stage)
        pairs = None if policy is None else policy.likeliest(choices, stage)
        return View("Exact", self.mdp, choices, values, pairs)

    def fields(self) -> dict[str, Any]:
        names = "start_value gain gap exact interval success_rate episodes capped never_ends"
        names += " measures" * bool(self.measures) + " baseline improvement" * bool(self.baseline)
        return self._named(names) | (exact_fields(self) if self.exact else {})

    def describe(self, policy: Policy | None = None) -> Description:
        mdp, notes = self.mdp, []
        if self.never_ends:
            notes.append(f"The policy may never end from {words.some(self.never_ends)}.")
        if mdp is None:
            facts = {"Policy's value": str(self.interval)}
            facts |= {f"Measure {words.label(name)}": str(x) for name, x in self.measures.items()}
            if self.episodes is not None:
                facts["Judged on"] = counted(self.episodes, "episode")
            if self.success_rate is not None:
                facts["Success rate"] = f"{self.success_rate:.1%}"
            return Description("Evaluation", facts | self._contrast())
        worth = words.worth(self.start_value, self.values)
        facts = {words.worth_name(mdp.objective): f"{worth}, exact"}
        facts |= measure_facts(self.measures, mdp.objective) | self._contrast()
        if self.gap is not None:
            facts["Gap to the optimum"] = words.number(self.gap, 4)
        if policy is not None and not np.isin(policy.weights_on(mdp.choices), (0, 1)).all():
            policy = None  # one action for each state would not tell the whole of it
        described = exact_description("Evaluation", facts, self, self.view(0, policy))
        described.notes[:0] = notes
        return described

    def _contrast(self) -> dict[str, str]:
        if not (self.baseline and self.improvement):
            return {}
        both = {"The other policy's": self.baseline, "Improvement": self.improvement}
        return {n: words.number(x.estimate) if self.exact else str(x) for n, x in both.items()}

    def charts(self) -> list[Chart]:
        return [self.view()] if self.exact else []

    def __repr__(self) -> str:
        name = "start value" if self.gains is None else "gain"
        parts = [
            f"{name} {self.start_value:.7g}, exact" if self.exact else f"{name} {self.interval}"
        ]
        if self.baseline:
            parts.append(f"improvement {self._contrast()['Improvement']}")
        if self.episodes is not None:
            parts.append(f"{self.episodes:,} episodes")
        if self.capped:
            parts.append(f"{self.capped:,} cut off by the step cap")
        if self.success_rate is not None:
            parts.append(f"success rate {self.success_rate:.1%}")
        if self.never_ends:
            others = f" and {len(self.never_ends) - 1:,} more" * (len(self.never_ends) > 1)
            parts.append(f"may never end from {self.never_ends[0]!r}{others}")
        return f"Evaluation({', '.join(parts)})"


def evaluate_exactly(mdp: MDP, policy: PolicyLike, explain: bool = False) -> Evaluation:
    """The value of `policy` in every state. `explain` keeps the textbook's sweeps in `trace`."""
    require_model(mdp, "Exact evaluation")
    if not mdp.stored:
        return _without_table(mdp, as_policy(policy, mdp), explain)
    objective, policy = mdp.objective, as_policy(policy, mdp)
    staged = None if objective.horizon is None else stage_table(mdp)
    chain_at = stage_chains(mdp, weights := StageWeights(mdp, policy))
    chain, discount, (reward,) = chain_at(0)
    gains, never_ends = None, []
    if staged is not None:
        for stage in reversed(range(len(staged) - 1)):
            chain, discount, (reward,) = chain_at(stage)
            staged[stage] = reward + discount * chain.expect(ahead(staged, stage, discount))
        values = staged[0]
    elif objective.average:
        gains, values = gain_and_bias(chain, reward, patient=True)
        values *= tick(mdp)
    else:
        values, endless = expected_sums(chain, reward, discount)
        never_ends = mdp.states.take(np.flatnonzero(endless))
    staged, gains = (None if each is None else for_user(mdp, each) for each in (staged, gains))
    values = for_user(mdp, values) if staged is None else staged[0]
    worth = from_start(mdp, values if gains is None else gains)
    return Evaluation(
        Interval(worth, worth, worth),
        mdp=mdp,
        values=values,
        gains=gains,
        stage_values=staged,
        never_ends=tuple(never_ends),
        trace=sweeps(mdp, DEFAULT_AIM, weights) if explain else Sweeps(),
        measures=exact_measures(mdp, policy),
    )


def _without_table(mdp: Any, policy: Policy, explain: bool) -> Evaluation:
    """The policy's own rows are stored if they are few, and otherwise passed over."""
    from bellmark.planning.implicit.passes import worth_by_passes

    table = mdp.as_table(policy)
    if explain or (answer := worth_by_passes(mdp, table)) is None:
        narrowed, its_policy = mdp.following(table)
        return dataclasses.replace(evaluate_exactly(narrowed, its_policy, explain), mdp=mdp)
    values = for_user(mdp, answer.values)
    gains = None if answer.gains is None else for_user(mdp, answer.gains)
    first, staged = (values, None) if values.ndim == 1 else (values[0], values)
    worth = from_start(mdp, first if gains is None else gains)
    interval = Interval(worth, worth, worth)
    measures = exact_measures(mdp, policy)
    return Evaluation(
        interval, mdp=mdp, values=first, gains=gains, stage_values=staged, measures=measures
    )
