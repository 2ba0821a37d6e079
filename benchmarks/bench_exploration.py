"""How good the policies of `QLearning()` are on models that are hidden behind a simulator."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import bellmark as bm
from benchmarks.fresh_problems import HELD_BACK, fresh, hidden, lost_sales, revealed
from benchmarks.harness import show_table, verdict
from benchmarks.learning_problems import harder_problems, scored_problems, scorer

BUDGET, GOOD = 5_000_000, 0.99


def score(mdp: bm.MDP, seeds: range = range(100, 105)) -> float:
    simulator = hidden(mdp)

    def gap(seed):
        run = bm.learn(simulator, bm.QLearning(), steps=BUDGET, seed=seed, points=1)
        return bm.evaluate(mdp, revealed(mdp, run)).gap

    with ThreadPoolExecutor(2) as pool:
        return scorer(mdp)(float(np.median(list(pool.map(gap, seeds)))))


def targets():
    found = score(lost_sales())
    yield "lost sales", f"{found:.3f}", f"0.9 ({verdict(found >= 0.9)})"
    scores = {name: score(mdp) for name, mdp in (scored_problems() | harder_problems()).items()}
    yield from ((name, f"{each:.3f}", "") for name, each in scores.items() if each < GOOD)
    mastered = sum(each >= GOOD for each in scores.values())
    yield f"Mastered, of {len(scores)}", mastered, f"19 ({verdict(mastered >= 19)})"


def held_back(count: int = 8):
    for family in HELD_BACK:
        problems = [mdp for mdp in fresh((family,), count).values() if not mdp.objective.average]
        if scores := [score(mdp, range(1)) for mdp in problems]:
            mastered = f"{sum(each >= GOOD for each in scores)} of {len(scores)}"
            yield family.__name__, mastered, f"{np.median(scores):.3f}", f"{min(scores):.3f}"


if __name__ == "__main__":
    show_table(
        "QLearning() after 5 million steps, median of 5 seeds (0 random, 1 optimal)",
        ["Problem", "Score", "Target"],
        targets(),
    )
    show_table(
        "QLearning() on families of problems that did not shape it",
        ["Family", "Scoring 0.99", "Median", "Least"],
        held_back(),
    )
