"""A stand-in for NumPy's `Generator`. It calls NumPy's own C functions, so it draws the same."""

import contextlib
import ctypes
import functools
import math
import sys
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python.arrays import array, mapped, scalar
from bellmark.compiling.python.mathematics import with_sign
from bellmark.compiling.python.rules import methods_of, rule
from bellmark.compiling.python.sequences import whole
from bellmark.compiling.tracing.arithmetic import MACHINE, operand
from bellmark.compiling.tracing.code import Code
from bellmark.compiling.tracing.path import Path
from bellmark.compiling.tracing.values import Number, is_constant, is_number, number

_MIX = 0x1E3779B97F4A7C15


@functools.cache
def _address(name: str) -> int:
    """NumPy exports these for the use of other compiled code."""
    library = ctypes.CDLL(np.random._generator.__file__)
    return ctypes.cast(getattr(library, f"random_{name}"), ctypes.c_void_p).value or 0


@functools.cache
def is_laid_out_as_expected() -> bool:
    """A PCG64's state is a pointer to two words that change, and then a word of spare bits.

    That is private to NumPy, so a generator is moved on, put back, and drawn from through C.
    """
    rng, word = np.random.default_rng(0), ctypes.c_uint64.from_address
    bits, before = rng.bit_generator.ctypes, rng.bit_generator.state
    if (
        before["bit_generator"] != "PCG64"
        or word(bits.bit_generator.value).value != bits.state_address
    ):
        return False
    if (
        not 0
        < word(bits.state_address).value - id(rng.bit_generator)
        < sys.getsizeof(rng.bit_generator)
    ):
        return False
    places = (word(bits.state_address).value, 16), (bits.state_address + 8, 8)
    kept = [ctypes.string_at(*place) for place in places]
    first = rng.random(), rng.integers(9)
    for (address, size), content in zip(places, kept, strict=True):
        ctypes.memmove(address, content, size)
    with contextlib.suppress(OSError, AttributeError):
        uniform = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(_address("standard_uniform"))
        return rng.bit_generator.state == before and uniform(bits.bit_generator) == first[0]
    return False


def _keep_state(path: Path) -> None:
    """Have the code put the generator back as it was, if it declines after drawing."""
    code = path.code
    if code.undoing:
        return
    if not is_laid_out_as_expected():
        raise Unsupported(f"draws from rng, which cannot be compiled with NumPy {np.__version__}")
    code.opening += [
        "%bitgen = inttoptr i64 %rng to ptr",
        "%pcg = load ptr, ptr %bitgen",
        "%place0 = load ptr, ptr %pcg",
        "%place1 = getelementptr i64, ptr %place0, i64 1",
        "%place2 = getelementptr i64, ptr %pcg, i64 1",
        "%place3 = getelementptr i32, ptr %pcg, i64 3",
    ]
    for at, kind in enumerate(("i64", "i64", "i32", "i32")):
        code.opening.append(f"%kept{at} = load volatile {kind}, ptr %place{at}")
        code.undoing.append(f"store {kind} %kept{at}, ptr %place{at}")


@rule()
def _draw(path: Path, name: str, result: type, types: tuple[type, ...], *values: Any) -> Number:
    code = path.code
    _keep_state(path)
    checked = [
        whole(each) if kind is int else each for kind, each in zip(types, values, strict=True)
    ]
    pairs = zip(types, checked, strict=True)
    arguments = [f"{MACHINE[kind]} {operand(code, each, kind)}" for kind, each in pairs]
    if name == "binomial":
        arguments.append(f"i64 {_working(code, *checked)}")
    register = code.call(_address(name), MACHINE[result], "i64 %rng", *arguments)
    if result is float:
        return Number(float, register)
    most = number(values[1]).high if name in ("binomial", "bounded_uint64") else Number(int).high
    return Number(int, register, 0, max(most, 0))


def _working(code: Code, chance: Any, count: Any) -> str:
    """NumPy keeps a binomial's logarithms in a record, and reuses them if the parameters are the
    same. With many records, chosen by a hash, they mostly are.
    """
    bits = code.emit(f"bitcast double {operand(code, chance, float)} to i64")
    mixed = code.emit(
        f"mul i64 {code.emit(f'add i64 {bits}, {operand(code, count, int)}')}, {_MIX}"
    )
    start = code.emit(f"shl i64 {code.emit(f'lshr i64 {mixed}, 52')}, 8")
    return code.emit(f"add i64 {code.array(np.zeros((2**12, 2**8), np.uint8))}, {start}")


@rule()
def _population(path: Path, source: Any) -> Any:
    """`source` as the array that NumPy would make of it, where that is not an array of numbers."""
    items = getattr(path.content(source), "parts", source)
    if isinstance(items, tuple | list) and is_constant(tuple(items)):
        return np.asarray(items)
    if isinstance(items, tuple) and any(isinstance(each, tuple) for each in items):
        raise Unsupported("draws from a list of tuples: draw a position in the list")
    return source


def _real(name: str, *parameters: Any) -> float:
    return _draw(name, float, (float,) * len(parameters), *parameters)


def _below(count: int) -> int:
    return _draw("bounded_uint64", int, (int,) * 4, 0, count - 1, 0, 0)


def _many(size: Any, draw: Any, valid: Any, *parameters: Any) -> Any:
    """What NumPy would refuse, or might, is left to it."""

    def checked(*values: Any) -> Any:
        if not valid(*values):
            raise ValueError
        return draw(*values)

    if size is None:
        return mapped(checked, *parameters)
    return mapped(lambda _, *values: checked(*values), range(size), *parameters)


def _continuous(name: str, size: Any, valid: Any, *parameters: Any) -> Any:
    return _many(size, lambda *values: _real(name, *values), valid, *parameters)


def _counted(name: str, size: Any, valid: Any, *parameters: Any) -> Any:
    types = (float,) * len(parameters)
    return _many(size, lambda *values: _draw(name, int, types, *values), valid, *parameters)


def _positive(*values: Any) -> bool:
    return all(0 < each < math.inf for each in values)


def _not_negative(*values: Any) -> bool:
    return all(with_sign(1, each) > 0 for each in values)


def _scaled(location: float, scale: float) -> bool:
    return _not_negative(scale)


@methods_of(np.random.Generator)
@dataclass(frozen=True)
class Draws:
    _stands_for: ClassVar = np.random.Generator

    def random(self, size: Any = None) -> Any:
        return _continuous("standard_uniform", size, _positive)

    def standard_normal(self, size: Any = None) -> Any:
        return _continuous("standard_normal", size, _positive)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        def draw(a: float, b: float) -> float:
            return _real("uniform", a, float(b) - float(a))

        return _many(size, draw, lambda a, b: 0 <= b - a < math.inf, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _continuous("normal", size, _scaled, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _continuous("lognormal", size, _scaled, mean, sigma)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _continuous("exponential", size, _not_negative, scale)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _continuous("gamma", size, _not_negative, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return _continuous("beta", size, _positive, a, b)

    def weibull(self, a: Any, size: Any = None) -> Any:
        return _continuous("weibull", size, _positive, a)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        return _continuous("triangular", size, lambda a, b, c: a <= b <= c > a, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _counted("poisson", size, lambda mean: 0 <= mean < 1e15, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _counted("geometric", size, lambda chance: 0 < chance <= 1, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _counted("negative_binomial", size, lambda a, b: 0 < a < 1e9 and 1e-6 < b <= 1, n, p)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(count: int, chance: float) -> int:
            return _draw("binomial", int, (float, int), chance, count)

        return _many(size, draw, lambda count, chance: count >= 0 and 0 <= chance <= 1, n, p)

    def multinomial(self, n: int, pvals: Any) -> Any:
        if n < 0 or min(pvals) < 0 or sum(pvals) > 1 + 1e-13:
            raise ValueError
        counts, rest = [], 1.0
        for chance in pvals[:-1]:
            counts.append(_draw("binomial", int, (float, int), chance / rest, n) if n > 0 else 0)
            n, rest = n - counts[-1], rest - chance
        return array([*counts, n])

    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        def draw(a: int, b: int) -> Any:
            return scalar(a + _below(b + endpoint - a), int)

        bounds = (0, low) if high is None else (low, high)
        return _many(size, draw, lambda a, b: a < b + endpoint, *bounds)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        is_count = not isinstance(a, (list, tuple, range, np.ndarray))
        count = a if is_count else len(a)
        if not replace:
            return _without_replacement()
        if size is not None:
            return array([self.choice(a, p=p) for _ in range(size)])
        if count <= 0:
            raise ValueError
        at = _below(count) if p is None else _weighted(p, count)
        return at if is_count else _drawn(_population(a), at)

    def shuffle(self, x: Any) -> None:
        for at in range(len(x) - 1, 0, -1):
            other = _draw("interval", int, (int,), at)
            x[at], x[other] = x[other], x[at]

    def permutation(self, x: Any) -> Any:
        self.shuffle(
            items := array(x if isinstance(x, (list, tuple, range, np.ndarray)) else range(x))
        )
        return items


@rule()
def _without_replacement(path: Path) -> None:
    raise Unsupported("draws without replacement: use rng.permutation")


@rule()
def _are_numbers(path: Path, source: Any) -> bool:
    content = path.content(source)
    return all(
        map(is_number, getattr(content, "parts", None) or [getattr(content, "element", None)])
    )


def _drawn(source: Any, at: int) -> Any:
    if isinstance(source, range):
        return scalar(source[at], int)
    return array(source)[at] if _are_numbers(source) else source[at]


def _weighted(chances: Any, count: int) -> int:
    total = 0.0
    for chance in chances:
        if not chance >= 0:
            raise ValueError
        total += chance
    if len(chances) != count or not abs(total - 1) < 1e-8:
        raise ValueError
    drawn, reached, at = _real("standard_uniform"), 0.0, 0
    for chance in chances:
        reached += chance
        at += bool(reached / total <= drawn)
    return at
