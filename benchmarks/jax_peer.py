"""Tabular ε-greedy Q-learning as a tuned JAX scan: the peer for the learning benchmarks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import bellmark as bm
from benchmarks.harness import seconds

_BLOCK = 4096


def jax_steps_per_second(mdp: bm.MDP, steps: int, seeds: int = 1) -> float:
    """The best rate over several unrollings, compile time excluded. Many seeds use `vmap`."""
    blocks = max(1, steps // _BLOCK)
    keys = jax.random.split(jax.random.key(0, impl="rbg" if seeds == 1 else None), seeds)

    def rate(unroll: int) -> float:
        train = q_learning(mdp, blocks, unroll)
        run = jax.jit(train if seeds == 1 else jax.vmap(train))
        key = keys[0] if seeds == 1 else keys
        return seeds * blocks * _BLOCK / seconds(lambda: run(key).block_until_ready(), repeats=2)

    return max(map(rate, (1, 2, 4)))


def q_learning(mdp: bm.MDP, blocks: int, unroll: int = 1) -> Callable:
    """A function from a key to Q, with α = ε = 0.1.

    It has every advantage that we know of: float32, random numbers drawn in bulk, no bounds
    checks, no time limit, and ties left to the first action.
    """
    cumulative, next_states, rewards, discounts = map(jnp.asarray, _dense_tables(mdp))
    state_count, action_count, width = next_states.shape
    starts = jnp.asarray(np.flatnonzero(mdp.start), jnp.int32)

    def pick(array, *index):
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def step(carry, draws):
        (q, state), (forced, chance, restart) = carry, draws
        row = pick(q, state)
        action = jnp.where(forced < action_count, forced, jnp.argmax(row))
        outcome = jnp.sum(pick(cumulative, state, action)[: width - 1] <= chance)
        place = state, action, outcome
        next_state, discount = pick(next_states, *place), pick(discounts, *place)
        target = pick(rewards, *place) + discount * jnp.max(pick(q, next_state))
        old = pick(row, action)
        q = jax.lax.dynamic_update_slice(
            q,
            (old + 0.1 * (target - old))[None, None],
            (state, action),
            allow_negative_indices=False,
        )
        return (q, jnp.where(discount == 0, restart, next_state)), None

    def block(carry, key):
        explore, chance, restart = jax.random.uniform(key, (3, _BLOCK))
        forced = (explore * action_count / 0.1).astype(jnp.int32)
        draws = forced, chance, starts[(restart * len(starts)).astype(jnp.int32)]
        return jax.lax.scan(step, carry, draws, unroll=unroll)

    def train(key):
        # Tiny random values stand in for breaking ties at random.
        q = 1e-9 * jax.random.uniform(key, (state_count, action_count))
        return jax.lax.scan(block, (q, starts[0]), jax.random.split(key, blocks))[0][0]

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
        dense(table.next_state, np.int32),
        dense(table.reward, np.float32),
        dense(mdp.discount * ~table.terminated, np.float32),
    )
