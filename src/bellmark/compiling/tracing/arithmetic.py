"""Python's arithmetic on machine numbers. Wherever the two would differ, the code declines.

A whole number carries the least and greatest values that it can have, which spares most checks.
"""

import operator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.tracing.code import Code
from bellmark.compiling.tracing.values import (
    EXACT,
    LARGEST,
    Declined,
    Number,
    is_number,
    is_whole,
    number,
)

MACHINE = {bool: "i1", int: "i64", float: "double", Real: "double"}
COMPARISONS = {
    operator.lt: ("slt", "olt"),
    operator.le: ("sle", "ole"),
    operator.gt: ("sgt", "ogt"),
    operator.ge: ("sge", "oge"),
    operator.eq: ("eq", "oeq"),
    operator.ne: ("ne", "une"),
}
_RING = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_BITWISE = {operator.and_: "and", operator.or_: "or", operator.xor: "xor"}


def convert(code: Code, value: Any, kind: type) -> Any:
    """`value` as a number of a type at least as wide. To `Real`, it must lose no digit."""
    if kind is Real and is_whole(value):
        value = within(code, value, -EXACT, EXACT)
    if not isinstance(value, Number):
        return float(value) if kind is Real else kind(value)
    register = value.register
    if MACHINE[value.type] != MACHINE[kind]:
        how = "zext" if kind is int else "uitofp" if value.type is bool else "sitofp"
        register = code.emit(f"{how} {MACHINE[value.type]} {register} to {MACHINE[kind]}")
    if kind in (float, Real):
        return Number(kind, register, numpy=value.numpy)
    return replace(value, type=kind, register=register)


def operand(code: Code, value: Any, kind: type) -> str:
    return str(number(convert(code, value, kind)).register)


def flag(register: str | None, numpy: int = False) -> Number:
    return Number(bool, register, 0, 1, numpy)


def require(code: Code, condition: Any) -> None:
    if not (known := number(condition)).high:
        raise Declined
    if not known.low:
        code.guard(known.register)


def within(code: Code, value: Any, low: int, high: int) -> Any:
    """A whole number, known from here on to lie from `low` to `high`."""
    require(code, compare(code, operator.ge, value, low))
    require(code, compare(code, operator.le, value, high))
    if not isinstance(value, Number):
        return value
    return replace(value, low=max(value.low, low), high=min(value.high, high))


def compare(code: Code, how: Any, left: Any, right: Any) -> Any:
    if not (isinstance(left, Number) or isinstance(right, Number)):
        return how(left, right)
    a, b = number(left), number(right)
    numpy, (signed, ordered) = max(a.numpy, b.numpy), COMPARISONS[how]
    if not (is_whole(a) and is_whole(b)):
        x, y = operand(code, left, Real), operand(code, right, Real)
        return flag(code.emit(f"fcmp {ordered} double {x}, {y}"), numpy)
    least, most = a.low - b.high, a.high - b.low
    if len(answers := {how(gap, 0) for gap in (least, most, min(max(0, least), most))}) == 1:
        answer = answers.pop()
        return replace(number(answer), numpy=numpy) if numpy else answer
    x, y = operand(code, a, int), operand(code, b, int)
    return flag(code.emit(f"icmp {signed} i64 {x}, {y}"), numpy)


def logic(code: Code, how: Any, left: Any, right: Any) -> Any:
    """`&` or `|` of two truth values, of which either may be known."""
    for known, other in (left, right), (right, left):
        if not isinstance(known, Number):
            return other if bool(known) == (how is operator.and_) else bool(known)
    return flag(code.emit(f"{_BITWISE[how]} i1 {left.register}, {right.register}"))


def negation(code: Code, value: Any) -> Any:
    return flag(code.emit(f"xor i1 {value.register}, 1")) if type(value) is Number else not value


def pick(code: Code, condition: Any, first: Any, second: Any, kind: Number) -> Any:
    """`first if condition else second`, for two numbers of `kind`."""
    if not isinstance(condition, Number):
        return first if condition else second
    x, y = (f"{MACHINE[kind.type]} {operand(code, each, kind.type)}" for each in (first, second))
    return replace(kind, register=code.emit(f"select i1 {condition.register}, {x}, {y}"))


def calculate(code: Code, how: Any, left: Any, right: Any) -> Any:
    """A binary operator, apart from powers and the floor division of floats."""
    if not (isinstance(left, Number) or isinstance(right, Number)):
        return how(left, right)
    if not (is_number(left) and is_number(right)) and int in (type(left), type(right)):
        unknown = left if isinstance(left, Number) else right
        if unknown.type is not float and not (how in COMPARISONS and is_whole(unknown)):
            raise Declined  # the constant is too large for a register
        left, right = (each if each is unknown else float(each) for each in (left, right))
    if how in COMPARISONS:
        return compare(code, how, left, right)
    a, b = number(left), number(right)
    numpy = max(a.numpy, b.numpy)
    if a.type is b.type is bool:
        if how in _BITWISE:
            return flag(code.emit(f"{_BITWISE[how]} i1 {a.register}, {b.register}"), numpy)
        if numpy and how in (operator.add, operator.sub):
            raise Unsupported("adds truth values that may be NumPy's, for which True + True is 1")
        if numpy and how is operator.mul:
            return calculate(code, operator.and_, a, b)
    if how in (operator.truediv, operator.floordiv, operator.mod):
        require(code, compare(code, operator.ne, right, 0))
    if is_whole(a) and is_whole(b) and how is not operator.truediv:
        result = _whole(code, how, convert(code, a, int), convert(code, b, int))
        return replace(result, numpy=numpy)
    if how not in _RING and how is not operator.truediv:
        raise Unsupported("takes the bits of a number that may be a float")
    # Python works on two ints exactly, and floats do the same only while they hold every digit.
    kind = float if float in (a.type, b.type) else Real
    x, y = operand(code, left, kind), operand(code, right, kind)
    register = code.emit(f"f{_RING.get(how, 'div')} double {x}, {y}")
    if kind is Real and how in _RING:
        size = code.call("llvm.fabs.f64", "double", f"double {register}")
        small = code.emit(f"fcmp ult double {size}, {number(float(EXACT)).register}")
        endless = code.emit(f"fcmp oeq double {size}, {number(np.inf).register}")
        code.guard(code.emit(f"or i1 {small}, {endless}"))
    return Number(kind if how in _RING else float, register, numpy=numpy)


def _whole(code: Code, how: Any, a: Number, b: Number) -> Number:
    operands = f"i64 {a.register}, {b.register}"
    if how in _RING:
        ends = [how(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
        if min(ends) >= -LARGEST and max(ends) <= LARGEST:
            return Number(int, code.emit(f"{_RING[how]} nsw {operands}"), min(ends), max(ends))
        name = f"llvm.s{_RING[how]}.with.overflow.i64"
        pair = code.call(name, "{i64, i1}", f"i64 {a.register}", f"i64 {b.register}")
        register, overflow = (code.emit(f"extractvalue {{i64, i1}} {pair}, {at}") for at in (0, 1))
        code.guard(code.emit(f"xor i1 {overflow}, 1"))
        if min(ends) < -LARGEST:
            code.guard(code.emit(f"icmp sge i64 {register}, {-LARGEST}"))
        low, high = (max(-LARGEST, min(end, LARGEST)) for end in (min(ends), max(ends)))
        return Number(int, register, low, high)
    if how in _BITWISE:
        register = code.emit(f"{_BITWISE[how]} {operands}")
        if how is operator.and_ and (limits := [x.high for x in (a, b) if x.low >= 0]):
            return Number(int, register, 0, min(limits))
        if min(a.low, b.low) >= 0:
            return Number(int, register, 0, 2 ** max(a.high, b.high).bit_length() - 1)
        code.guard(code.emit(f"icmp sge i64 {register}, {-LARGEST}"))
        return Number(int, register)
    if how in (operator.lshift, operator.rshift):
        b = within(code, b, 0, 62)
        if how is operator.rshift:
            return Number(int, code.emit(f"ashr {operands}"), min(a.low, 0), max(a.high, 0))
        power = Number(int, code.emit(f"shl i64 1, {b.register}"), 2**b.low, 2**b.high)
        return _whole(code, operator.mul, a, power)
    return _divided(code, how is operator.mod, a, b)


def _divided(code: Code, remainder: bool, a: Number, b: Number) -> Number:
    operands = f"i64 {a.register}, {b.register}"
    if a.low >= 0 and b.low > 0:
        if remainder:
            return Number(int, code.emit(f"urem {operands}"), 0, min(a.high, b.high - 1))
        return Number(int, code.emit(f"udiv {operands}"), a.low // b.high, a.high // b.low)
    # The machine rounds a quotient toward 0, and Python rounds it down.
    rest = code.emit(f"srem {operands}")
    opposed = code.emit(f"icmp slt i64 {code.emit(f'xor i64 {rest}, {b.register}')}, 0")
    over = code.emit(f"and i1 {opposed}, {code.emit(f'icmp ne i64 {rest}, 0')}")
    if remainder:
        shift = code.emit(f"select i1 {over}, i64 {b.register}, i64 0")
        bounds = min(b.low + 1, 0), max(b.high - 1, 0)
        return Number(int, code.emit(f"add i64 {rest}, {shift}"), *bounds)
    quotient, size = code.emit(f"sdiv {operands}"), max(-a.low, a.high)
    register = code.emit(f"sub i64 {quotient}, {code.emit(f'zext i1 {over} to i64')}")
    return Number(int, register, -size, size)


def on_floats(code: Code, function: str, *values: Any) -> Number:
    """A function of LLVM or of the C library."""
    operands = (f"double {operand(code, each, float)}" for each in values)
    return Number(float, code.call(function, "double", *operands))


def finite(code: Code, value: Any) -> Any:
    return compare(code, operator.lt, on_floats(code, "llvm.fabs.f64", value), np.inf)


def truncated(code: Code, value: Number, limit: int = 2**62) -> Number:
    """`int(value)`."""
    if is_whole(value):
        return replace(convert(code, value, int), numpy=False, may_be_bool=False)
    size = on_floats(code, "llvm.fabs.f64", value)
    require(code, compare(code, operator.le, size, float(limit)))
    return Number(int, code.emit(f"fptosi double {value.register} to i64"), -limit, limit)
