"""The speed of the tabular learners, beside a tuned JAX scan and bare Gymnasium."""

import gymnasium
import numpy as np

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict
from benchmarks.jax_peer import jax_steps_per_second

PLAIN = {"alpha": 0.1, "epsilon": 0.1}
TABLES = {"FrozenLake-v1": {}, "Taxi-v4": {"is_rainy": True}}


def rate(problem, learner, steps, **options) -> float:
    """Millions of steps a second, through `bm.learn`."""
    return steps / seconds(lambda: bm.learn(problem, learner, steps=steps, **options)) / 1e6


def bare_rate(env, steps=30_000) -> float:
    """Millions of `env.step` calls a second, with the resets that they need and no learning."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def play():
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return steps / seconds(play) / 1e6


def gymnasium_loop_rate(env, steps=30_000) -> float:
    def play():
        rng, (state, _) = np.random.default_rng(0), env.reset(seed=0)
        q = np.zeros((env.observation_space.n, env.action_space.n))
        for _ in range(steps):
            action = int(rng.integers(q.shape[1]) if rng.random() < 0.1 else q[state].argmax())
            after, reward, ended, cut, _ = env.step(action)
            q[state, action] += 0.1 * (
                reward + 0.99 * (not ended) * q[after].max() - q[state, action]
            )
            state = env.reset()[0] if ended or cut else after

    return steps / seconds(play, repeats=1) / 1e6


def beside_jax():
    for name, options in TABLES.items():
        mdp = bm.from_gymnasium(name, options=options, discount=0.99)
        ours, peer = (
            rate(mdp, bm.QLearning(**PLAIN), 20_000_000),
            jax_steps_per_second(mdp, 5_000_000) / 1e6,
        )
        plain = gymnasium_loop_rate(gymnasium.make(name, **options))
        yield name, ours, peer, plain, ours / peer, verdict(ours >= 3 * peer)
    large = bm.problems.garnet(1_000_000, 4, 3, discount=0.99)
    ours, peer = (
        rate(large, bm.QLearning(**PLAIN), 10_000_000),
        jax_steps_per_second(large, 3_000_000) / 1e6,
    )
    yield "garnet, a million states", ours, peer, "", ours / peer, ""


def every_learner():
    taxi = bm.from_gymnasium("Taxi-v4", options=TABLES["Taxi-v4"], discount=0.99)
    queue, policy = bm.problems.access_control(), bm.solve(taxi).policy
    kinds = bm.QLearning, bm.Sarsa, bm.ExpectedSarsa, bm.DoubleQLearning, bm.RLearning
    one_step = [kind(**settings) for kind in kinds for settings in (PLAIN, {})]
    one_step += [bm.TD(alpha=0.1), bm.TD()]
    strategies = bm.Boltzmann(), bm.ExplorationFunction(), bm.OptimisticStart(20)
    one_step += [bm.QLearning(alpha=0.1, exploration=each) for each in strategies]
    longer = [
        bm.QLearning(**PLAIN, n=4),
        bm.Sarsa(**PLAIN, lam=0.8),
        bm.MonteCarlo(),
        bm.DirectEvaluation(),
        bm.DynaQ(**PLAIN),
        bm.DynaQ(epsilon=0.1, prioritized=True),
        bm.ModelBased(),
    ]
    plain = rate(taxi, one_step[0], 5_000_000)
    for learner in one_step + longer:
        problem = queue if isinstance(learner, bm.RLearning) else taxi
        steps = 300_000 if isinstance(learner, bm.DynaQ) else 5_000_000
        found = rate(problem, learner, steps, policy=policy if learner.passive else None)
        yield learner, found, plain / found, verdict(plain <= 2.5 * found) * (learner in one_step)


def on_python_environments():
    for name in "Blackjack-v1", "FrozenLake-v1", "Taxi-v4":
        # A wrapper hides the table, so that every step goes through the environment.
        env = gymnasium.Wrapper(gymnasium.make(name))
        ours, bare = (
            rate(bm.from_gymnasium(env, discount=0.99), bm.QLearning(), 30_000),
            bare_rate(env),
        )
        yield name, 1 / ours, 1 / bare, bare / ours, verdict(bare <= 1.5 * ours)


def logs():
    taxi = bm.from_gymnasium("Taxi-v4", discount=0.99)
    for rows in 1000, 5_000_000:
        log = bm.simulate(taxi, steps=rows)
        made = seconds(lambda rows=rows: bm.simulate(taxi, steps=rows))
        yield f"{rows:,}", made, seconds(lambda log=log: bm.learn(log, bm.QLearning(alpha=0.1)))


if __name__ == "__main__":
    show_table(
        "One-seed Q-learning, million steps a second (target: 3 times JAX)",
        ["Problem", "Bellmark", "JAX scan", "Gymnasium loop", "Ratio", "Target"],
        beside_jax(),
    )
    show_table(
        "Every learner (target: a one-step learner within 2.5 times plain Q-learning)",
        ["Learner", "Million steps a second", "Times slower", "Target"],
        every_learner(),
    )
    show_table(
        "Python environments, µs a step (target: 1.5 times the bare calls)",
        ["Environment", "learn", "Bare", "Ratio", "Target"],
        on_python_environments(),
    )
    show_table("Logs of Taxi, seconds", ["Rows", "simulate", "learn"], logs())
    show_versions("bellmark", "numba", "jax", "gymnasium")
