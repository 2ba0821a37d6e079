"""Settings as text: numbers, lists, and calls such as `linear:1,0.05,over=1e4`.

A class's or function's own signature says which settings it has, so none is listed here.
"""

import ast
import contextlib
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli import names
from bellmark.cli.messages import flag

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_NAME = re.compile(r"[A-Za-z][\w-]*(?=$|[:(])")
_COLON = re.compile(r"\s*([\w-]+\s*=)?\s*[\w-]+:")
_DEEPEST = 20
_SEQUENCES = {"tuple", "list", "Sequence"}
_PLAIN: dict[str, tuple[list[type], str]] = {
    "bool": ([bool], "true or false"),
    "int": ([int], "a whole number"),
    "float": ([int, float], "a number"),
}
Parameters = dict[str, inspect.Parameter]


@dataclass(frozen=True)
class Call:
    """`name`, `name:arguments` or `name(arguments)`, with the arguments still as text."""

    name: str
    path: str | None = None
    positional: tuple[str, ...] = ()
    named: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str) -> "Call | None":
        found = names.IN_FILE.match(text) if not re.match(r"[\w-]{2,}:[^\\/]", text) else None
        found = found or _NAME.match(text)
        if found is None:
            return None
        rest = text[found.end() :]
        if text.count("(") != text.count(")") or text.count(":") + text.count("(") > _DEEPEST:
            raise ModelError(f"Cannot read {text[:80]!r}. Check its brackets.")
        inner = rest[1:-1] if rest[:1] + rest[-1:] == "()" else rest[1:]
        parts = [re.fullmatch(r"(?s)(?:([\w-]+)\s*=)?\s*(.*)", part) for part in split(inner)]
        positional = tuple(part[2] for part in parts if part and not part[1])
        named = {part[1].replace("-", "_"): part[2] for part in parts if part and part[1]}
        if "path" in found.groupdict():
            return cls(found["name"], found["path"], positional, named)
        return cls(found[0], None, positional, named)

    def target(self, *modules: Any) -> Any:
        """What is named, or None."""
        return (
            names.from_file(self.path, self.name) if self.path else names.find(self.name, *modules)
        )

    def arguments(self, target: Callable[..., Any]) -> dict[str, Any]:
        known = parameters(target)
        if len(self.positional) > len(known):
            raise ModelError(f"{self.name} was given too many settings. {_offer(known)}")
        texts = dict(zip(known, self.positional, strict=False)) | self.named
        for name in texts.keys() - known.keys():
            remedy = names.suggest(name, known, _offer(known))
            raise ModelError(f"{self.name} has no setting {name!r}. {remedy}")
        return {name: value_of(text, known[name]) for name, text in texts.items()}


def users_object(text: str, role: str) -> Any:
    """What `file.py:name` names."""
    call = Call.of(text)
    if call is None or call.path is None:
        raise ModelError(f"{role} must be a name in a Python file, as in game.py:name, not {text}.")
    return call.target()


def users_value(text: str, name: str) -> Any:
    """`text` as a value for a setting of any type."""
    return value_of(
        text, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation="Code")
    )


def split(text: str, calls: bool = True) -> list[str]:
    """The parts of `text` between the commas that no bracket or quote encloses.

    With `calls`, a part with a colon, such as `linear:1,0.1,100`, takes all that follows.
    """
    parts, depth = [""], 0
    for piece in re.findall(r"(?s)'[^']*'|\"[^\"]*\"|.", text):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "," and depth == 0 and not (calls and _COLON.match(parts[-1])):
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def parameters(target: Callable[..., Any]) -> Parameters:
    found = inspect.signature(target).parameters
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def _offer(known: Iterable[str]) -> str:
    return f"It takes {', '.join(known) or 'none'}."


def make(target: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    for name, parameter in parameters(target).items():
        if name not in arguments and parameter.default is parameter.empty:
            called = names.spelled(getattr(target, "__name__", "It"))
            raise ModelError(f"{called} needs a value for {name}. {_offer(parameters(target))}")
    return target(**arguments)


def literal(text: str) -> Any:
    """The number, tuple or other Python literal that `text` spells, or else `text` itself."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text.strip().replace("−", "-"))
    return text


def label_named(text: str, known: Any) -> Any:
    """The label that `text` spells: `007` as it stands, `7` a number, `worn,3` a tuple, and
    `age=3,due=5` a named one.
    """
    from bellmark.states.labels import hashable
    from bellmark.states.layout import state_type

    value = literal(text)
    parts = split(text[1:-1] if text[:1] + text[-1:] == "()" else text)
    readings = [text, value, tuple(map(literal, parts)), tuple(parts)]
    if isinstance(value, dict):
        return value
    if text not in known and (named := parts_named(text)):
        make = state_type(tuple(named))._make
        either = product(*((each, str(each)) for each in named.values()))
        return next(
            filter(known.__contains__, map(make, islice(either, 256))), make(named.values())
        )
    otherwise = readings[2] if len(parts) > 1 and value is text else hashable(value)
    return next((reading for reading in readings if reading in known), otherwise)


def parts_named(text: str) -> dict[str, Any]:
    """The values in `stock=3,due=5`. Empty unless all of `text` is of that form."""
    inner = text[1:-1] if text[:1] + text[-1:] == "()" else text
    parts = [part.partition("=") for part in split(inner, calls=False)]
    if not all(name.strip() and equals for name, equals, _ in parts):
        return {}
    named = {name.strip(): literal(value.strip()) for name, _, value in parts}
    if len(named) < len(parts):
        raise ModelError(f"{text} gives a part two values. Give each one.")
    return named


def value_of(text: str, parameter: inspect.Parameter) -> Any:
    """`text` as a value for `parameter`, whose annotation settles what the text leaves open."""
    wants, value = _wanted(parameter), literal(text)
    if value is text and text.lower() in _WORDS and not ("str" in wants and "bool" not in wants):
        value = _WORDS[text.lower()]
    elif wants <= {"str", "PathLike", "Literal"} and wants:
        return value if isinstance(value, str) else text
    elif value is text and not (wants and wants <= _PLAIN.keys()):
        value = _object(text, parameter, wants)
    if wants == {"int"} and isinstance(value, float) and value.is_integer():
        value = int(value)
    if wants & _SEQUENCES and "float" not in wants and type(value) is int:
        value = (value,)
    for name in wants & _PLAIN.keys() if len(wants) == 1 else ():
        if type(value) not in _PLAIN[name][0] and not (value is None and _optional(parameter)):
            raise ModelError(f"{flag(parameter.name)} takes {_PLAIN[name][1]}, not {text!r}.")
    return value


def values_of(texts: Iterable[str], parameter: inspect.Parameter) -> list[Any]:
    """The values to try for one setting: it may be repeated, or list them with commas."""
    if not _wanted(parameter) & _SEQUENCES:
        texts = [part for text in texts for part in split(text) or [text]]
    return [value_of(text, parameter) for text in texts]


def _wanted(parameter: inspect.Parameter) -> set[str]:
    """The names of the types in the parameter's annotation, or else of its default."""
    hint = parameter.annotation
    if hint is parameter.empty:
        return {type(parameter.default).__name__} & {"bool", "str"}
    text = hint if isinstance(hint, str) else inspect.formatannotation(hint)
    text = re.sub(r"Literal\[[^\]]*\]", "Literal", text)
    return set(re.findall(r"(\w+)(?![\w.])", text)) - {"None", "NoneType", "Optional", "Union"}


def _optional(parameter: inspect.Parameter) -> bool:
    return parameter.default is None or "None" in str(parameter.annotation)


def _object(text: str, parameter: inspect.Parameter, wants: set[str]) -> Any:
    """A schedule, a strategy, features, or something from the user's file."""
    places = [bm.features, bm] if parameter.name == "features" else [bm]
    call = Call.of(text)
    target = call and call.target(*places)
    if call and call.path and not (inspect.isclass(target) or call.positional or call.named):
        return target
    if call and (inspect.isclass(target) or (call.path and callable(target))):
        return make(target, call.arguments(target))
    if not wants or wants & {"str", "Literal", "Any", "PathLike"}:
        return text
    known = [names.spelled(name) for place in places for name in place.__all__ if name[0].isupper()]
    remedy = names.suggest(call.name if call else text, known, "See `bellmark list`.")
    raise ModelError(f"Cannot read {text!r} as a value for {flag(parameter.name)}. {remedy}")


class Flags:
    """The flags that a verb does not know. Each is claimed by whatever has that setting."""

    def __init__(self, given: dict[str, list[str]]) -> None:
        self.given = {name.replace("-", "_"): texts for name, texts in given.items()}
        self.claimed: set[str] = set()
        self.offered: dict[str, list[str]] = {}

    def texts_for(self, target: Callable[..., Any], skip: int = 0) -> dict[str, list[str]]:
        """Claim the flags of `target`, whose first `skip` parameters are not settings."""
        known = list(parameters(target))[skip:]
        self.offered[names.spelled(getattr(target, "__name__", "it"))] = list(map(flag, known))
        for name in known:
            if name not in self.given and self.given.get(f"no_{name}") == ["true"]:
                self.given[name] = ["false"]
                self.claimed.add(f"no_{name}")
        self.claimed |= self.given.keys() & known
        return {name: texts for name, texts in self.given.items() if name in known}

    def build(self, call: Call, target: Callable[..., Any], skip: int = 0) -> dict[str, Any]:
        """The arguments of `target`, from its flags and from `call`, which has the last word."""
        known, arguments = parameters(target), {}
        for name, (text, *others) in self.texts_for(target, skip).items():
            if others:
                raise ModelError(f"{flag(name)} is given more than once. Give one value.")
            arguments[name] = value_of(text, known[name])
        return arguments | call.arguments(target)

    def refuse_shared(self, call: Call, problem: Callable[..., Any]) -> None:
        """A flag that a learner or method has claimed must not change the problem as well."""
        open_settings = parameters(problem).keys() - call.arguments(problem).keys()
        for name in sorted(self.claimed & open_settings):
            raise ModelError(
                f"{flag(name)} is a setting of both {call.name} and the learner or method. Give "
                f"the problem's after its name, as in {call.name}:{name}=VALUE. The flag then "
                "sets only the other."
            )

    def rest(self) -> dict[str, Any]:
        """Claim all that are left, for something that takes any keyword."""
        left = [name for name in self.given if name not in self.claimed]
        self.claimed.update(left)
        texts = {name: self.given[name][-1] for name in left}
        return {name: _WORDS.get(text.lower(), literal(text)) for name, text in texts.items()}

    def finish(self) -> None:
        """Refuse any flag that nothing has claimed."""
        for name in self.given:
            if name not in self.claimed:
                raise Unclaimed(flag(name), self.offered)


class Unclaimed(Exception):
    """A flag that is neither the verb's nor a setting of anything that it names."""

    def __init__(self, given: str, offered: dict[str, list[str]]) -> None:
        self.given, self.offered = given, offered
