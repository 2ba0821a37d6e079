import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import bellmark as bm


@pytest.mark.parametrize(
    ("name", "objective", "value"),
    [
        ("FrozenLake-v1", {"discount": 0.99}, 0.542026),
        ("FrozenLake8x8-v1", {"discount": 0.99}, 0.414640),
        ("CliffWalking-v1", {"discount": 0.99}, -12.247898),
        ("Taxi-v4", {"discount": 0.99}, 6.327464),
        ("FrozenLake-v1", {"discount": 1}, 14 / 17),
        ("FrozenLake-v1", {"horizon": 100}, 0.744190),
        ("FrozenLake8x8-v1", {"discount": 1}, 1),
        ("FrozenLake8x8-v1", {"horizon": 200}, 0.913220),
        ("CliffWalking-v1", {"discount": 1}, -13),
        ("Taxi-v4", {"discount": 1}, 7.93),
    ],
)
def test_published_start_values(name, objective, value):
    mdp = bm.from_gymnasium(name, **objective)
    best = bm.solve(mdp)
    assert best.start_value == pytest.approx(value, abs=2e-6)
    assert bm.evaluate(mdp, best.policy).start_value == pytest.approx(value, abs=2e-6)


def test_one_next_state_keeps_its_different_rewards():
    cliff = bm.from_gymnasium("CliffWalking-v1", options={"is_slippery": True}, discount=1)
    assert {o.reward for o in cliff.outcomes(36, 1) if o.next_state == 36} == {-1, -100}
    assert cliff.actions(47) == ()


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, _, *rest = super().step(action)
        return state, 1.0, *rest


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: -r),
        lambda: gym.wrappers.TransformAction(gym.make("FrozenLake-v1"), lambda a: 3 - a, None),
        lambda: gym.wrappers.TransformObservation(
            gym.make("FrozenLake-v1"), lambda s: s // 4, None
        ),
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
        Generous,
    ],
)
def test_a_table_that_is_not_the_whole_truth_is_not_used(make):
    problem = bm.from_gymnasium(make(), discount=0.9)
    assert isinstance(problem, bm.Simulator)
    with pytest.raises(bm.ModelError, match="learn"):
        bm.solve(problem)


def test_the_time_limit_truncates_learning():
    lake = bm.from_gymnasium(
        gym.make("FrozenLake-v1", desc=["SF"], max_episode_steps=7), discount=1
    )
    log = bm.simulate(lake, episodes=3)
    assert (len(log), log.truncated.sum(), log.terminated.sum()) == (21, 3, 0)


@pytest.mark.parametrize(
    ("name", "message"), [("Nope-v0", "cannot make"), ("Pendulum-v1", "discrete")]
)
def test_unusable_environments_are_named(name, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_gymnasium(name, discount=0.9)
