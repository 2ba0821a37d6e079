"""Labels and numbers as short text that is safe to show."""

import contextlib
import math
import re
import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from bellmark.base.errors import counted, is_number

_PLAIN = dict(zip("↑→↓←■─−…×·±", "^>v<E--~x*~", strict=True))


def inert(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal cannot obey them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def encodable(text: str, encoding: str = "utf-8") -> str:
    """`text` with a stand-in or an escape for each character that `encoding` lacks."""
    if text.isascii():
        return text
    lacking = {
        ord(char): plain for char, plain in _PLAIN.items() if not char.encode(encoding, "ignore")
    }
    return text.translate(lacking).encode(encoding, "backslashreplace").decode(encoding)


def printable(text: str) -> str:
    """For a `repr` with arrows in it, which `print` would fail on in some consoles and pipes."""
    return encodable(text, getattr(sys.stdout, "encoding", None) or "utf-8")


def label(value: Any, longest: int = 60) -> str:
    """A state, an action or a name, on one line."""
    if isinstance(value, list | tuple):
        text = f"({', '.join(label(part, longest) for part in value[:longest])})"
    elif isinstance(value, float):
        text = f"{value + 0.0:.12g}"  # so that 0.1 + 0.2 reads as 0.3
    else:
        text = inert(str(value)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def number(value: float, digits: int = 6) -> str:
    if isinstance(value, Integral) or 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def shown(value: float) -> str:
    """For the arithmetic that `explain` sets out, with a true minus sign."""
    return f"{value + 0.0:.6g}".replace("-", "−")


def rounded(value: float | None) -> float | None:
    """To three figures, for a column that is only glanced at."""
    return None if value is None else float(f"{value:.3g}")


def tidied(values: Any, among: Any) -> Any:
    """`values` with 0 in place of whatever is only rounding error beside the values `among`."""
    finite = abs(among[abs(among) < math.inf])
    return values * (abs(values) >= 1e-13 * finite.max(initial=0))


def worth(value: float, among: Any) -> str:
    """A headline value, which is 0 if it is only rounding error beside the values `among`."""
    return number(tidied(value, among), 7)


def described(thing: Any) -> str:
    """The `repr` of a learner, without the addresses of its functions or any long text."""
    named = re.sub(r"<function (\S+) at 0x\w+>", r"\1", repr(thing))
    return re.sub(r"(?<==)'[^']{60,}'", "…", named)


def cell(value: Any) -> str:
    """Any entry of a table. One that is missing is blank."""
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return inert(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(float(value)) if isinstance(value, float) else label(value)


def some(labels: Any, most: int = 5) -> str:
    """The first few of `labels`, and how many more there are."""
    rest = f" and {len(labels) - most:,} more" * (len(labels) > most)
    return ", ".join(map(label, labels[:most])) + rest


def sizes(**counts: int) -> str:
    return ", ".join(counted(int(count), noun) for noun, count in counts.items())


def measure_name(measure: str, objective: Any) -> str:
    """What a run's or study's measure is, for an axis or a heading."""
    paid = "cost" if objective.minimize else "reward"
    names = {
        "value": f"{'cost' if objective.minimize else 'value'} of the learned policy",
        "gap": "gap to the optimum",
        "regret": "cumulative regret",
        "error": "RMS error of the values",
        "returns": f"{paid} per episode, while learning",
        "reward_per_step": f"{paid} per step, while learning",
        "episode_length": "steps per episode",
    }
    return names.get(measure, measure.replace("_", " "))


def worth_name(objective: Any) -> str:
    """What the objective's number from the start is called."""
    if objective.average:
        return f"{'Cost' if objective.minimize else 'Gain'} per {objective.time_unit}"
    return "Cost from the start" if objective.minimize else "Start value"


def stage_notes(objective: Any) -> list[str]:
    horizon = objective.horizon or 1
    return [f"This is the first of {horizon:,} stages. The exported table has all."] * (horizon > 1)


def in_order(labels: Sequence[Any]) -> list[Any]:
    """The distinct labels: numbers rising, bins by their edges, and others as they first appear."""
    distinct = list(dict.fromkeys(labels))
    if all(map(is_number, distinct)):
        return sorted(distinct)
    with contextlib.suppress(ValueError):
        return sorted(distinct, key=lambda bin: float(str(bin).removeprefix("[").split(",")[0]))
    return distinct
