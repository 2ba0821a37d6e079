"""Write a sample of each kind of saved file, for the tests that old files still open.

Run it as `python tests/output/samples/make.py`. Samples that exist are kept, since they stand for
users' files: delete one only if no released version wrote its like.
"""

import datetime
import json
from pathlib import Path

import numpy as np

import bellmark as bm
from bellmark.model.dynamics import CompiledSimulator
from bellmark.storage.archive import VERSION

NEW, WORN = ("new", datetime.date(2024, 1, 1)), frozenset({"worn", 2})


def machine():
    def outcomes(state, action):
        yield (1, NEW, -3) if action is None else (1, WORN, 5 if state == NEW else 1)

    return bm.from_function(outcomes, start=NEW, actions=[b"run", None], discount=0.5)


def coin():
    def step(state, action, rng):
        return state, action * rng.random(), True

    return bm.from_simulator(lambda rng: 0, step, lambda state: [0, 1], discount=1)


def learned(problem, learner=None, **more):
    return bm.learn(problem, learner, **{"steps": 200, "points": 2, "seed": 3} | more)


SCHEDULED = bm.Sarsa(alpha=bm.Polynomial(0.6), exploration=bm.Boltzmann(bm.Linear(2, 0.1, 100)))
SAMPLES = {
    "model": machine,
    "map": lambda: bm.problems.grid_4x3(horizon=3),
    "log": lambda: bm.simulate(machine(), steps=20),
    "policy": lambda: bm.solve(machine()).policy,
    "mapping-policy": lambda: bm.Policy({NEW: {b"run": 0.75, None: 0.25}, WORN: None}),
    "solution": lambda: bm.solve(machine(), tol=1e-3, explain=True),
    "evaluation": lambda: bm.evaluate(machine(), bm.solve(machine())),
    "rollouts": lambda: bm.evaluate(coin(), {0: 1}, episodes=5),
    "run": lambda: learned(machine(), explain=2),
    "scheduled-run": lambda: learned(machine(), SCHEDULED),
    "own-simulator-run": lambda: learned(coin()),
    "gymnasium-run": lambda: learned(bm.from_gymnasium("Blackjack-v1", discount=1), steps=20),
    "linear-run": lambda: learned(
        bm.problems.mountain_car(), bm.Sarsa(features=bm.features.Polynomial(1)), explain=1
    ),
    "function-run": lambda: learned(
        machine(), bm.QLearning(features=lambda state, action: {str(action): 1.0})
    ),
    "ghost-maze-run": lambda: learned(
        maze := bm.problems.ghost_maze("tiny"), bm.QLearning(features=maze.features)
    ),
    "network-run": lambda: learned(bm.problems.cart_pole(), bm.PQN(hidden=(4,), worlds=2)),
    "advice": lambda: bm.recommend(bm.simulate(machine(), steps=200)),
    "study": lambda: bm.compare(
        machine(), [bm.QLearning(), SCHEDULED], steps=50, seeds=2, points=2
    ),
}


def facts(thing):
    """The numbers that a user could read from `thing`, by name."""
    if not hasattr(thing, "to_frame"):
        return {"probabilities": list(thing.probabilities(NEW).values())}
    columns = (each for each in thing.to_frame() if each.dtype.is_numeric())
    found = {each.name: np.nan_to_num(each.to_numpy()).tolist()[:20] for each in columns}
    if isinstance(getattr(thing, "problem", None), CompiledSimulator):
        # Weights mean something only while the features behind them stay the same.
        state = thing.problem.reset(np.random.default_rng(0))
        found["q"] = [thing.q(state, action) for action in thing.problem.actions(state)]
    return found


if __name__ == "__main__":
    folder = Path(__file__).parent / f"version-{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, make in SAMPLES.items():
        if not (path := folder / f"{name}.bellmark").exists():
            bm.save(thing := make(), path)
            path.with_suffix(".json").write_text(json.dumps(facts(thing)) + "\n")
