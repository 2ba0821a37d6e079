"""Learners and planning methods by name, with their fields as flags."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli import names
from bellmark.cli.settings import Call, Flags, make, parameters, values_of


@dataclass(frozen=True)
class Choice:
    """A learner whose settings are known, and which waits only for its problem."""

    cls: Any
    arguments: dict[str, Any]
    varied: dict[str, list[Any]] = field(default_factory=dict)
    """The settings of which a study is to try several values."""

    def made_for(self, problem: Any) -> Any:
        """A problem that brings its own features is learned with them unless told otherwise."""
        offered = "features" in parameters(self.cls) and getattr(problem, "features", None)
        return make(self.cls, ({"features": offered} if offered else {}) | self.arguments)

    def grid_for(self, problem: Any, title: str) -> dict[str, Any]:
        grid = bm.variants(self.made_for(problem), **self.varied)
        return {title + name.removeprefix(self.cls.__name__): each for name, each in grid.items()}


def method_named(text: str, flags: Flags) -> Any:
    from bellmark.planning.methods import Method

    call, cls, own = _resolve(text, Method, "method")
    return make(cls, own | flags.build(call, cls))


def learner_named(text: str, flags: Flags) -> Choice:
    call, cls, own = _resolve(text, bm.Learner, "learner")
    return Choice(cls, own | flags.build(call, cls))


def grid_named(text: str, flags: Flags) -> Choice:
    """A learner whose flags may each list several values."""
    call, cls, own = _resolve(text, bm.Learner, "learner")
    fixed, known = call.arguments(cls), parameters(cls)
    given = {name: texts for name, texts in flags.texts_for(cls).items() if name not in fixed}
    lists = {name: values_of(texts, known[name]) for name, texts in given.items()}
    first = {name: values[0] for name, values in lists.items()}
    return Choice(cls, own | first | fixed, {n: each for n, each in lists.items() if len(each) > 1})


def _resolve(text: str, base: type, noun: str) -> tuple[Call, Any, dict[str, Any]]:
    """The class that `text` names and, where it names an instance, that one's settings."""
    call = Call.of(text)
    target = call.target(bm) if call else None
    if call and isinstance(target, base):
        return (
            call,
            type(target),
            {name: getattr(target, name) for name in parameters(type(target))},
        )
    if (
        call
        and inspect.isclass(target)
        and issubclass(target, base)
        and not inspect.isabstract(target)
    ):
        return call, target, {}
    known = names.subclasses(base, bm)
    remedy = names.suggest(text.partition(":")[0], known, f"Choose from {', '.join(known)}.")
    raise ModelError(f"{text} is not a {noun}. {remedy}")
