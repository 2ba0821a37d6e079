"""Which states are images, and the convolutions with which the built-in network reads them."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SMALLEST_SIDE, _COARSE_SIDE = 5, 12
_FIRST_FILTERS, _MOST_FILTERS = 16, 32


class Convolution(NamedTuple):
    """A dense layer that is applied to every window of an image."""

    windows: np.ndarray
    """A row for each window, with the numbers of the places that it covers."""
    channels: int
    filters: int


def spatial_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """Height and width are the neighbouring axes that are equal, or else longest. All the others
    are channels, such as colours and stacked frames.
    """

    def likelihood(axis: int) -> tuple[bool, int]:
        least, most = sorted(shape[axis : axis + 2])
        return least == most >= _SMALLEST_SIDE, least

    first = max(range(len(shape) - 1), key=likelihood)
    return first, first + 1


def is_image(shape: tuple[int, ...], bounds: tuple[np.ndarray, np.ndarray] | None) -> bool:
    """Where the `bounds` differ from place to place, it is a table of unlike quantities."""
    if len(shape) < 2 or min(shape[axis] for axis in spatial_axes(shape)) < _SMALLEST_SIDE:
        return False
    ends, axes = [each.reshape(shape) for each in bounds or ()], spatial_axes(shape)
    return all((each.min(axes) == each.max(axes)).all() for each in ends)


def pixels_by_place(shape: tuple[int, ...]) -> np.ndarray:
    """The position of each of an image's numbers, in a row for each place."""
    positions = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    positions = np.moveaxis(positions, spatial_axes(shape), (0, 1))
    return positions.reshape(math.prod(positions.shape[:2]), -1)


@functools.cache
def convolutions(shape: tuple[int, ...]) -> list[Convolution]:
    """Windows of 4 × 4 halve the image until it is coarse, and one of 3 × 3 comes last."""
    sides, layers = tuple(shape[axis] for axis in spatial_axes(shape)), list[Convolution]()
    channels, filters = math.prod(shape) // math.prod(sides), _FIRST_FILTERS
    while True:
        size, stride = (4, 2) if min(sides) > _COARSE_SIDE else (3, 1)
        places = np.arange(math.prod(sides), dtype=np.int32).reshape(sides)
        places = np.pad(places, [(0, side % stride) for side in sides], "edge")  # none is left out
        windows = sliding_window_view(places, (size, size))[::stride, ::stride]
        layers.append(Convolution(windows.reshape(-1, size * size), channels, filters))
        if stride == 1:
            return layers
        sides, channels, filters = windows.shape[:2], filters, _MOST_FILTERS
