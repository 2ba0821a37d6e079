"""Families of logs with columns, whose truth is known because they come from a simulator.

A policy maps a dict of columns, and a stage, to action numbers. -1 keeps the practice.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import bellmark as bm

Columns = dict[str, np.ndarray]
Rule = Callable[[Columns, int], np.ndarray]
TIERS = np.array(["basic", "plus", "pro"])


@dataclass
class Family:
    """Columns whose names begin with an underscore are not logged."""

    noise: int = 7
    """How many columns do not matter."""
    bins: dict[str, Any] | None = None
    propensities: bool = False

    actions = ("wait", "treat")
    objective = {"horizon": 1}  # noqa: RUF012
    length = 1
    """Of a logged episode, at most."""

    def draw(self, rng: np.random.Generator, n: int) -> Columns:
        raise NotImplementedError

    def practice(self, s: Columns) -> np.ndarray:
        raise NotImplementedError

    def reward(self, s: Columns, a: np.ndarray, stage: int) -> np.ndarray:
        """Its mean."""
        raise NotImplementedError

    def paid(self, rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
        return mean + rng.normal(size=len(mean))

    def move(self, rng: np.random.Generator, s: Columns, a: np.ndarray) -> Columns:
        """The columns that change. `_ended` marks an ending."""
        return {}

    def best(self, s: Columns, stage: int) -> np.ndarray:
        n = len(next(iter(s.values())))
        return np.argmax([self.reward(s, np.full(n, a), 0) for a in range(len(self.actions))], 0)

    def start(self, rng: np.random.Generator, n: int) -> Columns:
        idle = {
            f"n{i}": rng.choice(list("ABCD"), n) if i % 3 == 2 else rng.normal(size=n)
            for i in range(self.noise)
        }
        return self.draw(rng, n) | idle | {"_ended": np.zeros(n, np.bool_)}

    def rows(self, count: int, seed: int) -> pl.DataFrame:
        rng, episodes, steps = np.random.default_rng(seed), max(count // self.length, 1), []
        s = self.start(rng, episodes)
        for stage in range(self.length):
            p, live = self.practice(s), ~s["_ended"]
            a = _drawn(rng, p)
            step = {"episode": np.arange(episodes), "step": np.full(episodes, stage)} | logged(s)
            step["action"] = np.array(self.actions)[a]
            step["reward"] = self.paid(rng, self.reward(s, a, stage))
            step |= {"propensity": p[np.arange(episodes), a]} if self.propensities else {}
            s = s | self.move(rng, s, a)
            s["_ended"] = s["_ended"] | ~live
            steps.append(pl.DataFrame(step | {"terminated": s["_ended"]}).filter(live))
        return pl.concat(steps).sort("episode", "step").fill_nan(None)

    @property
    def columns(self) -> list[str]:
        return list(logged(self.start(np.random.default_rng(0), 1)))

    def log(self, count: int, seed: int) -> bm.Log:
        roles: Any = {"state": self.columns}
        return bm.from_log(self.rows(count, seed), columns=roles, bins=self.bins, **self.objective)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The values of the practice and of the best policy."""
        return self._played(None, 20), self._played(self.best, 20)

    def improvement(self, rule: Rule) -> float:
        """Played beside whichever of those two is nearer, whose value is known more exactly."""
        value, near = self._played(rule), self._played_ends
        side = int(abs(value - near[1]) < abs(value - near[0]))
        return value - near[side] + self.ends[side] - self.ends[0]

    def exact_improvement(self, rule: Rule) -> float:
        """From sixty times the episodes, for a family with no `noise` columns."""
        return self._played(rule, 60) - self._played(None, 60)

    @cached_property
    def _played_ends(self) -> tuple[float, float]:
        return self._played(None), self._played(self.best)

    def _played(self, rule: Rule | None, effort: int = 1) -> float:
        """With the same random numbers for every rule."""
        discount, horizon = self.objective.get("discount", 1), self.objective.get("horizon")
        average = self.objective.get("average")
        stages = horizon or (150 if average else int(np.log(0.003) / np.log(discount)))
        rng, total = np.random.default_rng(99), 0.0
        # A rule of ours may look at any column, but the practice and the best policy do not.
        s = (self if effort == 1 else replace(self, noise=0)).start(
            rng, effort * 60_000 // min(stages, 30)
        )
        for stage in range(stages):
            a, ended = _drawn(rng, self.practice(s)), s["_ended"]
            if rule is not None:
                own = rule(s, stage if horizon else 0)
                a = np.where(own < 0, a, own)
            weight = (stage >= 30) / 120 if average else discount**stage
            total += weight * np.mean(self.reward(s, a, stage) * ~ended)
            s = s | self.move(rng, s, a)
            s["_ended"] = s["_ended"] | ended
        return total


def logged(s: Columns) -> Columns:
    return {name: column for name, column in s.items() if not name.startswith("_")}


def _drawn(rng: np.random.Generator, p: np.ndarray) -> np.ndarray:
    return (rng.random(len(p))[:, None] > p.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _either(chance: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - chance, chance])


def _normal(rng: np.random.Generator, n: int, names: str) -> Columns:
    return {name: rng.normal(size=n) for name in names.split()}


def _drift(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    return 0.8 * x + 0.6 * rng.normal(size=len(x))


@dataclass
class Triage(Family):
    """One decision. The sicker are treated more, and do worse."""

    sharp: float = 3.0
    explore: float = 0.1
    effect: float = 0.3

    def draw(self, rng, n):
        return _normal(rng, n, "severity")

    def practice(self, s):
        return _either(self.explore / 2 + (1 - self.explore) * expit(self.sharp * s["severity"]))

    def reward(self, s, a, stage):
        return -2 * s["severity"] + self.effect * a


@dataclass
class Boxes(Family):
    """One decision. Rewards, effects and the practice jump at thresholds. There are blanks."""

    effect: float = 1.0
    actions = ("none", "letter", "call")

    def draw(self, rng, n):
        s = _normal(rng, n, "age income") | {"tier": rng.choice(TIERS, n)}
        s["income"][rng.random(n) < 0.15] = np.nan
        return s

    def practice(self, s):
        old, rich = s["age"] > 0.5, s["income"] > -0.3
        return softmax(np.column_stack([0 * old, 1.5 * (old & rich) - 0.5, 1.0 * ~rich]), axis=1)

    def reward(self, s, a, stage):
        old, rich, unknown = s["age"] > 0.5, s["income"] > -0.3, np.isnan(s["income"])
        letter = 1.0 * ((s["age"] < -0.2) & rich) - 0.3
        call = 1.2 * ((old & (s["tier"] != "basic")) | unknown) - 0.5
        return 2.0 * (old & rich) - unknown + self.effect * np.choose(a, [0, letter, call])


@dataclass
class Crossed(Family):
    """One decision. The effect has the sign of a product, so that no column shows it alone."""

    def draw(self, rng, n):
        return _normal(rng, n, "x y z")

    def practice(self, s):
        return _either(0.1 + 0.8 * expit(s["z"] + s["x"] * s["z"]))

    def reward(self, s, a, stage):
        return s["x"] * s["z"] + np.sin(2 * s["z"]) + 0.5 * a * np.sign(s["x"] * s["y"])


@dataclass
class Conversions(Family):
    """One decision, and a sale in about 1 case in 100."""

    effect: float = 1.0

    def draw(self, rng, n):
        return _normal(rng, n, "recency spend")

    def practice(self, s):
        return _either(0.05 + 0.5 * expit(2 * s["spend"]))

    def reward(self, s, a, stage):
        return expit(-5 + 0.7 * s["spend"] + self.effect * a * np.tanh(0.7 + s["recency"]))

    def paid(self, rng, mean):
        return 1.0 * (rng.random(len(mean)) < mean)


@dataclass
class Season(Family):
    """One decision. A season that is not a column moves both the offers and the sales."""

    propensities: bool = True

    def draw(self, rng, n):
        return _normal(rng, n, "loyalty") | {"_high": rng.random(n) < 0.5}

    def practice(self, s):
        return _either(np.where(s["_high"], 0.1, 0.9))

    def reward(self, s, a, stage):
        return 2.0 * s["_high"] + a * (0.4 + 0.4 * s["loyalty"])


@dataclass
class Users(Family):
    """Each user keeps one arm for 30 visits, and has a level of their own that is not logged."""

    effect: float = 0.0
    count: int | None = None
    """How many users there are however long the log, if they are not to have 30 visits each."""
    objective = {"discount": 0.9}  # noqa: RUF012
    length = 30

    def rows(self, count, seed):
        self.length = min(count // self.count, 500) if self.count else 30
        return super().rows(self.length * self.count if self.count else count, seed)

    def draw(self, rng, n):
        own = {"_level": rng.normal(size=n), "_arm": rng.integers(2, size=n)}
        return own | {"device": rng.choice(["mobile", "desktop"], n)}

    def practice(self, s):
        return _either(s["_arm"])

    def reward(self, s, a, stage):
        return 5 + s["_level"] + self.effect * a

    def move(self, rng, s, a):
        return {"device": rng.choice(["mobile", "desktop"], len(a))}


@dataclass
class Care(Family):
    """Patients over time. A call helps the engaged, and a visit those in the top tier."""

    sharp: float = 1.0
    explore: float = 0.1
    effect: float = 1.0
    cost: float = 1.0
    _best: list[np.ndarray] = field(default_factory=list)
    actions = ("none", "call", "visit")
    objective = {"discount": 0.9}  # noqa: RUF012
    length = 20

    def draw(self, rng, n):
        return _normal(rng, n, "risk engagement") | {"tier": rng.choice(TIERS, n)}

    def practice(self, s):
        odds = self.sharp * np.column_stack([-s["risk"], 0 * s["risk"] + 0.3, s["risk"]])
        return (1 - self.explore) * softmax(odds, axis=1) + self.explore / 3

    def reward(self, s, a, stage):
        return -1.2 * np.logaddexp(0, 1.5 * s["risk"]) - self.cost * np.array([0, 0.5, 0.9])[a]

    def _next_risk(self, s, a):
        helps = [0, 0.7 * expit(3 * s["engagement"]), np.where(s["tier"] == "pro", 1, 0.35)]
        return 0.8 * s["risk"] + 0.25 - self.effect * np.choose(a, helps)

    def move(self, rng, s, a):
        risk = self._next_risk(s, a) + 0.5 * rng.normal(size=len(a))
        return {"risk": risk, "engagement": _drift(rng, s["engagement"])}

    def best(self, s, stage):
        """By value iteration on a fine grid."""
        risks, moods = np.linspace(-5, 5, 101), np.linspace(-4, 4, 41)
        grid = dict(
            zip(("risk", "engagement"), np.meshgrid(risks, moods, indexing="ij"), strict=True)
        )
        mood = softmax(-0.5 * ((moods - 0.8 * moods[:, None]) / 0.6) ** 2, axis=1)
        for tier in ("basic", "pro") * (not self._best):
            each = [(grid | {"tier": tier}, np.full((101, 41), a)) for a in range(3)]
            means = np.array([self._next_risk(*pair) for pair in each])
            risk = softmax(-0.5 * ((risks - means[..., None]) / 0.5) ** 2, axis=-1)
            q = paid = np.array([self.reward(*pair, 0) for pair in each])
            for _ in range(60):
                q = paid + 0.9 * np.einsum("arek,ke->are", risk, q.max(axis=0) @ mood.T)
            self._best.append(q.argmax(axis=0))
        at = (
            np.rint(10 * s["risk"] + 50).clip(0, 100),
            np.rint(5 * s["engagement"] + 20).clip(0, 40),
        )
        return np.array(self._best)[1 * (s["tier"] == "pro"), *np.array(at, int)]


@dataclass
class Accounts(Family):
    """A balance over time. What an action adds to it jumps with two columns and a category."""

    actions = ("none", "nudge", "discount")
    objective = {"discount": 0.9}  # noqa: RUF012
    length = 20

    def draw(self, rng, n):
        return _normal(rng, n, "balance usage age") | {"tier": rng.choice(TIERS, n)}

    def practice(self, s):
        low, busy = s["balance"] < 0, s["usage"] > 0.4
        return softmax(np.column_stack([1.0 * ~low, 1.0 * busy, 1.0 * low - 0.5]), axis=1)

    def _lift(self, s, a):
        nudge = 0.5 * ((s["usage"] > 0.4) & (s["age"] < 0.6))
        return np.choose(a, [0, nudge, 0.7 * ((s["usage"] < -0.3) ^ (s["tier"] == "pro"))])

    def reward(self, s, a, stage):
        return s["balance"] + 1.5 * (s["usage"] > 0.4) - np.array([0, 0.5, 0.9])[a]

    def move(self, rng, s, a):
        balance = 0.7 * s["balance"] - 0.1 + self._lift(s, a) + 0.5 * rng.normal(size=len(a))
        return {"balance": balance, "usage": _drift(rng, s["usage"])}

    def best(self, s, stage):
        each = (np.full(len(s["age"]), a) for a in range(3))
        return np.argmax([self.reward(s, a, 0) + 0.9 / 0.37 * self._lift(s, a) for a in each], 0)


@dataclass
class Churn(Family):
    """Subscribers pay until they leave. A gift keeps the unhappy, and costs the same for all."""

    actions = ("none", "gift")
    objective = {"discount": 0.9}  # noqa: RUF012
    length = 12

    def draw(self, rng, n):
        return _normal(rng, n, "complaints fee")

    def practice(self, s):
        return _either(0.08 + 0.6 * expit(1.5 * s["fee"] + 0.5 * s["complaints"]))

    def reward(self, s, a, stage):
        return 3 * np.exp(0.3 * s["fee"]) - 1.0 * a

    def _hazard(self, s, a):
        return 0.02 + 0.35 * expit(2 * s["complaints"] - 1) * (1 - 0.8 * a)

    def move(self, rng, s, a):
        return {"_ended": rng.random(len(a)) < self._hazard(s, a)}

    def best(self, s, stage):
        return np.argmax(
            [self.reward(s, a, 0) / (0.1 + 0.9 * self._hazard(s, a)) for a in (0, 1)], 0
        )


@dataclass
class Trial(Family):
    """Two randomised stages with the same columns, and one outcome at the end."""

    objective = {"horizon": 2}  # noqa: RUF012
    length = 2

    def draw(self, rng, n):
        return _normal(rng, n, "symptoms age")

    def practice(self, s):
        return _either(0 * s["age"] + 0.5)

    def reward(self, s, a, stage):
        return (stage == 1) * (-s["symptoms"] + 0.6 * a * (s["age"] - 0.3))

    def paid(self, rng, mean):
        return super().paid(rng, mean) * mean.any()

    def move(self, rng, s, a):
        return {"symptoms": _drift(rng, s["symptoms"]) + 0.5 * a * (s["age"] - 0.5)}

    def best(self, s, stage):
        return 1 * (s["age"] > 0.3 if stage else s["age"] < 0.5)


@dataclass
class Engines(Family):
    """Running costs rise with the mileage, and the log seldom shows a very worn engine."""

    noise: int = 2
    actions = ("keep", "replace")
    objective = {"discount": 0.95}  # noqa: RUF012
    length = 50

    def draw(self, rng, n):
        return {"mileage": rng.uniform(0, 8, n)}

    def practice(self, s):
        return _either(0.03 + 0.6 * expit(s["mileage"] - 6))

    def reward(self, s, a, stage):
        return np.where(a == 1, -12, -0.025 * s["mileage"] ** 2)

    def move(self, rng, s, a):
        return {"mileage": s["mileage"] * (1 - a) + rng.exponential(0.7, len(a))}

    def best(self, s, stage):
        return 1 * (s["mileage"] > 9.2)


@dataclass
class Faint(Family):
    """One decision among five. Twenty skewed columns matter a little, and noise has long tails."""

    noise: int = 0
    actions = tuple("abcde")

    def draw(self, rng, n):
        common = rng.normal(size=n)
        return {f"x{i}": np.exp(0.3 * common + 0.5 * rng.normal(size=n)) for i in range(20)}

    def _scores(self, s):
        loads = np.random.default_rng(5).normal(size=(20, 6))
        return np.log(np.column_stack([s[f"x{i}"] for i in range(20)])) @ loads

    def practice(self, s):
        scores = self._scores(s)
        return 0.02 + 0.9 * softmax(0.3 * scores[:, 5:] * np.linspace(-1, 1, 5), axis=1)

    def reward(self, s, a, stage):
        scores = self._scores(s)
        return 0.4 * scores[:, 5] + 0.1 * scores[np.arange(len(a)), a] + 0.1 * a

    def paid(self, rng, mean):
        return mean + 0.7 * rng.standard_t(3, len(mean))


@dataclass
class Stream(Family):
    """One machine for the whole log, judged by its average. Cooling it pays if the load is high."""

    noise: int = 3
    actions = ("run", "cool")
    objective = {"average": True}  # noqa: RUF012

    def draw(self, rng, n):
        return _normal(rng, n, "heat load")

    def practice(self, s):
        return _either(0.1 + 0.8 * expit(2 * s["heat"]))

    def reward(self, s, a, stage):
        return -s["heat"] - 0.8 * a

    def move(self, rng, s, a):
        heat = (
            0.6 * s["heat"] + 0.2 - 0.8 * a * expit(2 * s["load"]) + 0.5 * rng.normal(size=len(a))
        )
        idle = {name: _drift(rng, s[name]) for name in ("n0", "n1") if name in s}
        return {"heat": heat, "load": _drift(rng, s["load"]), **idle}

    def best(self, s, stage):
        return 1 * (expit(2 * s["load"]) > 0.4)

    def rows(self, count, seed):
        rng, steps = np.random.default_rng(seed), []
        s = self.start(rng, 1)
        for _ in range(count):
            a = _drawn(rng, self.practice(s))
            steps.append(logged(s) | {"action": a, "reward": self.paid(rng, self.reward(s, a, 0))})
            s = s | self.move(rng, s, a)
        columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
        return pl.DataFrame(columns | {"action": np.array(self.actions)[columns["action"]]})


@dataclass
class Course(Care):
    """Care for twelve weeks, with no discount."""

    objective = {"horizon": 12}  # noqa: RUF012
    length = 12

    def best(self, s, stage):
        """Nearly: as for ever, but with nothing spent in the last two weeks."""
        return super().best(s, stage) * (stage < 10)


@dataclass
class Clinics(Family):
    """One decision, in 150 clinics that differ in their outcomes and in how often they treat."""

    noise: int = 2
    numbered: bool = False

    def draw(self, rng, n):
        clinic = rng.integers(150, size=n)
        level = np.random.default_rng(3).normal(size=150)[clinic]
        name = clinic if self.numbered else np.char.add("c", clinic.astype(str))
        return _normal(rng, n, "age") | {"clinic": name, "_level": level}

    def practice(self, s):
        return _either(0.1 + 0.8 * expit(1.5 * s["_level"]))

    def reward(self, s, a, stage):
        return s["_level"] + a * (0.3 * s["age"] - 0.1)


@dataclass
class Spending(Family):
    """One decision. Spending, its noise and what a voucher adds all grow with a skewed income."""

    def draw(self, rng, n):
        return {"income": rng.lognormal(size=n), "age": rng.integers(18, 80, n)}

    def practice(self, s):
        return _either(0.05 + 0.9 * expit(np.log(s["income"])))

    def reward(self, s, a, stage):
        return s["income"] * (1 + 0.4 * a * (s["age"] < 45)) - 0.25 * a

    def paid(self, rng, mean):
        return mean * rng.lognormal(-0.125, 0.5, len(mean))


@dataclass
class Diffuse(Family):
    """One decision that has no effect. Thirty columns each move it, and the reward, a little."""

    noise: int = 0

    def draw(self, rng, n):
        s = {f"x{i}": rng.normal(size=n) for i in range(30)}
        return s | {"_sum": sum(s.values()) / np.sqrt(30)}

    def practice(self, s):
        return _either(expit(0.5 * s["_sum"]))

    def reward(self, s, a, stage):
        return s["_sum"] / 3


FAMILIES = {
    "confounded": Triage(),
    "confounded, no effect": Triage(effect=0),
    "nearly deterministic": Triage(sharp=12, explore=0.01),
    "deterministic": Triage(sharp=1e3, explore=0),
    "binned, no effect": Triage(noise=0, effect=0, bins={"severity": 5}),
    "steps": Boxes(),
    "steps, no effect": Boxes(effect=0),
    "interactions": Crossed(),
    "rare rewards": Conversions(),
    "rare rewards, no effect": Conversions(effect=0),
    "propensities": Season(),
    "clustered, no effect": Users(noise=0),
    "clustered, with columns": Users(effect=0.4),
    "care": Care(),
    "care, nearly deterministic": Care(sharp=4, explore=0.02),
    "care, no effect": Care(effect=0, cost=0),
    "care, binned": Care(noise=0, sharp=3, bins={"risk": 3, "engagement": 3}),
    "steps over time": Accounts(),
    "endings": Churn(),
    "two stages": Trial(),
    "engines": Engines(),
    "many faint columns": Faint(),
    "one stream, average": Stream(),
    "long horizon": Course(),
    "many levels": Clinics(),
    "numbered levels": Clinics(numbered=True),
    "skewed rewards": Spending(),
    "many weak confounders": Diffuse(),
    "steps, partly binned": Boxes(bins={"age": [-0.2, 0.5]}),
    "ten users": Users(noise=0, effect=1.0, count=10),
}
