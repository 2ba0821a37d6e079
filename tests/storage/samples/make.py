"""Write a sample of each kind of saved file, with what a user could read from it.

Run it at each release that brings a new format, as `python make.py version-2`. The samples of
earlier formats stand for users' files, so they are never written again.
"""

import collections
import contextlib
import datetime
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import bellmark as bm

NEW, WORN = ("new", datetime.date(2024, 1, 1)), frozenset({"worn", 2})
Stock = collections.namedtuple("Stock", "shelf season")


def machine(**settings):
    def outcomes(state, action):
        yield (1, NEW, -3) if action is None else (1, WORN, 5 if state == NEW else 1)

    settings = settings or {"discount": 0.5}
    return bm.from_function(outcomes, start=NEW, actions=[b"run", None], **settings)


def sales(state, order):
    for demand, season in (0, "low"), (1, "high"):
        sold = min(state.shelf + order, demand)
        yield 0.5, Stock(state.shelf + order - sold, season), 4 * sold - order


def store(**settings):
    settings = settings or {"discount": 0.8}
    return bm.from_function(
        sales, start=Stock(0, "low"), actions=lambda state: range(3 - state.shelf), **settings
    )


def walk(start, place, moved, actions=(0, 1), **settings):
    def step(state, action, rng):
        to = min(2, place(state) + action * (rng.random() < 0.8))
        return moved(to), 1.0 + to, rng.random() < 0.2

    settings = settings or {"discount": 0.9, "max_steps": 30}
    return bm.from_simulator(lambda rng: start, step, actions, **settings)


def plain(**settings):
    return walk(0, int, int, lambda state: [0, 1] if state < 2 else [0], **settings)


def with_dicts():
    return walk({"at": 0, "x": 1}, lambda state: state["at"], lambda to: {"at": to, "x": 1})


def with_named_tuples():
    return walk(Stock(0, 1), lambda state: state.shelf, lambda to: Stock(to, 1), horizon=3)


def binned(**settings):
    rng = np.random.default_rng(0)
    age, action = rng.uniform(0, 9, 600).round(1), rng.integers(2, size=600)
    rows = {"episode": np.arange(600), "age": age, "tier": rng.choice(["a", "b"], 600)}
    rows |= {"action": action, "reward": action * (age - 4), "terminated": np.ones(600, bool)}
    columns = {"state": ["age", "tier"]}
    return bm.from_log(rows, columns=columns, bins={"age": [4]}, discount=0.9, **settings)


def by_name(state, action):
    return {"bias": 1.0, str(action): 1.0 + (state == NEW)}


def by_season(state):
    return {state.season: 1.0, "shelf": state.shelf}


def by_place(state):
    return [1.0, float(state)]


def hope(value, visits):
    return value + 2 / visits


class Line:
    def init(self, key, inputs):
        return np.full((inputs.shape[1], 2), 0.1, np.float32), np.ones(2, np.float32)

    def apply(self, parameters, inputs):
        return inputs @ parameters[0] + parameters[1]


def first_action(state):
    return 0


def gym(name, **more):
    return bm.from_gymnasium(name, discount=0.9, **more)


def learned(problem, learner=None, **more):
    return bm.learn(problem, learner, **{"steps": 3000, "points": 2, "seed": 3} | more)


def logged(problem):
    return bm.simulate(problem, steps=600, seed=1)


problems, features, grid = bm.problems, bm.features, bm.problems.grid_4x3
car, pole, maze = problems.mountain_car, problems.cart_pole, lambda: problems.ghost_maze("tiny")
SMALL, IDLE = {"hidden": (4,), "worlds": 2}, {"policy": first_action}
SCHEDULED = bm.Sarsa(alpha=bm.Polynomial(0.6), exploration=bm.Boltzmann(bm.Linear(2, 0.5, 100)))
TABULAR = [
    "QLearning",
    "Sarsa",
    "ExpectedSarsa",
    "DoubleQLearning",
    "MonteCarlo",
    "DynaQ",
    "ModelBased",
]
SETTINGS = {
    "n-step": bm.Sarsa(n=3, alpha=bm.Constant(0.05), epsilon=bm.Exponential(1, 0.99, 0.2)),
    "traces": bm.QLearning(lam=0.5, alpha=bm.InverseVisits(), exploration=bm.EpsilonGreedy(0.3)),
    "scheduled": SCHEDULED,
    "optimistic": bm.QLearning(alpha=bm.BiasCorrected(0.05), exploration=bm.OptimisticStart(20)),
    "bonus": bm.QLearning(alpha=bm.RescaledLinear(9), exploration=bm.ExplorationFunction(k=9)),
    "own-bonus": bm.QLearning(exploration=bm.ExplorationFunction(f=hope)),
    "novelty": bm.QLearning(exploration=bm.Novelty(0.7), initial={Stock(0, "low"): 2.0}),
    "sweeping": bm.DynaQ(prioritized=True, planning=3),
}
METHODS = ["ValueIteration", "PolicyIteration", "ModifiedPolicyIteration", "LinearProgram"]
RUNS = {
    **{name: lambda name=name: learned(store(), getattr(bm, name)()) for name in TABULAR},
    **{name: lambda name=name: learned(store(), SETTINGS[name]) for name in SETTINGS},
    "RLearning": lambda: learned(store(average=True), bm.RLearning()),
    "TD": lambda: learned(plain(), bm.TD(), **IDLE),
    "DirectEvaluation": lambda: learned(logged(plain()), bm.DirectEvaluation()),
    "explained": lambda: learned(machine(), explain=2),
    "costs": lambda: learned(machine(discount=0.5, minimize=True)),
    "followed": lambda: learned(machine(), bm.TD(), policy={NEW: b"run", WORN: None}),
    "map": lambda: learned(grid(), steps=30_000),
    "horizon": lambda: learned(store(horizon=3)),
    "counted-horizon": lambda: learned(store(horizon=3), bm.ModelBased()),
    "counted-average": lambda: learned(store(average=True), bm.ModelBased()),
    "counted-simulator": lambda: learned(plain(), bm.ModelBased()),
    "log": lambda: learned(logged(store())),
    "bins": lambda: learned(binned()),
    "simulator": lambda: learned(plain()),
    "dicts": lambda: learned(with_dicts()),
    "named-tuples": lambda: learned(with_named_tuples()),
    "gymnasium": lambda: learned(gym("Blackjack-v1", options={"natural": True}), steps=1000),
    "gymnasium-model": lambda: learned(gym("CliffWalking-v1")),
    "maze": lambda: learned(maze(), steps=500),
    "tiles": lambda: learned(car(), bm.Sarsa(features=features.Tiles(2, 4), lam=0.9), explain=1),
    "fourier": lambda: learned(gym("CartPole-v1"), bm.QLearning(features=features.Fourier(1))),
    "radial": lambda: learned(car(), bm.TD(features=features.Radial(3)), **IDLE),
    "polynomial": lambda: learned(grid(), bm.ExpectedSarsa(features=features.Polynomial(2))),
    "log-features": lambda: learned(logged(plain()), bm.Sarsa(features=features.Polynomial(1))),
    "n-step-features": lambda: learned(store(), bm.Sarsa(features=by_season, n=3)),
    "named-features": lambda: learned(machine(), bm.QLearning(features=by_name)),
    "state-features": lambda: learned(plain(), bm.QLearning(features=by_place, alpha=0.02)),
    "maze-features": lambda: learned(game := maze(), bm.QLearning(features=game.features)),
    "PQN": lambda: learned(pole(), bm.PQN(**SMALL)),
    "DQN": lambda: learned(store(horizon=3), bm.DQN(**SMALL, memory=300, prioritized=True)),
    "network-dicts": lambda: learned(with_dicts(), bm.PQN(**SMALL, dueling=True)),
    "network-gymnasium": lambda: learned(gym("Blackjack-v1"), bm.PQN(**SMALL, action_input=True)),
    "network-replay": lambda: learned(gym("CartPole-v1"), bm.DQN(**SMALL, memory=300)),
    "network-maze": lambda: learned(maze(), bm.PQN(**SMALL)),
    "own-network": lambda: learned(pole(), bm.PQN(network=Line(), worlds=2, validation=0)),
}
OTHERS = {
    "model": machine,
    "model-named-tuples": store,
    "model-map": lambda: grid(horizon=3),
    "model-numbers": lambda: problems.forest(4, horizon=2, final_values={3: 9.0}, max_steps=7),
    "model-integer-tuples": lambda: bm.from_grid("S .\n. 1", discount=0.9),
    "model-estimated": lambda: bm.estimate(binned()),
    "log": lambda: bm.simulate(machine(), steps=20),
    "log-bins": binned,
    "log-dicts": lambda: logged(with_dicts()),
    "simulator-control": lambda: problems.acrobot(max_steps=7),
    "simulator-maze": lambda: problems.ghost_maze("tiny", chase=0.5, horizon=9),
    "simulator-gymnasium": lambda: gym("MountainCar-v0"),
    "policy": lambda: bm.solve(store(horizon=2)).policy,
    "policy-mapping": lambda: bm.Policy({NEW: {b"run": 0.75, None: 0.25}, WORN: None}),
    "policy-features": lambda: RUNS["tiles"]().policy,
    "policy-network": lambda: RUNS["PQN"]().policy,
    **{name: getattr(bm, name) for name in METHODS},
    "solution": lambda: bm.solve(store(), bm.ValueIteration()),
    "solution-explained": lambda: bm.solve(machine(), tol=1e-3, explain=True),
    "solution-horizon": lambda: bm.solve(grid(horizon=3)),
    "solution-average": lambda: bm.solve(store(average=True)),
    "evaluation": lambda: bm.evaluate(machine(), bm.solve(machine())),
    "evaluation-horizon": lambda: bm.evaluate(store(horizon=2), first_action),
    "evaluation-log": lambda: bm.evaluate(binned(), first_action),
    "rollouts": lambda: bm.evaluate(maze(), RUNS["maze"](), episodes=5),
    "lookahead": lambda: bm.lookahead(machine(), NEW, depth=2),
    "sensitivity": lambda: bm.sensitivity(lambda x: machine(discount=x, minimize=True), 0.1, 0.9),
    "advice": lambda: bm.recommend(logged(machine())),
    "advice-bins": lambda: bm.recommend(binned()),
    "advice-horizon": lambda: bm.recommend(logged(store(horizon=2))),
    "study": lambda: bm.compare(
        machine(), [bm.QLearning(), SCHEDULED], steps=50, seeds=2, points=2
    ),
    "study-failed": lambda: bm.compare(
        plain(),
        {"fine": bm.QLearning(), "wild": bm.QLearning(features=lambda s: [99.0], alpha=1)},
        steps=50,
        seeds=2,
        points=2,
    ),
}
SAMPLES = {f"run-{name}": make for name, make in RUNS.items()} | OTHERS
CODE = {
    "run-own-bonus": {"f": hope},
    "run-TD": {"problem": plain(), "policy": first_action},
    "run-radial": {"policy": first_action},
    "run-counted-simulator": {"problem": plain()},
    "run-simulator": {"problem": plain()},
    "run-dicts": {"problem": with_dicts()},
    "run-named-tuples": {"problem": with_named_tuples()},
    "run-n-step-features": {"features": by_season},
    "run-named-features": {"features": by_name},
    "run-state-features": {"problem": plain(), "features": by_place},
    "run-network-dicts": {"problem": with_dicts()},
    "run-own-network": {"network": Line()},
}
"""What `load` must be given back."""
ASKED = {
    "policy": [Stock(0, "low"), Stock(1, "high")],
    "policy-mapping": [NEW, WORN],
    "advice": [NEW, WORN],
    "advice-horizon": [Stock(0, "low")],
    **dict.fromkeys(["advice-bins", "run-bins"], ((1.5, "a"), (7.0, "b"))),
    **dict.fromkeys(["run-dicts", "run-network-dicts"], ({"at": 0, "x": 1}, {"at": 2, "x": 1})),
    **dict.fromkeys(["run-tiles", "run-radial", "policy-features"], ((-0.5, 0.0), (-0.6, 0.01))),
    **dict.fromkeys(
        ["run-fourier", "run-PQN", "run-own-network", "run-network-replay", "policy-network"],
        ((0.0, 0.1, 0.02, -0.1), (0.1, -0.4, -0.1, 0.5)),
    ),
    **dict.fromkeys(["run-log-features", "run-state-features"], (0, 1)),
    "run-network-gymnasium": [(12, 4, 0), (20, 9, 1)],
}
_PARTS = (
    "start_value error_bound gain gap steps episodes seed success_rate capped step_cap max_steps "
    "interval score logged_value improvement changed breakpoints failures seeds weights discount "
    "action_values layout never_ends"
)


def states_to_ask(name, thing):
    if name in ASKED:
        return ASKED[name]
    if name in ("run-maze-features", "run-network-maze"):
        return [thing.problem.reset(np.random.default_rng(0))]
    states = list(getattr(thing, "states", ()) or getattr(getattr(thing, "mdp", 0), "states", ()))
    return [state for state in states if state not in getattr(thing, "unvisited", ())][:6]


def facts(name, thing):
    """What a user could read from `thing`, by name, as lists of numbers and text."""
    found = {part: _flat(x) for part in _PARTS.split() if (x := getattr(thing, part, None))}
    states, problem = states_to_ask(name, thing), getattr(thing, "problem", thing)
    found["states"] = _flat([tuple(s) if isinstance(s, tuple) else s for s in states])
    for stage in range(1 + ("horizon" in name or name in ("policy", "run-DQN"))):
        for part in "value", "action", "probabilities":
            if callable(ask := getattr(thing, part, None)):
                found[f"{part} {stage}"] = _flat([ask(state, stage) for state in states])
    if isinstance(thing, bm.Run | bm.Solution) and not getattr(thing, "gain", None):
        passive = getattr(getattr(thing, "learner", None), "passive", False)
        chosen = [(state, thing.action(state)) for state in states if not passive]
        found["q"] = [thing.q(*pair) for pair in chosen if pair[1] is not None]
    if isinstance(thing, bm.Run):
        found["trace"] = [str(update) for update in thing.trace]
        found |= _columns("curve", thing.curve.to_frame())
    if isinstance(thing, bm.Advice | bm.Lookahead):
        found["value"] = _flat(thing.value)
    if isinstance(thing, bm.Study):
        found |= _columns("summary", thing.summary())
    if isinstance(thing, bm.Simulator):
        found["start"] = [len(problem.actions(problem.reset(np.random.default_rng(0))))]
    with contextlib.suppress(AttributeError, bm.ModelError):  # not everything has rows
        found |= _columns("frame", thing.to_frame())
    return found


def _columns(title, frame):
    if "visits" in frame.columns:
        frame = frame.filter(frame["visits"] > 0)
    numeric = (each for each in frame.head(12) if each.dtype.is_numeric())
    return {f"{title} {x.name}": _flat(x.to_list()) for x in numeric if "state" not in x.name}


def _flat(value):
    if isinstance(value, bm.Interval):
        return _flat([value.estimate, value.low, value.high])
    if hasattr(value, "items") and callable(value.items):
        return _flat(list(value.items())[:12])
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if not isinstance(value, str | bytes) and np.iterable(value):
        return [part for each in value for part in _flat(each)]
    number = isinstance(value, int | float | np.number) and np.isfinite(value)
    return [float(value) if number else repr(value) if isinstance(value, bytes) else str(value)]


if __name__ == "__main__":
    stem, lines = Path(__file__).with_name(sys.argv[1]), []
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(stem.with_suffix(".zip"), "x", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, make in SAMPLES.items():
            bm.save(thing := make(), path := Path(folder, name))
            archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
            lines.append(f"{json.dumps(name)}: {json.dumps(facts(name, thing))}")
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
