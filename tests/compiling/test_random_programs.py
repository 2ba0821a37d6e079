"""Programs written at random give Python's answers, or decline. BELLMARK_PROGRAMS asks for more."""

import math
import os
import random

import numpy as np
import pytest
from differential import cases_of, share_declined

from bellmark.compiling.obstacles import Unsupported

DATA = {"P": [3, -5, 2, 8, 1], "Q": np.array([0.5, 2, -1.25]), "D": {"up": 2, "down": -1.5, 3: 7}}
WHOLE = [
    "({w} + {w})", "({w} - {w})", "({w} * {w})", "({w} // {w})", "({w} % {w})", "(-{w})",
    "abs({w})", "min({w}, {w})", "max({w}, {w}, {w})", "({w} ** 2)", "({w} & {w})", "({w} ^ {w})",
    "({w} >> n)", "({w} << n)", "int({r})", "round({r})", "math.floor({r})", "({w} + {b})",
    "({w} if {b} else {w})", "({w} or {w})", "len({q})", "sum({q})", "{q}[{w}]", "P[{w} % 6]",
    "max({q}, default={w})", "{q}.count({w})", "rng.poisson(n)", "rng.integers(-2, n)",
    "rng.binomial(n, 0.4)", "helper({w}, {w})", "({w} * 2**31 % 1000003)", "({w} + 2**62) // 2**60",
]  # fmt: skip
REAL = [
    "({r} + {r})", "({r} - {w})", "({r} * {r})", "({w} / {w})", "({r} / {r})", "({r} // {r})",
    "({r} % {r})", "({w} ** {s})", "(abs({r}) ** 0.5)", "max({w}, {r})", "min({r}, {r})",
    "({r} if {b} else {w})", "round({r}, 1)", "math.exp({r})", "np.tanh({r})", "Q[{s}]",
    "D.get(s, {r})", "D.get({w}, 0.5)", "rng.random()", "rng.normal({s}, n)", "{w}", "(-{r})",
    "sum(v * x for v in {q})",
]  # fmt: skip
TRUTH = [
    "({w} < {w})", "({r} >= {r})", "({w} == {r})", "({w} in {q})", "(s == 'up')", "(not {w})",
    "({b} and {b})", "({b} or {b})", "({w} <= {w} < {w})", "any(v > {w} for v in {q})",
    "(tuple({q}) < t)", "({w} in range(-3, 7, 2))",
]  # fmt: skip
SEQUENCE = [
    "[v + {w} for v in {q}]", "[v for v in {q} if v != {w}]", "{q}[{s}:]", "{q}[:{s}]",
    "{q}[::-1]", "sorted({q})", "[*{q}, {w}]", "list(range({s}, n))", "[{w}] * n", "tuple({q})",
    "[u * v for u, v in zip({q}, {q})]",
]  # fmt: skip
LEAVES = {
    "w": ["i", "n", "a", "b", "t[1]", "3", "-7", "0", "2**26"],
    "r": ["x", "y", "0.25", "-1.5"],
    "b": ["(i > 0)", "(x < 1)", "True"],
    "q": ["t", "items", "P"],
    "s": ["n", "(n - 2)", "1"],
}
FORMS = {"w": WHOLE, "r": REAL, "b": TRUTH, "q": SEQUENCE, "s": LEAVES["s"]}
STATEMENTS = [
    "a = {w}", "b += {w}", "y = {r}", "y *= {r}", "items.append({w})", "items[{s}] = {w}",
    "items = list({q})", "a, b = b, {w}", "a = items.pop() if items else {w}", "other = items",
    "other[0] += 1",
]  # fmt: skip
BLOCKS = ["if {b}:", "for a in range({s}):", "for b in tuple({q}):", "for _ in range(3):"]


class Writer(dict):
    def __init__(self, draw, depth):
        self.draw, self.depth = draw, depth

    def __missing__(self, kind):
        if self.draw.random() < 0.3 or not self.depth:
            return self.draw.choice(LEAVES[kind])
        return self.draw.choice(FORMS[kind]).format_map(Writer(self.draw, self.depth - 1))


def lines(draw, depth, in_loop=False):
    for _ in range(draw.randint(1, 3)):
        if not depth or draw.random() < 0.6:
            yield draw.choice(STATEMENTS).format_map(Writer(draw, 2))
            continue
        yield (head := draw.choice(BLOCKS).format_map(Writer(draw, 1)))
        is_loop = head.startswith("for")
        yield from (f"    {line}" for line in lines(draw, depth - 1, in_loop or is_loop))
        if not is_loop:
            yield "    " + draw.choice(
                ["pass", "return a, 1.0, 0, 0", *["break", "continue"] * in_loop]
            )
        if draw.random() < 0.4:
            yield "else:"
            yield from (f"    {line}" for line in lines(draw, 0))


def program(seed):
    draw = random.Random(seed)
    body = ["a, b, y, items = n, i, 0.5, [1, n]", "other = [2]", *lines(draw, 2)]
    body.append("return a, {r}, b + {w}, sum(items) + other[0]".format_map(Writer(draw, 2)))
    return "\n    ".join(["def function(i, n, x, t, s, rng):", *body])


def helper(first, second):
    while first > 9:
        first //= 3
    return first - second


def test_random_programs():
    count, refused, declined = int(os.environ.get("BELLMARK_PROGRAMS", 25)), 0, 0
    for seed in range(count):
        exec(text := program(seed), names := {"math": math, "np": np, "helper": helper, **DATA})
        try:
            declined += share_declined(names["function"], cases_of(seed, 30))
        except Unsupported:
            refused += 1
        except AssertionError as error:
            pytest.fail(f"Seed {seed}:\n{text}\n{error}")
    print(f"{count} programs: {refused} refused, and {declined / count:.1%} of calls declined")
    assert refused < 0.25 * count
    assert declined < 0.1 * count
