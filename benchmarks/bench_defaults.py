"""How good the policies of `QLearning()` are, with no tuning."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import bellmark as bm
from benchmarks.harness import show_table, verdict
from benchmarks.learning_problems import harder_problems, rescaled, scored_problems, scorer

BUDGET, SEEDS, GOOD = 5_000_000, range(100, 105), 0.99
pool = ThreadPoolExecutor()


def score(mdp: bm.MDP, learner: bm.Learner) -> float:
    def gap(seed):
        return bm.learn(mdp, learner, steps=BUDGET, seed=seed, points=1).gap

    return scorer(mdp)(float(np.median(list(pool.map(gap, SEEDS)))))


def scores(problems: dict[str, bm.MDP]):
    for name, mdp in problems.items():
        forms = [mdp, rescaled(mdp, scale=10_000)]
        if not mdp.transitions.terminated.any():
            forms.append(rescaled(mdp, shift=10_000))
        found = [score(form, bm.QLearning()) for form in forms]
        cells = [
            f"{each:.3f}" for each in (*found, score(mdp, bm.QLearning(alpha=0.1, epsilon=0.1)))
        ]
        yield name, *cells[:-1], *[""] * (3 - len(found)), cells[-1], verdict(min(found) >= GOOD)


if __name__ == "__main__":
    problems = scored_problems()
    show_table(
        "QLearning() after 5 million steps, median of 5 seeds (0 random, 1 optimal; target 0.99)",
        ["Problem", "As given", "Rewards × 10,000", "Rewards + 10,000", "α = ε = 0.1", "Target"],
        scores(problems | harder_problems()),
    )
