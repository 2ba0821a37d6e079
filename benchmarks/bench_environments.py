"""What a step costs on compiled problems: in a table, and in rollouts beside learning."""

import math

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict


def pushing(state: tuple[float, float], action: int) -> dict[str, float]:
    return {"bias": 1, "height": math.sin(3 * state[0]), "push": (action - 1) * state[1]}


def table_rows():
    """The same maze is also stepped from Python."""
    for layout in "tiny", "small", "medium":
        maze = bm.problems.ghost_maze(layout)
        settings = {"discount": maze.discount, "max_steps": maze.max_steps}
        in_python = bm.from_simulator(maze.reset, maze.step, maze.available, **settings)
        ours, python = (
            seconds(lambda each=each: bm.learn(each, bm.QLearning(), steps=200_000)) / 200_000 * 1e9
            for each in (maze, in_python)
        )
        yield layout, ours, python, python / ours, verdict(python >= 10 * ours)


def rollout_rows():
    car, maze = bm.problems.mountain_car(), bm.problems.ghost_maze("medium")
    for name, problem, learner, steps in [
        ("ghost maze, table", bm.problems.ghost_maze("small"), bm.QLearning(), 1_000_000),
        ("ghost maze, features", maze, bm.QLearning(features=maze.features), 50_000),
        ("mountain car, tiles", car, bm.Sarsa(features=bm.features.Tiles(), lam=0.9), 1_000_000),
        ("mountain car, own function", car, bm.Sarsa(features=pushing), 5_000_000),
        ("cart pole, network", bm.problems.cart_pole(), bm.PQN(), 200_000),
    ]:
        yield name, *costs(problem, learner, steps)


def costs(problem, learner, steps):
    run = bm.learn(problem, learner, steps=steps)
    episodes = bm.simulate(problem, run, steps=steps).episodes
    learning, *rollouts = (
        seconds(work) / steps * 1e9
        for work in (
            lambda: bm.learn(problem, learner, steps=steps),
            lambda: bm.simulate(problem, run, steps=steps),
            lambda: bm.evaluate(problem, run, episodes=episodes),
        )
    )
    return learning, *rollouts, verdict(max(rollouts) <= 2 * learning)


def batch_rows():
    car = bm.problems.mountain_car()
    states = bm.simulate(car, steps=1_000_000).states.matrix
    for features in bm.features.Tiles(), bm.features.Fourier(), bm.features.Polynomial():
        policy = bm.learn(car, bm.Sarsa(features=features), steps=10_000).policy
        rate = len(states) / seconds(lambda policy=policy: policy.actions(states)) / 1e6
        yield type(features).__name__, rate, verdict(rate >= 1)


if __name__ == "__main__":
    show_table(
        "QLearning() on the ghost maze, ns a step (target: 10 times as fast as through Python)",
        ["Maze", "Compiled", "Through Python", "Ratio", "Target"],
        table_rows(),
    )
    show_table(
        "A learned policy at work, ns a step (target: at most twice the cost of learning)",
        ["Problem", "learn", "simulate", "evaluate", "Target"],
        rollout_rows(),
    )
    show_table(
        "policy.actions on mountain car (target: a million states a second)",
        ["Features", "Million states a second", "Target"],
        batch_rows(),
    )
    show_versions("bellmark", "numba")
