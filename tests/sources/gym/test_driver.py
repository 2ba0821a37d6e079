"""A run sees the environment that the user built."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import AcrobotEnv
from gymnasium.utils import EzPickle
from studies_support import TEXTBOOK, assert_same_study

import bellmark as bm


class Shop(gym.Env):
    """A price is paid on the last day."""

    observation_space, action_space = spaces.Discrete(1000), spaces.Discrete(2)
    prices, days, info = (1.0, 0.0), 1, None

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return 0, dict(self.info or {})

    def step(self, action):
        self.day += 1
        over = self.day == self.days
        return self.day, self.prices[action] * over, over, False, dict(self.info or {})


class Pickled(Shop, EzPickle):
    """Copies are made from its arguments, as those of Box2D, Atari and MuJoCo are."""

    def __init__(self, days=1):
        EzPickle.__init__(self, days)
        self.days = days


class Dice(Shop):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.dice = random.Random(seed)
        return self.dice.randrange(3), {}

    def step(self, action):
        return self.dice.randrange(3), self.dice.random(), self.dice.random() < 0.2, False, {}


class Careless(Shop):
    def step(self, action):
        return random.randrange(9), np.random.random(), False, False, {}  # noqa: NPY002


def edited(env, **changes):
    vars(env.unwrapped).update(changes)
    return env


def reading_through_a_helper():
    lake = gym.make("FrozenLake-v1")
    return wrappers.TransformReward(lake, lambda reward: (lambda: float(lake.unwrapped.s))())


def wrap(env, **settings):
    return bm.from_gymnasium(env, **settings or {"discount": 0.9})


def test_a_run_steps_the_users_own_environment_as_it_is_then():
    problem = wrap(env := wrappers.RecordEpisodeStatistics(Pickled()))
    assert bm.learn(problem, steps=100).action(0) == 0
    env.unwrapped.prices = (0.0, 5.0)
    assert bm.learn(problem, steps=100).action(0) == 1
    assert env.episode_count >= 200
    assert bm.simulate(wrap(reading_through_a_helper()), steps=300).reward.max() > 0


@pytest.mark.parametrize(
    ("make", "copies"),
    [
        (lambda: gym.make("CartPole-v1"), True),
        (lambda: wrappers.RecordEpisodeStatistics(gym.make("Blackjack-v1")), True),
        (lambda: wrappers.TransformReward(gym.make("Acrobot-v1"), lambda r: -r), True),
        (lambda: edited(Shop(), prices=(0.0, 5.0)), True),
        (Pickled, True),
        (Dice, True),
        (Careless, True),
        (lambda: edited(Pickled(), prices=(0.0, 5.0)), False),
        (lambda: edited(Pickled(days=900), prices=(0.0, 5.0)), False),
        (lambda: edited(Shop(), lock=threading.Lock()), False),
        (reading_through_a_helper, False),
    ],
)
def test_a_copy_is_used_only_if_it_is_the_same(make, copies):
    before = random.getstate()
    assert wrap(make()).forkable == copies
    assert random.getstate() == before
    assert wrap(make).forkable


def test_a_function_makes_each_environment_that_is_needed():
    made = []

    def make(days):
        made.append(edited(Shop(), lock=threading.Lock(), days=days))
        return made[-1]

    problem = bm.from_gymnasium(make, options={"days": 3}, discount=1)
    assert [problem.fork().env, problem.fork(spare=True).env] == made
    assert not wrap(lambda: made[0]).forkable
    elsewhere = cloudpickle.loads(cloudpickle.dumps(wrap(lambda: edited(Shop(), days=2))))
    assert bm.evaluate(elsewhere, lambda state: 0, episodes=2).start_value == 0.9


@pytest.mark.parametrize("make", [Dice, reading_through_a_helper])
def test_runs_that_share_an_environment_do_not_disturb_each_other(make):
    problem = wrap(make())

    def play(seed):
        fork, rng, over = problem.fork(), np.random.default_rng(seed), True
        for action in rng.integers(2, size=40).tolist():
            state = fork.reset(rng) if over else None
            yield (outcome := fork.step(state, action, rng))
            over = outcome[2]

    alone = list(play(0)), list(play(1))
    assert list(zip(play(0), play(1), strict=True)) == list(zip(*alone, strict=True))
    call = {"problem": problem, "learners": TEXTBOOK, "steps": 300, "seeds": 4}
    with ThreadPoolExecutor(3) as threads:
        assert_same_study(bm.compare(**call, executor=threads), bm.compare(**call))


def test_an_environment_that_does_not_repeat_cannot_be_shared():
    problem, rng = wrap(Careless()), np.random.default_rng(0)
    first, second = problem.fork(), problem.fork()
    first.reset(rng)
    first.step(None, 0, rng)
    first.driver.state = "elsewhere"
    second.reset(rng)
    with pytest.raises(bm.ModelError, match="function that makes one"):
        first.step(None, 0, rng)


def test_a_run_goes_on_exactly_where_the_environment_has_its_own_generator():
    problem = wrap(Dice())
    half = bm.learn(problem, TEXTBOOK, steps=1001)
    whole = bm.learn(problem, TEXTBOOK, steps=2000)
    assert bm.learn(problem, half, steps=999).to_frame().equals(whole.to_frame())


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("Acrobot-v1", {"LINK_MASS_2": 5.0}),
        ("Acrobot-v1", {"AVAIL_TORQUE": [-1.0, 0.0, 2.0]}),
        ("Acrobot-v1", {"_terminal": lambda: False}),
        ("MountainCar-v0", {"goal_position": 0.45}),  # no random trial gets that far
        ("CartPole-v1", {"kinematics_integrator": "semi-implicit"}),
        ("Blackjack-v1", {"natural": True, "sab": False}),
    ],
)
def test_an_edited_environment_is_not_saved_as_the_stock_one(name, changes, tmp_path):
    problem = wrap(env := gym.make(name, render_mode="rgb_array"))
    log = bm.simulate(problem, steps=20)
    bm.save(problem, tmp_path / "stock")
    assert bm.simulate(bm.load(tmp_path / "stock"), steps=20).to_frame().equals(log.to_frame())
    edited(env, **changes)
    with pytest.raises(bm.ModelError, match="is code"):
        bm.save(problem, tmp_path / "edited")


def test_nor_is_one_whose_class_is_edited(tmp_path, monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_2", 5.0)
    with pytest.raises(bm.ModelError, match="is code"):
        bm.save(wrap("Acrobot-v1"), tmp_path / "edited")


def test_a_checkpoint_notices_an_edit_that_matters_late(tmp_path):
    call = {"learner": TEXTBOOK, "steps": 600, "checkpoint": tmp_path / "run"}
    bm.learn(wrap(env := Pickled(days=900)), **call)
    bm.learn(wrap(Pickled(days=900)), **call)
    with pytest.raises(bm.ModelError, match="prices"):
        bm.learn(wrap(edited(env, prices=(0.0, 5.0))), **call)


@pytest.mark.parametrize(
    ("settings", "score"), [({}, -200), ({"horizon": 200}, -800), ({"max_steps": 200}, -800)]
)
def test_a_time_limit_under_repeated_actions(settings, score):
    class Repeating(gym.Wrapper):
        def step(self, action):
            outcomes = [self.env.step(action) for _ in range(4)]
            return outcomes[-1][0], sum(each[1] for each in outcomes), *outcomes[-1][2:]

    problem = wrap(Repeating(gym.make("MountainCar-v0")), discount=1, **settings)
    assert bm.evaluate(problem, lambda state: 1, episodes=2).score.estimate == score


@pytest.mark.parametrize(
    "space", [spaces.MultiDiscrete([2, 3], dtype=np.int32), spaces.MultiBinary(2)]
)
def test_actions_have_the_type_of_their_space(space):
    env = edited(Shop(), action_space=space)
    env.step = lambda action: (0, float(action.dtype == space.dtype), True, False, {})
    assert bm.simulate(wrap(env), steps=5).reward.min() == 1


def test_the_time_limit_returns_when_the_horizon_goes():
    problem = wrap("MountainCar-v0", horizon=300).replace(horizon=None, discount=1)
    assert bm.evaluate(problem, lambda state: 1, episodes=2).start_value == -200


def test_actions_may_be_a_tuple_and_a_reward_an_array_of_one():
    env = edited(Shop(), action_space=spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]))
    env.step = lambda action: (0, np.array([action[1] - action[0]]), True, False, {})
    run = bm.learn(wrap(env), steps=500)
    assert (run.action(0), run.value(0)) == ((0, 2), pytest.approx(2))


PAIRS, BOTH = spaces.MultiDiscrete([2, 3]), [(0, 0), (0, 2), (1, 0), (1, 2)]


@pytest.mark.parametrize(
    ("changes", "allowed"),
    [
        ({"info": {"action_mask": np.array([0, 1], np.int8)}}, [1]),
        ({"action_masks": lambda: [True, False]}, [0]),
        ({"reset": lambda seed: ({"action_mask": np.array([0.0, 1.0])}, {})}, [1]),
        ({"action_space": spaces.Discrete(2, start=5), "info": {"action_mask": (0, 1)}}, [6]),
        ({"action_space": PAIRS, "info": {"action_mask": ([1, 1], [1, 0, 1])}}, BOTH),
        ({"action_space": PAIRS, "action_masks": lambda: np.array([1, 1, 1, 0, 1])}, BOTH),
        ({"action_space": PAIRS, "action_masks": lambda: np.array([[1, 0, 1]] * 2)}, BOTH),
    ],
)
def test_a_mask_is_read_in_each_of_its_forms(changes, allowed):
    env = edited(Shop(), **changes)
    fork = wrap(env if "reset" in changes else gym.Wrapper(env)).fork()
    fork.reset(np.random.default_rng(0))
    assert [each for each, on in zip(fork.available, fork.mask(), strict=True) if on] == allowed


class Guarded(Shop):
    """The first action pays more, and is never allowed."""

    prices, days = (5.0, 1.0), 3
    observation_space = spaces.Dict(day=spaces.Discrete(9), action_mask=spaces.MultiBinary(2))

    def reset(self, *, seed=None, options=None):
        return {"day": super().reset()[0], "action_mask": np.array([0, 1])}, {}

    def step(self, action):
        day, *rest = super().step(action)
        return {"day": day, "action_mask": np.array([0, 1])}, *rest


@pytest.mark.parametrize(
    "hide",
    [
        wrappers.FlattenObservation,
        lambda env: wrappers.FilterObservation(env, ["day"]),
        lambda env: wrappers.TransformObservation(env, lambda seen: seen["day"], None),
    ],
)
def test_a_mask_that_a_wrapper_drops_is_still_obeyed(hide):
    problem = wrap(hide(core := Guarded()), discount=1)
    assert bm.simulate(problem, steps=60).reward.max() == 1
    assert not vars(core).keys() & {"step", "reset"}


@pytest.mark.parametrize(
    "make",
    [
        Guarded,
        lambda: edited(Shop(), prices=(5.0, 1.0), info={"action_mask": (0, 1)}),
        lambda: edited(Shop(), prices=(5.0, 1.0), action_masks=lambda: (0, 1)),
    ],
)
def test_a_wrapper_that_renumbers_actions_must_answer_for_the_mask(make):
    swapped = wrappers.TransformAction(make(), lambda action: 1 - action, None)
    with pytest.raises(bm.ModelError, match="action_masks"):
        bm.simulate(wrap(swapped), steps=9)
    swapped.action_masks = lambda: (1, 0)
    for env in swapped, wrappers.TransformAction(make(), int, None):
        assert bm.simulate(wrap(env), steps=9).reward.max() == 1


def test_features_keep_to_the_mask_in_an_observation():
    env = edited(Guarded(), prices=(5.0, -1.0))
    learner = bm.QLearning(features=bm.features.Tiles())
    run, seen = bm.learn(wrap(env, discount=1), learner, steps=3000), env.reset()[0]
    assert (run.action(seen), run.policy.actions([seen, seen])) == (1, [1, 1])
    assert run.value(seen) == pytest.approx(-1, abs=0.05)
    plain = edited(Shop(), prices=(5.0, -1.0), info={"action_mask": (0, 1)})
    run = bm.learn(wrap(plain), learner, steps=300)
    assert run.value(0, mask=(0, 1)) == pytest.approx(-1, abs=0.05)


def test_environments_that_a_function_makes_may_not_share_their_state():
    shared = edited(Shop(), days=5)

    class Front(Shop):
        reset, step = shared.reset, shared.step

    assert not wrap(Front).forkable


class Chancy(Shop):
    """The best action is never allowed, and the next best half the time."""

    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.allowed = [True, self.np_random.random() < 0.5, False]
        return 0, {"action_mask": self.allowed}

    def step(self, action):
        assert self.allowed[action]
        return 0, (1, 2, 10)[action], self.np_random.random() < 0.5, False, self.reset()[1]


def test_a_mask_that_differs_between_visits_is_kept_to_in_steps_and_targets():
    problem = wrap(Chancy(), discount=1)
    run = bm.learn(problem, bm.QLearning(alpha=bm.Polynomial(0.8), epsilon=1), steps=20_000)
    assert [run.q(0, 0), run.q(0, 1)] == pytest.approx([1 + 3 / 2, 2 + 3 / 2], abs=0.1)
    assert bm.evaluate(problem, run, episodes=2000).start_value == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("mask", [[1, 0, 1], [0.0, -np.inf]])
def test_a_mask_that_does_not_fit_is_refused(mask):
    fork = wrap(edited(Shop(), info={"action_mask": mask})).fork()
    fork.reset(np.random.default_rng(0))
    with pytest.raises(bm.ModelError, match="action mask"):
        fork.mask()


@pytest.mark.parametrize(
    ("space", "show", "label"),
    [
        (spaces.Discrete(9), lambda day: day, 0),
        (spaces.MultiDiscrete([[9, 9]]), lambda day: [[day, 3]], (0, 3)),
        (spaces.Box(0, 9, (2,), int), lambda day: [day, 3], (0, 3)),
    ],
)
def test_observations_may_be_jax_arrays(space, show, label):
    jnp = pytest.importorskip("jax.numpy")
    env = wrappers.TransformObservation(Shop(), lambda day: jnp.array(show(day)), space)
    run = bm.learn(wrap(wrappers.TransformReward(env, jnp.float32)), steps=50)
    assert (run.states[0], run.action(env.reset()[0])) == (label, 0)


def test_the_old_reset_is_named():
    with pytest.raises(bm.ModelError, match="takes no seed"):
        bm.learn(wrap(gym.Wrapper(edited(Shop(), reset=lambda: 0))), steps=10)
