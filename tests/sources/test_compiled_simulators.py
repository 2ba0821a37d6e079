"""A user's simulator gives the same run compiled as in Python."""

import logging
from typing import NamedTuple

import numpy as np
import pytest

import bellmark as bm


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
            bm.from_simulator(lambda rng: 0, step, [0], discount=0.5, compile=True), steps=4000
        )
