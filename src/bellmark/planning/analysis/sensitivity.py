"""Where the best policy changes as one number varies."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Ranges
from bellmark.base.errors import BellmarkError, ModelError, check_count, check_number
from bellmark.base.messages import Message
from bellmark.base.progress import progress
from bellmark.model.mdp import MDP
from bellmark.model.policy import TablePolicy
from bellmark.model.result import Chart, Description, Result, ResultTable, labelled
from bellmark.planning.evaluation import Evaluation, evaluate_exactly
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

    If `x` moves rewards in proportion, every change is found. Otherwise a policy may give way and
    return, and that is missed if both happen between two of the evenly spaced `samples`.
    """
    low, high = check_number("low", low), check_number("high", high)
    if not callable(build) or not low < high:
        raise ModelError("Give a function build(x) that makes a model, and low below high.")
    finest = max(_RESOLUTION * (high - low), 4 * np.spacing(max(abs(low), abs(high))))

    def best_at(x: float) -> Solution:
        try:
            return solve(build(x), PolicyIteration())
        except BellmarkError as error:
            error.message = Message(f"At {x:g}:", error.message)
            raise

    reached, edges, policies = low, [low], [best_at(low).policy]
    with progress("Varying", high - low) as report:
        for sample in np.linspace(low, high, check_count("samples", samples, 2, 10**6))[
            1:
        ].tolist():
            at_sample = best_at(sample)
            while not _is_best(policies[-1], at_sample):
                beyond, rival = sample, at_sample
                while beyond - reached > finest:
                    middle = best_at(x := (reached + beyond) / 2)
                    if _is_best(policies[-1], middle):
                        reached = x
                    else:
                        beyond, rival = x, middle
                if beyond - edges[-1] <= 4 * finest:  # that policy was best only in a tie
                    policies[-1] = rival.policy
                else:
                    edges.append((reached + beyond) / 2)
                    policies.append(rival.policy)
                if len(edges) > MAX_BREAKPOINTS + 1:
                    raise ModelError(
                        f"The policy changes over {MAX_BREAKPOINTS:,} times between {low:g} and "
                        f"{beyond:g}. Give a narrower range."
                    )
                report((reached := beyond) - low)
                if reached == sample:
                    break
            reached = sample
    return Sensitivity(low, high, tuple(edges[1:]), tuple(policies))


def _is_best(policy: TablePolicy, best: Solution) -> bool:
    def worth(result: Solution | Evaluation) -> Any:
        return next(x for x in (result.gains, result.stage_values, result.values) if x is not None)

    try:
        own = evaluate_exactly(best.mdp, policy)
    except BellmarkError:  # this model lacks one of its actions, or it takes too long to end
        return False
    loss = best.mdp.objective.sign * (worth(best) - worth(own))
    return bool(loss.max() <= 2 * best.error_bound + _TIE * np.abs(worth(best)).max())
