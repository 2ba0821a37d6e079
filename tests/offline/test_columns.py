"""Advice from logs whose states are columns, beside what is known to be best."""

import json

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.cli.main import main

STATE = ["risk", "age", "noise", "colour"]


def patients(seed=0, count=300, weeks=8):
    """A visit costs 1.5, and from the age of 60 it lowers the risk by 1."""
    rng, rows = np.random.default_rng(seed), []
    risk, age = rng.normal(size=count), rng.integers(20, 100, count)
    for week in range(weeks):
        visit = rng.random(count) < np.where(risk > 0, 0.7, 0.3)
        noise = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count))
        row = {"episode": range(count), "step": week, "risk": risk, "age": age, "noise": noise}
        row |= {
            "colour": rng.choice(["red", "blue"], count),
            "action": np.where(visit, "visit", "wait"),
        }
        rows.append(pl.DataFrame(row | {"cost": 2 * risk + 1.5 * visit + rng.normal(size=count)}))
        risk = 0.5 * risk + 0.25 - visit * (age >= 60) + rng.normal(0, 0.5, count)
    return pl.concat(rows).fill_nan(None)


def true_cost(visits, discount=0.8):
    """Of a rule of the age alone, since the mean risk then follows a straight line."""
    age, later = np.arange(20, 100), 2 * discount / (1 - 0.5 * discount)
    return np.mean(1.5 * visits(age) + later * (0.25 - visits(age) * (age >= 60))) / (1 - discount)


def read(rows, **more):
    return bm.from_log(rows, columns={"state": STATE}, minimize=True, **(more or {"discount": 0.8}))


@pytest.fixture(scope="module")
def advice():
    return bm.recommend(read(patients()))


def today(**changes):
    usual = {"risk": [0.0, 0.5], "age": [30, 80], "noise": [0.1, None], "colour": ["red", "blue"]}
    return pl.DataFrame(usual | changes)


def test_it_finds_the_columns_that_matter_and_the_best_policy(advice):
    assert set(advice.columns_used) == {"risk", "age"}
    assert true_cost(lambda age: age >= 60) in advice.value
    assert advice.improvement.low > 0
    rows = advice.to_frame()
    assert (rows["advised_action"] == "visit").eq_missing(rows["age"] >= 60).mean() > 0.95


def test_the_summary_uses_the_logs_own_names(advice):
    text = str(bm.summarize(advice))
    assert all(each in text for each in ["age > 59", "Overlap", "Saving", advice.verdict])
    titles = [chart.title for chart in advice.charts()]
    assert {"Advised changes", "Columns that matter", "If followed"} <= set(titles)


def test_a_function_of_raw_values_is_judged():
    found = bm.evaluate(read(patients(1)), lambda s: "visit" if s.age >= 40 else "wait")
    assert true_cost(lambda age: age >= 40) in found.interval
    assert found.improvement.estimate == pytest.approx(
        found.logged_value.estimate - found.start_value
    )


def test_advice_is_judged_on_another_log(advice):
    assert true_cost(lambda age: age >= 60) in bm.evaluate(read(patients(2)), advice).interval


def test_at_the_last_stage_nothing_is_spent_on_the_future():
    advice = bm.recommend(read(patients(weeks=3, count=500), horizon=3))
    cases = pl.concat([today(stage=[0, 0]), today(stage=[2, 2])])
    assert bm.apply(advice, cases)["action"].to_list() == ["wait", "visit", "wait", "wait"]


def test_apply_keeps_the_table_and_flags_what_is_unlike_the_log(advice):
    found = bm.apply(advice, today(id=[7, 3], action=["x", "y"]))
    assert found.select("id", "old_action", "action", "unfamiliar").rows() == [
        (7, "x", "wait", False),
        (3, "y", "visit", False),
    ]
    for changes, actions in [
        ({"risk": [50.0, None]}, [None, None]),
        ({"colour": ["green", None]}, ["wait", "visit"]),
    ]:
        found = bm.apply(advice, today(**changes))
        assert (found["action"].to_list(), found["unfamiliar"].all()) == (actions, True)
    assert bm.apply(advice, today().drop("noise"))["action"].to_list() == ["wait", "visit"]
    assert advice.with_fallback("call").action((50.0, 80, 0.0, "red")) == "call"
    with pytest.raises(bm.ModelError, match="no column 'age'"):
        bm.apply(advice, today().drop("age"))


def test_apply_takes_any_policy():
    assert bm.apply(lambda s: s.age > 50, today())["action"].to_list() == [False, True]
    found = bm.apply({"new": "run"}, {"state": ["new", "old"]})
    assert found.rows() == [("new", "run", False), ("old", None, True)]


def test_saved_advice_is_applied_from_the_command_line(advice, tmp_path, capsys):
    bm.save(advice, tmp_path / "advice.bm")
    today().write_csv(tmp_path / "today.csv")
    assert not main(["apply", str(tmp_path / "advice.bm"), str(tmp_path / "today.csv"), "--json"])
    assert [row["action"] for row in json.loads(capsys.readouterr().out)["cases"]] == [
        "wait",
        "visit",
    ]
    assert bm.load(tmp_path / "advice.bm").to_frame().equals(advice.to_frame())


def one_step(rows, **more):
    state = [name for name in rows if name not in ("action", "reward", "propensity", "available")]
    return bm.from_log(rows, horizon=1, columns={"state": state}, **more)


def test_trees_find_an_effect_that_no_column_shows_alone():
    rng = np.random.default_rng(0)
    (x, y, z), action = rng.normal(size=(3, 3000)), rng.integers(2, size=3000)
    reward = action * np.sign(x * y) + rng.normal(size=3000)
    advice = bm.recommend(one_step({"x": x, "y": y, "z": z, "action": action, "reward": reward}))
    assert (advice.model, set(advice.columns_used)) == ("trees", {"x", "y"})
    assert np.mean(advice.policy.actions(np.column_stack([x, y, z])) == (x * y > 0)) > 0.97


def test_practice_changes_only_where_the_alternative_was_tried():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    action = 1 * (rng.random(3000) < 0.5 * (x > 0))
    log = one_step({"x": x, "action": action, "reward": action + rng.normal(size=3000)})
    advice = bm.recommend(log)
    assert bm.apply(advice, {"x": [-0.5, 0.5]})["action"].to_list() == [None, 1]
    assert advice.overlap == pytest.approx(0.5, abs=0.03)
    assert 0.25 in advice.improvement
    with pytest.raises(bm.ModelError, match="leaves the data"):
        bm.evaluate(log, lambda x: 1)


def test_a_coarse_policy_is_given_where_a_fine_one_is_unsupported():
    rng = np.random.default_rng(0)
    rows = {f"x{at}": rng.integers(4, size=6000) for at in range(5)}
    mail = rng.integers(2, size=6000)
    advice = bm.recommend(
        one_step(rows | {"action": mail, "reward": 1 * (rng.random(6000) < 0.1 + 0.07 * mail)})
    )
    assert (advice.verdict, advice.columns_used) == ("change practice in 100% of cases", ())
    assert set(advice.to_frame()["advised_action"]) == {1}


@pytest.mark.parametrize("levels", [2, 3000])
def test_propensities_undo_a_cause_that_is_no_column(levels):
    rng = np.random.default_rng(0)
    busy = rng.random(3000) < 0.5
    offer = rng.random(3000) < (chance := np.where(busy, 0.2, 0.8))
    rows = {"x": rng.integers(levels, size=3000), "action": 1 * offer}
    rows |= {"reward": 2 * busy + 0.6 * offer + rng.normal(size=3000)}
    advice = bm.recommend(one_step(rows | {"propensity": np.where(offer, chance, 1 - chance)}))
    assert (advice.action(1), 0.3 in advice.improvement) == (1, True)


def test_an_action_is_advised_only_where_it_is_on_offer():
    rng = np.random.default_rng(0)
    stocked = rng.random(2000) < 0.3
    action = rng.integers(2 + stocked)
    rows = {"x": rng.choice(["a", "b"], 2000), "available": np.where(stocked, "0|1|2", "0|1")}
    advice = bm.recommend(
        one_step(rows | {"action": action, "reward": action + rng.normal(size=2000)})
    )
    assert 0.3 * 1 + 0.7 * 0.5 in advice.improvement
    cases = {"x": ["a", "a"], "available": ["0|1", "0|1|2"]}
    assert bm.apply(advice, cases)["action"].to_list() == [1, 2]


def test_bins_shape_the_advice():
    log = bm.from_log(
        patients(count=150),
        columns={"state": STATE[:2]},
        bins={"risk": 1, "age": [60]},
        discount=0.8,
        minimize=True,
    )
    advice = bm.recommend(log)
    assert advice.to_frame().select("age", "advised_action").sort("age").rows() == [
        ("[-inf, 60)", "wait"),
        ("[60, inf)", "visit"),
    ]
    assert bm.apply(advice, today())["action"].to_list() == ["wait", "visit"]
    assert advice.action({"risk": 0.2, "age": 70}) == "visit"


def test_users_who_keep_their_arm_and_their_columns_are_compared_with_each_other():
    rng, user = np.random.default_rng(0), np.arange(1200) // 20
    rows = {"episode": user, "age": rng.normal(size=60)[user], "action": user % 2}
    rows |= {"reward": 2 * (user % 2) + rng.normal(size=60)[user] + rng.normal(size=1200)}
    advice = bm.recommend(bm.from_log(rows, columns={"state": "age"}, horizon=1))
    assert (advice.overlap, advice.improvement.low > 0) == (1, True)


@pytest.mark.parametrize("written", [int, float, str])
def test_shops_that_differ_in_practice_and_sales_do_not_pass_for_an_effect(written):
    rng = np.random.default_rng(0)
    level, shop = rng.normal(size=200), rng.integers(200, size=3000)
    action = 1 * (rng.normal(size=3000) < 0.6 * level[shop])
    rows = {"shop": [written(each) for each in shop], "action": action}
    log = one_step(rows | {"reward": level[shop] - 0.2 * action + rng.normal(size=3000)})
    assert -0.1 in bm.evaluate(log, lambda shop: 1).improvement


def test_many_faint_causes_do_not_add_up_to_an_effect():
    errors = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cause = (x := rng.normal(size=(30, 2000))).sum(axis=0) / np.sqrt(30)
        rows = {f"x{at}": each for at, each in enumerate(x)}
        rows["action"] = 1 * (rng.logistic(size=2000) < cause / 2)
        log = one_step(rows | {"reward": cause / 3 + rng.normal(size=2000)})
        errors.append(bm.evaluate(log, lambda state: 1).improvement.estimate)
    assert abs(np.mean(errors)) < 0.02  # with none of the causes allowed for, it is 0.08


def test_the_noise_of_large_accounts_does_not_hide_what_small_ones_show():
    rng = np.random.default_rng(0)
    size, young, action = rng.lognormal(size=3000), *rng.integers(2, size=(2, 3000))
    reward = size * (1 + 0.5 * action * young) * rng.lognormal(0, 0.5, 3000) - 0.2 * action
    advice = bm.recommend(
        one_step({"size": size, "young": young, "action": action, "reward": reward})
    )
    cases = {"size": [0.1, 0.3, 1.5, 3], "young": [1, 0, 1, 1]}
    assert bm.apply(advice, cases)["action"].to_list() == [0, 0, 1, 1]


def test_bins_of_one_column_leave_the_others_free():
    rng = np.random.default_rng(0)
    (x, y), action = rng.uniform(-1, 1, (2, 3000)), rng.integers(2, size=3000)
    rows = {"x": x, "y": y, "action": action, "reward": action * (x + y) + rng.normal(0, 0.3, 3000)}
    advice = bm.recommend(one_step(rows, bins={"x": [0]}))
    cases = {"x": [0, 0.99, 0, 0.99, -1e-9, -0.99], "y": [-0.7, -0.7, -0.3, -0.3, 0.3, 0.7]}
    assert bm.apply(advice, cases)["action"].to_list() == [0, 0, 1, 1, 0, 1]
    assert 5 / 16 in advice.improvement


def test_a_function_may_keep_the_practice():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=2000), rng.integers(2, size=2000)
    log = one_step({"x": x, "action": action, "reward": action + rng.normal(size=2000)})
    assert 0.25 in bm.evaluate(log, lambda x: 1 if x > 0 else None).improvement


def test_advice_is_not_flattered_by_its_own_log(advice):
    assert bm.evaluate(read(patients()), advice).improvement == advice.improvement


@pytest.mark.parametrize("bins", [None, {"x": 2}])
def test_an_action_gets_no_credit_for_the_good_times_in_which_it_is_on_offer(bins):
    rng = np.random.default_rng(0)
    action = rng.integers(2 + (stocked := rng.random(2000) < 0.4))
    rows = {"x": rng.normal(size=2000), "available": np.where(stocked, "0|1|2", "0|1")}
    reward = 3 * stocked + np.array([0, 1, 0])[action] + rng.normal(size=2000)
    advice = bm.recommend(one_step(rows | {"action": action, "reward": reward}, bins=bins))
    assert 0.4 * 2 / 3 + 0.6 / 2 in advice.improvement
    cases = {"x": [0.0, 0.0], "available": ["0|1", "0|1|2"]}
    assert bm.apply(advice, cases)["action"].to_list() == [1, 1]


def test_too_many_columns_for_a_regression_are_refused(monkeypatch):
    monkeypatch.setattr("bellmark.offline.estimator._MOST_COLUMNS", 2)
    rows = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 40)), strict=True))
    rows |= {"action": [0, 1] * 20, "reward": [0, 1] * 20}
    with pytest.raises(bm.ModelError, match="at most 2 columns of state, and this has 3"):
        bm.recommend(bm.from_log(rows, columns={"state": list("xyz")}, horizon=1))
    rows |= {name: rows[name] > 0 for name in "xyz"}
    advice = bm.recommend(bm.from_log(rows, columns={"state": list("xyz")}, horizon=1))
    assert advice.model == "table"


def test_a_column_that_is_left_out_does_not_make_a_case_unfamiliar(advice):
    found = bm.apply(advice, today().select("risk", "age"))
    assert found.select("action", "unfamiliar").rows() == [("wait", False), ("visit", False)]


def test_a_policy_that_wears_machines_past_the_log_is_refused():
    rng, rows, wear = np.random.default_rng(0), [], np.linspace(0, 8, 60)
    for step in range(50):
        renew = rng.random(60) < 0.03 + 0.6 / (1 + np.exp(6 - wear))
        cost = np.where(renew, 12, wear**2 / 40) + rng.normal(size=60)
        row = {"episode": range(60), "step": step, "wear": wear, "action": renew, "cost": cost}
        rows.append(pl.DataFrame(row))
        wear = wear * ~renew + rng.exponential(0.7, 60)
    log = bm.from_log(pl.concat(rows), columns={"state": ["wear"]}, discount=0.95, minimize=True)
    with pytest.raises(bm.ModelError, match="leads on past state"):
        bm.evaluate(log, lambda _: False)
    assert 12 / (1 - 0.95) in bm.evaluate(log, lambda _: True).interval


def test_some_set_of_many_levels_standing_out_by_chance_is_no_reason_to_change():
    def changes(rng):
        rows = {"village": rng.integers(40, size=1400).astype(str), "age": rng.normal(size=1400)}
        rows |= {"village": np.char.add("v", rows["village"]), "action": rng.integers(2, size=1400)}
        rows["reward"] = 1.0 * (rng.random(1400) < 0.45)
        log = bm.from_log(rows, columns={"state": ["village", "age"]}, horizon=1)
        return bool(bm.recommend(log).changed)

    assert sum(changes(np.random.default_rng(seed)) for seed in range(20)) <= 3


def test_apply_asks_for_the_stage_where_the_advice_goes_by_it():
    advice = bm.recommend(read(patients(), horizon=8))
    with pytest.raises(bm.ModelError, match=r"8 stages.*stage="):
        bm.apply(advice, today())
    cases = today(age=[80, 80], Stage=[0, 7])
    assert bm.apply(advice, cases)["action"].to_list() == ["visit", "wait"]
    assert advice.policy.actions(cases.rename({"Stage": "stage"})) == ["visit", "wait"]


def test_the_usual_action_is_the_practices_and_not_a_single_rows(advice):
    rows = advice.to_frame().filter(pl.col("risk").abs() > 0.5)
    assert ((rows["usual_action"] == "visit") == (rows["risk"] > 0)).all()
    assert rows["usual_share"].mean() == pytest.approx(0.7, abs=0.05)
