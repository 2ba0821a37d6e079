"""Users' functions that have a parameter called `stage`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy


class AtStage(NamedTuple):
    """A state or an action at one stage."""

    label: Any
    stage: int

    def __repr__(self) -> str:
        return f"{self.label!r} at stage {self.stage}"


def stage_parameter(function: Any, count: int) -> inspect.Parameter | None:
    """The one called `stage`, unless it is one of the `count` that `function` has anyway."""
    plain = inspect.isfunction(function) and not vars(function)  # so it wraps no other
    if not callable(function) or (plain and "stage" not in function.__code__.co_varnames):
        return None  # finding a signature takes as long as building a small model
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in functions do not say what they take
        return None
    own = parameters.get("stage")
    fixed = isinstance(function, partial) and "stage" in function.keywords
    fixed |= getattr(getattr(function, "__self__", None), "staged", None) is False  # mdp.outcomes
    if own is None or fixed or own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
        return None
    positional = [each for each in parameters.values() if each.kind < each.VAR_POSITIONAL]
    needed = sum(each.default is each.empty for each in positional)
    return None if own in positional[:count] and needed <= count else own


def goes_by_stage(horizon: int | None, *functions: tuple[Any, int]) -> bool:
    """Whether any is to be given the stage. Each comes with the count of its other arguments."""
    found = [(function, stage_parameter(function, count)) for function, count in functions]
    for function, own in found if horizon is None else ():
        if own is not None and own.default is own.empty:
            raise ModelError(
                f"{getattr(function, '__name__', 'A function')} takes a stage, which only a "
                "problem with a horizon has.",
                Remedy("Give {horizon}, or make the stage a part of the state.", horizon=...),
            )
    return horizon is not None and any(own is not None for _, own in found)


def with_stage(function: Any, count: int) -> Callable[..., Any]:
    """`function`, taking the stage after its `count` other arguments whether or not it uses it."""
    if (own := stage_parameter(function, count)) is None:
        return lambda *given: function(*given[:count])
    at = list(inspect.signature(function).parameters).index("stage")
    if own.kind == own.KEYWORD_ONLY or at > count:
        return lambda *given: function(*given[:count], stage=given[count])
    return function if at == count else lambda *x: function(*x[:at], x[count], *x[at:count])
