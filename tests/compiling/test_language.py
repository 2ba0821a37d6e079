"""Each function is compiled and compared, to the last bit, with itself as Python runs it."""

import bisect
import collections
import dataclasses
import enum
import functools
import itertools
import math
import operator
import random
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special
import scipy.stats
from differential import cases_of, compiled, share_declined

from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.python import draws

PRICES = [3, 5.5, 2, 8, 1]
MOVES = {"up": (0, 1), "down": (0, -1), "stay": (0, 0)}
WALLS = {(x, y) for x in range(-3, 6) for y in range(5) if (x * y) % 3 == 1} | {
    (0, y) for y in range(9)
}
RAGGED = [[1, 2], [3], [], [4.5, 6, 7], [8]]
MATRIX = np.arange(25.0).reshape(5, 5) / 7
COUNTS = np.array([4, 0, 2, 9, 1])
NESTED = {n: {"up": [(0.5, n), (0.5, n + 1)], "down": [(1.0, 0)], "stay": []} for n in range(5)}
MAP = ["..#..", "#...#", ".....", "##.##", "..G.."]
DEMAND = scipy.stats.poisson(3)


class Point(NamedTuple):
    x: int
    y: int = 0

    def moved(self, by):
        return self._replace(x=self.x + by)

    @property
    def far(self):
        return abs(self.x) + abs(self.y)


@dataclasses.dataclass(frozen=True)
class Shop:
    stock: int
    open: bool = True


class Mode(enum.Enum):
    OFF = 0
    ON = 1


class Settings:
    rate = 0.25

    def __init__(self):
        self.costs = {"up": 2, "down": 0.5, "stay": 0}

    @property
    def double(self):
        return 2 * self.rate

    def cost(self, move, scale=1):
        return self.costs[move] * scale * self.double


SETTINGS = Settings()


@functools.cache
def chance(k, mean):
    return math.exp(-mean) * mean**k / math.factorial(k)


def ages(stock, sold):
    left = list(stock)
    for at in reversed(range(len(left))):
        used = min(left[at], sold)
        left[at] -= used
        sold -= used
    return (0, *left[:-1]), left.pop()


def evens(items):
    for at, item in enumerate(items):
        if item % 2 == 0:
            yield at, item
    yield from [(9, 9)]


def statements(i, n, x, t, s):
    total, seen = 0, []
    while i < 7:
        i += 3
        if i == 2:
            continue
        if i == 5:
            break
        seen.append(i * x)
    else:
        total += 0.5
    first, *rest, last = t
    match s:
        case "up" | "down":
            total += first
        case _:
            total -= last
    assert total < 5, f"{total} is too much"
    return total, len(seen), sum(seen), rest[n % 2]


def merged(i, n, x, t, s):
    chances = collections.defaultdict(float)
    for demand in range(n + 3):
        chances[max(t[0] - demand, 0), s] += 1 / (demand + 1)
    return sum(key[0] * value for key, value in chances.items()), len(chances)


def edited(i, n, x, t, s):
    items = list(t)
    items[n % 4] += x
    items.insert(n, 7)
    if i > 0:
        items.remove(7)
    items[1:3] = [i]
    del items[0]
    items += [n]
    items.sort(reverse=True)
    return items[0], items[-1], len(items), items.count(i), items.index(i)


def counter(i, n, x, t, s):
    count = 0

    def bump(by=1, *more, scale=2):
        nonlocal count
        count += by * scale + len(more)

    for item in t:
        if item > n:
            bump(item, 0, scale=i)
    bump()
    return count


def vectors(i, n, x, t, s):
    stock = np.array(t)
    shifted = np.zeros(4)
    shifted[1:] = stock[:-1]
    view = shifted[:2]
    shifted[0] = x
    stock[stock > n] = 1
    stock += 1
    kept = np.clip(shifted - COUNTS[:4], 0, 3) ** 2
    return view.sum(), tuple(stock), kept.mean(), np.argmax(kept), np.where(stock > 2, x, 0).min()


def as_dict(i, n, x, t, s):
    state = {"stock": n, "price": x}
    other = dict(state, day=i)
    other["stock"] -= 1
    other.update({s: 1})
    return {**state, "price": other.get("up", 0) + other.pop("stock")}, "stay" in other


def changed_while_read(i, n, x, t, s):
    items, table, total = [1, 2, 3], {"a": 1, "b": 2}, 0
    for at, (first, second) in enumerate(zip(items, reversed(items), strict=True)):
        items[1] += i
        total += at * first + second
    for _, value in table.items():
        table["b"] = i
        total += value
    return total


def shared(i, n, x, t, s):
    cells, low, high = np.zeros(3), [0], [1]
    same, flipped = np.asarray(cells), np.flip(cells)
    best, both = max(low, high), sorted((high, low))
    cells[0] = high[0] = i
    return same[0], flipped[2], best[0], both[1][0]


def unpacked(i, n, x, t, s):
    first, second = kept = [k for k in range(4) if (k + i) % 2]
    kept.reverse()
    return first, second, max(*kept), kept[0], min(*(k * i for k in t))


class Span(tuple):
    def __contains__(self, value):
        return self[0] <= value <= self[1]


class Cents(int):
    def __add__(self, other):
        return int(self) + 100 * other


SPAN, CENTS, LONG = Span((-2, 5)), Cents(3), np.linspace(0, 1, 120) ** 1.3


def served(i, n, x, t, s):
    def each_demand():
        for demand in range(40):
            left = list(t)
            for age in reversed(range(len(left))):
                sold = min(left[age], demand)
                left[age], demand = left[age] - sold, demand - sold
            yield demand, (n, *left[:-1])

    return sum(short * stock[2] for _ in range(n) for short, stock in each_demand())


CUBE = np.arange(250.0).reshape(5, 5, 5, 2)

IDIOMS = [
    served,
    lambda i, n, x, t, s: [sum(CUBE[n, a, b, 1] for a in range(5) for b in range(5)) for _ in t],
    lambda i, n, x, t, s, rng: [rng.binomial(40 * k, p) for k in t for p in (0.1, 0.6, n / 4)],
    changed_while_read,
    shared,
    unpacked,
    lambda i, n, x, t, s: (i in SPAN, CENTS + i, (COUNTS[n].item() >= 0) + (COUNTS[n].item() > 1)),
    lambda i, n, x, t, s: (LONG[: 6 * (i + 9)].sum(), np.mean(LONG[n:20] * x), np.prod(t)),
    lambda i, n, x, t, s: [(np.abs(MATRIX[n] * x + 9.1) ** e).tolist() for e in (0.5, -1, 2, 3)],
    lambda i, n, x, t, s: (np.power(abs(x) + 1, 0.5), np.power(abs(x) + 1, -1), np.power(x, n)),
    lambda i, n, x, t, s: (
        list(itertools.accumulate(t)),
        [b - a for a, b in itertools.pairwise(t)],
        sum(filter(None, t)),
        max(enumerate(t), key=operator.itemgetter(1)),
    ),
    lambda i, n, x, t, s: (
        sum(a * x for a in t),
        sum(p * x for p in MATRIX[n]),
        sum([x, 0.1, x / 3]),
    ),
    statements,
    merged,
    edited,
    counter,
    vectors,
    as_dict,
    lambda i, n, x, t, s: (i // n, i % n, -i // 4, i % -3, i / n, divmod(i, 2), ~i, i << n, i >> n),
    lambda i, n, x, t, s: (x // 0.3, x % 0.3, i % x, x**2, abs(x) ** 0.5, 2**-n, n**i, i & n | 1),
    lambda i, n, x, t, s: (round(x), round(x, 2), int(x), math.floor(x), math.ceil(x), float(i)),
    lambda i, n, x, t, s: (math.exp(x), math.log(n, 2), math.sqrt(x), math.hypot(i, x)),
    lambda i, n, x, t, s: (
        np.exp(x),
        np.log(n + 1),
        np.tanh(x),
        np.sign(i),
        scipy.special.expit(x),
    ),
    lambda i, n, x, t, s: (
        max(0, x) * 2,
        min(i, n, 3),
        i or x,
        n and s,
        0 < i <= n,
        (i > 0) + (n > 2),
    ),
    lambda i, n, x, t, s: (t[n], t[i], t[:n][-1], t[::-1], t[:n] + t[:1] + t[n + 1 :], sum(t[n:])),
    lambda i, n, x, t, s: (
        tuple(min(a + 1, 3) for a in t),
        tuple(sorted(t)),
        (0,) * 2 + t,
        t < (2, n),
    ),
    lambda i, n, x, t, s: (
        sum(a for a in t if a > n),
        any(a == i for a in t),
        all(t),
        max(t),
        math.prod(t),
    ),
    lambda i, n, x, t, s: (
        max(range(4), key=lambda at: t[at] * x) + min((a for a in t if a > 4), default=-1)
    ),
    lambda i, n, x, t, s: (next((at for at, a in evens(t) if a > n), None), len(list(evens(t)))),
    lambda i, n, x, t, s: sum(a * p for a, p in zip(t, PRICES)) + sum(map(abs, (i, x))),  # noqa: B905
    lambda i, n, x, t, s: sum(sum(c) * x for c in itertools.product(range(n), (0, t[0]), repeat=1)),
    lambda i, n, x, t, s: (
        PRICES[n],
        MOVES[s],
        (i, n) in WALLS,
        i in range(0, 9, 2),
        s in ("up", "go"),
    ),
    lambda i, n, x, t, s: (
        sum(RAGGED[n]),
        MATRIX[n, t[0]],
        MATRIX[n][i],
        MATRIX[:, n].max(),
        COUNTS[n],
    ),
    lambda i, n, x, t, s: (
        sum(p * m for p, m in NESTED[n][s]),
        MAP[n][t[0]] == "#",
        sum(PRICES[:n]),
    ),
    lambda i, n, x, t, s: (Point(i, y=n).moved(2), Point(*t[:2]).far, Point._make(t[2:]) == (1, 1)),
    lambda i, n, x, t, s: (
        dataclasses.replace(Shop(n), open=i > 0),
        Shop(n) == Shop(2),
        Mode(n % 2),
    ),
    lambda i, n, x, t, s: (SETTINGS.cost(s, scale=i), f"{s}-{s.upper()}", s.startswith("u")),
    lambda i, n, x, t, s: ("done" if i > 5 else None if i < -5 else (n, s), isinstance(t, tuple)),
    lambda i, n, x, t, s: (chance(n * 9, 5), chance(n * 9, 4.5), math.comb(n + 3, t[0]) * 0.5**n),
    lambda i, n, x, t, s: (
        DEMAND.pmf(i),
        scipy.stats.binom.pmf(t[0], n, 0.3),
        np.dot(t, MATRIX[n, :4]),
    ),
    lambda i, n, x, t, s: (ages(t, n), bisect.bisect([1, 2.5, 4], x), len({*t}), i in {n, 3}),
    lambda i, n, x, t, s: sum([k * k for k in range(n * 100) if k % 3][::2]) + len([0] * n),
    lambda i, n, x, t, s, rng: (
        rng.random(),
        rng.integers(i, 10),
        rng.integers(3),
        rng.normal(x, n),
    ),
    lambda i, n, x, t, s, rng: (
        rng.poisson(n * 5),
        rng.binomial(n * 40, 0.3),
        rng.uniform(0, n),
        1 / i,
    ),
    lambda i, n, x, t, s, rng: (
        rng.exponential(2),
        rng.gamma(n, 2),
        rng.beta(2, 3),
        rng.geometric(0.2),
    ),
    lambda i, n, x, t, s, rng: (
        rng.choice(5, p=MATRIX[n] / MATRIX[n].sum()),
        rng.choice(t),
        rng.choice(PRICES),
    ),
    lambda i, n, x, t, s, rng: (
        rng.choice(list(MOVES), p=[0.2, 0.3, 0.5]),
        rng.choice([a for a in t if a]),
    ),
    lambda i, n, x, t, s, rng: (
        rng.poisson(COUNTS),
        (rng.random(n) < 0.5).sum(),
        rng.permutation(4),
    ),
    lambda i, n, x, t, s, rng: (
        rng.multinomial(n, [0.2, 0.5, 0.3]),
        rng.lognormal(),
        rng.triangular(0, 1, 3),
    ),
]


@pytest.mark.parametrize("function", IDIOMS)
def test_compiled_code_gives_pythons_answers(function):
    assert share_declined(function, cases_of()) < 0.02


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a * a * b) % 1000,
        lambda a, b: (a + b + 2**62 + 2**62) // 2**20,
        lambda a, b: float(b**a % 7) if 0 <= a < 99 else 0.0,
        lambda a, b: a * 3 / (b or 1) > 5,
        lambda a, b: a * 2 + 1 == float(a * 2),
        lambda a, b: ((a if b > 0 else 0.5) * 1025 + 1) % 2,
        lambda a, b: (1 << b) % 11 if b < 99 else 0,
        lambda a, b: int(a * 1e9) % 7,
        lambda a, b: math.atan2(-max(0, a / 2), -1),
    ],
)
def test_where_machine_numbers_would_differ_the_code_declines(function):
    sizes = [0, 1, -1, 3, 70, -70, 2**31, 2**52 + 1, -(2**53)]
    assert 0 < share_declined(function, list(itertools.product(sizes, sizes))) < 1


SEEN, TOTALS, TICKETS = [], {}, itertools.count()
OWN_GENERATOR = np.random.default_rng(0)


def rebinds(i):
    global SEEN
    SEEN = [i]
    return i


def stores(i):
    TOTALS["last"] = i
    return i


def through_alias(i):
    row = max([RAGGED[0], RAGGED[1]], key=len)
    row += [0] * (i > 99)
    return i


def sets_attribute(i):
    SETTINGS.last = i
    return i


def handles(i):
    try:
        return 1 / i
    except ZeroDivisionError:
        return 0


def recurses(i):
    return 0 if i <= 0 else recurses(i - 1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (rebinds, "changes data outside"),
        (stores, "changes data outside"),
        (through_alias, "changes data outside"),
        (lambda i: SEEN.append(i) or i, "changes data outside"),
        (lambda i: TOTALS.setdefault("first", i), "changes data outside"),
        (lambda i: COUNTS.fill(1) or i if i > 99 else i, "changes data outside"),
        (sets_attribute, "attribute"),
        (handles, "try"),
        (recurses, "calls itself"),
        (lambda i: next(TICKETS), "count"),
        (lambda i: random.random(), "generator other than"),
        (lambda i: np.random.rand(), "generator other than"),  # noqa: NPY002
        (lambda i: OWN_GENERATOR.random(), "generator other than"),
        (lambda i: DEMAND.rvs(), None),
        (lambda i: (COUNTS[i] > 0) + (COUNTS[0] > i), "NumPy's"),
        (lambda i: int(COUNTS.astype(np.int8)[i] * 100), "int8"),
        (lambda i: list({i, 8, 16})[0], "set"),  # noqa: RUF015
        (lambda i: sorted({i, 8, 16}, key=lambda k: k % 2), "set"),
        (lambda i: RAGGED[i] is RAGGED[0], "`is`"),
        (lambda i: isinstance(i > 0 or 0, bool), "type of a number"),
        (lambda i: np.array([i > 0 or 0] * 2)[0], "one type on some paths"),
        (lambda i: np.reciprocal(max(2 * i, 0.5)), "an int on some paths"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_its_line(function, reason):
    with pytest.raises(Unsupported, match=reason) as caught:
        compiled(function, [(0,), (1,)])
    file, line = caught.value.place
    assert file == __file__
    assert 0 <= line - function.__code__.co_firstlineno <= 4


def test_changed_data_is_never_answered_from_the_disk():
    def function(i):
        return rates[i] * scale

    for rates, scale in ([1.0, 2.0], 2), ([5.0, 7.0], 2), ([5.0, 7.0], 3):  # noqa: B007
        assert share_declined(function, [(0,), (1,)]) == 0


def test_numpys_generator_is_laid_out_as_expected_and_is_left_alone_if_not(monkeypatch):
    assert draws.is_laid_out_as_expected()
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed: np.random.Generator(np.random.SFC64())
    )
    assert not draws.is_laid_out_as_expected.__wrapped__()
    monkeypatch.setattr(draws, "is_laid_out_as_expected", lambda: False)
    with pytest.raises(Unsupported, match="NumPy"):
        compiled(lambda i, rng: rng.random(), [(0,)])


def test_an_unknown_python_compiles_nothing(monkeypatch):
    monkeypatch.setattr("bellmark.compiling.native.VERSIONS", set())
    with pytest.raises(Unsupported, match="bytecode is not known"):
        compiled(lambda i: i, [(0,)])
