"""DQN and PQN with default settings: scores in Gymnasium, and speed beside two peers.

`BELLMARK_PEER_PYTHON` may name another interpreter for rejax and Stable-Baselines3.
`python -m benchmarks.bench_neural scores pqn dqn` runs only the parts named.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import gymnasium as gym
import numpy as np

import bellmark as bm
from benchmarks import neural_runs
from benchmarks.harness import show_table, show_versions, verdict

PEER_PYTHON = os.environ.get("BELLMARK_PEER_PYTHON", sys.executable)
SEEDS = range(7000, 7010)
"""None of these was used in choosing the defaults."""


def scores(learner, problem, env_id, steps, seeds=SEEDS):
    runs = (bm.learn(problem, learner, steps=steps, seed=seed) for seed in seeds)
    return sorted(neural_runs.gymnasium_score(env_id, run.action, 100) for run in runs)


def score_rows():
    for learner, needed in ((bm.PQN(), 10), (bm.DQN(), 9)):
        got = scores(learner, bm.problems.cart_pole(), "CartPole-v1", neural_runs.STEPS)
        solved = sum(score >= neural_runs.SOLVED for score in got)
        result = f"{solved} of 10 reach 475", f"{needed} of 10", verdict(solved >= needed)
        yield learner, "CartPole-v1", "150,000", f"{got[0]:.0f} to {got[-1]:.0f}", *result
    for problem, env_id, needed in (
        (bm.problems.acrobot(), "Acrobot-v1", -85),
        (bm.problems.mountain_car(), "MountainCar-v0", -115),
    ):
        got = scores(bm.PQN(), problem, env_id, 1_000_000)
        result = f"median {median(got):.1f}", needed, verdict(median(got) >= needed)
        yield bm.PQN(), env_id, "1,000,000", f"{got[0]:.0f} to {got[-1]:.0f}", *result


def game_rows():
    """They need the packages `gymnasium[box2d]` and `minatar`."""
    import minatar.gym

    minatar.gym.register_envs()
    for env_id, steps, needed, seeds in (
        ("LunarLander-v3", 500_000, 200, SEEDS[:5]),
        ("MinAtar/Breakout-v1", 2_000_000, 34, SEEDS[:3]),
    ):
        problem = bm.from_gymnasium(env_id, discount=0.99)
        got = scores(bm.PQN(), problem, env_id, steps, seeds)
        passed = sum(score >= needed for score in got)
        target = f"{needed} on {len(seeds) - 1} of {len(seeds)}", verdict(passed >= len(seeds) - 1)
        yield env_id, f"{steps:,}", ", ".join(f"{score:.0f}" for score in got), *target


class Flicker(gym.Env):
    """Its steps cost next to nothing, so what is timed is reading them."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape, dtype):
        self.observation_space = gym.spaces.Box(0, 1, shape, dtype)
        self.images = (np.random.default_rng(0).random((64, *shape)) < 0.2).astype(dtype)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.images[0], {}

    def step(self, action):
        self.age += 1
        return self.images[self.age], float(action), self.age == 63, False, {}


def flag_rows():
    def seconds(shape, dtype):
        problem = bm.from_gymnasium(lambda: Flicker(shape, dtype), discount=0.9)
        run = bm.learn(problem, bm.PQN(), steps=2_000)
        began = time.process_time()
        bm.learn(problem, run, steps=20_000)
        return time.process_time() - began

    for shape in (400,), (10, 10, 4):
        flags, floats = seconds(shape, bool), seconds(shape, np.float32)
        yield row(str(shape), flags, floats, floats / flags, 0.9)


def process(name, *numbers, **environment):
    """What a run reports, with the seconds that its whole process took."""
    python = sys.executable if name.startswith("bellmark") else PEER_PYTHON
    command, began = [python, neural_runs.__file__, name, *map(str, numbers)], time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1]) | {"whole": time.perf_counter() - began}


def row(measure, ours, theirs, ratio, target=None):
    judged = (f"{target}×", verdict(ratio >= target)) if target else ("", "")
    return measure, ours, theirs, f"{ratio:.1f}×", *judged


def pqn_rows():
    def whole(name, repeats=2, **environment):
        return min(process(name, 0, **environment)["whole"] for _ in range(repeats))

    rate, their_rate = (process(name, 0, 3)["rate"] for name in ("bellmark_pqn", "rejax_pqn"))
    yield row("warm steps a second", f"{rate:,.0f}", f"{their_rate:,.0f}", rate / their_rate, 2)
    lighter = process("rejax_pqn", 0, 3, bm.PQN().epochs)["rate"]
    yield row("the same, rejax at our epochs", f"{rate:,.0f}", f"{lighter:,.0f}", rate / lighter)
    ours, theirs = whole("bellmark_pqn"), whole("rejax_pqn")
    yield row("whole process, seconds", ours, theirs, theirs / ours, 3)
    with tempfile.TemporaryDirectory() as folder:
        cached = whole(
            "rejax_pqn",
            JAX_COMPILATION_CACHE_DIR=f"{folder}/peer",
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        yield row("the same, rejax given a disk cache", ours, cached, cached / ours)
        first = whole("bellmark_pqn", 1, BELLMARK_CACHE=f"{folder}/ours")
        yield row("the same, our first run on a machine", first, theirs, theirs / first)


def dqn_rows():
    def shown(result):
        return f"{result['seconds']:.1f}" + ("" if result["solved"] else ", not solved")

    process("bellmark_dqn", 0)  # fills the disk cache
    pairs = []
    for seed in SEEDS[:5]:
        ours, theirs = process("bellmark_dqn", seed), process("stable_baselines_dqn", seed)
        # A peer's run that ends unsolved counts as solved then; one of ours never does.
        pairs.append((ours["seconds"] if ours["solved"] else float("inf"), theirs["seconds"]))
        yield row(f"seed {seed}", shown(ours), shown(theirs), pairs[-1][1] / pairs[-1][0])
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield row("median", ours, theirs, theirs / ours, 5)


PARTS = {
    "scores": (
        "Final policies, each over 100 Gymnasium episodes, on 10 seeds",
        ["learner", "problem", "steps", "range", "result", "target", ""],
        score_rows,
    ),
    "games": (
        "PQN's final policies, each over 100 Gymnasium episodes",
        ["problem", "steps", "scores", "target", ""],
        game_rows,
    ),
    "flags": (
        "PQN on Boolean observations and on the same as floats, seconds for 20,000 steps",
        ["shape", "flags", "floats", "ratio", "target", ""],
        flag_rows,
    ),
    "pqn": (
        "PQN on CartPole, 150,000 steps",
        ["measure", "Bellmark", "rejax", "ratio", "target", ""],
        pqn_rows,
    ),
    "dqn": (
        "DQN on Gymnasium's CartPole, seconds to a score of 475",
        ["", "Bellmark", "Stable-Baselines3", "ratio", "target", ""],
        dqn_rows,
    ),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        title, header, rows = PARTS[part]
        show_table(title, header, rows())
    show_versions("jax", "optax", "numba", "gymnasium")
