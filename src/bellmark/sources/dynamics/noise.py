"""What chance may bring to a step, as a list of values and their probabilities."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief, check_number
from bellmark.base.messages import Remedy
from bellmark.compiling.offers import quickest
from bellmark.model.actions import listed_labels
from bellmark.model.per_state import ROUNDING
from bellmark.sources.code.listing import MAX_OUTCOMES
from bellmark.states.labels import from_numpy
from bellmark.states.layout import state_type
from bellmark.states.space import checked_names

TAIL = 1e-12
"""Where less than this lies beyond a value, it is given to that value."""

_FORMS = Remedy(
    "Give {noise} as a mapping from values to probabilities, a discrete SciPy distribution, or a "
    "list of independent ones. A list of the values alone needs {chance} too.",
    noise=...,
    chance=...,
)


@dataclass(frozen=True, eq=False)
class Noise:
    values: Sequence[Any]
    probabilities: np.ndarray | None
    """None where they depend on the state and action."""

    @classmethod
    def of(cls, given: Any, has_chance: bool) -> "Noise":
        if has_chance:
            if _is_distribution(given) or not (listed := listed_labels(given, MAX_OUTCOMES + 1)):
                raise ModelError(
                    f"The noise is {brief(given)}.",
                    Remedy(
                        "With {chance}, give {noise} as a list of values.", chance=..., noise=...
                    ),
                )
            _check_count(len(listed))
            return cls(quickest(map(from_numpy, dict.fromkeys(listed))), None)
        if given is None:
            return cls([None], np.ones(1))
        make: Any = tuple
        if isinstance(given, Mapping) and given and all(map(_is_distribution, given.values())):
            make, given = state_type(checked_names(list(given)))._make, list(given.values())
        if _is_distribution(given):
            values, chances = _listed(given)
            return cls(quickest(values), chances)
        if not (isinstance(given, list | tuple) and given and all(map(_is_distribution, given))):
            raise ModelError(f"The noise {brief(given)} has no probabilities.", _FORMS)
        parts = list(map(_listed, given))
        _check_count(math.prod(len(values) for values, _ in parts))
        joint = np.ravel(math.prod(np.ix_(*(chances for _, chances in parts))))
        combined = itertools.product(*(values for values, _ in parts))
        return cls(list(map(make, combined)), joint / joint.sum())


def _is_distribution(given: Any) -> bool:
    return hasattr(given, "items") or hasattr(given, "cdf")


def _listed(given: Any) -> tuple[list[Any], np.ndarray]:
    if hasattr(given, "items"):
        values = [from_numpy(value) for value, _ in given.items()]
        name = "The probability of the noise"
        chances = np.array([check_number(f"{name} {brief(v)}", p, 0, 1) for v, p in given.items()])
    else:
        values, chances = _from_scipy(given)
    _check_count(len(values))
    if not abs(chances.sum() - 1) <= ROUNDING:
        raise ModelError(
            f"The noise's probabilities sum to {chances.sum():.6g}. Make them sum to 1."
        )
    return list(itertools.compress(values, chances)), chances[chances > 0] / chances.sum()


def _from_scipy(given: Any) -> tuple[list[Any], np.ndarray]:
    family = getattr(given, "dist", given)
    is_discrete = hasattr(given, "pmf") and "Continuous" not in str(type(given).__mro__)
    if not is_discrete:
        raise ModelError(
            "The noise is a continuous distribution, so its values cannot be listed. Round it: "
            "give a mapping from each rounded value to its probability."
        )
    try:
        low, high = given.support()
    except TypeError:
        raise ModelError("Give the distribution its parameters, as in poisson(5).") from None
    if np.ndim(low) or not low <= high:
        raise ModelError("The noise's distribution must have one valid number for each parameter.")
    if hasattr(family, "xk"):
        return (family.xk + (low - family.xk[0])).tolist(), np.array(family.pk, float)
    beyond = getattr(given, "sf", None) or given.ccdf
    first = low if np.isfinite(low) else _edge(lambda k: given.cdf(-k - 1), -given.median(), -1)
    last = high if np.isfinite(high) else _edge(beyond, given.median(), 1)
    _check_count(last - first + 1)
    values = first + np.arange(int(last - first) + 1)
    chances = given.pmf(values)
    chances[0] += given.cdf(first - 1)
    chances[-1] += beyond(last)
    return (values.astype(int) if float(first).is_integer() else values).tolist(), chances


def _edge(beyond: Any, middle: float, sign: int) -> float:
    """`sign` times the first value from `middle` on that has less than `TAIL` beyond it."""
    span = 64
    while not beyond(middle + span) < TAIL:
        _check_count(span := 4 * span, slack=4)
    values = middle + np.arange(span + 1)
    return sign * values[np.argmax(beyond(values) < TAIL)]


def _check_count(count: float, slack: int = 1) -> None:
    if count > slack * MAX_OUTCOMES:
        raise ModelError(
            f"The noise has over {MAX_OUTCOMES:,} values. Give a mapping with fewer, in which the "
            "last has the probability that is left."
        )
