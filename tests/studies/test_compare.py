import dataclasses
import tracemalloc

import numpy as np
import pytest
from studies_support import TEXTBOOK, corridor

import bellmark as bm

GRID = bm.problems.grid_4x3()
LEARNERS = {"keen": TEXTBOOK, "idle": bm.QLearning(alpha=0.0, epsilon=0.2)}


@pytest.fixture(scope="module")
def study():
    return bm.compare(GRID, LEARNERS, steps=20_000, seeds=12, points=5)


def test_each_run_is_the_one_that_learn_gives(study):
    curve = study.run("keen", 7).curve
    assert curve.totals == bm.learn(GRID, TEXTBOOK, steps=20_000, seed=7, points=5).curve.totals
    for measure in "steps", "returns", "reward_per_step", "value", "gap", "regret", "error":
        np.testing.assert_array_equal(study.array(measure)[0, 7], getattr(curve, measure))


def test_the_summary_follows_from_the_frame(study):
    ends = study.to_frame().filter(learner="keen", steps=20_000)
    keen, idle = study.summary().rows(named=True)
    assert (keen["runs"], keen["failed"], len(ends)) == (12, 0, 12)
    assert keen["mean"] == pytest.approx(ends["value"].mean())
    assert keen["iqm"] == pytest.approx(ends["value"].sort()[3:9].mean())
    assert keen["gap"] == pytest.approx(0.7053 - keen["mean"], abs=1e-4)
    assert keen["regret"] == pytest.approx(ends["regret"].mean())
    assert keen["mean_low"] < keen["mean"] < keen["mean_high"]
    assert (keen["alpha"], keen["beats_best"], idle["beats_best"]) == (0.1, 0.5, 0)
    last = study.curves().filter(learner="keen").row(-1, named=True)
    assert last["mean"] == pytest.approx(keen["mean"])


def test_better_means_lower_for_costs_and_gaps(study):
    assert study.beats("keen", "idle", "gap").estimate == 1
    tolls = bm.from_function(
        lambda s, toll: [(1, s, toll, True)], start=0, actions=[9, 1], discount=1, minimize=True
    )
    costs = bm.compare(tolls, LEARNERS, steps=200, seeds=3)
    assert costs.final().tolist() == [[1] * 3, [9] * 3]
    assert costs.beats("keen", "idle").estimate == 1


def test_a_run_that_meets_its_other_budget_first_still_ends_at_the_last_point():
    study = bm.compare(GRID, TEXTBOOK, steps=300, episodes=100, seeds=2, points=10)
    assert study.final("steps").tolist() == [[300, 300]]
    assert np.isnan(study.array("steps")[0, 0, -2])
    assert study.final("returns")[0, 1] == study.run(study.names[0], 1).curve.returns[-1]


def test_a_run_that_fails_is_reported_and_the_rest_go_on(caplog):
    def step(state, action, rng):
        return 0, 1 / (rng.random() > 0.01), True

    risky = bm.from_simulator(lambda rng: 0, step, ["go"], discount=1)
    study = bm.compare(risky, {"Q": TEXTBOOK}, steps=50, seeds=20, rollouts=1)
    row = study.summary().row(0, named=True)
    assert 0 < row["failed"] == len(study.failures) == 20 - row["runs"] < 20
    assert row["mean"] == 1
    assert "ZeroDivisionError" in study.failures[0].message
    assert f"{row['failed']} of 20 runs failed" in caplog.text


def test_final_policies_on_a_simulator_are_judged_by_rollouts():
    study = bm.compare(corridor(), {"Q": TEXTBOOK}, steps=2000, seeds=[3, 8], rollouts=30)
    alone = bm.evaluate(corridor(), study.run("Q", 8), episodes=30, seed=8)
    assert study.final()[0, 1] == alone.start_value
    assert study.summary()["success_rate"][0] == 1


def test_variants_cross_their_settings():
    grid = bm.variants(TEXTBOOK, n=[1, 4], alpha=np.linspace(0.1, 0.3, 3), initial=2)
    assert len(grid) == 6
    last = bm.QLearning(alpha=0.3, epsilon=0.2, n=4, initial=2)
    assert grid["QLearning n=4 alpha=0.3 initial=2"] == last
    assert len(bm.variants(bm.Sarsa, alpha=[0.1, 0.1 + 1e-9])) == 2
    with pytest.raises(bm.ModelError, match="no setting 'alfa'"):
        bm.variants(bm.Sarsa, alfa=[0.1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learners": []}, "at least one"),
        ({"learners": [bm.QLearning]}, "brackets"),
        ({"learners": [TEXTBOOK, TEXTBOOK]}, "same name"),
        ({"learners": {"passive": bm.TD()}}, "'passive'.*policy="),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": range(10**12)}, "at most"),
        ({"seeds": 100_000, "points": 1000}, "fewer points"),
        ({"executor": 4}, "executor"),
    ],
)
def test_bad_input_is_refused_before_any_run(change, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.compare(**{"problem": GRID, "learners": TEXTBOOK, "steps": 1000} | change)


@pytest.mark.parametrize("settings", [{"discount": 0.5}, {"horizon": 2}])
def test_passive_learners_on_a_simulator_are_judged_by_their_estimates(settings):
    def step(place, action, rng):
        return place + 1, 4.0 * place, place == 1

    line = bm.from_simulator(lambda rng: 0, step, [0], **settings)
    learners = {"right": bm.TD(alpha=1), "idle": bm.TD(alpha=1e-12)}
    call = {"learners": learners, "steps": 100, "seeds": 2}
    idle = np.sqrt(((4 * line.discount) ** 2 + 4**2) / 2)
    for study in (
        bm.compare(line, policy=lambda place: 0, **call),
        bm.compare(bm.simulate(line, episodes=5), **call),
    ):
        assert study.summary()["mean"].to_list() == pytest.approx([0, idle])
        assert study.beats("right", "idle").estimate == 1


def test_memory_does_not_grow_with_the_steps(study):
    def peak(steps):
        tracemalloc.start()
        try:
            bm.compare(GRID, TEXTBOOK, steps=steps, seeds=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(5_000_000) < 2 * peak(5000)


def test_an_interval_stays_within_what_its_measure_can_be():
    toss = bm.from_simulator(
        lambda rng: 0, lambda s, a, rng: (rng.random() < 0.5, 0, True), [0], won=bool, discount=1
    )
    study = bm.compare(toss, bm.QLearning(), steps=1, seeds=2)
    rates = np.array([[[0.1], [0.9]]])
    study = dataclasses.replace(study, recorded=study.recorded | {"success_rate": rates})
    assert study.summary("success_rate").select("mean_low", "mean_high").row(0) == (0, 1)


def test_a_fixed_policy_is_a_baseline(tmp_path):
    grid = bm.problems.grid_4x3()
    entrants = {"learned": bm.QLearning(), "chance": "random", "best": bm.solve(grid)}
    study = bm.compare(grid, entrants, steps=20_000, seeds=3, points=4)
    chance = bm.evaluate(grid, "random").start_value
    assert study.final()[1] == pytest.approx([chance] * 3)
    assert study.final("returns")[1] == pytest.approx([chance] * 3, abs=0.5)
    assert study.final("gap")[2] == pytest.approx([0] * 3, abs=1e-6)
    assert study.beats("learned", "chance").estimate == 1
    bm.save(study, tmp_path / "study")
    assert "chance" in str(bm.summarize(bm.load(tmp_path / "study")))
    run = study.run("best", 1)
    longer = bm.learn(grid, bm.learn(grid, run.learner, steps=7777, seed=1), steps=20_000 - 7777)
    assert longer.curve.totals[-1] == run.curve.totals[-1]
    assert "FixedPolicy" in str(bm.summarize(run))


def test_a_function_is_a_baseline_on_a_simulator():
    def onward(place):
        return 1

    study = bm.compare(corridor(), [onward, "random"], steps=300, seeds=5, points=2)
    assert study.beats("onward", "random").estimate == 1
