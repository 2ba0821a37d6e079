"""Updates with their numbers, as the learning loop made them."""

from dataclasses import dataclass
from typing import Any

from bellmark.base import words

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
        future = f" + {shown(self.discount)}·{_operand(self.next_value)}" * (self.discount != 0)
        return words.printable(
            f"{self.name}({', '.join(place)}) ← {shown(self.old)} + {rate}·"
            f"({shown(self.reward)}{future} − {_operand(self.predicted)}) = {shown(self.new)}"
            + f"   {self.note}"
            * bool(self.note)
        )


class Trace(tuple[Update, ...]):
    """A run's first updates. It prints one a line."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No updates were kept. Learn with explain=True."


def shown(value: float) -> str:
    return f"{value + 0.0:.6g}".replace("-", "−")


def _operand(value: float) -> str:
    return f"({shown(value)})" if value < 0 else shown(value)
