"""Choose among methods by the work that each has needed for a digit of accuracy.

Work is counted in entries read, never timed, so a model always gives the same answer.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, log10

CALL = 10_000
"""What one step costs in Python, beyond the entries that it reads."""

_HALVING = log10(2)


@dataclass
class Race:
    """Pass the same one to the equations of similar chains, and each learns from the last."""

    per_digit: dict[str, float] = field(default_factory=dict)
    """For each method tried, the passes over the chain that a digit has taken."""
    steps: Counter[str] = field(default_factory=Counter)
    work: float = 0.0

    def give_up(self, name: str) -> None:
        self.per_digit[name] = inf


class Trial:
    """One run of a method, which goes on while it promises to finish before its best rival."""

    def __init__(self, race: Race, name: str, rival: Callable[[float], float]) -> None:
        self._race, self._name, self._rival = race, name, rival
        self.passes = self._digits = 0.0
        self._mark = 0.0, 0.0

    def is_ahead(self, passes: float, digits: float, wanted: float) -> bool:
        """After a step of `passes`, with `digits` gained in all, of those `wanted`."""
        self.passes, self._digits = self.passes + passes, max(self._digits, digits)
        # The first digits come easily, so only the last counts. A halving is taken on trust.
        spent, gained = self.passes - self._mark[0], self._digits - self._mark[1]
        pace, left = spent / (gained + _HALVING), max(wanted - self._digits, 1.0)
        if gained >= 1:
            self._mark = self.passes, self._digits
        if pace * left > self._rival(left):
            # Doubling keeps two poor methods from taking turns for ever.
            self._race.per_digit[self._name] = 2 * max(
                pace, self._race.per_digit.get(self._name, 0)
            )
            return False
        if digits >= wanted:
            self._race.per_digit[self._name] = self.passes / (self._digits + _HALVING)
        return True
