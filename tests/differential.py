"""Compiling a function and comparing it, to the last bit, with itself as Python runs it."""

import random
import warnings

import numpy as np

from bellmark.compiling.native import Native
from bellmark.compiling.packing import Packing

RAISED = object()


def with_rng(function):
    if "rng" in function.__code__.co_varnames[: function.__code__.co_argcount]:
        return lambda case, rng: function(*case, rng)
    return lambda case, rng: function(*case)


def attempt(function, case, rng):
    """`RAISED` also where the result is one that no vector can hold."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = with_rng(function)(case, rng)
    except Exception:
        return RAISED
    try:
        return value if np.isfinite(Packing.of([value]).encode(value)).all() else RAISED
    except Exception:
        return RAISED


def compiled(function, cases):
    """The machine code, and how its arguments and its result are packed."""
    given, call = Packing.of(cases), with_rng(function)
    results = [attempt(function, case, np.random.default_rng(0)) for case in cases]
    result = Packing.of([each for each in results if each is not RAISED] or [0])

    def routine(state, action, out, rng):
        result.write(out, 0, call(given.read(state), rng))
        return 0

    return Native(routine, lambda: result.width, result), given, result


def share_declined(function, cases):
    """Of the cases that Python can answer."""
    native, given, result = compiled(function, cases)
    ours, theirs, declined = np.random.default_rng(1), np.random.default_rng(1), 0
    for case in cases:
        out = np.zeros(result.width)
        expected = attempt(function, case, theirs)
        if native(given.encode(case), 0, out, ours) < 0:
            declined += attempt(function, case, ours) is not RAISED
        elif np.isfinite(out).all():
            assert expected is not RAISED, case
            np.testing.assert_array_equal(out, result.encode(expected), str(case))
        assert ours.bit_generator.state == theirs.bit_generator.state, case
    return declined / len(cases)


def cases_of(seed=0, count=100):
    """A signed number, a count, a float, a tuple and a label."""
    draw = random.Random(seed)
    return [
        (
            draw.randint(-9, 9),
            draw.randint(0, 4),
            round(draw.uniform(-5, 5), draw.choice([0, 1, 3, 9])) + 0.0,
            tuple(draw.randint(0, 5) for _ in range(4)),
            draw.choice(["up", "down", "stay"]),
        )
        for _ in range(count)
    ]
