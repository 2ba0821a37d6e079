"""A user's simulator gives the same run compiled as in Python."""

import logging
import math
from typing import NamedTuple

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning.linear.native import CompiledFeatures


class Shelf(NamedTuple):
    stock: int
    season: str


RATES = {"slow": 1.5, "busy": 4}


def sell(state, order, rng):
    stock = state.stock + order
    sold = min(stock, rng.poisson(RATES[state.season]))
    season = rng.choice(["slow", "busy"]) if rng.random() < 0.2 else state.season
    return Shelf(stock - sold, str(season)), 3 * sold - order - 0.1 * stock, rng.random() < 0.01


def climb(state, action, rng):
    """Its actions keep growing in number, and its numbers outgrow the machine."""
    state["height"] = min(state["height"] + int(rng.integers(-1, 2 + action % 2)), 400)
    state["height"] = abs(state["height"])
    if state["height"] == 300:
        state["height"] += (state["height"] ** 4) ** 2 % 3
    return state, float(action), False


def gamble(state, stake, rng):
    money = state + (stake if rng.random() < 0.45 else -stake)
    if money > 30:
        return int(money) * 2**70, 1, True
    return (None, 0, True) if money <= 0 else (money, 0, False)


SIMULATORS = {
    "shop": (lambda rng: Shelf(0, "slow"), sell, lambda state: range(9 - state.stock), {}),
    "climb": (lambda rng: {"height": 0}, climb, lambda s: [*range(s["height"] // 40 + 2), 0], {}),
    "gamble": (lambda rng: rng.integers(5, 9), gamble, [1, 2], {"won": lambda s: s is not None}),
    "lottery": (lambda rng: 9, gamble, [1, 2], {"start": {3: 0.5, 20: 0.5}}),
}


def both(name):
    *functions, more = SIMULATORS[name]
    return [bm.from_simulator(*functions, discount=0.9, compile=c, **more) for c in (True, False)]


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_seed_gives_the_same_run_either_way(name):
    fast, plain = both(name)
    assert (fast.compiled, plain.compiled) == (True, False)
    runs = [bm.learn(each, bm.QLearning(), steps=8000, seed=3) for each in (fast, plain)]
    assert runs[0].policy.choices.states == runs[1].policy.choices.states
    np.testing.assert_array_equal(runs[0].values, runs[1].values)
    limited = [each.replace(max_steps=50) for each in (fast, plain)]
    found = [bm.evaluate(each, runs[1].policy, episodes=20) for each in limited]
    assert (found[0].interval, found[0].success_rate) == (found[1].interval, found[1].success_rate)


def restock(state, order, rng):
    stock = max(state[0] + order - rng.poisson(2), 0)
    return (stock, stock > 3), -abs(stock - 25) / 10, False


@pytest.mark.parametrize(
    "learner",
    [
        bm.Sarsa(features=bm.features.Tiles(), initial="random"),
        pytest.param(bm.DQN(), marks=pytest.mark.exhaustive),
    ],
    ids=["tiles", "network"],
)
def test_features_and_networks_meet_the_same_actions_either_way(learner, monkeypatch):
    def orders(state):
        return [*range(min(state[0] // 2 + 2, 20), 0, -1), 0] if state[0] < 40 else [0]

    def run(compile):
        shop = bm.from_simulator(
            lambda rng: (0, False), restock, orders, discount=0.9, compile=compile
        )
        learned = bm.learn(shop, learner, steps=3000, seed=1)
        return learned.value((6, True)), learned.curve.reward_per_step.tolist()

    plain = run(False)
    monkeypatch.setattr("bellmark.environments.adapt.PythonAdapter", None)
    assert run(True) == plain


def shelf_features(state, order):
    return {"stock": state.stock / 9, ("order", order): 1, "busy": state.season == "busy"}


def test_own_features_compile_on_labels_and_on_actions_that_vary(monkeypatch):
    learner = bm.QLearning(features=shelf_features, initial="random")
    fast, plain = both("shop")
    expected, calls = bm.learn(plain, learner, steps=4000).weights, []
    review = CompiledFeatures.review
    monkeypatch.setattr(CompiledFeatures, "review", lambda self: calls.append(review(self)))
    assert list(bm.learn(fast, learner, steps=4000).weights.items()) == list(expected.items())
    assert 3 < len(calls) < 40


def test_features_that_come_to_differ_from_python_are_dropped(monkeypatch, caplog):
    scale, review = [1.0], CompiledFeatures.review

    def changing(self):
        scale[0] = 2.0
        review(self)

    monkeypatch.setattr(CompiledFeatures, "review", changing)
    bm.learn(both("shop")[0], bm.QLearning(features=lambda s, a: [scale[0]]), steps=4000)
    assert caplog.text.count("The features go on in Python") == 1


def test_numbers_come_back_from_compiled_code_in_the_types_that_python_gave():
    def step(state, action, rng):
        count, level = state
        return (min(count + action, math.inf) % 4, max(0, level + rng.normal())), count, False

    def policy(state):
        assert state[1] or type(state[1]) is int
        return [1, 1, 0, 1][state[0]]

    walk = bm.from_simulator(lambda rng: (0, 0), step, [0, 1], horizon=9, compile=True)
    assert bm.evaluate(walk, policy, episodes=5).start_value == 15


def mark_first_row(rows, action, rng):
    rows[0][0] = (rows[0][0] + 1) % 4
    return rows, rows[1][0], False


@pytest.mark.parametrize(
    ("reset", "step", "actions"),
    [
        (lambda rng: [0, 1], lambda s, a, rng: ((s[1], s[0]), 1, False), [0]),
        (lambda rng: np.array([0, 1]), lambda s, a, rng: ([s[1], s[0]], 1, False), [0]),
        (lambda rng: np.array([0, 1]), lambda s, a, rng: (1.0 - s, 1, False), [0]),
        (
            lambda rng: ([0, 1], 2),
            lambda s, a, rng: ((s[0][::-1], 2) if a else ((0, 1), 2), 1, False),
            [0, 1],
        ),
        (lambda rng: [[0]] * 2, mark_first_row, [0]),
        (lambda rng: 0, lambda s, a, rng: (1 - s, len(str(a)), False), lambda s: [s > 0 or 1]),
    ],
)
def test_what_a_vector_would_lose_keeps_a_simulator_in_python(reset, step, actions):
    assert not bm.from_simulator(reset, step, actions, discount=0.9).compiled


def test_a_state_may_be_a_queue_of_any_length():
    def step(queue, serve, rng):
        waiting = list(queue)[serve:] + [int(rng.integers(3))] * (rng.random() < 0.5)
        return tuple(waiting[:3]), -sum(waiting), False

    fast, plain = (
        bm.learn(
            bm.from_simulator(lambda rng: (), step, [0, 1], discount=0.9, compile=c), steps=900
        )
        for c in (True, False)
    )
    np.testing.assert_array_equal(fast.values, plain.values)


@pytest.mark.parametrize("name", ["shop", "climb"])
def test_a_run_may_begin_in_python_and_go_on_compiled(name, tmp_path):
    fast, plain = both(name)
    whole = bm.learn(plain, bm.QLearning(), steps=2000)
    bm.save(whole, tmp_path / "run.bellmark")
    loaded = bm.load(tmp_path / "run.bellmark", problem=fast)
    np.testing.assert_array_equal(
        bm.learn(fast, loaded, steps=2000).values, bm.learn(plain, whole, steps=2000).values
    )


def test_each_run_reads_the_data_as_it_then_is():
    prices = {"sale": 1.0}
    shop = bm.from_simulator(
        lambda rng: 0, lambda s, a, rng: (s, prices["sale"], True), [0], discount=1, compile=True
    )
    for prices["sale"] in 1.0, 5.0:
        assert bm.evaluate(shop, lambda state: 0, episodes=3).start_value == prices["sale"]


def test_code_that_changes_outside_data_is_never_tried_and_a_long_run_says_why(caplog):
    visits = []

    def step(state, action, rng):
        visits.append(state)
        return state, 1, False

    counting = bm.from_simulator(lambda rng: 0, step, [0], discount=0.5)
    with caplog.at_level(logging.WARNING):
        assert not counting.compiled
        assert counting.engine_for(10**7) is counting.engine_for(10**7) is None
    assert not visits
    assert caplog.text.count("visits.append(state)") == 1
    with pytest.raises(bm.ModelError, match=r"line \d+ of test_compiled_simulators.py"):
        bm.from_simulator(lambda rng: 0, step, [0], discount=0.5, compile=True)


def test_a_fault_in_compiled_code_is_pythons_own():
    def step(state, action, rng):
        return state + 1, 1 / (3000 - state), False

    with pytest.raises(ZeroDivisionError):
        bm.learn(
            bm.from_simulator(lambda rng: 0, step, [0], discount=0.5, compile=True),
            bm.QLearning(epsilon=0),
            episodes=1,
        )
