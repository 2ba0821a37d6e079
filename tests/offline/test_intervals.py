"""The intervals hold, and would not if they were half as wide."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

import bellmark as bm


def errors(intervals, truth):
    """How far each is from `truth`, as a share of its reach on that side."""
    ends = [each.high if truth > each.estimate else each.low for each in intervals]
    return np.array(
        [(truth - i.estimate) / (e - i.estimate) for i, e in zip(intervals, ends, strict=True)]
    )


def assert_honest(intervals, truth):
    """With half the width 68% would cover, and with twice the width all would be that close."""
    missed = errors(intervals, truth)
    assert np.mean(missed <= 1) >= 0.88
    assert np.mean(missed <= 0.5) <= 0.87


def users(rng, count, visits, effect):
    user = np.repeat(np.arange(count), visits)
    arm = rng.permutation(count)[user] % 2
    reward = rng.normal(size=count)[user] + effect * arm + rng.normal(size=len(user))
    return {"episode": user, "action": arm, "reward": reward}


def triage(rng, rows, effect):
    """The sicker are treated more, and do worse. Half are treated."""
    severity = rng.normal(size=rows)
    treated = rng.random(rows) < 0.1 + 0.8 * expit(3 * severity)
    reward = -2 * severity + effect * treated + rng.normal(size=rows)
    return pl.DataFrame({"severity": severity, "action": 1 * treated, "reward": reward})


def read(rows, **more):
    return bm.from_log(rows, horizon=1, columns={"state": "severity"}, **more)


def test_advice_from_repeated_users_has_an_honest_interval():
    rng = np.random.default_rng(0)
    logs = (bm.from_log(users(rng, 60, 10, 2), discount=0.5) for _ in range(50))
    assert_honest([bm.recommend(log).improvement for log in logs], 2 * 0.5 / (1 - 0.5))


def test_a_confounded_log_gives_an_honest_interval():
    rng = np.random.default_rng(0)
    found = [bm.evaluate(read(triage(rng, 600, 0.4)), lambda s: 1) for _ in range(50)]
    assert_honest([each.improvement for each in found], 0.2)
    assert_honest([each.logged_value for each in found], 0.2)


def test_users_who_keep_their_arm_show_no_false_gain():
    rng = np.random.default_rng(0)
    found = [bm.recommend(bm.from_log(users(rng, 40, 30, 0), discount=0.9)) for _ in range(30)]
    assert sum(each.improvement.low > 0 for each in found) <= 3
    assert sum(bool(each.changed) for each in found) <= 5


def test_choosing_among_many_equal_actions_shows_no_false_gain():
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = {"action": rng.integers(40, size=8000), "reward": rng.normal(size=8000)}
        assert bm.recommend(bm.from_log(rows, horizon=1)).improvement.low <= 0


def test_noise_over_many_columns_that_matter_cannot_overrule_the_held_out_rows():
    rng = np.random.default_rng(0)
    for _ in range(4):
        columns = {f"x{at}": rng.normal(size=3000) for at in range(30)}
        reward = sum(columns.values()) / 4 + rng.normal(size=3000)
        rows = columns | {"action": rng.integers(2, size=3000), "reward": reward}
        advice = bm.recommend(bm.from_log(rows, horizon=1, columns={"state": list(columns)}))
        assert 0 in advice.improvement
        assert advice.improvement.estimate > 0 or not advice.changed


def test_an_a_b_test_gives_the_textbook_interval():
    rng = np.random.default_rng(0)
    arm, reward = np.arange(4000) % 2, rng.normal(size=4000)
    gain = bm.evaluate(
        bm.from_log({"action": arm, "reward": reward}, horizon=1), lambda s: 1
    ).improvement
    welch = stats.ttest_ind(reward[1::2], reward[::2], equal_var=False).confidence_interval()
    assert (2 * gain.low, 2 * gain.high) == pytest.approx(welch, abs=0.001)


def test_an_arm_with_no_sale_yet_is_not_known_to_have_none():
    rows = {"action": [0] * 2000 + [1] * 100, "reward": [1] * 20 + [0] * 2080}
    assert 0.01 in bm.evaluate(bm.from_log(rows, horizon=1), lambda s: 1).interval


def test_bins_do_not_make_a_useless_treatment_look_good():
    rows = triage(np.random.default_rng(0), 5000, 0)
    assert not bm.recommend(read(rows, bins={"severity": 2})).changed
    assert 0 in bm.evaluate(read(rows, bins={"severity": 2}), lambda severity: 0).improvement


def test_the_order_of_independent_rows_changes_nothing():
    rows = triage(np.random.default_rng(0), 500, 0.8)
    first, second = (bm.recommend(read(each)).improvement for each in (rows, rows.reverse()))
    assert first.low > 0
    assert (first.low, first.high) == pytest.approx((second.low, second.high))
