"""A state may be given, and is read, by the names of its parts."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm

NAMES = ("stock", "season")
Shop = namedtuple("Shop", NAMES)


def counting_down(state, action):
    yield 1, {"stock": max(state["stock"] - 1, 0), "season": state["season"]}, action


@pytest.fixture
def with_dicts():
    start = {"stock": 2, "season": "dry"}
    return bm.from_function(counting_down, actions=[0, 1], start=start, horizon=3)


def test_functions_read_a_models_dict_states_by_key(with_dicts):
    assert bm.evaluate(with_dicts, lambda s: int(s["stock"] > 0)).start_value == 2
    ending = with_dicts.replace(horizon=1, final_values=lambda s: 10 * s["stock"])
    assert bm.solve(ending).start_value == 11


def test_such_states_are_still_their_pairs(with_dicts):
    table = dict.fromkeys(with_dicts.states, 1)
    assert bm.evaluate(with_dicts, lambda s: table[s] * (dict(s)["stock"] == s[1][1])).gap == 0


def test_messages_show_dict_states_as_dicts(with_dicts):
    said = r"A state is \(season, stock\).* mean \{'season': 'dry', 'stock': \d\}"
    with pytest.raises(bm.ModelError, match=said):
        with_dicts.actions({"season": "dry", "stok": 1})


def test_a_function_may_start_from_named_parts():
    start = {"season": "dry", "stock": 1}
    model = bm.from_function(
        lambda s, a: [(1, s, s[0])], actions=[0], start=start, state_names=NAMES, discount=0.5
    )
    assert model.states == [(1, "dry")]


@pytest.mark.parametrize("first", [(0, "wet"), Shop(0, "wet")])
def test_so_may_a_simulator(first):
    shop = bm.from_simulator(
        lambda rng: first, lambda s, a, rng: (s, 0, False), [0], state_names=NAMES, discount=0.5
    )
    state = shop.replace(start={"season": "dry", "stock": 1}).first_state()
    assert (state, type(state)) == ((1, "dry"), type(first))
    assert shop.replace(start={(2, "wet"): 1.0}).first_state() == (2, "wet")


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_arrays_take_their_states_as_a_frame(frame):
    states = frame({"stock": [0, 1], "season": ["wet", "dry"]})
    model = bm.from_arrays([np.eye(2)], [1, 2], states=states, discount=0.5)
    assert model.state_names == NAMES
    assert bm.solve(model).value({"season": "dry", "stock": 1}) == pytest.approx(4)


def test_a_test_names_the_terminal_states_of_tables_arrays_and_logs():
    rows = {"state": [0, 1, 2], "action": [0] * 3, "next_state": [1, 2, 2], "reward": [1, 1, 0]}
    ending = {"terminal": lambda state: state > 1, "discount": 1}
    table = bm.from_table(rows | {"probability": [1] * 3, "reward": [1] * 3}, **ending)
    arrays = bm.from_arrays([np.eye(3)[[1, 2, 2]]], np.ones((3, 1)), **ending)
    for model in table, arrays, bm.estimate(bm.from_log(rows, **ending)):
        assert bm.solve(model).value(0) == pytest.approx(2)
    with pytest.raises(bm.ModelError, match="which bins"):
        bm.from_log(rows, bins={"state": 2}, **ending)
