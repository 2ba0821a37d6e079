"""Rules for Python's operators, which pass on to numbers, sequences or a class's own method."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python import arrays, containers, mappings, mathematics
from bellmark.compiling.python.objects import CHANGES_OUTSIDE, Huge, settle, special_method, type_of
from bellmark.compiling.python.rules import rule
from bellmark.compiling.python.searching import equal
from bellmark.compiling.python.sequences import (
    UNROLLED,
    indexed,
    length,
    members,
    new_list,
    set_item,
)
from bellmark.compiling.tracing.arithmetic import COMPARISONS, calculate, compare, negation
from bellmark.compiling.tracing.kinds import options
from bellmark.compiling.tracing.path import Path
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
    is_whole,
)

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_NAMES = {getattr(operator, f"__{name}__"): name for name in _ARITHMETIC.split()}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def _binary(how: Any, path: Path, left: Any, right: Any) -> Any:
    types, name = (type_of(path, left), type_of(path, right)), _NAMES.get(how, how.__name__)
    if np.ndarray not in types:
        if method := special_method(left, f"__{name}__"):
            return TailCall(method, (left, right))
        if method := special_method(right, f"__{_MIRRORED.get(name, 'r' + name)}__"):
            return TailCall(method, (right, left))
    if all(is_number(each) or isinstance(each, int) for each in (left, right)):
        if how is operator.pow:
            return mathematics.power(path, left, right)
        if how in (operator.floordiv, operator.mod) and not (is_whole(left) and is_whole(right)):
            return TailCall(mathematics.divided, (left, right, how is operator.mod))
        return calculate(path.code, how, left, right)
    if any(isinstance(each, Node) and isinstance(each.head, Huge) for each in (left, right)):
        if how is operator.truediv or float in types or np.float64 in types:
            return NotImplemented
        raise Declined
    if np.ndarray in types:
        return (
            NotImplemented
            if how is operator.matmul
            else TailCall(arrays.operate, (how, left, right))
        )
    if any(issubclass(each, tuple | list) for each in types):
        return _on_sequences(path, how, left, right)
    if type(None) in types or (str in types and how not in (operator.mod, operator.mul)):
        raise Declined
    return NotImplemented


def _on_sequences(path: Path, how: Any, left: Any, right: Any) -> Any:
    if how is operator.mul and is_whole(left):
        left, right = right, left
    cls = list if type_of(path, left) is list else tuple
    ours, theirs = members(path, left), members(path, right)
    if how is operator.mul and is_whole(right):
        if ours is None or isinstance(right, Number) or len(ours) * right > 8 * UNROLLED:
            return TailCall(containers.repeated, (cls, left, right))
        return new_list(path, *ours * right) if cls is list else ours * right
    if not all(issubclass(type_of(path, each), cls) for each in (left, right)):
        raise Declined
    if how in COMPARISONS:
        return TailCall(containers.in_order, (how, left, right))
    if how is not operator.add:
        raise Declined
    if ours is None or theirs is None:
        return TailCall(containers.joined, (cls, left, right))
    return new_list(path, *ours, *theirs) if cls is list else ours + theirs


def _in_place(how: Any, path: Path, left: Any, right: Any) -> Any:
    if not hasattr(cls := type_of(path, left), f"__i{_NAMES[how]}__"):
        return TailCall(how, (left, right))
    if not isinstance(left, Ref | Node):
        raise Unsupported(CHANGES_OUTSIDE)
    if cls is np.ndarray:
        return TailCall(arrays.update, (how, left, right))
    return TailCall(containers.extended, (left, right)) if how is operator.add else NotImplemented


def _equality(how: Any, path: Path, left: Any, right: Any) -> Any:
    for each in left, right:
        if isinstance(each, Variant) and not is_constant(each.options):
            raise Split(each)
    types = [type_of(path, each) for each in (left, right)]
    if (is_number(left) and is_number(right)) or np.ndarray in types:
        return _binary(how, path, left, right)
    if any(isinstance(path.content(each), Buffer) for each in (left, right)):
        settle((left, right))
        cls = list if list in types else tuple
        if all(issubclass(each, cls) for each in types):
            return TailCall(containers.in_order, (how, left, right))
        return how is operator.ne
    found = equal(path, left, right)
    return found if how is operator.eq else negation(path.code, found)


for _how, _name in _NAMES.items():
    rule(_how, *[pow] * (_name == "pow"))(partial(_binary, _how))
    rule(getattr(operator, f"i{_name}"))(partial(_in_place, _how))
for _how in operator.lt, operator.le, operator.gt, operator.ge:
    rule(_how)(partial(_binary, _how))
for _how in operator.eq, operator.ne:
    rule(_how, split=0)(partial(_equality, _how))


@rule(bool)
def _truth(path: Path, value: Any) -> Any:
    if isinstance(value, Number):
        if value.low == value.high:
            return bool(value.low)
        truth = value if value.type is bool else compare(path.code, operator.ne, value, 0)
        return replace(truth, numpy=False) if isinstance(truth, Number) else bool(truth)
    if method := special_method(value, "__bool__"):
        return TailCall(method, (value,))
    if (cls := type_of(path, value)) is np.ndarray:
        raise Declined
    if not hasattr(cls, "__len__"):
        return True
    size = length(path, value)
    return (
        TailCall(_has_items, (value,))
        if isinstance(size, TailCall)
        else _truth(path, size)
        if isinstance(size, Number)
        else size > 0
    )


def _has_items(container: Any) -> bool:
    return len(container) > 0


@rule(operator.not_)
def _not(path: Path, value: Any) -> Any:
    truth = _truth(path, value)
    return (
        TailCall(_is_false, (value,)) if isinstance(truth, TailCall) else negation(path.code, truth)
    )


def _is_false(value: Any) -> bool:
    return not bool(value)


def _unary(how: Any, path: Path, value: Any) -> Any:
    if type_of(path, value) is np.ndarray:
        return TailCall(arrays.operate, (how, value))
    if not isinstance(value, Number):
        method = special_method(value, f"__{how.__name__}__")
        return TailCall(method, (value,)) if method else NotImplemented
    if value.type is bool and value.numpy:
        raise Unsupported("negates a truth value that may be NumPy's")
    if how is abs:
        return mathematics.size(path, value)
    if how is operator.invert:
        return calculate(path.code, operator.xor, value, -1)
    return calculate(path.code, operator.mul, value, -1)


for _how in operator.neg, operator.invert, abs:
    rule(_how)(partial(_unary, _how))


@rule(slice)
def _slice(path: Path, *bounds: Any) -> Node:
    return Node(slice, (None, *bounds, None) if len(bounds) == 1 else (*bounds, None)[:3])


@rule(operator.getitem)
def _get(path: Path, container: Any, key: Any) -> Any:
    method = special_method(container, "__getitem__")
    if isinstance(container, Mapping) and not (method and isinstance(container, dict)):
        return TailCall(mappings.looked_up, (container, key))
    if isinstance(container, tuple) and hasattr(container, "_names"):  # a state of from_dynamics
        container, method, names = tuple(container), None, container._names
        key = names.index(key) if isinstance(key, str) else key
    if method:
        return TailCall(method, (container, key))
    if type_of(path, key) is slice and members(path, container) is not None:
        return _sliced(path, container, key)
    if type_of(path, container) is np.ndarray and not is_number(key):
        return arrays.selected(path, container, key)
    if type_of(path, key) is slice:
        return TailCall(containers.sliced, (container, key))
    return indexed(path, container, key)


def _sliced(path: Path, container: Any, key: Any) -> Any:
    items = members(path, container) or ()
    for bound in key.parts if isinstance(key, Node) else ():
        if is_constant(items) and len(items) > UNROLLED:
            return TailCall(containers.sliced, (container, key))
        if isinstance(bound, Number):
            least = max(bound.low, 0 if bound.high >= 0 else -len(items))
            raise Split(bound, range(least, min(bound.high, len(items)) + 1))
    taken = items[slice(*key.parts) if isinstance(key, Node) else key]
    return new_list(path, *taken) if isinstance(container, Ref) else taken


@rule("assign", split=0)
def _assign(path: Path, value: Any, container: Any, key: Any) -> Any:
    return TailCall(_set, (container, key, value))


@rule(operator.setitem, split=2)
def _set(path: Path, container: Any, key: Any, value: Any) -> Any:
    if isinstance(container, Node) and (method := special_method(container, "__setitem__")):
        return TailCall(method, (container, key, value))
    if type_of(path, key) is slice and isinstance(container, Ref):
        return TailCall(containers.spliced, (container, key, value))
    return set_item(path, container, key, value)


@rule("is_in", split=0)
def _is_in(path: Path, key: Any, container: Any) -> Any:
    if isinstance(container, Variant):
        raise Split(container)
    if isinstance(container, str) or (is_constant(key) and is_constant(container)):
        settle(key)
        return TailCall(operator.contains, (container, key))
    if method := special_method(container, "__contains__"):
        return TailCall(method, (container, key))
    if type_of(path, container) is range and all(map(is_whole, options(key))):
        return TailCall(containers.in_range, (container, key))
    if isinstance(container, Value | np.ndarray) and type_of(path, container) not in (list, tuple):
        return TailCall(containers.contains, (container, key))
    return TailCall(containers.is_listed, (container, key))
