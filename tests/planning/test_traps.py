"""Cases in which solvers are known to give a wrong number silently."""

import threading

import numpy as np
import pytest
from planning import naive
from planning.naive import METHODS, model

import bellmark as bm
from bellmark.planning.evaluation import evaluate_exactly

every_method = pytest.mark.parametrize("method", METHODS, ids=lambda m: type(m).__name__)


def test_an_iteration_cap_raises_with_a_partial_answer_whose_bound_is_true():
    river = bm.problems.river_swim(discount=0.99)
    with pytest.raises(bm.ConvergenceError, match="3 sweeps") as caught:
        bm.solve(river, bm.ValueIteration(max_sweeps=3))
    partial = caught.value.partial
    assert 1 < np.abs(partial.values - bm.solve(river).values).max() <= partial.error_bound


@every_method
def test_values_are_not_off_by_a_constant(method):
    best = bm.solve(bm.problems.forest(discount=0.96), method)
    assert best.values == pytest.approx([74.6496, 78.1056, 82.1056], abs=1e-6)


@pytest.mark.parametrize("discount", [0.99, 1])
def test_policy_iteration_does_not_cycle_on_taxis_ties(discount):
    best = bm.solve(bm.from_gymnasium("Taxi-v4", discount=discount), bm.PolicyIteration())
    assert best.start_value == pytest.approx({0.99: 6.327464, 1: 7.93}[discount], abs=1e-6)


@every_method
def test_a_stake_of_zero_ties_but_is_never_taken(method):
    def outcomes(capital, stake):
        return [(0.4, capital + stake, capital + stake == 100), (0.6, capital - stake, 0)]

    def stakes(capital):
        return range(min(capital, 100 - capital) + 1) if 0 < capital < 100 else []

    game = bm.from_function(outcomes, start=51, actions=stakes, discount=1)
    best = bm.solve(game, method, tol=1e-9)
    assert best.best_actions(51) == (1, 49)
    assert evaluate_exactly(game, best.policy).value(50) == pytest.approx(0.4)


@every_method
def test_the_large_lake_is_crossed_and_not_paced(method):
    lake = bm.from_gymnasium("FrozenLake8x8-v1", discount=1)
    earned = evaluate_exactly(lake, bm.solve(lake, method).policy)
    assert earned.start_value == pytest.approx(1, abs=2e-6)
    assert not earned.never_ends


@every_method
def test_a_periodic_chain_has_its_mean_as_gain(method):
    swing = model({0: {"go": [(1, 1, 1)]}, 1: {"go": [(1, 0, 0)]}}, average=True)
    best = bm.solve(swing, method)
    assert best.gain == pytest.approx(0.5, abs=1e-12)
    assert best.values == pytest.approx([0.25, -0.25])


@every_method
def test_a_large_prize_does_not_buy_a_lower_gain(method):
    rules = {
        "fork": {"prize": [(1, "poor", 1e9)], "patient": [(0.5, "rich", 0), (0.5, "poor", 0)]},
        "poor": {"stay": [(1, "poor", 1)]},
        "rich": {"stay": [(1, "rich", 2)]},
    }
    best = bm.solve(model(rules, average=True, start="fork"), method)
    assert best.gains == pytest.approx([1.5, 1, 2])
    assert best.best_actions("fork") == ("patient",)


@pytest.mark.parametrize(
    ("there", "back", "message"),
    [(1, -1, "state 'a' has no limit"), (2, -1, r"state 'a' is \+inf"), (0, 1e-9, r"is \+inf")],
)
def test_a_loop_that_does_not_lose_is_refused(there, back, message):
    rules = {"a": {"on": [(1, "b", there)], "out": [(1, "end", 0)]}, "b": {"on": [(1, "a", back)]}}
    with pytest.raises(bm.ModelError, match=message):
        bm.solve(model(rules, discount=1))


def test_a_trapped_start_is_refused_by_name_and_with_the_sign_of_the_users_numbers():
    assert bm.solve(bm.from_grid(". # S +1")).value((1, 1)) == -np.inf
    with pytest.raises(bm.ModelError, match=r"\(x=1, y=1\) is -inf"):
        bm.solve(bm.from_grid("S # . +1"))
    with pytest.raises(bm.ModelError, match=r"'stuck' is \+inf"):
        bm.solve(model({"stuck": {"wait": [(1, "stuck", 1)]}}, discount=1, minimize=True))


@every_method
def test_staying_for_ever_at_no_cost_beats_paying_to_leave(method):
    rules = {0: {"pay": [(1, "end", -1)], "pace": [(1, 1, 0)]}, 1: {"pace": [(1, 0, 0)]}}
    best = bm.solve(model(rules, discount=1), method)
    assert (best.action(0), best.value(0)) == ("pace", 0)


def test_a_fair_bet_is_not_a_gain_through_rounding():
    rules = {0: {"bet": [(0.1, 0, 9), (0.9, 0, -1)], "leave": [(1, "end", 2)]}}
    assert bm.solve(model(rules, discount=1)).value(0) == pytest.approx(2)


@pytest.mark.parametrize("chance", [1e-6, 1e-9, 1e-12])
def test_a_very_slow_exit_is_worth_waiting_for(chance):
    wait = [(chance, "end", 1), (1 - chance, 0, 0)]
    best = bm.solve(model({0: {"quit": [(1, "end", 0.999)], "wait": wait}}, discount=1))
    assert best.action(0) == "wait"
    assert abs(best.value(0) - 1) <= best.error_bound <= 1e-6


def test_a_slow_exit_from_a_cycle_keeps_a_true_bound():
    rules = {0: {"on": [(1, 1, -1)]}, 1: {"on": [(1 - 1e-7, 0, -1), (1e-7, "end", 0)]}}
    slow = model(rules, discount=1)
    best = bm.solve(slow)
    assert naive.distance(best.values, naive.best_values(slow)) <= best.error_bound < 2e7 * 1e-7


def test_a_rare_disaster_keeps_its_digits():
    risky = model({0: {"on": [(1e-12, 0, -1e12), (1 - 1e-12, 0, 0)]}}, discount=0.99)
    best = bm.solve(risky)
    assert naive.distance(best.values, naive.best_values(risky)) <= best.error_bound < 1e-9


def test_huge_values_get_the_bound_that_float64_allows_unless_more_is_asked():
    rich = bm.problems.forest(old_growth_reward=4e10, discount=0.99)
    best = bm.solve(rich)
    assert naive.distance(best.values, naive.best_values(rich)) <= best.error_bound
    assert 1e-6 < best.error_bound < 1e-12 * best.values.max()
    with pytest.raises(bm.ConvergenceError, match="float64"):
        bm.solve(rich, tol=1e-6)


@pytest.mark.parametrize("ages", [3, 300])
def test_values_that_overflow_raise(ages):
    with pytest.raises(bm.ConvergenceError):
        bm.solve(bm.problems.forest(ages, old_growth_reward=1e308, discount=0.99))


def test_tiny_rewards_get_the_same_policy_as_large_ones():
    large = bm.problems.machine_replacement(200)
    tiny = bm.problems.machine_replacement(200, running_cost=1e-9, replacement_cost=20e-9)
    assert np.array_equal(bm.solve(large).policy.table, bm.solve(tiny).policy.table)


def test_calls_from_several_threads_give_the_same_answer():
    garnet, results = bm.problems.garnet(10_000, 4, 10), []
    threads = [threading.Thread(target=lambda: results.append(bm.solve(garnet))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [np.array_equal(each.values, results[0].values) for each in results] == [True] * 4


@pytest.mark.parametrize("objective", [{"discount": 0.99}, {"average": True}, {"horizon": 50}])
def test_the_bound_allows_for_rewards_that_underflow(objective):
    def paying(unit):
        def outcomes(age, action):
            return [(0.1, 0, action * unit), (0.9, min(age + 1, 3), age * unit)]

        return bm.solve(bm.from_function(outcomes, start=0, actions=[0, 1], **objective))

    tiny, scale = paying(2.0**-1060), 2.0**530
    error = abs(tiny.start_value * scale * scale - paying(1.0).start_value)
    assert 0 < error <= tiny.error_bound * scale * scale
