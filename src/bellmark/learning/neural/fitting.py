"""Everything that runs in JAX, on a GPU if it has one: targets, and gradient steps toward them."""

import contextlib
import functools
import math
import shutil
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.compilation_cache import compilation_cache
from jax.flatten_util import ravel_pytree

from bellmark._cache import cache_folder
from bellmark.base.errors import ModelError
from bellmark.learning.neural.network import NORM_FLOOR, Numbers, Shape

_ADAM = optax.scale_by_adam(b2=0.99)
_compiling = threading.Lock()


def first_custom_weights(shape: Shape, seed: int) -> np.ndarray:
    """Start a user's network, and check that it gives what is needed."""
    inputs = jnp.zeros((3, shape.inputs), jnp.float32)
    parameters = shape.network.init(jax.random.key(seed), inputs)
    given = jax.eval_shape(shape.network.apply, parameters, inputs).shape
    if given != (3, shape.outputs) and not (given == (3,) and shape.outputs == 1):
        raise ModelError(
            f"For inputs of shape {inputs.shape}, the network gives shape {given}. "
            f"It must give {(3, shape.outputs)}."
        )
    return np.array(ravel_pytree(parameters)[0], np.float32)


def _unpack(shape: Shape, weights: Any) -> Any:
    """The network's parameters, from the one vector that holds them all."""
    if shape.network is None:
        sizes = pairwise(shape.sizes)
        layout: Any = [(np.empty((rows, width)), np.empty(width)) for rows, width in sizes]
    else:
        inputs = jnp.zeros((3, shape.inputs), jnp.float32)
        layout = jax.eval_shape(lambda: shape.network.init(jax.random.key(0), inputs))
    leaves, tree = jax.tree.flatten(layout)
    parts = jax.lax.split(weights, [math.prod(leaf.shape) for leaf in leaves])
    shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    return jax.tree.unflatten(tree, shaped)


def _apply(shape: Shape, parameters: Any, inputs: Any) -> Any:
    if shape.network is not None:
        return shape.network.apply(parameters, inputs).reshape(len(inputs), -1).astype(jnp.float32)
    for matrix, biases in parameters[:-1]:
        units = inputs @ matrix + biases[None]
        units -= units.mean(axis=1, keepdims=True)
        variance = (units * units).mean(axis=1, keepdims=True)
        inputs = jax.nn.relu(units * jax.lax.rsqrt(variance + NORM_FLOOR))
    outputs = inputs @ parameters[-1][0] + parameters[-1][1][None]
    if shape.dueling:  # Wang and others (2016)
        advantages, value = outputs[:, :-1], outputs[:, -1:]
        return value + advantages - advantages.mean(axis=1, keepdims=True)
    return outputs


def _inputs(shape: Shape, numbers: Numbers, rows: Any) -> Any:
    reals = (rows[:, : shape.reals] - numbers.centre[None]) / numbers.spread[None]
    if not shape.codes:
        return reals
    ones = jax.nn.one_hot(rows[:, shape.reals :].astype(jnp.int32), shape.levels, dtype=jnp.float32)
    return jnp.concatenate([reals, ones.sum(axis=1)], axis=1)


def _chosen(shape: Shape, parameters: Any, inputs: Any, actions: Any) -> Any:
    """The network's output for one action in each state."""
    chosen = jax.nn.one_hot(actions, shape.actions, dtype=jnp.float32)
    if shape.action_input:
        return _apply(shape, parameters, jnp.concatenate([inputs, chosen], axis=1))[:, 0]
    return (_apply(shape, parameters, inputs) * chosen).sum(axis=1)


def _values(shape: Shape, numbers: Numbers, rows: Any) -> Any:
    parameters, inputs = _unpack(shape, numbers.weights), _inputs(shape, numbers, rows)
    if not shape.action_input:
        return numbers.scale[None] * _apply(shape, parameters, inputs)

    def of_action(action: Any) -> Any:
        return _chosen(shape, parameters, inputs, jnp.full(len(rows), action))

    return numbers.scale[None] * jax.lax.map(of_action, jnp.arange(shape.actions)).T


predict = jax.jit(_values, static_argnums=0)


def _next_value(values: Any, judged_by: Any, allowed: Any) -> Any:
    """The entry of `values` for the allowed action that `judged_by` rates highest."""
    best = jnp.where(allowed, judged_by, -jnp.inf).argmax(axis=1)
    return jnp.take_along_axis(values, best[:, None], axis=1)[:, 0]


def _descend(shape: Shape, numbers: Numbers, moments: Any, alpha: Any, batches: Any) -> Any:
    """An Adam step on each batch of (rows, actions, targets, importance). Gives the new weights
    and moments, and each error as it stood before its step.
    """
    unit = jnp.where(numbers.scale > 0, numbers.scale, 1)

    def loss(parameters: Any, rows: Any, actions: Any, targets: Any, importance: Any) -> Any:
        predicted = _chosen(shape, parameters, _inputs(shape, numbers, rows), actions)
        errors = predicted - targets / unit
        # Squared, since a clipped loss finds the median of noisy targets and not their mean.
        return (importance * errors * errors).mean(), errors

    def step(carried: Any, batch: Any) -> Any:
        weights, adam = carried
        gradients, errors = jax.grad(loss, has_aux=True)(_unpack(shape, weights), *batch)
        direction, adam = _ADAM.update(ravel_pytree(gradients)[0], adam)
        return (weights - alpha * direction, adam), errors

    start = numbers.weights, optax.ScaleByAdamState(*moments)
    (weights, adam), errors = jax.lax.scan(step, start, batches)
    return weights, tuple(adam), errors.ravel()


def fit_lambda_returns(
    shape: Shape, numbers: Numbers, moments: Any, alpha: Any, tape: Any, fading: Any, order: Any
) -> Any:
    """Q(λ) on one rollout (Gallici and others, 2025). `fading`, with a row for each turn of the
    worlds, is the share of the next step's return in each target. `order` lists the batches.
    """
    values = _values(shape, numbers, tape.next_rows)
    best = _next_value(values, values, tape.next_allowed)

    def back(later: Any, step: Any) -> Any:
        reward, discount, next_value, share = step
        target = reward + discount * (next_value + share * (later - next_value))
        return target, target

    steps = [each.reshape(fading.shape) for each in (tape.rewards, tape.discounts, best, fading)]
    targets = jax.lax.scan(back, jnp.zeros_like(fading[0]), steps, reverse=True)[1].ravel()
    batches = tape.rows[order], tape.actions[order], targets[order], jnp.ones(len(order), "float32")
    return _descend(shape, numbers, moments, alpha, batches)


def fit_replayed(
    shape: Shape, numbers: Numbers, moments: Any, alpha: Any, tape: Any, lagging: Any, shares: Any
) -> Any:
    """Q-learning on replayed steps (Mnih and others, 2015). `shares`, with a row for each batch,
    is their importance. `lagging` holds the weights that value the next action and, for double
    Q-learning (van Hasselt, Guez and Silver, 2016), those that choose it.
    """
    values = [_values(shape, numbers._replace(weights=each), tape.next_rows) for each in lagging]
    targets = tape.rewards + tape.discounts * _next_value(values[0], values[-1], tape.next_allowed)
    steps = tape.rows, tape.actions, targets
    batches = [each.reshape(*shares.shape, *each.shape[1:]) for each in steps]
    return _descend(shape, numbers, moments, alpha, (*batches, shares))


def run(fit: Callable[..., Any], shape: Shape, *arguments: Any) -> Any:
    """Call `fit`, compiled, and give its results as NumPy arrays."""
    leaves, tree = jax.tree.flatten(arguments)
    kinds = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return jax.tree.map(np.array, _compiled(fit, shape, tree, kinds)(*arguments))


@functools.lru_cache(maxsize=32)
def _compiled(fit: Callable[..., Any], shape: Shape, tree: Any, kinds: Any) -> Any:
    arguments = jax.tree.unflatten(tree, [jax.ShapeDtypeStruct(*kind) for kind in kinds])
    lowered = jax.jit(fit, static_argnums=0).lower(shape, *arguments)
    with _compiling:
        with contextlib.suppress(Exception), _disk_cache(strict=True):
            return lowered.compile()
        shutil.rmtree(cache_folder() / "jax", ignore_errors=True)  # JAX never mends a damaged file
        with _disk_cache(strict=False):
            return lowered.compile()


@contextlib.contextmanager
def _disk_cache(strict: bool) -> Iterator[None]:
    """Use Bellmark's cache unless the user has set one, and leave JAX's settings as they were."""
    folder = cache_folder() / "jax"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if jax.config.values["jax_compilation_cache_dir"] or not folder.is_dir():
        yield
        return
    ours = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
        "jax_raise_persistent_cache_errors": strict,
    }
    theirs = {name: jax.config.values[name] for name in ours}
    try:
        _configure(ours)
        yield
    finally:
        _configure(theirs)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
