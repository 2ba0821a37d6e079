"""The planner beside its peers, and at scale.

Name sections or workloads to run only those: `python -m benchmarks.bench_planning grid scale`.
"""

import dataclasses
import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict
from benchmarks.planning_models import (
    FURTHER,
    HEADLINE,
    OTHERS,
    TINY,
    cube,
    map_text,
    queues_in_line,
    savings,
    tandem,
    three_queues,
)


def fresh(mdp: bm.MDP) -> bm.MDP:
    """The same table as validation leaves it: with its expected rewards, as the peers get them."""
    copy = dataclasses.replace(mdp, choices=dataclasses.replace(mdp.choices))
    _ = copy.digest
    return copy


def solving(mdp: bm.MDP, repeats: int = 3) -> float:
    copies = [fresh(mdp) for _ in range(repeats + 1)]
    return seconds(lambda: bm.solve(copies.pop()), repeats)


def beside_peers(workloads: dict) -> Iterator[tuple]:
    from benchmarks.planning_peers import QUICK, QUICK_RUNS, best_peer

    ratios = []
    for name, build in workloads.items():
        mdp = build()
        if (ours := solving(mdp)) < QUICK:
            ours = min(ours, solving(mdp, QUICK_RUNS - 5))
        theirs, peer = best_peer(mdp, mdp.objective.sign * bm.solve(mdp, tol=1e-7).values)
        ratios.append(theirs / ours)
        size = f"{len(mdp.transitions.reward):,}"
        yield name, size, ours, theirs, peer, ratios[-1], verdict(ratios[-1] >= 2)
    mean = geometric_mean(ratios)
    yield "geometric mean (target 4)", "", "", "", "", mean, verdict(mean >= 4)


def from_arrays(workloads: dict) -> Iterator[tuple]:
    from benchmarks.planning_peers import Arrays, from_arrays_to_answer

    for name, build in workloads.items():
        mdp = build()
        truth = mdp.objective.sign * bm.solve(mdp, tol=1e-7).values
        ours, theirs, setting = from_arrays_to_answer(Arrays(mdp), truth)
        yield name, ours, theirs, setting, theirs / ours, verdict(theirs >= 2 * ours)


def cliffs() -> Iterator[tuple]:
    """Each side is about 2.15 times the last, which gives ten times the states."""
    families = {
        "3-D grid, average": lambda side: cube(side, average=True),
        "3 queues, one server, 0.9999": lambda side: three_queues(side, 0.9999),
        "3 queues in line, 0.9999": lambda side: queues_in_line(side, discount=0.9999),
    }
    for name, build in families.items():
        times = [seconds(partial(bm.solve, build(side)), 1) for side in (22, 46)]
        largest, began = build(100), time.perf_counter()
        bm.solve(largest)
        times.append(time.perf_counter() - began)
        worst = max(after / before for before, after in pairwise(times))
        yield name, *times, worst, verdict(worst <= 25)


def warm_starts() -> Iterator[tuple]:
    """The second of two models that differ a little, with and without the first's solution."""
    families = {
        "tandem, arrival rate": lambda step: tandem(199, 0.3 + step / 1000),
        "savings, discount": lambda step: savings().replace(discount=0.96 + step / 10_000),
        "3 queues, discount": lambda step: three_queues(35, 0.998 + step / 100_000),
    }
    for name, build in families.items():
        earlier, mdp = bm.solve(build(0)), build(1)
        cold, warm = (seconds(partial(bm.solve, mdp, initial=each)) for each in (None, earlier))
        yield name, cold, warm, cold / warm


def _in_own_process(states: int) -> tuple[float, float, float]:
    bm.solve(bm.problems.garnet(1000))
    began = time.perf_counter()
    mdp = bm.problems.garnet(states, 8, 10, discount=0.99)
    built = time.perf_counter()
    bm.solve(mdp)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return built - began, time.perf_counter() - built, peak


def at_scale() -> Iterator[tuple]:
    for states in (125_000, 1_250_000):
        # A spawned process would report this one's peak memory as its own.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            build, solve, peak = pool.apply(_in_own_process, (states,))
        yield f"garnet, {states * 80:,} transitions", build, solve, peak, verdict(peak <= 6)
    families = {
        "map of 100,000 cells": lambda: bm.from_grid(map_text(316), discount=0.999),
        "map of 1,000,000 cells": lambda: bm.from_grid(map_text(1000), discount=0.999),
        "forest, 1,000,000 states": lambda: bm.problems.forest(1_000_000, discount=0.99),
    }
    for name, build in families.items():
        began = time.perf_counter()
        mdp = build()
        built = time.perf_counter()
        bm.solve(mdp)
        yield name, built - began, time.perf_counter() - built, "", ""


def listing() -> Iterator[tuple]:
    def walk(place, step):
        yield 0.8, (place + step) % 100_000, -1.0
        yield 0.2, place, 0.0

    def shelves(stock, order):
        for demand in range(6):
            old, young = stock[0] - demand, stock[1] + min(stock[0] - demand, 0)
            yield 1 / 6, (max(young, 0), stock[2], order), 3.0 * demand - order - max(old, 0)

    def words(word, letter):
        return [(0.5, word[1:] + letter, 1.0), (0.5, word, 0.0)]

    cases = {
        "integers": (walk, 0, [-1, 1]),
        "tuples": (shelves, (0, 0, 0), range(18)),
        "strings": (words, "a" * 8, list("abcd")),
    }
    for name, case in cases.items():
        ours, floor = _listing_times(*case)
        yield name, ours, floor, ours / floor, verdict(ours <= 4 * floor)


def _listing_times(outcomes, start, actions) -> tuple[float, float]:
    def build():
        return bm.from_function(outcomes, start=start, actions=actions, discount=0.9)

    def bare():
        for state in states:
            for action in actions:
                for _ in outcomes(state, action):
                    pass

    states = tuple(build().states)
    return seconds(build), seconds(bare)


def other_calls() -> Iterator[tuple]:
    grid, taxi = bm.problems.grid_4x3(), bm.from_gymnasium("Taxi-v4", discount=0.99)
    queue, field = tandem(199), bm.from_grid(map_text(300, walls=0))
    best = {mdp: bm.solve(mdp) for mdp in (grid, taxi, queue)}
    calls = {
        "solve, 4x3 grid": lambda: bm.solve(grid),
        "solve, Taxi": lambda: bm.solve(taxi),
        "solve, open 300x300 map at discount 1": lambda: bm.solve(field),
        "solve, tandem, average reward": lambda: bm.solve(queue.replace(average=True)),
        "solve, tandem, horizon 500": lambda: bm.solve(queue.replace(horizon=500)),
        "evaluate, 4x3 grid": lambda: bm.evaluate(grid, best[grid]),
        "evaluate, Taxi": lambda: bm.evaluate(taxi, best[taxi]),
        "evaluate, tandem": lambda: bm.evaluate(queue, best[queue]),
        "markov_chain to_frame, tandem": lambda: bm.markov_chain(queue, best[queue]).to_frame(),
        "to_frame, 40,000 tuple states": best[queue].to_frame,
        "action, one tuple state": lambda: best[queue].action((7, 7)),
        "lookahead 20 on a function": lambda: bm.lookahead(
            queue.outcomes, (99, 99), 20, actions=queue.actions
        ),
        "sensitivity, 4x3 grid": lambda: bm.sensitivity(
            lambda step: bm.problems.grid_4x3(step_reward=step), -3, -0.001
        ),
    }
    for name, call in calls.items():
        yield name, 1000 * seconds(call, repeats=2)


def main(wanted: list[str]) -> None:
    header = ["Workload", "Transitions", "Ours (s)", "Peer (s)", "Best peer", "Ratio", "Target 2"]
    groups = {"headline": HEADLINE, "others": OTHERS, "further": FURTHER, "tiny": TINY}
    for title, workloads in groups.items():
        chosen = {n: b for n, b in workloads.items() if not wanted or {n, title} & set(wanted)}
        if chosen:
            show_table(f"Planning to 1e-6: {title}", header, beside_peers(chosen))
    sections = {
        "arrays": (
            ["Workload", "Ours (s)", "QuantEcon (s)", "Its best", "Ratio", "Target 2"],
            partial(from_arrays, HEADLINE | OTHERS | FURTHER),
        ),
        "cliffs": (["Model", "10⁴ (s)", "10⁵ (s)", "10⁶ (s)", "Worst step", "Target 25"], cliffs),
        "initial": (["Change", "Cold (s)", "With initial (s)", "Ratio"], warm_starts),
        "scale": (["Model", "Build (s)", "Solve (s)", "Peak (GB)", "Target 6 GB"], at_scale),
        "from_function": (["States", "Build (s)", "Bare calls (s)", "Ratio", "Target 4"], listing),
        "calls": (["Call", "Time (ms)"], other_calls),
    }
    for title, (columns, rows) in sections.items():
        if not wanted or title in wanted:
            show_table(f"Planning: {title}", columns, rows())
    show_versions("numba", "quantecon", "stormpy", "mdpsolver")


if __name__ == "__main__":
    main(sys.argv[1:])
