"""A network's outputs in JAX: the built-in one, or the user's own."""

import math
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from bellmark.base.errors import ModelError
from bellmark.learning.neural.images import convolutions, spatial_axes
from bellmark.learning.neural.network import NORM_FLOOR, Numbers, Shape


class _Stateless:
    """A Flax NNX module, which holds its own parameters, as `init` and `apply`."""

    def __init__(self, module: Any) -> None:
        self.nnx = nnx = sys.modules["flax.nnx"]
        self.graph, self.parameters, self.rest = nnx.split(module, nnx.Param, ...)

    def init(self, key: Any, inputs: Any) -> Any:
        return self.parameters

    def apply(self, parameters: Any, inputs: Any) -> Any:
        return self.nnx.merge(self.graph, parameters, self.rest)(inputs)


def _own(shape: Shape) -> Any:
    return shape.network if hasattr(shape.network, "apply") else _Stateless(shape.network)


def _example(shape: Shape) -> Any:
    return arranged(shape, jnp.zeros((3, shape.inputs), jnp.float32))


def first_custom_weights(shape: Shape, seed: int) -> np.ndarray:
    """Start a user's network, and check that it gives what is needed."""
    inputs, network = _example(shape), _own(shape)
    try:
        parameters = network.init(jax.random.key(seed), inputs)
        given = jax.eval_shape(network.apply, parameters, inputs).shape
    except Exception as error:
        raise ModelError(
            f"The network failed on inputs of shape {inputs.shape}. It is given nothing else, so "
            f"it cannot use dropout or batch norm; layer norm is fine. It said: {error}"
        ) from error
    if given != (3, shape.outputs) and not (given == (3,) and shape.outputs == 1):
        raise ModelError(
            f"For inputs of shape {inputs.shape}, the network gives shape {given}. "
            f"It must give {(3, shape.outputs)}."
        )
    return np.array(ravel_pytree(parameters)[0], np.float32)


def unpack(shape: Shape, weights: Any) -> list[Any]:
    """The parameters of each of the network's copies, from the one vector that holds them all."""
    if shape.network is None:
        layout: Any = [(np.empty((rows, width)), np.empty(width)) for rows, width in shape.layers]
    else:
        layout = jax.eval_shape(lambda: _own(shape).init(jax.random.key(0), _example(shape)))
    leaves, tree = jax.tree.flatten([layout] * shape.copies)
    parts = jax.lax.split(weights, [math.prod(leaf.shape) for leaf in leaves])
    shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    return jax.tree.unflatten(tree, shaped)


def arranged(shape: Shape, inputs: Any) -> Any:
    """Rows as a user's network gets them: an image keeps its shape unless more inputs join it."""
    alone = shape.image and math.prod(shape.image) == shape.inputs
    return inputs.reshape(-1, *shape.image) if alone else inputs


def standardised(shape: Shape, numbers: Numbers, rows: Any) -> Any:
    reals = (rows[:, : shape.reals] - numbers.centre[None]) / numbers.spread[None]
    if not shape.codes:
        return reals
    ones = jax.nn.one_hot(rows[:, shape.reals :].astype(jnp.int32), shape.levels, dtype=jnp.float32)
    return jnp.concatenate([reals, ones.sum(axis=1)], axis=1)


def _convolved(shape: Shape, parameters: Any, inputs: Any) -> Any:
    """`inputs`, with what the convolutions make of the image in its place."""
    before, pixels, after = jnp.split(
        inputs, [shape.reals - math.prod(shape.image), shape.reals], axis=1
    )
    spatial = [axis + 1 for axis in spatial_axes(shape.image)]
    units = jnp.moveaxis(pixels.reshape(-1, *shape.image), spatial, (1, 2))
    for layer, (matrix, biases) in zip(convolutions(shape.image), parameters, strict=False):
        # On a CPU, inside a loop, this is several times as fast as XLA's own convolution.
        windows = units.reshape(len(inputs), -1, layer.channels)[:, layer.windows]
        units = jax.nn.relu(windows.reshape(-1, len(matrix)) @ matrix + biases[None])
    return jnp.concatenate([before, units.reshape(len(inputs), -1), after], axis=1)


def _apply(shape: Shape, parameters: Any, inputs: Any) -> Any:
    if shape.network is not None:
        outputs = _own(shape).apply(parameters, arranged(shape, inputs))
        return outputs.reshape(len(inputs), -1).astype(jnp.float32)
    if shape.image:
        inputs = _convolved(shape, parameters, inputs)
    *hidden, last = parameters[-1 - len(shape.hidden) :]
    for matrix, biases in hidden:
        units = inputs @ matrix + biases[None]
        units -= units.mean(axis=1, keepdims=True)
        variance = (units * units).mean(axis=1, keepdims=True)
        inputs = jax.nn.relu(units * jax.lax.rsqrt(variance + NORM_FLOOR))
    outputs = inputs @ last[0] + last[1][None]
    if shape.dueling:  # Wang and others (2016)
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantages - advantages.mean(axis=1, keepdims=True)
    return outputs


def chosen(shape: Shape, parameters: Any, inputs: Any, actions: Any) -> Any:
    """The network's output for one action in each state."""
    taken = jax.nn.one_hot(actions, shape.actions, dtype=jnp.float32)
    if shape.action_input:
        return _apply(shape, parameters, jnp.concatenate([inputs, taken], axis=1))[:, 0]
    return (_apply(shape, parameters, inputs) * taken).sum(axis=1)


def values(shape: Shape, numbers: Numbers, rows: Any, copy: int = 0) -> Any:
    """The value of every action, for each of `rows`."""
    parameters, inputs = unpack(shape, numbers.weights)[copy], standardised(shape, numbers, rows)
    if not shape.action_input:
        return numbers.scale[None] * _apply(shape, parameters, inputs)

    def of_action(action: Any) -> Any:
        return chosen(shape, parameters, inputs, jnp.full(len(rows), action))

    return numbers.scale[None] * jax.lax.map(of_action, jnp.arange(shape.actions)).T


predict = jax.jit(values, static_argnums=0)
