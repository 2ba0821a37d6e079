import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm

TWINS = {"cart_pole": "CartPole-v1", "mountain_car": "MountainCar-v0", "acrobot": "Acrobot-v1"}
each_problem = pytest.mark.parametrize("name", TWINS)


def exact_observation(env):
    """Gymnasium's observation before it is rounded to float32."""
    state = np.asarray(env.unwrapped.state, np.float64)
    if env.spec.id != "Acrobot-v1":
        return tuple(state)
    return (*(wave(angle) for angle in state[:2] for wave in (np.cos, np.sin)), *state[2:])


@each_problem
def test_every_step_matches_gymnasium(name):
    problem, env, rng = (
        getattr(bm.problems, name)(),
        gym.make(TWINS[name]),
        np.random.default_rng(0),
    )
    observation, endings = env.reset(seed=0)[0], 0
    for _ in range(1500):
        # Pushing along the motion reaches the goals, the wall and the speed limits.
        along = (env.action_space.n - 1) * int(observation[-1] > 0)
        action = int(along if rng.random() < 0.9 else rng.integers(env.action_space.n))
        state, reward, terminated = problem.step(exact_observation(env), action, rng)
        observation, their_reward, they_terminated, truncated, _ = env.step(action)
        assert state == pytest.approx(exact_observation(env), abs=1e-9)
        assert state == pytest.approx(observation, abs=1e-5)
        assert (reward, terminated) == (their_reward, they_terminated)
        assert problem.won is None or problem.won(state) == terminated
        if terminated or truncated:
            observation, endings = env.reset()[0], endings + terminated
    assert endings >= 5


@each_problem
def test_starts_actions_and_time_limit_match_gymnasium(name):
    problem, env, rng = (
        getattr(bm.problems, name)(),
        gym.make(TWINS[name]),
        np.random.default_rng(0),
    )
    ours = np.array([problem.reset(rng) for _ in range(500)])
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(500)])
    for quantile in (0, 0.5, 1):
        expected = np.quantile(theirs, quantile, axis=0)
        assert np.quantile(ours, quantile, axis=0) == pytest.approx(expected, abs=0.015)
    assert problem.actions(tuple(ours[0])) == tuple(range(env.action_space.n))
    assert problem.max_steps == env.spec.max_episode_steps
    assert np.all((problem.engine.low <= ours) & (ours <= problem.engine.high))


def test_a_horizon_replaces_the_time_limit_and_the_default_discount():
    problem = bm.problems.cart_pole(horizon=1000)
    assert (problem.max_steps, problem.discount) == (None, 1)
    assert bm.problems.mountain_car(discount=1).max_steps == 200


def test_a_policy_function_reads_the_parts_of_a_state_by_name():
    def lean(state):
        return int(state.angle + 0.3 * state.spin > 0)

    assert bm.evaluate(bm.problems.cart_pole(), lean, episodes=2).score.estimate > 200
