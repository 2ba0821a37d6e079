"""A huge penalty must cost the other values none of their digits."""

import numpy as np
import pytest
from planning import naive
from planning.naive import METHODS, model

import bellmark as bm


@pytest.mark.parametrize("objective", [{"discount": 0.99}, {"discount": 1}, {"average": True}])
@pytest.mark.parametrize("penalty", [-1e9, -1e30, np.nan_to_num(-np.inf)])
def test_a_penalty_that_is_avoided_changes_no_other_value(objective, penalty):
    mild = (
        bm.problems.grid_4x3(**objective)
        if "average" not in objective
        else bm.problems.forest(average=True)
    )
    truth = bm.solve(mild)
    rules = {s: {a: mild.outcomes(s, a) for a in mild.actions(s)} for s in mild.states}
    first = mild.states[0]
    for state, actions in rules.items():
        actions["barred"] = [(0.5, state, penalty), (0.5, first, 1)]
        actions["risky"] = [(0.01, "ruin", 50), (0.99, first, 0)]
    harsh = model(rules | {"ruin": {"pay": [(1, first, penalty)]}}, **objective)
    for method in METHODS:
        best = bm.solve(harsh, method)
        for result in best, bm.evaluate(harsh, best):
            assert result.values[:-1] == pytest.approx(truth.values, abs=2e-6)
            assert result.value("ruin") <= 0.999 * penalty


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"average": True}], ids=str)
def test_a_penalty_that_is_worth_risking_is_risked(objective):
    rules = {
        0: {"safe": [(1, 0, 1)], "bold": [(1 - 1e-14, 0, 2), (1e-14, 1, 0)]},
        1: {"pay": [(1, 0, -1e12)]},
    }
    mdp = model(rules, **objective)
    best = bm.solve(mdp)
    assert best.action(0) == "bold"
    claimed = best.gains if mdp.objective.average else best.values
    assert naive.distance(claimed, naive.best_values(mdp)) <= best.error_bound


def test_a_large_model_keeps_its_digits_beside_a_state_that_must_pay():
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.full(300, 0.01), (300, 3)), rng.normal(size=(300, 3))
    truth = bm.solve(bm.from_arrays(P, R, discount=0.99)).values
    P, R = np.pad(P, [(0, 1), (0, 1), (0, 1)]), np.pad(R, [(0, 1), (0, 1)])
    P[:, 3, -1], R[-1] = 1, -1e200
    mdp = bm.from_arrays(P, R, discount=0.99)
    best = bm.solve(mdp)
    for result in best, bm.evaluate(mdp, best):
        assert result.values[:-1] == pytest.approx(truth, abs=2e-6)
