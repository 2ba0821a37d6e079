"""A Q-network. A hidden layer is linear, then layer norm, then ReLU. Convolutions have no norm."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.standalone.runtime.greedy import finite_numbers


class Network(NamedTuple):
    numeric: np.ndarray
    ranges: Any
    """The first value and the count of values of each number, if they are one-hot inputs too."""
    horizon: int
    """If there is one, the first input is the number of steps left."""
    centre: np.ndarray
    spread: np.ndarray
    layers: tuple[np.ndarray, ...]
    """Each has a row for each input, then a row of biases."""
    floor: float
    action_inputs: int
    """How many of the inputs, at the end, say which action is rated."""
    pixels: Any = None
    """If the numbers are an image: where each lies among them, by place and channel."""
    convolutions: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    """For each, the places in every window, and its weights."""

    def scores(self, row: np.ndarray, stage: int) -> np.ndarray:
        """A dueling network's last output adds the same to every action, so it is left aside."""
        numbers, first = finite_numbers(row, self.numeric), self.layers[0]
        reals = np.array([self.horizon - stage, *numbers] if self.horizon else numbers, np.float32)
        reals = (reals - self.centre) / self.spread
        if self.convolutions:
            left, image = np.split(reals, [bool(self.horizon)])
            image = image[self.pixels]
            for windows, layer in self.convolutions:
                image = image[windows].reshape(len(windows), -1)
                image = np.maximum(layer[-1] + image @ layer[:-1], 0)
            reals = np.append(left, image)
        units = first[-1] + reals @ first[: len(reals)]
        if self.ranges is not None:
            ranks, counts = numbers - self.ranges[0], self.ranges[1]
            if ((ranks < 0) | (ranks >= counts) | (ranks % 1 != 0)).any():
                raise ValueError(f"The state {numbers.tolist()} is outside the observation space.")
            ones = len(self.centre) + np.cumsum(counts) - counts + ranks
            units = units + first[ones.astype(int)].sum(axis=0)
        if self.action_inputs:
            units = units + first[-1 - self.action_inputs : -1]
        for layer in self.layers[1:]:
            units = units - units.mean(axis=-1, keepdims=True)
            units = units / np.sqrt((units**2).mean(axis=-1, keepdims=True) + self.floor)
            units = layer[-1] + np.maximum(units, 0) @ layer[:-1]
        return units.ravel()
