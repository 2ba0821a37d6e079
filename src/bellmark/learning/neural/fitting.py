"""Learning in JAX, on a GPU if it has one: targets, and gradient steps toward them."""

import contextlib
import functools
import shutil
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.compilation_cache import compilation_cache
from jax.flatten_util import ravel_pytree

from bellmark._cache import cache_folder
from bellmark.learning.approximation.free_steps import REACH
from bellmark.learning.neural import forward
from bellmark.learning.neural.network import Numbers, Shape

_ADAM = optax.scale_by_adam(b2=0.99)
_DECAY = 0.1
"""An image has many pixels that do not matter, and decay keeps a network from fitting to them."""
_compiling = threading.Lock()


def _next_values(shape: Shape, numbers: Numbers, tape: Any, chooser: Any = None) -> Any:
    """What each copy of the network makes of the next action, in a row for each. That action is
    the allowed one that the first copy rates highest, with the weights `chooser` if given.
    """
    values = [forward.values(shape, numbers, tape.next_rows, at) for at in range(shape.copies)]
    rated = values[0]
    if chooser is not None:
        rated = forward.values(shape, numbers._replace(weights=chooser), tape.next_rows)
    best = jnp.where(tape.next_allowed, rated, -jnp.inf).argmax(axis=1)[:, None]
    first, *others = (jnp.take_along_axis(each, best, axis=1)[:, 0] for each in values)
    reach = jnp.where(tape.discounts[0] < tape.discounts[-1], REACH * abs(first), jnp.inf)
    return jnp.stack([first, *(jnp.clip(each, first - reach, first + reach) for each in others)])


def _descend(shape: Shape, numbers: Numbers, moments: Any, alpha: Any, batches: Any) -> Any:
    """An Adam step on each batch of (rows, actions, targets, importance). Gives the new weights
    and moments, and each error of the first copy as it stood before its step.
    """
    unit = jnp.where(numbers.scale > 0, numbers.scale, 1)[0]

    def loss(copies: Any, rows: Any, actions: Any, targets: Any, importance: Any) -> Any:
        inputs = forward.standardised(shape, numbers, rows)
        errors = [
            forward.chosen(shape, parameters, inputs, actions) - targets[:, at] / unit
            for at, parameters in enumerate(copies)
        ]
        # Squared, since a clipped loss finds the median of noisy targets and not their mean.
        return sum((importance * each * each).mean() for each in errors), errors[0]

    def step(carried: Any, batch: Any) -> Any:
        weights, adam = carried
        gradients, errors = jax.grad(loss, has_aux=True)(forward.unpack(shape, weights), *batch)
        direction, adam = _ADAM.update(ravel_pytree(gradients)[0], adam)
        if shape.convolves:
            direction = shape.paces * (direction + _DECAY * weights)
        return (weights - alpha * direction, adam), errors

    start = numbers.weights, optax.ScaleByAdamState(*moments)
    (weights, adam), errors = jax.lax.scan(step, start, batches)
    return weights, tuple(adam), errors.ravel()


def fit_lambda_returns(
    shape: Shape,
    numbers: Numbers,
    moments: Any,
    alpha: Any,
    tape: Any,
    fading: Any,
    order: Any,
    chooser: Any = None,
) -> Any:
    """Q(λ) on one rollout (Gallici and others, 2025). `fading`, with a row for each turn of the
    worlds, is the share of the next step's return in each target. `order` lists the batches.
    The weights `chooser`, if given, choose the next action.
    """

    def back(later: Any, step: Any) -> Any:
        reward, discount, next_value, share = step
        target = reward + discount * (next_value + share * (later - next_value))
        return target, target

    terms = tape.rewards, tape.discounts, _next_values(shape, numbers, tape, chooser)
    steps = *(each.T.reshape(*fading.shape, -1) for each in terms), fading[..., None]
    targets = jax.lax.scan(back, jnp.zeros_like(steps[1][0]), steps, reverse=True)[1]
    targets = targets.reshape(-1, shape.copies)
    batches = tape.rows[order], tape.actions[order], targets[order], jnp.ones(len(order), "float32")
    return _descend(shape, numbers, moments, alpha, batches)


def fit_replayed(
    shape: Shape, numbers: Numbers, moments: Any, alpha: Any, tape: Any, lagging: Any, shares: Any
) -> Any:
    """Q-learning on replayed steps (Mnih and others, 2015). `shares`, with a row for each batch,
    is their importance. `lagging` holds the weights that value the next action and, for double
    Q-learning (van Hasselt, Guez and Silver, 2016), those that choose it.
    """
    ahead = _next_values(shape, numbers._replace(weights=lagging[0]), tape, *lagging[1:])
    steps = tape.rows, tape.actions, (tape.rewards + tape.discounts * ahead).T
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
