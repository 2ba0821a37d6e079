"""Choose among methods by the work that each has needed for a digit of accuracy.

Work is counted in entries read, never timed, so a model always gives the same answer.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf, log10

from bellmark.planning.linalg.krylov import Steps

CALL = 10_000
"""What one step costs in Python, beyond the entries that it reads."""

_HALVING = log10(2)


@dataclass
class Race:
    """Pass the same one to the solvers of similar chains, and each learns from the last."""

    per_digit: dict[str, float] = field(default_factory=dict)
    """For each method tried, the passes over the chain that a digit has taken."""
    losses: Counter[str] = field(default_factory=Counter)
    """How many times in a row each has been given up."""
    steps: Counter[str] = field(default_factory=Counter)
    work: float = 0.0


@dataclass
class Attempt:
    """One run of a method, which goes on while it promises to finish before any rival could."""

    race: Race
    name: str
    rivals: Iterable[tuple[float, float]]
    """The passes that each would take to begin, and for a digit."""

    def follow(
        self, steps: Steps, cost: float, first: float, wanted: float, one_pass: float
    ) -> tuple[float, float]:
        """Take `steps` of this `cost`, from a sum of squares of `first`, for the digits `wanted`.

        Gives the digits gained, and the constant taken out of the residual.
        """
        known, losses, count, since = self.race.per_digit, self.race.losses, 0, 0
        digits = best = mark = level = 0.0
        pace = cost / one_pass / _HALVING
        for squares, taken in steps:
            count, level = count + 1, level + taken
            digits = log10(first / max(squares, 1e-300)) / 2 if squares < inf else -inf
            if digits >= wanted:
                known[self.name] = count * cost / one_pass / (digits + _HALVING)
                break
            # The first digits come easily, so only the last counts. A halving is taken on trust.
            best = max(best, digits)
            pace = (count - since) * cost / one_pass / (best - mark + _HALVING)
            if best >= mark + 1:
                since, mark = count, best
            left = max(wanted - best, 1.0)
            if pace * left > min([setup + left * theirs for setup, theirs in self.rivals]):
                break
        if digits < wanted:  # a growing margin keeps two poor methods from taking turns
            known[self.name] = max(pace, known.get(self.name, 0.0)) * 1.5 * 2 ** losses[self.name]
        losses[self.name] = losses[self.name] + 1 if digits < wanted else 0
        self.race.steps[self.name] += count
        self.race.work += count * cost
        return digits, level
