"""Simulators and environments as people really write them."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm


def counting(state, action, rng):
    state[0] += 1
    return state, state[0], state[0] == 3


def counter():
    return bm.from_simulator(lambda rng: [0], counting, ["go"], discount=1)


def still(actions=(0,), step=lambda state, action, rng: (0, 1, False)):
    return bm.from_simulator(lambda rng: 0, step, actions, discount=0.5, max_steps=5)


def test_a_state_changed_in_place_is_logged_as_it_was():
    rows = bm.simulate(counter(), episodes=1).to_frame()
    assert rows["state"].to_list() == [[0], [1], [2]]
    assert rows["next_state"].to_list() == [[1], [2], [3]]


def test_a_run_on_states_changed_in_place_goes_on_the_same_way_twice():
    problem = counter()
    run = bm.learn(problem, steps=1)
    unbroken = bm.learn(problem, steps=2).to_frame()
    for _ in range(2):
        assert bm.learn(problem, run, steps=1).to_frame().equals(unbroken)


def test_a_mapping_from_tuples_serves_states_that_are_lists():
    assert bm.evaluate(counter(), {(n,): "go" for n in range(3)}).start_value == 6


def test_a_state_that_cannot_be_a_label_is_refused():
    state = dataclasses.make_dataclass("Stock", ["level"])(1)
    problem = still(step=lambda *_: (state, 0, False))
    for verb in (bm.simulate, bm.learn):
        with pytest.raises(bm.ModelError, match="cannot be hashed"):
            verb(problem, steps=3)


@pytest.mark.parametrize("result", [(0, 1, False, {"info": 1}), (0, False, 2.5), (0, 1), None])
def test_a_step_of_another_form_is_refused(result):
    with pytest.raises(bm.ModelError, match="next_state, reward, terminated"):
        bm.simulate(still(step=lambda *_: result), steps=1)


@pytest.mark.parametrize("given", [3, None, "run"])
def test_actions_that_are_no_list_are_refused(given):
    with pytest.raises(bm.ModelError, match="In state 0, actions gave"):
        still(lambda state: given).actions(0)
    with pytest.raises(bm.ModelError, match="actions must be a list"):
        still(given)


@pytest.mark.parametrize(
    ("given", "labels"),
    [([[1, 2]], ((1, 2),)), (np.arange(2), (0, 1)), (set("dcba"), tuple("abcd"))],
)
def test_actions_become_plain_labels_in_a_fixed_order(given, labels):
    for actions in (given, lambda state: given):
        assert repr(still(actions).actions(0)) == repr(labels)


def test_functions_without_rng_are_refused_at_once():
    with pytest.raises(bm.ModelError, match=r"reset\(rng\)"):
        still(step=lambda state, action: (0, 1, False))


def test_a_table_refuses_unrounded_states_but_not_many_round_ones():
    with pytest.raises(bm.ModelError, match="continuous"):
        bm.learn(still(step=lambda s, a, rng: (rng.random(), 0, False)), bm.QLearning(), steps=8000)
    cents = still(step=lambda s, a, rng: (0.01 * rng.integers(10**6), 0, False))
    assert bm.learn(cents, steps=8000).steps == 8000


class Tank(gym.Env):
    observation_space = spaces.Dict(level=spaces.Discrete(2), full=spaces.Discrete(2))
    action_space = spaces.MultiBinary(2)

    def reset(self, *, seed=None, options=None):
        return {"level": 1, "full": 0}, {}

    def step(self, action):
        return {"full": 0, "level": 1}, float(action.sum()), True, False, {}


def tank(**changes):
    return bm.from_gymnasium(type("Tank", (Tank,), changes)(), discount=1)


def test_the_order_of_an_observations_keys_does_not_matter():
    run = bm.learn(tank(), bm.QLearning(alpha=1, epsilon=1), steps=100)
    for state in ({"level": 1, "full": 0}, {"full": 0, "level": 1}):
        assert (run.action(state), run.value(state)) == ((1, 1), 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation_space": spaces.Dict(level=spaces.Box(0, 1))}, "continuous"),
        ({"action_space": spaces.MultiDiscrete([10] * 10)}, "over 1,000,000 actions"),
        ({"reset": lambda self, seed=None: 0}, r"\(observation, info\)"),
        ({"step": lambda self, action: ({}, 0, False, {})}, "truncated, info"),
    ],
)
def test_an_environment_that_cannot_be_served_is_refused(changes, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(tank(**changes), bm.QLearning(), steps=1)


def test_an_environments_options_are_explained():
    with pytest.raises(bm.ModelError, match="9x9"):
        bm.from_gymnasium("FrozenLake-v1", options={"map_name": "9x9"}, discount=1)
    with pytest.raises(bm.ModelError, match="options="):
        bm.from_gymnasium("FrozenLake-v1", map_name="8x8", discount=1)


def test_a_policy_that_runs_out_of_stages_asks_for_its_horizon():
    run = bm.learn(still().replace(horizon=2), steps=10)
    with pytest.raises(bm.ModelError, match="Give horizon=2"):
        bm.evaluate(still(), run)


def test_a_longer_horizon_takes_the_place_of_the_time_limit():
    problem = still().replace(discount=1, horizon=8)
    assert bm.evaluate(problem, {0: 0}).start_value == 8
    assert bm.learn(problem, bm.QLearning(alpha=1), episodes=10).value(0) == 8
    assert bm.from_gymnasium("Taxi-v4", discount=1).replace(horizon=300).max_steps is None
    with pytest.raises(bm.ModelError, match="could never be learned"):
        bm.learn(problem.replace(max_steps=5), steps=10)


def test_a_feature_function_gets_an_observation_in_the_form_that_it_learned_on():
    learner = bm.QLearning(features=lambda pairs, a: {a: pairs[1][1]}, alpha=1, epsilon=1)
    assert bm.learn(tank(), learner, steps=100).value({"level": 1, "full": 0}) == 2


def stocking(**settings):
    def step(state, action, rng):
        state["stock"] += action
        return state, 0, False

    return bm.from_simulator(
        lambda rng: {"stock": 0}, step, [0, 1], final_values=lambda s: s["stock"], **settings
    )


def test_final_values_get_a_state_as_the_simulator_made_it():
    problem, learner = stocking(horizon=3), bm.QLearning(alpha=1, epsilon=1)
    run = bm.learn(problem, bm.learn(problem, learner, steps=200), steps=200)
    assert run.value({"stock": 0}) == 3


def test_a_start_may_be_a_list_or_dict_that_step_changes():
    assert bm.evaluate(counter().replace(start=[1]), lambda state: "go").start_value == 5
    assert bm.evaluate(stocking(horizon=3, start={"stock": 1}), lambda state: 1).start_value == 4


def test_an_explanation_shows_a_state_changed_in_place_as_it_was():
    run = bm.learn(counter(), bm.QLearning(features=lambda s, a: [1]), steps=3, explain=True)
    assert [update.state for update in run.trace] == [[0], [1], [2]]


class Room:
    def __init__(self):
        self.light = 0


def test_a_table_refuses_objects_that_it_could_never_meet_twice():
    hall = Room()
    fixed = bm.from_simulator(lambda rng: hall, lambda *_: (hall, 1, True), [0], discount=1)
    assert bm.learn(fixed, steps=5).value(hall) == 1
    with pytest.raises(bm.ModelError, match="No two Room objects are equal"):
        bm.learn(dataclasses.replace(fixed, reset=lambda rng: Room()), steps=5)


def test_a_log_has_all_its_steps_although_some_episodes_start_at_an_end():
    orders = bm.from_simulator(
        lambda rng: int(rng.integers(2)), lambda *_: (0, 1, False), range, discount=1
    )
    assert len(bm.simulate(orders, steps=50)) == 50
    with pytest.raises(bm.ModelError, match="only states that have no actions"):
        bm.simulate(orders.replace(start=0), steps=50)
