"""The exact worth of a given policy."""

import math

import pandas as pd
import pytest
from planning.naive import model

import bellmark as bm
from bellmark.model.policies.table import uniform_policy
from bellmark.planning.evaluation import evaluate_exactly

FORK = {
    "start": {"safe": [(1, "end", 1)], "risky": [(0.5, "end", 4), (0.5, "pit", 0)]},
    "pit": {"climb": [(1, "end", -1)], "dig": [(1, "pit", -1)], "rest": [(1, "pit", 0)]},
}


def test_a_trap_that_is_never_reached_leaves_the_start_alone():
    result = evaluate_exactly(
        model(FORK, discount=1, start="start"), {"start": "safe", "pit": "dig"}
    )
    assert (result.start_value, result.gap, result.value("pit")) == (1, pytest.approx(1), -math.inf)
    assert result.never_ends == ("pit",)


def test_a_policy_that_may_lose_for_ever_has_an_infinite_gap():
    result = evaluate_exactly(
        model(FORK, discount=1, start="start"), {"start": "risky", "pit": "dig"}
    )
    assert (result.start_value, result.gap) == (-math.inf, math.inf)
    assert "may never end from 'start' and 1 more" in repr(result)


def test_resting_for_ever_is_worth_what_came_before():
    result = evaluate_exactly(
        model(FORK, discount=1, start="start"), {"start": "risky", "pit": "rest"}
    )
    assert (result.start_value, result.never_ends) == (2, ("start", "pit"))


def test_a_total_that_swings_for_ever_is_not_a_number():
    swing = model({0: {"go": [(1, 1, 1)]}, 1: {"go": [(1, 0, -1)]}}, discount=1)
    result = evaluate_exactly(swing, lambda state: "go")
    assert math.isnan(result.start_value)
    assert result.gap is None


def test_the_gap_is_a_loss_under_minimize_too():
    machine = bm.problems.machine_replacement()
    always = evaluate_exactly(machine, lambda level: "replace")
    assert always.start_value == pytest.approx(400)
    assert always.gap == pytest.approx(400 - bm.solve(machine).start_value)


def test_under_the_average_the_start_value_is_the_gain():
    result = evaluate_exactly(bm.problems.forest(average=True), lambda age: "wait")
    assert result.gain == result.start_value == pytest.approx(3.24)
    assert result.to_frame().columns == ["state", "value", "gain"]


def test_explain_keeps_the_sweeps_of_policy_evaluation():
    walk = bm.problems.random_walk(3)
    result = evaluate_exactly(walk, uniform_policy(walk.choices), explain=True)
    assert result.trace[0].values.tolist() == [0, -0.5, 0, 0.5, 0]
    assert result.trace[-1].values == pytest.approx(result.values)


def test_a_policy_with_stages_needs_its_horizon():
    staged = bm.solve(bm.problems.inventory(horizon=3)).policy
    with pytest.raises(bm.ModelError, match="Give horizon=3"):
        evaluate_exactly(bm.problems.inventory(), staged)


def test_an_estimate_needs_only_its_interval():
    estimate = bm.Evaluation(bm.Interval(1.0, 0.5, 1.5), episodes=10, capped=2)
    assert (estimate.start_value, estimate.gap, estimate.exact) == (1, None, False)
    assert estimate.to_frame().rows() == [(1.0, 0.5, 1.5, 10)]
    assert "2 cut off" in repr(estimate)
    with pytest.raises(bm.ModelError, match="start="):
        estimate.value("worn")


@pytest.mark.parametrize("top", [11, 40, 150])
def test_a_policy_that_takes_very_long_to_end_keeps_its_digits(top):
    def outcomes(place, action):
        return [(0.1, place + 1, 1, place == top), (0.9, max(place - 1, 0), 1)]

    uphill = bm.from_function(outcomes, start=0, actions=["climb"], discount=1)
    steps = sum(10 * (9 ** (place + 1) - 1) / 8 for place in range(top + 1))
    assert evaluate_exactly(uphill, lambda place: "climb").start_value == pytest.approx(
        steps, 1e-11
    )
    assert bm.markov_chain(uphill, lambda place: "climb").visits.sum() == pytest.approx(
        steps, 1e-11
    )


def test_a_solutions_action_method_keeps_its_stages():
    shop = bm.problems.inventory(horizon=3, start=0)
    best = bm.solve(shop)
    for method in (best.action, best.policy.action, best.policy.probabilities):
        assert bm.evaluate(shop, method).start_value == pytest.approx(4.1875)


def test_a_series_of_values_goes_by_its_index():
    forest = bm.problems.forest(horizon=1, final_values=pd.Series({2: 30, 1: 20, 0: 10}))
    assert forest.final_values.tolist() == [10, 20, 30]
