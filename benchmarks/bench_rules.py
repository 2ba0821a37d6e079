"""Short rules beside a scikit-learn tree that is fitted to the best policy."""

import time

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import bellmark as bm
from bellmark.model.policies.table import TablePolicy
from bellmark.rules.offers import Availability, Menu
from benchmarks.harness import show_table, show_versions, verdict
from benchmarks.rule_models import LARGE, SMALL, ferry


def visits(solution: bm.Solution) -> np.ndarray:
    """The best policy's discounted visits, with a row for each stage."""
    mdp, objective = solution.mdp, solution.mdp.objective
    if objective.average:
        return bm.markov_chain(mdp, solution).shares[None]
    present, rows = mdp.start, []
    for pairs in solution.policy.table:
        back = bm.markov_chain(mdp.replace(horizon=1), TablePolicy(mdp.choices, pairs)).matrix.T
        total = np.zeros(len(present))
        for _ in range(1 if objective.horizon else round(7 / (1 - mdp.discount))):
            total, present = total + present, mdp.discount * (back @ present)
        rows.append(total)
    return np.array(rows)


def tree_gap(solution: bm.Solution, weights: np.ndarray, leaves: int) -> float:
    """The better of a classifier and, for numbers, a regressor. Both get the same substitutes."""
    mdp, (stages, states) = solution.mdp, weights.shape
    offers = Availability.of(menu := Menu(mdp.choices.actions), mdp.choices)
    stage = np.arange(stages).repeat(states)
    inputs = np.column_stack([np.tile(mdp.states.matrix, (stages, 1)), stage])
    best, gaps = menu.amounts[offers.rank[solution.policy.table.ravel()]], []
    for kind in [DecisionTreeClassifier, *[DecisionTreeRegressor] * menu.numeric]:
        tree = kind(max_leaf_nodes=max(leaves, 2), random_state=0).fit(
            inputs, best, weights.ravel()
        )
        pairs = offers.taken(np.arange(states)[None], tree.predict(inputs).reshape(stages, states))
        gaps.append(bm.evaluate(mdp, TablePolicy(mdp.choices, pairs)).gap)
    return min(gaps)


def rows(models, sizes, totals):
    for name, make in models.items():
        weights = visits(solution := bm.solve(make()))
        for most in sizes:
            model = make()
            began = time.perf_counter()
            rule = bm.rule(model, leaves=most)
            took, theirs = time.perf_counter() - began, tree_gap(solution, weights, rule.leaves)
            ratio = rule.gap / theirs if theirs > solution.error_bound else float(rule.gap > 0)
            totals.append(ratio)
            met = verdict(ratio <= 0.5 and took < 10)
            yield (
                name,
                f"{len(model.states):,}",
                most,
                rule.leaves,
                rule.gap,
                theirs,
                ratio,
                took,
                met,
            )


def main() -> None:
    for settings in ({}, {"average": True}, {"horizon": 2}):  # these compile
        bm.rule(ferry(60).replace(**settings), leaves=2)
    header = (
        "model",
        "states",
        "leaves allowed",
        "used",
        "gap",
        "tree's gap",
        "ratio",
        "seconds",
        "",
    )
    small, ratios = {make.__name__.replace("_", " "): make for make in SMALL}, []
    show_table("Rules: at most half the tree's gap", header, rows(small, (4, 8), ratios))
    show_table("The same, in under 10 s with solving", header, rows(LARGE, (8,), ratios))
    print(f"\nThe median ratio is {np.median(ratios):.2f}: {verdict(np.median(ratios) <= 0.5)}")
    show_versions("scikit-learn")


if __name__ == "__main__":
    main()
