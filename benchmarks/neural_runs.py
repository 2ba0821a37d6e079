"""One timed CartPole run, by Bellmark or a peer: `python neural_runs.py NAME SEED`.

Each imports only what it needs, since the whole process is timed too. It prints one JSON object.
"""

import json
import sys
import time

STEPS, SOLVED, JUDGED_EVERY = 150_000, 475, 2_500


def gymnasium_score(env_id, act, episodes, needed=None):
    """The mean score in Gymnasium itself. It gives up once a CartPole mean cannot be `needed`."""
    import gymnasium

    env, total = gymnasium.make(env_id), 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=10_000 + episode)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total + reward, terminated or truncated
        if needed and total + 500 * (episodes - episode - 1) < needed * episodes:
            break
    return total / episodes


def solves(act):
    return gymnasium_score("CartPole-v1", act, 20, SOLVED) >= SOLVED


def best_rate(train, steps, repeats):
    """Steps a second, after a first run that compiles."""
    train()
    rates = []
    for _ in range(repeats):
        began = time.perf_counter()
        train()
        rates.append(steps / (time.perf_counter() - began))
    return {"rate": max(rates, default=None)}


def bellmark_pqn(seed, repeats=0):
    import bellmark as bm

    problem = bm.problems.cart_pole()
    return best_rate(lambda: bm.learn(problem, bm.PQN(), steps=STEPS, seed=seed), STEPS, repeats)


def rejax_pqn(seed, repeats=0, epochs=5):
    """The settings that rejax publishes for CartPole, with evaluation off."""
    import jax
    from rejax import PQN

    steps = 73 * 16 * 128  # the whole rounds that fit in STEPS
    learner = PQN.create(
        env="CartPole-v1",
        num_envs=16,
        num_steps=128,
        num_minibatches=16,
        num_epochs=epochs,
        learning_rate=3e-4,
        max_grad_norm=10,
        eps_start=1,
        eps_end=0.05,
        exploration_fraction=0.5,
        td_lambda=0.9,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: 0.0)
    train, key = jax.jit(learner.train), jax.random.PRNGKey(seed)
    return best_rate(lambda: jax.block_until_ready(train(key)), steps, repeats)


def bellmark_dqn(seed):
    """Seconds to a solving policy, on Gymnasium's own CartPole, not counting the judging."""
    import jax  # noqa: F401 - as for the peer, imports are not timed
    import optax  # noqa: F401

    import bellmark as bm
    from bellmark.learning.learner import UNLIMITED, Job

    began, judging, solved = time.perf_counter(), 0.0, False
    problem = bm.from_gymnasium("CartPole-v1", discount=0.99)
    session = bm.DQN().start(problem, Job(seed, STEPS, UNLIMITED))
    for steps in range(JUDGED_EVERY, STEPS + 1, JUDGED_EVERY):
        session.advance(steps, UNLIMITED)
        paused = time.perf_counter()
        solved = solves(session.estimates().policy.action)
        judging += time.perf_counter() - paused
        if solved:
            break
    return {"seconds": time.perf_counter() - began - judging, "solved": solved}


def stable_baselines_dqn(seed):
    """The same, with the RL Zoo's settings and budget."""
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)  # faster than more, for a network this small
    began, judging, solved = time.perf_counter(), 0.0, False
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1_000,
        gamma=0.99,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
    )

    def go_on(*_):
        nonlocal judging, solved
        if model.num_timesteps % JUDGED_EVERY == 0:
            paused = time.perf_counter()
            solved = solves(lambda seen: int(model.predict(seen, deterministic=True)[0]))
            judging += time.perf_counter() - paused
        return not solved

    model.learn(50_000, callback=go_on)
    return {"seconds": time.perf_counter() - began - judging, "solved": solved}


if __name__ == "__main__":
    runs = bellmark_pqn, rejax_pqn, bellmark_dqn, stable_baselines_dqn
    run = {each.__name__: each for each in runs}[sys.argv[1]]
    print(json.dumps(run(*map(int, sys.argv[2:]))))
