"""`learn(problem)` and its verdict, on known models hidden behind `from_simulator`."""

import time
from collections.abc import Iterator

import numpy as np

import bellmark as bm
from bellmark.learning.learner import UNLIMITED, Job
from bellmark.learning.running.grading import Grader
from benchmarks.fresh_problems import HELD_BACK, fresh, hidden, lost_sales, revealed
from benchmarks.harness import show_table, verdict
from benchmarks.learning_problems import harder_problems, scored_problems

GOOD, MOST_STEPS = 0.99, 50_000_000
SHORT_RUNS, SHORT_SEEDS = (1_000, 10_000, 100_000, 1_000_000), range(100, 105)


class Trial:
    """A run on a hidden model, with its true gap and its bound as shares of random play's."""

    def __init__(self, mdp: bm.MDP, simulator: bm.Simulator, *learner, **options) -> None:
        began = time.process_time()
        self.run = run = bm.learn(simulator, *learner, points=1, **options)
        self.seconds, room = time.process_time() - began, bm.evaluate(mdp, "random").gap
        self.loss, self.bound = (
            bm.evaluate(mdp, revealed(mdp, run)).gap / room,
            run.gap_bound / room,
        )
        self.holds = self.loss <= self.bound + 1e-6
        self.misled = self.loss > 0.05 and run.settled


def default_runs(problems: dict[str, bm.MDP], trials: dict[str, list[Trial]]) -> Iterator[tuple]:
    for name, mdp in problems.items():
        simulator = hidden(mdp)
        whole = Trial(mdp, simulator, seed=100)
        short = [Trial(mdp, simulator, steps=n, seed=s) for n in SHORT_RUNS for s in SHORT_SEEDS]
        free = bm.RLearning() if mdp.objective.average else bm.QLearning()
        short += [Trial(mdp, simulator, free, steps=n, seed=100) for n in SHORT_RUNS]
        every = trials[name] = [whole, *short]
        finite = sum(each.bound < np.inf for each in every)
        held = f"{sum(each.holds for each in every)} of {len(every)} ({finite} finite)"
        figures = f"{1 - whole.loss:.4f}", f"{whole.bound:.4f}", whole.run.settled
        yield name, f"{whole.run.steps:,}", whole.seconds, *figures, held


def targets(trials: dict[str, list[Trial]], known: list[str], new: list[str]) -> Iterator[tuple]:
    def mastered(names: list[str]) -> int:
        return sum(trials[name][0].loss <= 1 - GOOD for name in names)

    every = [each for group in trials.values() for each in group]
    held, worst = (
        np.mean([x.holds for x in every]),
        min(np.mean([each.holds for each in group]) for group in trials.values()),
    )
    tight = np.mean([group[0].bound < 0.05 for group in trials.values()])
    mdp = lost_sales()
    early = 1 - np.median([Trial(mdp, hidden(mdp), steps=10**6, seed=s).loss for s in SHORT_SEEDS])
    final, misled = 1 - trials["lost sales"][0].loss, sum(each.misled for each in every)
    yield "0.99 on 24 of the 25", mastered(known), verdict(mastered(known) >= 24)
    share = mastered(new) / len(new)
    yield f"0.99 on 90% of {len(new)} held back", f"{share:.0%}", verdict(share >= 0.9)
    yield "0.99 on lost sales", f"{final:.4f}", verdict(final >= GOOD)
    yield "0.95 there in a million steps", f"{early:.4f}", verdict(early >= 0.95)
    yield f"The bound holds in 95% of {len(every):,} runs", f"{held:.1%}", verdict(held >= 0.95)
    yield "and in 90% for each problem", f"{worst:.0%}", verdict(worst >= 0.9)
    yield "It ends under 0.05 on most", f"{tight:.0%}", verdict(tight > 0.5)
    yield "No run below 0.95 is settled", misled, verdict(not misled)


def steps_needed(mdp: bm.MDP, learner: bm.Learner) -> int:
    """When the median score first reaches 0.99, on a ladder that rises by a quarter each time.

    The model stands in for its simulator, since a learner sees only steps either way.
    """
    sessions = [learner.start(mdp, Job(seed, MOST_STEPS, UNLIMITED)) for seed in SHORT_SEEDS]
    grader, room, steps = Grader.of(mdp), bm.evaluate(mdp, "random").gap, 16
    while steps < MOST_STEPS:
        for session in sessions:
            session.advance(steps, UNLIMITED)
        gaps = [grader.grade([each.estimates()])[1, 0] for each in sessions]
        if np.median(gaps) <= (1 - GOOD) * room:
            return steps
        steps += steps // 4
    return MOST_STEPS


def economy(problems: dict[str, bm.MDP]) -> Iterator[tuple]:
    ratios = []
    for name, mdp in problems.items():
        free, counted = steps_needed(mdp, bm.QLearning()), steps_needed(mdp, bm.ModelBased())
        ratios.append(free / counted)
        yield name, f"{free:,}", f"{counted:,}", ratios[-1]
    mean = float(np.exp(np.mean(np.log(ratios))))
    yield "Geometric mean", "", "", f"{mean:.3g} ({verdict(mean >= 10)})"


def costs(problems: dict[str, bm.MDP], steps: int = 10_000_000) -> Iterator[tuple]:
    def nanoseconds(problem, learner: bm.Learner) -> float:
        bm.learn(problem, learner, steps=steps // 10, points=1)
        began = time.process_time()
        bm.learn(problem, learner, steps=steps)
        return (time.process_time() - began) / steps * 1e9

    for name, mdp in problems.items():
        for form, problem in ("model", mdp), ("simulator", hidden(mdp)):
            free, counted = (nanoseconds(problem, x) for x in (bm.QLearning(), bm.ModelBased()))
            yield name, form, free, counted, counted / free, verdict(counted <= 5 * free)


if __name__ == "__main__":
    known, new = scored_problems() | harder_problems(), fresh(HELD_BACK, 4)
    designed, trials = known | {"lost sales": lost_sales()}, {}
    show_table(
        "learn(problem), where 0 is random play and 1 the optimum; and 24 shorter runs of each",
        ["Problem", "Steps", "CPU seconds", "Score", "Gap bound", "Settled", "The bound holds"],
        default_runs(designed | new, trials),
    )
    show_table("Targets", ["Target", "Found", ""], targets(trials, list(known), list(new)))
    show_table(
        f"Steps to reach 0.99, up to {MOST_STEPS:,} (target: ModelBased() needs a tenth)",
        ["Problem", "QLearning()", "ModelBased()", "Ratio"],
        economy(designed),
    )
    timed = "4x3 grid, γ = 1", "rainy taxi", "garnet, 1000", "car rental", "lost sales"
    show_table(
        "Nanoseconds a step, over 10 million (target: at most 5 times)",
        ["Problem", "As a", "QLearning()", "ModelBased()", "Ratio", "Target"],
        costs({name: designed[name] for name in timed}),
    )
