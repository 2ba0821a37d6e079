"""A log is asked about where its rows go against the way it is read, and only there."""

import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import bellmark as bm

HEADERS = ["episode", "state", "action", "reward", "next_state", "terminated", "truncated"]


def corridor(limit=6, episodes=200, seed=1):
    """From 1 a step costs 1, and reaching 4 pays 10 and ends."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        state = 1
        for step in range(limit):
            action = int(rng.random() < 0.6)
            after = max(0, state + 2 * action - 1)
            end = after == 4
            rows.append((episode, state, action, 11 * end - 1, after, end, step == limit - 1))
            if end:
                break
            state = after
    return pd.DataFrame(rows, columns=HEADERS)


def customers(leaving, episodes=200, seed=0, real=False):
    """Each is followed for a random time, and leaves with a chance that depends on the action."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        for step in range(rng.integers(1, 15)):
            action = int(rng.random() < 0.2 + step / 25)
            rows.append((episode, rng.random() if real else min(step, 3), action, 1.0))
            if rng.random() < leaving[action]:
                break
    return pd.DataFrame(rows, columns=HEADERS[:4])


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("leaving", [(0, 1), (0.4, 0)])
def test_episodes_that_stop_at_an_action_are_asked_about(leaving, real):
    rows = customers(leaving, real=real)
    with pytest.raises(bm.ModelError, match=f"after the action {np.argmax(leaving)}.*ends="):
        bm.from_log(rows, discount=0.9)
    for ends, count in ("terminated", 200), ("truncated", 0):
        assert bm.from_log(rows, ends=ends, discount=0.9).terminated.sum() == count


def test_episodes_that_stop_at_a_step_whose_sequel_is_never_shown():
    with pytest.raises(bm.ModelError, match="in state 3"):
        bm.from_log(corridor()[HEADERS[:4]], discount=0.9)
    for kept in HEADERS[:5], HEADERS[1:5]:  # state 4 is never left, which says as much
        assert len(bm.from_log(corridor()[kept], discount=0.9)) == len(corridor())


def test_cut_offs_by_the_clock_are_not_asked_about():
    for seed in range(20):
        rows = customers((0, 0), 40 * (1 + seed % 4), seed, real=seed % 2)
        assert not bm.from_log(rows, discount=0.9).terminated.any()
    steps = bm.simulate(bm.problems.garnet(20, 3, 2, max_steps=9), steps=3000, seed=0).to_frame()
    steps = steps.select(HEADERS[1:5])
    for rows in steps, steps.sample(fraction=1, shuffle=True, seed=0):
        assert len(bm.from_log(rows, discount=0.9)) == 3000


@pytest.mark.parametrize("limit", [5, 6])
@pytest.mark.parametrize("header", ["done", "terminated", "finished"])
def test_one_flag_for_endings_and_time_limits(header, limit):
    true = corridor(limit)
    rows = true[HEADERS[:5]].assign(**{header: true.terminated | true.truncated})
    with pytest.raises(bm.ModelError, match=f"reaches {limit} steps"):
        bm.from_log(rows, discount=0.9)
    cut = bm.from_log(rows, ends="truncated", discount=0.9)
    assert cut.terminated.tolist() == true.terminated.tolist()
    for said in {"ends": "terminated", "discount": 0.9}, {"horizon": limit}:
        assert bm.from_log(rows, **said).terminated.sum() == 200


def test_endings_that_all_fall_at_one_step_unless_the_state_explains_it():
    step, rng = np.arange(60) % 3, np.random.default_rng(0)
    rows = {
        "x": rng.random(60),
        "stage": step,
        "action": step * 0,
        "reward": step,
        "done": step == 2,
    }
    with pytest.raises(bm.ModelError, match="time limit"):
        bm.from_log(rows, columns={"state": "x", "episode": None}, discount=0.9)
    assert bm.from_log(rows, columns={"state": ["x", "stage"]}, discount=1).episodes == 20


def test_true_endings_are_not_asked_about():
    for seed in range(20):
        rows = corridor(10_000, 30 * (1 + seed % 4), seed).drop(columns="truncated")
        assert bm.from_log(rows, discount=1).terminated.sum() == rows.terminated.sum()


@pytest.mark.parametrize("limit_sets_it", [False, True])
def test_an_ending_on_the_last_allowed_step_is_an_ending(limit_sets_it):
    true = corridor(5)
    rows = true.assign(done=true.terminated | (true.truncated & limit_sets_it))
    log = bm.from_log(rows.drop(columns="terminated"), discount=0.9)
    assert log.terminated.tolist() == true.terminated.tolist()


@pytest.mark.parametrize(
    "names",
    [
        "id observations actions rewards next_observations terminations truncations",
        "id observations actions rewards next_observations terminals timeouts",
        "eps_id obs actions rewards new_obs terminateds truncateds",
    ],
)
def test_the_column_names_of_minari_d4rl_and_rllib(names):
    true = corridor()
    log = bm.from_log(true.set_axis(names.split(), axis=1), discount=0.9)
    assert log.to_frame().equals(bm.from_log(true, discount=0.9).to_frame())


def vector_rows(name, count, mode="NextStep", **options):
    rng, rows = np.random.default_rng(0), []
    envs = gym.make_vec(name, count, "sync", vector_kwargs={"autoreset_mode": mode}, **options)
    state, resetting = envs.reset(seed=0)[0], np.zeros(count, bool)
    for _ in range(400):
        action = rng.integers(envs.single_action_space.n, size=count)
        after, reward, ended, cut, _ = envs.step(action)
        rows += zip(range(count), state, action, reward, after, ended, cut, resetting, strict=True)
        state, resetting = after, ended | cut
    rows = pd.DataFrame(rows, columns=[*HEADERS, "resetting"])
    return rows[HEADERS], rows.resetting


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CartPole-v1"])
@pytest.mark.parametrize(
    ("count", "lacking"), [(1, []), (1, ["next_state"]), (3, []), (3, ["episode"])]
)
def test_the_reset_rows_of_a_vector_environment(name, count, lacking):
    rows, resetting = vector_rows(name, count)
    rows = rows.drop(columns=lacking)
    with pytest.raises(bm.ModelError, match="reset_rows=True"):
        bm.from_log(rows, discount=0.9)
    log = bm.from_log(rows, reset_rows=True, discount=0.9)
    assert (len(log), log.reward.sum()) == ((~resetting).sum(), rows.reward.sum())
    assert len(bm.from_log(rows, reset_rows=False, discount=0.9)) == len(rows)
    assert len(bm.from_log(rows[~resetting], discount=0.9)) == len(log)


@pytest.mark.parametrize("name", ["forest", "random_walk", "grid_4x3"])
def test_simulated_logs_are_not_asked_about(name):
    for limit, seed in itertools.product((3, 20), range(2)):
        model = getattr(bm.problems, name)().replace(discount=0.9, max_steps=limit)
        rows = bm.simulate(model, steps=500, seed=seed).to_frame()
        assert bm.from_log(rows, discount=0.9).to_frame().equals(rows)
        if not rows["terminated"].any():
            assert len(bm.from_log(rows.drop("terminated", "truncated"), discount=0.9)) == 500


def test_a_reset_within_the_last_step_is_no_transition():
    options = {"desc": ["SFFFG"], "is_slippery": False, "max_episode_steps": 7}
    log = bm.from_log(vector_rows("FrozenLake-v1", 1, "SameStep", **options)[0], discount=0.9)
    going_on = ~log.terminated & (log.next_state >= 0)
    assert abs(log.next_state - log.state)[going_on].max() == 1


def test_a_blank_reward_does_not_move_the_others(saved):
    path = saved("ep,s,a,r\n1,a,x,\n1,b,y,2\n2,a,y,\n2,b,x,4\n")
    with pytest.raises(bm.ModelError, match=r"row 2. If nothing was earned, write 0"):
        bm.from_log(path, horizon=2)
    with pytest.raises(bm.ModelError, match="row 2, the r is missing"):
        bm.from_log(path, timing="before", horizon=2)
    assert bm.from_log(path, timing="reward-after", horizon=2).reward.tolist() == [2, 4]


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CartPole-v1", "Blackjack-v1"])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_info_that_comes_with_a_reset_is_no_part_of_the_state(name, as_text, tmp_path):
    def logged(unpack):
        env, rows = gym.make(name), []
        for episode in range(5):
            state, done = unpack(env.reset(seed=episode)), False
            while not done:
                after, reward, ended, cut, _ = env.step(1)
                rows.append((episode, state, 1, reward, after, ended, cut))
                state, done = after, ended or cut
        (frame := pd.DataFrame(rows, columns=HEADERS)).to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv" if as_text else frame

    with pytest.raises(bm.ModelError, match=r"\(obs, info\).*exact_labels=True"):
        bm.from_log(logged(lambda both: both), discount=0.9)
    assert bm.from_log(logged(lambda both: both), discount=0.9, exact_labels=True).episodes == 5
    assert bm.from_log(logged(lambda both: both[0]), discount=0.9).episodes == 5


def test_a_state_may_end_in_an_empty_queue():
    steps = [((0, ()), "add", (1, (5,)), 0), ((1, (5,)), "serve", (2, ()), 1)]
    assert len(bm.from_log([steps], discount=0.9)) == 2


def subscribers(episodes):
    """Followed for four steps, unless they leave. Those who stay are filed first."""
    leaves = np.arange(episodes) >= episodes - 12
    lengths = np.where(leaves, 1 + np.arange(episodes) % 3, 4)
    rows = pd.DataFrame({"episode": np.repeat(np.arange(episodes), lengths)})
    ended = leaves[rows.episode] & (rows.episode != rows.episode.shift(-1))
    return rows.assign(state=0, action=0, reward=1), ended


@pytest.mark.parametrize(
    ("episodes", "mark"),
    [
        (13, lambda rows, ended: ended),
        (5_100, lambda rows, ended: ended),
        (40, lambda rows, ended: rows.episode.map("reason {}".format).where(ended)),
        (40, lambda rows, ended: ended.groupby(rows.episode).transform("max")),
    ],
    ids=["few rows", "filed last", "many reasons", "on every row of the episode"],
)
def test_endings_are_asked_about_however_they_are_marked(episodes, mark):
    rows, ended = subscribers(episodes)
    with pytest.raises(bm.ModelError, match=r"'gone'.*columns={'terminated': None}"):
        bm.from_log(rows.assign(gone=mark(rows, ended)), discount=0.9)
    unrelated = rows.assign(group=rows.episode % 2, vip=rows.index % 5 == 0)
    assert not bm.from_log(unrelated, discount=0.9).terminated.any()


def test_a_flag_on_all_of_a_users_rows_describes_the_last():
    rows = corridor()
    rows["truncated"] &= ~rows.terminated
    clean = bm.from_log(rows, discount=0.9)
    joined = rows.assign(censored=rows.groupby("episode").truncated.transform("max"))
    log = bm.from_log(joined.drop(columns="truncated"), discount=0.9)
    assert (log.episodes, log.terminated.tolist()) == (200, clean.terminated.tolist())
    assert log.step_numbers.tolist() == clean.step_numbers.tolist()
