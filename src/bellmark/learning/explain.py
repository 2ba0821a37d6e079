"""Updates with their numbers, as the learning loop made them."""

from dataclasses import dataclass
from typing import Any

from bellmark.base import words
from bellmark.base.words import shown
from bellmark.model.result import Working

DEFAULT_UPDATES = 200
MAX_UPDATES = 1_000_000


@dataclass(frozen=True)
class Update:
    """`new = old + alpha * eligibility * (reward + discount * next_value - predicted)`."""

    step: int
    name: str
    """The symbol of the function: V, Q, or Q1 and Q2 for a double learner."""
    state: Any
    action: Any
    """None for a state value."""
    stage: int | None
    old: float
    alpha: float
    eligibility: float
    reward: float
    discount: float
    """0 where the episode terminated."""
    next_value: float
    predicted: float
    new: float
    note: str = ""

    def __str__(self) -> str:
        place = [str(self.state)] + [str(self.action)] * (self.name != "V")
        if self.stage is not None:
            place.append(f"stage {self.stage}")
        rate = shown(self.alpha) + f"·{shown(self.eligibility)}" * (self.eligibility != 1)
        numbers = self.reward, self.discount, self.next_value, self.predicted, self.new
        line = f"{self.name}({', '.join(place)}) ← {backup(self.old, rate, *numbers)}"
        return words.printable(f"{line}   {self.note}" if self.note else line)


class Trace(Working):
    """A run's first updates. It prints one a line, and `to_frame()` has a row for each."""

    item = Update


def backup(
    old: float, rate: str, reward: float, discount: float, ahead: float, now: float, new: float
) -> str:
    """The arithmetic of one update."""
    future = f" + {shown(discount)}·{_operand(ahead)}" * (discount != 0)
    return f"{shown(old)} + {rate}·({shown(reward)}{future} − {_operand(now)}) = {shown(new)}"


def _operand(value: float) -> str:
    return f"({shown(value)})" if value < 0 else shown(value)
