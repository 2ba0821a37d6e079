from pathlib import Path

import pytest
from PIL import Image

import bellmark as bm


def by_state(result, field="value"):
    return {str(row["state"]): row[field] for row in result["states"]}


def test_solve_draws_the_textbook_map(bellmark):
    rows = [line.split() for line in bellmark("solve grid-4x3").splitlines()]
    top = rows.index(["0.812", "0.868", "0.918", "1.000"])
    assert rows[top + 1] == ["→", "→", "→", "■"]
    assert rows[top + 5] == ["S", "↑", "←", "←", "←"]


def test_solve_gives_the_closed_form_as_json(bellmark):
    result = bellmark.json("solve machine.csv --discount 0.5")
    # new = 10 + (new + worn) / 4 and worn = -2 + new / 2
    assert by_state(result) == pytest.approx({"new": 15.2, "worn": 5.6})
    assert by_state(result, "action") == {"new": "run", "worn": "fix"}
    assert 0 <= result["error_bound"] <= 1e-6


def test_each_objective_has_its_flag(bellmark):
    assert bellmark.json("solve machine.csv --average")["gain"] == pytest.approx(6)
    cheapest = bellmark.json("solve machine.csv --discount 0 --minimize --start worn")
    assert cheapest["start_value"] == pytest.approx(-2)
    staged = bellmark.json("solve inventory --horizon 3")
    assert list(by_state(staged).values()) == pytest.approx([4.1875, 8.0625, 12.125, 14.1875])
    assert len(staged["stages"]) == 3


def test_explain_shows_the_sweeps(bellmark):
    lines = bellmark("solve machine.csv --discount 0.5 --explain").splitlines()
    assert [line.split() for line in lines[3:5]] == [
        ["1", "10", "1", "10"],
        ["2", "12.75", "3", "2.75"],
    ]


def test_a_long_result_is_cut_short_unless_more_is_asked_for(bellmark):
    assert "and 975 more rows" in bellmark("solve forest --ages 1000")
    assert len(bellmark("solve forest --ages 1000 --rows 1e3").splitlines()) > 1000


def test_the_demo_shows_both_maps_side_by_side_with_the_gap(bellmark):
    lines = bellmark("learn grid-4x3 --steps 20000 --alpha 0.1 --epsilon 0.3").splitlines()
    run = bm.learn(bm.problems.grid_4x3(), bm.QLearning(alpha=0.1, epsilon=0.3), steps=20_000)
    top = [line.split() for line in lines].index(["Planned", "Learned"])
    learned = [f"{run.value((x, 3)):.3f}" for x in (1, 2, 3, 4)]
    assert lines[top + 1].split() == ["0.812", "0.868", "0.918", "1.000", *learned]
    (gap,) = (line.split()[-1] for line in lines if line.startswith("Exact gap"))
    assert float(gap) == pytest.approx(run.gap, rel=1e-3, abs=1e-6)


def test_explain_shows_each_update(bellmark):
    out = bellmark("learn shop.py:loop --steps 2 --alpha 0.5 --epsilon 0 --explain")
    assert out.splitlines()[1] == "Q(here, sit) ← 0.5 + 0.5·(1 + 0.5·0.5 − 0.5) = 0.875"


def test_a_saved_run_goes_on_as_an_unbroken_one_would(bellmark):
    learn = "learn forest --alpha 0.1 --epsilon 0.5"
    bellmark(f"{learn} --steps 300 --save run.bm")
    bellmark("learn run.bm --steps 200 --save run.bm")
    whole = bellmark.json(f"{learn} --steps 500 --checkpoint kept")
    assert bellmark.json("show run.bm")["states"] == whole["states"]
    assert "other" in bellmark.refused(f"{learn} --steps 500 --seed 1 --checkpoint kept").lower()


def test_a_simulator_is_judged_by_rollouts(bellmark):
    result = bellmark.json("evaluate shop.py:coin --policy always:1 --episodes 7")
    assert (result["start_value"], result["episodes"], result["exact"]) == (1, 7, False)


@pytest.mark.parametrize("policy", ["always:run", "shop.py:always_run", "mine.csv"])
def test_evaluate_takes_a_policy_in_any_form(bellmark, policy):
    Path("mine.csv").write_text("state,action\nnew,run\nworn,run\n")
    result = bellmark.json(f"evaluate machine.csv --discount 0.5 --start new --policy {policy}")
    assert by_state(result) == pytest.approx({"new": 14, "worn": 2})
    assert result["gap"] == pytest.approx(1.2)


@pytest.mark.parametrize("flag", ["--out best.csv", "--out best.xlsx", "--save best.csv"])
def test_a_written_policy_reads_back(bellmark, flag):
    bellmark(f"solve grid-4x3 {flag}")
    result = bellmark.json(f"evaluate grid-4x3 --policy {flag.split()[1]}")
    assert result["start_value"] == pytest.approx(0.7053, abs=1e-4)


def test_an_infinite_value_is_null_in_json(bellmark):
    result = bellmark.json("evaluate cliff --policy always:north")
    assert result["start_value"] is None
    assert [1, 1] in result["never_ends"]


def test_compare_tries_every_listed_setting(bellmark):
    result = bellmark.json(
        "compare forest --learner q-learning --alpha 0.1,0.5 --alpha linear:1,0.1,50 "
        "--epsilon 0.2 --steps 200 --seeds 3 --measure regret"
    )
    alphas = [0.1, 0.5, bm.Linear(1, 0.1, 50)]
    grid = bm.variants(bm.QLearning(epsilon=0.2), alpha=alphas)
    study = bm.compare(bm.problems.forest(), grid, steps=200, seeds=3)
    assert [row["mean"] for row in result["summary"]] == list(study.summary("regret")["mean"])
    assert result["summary"][1]["learner"] == "q-learning alpha=0.5"


def test_a_simulated_log_is_counted_into_a_model(bellmark):
    bellmark("simulate machine.csv --discount 0.5 --steps 4000 --out log.csv")
    bellmark("estimate log.csv --discount 0.5 --out counted.csv")
    values = by_state(bellmark.json("solve counted.csv --discount 0.5"))
    assert values == pytest.approx({"new": 15.2, "worn": 5.6}, abs=0.4)


def test_recommend_changes_only_what_the_log_supports(bellmark):
    rows = ["state,action,reward,done"]
    rows += [f"busy,{'ab'[at % 2]},{at % 2 * 10 + at % 3},yes" for at in range(400)]
    Path("log.csv").write_text("\n".join([*rows, "rare,a,1,yes", "rare,a,3,yes", "rare,b,2,yes"]))
    result = bellmark.json("recommend log.csv --discount 1 --report advice.html")
    assert result["changed"] == ["busy"]
    assert result["improvement"]["low"] < 5 * 400 / 403 < result["improvement"]["high"]
    lines = [line.split() for line in bellmark("recommend log.csv --discount 1").splitlines()]
    assert ["rare", "(as", "now)", "a", "(67%)", "3"] in lines
    assert "change practice in 1 of 2 states" in Path("advice.html").read_text("utf-8")


def test_check_lists_every_fault_and_fails(bellmark):
    assert bellmark.json("check machine.csv")["ok"]
    Path("bad.csv").write_text("state,action,next_state,probability,reward\na,x,a,?,1\nb,x,a,1,?\n")
    out = bellmark("check bad.csv", status=2)
    assert "row 2" in out
    assert "row 3" in out


def test_lookahead_works_on_a_model_and_on_an_endless_function(bellmark):
    result = bellmark.json("lookahead grid-4x3 --state 3,3 --depth 2")
    assert (result["action"], result["value"]) == ("east", pytest.approx(0.752))
    line = "lookahead shop.py:outcomes --actions 0,1 --state 0 --depth 4 --leaf shop.py:guess"
    assert bellmark.json(line)["value"] == pytest.approx(100 - 2 - 1)


def test_sensitivity_finds_the_published_breakpoints(bellmark):
    result = bellmark.json("sensitivity grid-4x3 step-reward -1 -0.05")
    assert result["breakpoints"] == pytest.approx([-0.7311, -0.4526, -0.0850], abs=1e-4)
    # At γ = 2/7, running on is worth 1.4 when worn, and so is fixing: -2 + γ · 11.9.
    result = bellmark.json("sensitivity machine.csv discount 0.1 0.9")
    assert result["breakpoints"] == pytest.approx([2 / 7], abs=1e-5)


def test_play_moves_the_marker_a_cell_at_a_time(bellmark):
    rows = [line for line in bellmark("play bridge").splitlines() if "@" in line]
    places = [row.index("@") for row in rows]
    assert places[:6] == list(range(places[0], places[0] + 48, 8))
    episode = bellmark.json("play bridge --gif walk.gif")
    assert (episode["steps"], episode["score"], episode["ending"]) == (6, 10, "ended")
    with Image.open("walk.gif") as gif:
        assert gif.n_frames == 7


def test_list_names_what_is_built_in_and_its_settings(bellmark):
    listed = bellmark.json("list")
    assert "grid-4x3" in [row["name"] for row in listed["problems"]]
    assert "expected-sarsa" in [row["name"] for row in listed["learners"]]
    settings = bellmark.json("list shop.py:Mine")["settings"]
    assert {"flag": "--eager", "default": "False", "about": "Try harder."} in settings
    assert ">>>" not in bellmark("list modified-policy-iteration")


@pytest.mark.parametrize(
    ("given", "values"),
    [("-5", [5, -4]), ("8,0", [14, 6]), ("\"{'new': 8}\"", [14, 6]), ("shop.py:guess", [110, 101])],
)
def test_final_values_are_paid_at_the_horizon(bellmark, given, values):
    result = bellmark.json(f"solve machine.csv --horizon 1 --final-values {given}")
    assert [row["value"] for row in result["states"]] == pytest.approx(values)
    assert "horizon" in bellmark.refused(f"solve machine.csv --discount 0.5 --final-values {given}")


def test_a_policy_may_have_the_columns_of_its_log(bellmark):
    Path("log.csv").write_text(
        "site,age,pick,reward\n" + "n,1,x,1\nn,1,y,5\nn,2,x,3\nn,2,y,0\n" * 2
    )
    Path("policy.csv").write_text("site,age,pick\nn,1,y\nn,2,x\n")
    log = "log.csv --column state=site,age --column action=pick --horizon 1"
    assert bellmark.json(f"evaluate {log} --policy policy.csv")["start_value"] == pytest.approx(4)
    bellmark(f"recommend {log} --out advice.csv --save advice.bm")
    worth = bellmark.json(f"evaluate {log} --policy advice.csv")["start_value"]
    assert bellmark.json("evaluate advice.bm")["start_value"] == pytest.approx(worth)


def test_a_horizon_cannot_vary(bellmark):
    assert "whole number" in bellmark.refused("sensitivity forest horizon 1 5")


def test_learn_picks_a_method_unless_a_setting_names_q_learning(bellmark):
    found = bellmark.json("learn forest --steps 5000")
    assert (found["learner"], found["settled"]) == ("ModelBased()", True)
    assert found["earned"]["estimate"] == pytest.approx(bm.solve(bm.problems.forest()).start_value)
    assert found["gap_bound"] >= 0
    assert bellmark.json("learn forest --steps 50 --alpha 0.5")["learner"] == "QLearning(alpha=0.5)"


def test_a_run_that_misses_its_tol_is_still_saved(bellmark):
    found = bellmark.json("learn forest --steps 50 --tol 0.001 --save run.bm", status=1)
    assert found["steps"] == bm.load("run.bm").steps == 50


def test_evaluate_and_compare_take_a_policy_to_set_against(bellmark):
    gain = bellmark.json("evaluate forest --policy best --against random")["improvement"]
    assert gain["estimate"] == pytest.approx(bm.evaluate(bm.problems.forest(), "random").gap)
    study = bellmark.json(
        "compare forest --learner q-learning --against random --steps 99 --seeds 2"
    )
    assert [row["learner"] for row in study["summary"]] == ["q-learning", "random"]
