"""The two ways to teach the tracer a function.

A *rule* writes code itself. It takes the path before the function's own arguments, and gives a
value, a `TailCall` or `NotImplemented`. A *stand-in* is plain Python that is traced in its place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function")


class Lowering(NamedTuple):
    apply: Callable[..., Any]
    split: int | None


RULES: dict[Any, Lowering] = {}
STAND_INS: dict[Any, Any] = {}
METHODS: dict[type, type] = {}
"""For a built-in type, the class that has stand-ins for its methods."""


def rule(*functions: Any, split: int | None = None) -> Callable[[Any], Callable[..., Any]]:
    """Stand-ins may also call the rule by its own name, leaving out the path.

    Each `Variant` among the first `split` arguments, by default all, is settled beforehand.
    """

    def register(apply: Any) -> Any:
        RULES.update(dict.fromkeys((*functions, apply), Lowering(apply, split)))
        return apply

    return register


def stands_in(*functions: Any) -> Callable[[Function], Function]:
    def register(stand_in: Function) -> Function:
        STAND_INS.update(dict.fromkeys(functions, stand_in))
        return stand_in

    return register


def methods_of(*types: type) -> Callable[[Any], Any]:
    def register(cls: type) -> type:
        METHODS.update(dict.fromkeys(types, cls))
        return cls

    return register
