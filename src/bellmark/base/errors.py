"""Every deliberate error. A message names the place and the remedy."""

import math
import reprlib
from numbers import Integral, Real
from typing import Any

from bellmark.base.messages import Message, Remedy


class _Brief(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        is_numpy = isinstance(x, Real | str) and hasattr(x, "item")
        return super().repr1(x.item() if is_numpy else x, level)


_BRIEF = _Brief()
_BRIEF.maxlevel, _BRIEF.maxtuple, _BRIEF.maxstring, _BRIEF.maxother = 2, 12, 80, 120


class BellmarkError(Exception):
    """The base of every error that Bellmark raises on purpose."""

    def __init__(self, *sentences: str | Remedy) -> None:
        self.message = Message(*sentences)
        super().__init__(self.message)

    def __str__(self) -> str:
        return str(self.message)


class ModelError(BellmarkError, ValueError):
    """The input is wrong, or does not suit what was asked."""


class ConvergenceError(BellmarkError):
    """An answer could not be reached. `partial` holds what there is of it, if anything."""

    def __init__(self, *sentences: str | Remedy, partial: Any = None) -> None:
        super().__init__(*sentences)
        self.partial = partial


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float, if it is a finite number from `low` to `high`."""
    if is_number(value) and math.isfinite(value) and low <= value <= high:
        return float(value)
    if math.isfinite(high):
        wanted = f"a number from {low:g} to {high:g}"
    else:
        wanted = f"a number of at least {low:g}" if math.isfinite(low) else "a finite number"
    raise ModelError(f"{name} must be {wanted}, not {value!r}.")


def check_count(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """`value` as an int, if it is a whole number (`1e6` is one) from `low` to `high`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < low:
        raise ModelError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    if value > high:
        raise ModelError(f"{name} must be at most {high:,}, not {value!r}.")
    return int(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def brief(value: Any) -> str:
    """`repr`, cut short enough for a message."""
    text = _BRIEF.repr(value)
    return text if len(text) <= 160 else f"{text[:157]}..."
