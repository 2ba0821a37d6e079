"""Tabular ε-greedy Q-learning as a tuned JAX scan: the peer for the learning benchmarks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import bellmark as bm
from benchmarks.harness import seconds

_BLOCK = 8192


def jax_steps_per_second(mdp: bm.MDP, steps: int, seeds: int = 1) -> float:
    """The better rate of JAX's two generators, compile time excluded. Many seeds use `vmap`."""
    blocks = max(1, steps // _BLOCK)
    train = q_learning(mdp, blocks)
    run = jax.jit(train if seeds == 1 else jax.vmap(train))

    def rate(generator: str) -> float:
        keys = jax.random.split(jax.random.key(0, impl=generator), seeds)
        key = keys[0] if seeds == 1 else keys
        return seeds * blocks * _BLOCK / seconds(lambda: run(key).block_until_ready(), repeats=2)

    return max(map(rate, ("threefry2x32", "rbg")))


def q_learning(mdp: bm.MDP, blocks: int) -> Callable:
    """A function from a key to Q, with α = ε = 0.1.

    It has every advantage that we know of: float32, random numbers drawn in bulk, no bounds checks,
    and the present state's row of Q carried from step to step. Unrolling only slows it.
    """
    cumulative, *columns = _dense_tables(mdp)
    state_count, action_count, width = cumulative.shape
    cumulative = jnp.asarray(cumulative[..., :-1].reshape(state_count * action_count, -1))
    outcomes = jnp.asarray(np.stack(columns, axis=-1).reshape(-1, 3))
    starts = jnp.asarray(np.flatnonzero(mdp.start), jnp.int32)

    limit = mdp.max_steps or 2**31 - 1

    def pick(array, index):
        return array.at[index].get(mode="promise_in_bounds")

    def step(carry, bits):
        (q, state, age, row), actions = carry, jnp.arange(action_count)
        explore, chance = (bits[0] & 0xFFFF) / 2**16, (bits[1] >> 8) / 2**24
        drawn = ((bits[0] >> 16) * action_count >> 16).astype(jnp.int32)
        greedy = jnp.where(row == row.max(), 1 + (actions + drawn) % action_count, 0).argmax()
        action = jnp.where(explore < 0.1, drawn, greedy)
        pair = state * action_count + action
        outcome = pick(outcomes, pair * width + (pick(cumulative, pair) <= chance).sum())
        next_state, reward, ended = outcome[0].astype(jnp.int32), outcome[1], outcome[2]
        target = reward + mdp.discount * (1 - ended) * pick(q, next_state).max()
        moved = jnp.where(actions == action, row + 0.1 * (target - row), row)
        q = q.at[state].set(moved, mode="promise_in_bounds")
        over, start = (ended > 0) | (age >= limit - 1), (bits[1] % len(starts)).astype(jnp.int32)
        state = jnp.where(over, pick(starts, start), next_state)
        return (q, state, jnp.where(over, 0, age + 1), pick(q, state)), None

    def block(carry, key):
        return jax.lax.scan(step, carry, jax.random.bits(key, (_BLOCK, 2), jnp.uint32))[0], None

    def train(key):
        q = jnp.zeros((state_count, action_count))
        first = q, starts[0], jnp.int32(0), q[0]
        return jax.lax.scan(block, first, jax.random.split(key, blocks))[0][0]

    return train


def _dense_tables(mdp: bm.MDP) -> tuple[np.ndarray, ...]:
    choices, table = mdp.choices, mdp.transitions
    sizes = np.diff(table.first)
    pair = np.repeat(np.arange(choices.pair_count), sizes)
    place = (
        choices.pair_state[pair],
        choices.pair_action[pair],
        np.arange(len(pair)) - table.first[pair],
    )

    def dense(column: np.ndarray, dtype: type) -> np.ndarray:
        result = np.zeros((len(mdp.states), len(choices.actions), sizes.max()), dtype)
        result[place] = column
        return result

    return (
        dense(table.probability, np.float64).cumsum(axis=2).astype(np.float32),
        dense(table.next_state, np.float32),
        dense(table.reward, np.float32),
        dense(table.terminated, np.float32),
    )
