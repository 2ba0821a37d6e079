"""What one pass of the step over all pairs shows of a model."""

from dataclasses import dataclass

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.build import find_faults
from bellmark.model.objective import Objective
from bellmark.sources.code.checks import spread
from bellmark.sources.dynamics.blocks import Facts, listed
from bellmark.sources.dynamics.box import StateBox
from bellmark.sources.dynamics.noise import Noise
from bellmark.sources.dynamics.rows import BlockRows

NO_DECISION = "No state has an available action, so there is nothing to decide."
_TOO_LARGE = "The rewards are too large to add up. Scale them down."


@dataclass(frozen=True, eq=False)
class Recipe:
    """With the code, all that it takes to make a model's rows again and to check them."""

    box: StateBox
    noise: Noise
    codes: np.ndarray | None
    """Those of the model's states, if it does not have the whole box."""
    worst: float
    edges: np.ndarray
    checksums: np.ndarray
    behaviour: str
    stuck: np.ndarray
    """The states whose one action is forbidden."""
    cancelled: float
    ends: bool
    outcomes: int
    entries: int

    @classmethod
    def of(cls, rows: BlockRows, objective: Objective, size: int) -> "Recipe":
        """Check all the `size` outcomes, and take the pairs that are unavailable out of `rows`."""
        choices, stepper = rows.choices, rows.stepper
        kept, stuck = np.ones(choices.pair_count, np.bool_), [np.zeros(0, np.int64)]

        def check(block: int) -> Facts:
            (made, _, facts), first = rows.make(block), rows.first_pair(block)
            for pair in first[0] + np.flatnonzero(np.isnan(made.reward))[:1]:
                alone = choices.keeping(np.arange(choices.pair_count) == pair)
                raw = listed(stepper, rows.pairs(np.array([pair])))
                raise ModelError(next(find_faults(alone, raw, objective), _TOO_LARGE))
            kept[first[0] : first[-1]] = available = rows.available(block, made)
            stuck.append(rows.owners(block)[available & np.isinf(made.reward)])
            return facts

        facts = rows.each(check, size, "Checking the model")
        checksums, cancelled, ends, outcomes, entries = zip(*facts, strict=True)
        if not kept.any():
            raise ModelError(NO_DECISION)
        rows.choices = choices if kept.all() else choices.keeping(kept)
        rows.checksums, behaviour = np.array(checksums), stepper.behaviour(some_pairs(rows, 30))
        made = rows.edges, rows.checksums, behaviour, np.sort(np.concatenate(stuck))
        idle = rows.choices.counts == 0
        ending = any(ends) or bool(idle.any() and rows.leading_to(idle).any())
        totals = max(cancelled), ending, sum(outcomes), sum(entries)
        return cls(stepper.box, stepper.noise, rows.codes, stepper.worst, *made, *totals)


def some_pairs(rows: BlockRows, count: int) -> list[tuple[int, int]]:
    pairs = rows.pairs(np.array(spread(rows.choices.pair_count, count)))
    return list(zip(pairs.code.tolist(), pairs.action.tolist(), strict=True))
