"""Choosing the parts of the state that a picture shows, and holding the others fixed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError, brief, check_number
from bellmark.base.messages import Remedy, Setting
from bellmark.output.parts import part_of
from bellmark.states.labels import Labels

_GRID_SIDE = 48


class Axis(NamedTuple):
    name: str
    values: list[Any]
    places: np.ndarray
    """Each drawn state's position in `values`."""


class Plane(NamedTuple):
    states: np.ndarray
    """The positions of those that are drawn."""
    axes: list[Axis]
    fixed: str
    """The values of the other parts, for a title."""


@dataclass(frozen=True)
class Focus:
    """The parts along each axis, and the values of others. A part is a name or a position."""

    x: str | int | None = None
    y: str | int | None = None
    where: Mapping[Any, Any] | None = field(default=None, hash=False)

    def __bool__(self) -> bool:
        return self.x is not None or self.y is not None or bool(self.where)

    def plane(self, states: Labels, actions: np.ndarray | int = 0) -> Plane:
        """By default the axes are the parts with most values, and the plane is the fullest.

        Of those that are as full, it is the one in which the states take most different `actions`.
        """
        names, actions = states.space.titles, np.broadcast_to(actions, len(states))
        parts = cache(partial(part_of, states))
        along, held = self.positions(names)
        kept, fixed = ~states.plain, {}
        for at, value in held.items():
            fixed[at] = _place(value, parts(at)[0], names[at])
            kept &= parts(at)[1] == fixed[at]
        if not kept.any():
            raise ModelError(f"No state has all of {brief(self.where)}. Fix fewer parts.")
        free = [at for at in range(len(names)) if at not in (*along, *held)]
        counts = {at: len(np.unique(states.matrix[kept, at])) for at in free}
        recurring = {at for at in free if counts[at] <= max(1, kept.sum() / 2)}
        widest = sorted((at for at in free if counts[at] > 1), key=lambda at: -counts[at])
        spare = sorted(widest[: along.count(None)]) or free[: along == [None, None]]
        along = [at if at is not None else spare.pop(0) if spare else None for at in along]
        for at in sorted(recurring - set(along)):  # a measurement in a log is left to vary
            fixed[at] = _most_telling(parts(at)[1][kept], actions[kept])
            kept &= parts(at)[1] == fixed[at]
        shown = [at for at in along if at is not None] or [0]
        said = (f"{names[at]}={_brief(parts(at)[0][fixed[at]])}" for at in sorted(fixed))
        axes = [_axis(names[at], parts(at)[0], parts(at)[1][kept]) for at in shown]
        return Plane(np.flatnonzero(kept), axes, ", ".join(said))

    def grid(self, met: Labels) -> Labels:
        """Evenly spaced states over the range of those `met`. Other parts take a middling value."""
        space, rows = met.space, np.asarray(met.matrix[~met.plain], float)
        names = space.titles
        along, held = self.positions(names)
        spare = (at for at in range(len(names)) if at not in (*along, *held))
        along = [next(spare, None) if at is None else at for at in along]
        sides = [np.nanquantile(column, [0.5], method="nearest") for column in rows.T]
        for at in (at for at in along if at is not None):
            side = np.linspace(np.nanmin(rows[:, at]), np.nanmax(rows[:, at]), _GRID_SIDE)
            sides[at] = np.unique(side if space.parts[at].kind == "real" else side.round())
        for at, value in held.items():
            if space.parts[at].kind != "category":
                check_number(names[at], value)
            elif value not in space.parts[at].levels:
                raise ModelError(
                    Labels(space.parts[at].levels).unknown(value, f"{names[at]} value")
                )
            sides[at] = space.parts[at].encode([value])
        return Labels(np.array(list(product(*sides))), space)

    def positions(self, names: list[str]) -> tuple[list[int | None], dict[int, Any]]:
        """Those of the parts along x and y, and of the parts that are held."""

        def position(part: Any, setting: str) -> int:
            if part in names or (type(part) is int and 0 <= part < len(names)):
                return names.index(part) if part in names else part
            remedy = Remedy("In {}, name {}.", Setting(setting), " or ".join(names[:20]))
            raise ModelError(f"The state has no part {brief(part)}.", remedy)

        if not isinstance(self.where, Mapping | None):
            remedy = Remedy("Write it as in {where}.", where={names[-1]: 0})
            raise ModelError(f"{brief(self.where)} does not map parts to their values.", remedy)
        along = [None if p is None else position(p, s) for s, p in (("x", self.x), ("y", self.y))]
        held = {position(part, "where"): value for part, value in (self.where or {}).items()}
        for at in along:
            if at is not None and (at in held or along[0] == along[1]):
                raise ModelError(f"The part {names[at]!r} is named twice. Give it one place.")
        return along, held


def _most_telling(places: np.ndarray, actions: np.ndarray) -> int:
    sizes, width = np.bincount(places), int(actions.max()) + 2
    variety = np.bincount(np.unique(places * np.int64(width) + actions + 1) // width)
    return int((variety * (sizes == sizes.max())).argmax())


def _brief(value: Any) -> str:
    return words.number(value, 4) if isinstance(value, float) else words.label(value, 20)


def _place(value: Any, values: Labels, name: str) -> int:
    """A number matches to the precision that it is shown in, and text matches what it spells."""
    shown = [words.label(each, 1000) for each in values]
    if value in values or words.label(value, 1000) not in shown:
        return values.position(value, f"{name} value")
    return shown.index(words.label(value, 1000))


def _axis(name: str, values: Labels, places: np.ndarray) -> Axis:
    present = values.take(np.unique(places))
    order = Labels(words.in_order(present))
    rank = np.array([order.find(each) for each in present])
    return Axis(name, list(order), rank[np.unique(places, return_inverse=True)[1]])
