"""How much plain Python compiles, beside Numba, and what that gains."""

import copy
import inspect
import itertools
import time
import warnings
from functools import partial
from unittest import mock

import numba
import numpy as np
from scipy.stats import gamma

import bellmark as bm
from bellmark._jit import lean_kernel
from bellmark.base.random import seeded
from bellmark.sources.dynamics.noise import Noise
from bellmark.states.layout import state_type
from benchmarks import modellers, modellers_held_back
from benchmarks.harness import seconds, show_table, show_versions, verdict
from benchmarks.numba_route import jitted

STEPS = 2_000_000
DEMAND = np.diff(gamma(4).cdf(np.arange(30) + 0.5), prepend=0, append=1).tolist()


def problems(module):
    own = inspect.getmembers(module, inspect.isfunction)
    return {name: make() for name, make in own if make.__module__ == module.__name__}


def build(problem, compile):
    kind, function, first, actions, *noise = problem
    common = {"discount": 0.95, "compile": compile}
    if kind == "simulator":
        return bm.from_simulator(first, function, actions, **common)
    if kind == "function":
        return bm.from_function(function, start=first, actions=actions, **common)
    return bm.from_dynamics(function, states=first, actions=actions, noise=noise[0], **common)


def ours(problem):
    """Whether it compiles, whether it then gives Python's table or log, and the seconds."""
    plain = build(problem, False)
    try:
        build(problem, True)
    except bm.ModelError as error:
        return False, False, str(error)
    with mock.patch("bellmark.compiling.linking.read_cached", return_value=None):
        began, fast = time.process_time(), build(problem, True)
        took = time.process_time() - began
    if problem[0] != "simulator":
        return True, all(map(np.array_equal, fast.transitions, plain.transitions)), took
    logs = [bm.simulate(each, steps=3000) for each in (fast, plain)]
    return True, np.array_equal(logs[0].reward, logs[1].reward), took


def calls(problem):
    """Some arguments on which the modeller's function is called."""
    kind, function, first, _, *noise = problem
    model, rng = build(problem, False), np.random.default_rng(0)
    if kind != "simulator":
        states = [s for s in list(model.states)[:: 1 + len(model.states) // 30] if model.actions(s)]
        if kind == "function":
            states = [dict(s) if isinstance(first, dict) else s for s in states]
            return [(s, model.actions(s)[-1]) for s in states]
        values = Noise.of(noise[0], False).values
        plain = state_type(tuple(first)).__bases__[1]
        return [(plain(*s), model.actions(s)[-1], values[len(values) // 4]) for s in states]
    found, state = [], first(rng)
    while len(found) < 30:
        offered = model.actions(state)
        found.append((copy.deepcopy(state), offered[rng.integers(len(offered))], rng))
        state, _, ended, *_ = function(state, found[-1][1], rng)
        state = first(rng) if ended or not model.actions(state) else state
    return found


def numbas(problem):
    """As `ours`, but only the main function need compile, and it may be off in the last digits."""
    function, cases = problem[1], calls(problem)

    def answers(each):
        found = [each(*copy.deepcopy(case)) for case in cases]
        return [list(result) for result in found]

    try:
        with warnings.catch_warnings(action="ignore"):
            began, compiled = time.process_time(), jitted(function)
            list(compiled(*copy.deepcopy(cases[0])))
            took, found = time.process_time() - began, answers(compiled)
    except Exception:
        return False, False, None
    return True, close(found, answers(function)), took


def close(first, second):
    if isinstance(first, list | tuple | np.ndarray):
        return len(first) == len(second) and all(map(close, first, second))
    return first == second or (isinstance(first, float) and abs(first - second) < 1e-9)


def coverage():
    for title, module in ("Shaped the compiler", modellers), ("Held back", modellers_held_back):
        listed = problems(module)
        for name, route in ("Bellmark", ours), ("Numba", numbas):
            found = {key: route(problem) for key, problem in listed.items()}
            compiles, agrees, took = zip(*found.values(), strict=True)
            median = float(np.median([each for each in took if isinstance(each, float)]))
            left = ", ".join(key for key in found if not found[key][1]) if route is ours else ""
            yield title, name, len(listed), sum(compiles), sum(agrees), median, left


@lean_kernel
def _walk(dynamics, state, steps, rng):
    for turn in range(steps):
        if dynamics.step(state, turn % 3, rng)[1]:
            dynamics.reset(state, rng)


@numba.njit
def _walk_in_numba(step, start, actions, steps, rng):
    state, total = start, 0.0
    for turn in range(steps):
        state, reward, ended = step(state, actions[turn % 3], rng)
        state, total = start if ended else state, total + reward
    return total


def bare_steps():
    for name, problem in (problems(modellers) | problems(modellers_held_back)).items():
        if problem[0] != "simulator" or callable(problem[3]) or len(problem[3]) < 3:
            continue
        rng, actions = np.random.default_rng(0), tuple(problem[3])
        try:
            walk = partial(_walk_in_numba, jitted(problem[1]), problem[2](rng), actions, STEPS, rng)
            theirs, engine = seconds(walk, 1), build(problem, True).engine_for(STEPS)
        except Exception:
            continue
        state = engine.vector(problem[2](rng))
        own = seconds(partial(_walk, engine.bound(rng), state, STEPS, seeded(0)), 1)
        yield name, STEPS / own / 1e6, STEPS / theirs / 1e6


def learning():
    """Each run compiles the simulator afresh."""
    listed = problems(modellers) | problems(modellers_held_back)
    for name, problem in listed.items():
        if problem[0] != "simulator" or not (fast := build(problem, None)).compiled:
            continue
        if not all(part.kind != "real" for part in fast.state_space.parts):
            continue
        rates = [
            steps / seconds(partial(bm.learn, each, bm.QLearning(), steps=steps), 1) / 1e6
            for each, steps in ((fast, 10 * STEPS), (build(problem, False), STEPS // 10))
        ]
        yield name, *rates, rates[0] / rates[1], verdict(rates[0] >= 20 * rates[1])


def listing():
    for name, (outcomes, start, actions) in LARGE.items():
        make = partial(bm.from_function, outcomes, start=start, actions=actions, discount=0.99)
        began, plain = time.perf_counter(), make(compile=False)
        slow, fast = time.perf_counter() - began, seconds(make, 1)
        yield (
            name,
            f"{len(plain.transitions.reward):,}",
            slow,
            fast,
            slow / fast,
            verdict(slow >= 10 * fast),
        )


def _perishable(state, order):
    due, *stock = state
    for demand, chance in enumerate(DEMAND):
        left = list(stock)
        for age in reversed(range(len(left))):
            sold = min(left[age], demand)
            left[age], demand = left[age] - sold, demand - sold
        yield (
            chance,
            (order, due, *left[:-1]),
            -3 * order - 5 * demand - 7 * left[-1] - sum(left[:-1]),
        )


def _queues(state, share):
    x, y, z = state
    cost = x + 2 * y + 3 * z
    return [
        (0.3, (min(x + 1, 99), y, z), -cost),
        (0.3 * share, (x - 1, min(y + 1, 99), z) if x else state, -cost - share),
        (0.3 * (1 - share), (x, y - 1, min(z + 1, 99)) if y else state, -cost),
        (0.4, (x, y, max(z - 1, 0)), -cost),
    ]


LARGE = {
    "Perishable stock": (_perishable, (0, 0, 0, 0), range(11)),
    "Three queues": (_queues, (0, 0, 0), [0.0, 0.5, 1.0]),
    "Five components": (
        modellers.components()[1],
        (0,) * 5,
        list(itertools.product([0, 1], repeat=5)),
    ),
}

if __name__ == "__main__":
    show_versions("numba", "llvmlite", "numpy")
    header = (
        "Functions",
        "Route",
        "Count",
        "Compile",
        "Give Python's answers",
        "Median seconds",
        "Left",
    )
    show_table("What compiles", header, coverage())
    show_table("Millions of bare steps a second", ["Simulator", "Bellmark", "Numba"], bare_steps())
    header = "Simulator", "Compiled", "compile=False", "Ratio", "20 times"
    show_table("Q-learning, in millions of steps a second", header, learning())
    header = "Model", "Transitions", "compile=False", "Compiled", "Ratio", "10 times"
    show_table("from_function, in seconds", header, listing())
