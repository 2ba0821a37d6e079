import dataclasses

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.offline.off_policy import evaluate_off_policy


def four_episodes():
    paths = ["BCD", "BCD", "ECD", "ECA"]
    rows = [
        {
            "episode": at,
            "state": state,
            "action": "go",
            "reward": {"D": 10, "A": -10}.get(state, -1),
        }
        for at, path in enumerate(paths)
        for state in path
    ]
    return bm.from_log(rows, discount=1, ends="terminated")


def test_counting_gives_the_textbook_model():
    outcomes = bm.estimate(four_episodes()).outcomes("C", "go")
    assert {each.next_state: each.probability for each in outcomes} == {"D": 0.75, "A": 0.25}


def test_too_little_data_keeps_current_practice():
    advice = bm.recommend(four_episodes())
    assert advice.verdict == "keep current practice"
    assert advice.logged_value.estimate == pytest.approx(3)


def test_a_cut_off_is_not_an_ending():
    rows = {"episode": np.arange(6) // 2, "state": [0] * 6, "action": [0] * 6, "reward": [1] * 6}
    log = bm.from_log(rows, discount=0.9)
    assert bm.recommend(log).value.estimate == pytest.approx(10)
    assert bm.solve(bm.estimate(log)).start_value == pytest.approx(10)


def test_a_policy_that_leaves_the_data_is_refused():
    with pytest.raises(bm.ModelError, match="leaves the data"):
        evaluate_off_policy(four_episodes(), lambda state: "stay")


@pytest.mark.parametrize(
    "objective",
    [{"discount": 0.9}, {"discount": 0.9, "minimize": True}, {"horizon": 4}, {"average": True}],
)
def test_plenty_of_data_finds_the_optimum(objective):
    model = bm.problems.garnet(6, 3, 3, seed=1, max_steps=20, **objective)
    log, best = bm.simulate(model, steps=100_000), bm.solve(model)
    advice = bm.recommend(log)
    assert bm.evaluate(model, advice.policy).start_value == pytest.approx(best.start_value, 0.02)
    assert advice.improvement.low > 0
    assert evaluate_off_policy(log, best).start_value == pytest.approx(best.start_value, 0.03)


def bandit_log(state, action, reward):
    rows = {"episode": np.arange(len(state)), "state": state, "action": action, "reward": reward}
    return bm.from_log(rows, discount=1, ends="terminated")


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 5}])
def test_pure_noise_seldom_brings_a_change(objective):
    model, rng = bm.problems.garnet(15, 3, 3, max_steps=10, **objective), np.random.default_rng(0)
    logs = (bm.simulate(model, episodes=60, seed=seed) for seed in range(60))
    noise = (dataclasses.replace(log, reward=rng.normal(size=len(log))) for log in logs)
    assert sum(bool(bm.recommend(log).changed) for log in noise) <= 6


def test_what_an_action_earns_everywhere_informs_thinly_logged_states():
    rng = np.random.default_rng(0)
    state, action = rng.integers(100, size=2000), rng.integers(2, size=2000)
    table = bm.recommend(bandit_log(state, action, rng.normal(0.3 * action))).to_frame()
    assert (table["advised_action"] == 1).sum() > 50  # alone, few states could show it
    assert (table["advised_action"] == 0).sum() <= 5  # a bar of one standard error lets a few by


def test_pooling_spares_a_state_that_is_clearly_unlike_the_rest():
    rng = np.random.default_rng(0)
    state, action = rng.integers(100, size=6000), rng.integers(2, size=6000)
    reward = rng.normal(np.where(state == 7, -2, 1) * action)
    advice = bm.recommend(bandit_log(state, action, reward))
    assert [each for each in range(100) if advice.action(each) == 0] == [7]


@pytest.mark.parametrize("objective", [{"horizon": 1}, {"discount": 0}])
def test_one_step_decisions_are_valued_over_all_the_rows(objective):
    rows = {"state": ["rare", "usual", "usual", "usual"] * 50, "action": ["x"] * 200}
    rows["reward"] = [100, 0, 0, 0] * 50
    marked = bm.recommend(bm.from_log(rows | {"done": [True] * 200}, **objective)).logged_value
    plain = bm.recommend(bm.from_log(rows, **objective)).logged_value
    assert (plain.estimate, plain.low) == pytest.approx((25, marked.low))


@pytest.mark.parametrize("columns", [["next_state"], []])
def test_a_goal_reached_as_time_runs_out_is_still_an_ending(columns):
    rng, rows = np.random.default_rng(0), []
    for episode in range(300):
        state = 0
        for step in range(4):
            after = max(state + (action := rng.choice([-1, 1], p=[0.3, 0.7])), 0)
            rows.append((episode, state, action, 1 * (after == 2), after, after == 2 and step < 3))
            if (state := after) == 2:
                break
    names = ["episode", "state", "action", "reward", "next_state", "terminated"]
    rows = pl.DataFrame(rows, names, orient="row").select(*names[:4], *columns, "terminated")
    log = bm.from_log(rows, discount=1, ends="truncated")
    assert bm.evaluate(log, lambda state: 1).start_value == pytest.approx(1)


def test_a_reward_that_comes_only_at_the_last_stage_is_not_spread_over_the_others():
    rng = np.random.default_rng(0)
    action, last = rng.integers(2, size=2000), np.arange(2000) % 2
    reward = last * (action - np.roll(action, 1) + rng.normal(size=2000))
    rows = {
        "episode": np.arange(2000) // 2,
        "state": 1 - np.roll(action, 1) * last,
        "action": action,
    }
    advice = bm.recommend(bm.from_log(rows | {"reward": reward}, horizon=2, ends="terminated"))
    assert [advice.action(1, stage) for stage in (0, 1)] == [0, 1]
    assert 1 in advice.improvement


def test_states_that_are_merely_numbered_make_a_table_however_many_rows_there_are():
    taxi = bm.from_gymnasium("Taxi-v4", discount=0.95, max_steps=25)
    best = bm.solve(taxi)
    slips = dict.fromkeys(range(6), 0.02)
    log = bm.simulate(taxi, lambda s: slips | {best.action(s) or 0: 0.9}, episodes=20_000)
    assert bm.recommend(log).model == "table"
