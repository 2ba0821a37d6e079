"""Tiles, waves, bumps and powers: features for states that are a few numbers."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.base.errors import ModelError, check_count, check_number
from bellmark.learning.linear.box import Basis, Box
from bellmark.learning.linear.slots import Slots

MAX_TERMS = 100_000


def _limited(terms: Iterator[Any], basis: Basis) -> np.ndarray:
    listed = list(itertools.islice(terms, min(MAX_TERMS, 100 * MAX_TERMS // basis.dimensions) + 1))
    if next(terms, None) is not None or len(listed) > MAX_TERMS:
        raise ModelError(
            f"{type(basis).__name__} gives too many features for states of {basis.dimensions} "
            "numbers. Ask for fewer, or use Tiles or a neural learner."
        )
    return np.array(listed, np.float64)


@record
class TileEncoder(NamedTuple):
    box: Box
    offsets: np.ndarray
    strides: np.ndarray
    tiles: int
    room: int
    """The weights of one tiling."""
    hashed: bool

    def encode(self, slots: Slots, slot: int) -> None:
        self.box.place(slots, slot)
        for tiling in range(len(self.offsets)):
            code = np.uint64(0)
            for axis in range(len(self.strides)):
                tile = int(self.box.point[axis] * self.tiles + self.offsets[tiling, axis])
                code += np.uint64(tile) * self.strides[axis]
            if self.hashed:
                code = (code >> np.uint64(32)) * np.uint64(self.room) >> np.uint64(32)
            slots.put(slot, tiling * self.room + int(np.int64(code)), 1.0)


@dataclass(frozen=True)
class Tiles(Basis):
    """Tile coding: `tilings` grids, each `tiles` wide and shifted by part of a tile. The feature
    of the tile that holds the state is 1.

    Both follow the number of dimensions by default, and are 8 for one or two. If there are more
    than `size` tiles in all, they share `size` weights by hashing.
    `low` and `high` bound the state. By default they are the problem's, or follow the states met.

    >>> learner = bm.Sarsa(features=bm.features.Tiles(4, 3))
    >>> len(bm.learn(bm.problems.mountain_car(), learner, steps=100).weights)
    192
    """

    tilings: int | None = None
    tiles: int | None = None
    size: int = 2**17

    def __post_init__(self) -> None:
        super().__post_init__()
        tilings = 32 if self.tilings is None else check_count("tilings", self.tilings, 1, 1024)
        check_count("tiles", 1 if self.tiles is None else self.tiles, 1, 10**6)
        check_count("size", self.size, tilings, 2**24)

    @cached_property
    def _shape(self) -> tuple[int, int, int]:
        """The tilings, the tiles along an axis, and the weights of one tiling."""
        count = self.dimensions
        tilings = int(self.tilings or (8 if count <= 2 else 16 if count <= 4 else 32))
        tiles = int(self.tiles or (8 if count <= 2 else 4 if count <= 4 else 2))
        return tilings, tiles, min((tiles + 1) ** count, int(self.size) // tilings)

    def names(self) -> list[str]:
        tilings, _, room = self._shape
        return [
            f"tiling {tiling}, tile {tile}" for tiling in range(tilings) for tile in range(room)
        ]

    def scales(self) -> np.ndarray:
        return np.ones(self._shape[0] * self._shape[2])

    def most_entries(self, actions: int) -> int:
        return self._shape[0]

    def encoder(self) -> TileEncoder:
        (tilings, tiles, room), axes = self._shape, np.arange(self.dimensions)
        # Shifts of 1, 3, 5, ... keep the tilings off the diagonal (Miller and Glanz, 1996).
        offsets = np.outer(np.arange(tilings), 2 * axes + 1) % tilings / tilings
        hashed = room < (tiles + 1) ** self.dimensions
        if hashed:
            strides = np.random.SeedSequence(0).generate_state(len(axes), np.uint64)
        else:
            strides = ((tiles + 1) ** axes).astype(np.uint64)
        return TileEncoder(self.box(), offsets, strides, tiles, room, hashed)


@record
class WaveEncoder(NamedTuple):
    box: Box
    waves: np.ndarray

    def encode(self, slots: Slots, slot: int) -> None:
        self.box.place(slots, slot)
        for wave in range(len(self.waves)):
            phase = 0.0
            for axis in range(len(self.box.point)):
                phase += self.waves[wave, axis] * self.box.point[axis]
            slots.put(slot, wave, math.cos(math.pi * phase))


@dataclass(frozen=True)
class Fourier(Basis):
    """cos(π c·x) for every c of whole numbers up to `order` (Konidaris and others, 2011).

    A wave varies along at most `coupling` axes: by default all, or 2 if there are over four.
    `order` is by default 5 for one or two dimensions, and 3 for more.
    `low` and `high` bound the state. By default they are the problem's, or follow the states met.

    >>> learner = bm.Sarsa(features=bm.features.Fourier(2))
    >>> len(bm.learn(bm.problems.mountain_car(), learner, steps=100).weights)
    27
    """

    order: int | None = None
    coupling: int | None = None

    patience: ClassVar[float] = 150.0  # every update uses every wave, so use says little

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("order", "coupling"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1, MAX_TERMS)

    @cached_property
    def _waves(self) -> np.ndarray:
        count = self.dimensions
        order = int(self.order or (5 if count <= 2 else 3))
        coupling = min(count, int(self.coupling or (count if count <= 4 else 2)))
        waves = (
            np.bincount(np.array(axes, np.int64), rates, count)
            for varying in range(coupling + 1)
            for axes in itertools.combinations(range(count), varying)
            for rates in itertools.product(range(1, order + 1), repeat=varying)
        )
        return _limited(waves, self)

    def names(self) -> list[str]:
        return [f"cos {wave}" for wave in self._waves.astype(int).tolist()]

    def scales(self) -> np.ndarray:
        # Its authors divide each wave's step size by |c|, so that broad shapes are learned first.
        return np.sqrt(np.maximum(np.linalg.norm(self._waves, axis=1), 1.0))

    def encoder(self) -> WaveEncoder:
        return WaveEncoder(self.box(), self._waves)


@record
class BumpEncoder(NamedTuple):
    box: Box
    centres: np.ndarray
    sharpness: float

    def encode(self, slots: Slots, slot: int) -> None:
        self.box.place(slots, slot)
        for centre in range(len(self.centres)):
            distance = 0.0
            for axis in range(len(self.box.point)):
                distance += (self.box.point[axis] - self.centres[centre, axis]) ** 2
            slots.put(slot, centre, math.exp(-self.sharpness * distance))


@dataclass(frozen=True)
class Radial(Basis):
    """Gaussian bumps on a grid with `centres` along each axis: by default up to 10, as keeps the
    total under about 700. Their standard deviation is `width` times the grid's spacing.
    `low` and `high` bound the state. By default they are the problem's, or follow the states met.

    >>> learner = bm.Sarsa(features=bm.features.Radial(4))
    >>> len(bm.learn(bm.problems.mountain_car(), learner, steps=100).weights)
    48
    """

    centres: int | None = None
    width: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("centres", 2 if self.centres is None else self.centres, 2, MAX_TERMS)
        check_number("width", self.width, 1e-3, 1e3)

    @property
    def _across(self) -> int:
        return int(self.centres or min(10, max(2, int(730 ** (1 / self.dimensions)))))

    @cached_property
    def _grid(self) -> np.ndarray:
        return _limited(itertools.product(range(self._across), repeat=self.dimensions), self)

    def names(self) -> list[str]:
        return [f"bump {place}" for place in self._grid.astype(int).tolist()]

    def scales(self) -> np.ndarray:
        return np.ones(len(self._grid))

    def encoder(self) -> BumpEncoder:
        gaps = self._across - 1
        return BumpEncoder(self.box(), self._grid / gaps, (gaps / self.width) ** 2 / 2)


@record
class PowerEncoder(NamedTuple):
    box: Box
    powers: np.ndarray

    def encode(self, slots: Slots, slot: int) -> None:
        self.box.place(slots, slot)
        for term in range(len(self.powers)):
            product = 1.0
            for axis in range(len(self.box.point)):
                for _ in range(self.powers[term, axis]):
                    product *= 2.0 * self.box.point[axis] - 1.0
            slots.put(slot, term, product)


@dataclass(frozen=True)
class Polynomial(Basis):
    """Every product of up to `degree` of the state's numbers, each scaled to run from −1 to 1.

    `low` and `high` bound the state. By default they are the problem's, or follow the states met.

    >>> learner = bm.Sarsa(features=bm.features.Polynomial(2))
    >>> len(bm.learn(bm.problems.mountain_car(), learner, steps=100).weights)
    18
    """

    degree: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("degree", self.degree, 0, 100)

    @cached_property
    def _powers(self) -> np.ndarray:
        powers = (
            np.bincount(np.array(factors, np.int64), minlength=self.dimensions)
            for degree in range(int(self.degree) + 1)
            for factors in itertools.combinations_with_replacement(range(self.dimensions), degree)
        )
        return _limited(powers, self).astype(np.int64)

    def names(self) -> list[str]:
        return [
            " ".join(f"x{axis}" + f"^{n}" * (n > 1) for axis, n in enumerate(term) if n) or "1"
            for term in self._powers.tolist()
        ]

    def scales(self) -> np.ndarray:
        return np.ones(len(self._powers))

    def encoder(self) -> PowerEncoder:
        return PowerEncoder(self.box(), self._powers)
