"""A user's own features: a function that gives numbers, by name or in order."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.states.labels import hashable

Row = list[tuple[Any, float]]
"""The name of each feature, and its amount."""
_PLAIN = {int: "number", float: "number", bool: "number", str: "str"}


@dataclass(frozen=True, eq=False)
class FeatureFunction:
    """`function` takes a state and an action, or only a state.

    With only a state, action values have a weight for each `(name, action)`.
    """

    function: Callable[..., Any]
    per_state: bool
    _lengths: set[int] = field(default_factory=set)

    @cached_property
    def of_state(self) -> bool:
        signature = inspect.signature(getattr(self.function, "py_func", self.function))
        for count in (1,) if self.per_state or _second_is_a_setting(signature) else (2, 1):
            try:
                signature.bind(*range(count))
            except TypeError:
                continue
            return count == 1
        wanted = "a state, since TD learns state values" if self.per_state else "a state and action"
        raise ModelError(f"The features must be a function of {wanted}, not of {signature}.")

    def call(self, state: Any, action: Any) -> Any:
        return self.function(state) if self.of_state else self.function(state, action)

    def rows(self, state: Any, actions: Sequence[Any]) -> list[Row]:
        """The features of `state` with each of `actions`."""
        if not self.of_state:
            return [self._row(state, action) for action in actions]
        row = self._row(state)
        if self.per_state:
            return [row] * len(actions)
        return [[((name, action), amount) for name, amount in row] for action in actions]

    def _row(self, *arguments: Any) -> Row:
        result = self.function(*arguments)
        try:
            amounts: Any = result.tolist() if isinstance(result, np.ndarray) else result
            if isinstance(result, Mapping):
                names, amounts = result.keys(), result.values()
            else:
                names = getattr(result, "_fields", None) or range(len(result))  # type: ignore[assignment]
                self._lengths.add(len(result))
            usable = not isinstance(result, set | frozenset) and all(map(math.isfinite, amounts))
        except (TypeError, OverflowError):
            usable = False
        if usable and len(self._lengths) < 2:
            return list(zip(names, amounts, strict=True))
        raise ModelError(
            f"features({', '.join(map(repr, arguments))}) gave {result!r}. It must give finite "
            "numbers, in a mapping from names or in a list that always has the same length."
        )


def form_of(state: Any) -> Any:
    """The kinds of the values in `state`, nested as they are."""
    if type(state) in _PLAIN:
        return _PLAIN[type(state)]
    if isinstance(state, tuple | list):
        return tuple([_PLAIN.get(type(part)) or form_of(part) for part in state])
    if isinstance(state, dict) or hasattr(state, "tolist"):
        return form_of(hashable(state))
    return "number" if isinstance(state, Real) else type(state).__name__


def is_among(form: Any, forms: Sequence[Any]) -> bool:
    """Where containers have come in two forms, they may come in any."""
    return form in forms or (type(form) is tuple and sum(type(f) is tuple for f in forms) > 1)


def _second_is_a_setting(signature: inspect.Signature) -> bool:
    """As in `lambda state, width=2: ...`, but not in `features(state, action=None)`."""
    return any(
        each.default is not each.empty
        and each.default is not None
        and each.name not in ("a", "action")
        for each in list(signature.parameters.values())[1:2]
    )
