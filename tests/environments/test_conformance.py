"""Every adapter shows tables, features and networks the same problem.

It is a ring of three places. A step pays minus the place, less 10 for jumping, which only place 1
offers. Whatever is not on offer would pay 100.
"""

import gymnasium as gym
import interpreted
import numpy as np
import pytest

import bellmark as bm
from bellmark._jit import record
from bellmark.environments import following, rollout
from bellmark.learning.neural import play
from bellmark.learning.tabular import growing
from bellmark.model.dynamics import CompiledSimulator, Dynamics, Engine
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace

WALK, JUMP = range(2)


def offered(state):
    return [WALK, JUMP] if state[0] == 1 else [WALK]


def outcome(state, action):
    reward = -state[0] - 10 * action if action in offered(state) else 100
    return ((state[0] + 1 + action) % 3,), reward


@record
class Ring(Dynamics):
    def reset(self, state, rng):
        state[0] = 0

    def step(self, state, action, rng):
        reward = 100.0 if action == JUMP and state[0] != 1 else -state[0] - 10 * action
        state[0] = (state[0] + 1 + action) % 3
        return reward, False, False

    def available(self, state, actions):
        actions[0], actions[1] = WALK, JUMP
        return 2 if state[0] == 1 else 1


class MaskedRing(gym.Env):
    observation_space, action_space = gym.spaces.MultiDiscrete([3]), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = (0,)
        return np.array(self.state), {}

    def step(self, action):
        self.state, reward = outcome(self.state, action)
        return np.array(self.state), reward, False, False, {}

    def action_masks(self):
        return np.isin([WALK, JUMP], offered(self.state))


def model(**settings):
    return bm.from_function(
        lambda s, a: [(1, *outcome(s, a))], start=(0,), actions=offered, **settings
    )


def log(max_steps=None, final_values=None, **settings):
    return bm.simulate(model(max_steps=max_steps, **settings), steps=80)


def compiled(**settings):
    space = StateSpace.of([(0,), (2,)])
    engine = Engine(Ring(), Labels(range(2)), space.low, space.high, continuous=False, space=space)
    return CompiledSimulator.of(engine, settings)


def python(**settings):
    return bm.from_simulator(
        lambda rng: (0,), lambda s, a, rng: (*outcome(s, a), False), offered, **settings
    )


def masked(**settings):
    return bm.from_gymnasium(MaskedRing(), **settings)


TEXTBOOK = {"alpha": 1, "epsilon": 1}
LEARNERS = {
    "table": bm.QLearning(**TEXTBOOK),
    "features": bm.QLearning(features=lambda state, action: {(*state, action): 1}, **TEXTBOOK),
    "tiles": bm.QLearning(features=bm.features.Tiles(1, 3, low=0, high=2.5), **TEXTBOOK),
    "network": bm.DQN(hidden=(), worlds=1, epsilon=1, hold=1),
}


@pytest.fixture(autouse=True, params=[False, pytest.param(True, marks=pytest.mark.exhaustive)])
def _compiling(request, monkeypatch):
    if not request.param:
        interpreted.interpret(monkeypatch)
        monkeypatch.setattr(play, "_take_turns", interpreted.uncompiled(play._take_turns))
        monkeypatch.setattr(following, "rollout", interpreted.uncompiled(rollout.rollout))
        monkeypatch.setattr(growing, "call_python", interpreted.call_python)


@pytest.fixture(params=[model, log, compiled, python, masked])
def make(request):
    return request.param


@pytest.fixture(params=LEARNERS)
def learner(request, make):
    if make is log and request.param == "network":
        pytest.skip("A network chooses its own actions.")
    return LEARNERS[request.param]


def experience(problem, learner):
    """The run, and the reward and discount of each of its steps as the learner saw them."""
    if isinstance(learner, bm.DQN):
        run = bm.learn(problem, learner, steps=80)
        tape = run.snapshot["players"]
        return run, tape["tape.rewards"], tape["tape.discounts"]
    run = bm.learn(problem, learner, steps=80, explain=True, points=1)
    return run, *np.array([(each.reward, each.discount) for each in run.trace]).T


def assert_optimal(run, best, stages):
    """A network has not been fitted yet, so only what it saw can be checked."""
    if not isinstance(run.learner, bm.DQN):
        for place, stage in stages:
            assert run.value((place,), stage) == pytest.approx(
                best.value((place,), stage), abs=0.01
            )


def test_only_what_is_on_offer_is_tried_or_enters_a_target(make, learner):
    run, rewards, _ = experience(make(discount=0.5), learner)
    assert set(rewards) == {0, -1, -2, -11}
    if isinstance(learner, bm.DQN):
        arrived_at_1 = rewards == 0
        assert (run.snapshot["players"]["tape.next_allowed"][:, JUMP] == arrived_at_1).all()
    if make is not masked or "features" not in repr(learner):  # weights say nothing of a mask
        assert_optimal(run, bm.solve(model(discount=0.5)), [(0, 0), (1, 0), (2, 0)])
    assert run.action((0,), mask=[1, 0]) == WALK
    assert run.action((1,), mask=[0, 1]) == JUMP
    assert run.q((1,), WALK) == pytest.approx(-16 / 7, abs=0.01) or isinstance(learner, bm.DQN)


def test_a_time_limit_cuts_episodes_and_keeps_the_discount(make, learner):
    run, _, discounts = experience(make(discount=0.5, max_steps=4), learner)
    assert (run.episodes, set(discounts)) == (20, {0.5})
    assert_optimal(run, bm.solve(model(discount=0.5)), [(1, 0)])


def test_a_horizon_ends_episodes_and_pays_the_final_value(make, learner):
    final = {} if make is log else {"final_values": {(2,): 20}}
    run, rewards, discounts = experience(make(horizon=2, **final), learner)
    assert discounts.tolist() == [1, 0] * 40
    assert set(rewards[1::2]) == {19 if final else -1, -11}
    assert run.policy.stages == 2
    assert_optimal(run, bm.solve(model(horizon=2, **final)), [(1, 1)])


@pytest.mark.parametrize("settings", [{"discount": 0.5, "max_steps": 7}, {"horizon": 5}])
def test_a_run_resumes_exactly_in_the_middle_of_an_episode(make, learner, settings):
    problem = make(**settings)
    whole = bm.learn(problem, learner, steps=40, points=1)
    parts = bm.learn(problem, bm.learn(problem, learner, steps=23, points=1), steps=17, points=1)
    assert parts.curve.totals[-1] == whole.curve.totals[-1]
    assert parts.to_frame().equals(whole.to_frame())


@pytest.mark.parametrize("make", [compiled, python, masked])
def test_rollouts_of_a_learned_policy_earn_what_the_model_says(make, learner):
    run, truth = bm.learn(make(horizon=4), learner, steps=60, points=1), model(horizon=4)

    def rule(state, stage):
        return run.action(state, stage, mask=np.isin([WALK, JUMP], offered(state)))

    state, value = (0,), 0
    for stage in range(4):
        state, reward = outcome(state, rule(state, stage))
        value += reward
    assert bm.evaluate(run.problem, run, episodes=2).start_value == value
    assert bm.simulate(run.problem, run, episodes=2).reward.sum() == 2 * value
    assert value <= bm.solve(truth).start_value
