"""A Q-network: its shape, its numbers, and the built-in one as compiled code.

JAX trains a network, but a call into JAX costs as much as dozens of steps of a small one. So the
built-in perceptron also runs here, inside the loop that plays, and its policy needs no JAX at all.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, inline, lean_kernel, record
from bellmark.base.errors import ModelError
from bellmark.learning.neural.images import convolutions

MAX_WEIGHTS = 50_000_000
NORM_FLOOR = 1e-5
"""Added to a layer's variance before dividing by it."""
_COMPILED_WEIGHTS = 300_000
"""Beyond this many, JAX's batched products are the faster way to act."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    """All that decides what JAX compiles. The sizes of a row are its `Inputs`'."""

    reals: int
    codes: int
    levels: int
    actions: int
    hidden: tuple[int, ...]
    dueling: bool
    action_input: bool
    network: Any = field(default=None, hash=False)
    """The user's own, in place of the built-in one."""
    image: tuple[int, ...] = ()
    copies: int = 1
    """2 while a second set of weights, after the first, learns what the first's policy earns."""

    @property
    def inputs(self) -> int:
        return self.reals + self.levels + self.actions * self.action_input

    @property
    def outputs(self) -> int:
        return 1 if self.action_input else self.actions + self.dueling

    @property
    def convolves(self) -> bool:
        return self.network is None and bool(self.image)

    @property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each of the built-in network's. Its weights are a row for each
        input, then a row of biases.
        """
        layers, inputs = [], self.inputs
        if self.image:
            *_, last = stack = convolutions(self.image)
            layers = [(each.windows.shape[1] * each.channels, each.filters) for each in stack]
            inputs += len(last.windows) * last.filters - math.prod(self.image)
        return [*layers, *pairwise((inputs, *self.hidden, self.outputs))]

    @property
    def weight_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self.layers)

    @property
    def paces(self) -> np.ndarray:
        """With convolutions, each weight's share of the step size. Adam moves all weights about
        equally far, so a layer that reads a whole image would otherwise outrun the rest.
        """
        inputs, outputs = np.array(self.layers * self.copies).T
        return np.repeat(np.float32(np.minimum(1, 8 / np.sqrt(inputs))), (inputs + 1) * outputs)

    def last_layer_times(self, factor: float) -> np.ndarray:
        """A factor for each built-in weight, which makes the outputs `factor` times as large."""
        factors, (inputs, outputs) = np.ones(self.weight_count, np.float32), self.layers[-1]
        factors[-(inputs + 1) * outputs :] = factor
        return np.tile(factors, self.copies)

    def matrices(self, weights: np.ndarray) -> list[np.ndarray]:
        """The built-in network's `weights`, layer by layer."""
        ends = np.cumsum([(inputs + 1) * outputs for inputs, outputs in self.layers])
        pieces = zip(np.split(np.asarray(weights), ends), self.layers, strict=False)
        return [piece.reshape(-1, outputs) for piece, (_, outputs) in pieces]

    def widened(self, weights: np.ndarray, actions: int) -> np.ndarray:
        """The built-in network's `weights`, with zeros for more `actions`."""
        if len(weights) > self.weight_count:
            return np.hstack([self.widened(each, actions) for each in np.split(weights, 2)])
        matrices, more = self.matrices(weights), actions - self.actions
        if self.action_input:
            first = -1 - len(self.hidden)
            matrices[first] = np.insert(matrices[first], [-1] * more, 0, axis=0)
        else:
            matrices[-1] = np.insert(matrices[-1], [self.actions] * more, 0, axis=1)
        return np.concatenate(matrices, axis=None)

    def first_weights(self, rng: np.random.Generator) -> np.ndarray:
        if self.weight_count > MAX_WEIGHTS:
            raise ModelError(
                f"A network with layers of {self.layers} has over {MAX_WEIGHTS:,} weights. "
                "Use smaller hidden layers, or a network of your own."
            )
        (*hidden, last), layers = self.layers, list[np.ndarray]()
        for inputs, outputs in hidden:
            sparse = not layers and not self.image
            active = self.reals + self.codes + self.action_input if sparse else inputs
            # Biases are random too: without them, layer norm would hide the size of the input.
            layers.append(rng.normal(0, 1 / math.sqrt(active + 1), (inputs + 1) * outputs))
            if self.image and len(layers) == 1:
                layers[0][-outputs:] = 0  # so that an empty window excites nothing
        layers.append(np.zeros((last[0] + 1) * last[1]))
        return np.concatenate(layers, dtype=np.float32)


class Numbers(NamedTuple):
    """Q(s) = `scale` × network((s − `centre`) / `spread`), so that no problem needs rescaling."""

    weights: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    scale: np.ndarray


@record
class Perceptron(NamedTuple):
    """The built-in network: each hidden layer is linear, then layer norm, then ReLU."""

    numbers: Numbers
    sizes: np.ndarray
    dueling: bool
    action_input: bool
    scratch: np.ndarray

    def prepare(self) -> None:
        pass

    def rate(self, world: int, row: np.ndarray, allowed: np.ndarray, values: np.ndarray) -> None:
        """Fill `values`, at least where `allowed`."""
        scale, count = self.numbers.scale[0], len(values)
        for run in range(count if self.action_input else 1):
            if self.action_input and not allowed[run]:
                continue
            action = self.sizes[0] - count + run if self.action_input else -1
            outputs = self.scratch[_forward(self, row, action)]
            if self.action_input:
                values[run] = scale * outputs[0]
                continue
            shift = outputs[count] - _mean(outputs[:count]) if self.dueling else 0.0
            for each in range(count):
                values[each] = scale * (outputs[each] + shift)


@inline
def _forward(network: Perceptron, row: np.ndarray, action: int) -> int:
    """Leave the outputs in the row of `scratch` whose number is given."""
    weights, centre, spread, _ = network.numbers
    sizes, scratch, reals, first = network.sizes, network.scratch, len(centre), 0
    for entry in range(reals):
        scratch[0, entry] = (row[entry] - centre[entry]) / spread[entry]
    for layer in range(1, len(sizes)):
        width, last = sizes[layer], first + (sizes[layer - 1] + 1) * sizes[layer]
        matrix, outputs = weights[first:last], scratch[layer, :width]
        biases = matrix[len(matrix) - width :]
        for unit in range(width):
            outputs[unit] = biases[unit]
        _add_product(
            scratch[layer - 1, : reals if layer == 1 else sizes[layer - 1]], matrix, outputs
        )
        if layer == 1:
            for entry in range(reals, len(row)):
                _add_row(matrix, reals + int(row[entry]), np.float32(1), outputs)
            if action >= 0:
                _add_row(matrix, action, np.float32(1), outputs)
        if layer < len(sizes) - 1:
            _normalise_and_rectify(outputs)
        first = last
    return len(sizes) - 1


@inline
def _add_product(inputs: np.ndarray, matrix: np.ndarray, outputs: np.ndarray) -> None:
    width, whole = len(outputs), len(inputs) // 4 * 4
    for at in range(0, whole, 4):  # four rows at a time, to store each output less often
        one, two = matrix[at * width :], matrix[(at + 1) * width :]
        three, four = matrix[(at + 2) * width :], matrix[(at + 3) * width :]
        a, b, c, d = inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]
        for unit in range(width):
            outputs[unit] += (a * one[unit] + b * two[unit]) + (c * three[unit] + d * four[unit])
    for at in range(whole, len(inputs)):
        _add_row(matrix, at, inputs[at], outputs)


@inline
def _add_row(matrix: np.ndarray, at: int, factor: np.float32, outputs: np.ndarray) -> None:
    row = matrix[at * len(outputs) :]
    for unit in range(len(outputs)):
        outputs[unit] += factor * row[unit]


@inline
def _mean(numbers: np.ndarray) -> np.float32:
    total = np.float32(0)
    for at in range(len(numbers)):
        total += numbers[at]
    return total / np.float32(len(numbers))


@inline
def _normalise_and_rectify(units: np.ndarray) -> None:
    mean, squares = _mean(units), np.float32(0)
    for at in range(len(units)):
        squares += (units[at] - mean) * (units[at] - mean)
    factor = np.float32(1 / math.sqrt(squares / len(units) + NORM_FLOOR))
    for at in range(len(units)):
        units[at] = max(np.float32(0), (units[at] - mean) * factor)


@record
class Delegate(NamedTuple):
    """A network that Python runs, for all the worlds at once."""

    on_prepare: int
    values: np.ndarray

    def prepare(self) -> None:
        call_python(self.on_prepare)

    def rate(self, world: int, row: np.ndarray, allowed: np.ndarray, values: np.ndarray) -> None:
        for action in range(len(values)):
            values[action] = self.values[world, action]


def runs_compiled(shape: Shape) -> bool:
    return shape.network is None and not shape.image and shape.weight_count <= _COMPILED_WEIGHTS


def perceptron(shape: Shape, numbers: Numbers) -> Perceptron:
    # Copies that JAX or a file gave may be read-only, which would compile everything again.
    numbers = Numbers(*(np.require(each, np.float32, "W") for each in numbers))
    sizes = shape.inputs, *shape.hidden, shape.outputs
    scratch = np.empty((len(sizes), max(shape.reals, *sizes[1:])), np.float32)
    return Perceptron(numbers, np.array(sizes), shape.dueling, shape.action_input, scratch)


def action_values(shape: Shape, numbers: Numbers, rows: np.ndarray) -> np.ndarray:
    """The value of every action, for each of `rows`."""
    if shape.network is not None or shape.image:
        from bellmark.learning.neural.forward import predict

        return np.asarray(predict(shape, numbers, rows))
    values = np.empty((len(rows), shape.actions), np.float32)
    _rate_all(perceptron(shape, numbers), rows, np.ones(shape.actions, np.bool_), values)
    return values


@lean_kernel
def _rate_all(
    network: Perceptron, rows: np.ndarray, allowed: np.ndarray, values: np.ndarray
) -> None:
    for at in range(len(rows)):
        network.rate(at, rows[at], allowed, values[at])
