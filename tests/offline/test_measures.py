"""Measures and durations on a log, beside closed forms."""

import numpy as np
import pytest

import bellmark as bm


def jobs(seed=0, rows=3000, columns=False):
    """A quick job pays 10 in 2 days on average, and a long one 30 in 20, and wastes 1 more."""
    rng = np.random.default_rng(seed)
    long = rng.random(rows) < 0.5
    return {
        "episode": np.arange(rows) // 30,
        "state": rng.normal(size=rows) if columns else rng.choice(["north", "south"], rows),
        "action": np.where(long, "long", "quick"),
        "reward": np.where(long, 30, 10) + 3 * rng.normal(size=rows),
        "days": np.where(long, 20, 2) * rng.choice([0.2, 1.8], rows),
        "waste": 1.0 + long + rng.normal(size=rows),
    }


def quick_jobs(objective):
    """Their discounted number, or their number a day."""
    if "average" in objective:
        return 1 / 2
    return 1 / (1 - np.mean(objective["discount"] ** np.array([0.4, 3.6])))


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("objective", [{"discount": 0.95}, {"average": True}])
def test_advice_and_measures_are_per_unit_of_time(objective, columns):
    log = bm.from_log(jobs(columns=columns), duration="days", measures=["waste"], **objective)
    advice, count = bm.recommend(log), quick_jobs(objective)
    assert set(advice.to_frame()["advised_action"].drop_nulls()) == {"quick"}
    for found in advice, bm.evaluate(log, lambda state: "quick"):
        value, waste = advice.value if found is advice else found.interval, found.measures["waste"]
        assert 10 * count in value
        assert count in waste
        assert waste.high - waste.low < 0.4 * count
    if "average" in objective:
        assert 1.5 / 11 in advice.logged_measures["waste"]
    assert "Measure waste" in str(bm.summarize(advice))


def test_a_rule_from_a_log_has_its_measures():
    found = bm.rule(bm.from_log(jobs(), duration="days", measures=["waste"], average=True))
    assert (found.action("north"), 0.5 in found.measures["waste"]) == ("quick", True)
    assert "waste" in str(bm.summarize(found))


def test_the_counted_model_keeps_each_duration():
    log = bm.from_log(jobs(), duration="days", measures=["waste"], discount=0.8)
    found = bm.evaluate(bm.estimate(log), lambda state: "quick")
    count = quick_jobs({"discount": 0.8})
    assert (found.start_value, found.measures["waste"]) == pytest.approx((10 * count, count), 0.05)


def test_chance_in_the_durations_alone_brings_no_change():
    changed = 0
    for seed in range(20):
        rng = np.random.default_rng([seed, 1])
        rows = jobs(seed, 600) | {"reward": np.ones(600), "days": rng.exponential(size=600)}
        changed += bool(bm.recommend(bm.from_log(rows, duration="days", average=True)).changed)
    assert changed <= 3


def test_a_measure_that_follows_the_reward_is_not_flattered_by_the_choice(tmp_path):
    covered = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        state, action, luck = *rng.integers([[40], [3]], size=(2, 900)), rng.normal(size=900)
        rows = {"episode": range(900), "state": state, "action": action, "luck": luck}
        rows["reward"] = rng.normal(0, 0.4, (40, 3))[state, action] + luck
        advice = bm.recommend(bm.from_log(rows, measures=["luck"], horizon=1))
        covered += 0 in advice.measures["luck"]
    assert covered >= 13
    bm.save(advice, tmp_path / "advice.bm")
    assert bm.load(tmp_path / "advice.bm").measures == advice.measures
