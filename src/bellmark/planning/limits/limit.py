"""A limit on a measure, as the user states it."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError, brief, check_number
from bellmark.base.messages import Remedy, Setting
from bellmark.model.mdp import MDP
from bellmark.planning.table import measure_rewards

MAX_LIMITS = 30
ROUNDING = 1e-9
"""A limit counts as kept if it is missed by no more than this share of the measure's size."""

Bounds = Mapping[str, float] | None


class Limit(NamedTuple):
    measure: str
    bound: float
    at_most: bool

    @property
    def sign(self) -> float:
        """Multiplying by this turns the measure into one that must be at least `floor`."""
        return -1.0 if self.at_most else 1.0

    @property
    def floor(self) -> float:
        return self.sign * self.bound

    def amounts(self, mdp: MDP) -> np.ndarray:
        """What each pair of the model's table pays toward `floor`."""
        return self.sign * measure_rewards(mdp, self.measure)

    def is_kept(self, amount: Any) -> bool:
        """An `Interval` is taken at its estimate."""
        amount = getattr(amount, "estimate", amount)
        return self.sign * amount >= self.floor - ROUNDING * abs(self.floor)

    def reaching(self, floor: float) -> "Limit":
        """The tightest limit of seven figures that a policy keeps if it reaches `floor`."""
        outward = Context(7, ROUND_CEILING if self.at_most else ROUND_FLOOR)
        bound = self.sign * (floor + ROUNDING / 10 * abs(floor))
        return self._replace(bound=float(outward.create_decimal(bound)) + 0.0)

    @property
    def setting(self) -> Setting:
        return Setting("at_most" if self.at_most else "at_least", {self.measure: self.bound})

    @property
    def range(self) -> str:
        return f"at {'most' if self.at_most else 'least'} {words.label(self.bound)}"

    def __str__(self) -> str:
        return f"{brief(self.measure)} {self.range}"


class Never(Limit):
    """A limit of 0 on a measure that has one sign. Any amount breaks it, so all can count alike."""

    def amounts(self, mdp: MDP) -> np.ndarray:
        return np.sign(super().amounts(mdp))

    @classmethod
    def if_it_is(cls, limit: Limit, mdp: MDP) -> Limit:
        column = mdp.whole_table.measures[:, mdp.measure_names.index(limit.measure)]
        return cls(*limit) if limit.bound == 0 and (limit.sign * column <= 0).all() else limit


def limits_of(mdp: MDP, at_most: Bounds, at_least: Bounds) -> tuple[Limit, ...]:
    limits = []
    for keyword, given in ("at_most", at_most), ("at_least", at_least):
        if given is not None and not hasattr(given, "items"):
            raise ModelError(
                f"A limit is a measure's name and a number, unlike {brief(given)}.",
                Remedy("Write it as in {}.", Setting(keyword, {"lost": 0.25})),
            )
        for name, bound in () if given is None else given.items():
            bound = check_number(f"The limit on {brief(check_measure(mdp, name))}", bound)
            limits.append(Limit(name, bound, keyword == "at_most"))
    if len(limits) > MAX_LIMITS:
        raise ModelError(f"There are {len(limits)} limits, and at most {MAX_LIMITS} can be kept.")
    return tuple(limits)


def check_measure(mdp: MDP, name: Any) -> str:
    if name not in mdp.measure_names:
        known = (
            f"Choose from {words.some(mdp.measure_names)}, or name" if mdp.measure_names else "Name"
        )
        raise ModelError(
            f"The model has no measure {brief(name)}.",
            Remedy("{} it among the model's {measures}.", known, measures=...),
        )
    return name


def out_of_reach(limit: Limit, kept: Sequence[Limit], floor: float, alone: float) -> ModelError:
    """Along with those `kept`, the measure of `limit` reaches only `floor`; or without, `alone`."""
    best, apart = limit.reaching(floor), limit.reaching(alone)
    others = f" along with {' and '.join(map(str, kept))}" * bool(kept)
    without = f", or {words.label(apart.bound)} with no other limit" * (apart != best)
    return ModelError(
        f"No policy keeps {limit}{others}. The {'least' if limit.at_most else 'most'} that can be "
        f"reached is {words.label(best.bound)}{without}.",
        Remedy("Give {}{}.", best.setting, ", or loosen another limit" * bool(without)),
    )
