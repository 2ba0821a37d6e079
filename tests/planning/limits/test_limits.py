import logging
import re

import numpy as np
import pytest
from planning.limits.programs import (
    OBJECTIVES,
    best_by_program,
    extreme,
    limits_for,
    random_arrays,
    shop,
)
from planning.naive import METHODS, model

import bellmark as bm


def assert_keeps(mdp, found, at_most=None, at_least=None, slack=0.0):
    earned = bm.evaluate(mdp, found.policy)
    assert earned.start_value == pytest.approx(found.start_value, abs=1e-9)
    assert earned.measures == pytest.approx(found.measures, abs=1e-9)
    assert all(earned.measures[name] <= x + slack for name, x in (at_most or {}).items())
    assert all(earned.measures[name] >= x - slack for name, x in (at_least or {}).items())


def random_states(found):
    policy = found.policy
    offered = (policy.to_array() > 0).sum(axis=-1) if not policy.deterministic else np.ones(1)
    return int((offered > 1).sum())


def check_against_program(arrays, count, seed):
    limits, mdp = limits_for(arrays, count, seed), arrays.model()
    found, (value, prices) = bm.solve(mdp, **limits), best_by_program(arrays, **limits)
    assert abs(found.start_value - value) <= found.error_bound + 2e-9
    assert found.error_bound <= 1e-6
    assert_keeps(mdp, found, **limits, slack=1e-9)
    return found, prices


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("count", [1, 3])
def test_limits_agree_with_a_linear_program(objective, count):
    for seed in range(4):
        found, prices = check_against_program(random_arrays(seed, objective), count, seed)
        assert found.prices == pytest.approx(prices, rel=1e-5, abs=1e-7)
        assert random_states(found) <= count


def test_a_dozen_limits_agree_with_a_linear_program():
    check_against_program(random_arrays(0, "discounted", 20, 4, measures=12), 12, 0)


@pytest.mark.parametrize("objective", ["discounted", "total", "horizon"])
def test_ties_leave_the_value_right(objective):
    for seed in range(4):
        check_against_program(random_arrays(seed, objective, successors=2, whole=True), 2, seed)


@pytest.mark.exhaustive
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_many_and_larger_models_agree_with_a_linear_program(objective):
    for seed in range(10, 50):
        arrays = random_arrays(seed, objective, 200 if seed % 10 == 0 else 15, 4, 5)
        check_against_program(arrays, 1 + seed % 5, seed)


def test_separate_classes_give_the_right_value_or_a_refusal_that_names_it():
    refusals = {}
    for seed in range(12):
        arrays = random_arrays(seed, "average", 6, 2, successors=1, whole=True)
        try:
            check_against_program(arrays, 1, seed)
        except bm.ConvergenceError as error:
            refusals[str(error)] = best_by_program(arrays, **limits_for(arrays, 1, seed))[0]
    assert len(refusals) <= 3
    assert all(f"worth {value:.7g}. It draws lots" in said for said, value in refusals.items())


def test_stock_with_a_service_level():
    found = bm.solve(mdp := shop(), at_most={"lost": 0.25})
    assert found.gain == pytest.approx(12.516806, abs=1e-6)
    assert found.measures["lost"] == pytest.approx(0.25, abs=1e-9)
    assert_keeps(mdp, found, {"lost": 0.25})
    assert random_states(found) == 1
    looser = bm.solve(mdp, at_most={"lost": 0.2501})
    assert found.prices["lost"] == pytest.approx((found.gain - looser.gain) / 1e-4, rel=1e-4)


def test_a_simulation_keeps_the_limits():
    found = bm.solve(mdp := shop(), at_most={"lost": 0.25, "orders": 0.3})
    log = bm.simulate(mdp, found, steps=200_000, seed=0)
    assert log.measures["lost"].mean() == pytest.approx(0.25, abs=0.01)
    assert log.measures["orders"].mean() == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("objective", ["discounted", "total", "average"])
def test_the_quick_visits_of_large_chains_give_the_same(objective, monkeypatch):
    monkeypatch.setattr("bellmark.planning.visits._FEW_STATES", 0)
    check_against_program(random_arrays(1, objective, 150, 2, successors=2), 2, 0)


@pytest.mark.parametrize("method", METHODS[1:], ids=repr)
def test_every_method_serves(method):
    arrays = random_arrays(1, "discounted")
    limits = limits_for(arrays, 2, 1)
    found = bm.solve(arrays.model(), method, **limits)
    assert found.start_value == pytest.approx(best_by_program(arrays, **limits)[0], abs=1e-6)


def test_a_limit_that_makes_no_difference_costs_nothing():
    mdp = random_arrays(1, "discounted").model()
    found, free = bm.solve(mdp, at_most={"m0": 1e6}), bm.solve(mdp)
    assert found.prices == {"m0": 0}
    assert found.policy.deterministic
    assert found.policy.actions(mdp.states) == free.policy.actions(mdp.states)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_limit_out_of_reach_is_refused_with_one_that_is_met(objective):
    arrays = random_arrays(2, objective)
    mdp, kept = arrays.model(), limits_for(arrays, 1, 5)
    best, alone = extreme(arrays, "m1", False, **kept), extreme(arrays, "m1", False)
    with pytest.raises(
        bm.ModelError, match=r"No policy keeps 'm1' at least .* along with"
    ) as error:
        bm.solve(mdp, at_most=kept["at_most"], at_least=kept["at_least"] | {"m1": best + 0.01})
    offered = float(re.search(r"at_least=\{'m1': (\S+)\}", str(error.value))[1])
    assert best - 1e-5 <= offered <= best + 1e-9
    apart = re.search(r"or (\S+) with no other limit", str(error.value))
    assert (float(apart[1]) if apart else offered) == pytest.approx(alone, abs=1e-5)
    kept["at_least"]["m1"] = offered
    assert_keeps(mdp, bm.solve(mdp, **kept), **kept, slack=1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_limit_at_the_very_edge_is_met(objective):
    arrays = random_arrays(4, objective, whole=True)
    least = extreme(arrays, "m0", True)
    found = bm.solve(arrays.model(), at_most={"m0": least})
    assert found.measures["m0"] == pytest.approx(least, abs=1e-9)
    value = best_by_program(arrays, {"m0": least + 1e-11})[0]
    assert found.start_value == pytest.approx(value, abs=1e-6)


def test_one_measure_may_be_held_at_a_level():
    arrays = random_arrays(1, "average")
    level = {"m0": (extreme(arrays, "m0", True) + extreme(arrays, "m0", False)) / 2}
    found = bm.solve(arrays.model(), at_most=level, at_least=level)
    assert found.measures["m0"] == pytest.approx(level["m0"], abs=1e-9)
    assert found.gain == pytest.approx(best_by_program(arrays, level, level)[0], abs=1e-6)


def test_never_means_never():
    rules = {"a": {"risk": [(1, "a", (2, 1))], "safe": [(1, "a", (1, 0))]}}
    found = bm.solve(model(rules, discount=0.9, measures=["harm"]), at_most={"harm": 0})
    assert found.policy.probabilities("a") == {"safe": 1}
    assert found.prices == pytest.approx({"harm": 1})


def test_never_rules_out_even_the_rarest_demand():
    found = bm.solve(shop(), at_most={"lost": 0})
    always_enough = bm.from_function(
        lambda state, order: found.mdp.outcomes(state, order),
        states=found.mdp.states,
        actions=lambda state: range(max(30 - state[0], 0), 41 - state[0]),
        average=True,
        minimize=True,
    )
    assert (found.measures["lost"], found.prices["lost"]) == (0, np.inf)
    assert found.gain == pytest.approx(bm.solve(always_enough).gain)


@pytest.mark.parametrize("seed", [1, 2])
def test_limits_over_stages_agree_with_the_stage_in_the_state(seed):
    rng = np.random.default_rng(seed)
    chances, paid = rng.dirichlet(np.ones(4), (5, 4, 3)), rng.normal(size=(5, 4, 3, 2))

    def outcomes(state, action, stage):
        amounts = tuple(paid[stage, state, action])
        return [(p, to, amounts) for to, p in enumerate(chances[stage, state, action])]

    def flat(state, action):
        return [
            (p, (state[0] + 1, to), x, state[0] == 4)
            for p, to, x in outcomes(state[1], action, state[0])
        ]

    def actions(state, stage):
        return range((state + stage) % 2, 3)

    same = {"measures": ["used"], "discount": 0.9, "compile": False}
    staged = bm.from_function(outcomes, actions=actions, start=0, horizon=5, **same)
    listed = bm.from_function(
        flat, actions=lambda s: actions(s[1], s[0]) if s[0] < 5 else [], start=(0, 0), **same
    )
    limit = {"used": bm.solve(staged).measures["used"] - 1}
    found, expected = bm.solve(staged, at_most=limit), bm.solve(listed, at_most=limit)
    assert found.start_value == pytest.approx(expected.start_value)
    assert found.prices == pytest.approx(expected.prices)
    assert_keeps(staged, found, limit)


@pytest.mark.parametrize("count", [1, 2])
def test_ties_in_many_states_leave_few_at_random(count):
    rules = {
        s: {a: [(1, (s + 1) % 60, (a > 0, a == 1, a == 2))] for a in range(count + 1)}
        for s in range(60)
    }
    mdp = model(rules, average=True, measures=["x", "y"])
    found = bm.solve(mdp, at_most={"x": 0.314, "y": 0.271} if count > 1 else {"x": 0.585})
    assert found.gain == pytest.approx(0.585)
    assert random_states(found) <= count


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    arrays = random_arrays(1, "discounted")
    bound = limits_for(arrays, 1, 0)["at_most"]["m0"]
    value = best_by_program(arrays, {"m0": bound})[0]
    scaled = arrays._replace(measures={"m0": unit * arrays.measures["m0"]}).model()
    assert bm.solve(scaled, at_most={"m0": unit * bound}).start_value == pytest.approx(value, 1e-7)
    paying = arrays._replace(reward=unit * arrays.reward).model()
    assert bm.solve(paying, at_most={"m0": bound}).start_value / unit == pytest.approx(value, 1e-7)


def test_a_forbidding_penalty_is_not_paid():
    arrays = random_arrays(1, "discounted")
    arrays.measures["m0"][:, 2] = -5
    allowed = arrays._replace(
        moves=arrays.moves[:, :2],
        reward=arrays.reward[:, :2],
        measures={"m0": arrays.measures["m0"][:, :2]},
    )
    arrays.reward[:, 2], limits = -1e30, limits_for(allowed, 1, 0)
    found = bm.solve(arrays.model(), **limits)
    assert found.start_value == pytest.approx(best_by_program(allowed, **limits)[0], abs=1e-6)


def stays(here, reward, used):
    return [(1, here, (reward, used))]


def test_the_way_in_may_share_out_the_classes():
    rules = {
        "door": {"left": stays("a", 0, 0), "right": stays("b", 0, 0)},
        "a": {"stay": stays("a", 1, 0)},
        "b": {"stay": stays("b", 5, 1)},
    }
    found = bm.solve(
        model(rules, average=True, measures=["used"], start="door"), at_most={"used": 0.25}
    )
    assert found.gain == pytest.approx(2)
    assert found.policy.probabilities("door") == pytest.approx({"left": 0.75, "right": 0.25})


def test_classes_that_can_reach_each_other_are_joined_by_rare_moves(caplog):
    rules = {
        "a": {"stay": stays("a", 1, 0), "move": stays("b", -9, 1)},
        "b": {"stay": stays("b", 5, 1), "move": stays("a", -9, 1)},
    }
    mdp = model(rules, average=True, measures=["used"], start="a")
    with caplog.at_level(logging.WARNING, "bellmark"):
        found = bm.solve(mdp, at_most={"used": 0.25})
    assert 0 <= 2 - found.gain <= found.error_bound <= 1e-6
    assert_keeps(mdp, found, {"used": 0.25})
    assert "very long run" in caplog.text


def test_a_lottery_that_no_policy_can_hold_is_refused_with_the_best_that_can():
    rules = {
        "a": {"stay": stays("a", 1, 0), "leave": stays("b", 0, 0)},
        "b": {"stay": stays("b", 5, 1)},
    }
    mdp = model(rules, average=True, measures=["used"], start="a")
    with pytest.raises(bm.ConvergenceError, match=r"worth 2\. It draws lots once") as error:
        bm.solve(mdp, at_most={"used": 0.25})
    assert (error.value.partial.gain, error.value.partial.measures) == (1, {"used": 0})
    assert error.value.partial.error_bound == pytest.approx(1)
    assert bm.solve(mdp, tol=1.5, at_most={"used": 0.25}).gain == 1


ROADS = {
    "home": {
        "wait": stays("home", 1, 0),
        "fast": [(1, "home", (2, 0.5), True)],
        "slow": [(1, "home", (6, 0.1), True)],
    }
}


def test_waiting_for_ever_is_no_way_to_keep_a_limit():
    mdp = model(ROADS, discount=1, minimize=True, measures=["risk"])
    assert bm.solve(mdp, at_most={"risk": 0.2}).start_value == pytest.approx(5)
    with pytest.raises(bm.ModelError, match=r"least that can be reached is 0\.1\."):
        bm.solve(mdp, at_most={"risk": 0.05})


def test_a_loop_that_feeds_a_measure_is_refused_only_where_it_would_be_used():
    rules = {"home": ROADS["home"] | {"wait": stays("home", 20, 1)}}
    rules["home"] |= {"fast": [(1, "home", (2, 0), True)], "slow": [(1, "home", (6, 1), True)]}
    mdp = model(rules, discount=1, measures=["seen"], minimize=True)
    assert bm.solve(mdp, at_least={"seen": 0.5}).start_value == pytest.approx(4)
    with pytest.raises(bm.ModelError, match="go round a loop"):
        bm.solve(mdp, at_least={"seen": 3})


def test_a_free_loop_that_takes_steps_is_left():
    rules = {
        "a": {"idle": stays("a", 0, 1), "bet": [(0.5, "b", (0, 1)), (0.5, "a", (1, 1), True)]},
        "b": {"idle": stays("b", 0, 1), "quit": [(1, "b", (0, 1), True)]},
    }
    mdp = model(rules, discount=1, measures=["steps"], start="a")
    found = bm.solve(mdp, at_most={"steps": 2})
    assert (found.start_value, found.measures["steps"]) == pytest.approx((0.5, 1.5))


@pytest.mark.parametrize("objective", ["average", "discounted"])
def test_limits_are_per_unit_of_time(objective):
    for seed in range(1, 4):
        arrays = random_arrays(seed, objective, successors=6)
        times = np.random.default_rng(seed).uniform(0.3, 4, arrays.reward.shape)
        arrays.measures["days"], arrays.settings["duration"] = times, "days"
        low, high = (extreme(arrays, "m0", minimize, times=times) for minimize in (True, False))
        limits = {"at_most": {"m0": 0.8 * low + 0.2 * high}}
        found = bm.solve(mdp := arrays.model(), **limits)
        value, prices = best_by_program(arrays, **limits, times=times)
        assert found.start_value == pytest.approx(value, abs=1e-6)
        assert found.prices == pytest.approx(prices, rel=1e-5, abs=1e-7)
        assert_keeps(mdp, found, **limits)


def test_a_solution_under_limits_is_saved_and_shown(tmp_path):
    found = bm.solve(shop(), at_most={"lost": 0.25})
    bm.save(found, tmp_path / "found.bm")
    again = bm.load(tmp_path / "found.bm")
    assert (again.prices, again.limits, again.gain) == (found.prices, found.limits, found.gain)
    assert str(bm.summarize(again)) == str(bm.summarize(found))
    assert "at most 0.25" in str(bm.summarize(found))
    rows = found.to_frame()
    assert rows.group_by("stock").sum()["probability"].to_numpy() == pytest.approx(1)
    state = rows.filter(rows["probability"] < 1)["stock"][0]
    assert len(found.best_actions((state,))) == 2
    bm.export(found, tmp_path / "found.csv")
    read = bm.evaluate(found.mdp, bm.read_policy(tmp_path / "found.csv"))
    assert read.measures["lost"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"at_most": {"lots": 1}}, "no measure 'lots'.*lost, orders"),
        ({"at_most": {"lost": "1"}}, "limit on 'lost' must be a finite number"),
        ({"at_most": {"lost": np.nan}}, "limit on 'lost' must be a finite number"),
        ({"at_least": 0.95}, r"at_least=\{'lost': 0.25\}"),
        ({"at_most": {"lost": 1}, "at_least": {"lost": 2}}, "most that can be reached is 1,"),
        ({"at_most": {"lost": 1}, "explain": True}, "Leave out explain"),
    ],
)
def test_bad_limits_are_refused(given, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.solve(shop(), **given)
