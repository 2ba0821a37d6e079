"""What a problem asks for, stated with the same keywords everywhere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypedDict, cast

from bellmark.base.errors import ModelError, brief, check_count, check_number
from bellmark.base.messages import Remedy
from bellmark.model.terms.measures import measure_names, refuse_measures


class Settings(TypedDict, total=False):
    """The keywords that every builder and `replace` take. `None` is the same as absent."""

    discount: float | None
    horizon: int | None
    average: bool | None
    minimize: bool | None
    start: Any
    """A state, or a mapping from states to probabilities."""
    final_values: Any
    """What each state is worth when the horizon is reached: a mapping, function or array."""
    max_steps: int | None
    """A time limit. It cuts simulated episodes short; planning ignores it."""
    state_names: Sequence[str] | None
    """A name for each part of the state, where the states do not name them."""
    measures: Sequence[str] | Mapping[str, Any] | None
    """The names of quantities that are counted beside the reward. Arrays come in a mapping."""
    duration: str | None
    """The measure that is a step's time. The discount and the average are then per unit of it."""


@dataclass(frozen=True)
class Objective:
    """The quantity to optimise. Under `average` the discount is 1."""

    discount: float
    horizon: int | None = None
    average: bool = False
    minimize: bool = False
    measures: tuple[str, ...] = ()
    duration: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Objective":
        """The objective that a user's keywords state."""
        unknown = settings.keys() - Settings.__annotations__.keys()
        if unknown:
            known = ", ".join(Settings.__annotations__)
            raise ModelError(f"Unknown setting {min(unknown)!r}. The settings are {known}.")
        if not states_objective(settings):
            raise ModelError(
                "The objective is missing, and it changes the answer.",
                Remedy(
                    "Give a discount from 0 to 1 (such as {discount}), a horizon, or {average}.",
                    discount=0.95,
                    average=True,
                ),
            )
        for name in ("average", "minimize"):
            if (switch := settings.get(name)) not in (None, False, True):
                raise ModelError(f"{name} must be True or False, not {switch!r}.")
        discount, horizon = settings.get("discount"), settings.get("horizon")
        average = bool(settings.get("average"))
        if average and (horizon is not None or discount not in (None, 1)):
            raise ModelError("The average reward has no discount or horizon. Give only one.")
        if horizon is None and settings.get("final_values") is not None:
            raise ModelError("final_values are paid at the horizon, so give a horizon too.")
        return cls(
            1.0 if discount is None else check_number("discount", discount, 0, 1),
            None if horizon is None else check_count("horizon", horizon),
            average,
            bool(settings.get("minimize")),
            measure_names(settings.get("measures"), settings.get("duration")),
            settings.get("duration"),
        )

    def changed(self, changes: Settings) -> "Objective":
        """This objective with `changes`, dropping whatever they contradict."""
        kept: Settings = {"minimize": self.minimize, "duration": self.duration}
        if self.average and not states_objective(changes):
            kept["average"] = True
        elif not self.average and not changes.get("average"):
            kept.update({"discount": self.discount, "horizon": self.horizon})
        for name in measure_names(changes.get("measures"), changes.get("duration")):
            if name not in self.measures:
                known = f"Choose from {brief(self.measures)}, or name" if self.measures else "Name"
                raise ModelError(
                    f"The problem has no measure {brief(name)}.",
                    Remedy("{} it among the builder's {measures}.", known, measures=...),
                )
        return Objective.of({**kept, **changes, "measures": self.measures})

    @property
    def settings(self) -> Settings:
        """The keywords that state it."""
        return cast(Settings, asdict(self))

    @property
    def is_total(self) -> bool:
        """Whether rewards are simply added up until the episode ends."""
        return self.discount == 1 and not (self.horizon or self.average)

    @property
    def step_discount(self) -> float:
        """The most that one step's discount can be. A step may take next to no time."""
        return self.discount if self.duration is None else 1.0

    @property
    def duration_at(self) -> int | None:
        """The position of the duration among the measures."""
        return None if self.duration is None else self.measures.index(self.duration)

    @property
    def time_unit(self) -> str:
        return "step" if self.duration is None else "unit of time"

    @property
    def sign(self) -> float:
        """Multiplying by this turns the user's numbers into rewards to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def worst(self) -> float:
        """What is paid for something infeasible."""
        return math.inf if self.minimize else -math.inf

    @property
    def one_step(self) -> bool:
        """Whether only the first reward counts."""
        return self.discount == 0 or self.horizon == 1

    def __str__(self) -> str:
        parts = ["average per step"] if self.average else [f"discount {self.discount:g}"]
        if self.duration is not None and (self.average or self.discount < 1):
            parts = [f"{parts[0].removesuffix(' per step')} per unit of time"]
        if self.horizon is not None:
            parts.append(f"horizon {self.horizon}" + " steps" * (self.duration is not None))
        if self.minimize:
            parts.append("minimizing cost")
        return ", ".join(parts)


def states_objective(settings: Settings) -> bool:
    """Whether the keywords give a discount, a horizon or the average."""
    given = settings.get("discount") is not None or settings.get("horizon") is not None
    return given or bool(settings.get("average"))


def with_defaults(settings: Settings, defaults: Settings) -> Settings:
    """`settings` over `defaults`. Any stated objective replaces the default one whole.

    A problem whose `defaults` say nothing of measures has none.
    """
    if "measures" not in defaults:
        refuse_measures(settings)
    replaced = ("discount", "horizon", "average") if states_objective(settings) else ()
    merged = {name: value for name, value in defaults.items() if name not in replaced}
    merged.update({name: value for name, value in settings.items() if value is not None})
    return cast(Settings, merged)


def time_limit(settings: Settings, otherwise: int | None = None) -> int | None:
    """The checked `max_steps` of `settings`. A longer horizon takes the place of `otherwise`."""
    if otherwise is not None and otherwise < (settings.get("horizon") or 0):
        otherwise = None
    limit = settings.get("max_steps", otherwise)
    return None if limit is None else check_count("max_steps", limit)
