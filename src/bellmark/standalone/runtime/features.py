"""Weights on features of a point in the unit box."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.standalone.runtime.greedy import finite_numbers


class Linear(NamedTuple):
    basis: Any
    """Its `features(point)` gives which features are not 0, and their values."""
    numeric: np.ndarray
    low: np.ndarray
    stretch: np.ndarray
    weights: np.ndarray
    """By stage, action and feature."""

    def scores(self, row: np.ndarray, stage: int) -> np.ndarray:
        point = np.clip((finite_numbers(row, self.numeric) - self.low) * self.stretch, 0.0, 1.0)
        active, values = self.basis.features(point)
        return np.cumsum(self.weights[stage][:, active] * values, axis=1)[:, -1]  # summed in order


class Tiling(NamedTuple):
    offsets: np.ndarray
    strides: np.ndarray
    tiles: int
    room: int
    hashed: bool

    def features(self, point: np.ndarray) -> tuple[Any, Any]:
        codes = ((point * self.tiles + self.offsets).astype(np.uint64) * self.strides).sum(axis=1)
        if self.hashed:
            codes = (codes >> np.uint64(32)) * np.uint64(self.room) >> np.uint64(32)
        return np.arange(len(codes)) * self.room + codes.astype(np.int64), 1.0


class Waves(NamedTuple):
    waves: np.ndarray

    def features(self, point: np.ndarray) -> tuple[Any, Any]:
        return slice(None), np.cos(np.pi * (self.waves * point).sum(axis=1))


class Bumps(NamedTuple):
    centres: np.ndarray
    sharpness: float

    def features(self, point: np.ndarray) -> tuple[Any, Any]:
        return slice(None), np.exp(-self.sharpness * ((point - self.centres) ** 2).sum(axis=1))


class Powers(NamedTuple):
    powers: np.ndarray

    def features(self, point: np.ndarray) -> tuple[Any, Any]:
        return slice(None), ((2.0 * point - 1.0) ** self.powers).prod(axis=1)
