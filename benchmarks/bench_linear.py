"""Linear learning: the ghost maze, and tile coding on mountain car beside a bare Numba loop."""

import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numba
import numpy as np

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict
from benchmarks.mazes import random_maze

STEPS, MAZES, SEEDS = 1_000_000, 8, 10
SARSA = bm.Sarsa(features=bm.features.Tiles(), lam=0.9)


def maze_row(seed: int, shipped: bool = False) -> tuple[object, ...]:
    maze = bm.problems.ghost_maze("medium" if shipped else random_maze(seed))
    run = bm.learn(maze, bm.QLearning(features=maze.features), episodes=2000, seed=seed)
    played = bm.evaluate(maze, run.policy, episodes=1000, seed=seed)
    wins, score = played.success_rate, played.score.estimate
    name, food = "medium" if shipped else f"random {seed}", maze.layout.count(".")
    return name, food, f"{wins:.1%}", f"{score:.0f}", verdict(wins >= 0.95 and score >= 1400)


def maze_rows(seed: int) -> Iterator[tuple[object, ...]]:
    yield maze_row(seed, shipped=True)
    with ProcessPoolExecutor(2) as pool:
        yield from pool.map(maze_row, range(seed, seed + MAZES))


def car_rows(seed: int) -> Iterator[tuple[object, ...]]:
    car = bm.problems.mountain_car()
    gymnasium = bm.from_gymnasium("MountainCar-v0", discount=1)
    for steps in (100_000, STEPS):
        runs = (bm.learn(car, SARSA, steps=steps, seed=seed + each) for each in range(SEEDS))
        scores = [bm.evaluate(gymnasium, run.policy, episodes=100).start_value for run in runs]
        mean, worst = np.mean(scores), min(scores)
        yield f"{steps:,}", f"{mean:.1f}", f"{worst:.1f}", verdict(mean >= -110)


@numba.njit(fastmath=True)
def _tiles(position: float, velocity: float, action: int, tiles: np.ndarray) -> None:
    for tiling in range(8):
        x = int((position + 1.2) / 1.8 * 8 + tiling / 8)
        y = int((velocity + 0.07) / 0.14 * 8 + 3 * tiling % 8 / 8)
        tiles[tiling] = ((action * 8 + tiling) * 9 + x) * 9 + y


@numba.njit(fastmath=True)
def bare_loop(steps: int) -> int:
    """Greedy Sarsa(λ) for this problem alone, with a list of replacing traces dropped at 0.001.

    Gives the number of episodes.
    """
    weights, traces, live = np.zeros(1944), np.zeros(1944), np.zeros(1944, np.int64)
    tiles, before = np.zeros(8, np.int64), np.zeros(8, np.int64)
    position, velocity, age, held, episodes = -0.5, 0.0, 0, 0, 0
    for _ in range(steps):
        best, action, predicted = -np.inf, 0, 0.0
        for each in range(3):
            _tiles(position, velocity, each, tiles)
            value = 0.0
            for tile in tiles:
                value += weights[tile]
            if value > best:
                best, action = value, each
        if age:
            for tile in before:
                predicted += weights[tile]
                live[held], held, traces[tile] = tile, held + (traces[tile] == 0), 1.0
            over = position >= 0.5 or age == 200
            change, kept = (0.99 * best * (position < 0.5) - 1 - predicted) * 0.2 / 8, 0
            for tile in live[:held]:
                weights[tile] += change * traces[tile]
                traces[tile] *= 0.891 * (traces[tile] > 1e-3 and not over)
                live[kept], kept = tile, kept + (traces[tile] > 0)
            held = kept
            if over:
                position, velocity, age = np.random.uniform(-0.6, -0.4), 0.0, 0  # noqa: NPY002
                episodes += 1
                continue
        _tiles(position, velocity, action, before)
        velocity += 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
        velocity = min(max(velocity, -0.07), 0.07)
        position = min(max(position + velocity, -1.2), 0.6)
        velocity, age = 0.0 if position == -1.2 else velocity, age + 1
    return episodes


def own_features(state: tuple[float, float], action: int) -> dict[str, float]:
    return {"bias": 1, "height": math.sin(3 * state[0]), "push": (action - 1) * state[1]}


def speed_rows() -> Iterator[tuple[object, ...]]:
    car, gymnasium = bm.problems.mountain_car(), bm.from_gymnasium("MountainCar-v0", discount=0.99)
    assert bare_loop(STEPS) > STEPS / 130, "The bare loop must learn, or its time means nothing."
    bare = STEPS / seconds(partial(bare_loop, STEPS))
    yield "bare Numba loop, 8 tilings", f"{bare:,.0f}", "", ""
    rate = STEPS / seconds(partial(bm.learn, car, SARSA, steps=STEPS))
    yield "8 tilings", f"{rate:,.0f}", rate / bare, verdict(rate >= 1.5e6)
    for name, problem, features, steps in [
        ("Fourier, 36 waves", car, bm.features.Fourier(), STEPS // 4),
        ("own function, with the time to compile it", car, own_features, 5 * STEPS),
        ("own function, in Python", car, partial(own_features), 30_000),
        ("8 tilings, in Gymnasium", gymnasium, SARSA.features, 30_000),
    ]:
        learner = bm.Sarsa(features=features, lam=0.9)
        rate = steps / seconds(partial(bm.learn, problem, learner, steps=steps), repeats=1)
        yield name, f"{rate:,.0f}", "", ""


def main() -> None:
    seed = int(np.random.default_rng().integers(1000, 10**6))
    show_table(
        "True online Sarsa(0.9) on mountain car (target: 1.5 million steps a second)",
        ["features", "steps a second", "times the bare loop", "target"],
        speed_rows(),
    )
    show_table(
        f"{SARSA}, judged in MountainCar-v0, {SEEDS} seeds from {seed} (target: −110)",
        ["steps", "mean", "worst seed", "target"],
        car_rows(seed),
    )
    show_table(
        "QLearning(features=maze.features): 2,000 games, then 1,000 (target: 95% and 1,400)",
        ["maze", "food", "wins", "mean score", "target"],
        maze_rows(seed),
    )
    show_versions("numba", "gymnasium")


if __name__ == "__main__":
    main()
