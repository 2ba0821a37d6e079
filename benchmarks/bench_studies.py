"""Studies: many seeds beside a JAX scan under `vmap`, the classic figures, memory and saving."""

import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict
from benchmarks.jax_peer import jax_steps_per_second

SEEDS, STEPS = 256, 1_000_000
TEXTBOOK = bm.QLearning(alpha=0.1, epsilon=0.1)
CLASSICS = Path(__file__).parents[1] / "examples" / "classics"


def steps_per_second(mdp: bm.MDP, threads: int | None = None, steps: int = STEPS) -> float:
    """Of a whole study, with its 50 points a run recorded and graded. The peer records none."""
    executor = threads and ThreadPoolExecutor(threads)

    def study() -> bm.Study:
        return bm.compare(mdp, TEXTBOOK, steps=steps, seeds=SEEDS, executor=executor)

    return SEEDS * steps / seconds(study, repeats=2)


def many_seeds():
    for name in "FrozenLake8x8-v1", "Taxi-v4":
        mdp = bm.from_gymnasium(name, discount=0.99)
        ours, peer = steps_per_second(mdp), jax_steps_per_second(mdp, 65_536, SEEDS)
        yield name, f"{ours / 1e6:.0f}", f"{peer / 1e6:.0f}", ours / peer, verdict(ours >= 3 * peer)


def two_threads():
    lake = bm.from_gymnasium("FrozenLake8x8-v1", discount=0.99)
    one, two = steps_per_second(lake, 1), steps_per_second(lake, 2)
    yield f"{one / 1e6:.0f}", f"{two / 1e6:.0f}", two / one, verdict(two >= 1.7 * one)


def classics(folder: str):
    for script in sorted(CLASSICS.glob("*.py")):
        command = [sys.executable, script]
        took = seconds(lambda c=command: subprocess.run(c, cwd=folder, check=True), repeats=1)
        yield script.stem, took, verdict(took < 10)


def memory():
    def peak(steps: int, points: int) -> float:
        tracemalloc.start()
        bm.compare(grid, TEXTBOOK, steps=steps, seeds=4, points=points)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    grid = bm.problems.grid_4x3()
    peak(1000, 100)  # loads the kernels
    least = peak(1_000_000, 100)
    yield "1,000,000", 100, least, ""
    yield "50,000,000", 100, (longer := peak(50_000_000, 100)), verdict(longer < 1.5 * least)
    yield "1,000,000", 1000, peak(1_000_000, 1000), ""


def saving(folder: str):
    path, large = Path(folder) / "saved", bm.problems.garnet(200_000, discount=0.9)
    run = bm.learn(bm.problems.grid_4x3(), TEXTBOOK, steps=10_000)
    for thing in large, run:
        took = seconds(lambda t=thing: bm.save(t, path)), seconds(lambda: bm.load(path))
        yield thing, path.stat().st_size / 1e6, *took


if __name__ == "__main__":
    show_versions("numba", "jax")
    show_table(
        "256 seeds of Q-learning, million steps a second (target: 3 times the peer)",
        ["problem", "Bellmark", "JAX vmap", "ratio", "target"],
        many_seeds(),
    )
    show_table(
        "Threads, million steps a second (target: 1.7 times)",
        ["one", "two", "ratio", "target"],
        two_threads(),
    )
    with tempfile.TemporaryDirectory() as scratch:
        show_table(
            "Classic figures, as a whole command (target: 10 s)",
            ["script", "seconds", "target"],
            classics(scratch),
        )
        show_table("Saving", ["what", "MB", "save, s", "load, s"], saving(scratch))
    show_table(
        "Peak memory of a study (target: no growth with the steps)",
        ["steps", "points", "MB", "target"],
        memory(),
    )
