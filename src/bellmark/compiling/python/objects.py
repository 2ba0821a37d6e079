"""Types, attributes and variables, and how Python's own objects are carried in and out."""

import dataclasses
import functools
import importlib
import inspect
import operator
from collections.abc import Callable
from numbers import Real
from types import CellType, FunctionType, GeneratorType, MethodType
from typing import Any, NamedTuple

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.rules import METHODS, rule
from bellmark.compiling.tracing.bytecode import NULL
from bellmark.compiling.tracing.path import Path, Place, Progress
from bellmark.compiling.tracing.values import (
    Buffer,
    Declined,
    Node,
    Number,
    Ref,
    Split,
    TailCall,
    Value,
    Variant,
    is_constant,
    is_number,
    parts,
    unknowns,
    with_parts,
)

CHANGES_OUTSIDE = "changes data outside the function"
_NUMPY = {bool: np.bool_, int: np.int64, float: np.float64, Real: np.float64}


class Huge(NamedTuple):
    """The head of a whole number too large for a register: `function` of the node's parts."""

    function: Callable[..., int]


def type_of(path: Path, value: Any) -> Any:
    """Its class, as Python would have it. A number's may be `Real`."""
    value = path.content(value)
    if isinstance(value, Number | Buffer):
        return value.type
    if not isinstance(value, Node):
        return type(value)
    if isinstance(value.head, type):
        return getattr(value.head, "_stands_for", value.head)
    others = {Huge: int, Place: GeneratorType, Progress: GeneratorType}
    return others.get(type(value.head), FunctionType)


def special_method(value: Any, name: str) -> FunctionType | None:
    """A method such as `__add__`, if the class has it in Python."""
    cls = value.head if isinstance(value, Node) else type(value)
    is_users = isinstance(cls, type) and not issubclass(cls, Value)
    method = getattr(cls, name, None) if is_users else None
    return method if isinstance(method, FunctionType) else None


def settle(value: Any) -> None:
    """Trace again with the first `Variant` in `value` decided, if it has one."""
    for each in unknowns(value):
        if isinstance(each, Variant):
            raise Split(each)


def frozen(path: Path, value: Any) -> Any:
    """`value` with each list in it replaced by what the list holds now."""
    if isinstance(value, Ref) and type_of(path, value) is list:
        value = path.content(value)
    inner = parts(value)
    return value if inner is None else with_parts(value, [frozen(path, each) for each in inner])


def thawed(path: Path, value: Any) -> Any:
    if (inner := parts(value)) is None:
        return value
    value = with_parts(value, [thawed(path, each) for each in inner])
    return path.new(value) if isinstance(value, Node) and value.head is list else value


def lifted(value: Any) -> Any:
    """A Python object as the frozen value that traced code would have made."""
    if isinstance(value, tuple):
        return with_parts(value, map(lifted, value))
    if type(value) is list:
        return Node(list, tuple(map(lifted, value)))
    if type(value) is dict:
        return Node(METHODS[dict], (lifted(list(value)), lifted(list(value.values())), None))
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.type in _NUMPY.values():
        kind = type(value.dtype.type(0).item())
        return Node(METHODS[np.ndarray], (range(len(value)), Node(list, tuple(value)), kind))
    if is_record(type(value)):
        return Node(
            type(value), tuple(lifted(getattr(value, name)) for name in fields(type(value)))
        )
    return value


def maker(value: Any) -> Callable[[list[Any]], Any]:
    """What makes the Python object that `value` stands for, from the objects that are its parts."""
    if isinstance(value, tuple):
        return functools.partial(tuple.__new__, type(value))
    if value.head is list:
        return list
    if isinstance(value.head, Huge):
        return lambda made: value.head.function(*made)
    make = getattr(value.head, "_as_python", value.head)
    if not isinstance(value.head, type) or value.head in (MethodType, CellType):
        raise Unsupported("passes a function where only data can go")
    return lambda made: make(*made)


def lowered(value: Any) -> Any:
    """The Python object for a frozen value that has no unknown in it."""
    inner = parts(value)
    return value if inner is None else maker(value)([lowered(each) for each in inner])


def fields(cls: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return ("start", "stop", "step") if cls in (range, slice) else getattr(cls, "_fields", ())


def is_record(cls: Any) -> bool:
    """Whether `cls` is a named tuple or a dataclass that only stores what it is given."""
    if not isinstance(cls, type) or hasattr(cls, "__post_init__"):
        return False
    made_by: Any = cls.__new__ if issubclass(cls, tuple) else getattr(cls, "__init__")  # noqa: B009
    generated = isinstance(made_by, FunctionType) and made_by.__code__.co_filename[0] == "<"
    written = generated and made_by.__code__.co_filename != "<string>"
    return generated and not written and tuple(inspect.signature(cls).parameters) == fields(cls)


def construct(cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if keywords or len(arguments) != len(fields(cls)):
        bound = inspect.signature(cls).bind(*arguments, **keywords)
        bound.apply_defaults()
        arguments = bound.args
    if any(type(each) is type(dataclasses._HAS_DEFAULT_FACTORY) for each in arguments):  # type: ignore[attr-defined]
        raise Unsupported("leaves a field to its default_factory")
    return tuple.__new__(cls, arguments) if issubclass(cls, tuple) else Node(cls, arguments)


@rule(dataclasses.replace, split=1)
def replaced(path: Path, record: Any, /, **changes: Any) -> Any:
    cls = type_of(path, record)
    if not is_record(cls) or not changes.keys() <= set(fields(cls)):
        raise Unsupported("replaces fields of something that is not a plain record")
    old = parts(record) or [getattr(record, name) for name in fields(cls)]
    return construct(cls, tuple(map(changes.get, fields(cls), old)), {})


@rule(getattr)
def attribute(path: Path, value: Any, name: str, *default: Any) -> Any:
    if default:
        if not is_constant(value):
            raise Unsupported("gives getattr a default")
        return TailCall(getattr, (value, name)) if hasattr(value, name) else default[0]
    kind = type_of(path, value)
    cls: Any = value.head if isinstance(value, Node) and isinstance(value.head, type) else kind
    if (inner := parts(value)) is not None and name in fields(cls):
        return inner[fields(cls).index(name)]
    if isinstance(value, tuple) and name in ("_replace", "_make") and fields(cls):
        return Node(MethodType, (replaced, value)) if name == "_replace" else cls._make
    if is_constant(value):
        found = inspect.getattr_static(value, name, None)
        is_users = isinstance(found, property) and not cls.__module__.startswith(
            ("scipy", "pandas")
        )
        if is_users and not isinstance(value, type):
            return TailCall(found.fget, (value,))
        if not hasattr(value, name) and kind in (str, tuple, int, float, type(None)):
            raise Declined
        return getattr(value, name)
    found = inspect.getattr_static(cls, name, NULL)
    if not isinstance(found, FunctionType | property | staticmethod | classmethod):
        found = getattr(methods_for(kind), name, NULL if callable(found) else found)
    if isinstance(found, property):
        return TailCall(found.fget, (value,))
    if isinstance(found, FunctionType):
        return Node(MethodType, (found, value))
    if found is NULL or inspect.isdatadescriptor(found):
        raise Unsupported(f"uses .{name} of a {kind.__name__}")
    return getattr(cls, name)


def methods_for(kind: type) -> type | None:
    return next((METHODS[cls] for cls in kind.__mro__ if cls in METHODS), None)


@rule(isinstance)
def _is_instance(path: Path, value: Any, classes: Any) -> bool:
    possible = [kind := type_of(path, value)]
    if isinstance(value, Number):
        possible = ([int, float] if kind is Real else [kind]) + [bool] * value.may_be_bool
        possible += [_NUMPY[each] for each in possible] * bool(value.numpy)
    if len(answers := {issubclass(each, classes) for each in possible}) > 1:
        raise Unsupported("asks for the type of a number that has several")
    return answers.pop()


@rule(callable)
def _is_callable(path: Path, value: Any) -> bool:
    return issubclass(type_of(path, value), Callable)  # type: ignore[arg-type]


@rule(type)
def _type(path: Path, value: Any) -> type:
    if isinstance(value, Number) and (value.numpy or value.may_be_bool or value.type is Real):
        raise Unsupported("asks for the type of a number that has several")
    return type_of(path, value)


@rule(operator.is_)
def _is(path: Path, first: Any, second: Any) -> Any:
    for value, other in (first, second), (second, first):
        if isinstance(value, Number) and is_number(other):
            if value.type is bool and type(other) is bool and not value.numpy:
                return TailCall(operator.eq, (value, other))
            raise Unsupported("compares numbers with `is`")
        if isinstance(value, Buffer) and isinstance(other, list | np.ndarray):
            raise Unsupported("compares values with `is`")
    if isinstance(first, Ref) or not all(isinstance(e, Value | tuple) for e in (first, second)):
        return first is second or (isinstance(first, Ref) and first == second)
    raise Unsupported("compares values with `is`")


@rule("read_global")
def _read_global(path: Path, names: dict[str, Any], name: str) -> Any:
    for scope in names, __builtins__:
        if name in scope:  # type: ignore[operator]
            return scope[name]  # type: ignore[index]
    raise Declined


@rule("imported")
def _imported(path: Path, level: int, members: Any, name: str) -> Any:
    module = importlib.import_module(name)
    return module if members else importlib.import_module(name.partition(".")[0])


@rule("new_cell", split=0)
def _new_cell(path: Path, value: Any) -> Ref:
    return path.new(Node(CellType, (value,)))


@rule("read_cell")
def _read_cell(path: Path, cell: Any) -> Any:
    value = path.content(cell).parts[0] if isinstance(cell, Ref) else cell.cell_contents
    if value is NULL:
        raise Declined
    return value


@rule("write_cell", split=0)
def _write_cell(path: Path, value: Any, cell: Any) -> None:
    if not isinstance(cell, Ref):
        raise Unsupported(CHANGES_OUTSIDE)
    path.heap[cell.key] = Node(CellType, (value,))
