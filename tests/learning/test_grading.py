import numpy as np
import pytest
from studies_support import TEXTBOOK

import bellmark as bm
from bellmark.learning.running.start_values import start_values
from bellmark.model.policies.table import TablePolicy


def tangle(seed, discount):
    """A small model with loops that gain, lose and pay nothing."""
    rng = np.random.default_rng(seed)

    def drawn():
        for chance in rng.dirichlet(np.ones(rng.integers(1, 3))):
            reward = rng.choice([0, 0, rng.normal()])
            yield chance, int(rng.integers(6)), reward, rng.random() < 0.1

    outcomes = {(state, action): list(drawn()) for state in range(5) for action in "ab"}
    start = {0: 0.5, 5: 0.25, 1: 0.25}
    actions = {state: "ab" * (state < 5) for state in range(6)}
    return bm.from_function(
        lambda *pair: outcomes[pair],
        states=range(6),
        actions=lambda s: list(actions[s]),
        start=start,
        discount=discount,
    )


@pytest.mark.parametrize("discount", [0.9, 1])
def test_quick_start_values_agree_with_the_planner(discount):
    found = []
    for seed in range(25):
        mdp, rng = tangle(seed, discount), np.random.default_rng(seed)
        policies = mdp.choices.best_pairs(rng.random((8, mdp.choices.pair_count)))
        exact = [bm.evaluate(mdp, TablePolicy(mdp.choices, each)).start_value for each in policies]
        np.testing.assert_allclose(start_values(mdp, policies), exact, rtol=1e-9, atol=1e-12)
        found += exact
    assert discount < 1 or {np.inf, -np.inf} <= set(found)


@pytest.mark.parametrize("size", [30, 300])
def test_the_curve_grades_each_point_as_evaluate_would(size):
    mdp = bm.problems.garnet(size, discount=0.9)
    run, best = bm.learn(mdp, TEXTBOOK, steps=3000, points=4), bm.solve(mdp)
    for point, learned in enumerate(run.curve.estimates):
        errors = [learned.value(state) - best.value(state) for state in mdp.states]
        assert run.curve.gap[point] == pytest.approx(bm.evaluate(mdp, learned.policy).gap)
        assert run.curve.error[point] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_regret_counts_each_stage_of_a_horizon_at_its_own_values():
    mdp = bm.problems.forest(horizon=4)
    run, best = bm.learn(mdp, TEXTBOOK, episodes=200), bm.solve(mdp)
    lost = sum(
        run.estimates.visits[stage, mdp.choices.pair(state, action)]
        * (best.value(state, stage) - best.q(state, action, stage))
        for stage in range(4)
        for state in mdp.states
        for action in mdp.actions(state)
    )
    assert run.curve.regret[-1] == pytest.approx(lost)


def test_a_policy_that_never_ends_has_an_infinite_gap():
    run = bm.learn(bm.problems.cliff(), TEXTBOOK, steps=30, points=3)
    assert run.gap == run.curve.to_frame()["gap"][-1] == np.inf


def test_a_model_with_no_optimum_still_has_a_curve_and_a_summary():
    fountain = bm.from_function(lambda s, a: [(1, s, a)], start=0, actions=[0, 1], discount=1)
    run = bm.learn(fountain, TEXTBOOK, steps=100, points=2)
    assert run.gap is None
    assert run.curve.to_frame()["gap"].to_list() == [None, None]
    row = bm.compare(fountain, TEXTBOOK, steps=100, seeds=3).summary().row(0, named=True)
    assert (row["runs"], row["mean"], row["gap"]) == (3, np.inf, None)
