"""Rules and stand-ins for functions of numbers."""

import math
import operator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bellmark.compiling.python.library import ask
from bellmark.compiling.python.objects import Huge
from bellmark.compiling.python.rules import methods_of, rule, stands_in
from bellmark.compiling.tracing.arithmetic import (
    calculate,
    compare,
    convert,
    finite,
    on_floats,
    require,
    truncated,
)
from bellmark.compiling.tracing.memory import select
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import (
    EXACT,
    Node,
    Number,
    TailCall,
    is_number,
    is_whole,
    number,
)

_FACTORIALS = [math.factorial(k) for k in range(19)]  # all that are below EXACT
_BINOMIALS = np.array([[math.comb(n, k) for k in range(57)] for n in range(57)])
_SIGN_AT = {"atan2": 0, "llvm.copysign.f64": 1}
_POWERS_OF_TEN = [10.0**k for k in range(16)]


def _from_c(name: str, path: Path, *values: Any) -> Any:
    """Python calls the same function, and raises where the result is not finite."""
    if not all(map(is_number, values)):
        return NotImplemented
    if name == "log" and len(values) == 2:
        return TailCall(_logarithm, values)
    if name in _SIGN_AT and not is_whole(signed := values[_SIGN_AT[name]]):
        # An int has no -0, so the sign of a 0 turns on the types that it was worked out from.
        require(path.code, compare(path.code, operator.ne, signed, 0))
    result = on_floats(path.code, name, *values)
    require(path.code, finite(path.code, result))
    return result


_IN_C = "exp expm1 log log2 log10 log1p pow fmod sin cos tan asin acos atan atan2 tanh"
for _name in _IN_C.split():
    rule(getattr(math, _name))(partial(_from_c, _name))
for _name in "sqrt", "fabs", "copysign":
    rule(getattr(math, _name))(partial(_from_c, f"llvm.{_name}.f64"))


@rule()
def with_sign(path: Path, value: Any, sign: Any) -> Number:
    return on_floats(path.code, "llvm.copysign.f64", value, sign)


def _logarithm(value: float, base: float) -> float:
    return math.log(value) / math.log(base)


def _rounded(how: str, path: Path, value: Any, digits: Any = None, ndigits: Any = None) -> Any:
    if not isinstance(value, Number):
        return NotImplemented
    if digits is not None or ndigits is not None:
        places = ndigits if digits is None else digits
        return TailCall(_with_digits, (value, places, is_whole(value), value.numpy))
    if not is_whole(value):
        value = on_floats(path.code, f"llvm.{how}.f64", value)
    return truncated(path.code, value)


rule(int, math.trunc)(partial(_rounded, "trunc"))
rule(math.floor)(partial(_rounded, "floor"))
rule(math.ceil)(partial(_rounded, "ceil"))
rule(round)(partial(_rounded, "roundeven"))


def _with_digits(value: float, digits: int, is_int: bool, may_be_numpy: bool) -> float:
    if digits < 0:
        raise NotImplementedError
    if is_int:
        return value
    scaled = value * _POWERS_OF_TEN[digits]
    nearest = round(scaled)
    # Away from a tie, the rounding of the product cannot have changed the answer.
    if abs(abs(scaled - nearest) - 0.5) > 1e-6 and abs(scaled) < 1e9:
        return like(with_sign(nearest / _POWERS_OF_TEN[digits], value), value)
    if may_be_numpy:  # NumPy breaks ties in another way
        raise NotImplementedError
    return like(ask(round, float(value), digits), value)


@rule()
def like(path: Path, result: Any, *sources: Any) -> Any:
    """A float that was worked out from `sources`, with the type that Python would give it."""
    kinds = list(map(number, sources))
    kind = float if any(each.type is float for each in kinds) else Real
    return replace(number(result), type=kind, numpy=max(each.numpy for each in kinds))


@rule(float)
def _float(path: Path, value: Any) -> Any:
    if not isinstance(value, Number):
        return NotImplemented
    return _plain(path, convert(path.code, value, float))


@rule(math.isfinite)
def _is_finite(path: Path, value: Any) -> Any:
    return NotImplemented if not is_number(value) else is_whole(value) or finite(path.code, value)


@stands_in(math.isnan)
def _is_nan(value: float) -> bool:
    return bool(value != value)


def size(path: Path, value: Number) -> Any:
    """`abs(value)`."""
    code = path.code
    if not is_whole(value):
        return like(path, on_floats(code, "llvm.fabs.f64", value), value)
    opposite = calculate(code, operator.mul, value, -1)
    found = select(code, compare(code, operator.lt, value, 0), opposite, convert(code, value, int))
    return replace(found, low=max(found.low, 0))


def _extreme(how: Any, path: Path, *values: Any, **options: Any) -> Any:
    if options or len(values) < 2 or not all(map(is_number, values)):
        return NotImplemented
    best, pick = values[0], min if how is operator.lt else max
    for value in values[1:]:
        a, b = number(best), number(value)
        best = select(path.code, compare(path.code, how, value, best), value, best)
        if isinstance(best, Number) and is_whole(a) and is_whole(b):
            best = replace(best, low=pick(a.low, b.low), high=pick(a.high, b.high))
    return best


rule(min)(partial(_extreme, operator.lt))
rule(max)(partial(_extreme, operator.gt))


def power(path: Path, base: Any, exponent: Any) -> Any:
    if not (is_whole(base) and is_whole(exponent)):
        return TailCall(_real_power, (base, exponent))
    if isinstance(exponent, Number) or not 0 < exponent <= 4:
        return TailCall(
            _whole_power, (base, exponent, number(base).numpy or number(exponent).numpy)
        )
    result = base = convert(path.code, base, int)
    for _ in range(exponent - 1):
        result = calculate(path.code, operator.mul, result, base)
    return result


def _real_power(base: float, exponent: float) -> float:
    result = like(math.pow(base, exponent), base, exponent)
    return result * 1  # which declines if this may be an int that has lost digits


def _whole_power(base: int, exponent: int, may_be_numpy: bool) -> Any:
    if exponent < 0 and not may_be_numpy:
        return math.pow(base, exponent)
    estimate = math.pow(base, exponent)
    if may_be_numpy and (exponent < 0 or abs(estimate) >= EXACT):
        raise NotImplementedError
    if abs(estimate) >= EXACT:
        return huge(pow, base, exponent)
    result = 1 + 0 * (base + exponent)
    for _ in range(exponent):
        result *= base
    return result


@rule(split=0)
def huge(path: Path, function: Any, *arguments: Any) -> Node:
    """This serves only in a quotient or beside a float, and Python is asked for the result."""
    return Node(Huge(function), arguments)


@stands_in(math.factorial)
def _factorial(count: int) -> int:
    if count < 0:
        raise NotImplementedError
    return _FACTORIALS[count] if count < len(_FACTORIALS) else huge(math.factorial, count)


@stands_in(math.comb)
def _combinations(total: int, chosen: int) -> int:
    if total < 0 or chosen < 0:
        raise NotImplementedError
    if chosen > total:
        return 0
    return int(_BINOMIALS[total, chosen]) if total < 57 else huge(math.comb, total, chosen)


def divided(value: float, by: float, wants_remainder: bool) -> float:
    """`//` or `%` where a float is involved. The remainder takes the sign of `by`."""
    remainder = math.fmod(value, by)
    quotient = (value - remainder) / by
    if remainder != 0 and (remainder < 0) != (by < 0):
        remainder, quotient = remainder + by, quotient - 1
    if wants_remainder:
        return like(with_sign(remainder, by), value, by)
    below = float(math.floor(quotient))
    return like(with_sign(below + (quotient - below > 0.5), value / by), value, by)


@stands_in(divmod)
def _divmod(value: Any, by: Any) -> tuple[Any, Any]:
    return value // by, value % by


@rule()
def _plain(path: Path, value: Number) -> Number:
    return replace(value, numpy=False)


@methods_of(int, float, Real)
class _NumberMethods:
    def item(self: Any) -> Any:
        return _plain(self)

    def is_integer(self: Any) -> bool:
        return bool(self == math.floor(self))
