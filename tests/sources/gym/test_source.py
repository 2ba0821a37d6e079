import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import bellmark as bm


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


@pytest.mark.parametrize(
    ("settings", "steps"), [({}, 200), ({"horizon": 300}, 300), ({"max_steps": 250}, 250)]
)
def test_a_wrapped_environment_runs_to_the_cap_that_is_named(settings, steps):
    env = gym.Wrapper(gym.make("Taxi-v4"))
    found = bm.evaluate(bm.from_gymnasium(env, discount=1, **settings), lambda s: 0, episodes=1)
    assert (found.start_value, found.step_cap) == (-steps, steps)
    assert env.env._max_episode_steps == 200


FIRM_LAKE = gym.make("FrozenLake-v1", is_slippery=False)


def paying_position():
    lake = FIRM_LAKE
    return [
        lambda reward: FIRM_LAKE.unwrapped.s,
        lambda reward: lake.unwrapped.s,
        lambda reward, core=lake.unwrapped: core.s,
    ]


@pytest.mark.parametrize("pay", paying_position())
def test_a_wrappers_function_reads_the_environment_that_is_being_stepped(pay):
    FIRM_LAKE.reset()
    problem = bm.from_gymnasium(gym.wrappers.TransformReward(FIRM_LAKE, pay), discount=1)
    assert bm.simulate(problem, lambda state: 2, steps=3).reward.tolist() == [1, 2, 3]


class Clumsy(gym.ActionWrapper):
    def action(self, action):
        return self.action_space.sample()


def test_a_seed_fixes_what_an_environment_samples_from_its_spaces():
    problem = bm.from_gymnasium(Clumsy(gym.make("FrozenLake-v1")), discount=0.9)
    continued = bm.learn(problem, bm.learn(problem, steps=103), steps=200)
    assert continued.to_frame().equals(bm.learn(problem, steps=303).to_frame())


@pytest.mark.parametrize("show", [lambda s: s / 16, lambda s: s and s / 16, lambda s: divmod(s, 4)])
def test_observations_are_kept_where_a_wrapper_leaves_their_space_as_it_was(show):
    problem = bm.from_gymnasium(gym.wrappers.TransformObservation(FIRM_LAKE, show, None), horizon=3)
    assert bm.simulate(problem, lambda state: 2, episodes=1).states == [*map(show, range(4))]


def test_a_table_serves_a_wrapper_that_bins_real_numbers():
    pole = gym.make("CartPole-v1")
    binned = gym.wrappers.TransformObservation(pole, lambda state: int(state[2] > 0), None)
    assert set(bm.learn(bm.from_gymnasium(binned, discount=0.9), steps=200).states) == {0, 1}
    with pytest.raises(bm.ModelError, match="continuous"):
        bm.learn(bm.from_gymnasium(gym.Wrapper(pole), discount=0.9), bm.QLearning(), steps=200)


@pytest.mark.parametrize("wrap", [gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward])
def test_a_scale_that_drifts_is_refused_until_it_is_fixed(wrap):
    env = wrap(gym.make("CartPole-v1"))
    with pytest.raises(bm.ModelError, match="changes its scale"):
        bm.from_gymnasium(env, discount=0.9)
    env.update_running_mean = False
    assert isinstance(bm.from_gymnasium(env, discount=0.9), bm.Simulator)


def test_a_package_that_an_environment_lacks_is_named():
    class Unready(FrozenLakeEnv):
        def reset(self, *, seed=None, options=None):
            raise gym.error.DependencyNotInstalled("pygame is not installed")

    with pytest.raises(bm.ModelError, match="pygame"):
        bm.learn(bm.from_gymnasium(Unready(), discount=1), steps=1)
