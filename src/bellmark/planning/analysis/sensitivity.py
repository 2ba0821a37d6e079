"""Where the best policy changes as one number varies."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import finite_size
from bellmark.base.charts import Ranges
from bellmark.base.errors import BellmarkError, ModelError, check_count, check_number
from bellmark.base.messages import Message
from bellmark.base.progress import progress
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Chart, Description, Result, ResultTable, labelled
from bellmark.planning.evaluation import Evaluation, evaluate_exactly
from bellmark.planning.linalg.iterative import SMALL
from bellmark.planning.methods import PolicyIteration
from bellmark.planning.solution import Solution
from bellmark.planning.solve import solve

MAX_BREAKPOINTS = 1000
_RESOLUTION = 1e-8  # of the range
_TIE = 1e-12  # of the largest value


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """`policies[i]` is best from `breakpoints[i - 1]` to `breakpoints[i]`."""

    low: float
    high: float
    breakpoints: tuple[float, ...]
    policies: tuple[TablePolicy, ...]

    def policy_at(self, x: float) -> TablePolicy:
        return self.policies[bisect(self.breakpoints, check_number("x", x, self.low, self.high))]

    def tabulate(self) -> ResultTable:
        """A row for each change of action: `breakpoint, [stage,] state, before, after`."""
        changes = [
            (x, stage, state, old.action(state, stage), new.action(state, stage))
            for x, (old, new) in zip(self.breakpoints, pairwise(self.policies), strict=True)
            for stage in range(min(old.stages, new.stages))
            for state in old.choices.states
            if state in new.choices.states and old.action(state, stage) != new.action(state, stage)
        ]
        xs, stages, *labels = zip(*changes, strict=True) if changes else [()] * 5
        state, before, after = map(labelled, labels)
        return ResultTable(
            breakpoint=np.array(xs, float),
            **({"stage": np.array(stages, int)} if self.policies[0].stages > 1 else {}),
            state=state,
            before=before,
            after=after,
        )

    def fields(self) -> dict[str, Any]:
        return self._named("low high breakpoints") | {"changes": self.tabulate()}

    def describe(self) -> Description:
        places = [words.number(x, 5) for x in self.breakpoints]
        facts = {
            "Range": f"{words.number(self.low)} to {words.number(self.high)}",
            "The policy changes": f"at {words.some(places, 12)}" if places else "nowhere",
        }
        return Description("Sensitivity", facts, {"": self.tabulate()})

    def charts(self) -> list[Chart]:
        """The states whose action at stage 0 changes."""
        taken = {
            state: [p.action(state) if state in p.choices.states else None for p in self.policies]
            for state in self.policies[0].choices.states
        }
        changing = {state: actions for state, actions in taken.items() if len(set(actions)) > 1}
        title = "Where the best action changes" if changing else "The best action never changes"
        return [Ranges(title, [self.low, *self.breakpoints, self.high], changing or taken)]

    def __repr__(self) -> str:
        shown = ", ".join(f"{x:.5g}" for x in self.breakpoints[:10])
        more = f", ... {len(self.breakpoints):,} in all" * (len(self.breakpoints) > 10)
        found = f"changes at {shown}{more}" if shown else "never changes"
        return f"Sensitivity(from {self.low:g} to {self.high:g} the policy {found})"


def sensitivity(
    build: Callable[[float], MDP], low: float, high: float, samples: int = 32
) -> Sensitivity:
    """Where the best policy of `build(x)` changes as `x` runs from `low` to `high`.

    The policy is checked at evenly spaced `samples`, and more closely wherever two actions come
    near each other.

    >>> found = bm.sensitivity(lambda discount: bm.problems.forest(discount=discount), 0, 0.99)
    >>> [round(float(point), 4) for point in found.breakpoints]
    [0.2301]
    """
    low, high = check_number("low", low), check_number("high", high)
    if not callable(build) or not low < high:
        raise ModelError("Give a function build(x) that makes a model, and low below high.")
    finest = max(_RESOLUTION * (high - low), 4 * np.spacing(max(abs(low), abs(high))))

    def best_at(x: float) -> Solution:
        try:
            mdp = build(x)  # the default is exact on a small model, and may stop short on others
            is_small = isinstance(mdp, MDP) and len(mdp.states) < SMALL
            return solve(mdp, None if is_small else PolicyIteration())
        except BellmarkError as error:
            error.message = Message(f"At {x:g}:", error.message)
            raise

    def scan(start: float, end: float, first: Solution, last: Solution, doubtful: bool) -> None:
        """Add the changes up to `end`. The latest policy is the best at `start`."""
        same = _is_best(policies[-1], last)
        if end - start > finest and (doubtful or not same):
            middle = best_at(x := (start + end) / 2)
            if same and _stay_apart(first, middle, last) and _is_best(policies[-1], middle):
                return
            doubtful = same or end - start > (high - low) / samples / 4
            scan(start, x, first, middle, doubtful)
            scan(x, end, middle, last, doubtful)
        elif not same and end - edges[-1] <= 4 * finest:  # that policy was best only in a tie
            policies[-1] = last.policy
        elif not same:
            edges.append((start + end) / 2)
            policies.append(last.policy)
            if len(edges) > MAX_BREAKPOINTS + 1:
                raise ModelError(
                    f"The policy changes over {MAX_BREAKPOINTS:,} times between {low:g} and "
                    f"{end:g}. Give a narrower range."
                )

    samples, last = check_count("samples", samples, 2, 10**6), best_at(low)
    edges, policies = [low], [last.policy]
    with progress("Varying", high - low) as report:
        for start, end in pairwise(np.linspace(low, high, samples).tolist()):
            scan(start, end, last, last := best_at(end), True)
            report(end - low)
    return Sensitivity(low, high, tuple(edges[1:]), tuple(policies))


def _is_best(policy: TablePolicy, best: Solution) -> bool:
    def worth(result: Solution | Evaluation) -> Any:
        return next(x for x in (result.gains, result.stage_values, result.values) if x is not None)

    if np.array_equal(policy.table, best.policy.table) and _same_pairs(policy, best.policy):
        return True
    try:
        own = evaluate_exactly(best.mdp, policy)
    except BellmarkError:  # this model lacks one of its actions, or it takes too long to end
        return False
    finite = np.isfinite(worth(best))
    loss = best.mdp.objective.sign * (worth(best)[finite] - worth(own)[finite])
    return bool(loss.max(initial=0.0) <= 2 * best.error_bound + _TIE * finite_size(worth(best)))


def _same_pairs(one: TablePolicy, other: TablePolicy) -> bool:
    ours, theirs = one.choices, other.choices
    layouts = [(ours.first_pair, theirs.first_pair), (ours.pair_action, theirs.pair_action)]
    labels = (ours.states, ours.actions) == (theirs.states, theirs.actions)
    return labels and all(np.array_equal(*each) for each in layouts)


def _stay_apart(*three: Solution) -> bool:
    """Whether every action trails the best by more than its lag bends, at three even points."""
    if not all(_same_pairs(three[0].policy, each.policy) for each in three[1:]):
        return True
    lags = [_lags(each) for each in three]
    if len({lag.shape for lag in lags}) > 1:  # the horizon is what varies
        return True
    noise = max(8 * each.error_bound + 1e3 * _TIE * finite_size(each.values) for each in three)
    with np.errstate(invalid="ignore", over="ignore"):
        bend = np.abs(lags[0] - 2 * lags[1] + lags[2])
        return not (2 * bend > np.min(lags, axis=0) + noise).any()


def _lags(best: Solution) -> np.ndarray:
    """How far each pair falls short of its state's best, at each stage."""
    scores, choices = best.mdp.objective.sign * best.stage_q_values, best.mdp.choices
    with np.errstate(invalid="ignore"):
        return choices.reduce(np.maximum, scores)[:, choices.pair_state] - scores
