import math
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.states.frames import frame
from bellmark.states.labels import Labels, hashable
from bellmark.states.space import StateSpace

Shop = namedtuple("Shop", "stock tier")
COLUMNS = {"risk": [0.5, None, -2.0], "visits": [3, 4, None], "home town": ["b", None, "a"]}


@pytest.mark.parametrize(
    ("states", "names", "matrix"),
    [
        (["b", "a"], (), [[1], [0]]),
        ([3, 1.5], (), [[3], [1.5]]),
        ([(1, True), (2, False)], (), [[1, 1], [2, 0]]),
        ([Shop(2, "pro"), (0, "basic")], ("stock", "tier"), [[2, 1], [0, 0]]),
        ([{"b": 1, "a": (2, 3)}], ("a_0", "a_1", "b"), [[2, 3, 1]]),
        ([((1, 2), "x"), ((3, 4), "y")], (), [[1, 2, 0], [3, 4, 1]]),
        ([(1,), (1, 2)], (), [[0], [1]]),
        ([2**60, 2**60 + 1], (), [[0], [1]]),
    ],
)
def test_states_become_rows_and_come_back(states, names, matrix):
    space = StateSpace.of(states)
    assert space.names == names
    assert space.encode(states).tolist() == matrix == [space.row(s).tolist() for s in states]
    assert space.decode(space.encode(states)) == states


def test_an_array_keeps_its_shape_and_may_come_flat():
    images = np.arange(24).reshape(2, 3, 4) % 2 == 0
    space = StateSpace.of(list(images))
    assert space.shape == (3, 4)
    assert (space.encode(images) == images.reshape(2, 12)).all()
    assert (space.row(hashable(images[0].ravel())) == images[0].ravel()).all()
    assert space.decode(space.encode(images))[1].dtype == bool
    assert not space.fits(images[0].T)


def test_parts_know_their_kinds_and_ranges():
    risk, visits, town = Labels.of_columns(pl.DataFrame(COLUMNS).to_dict()).space.parts
    assert (risk.kind, risk.low, risk.high) == ("real", -2, 0.5)
    assert (visits.kind, visits.low, visits.high) == ("integer", 3, 4)
    assert (town.kind, town.levels) == ("category", ("a", "b"))


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
def test_a_frame_is_read_by_name_with_its_blanks(make):
    states = Labels.of_columns(COLUMNS)
    rows = make({"other": [0, 0, 0], **dict(reversed(COLUMNS.items()))})
    assert states.positions(rows).tolist() == [0, 1, 2]
    assert [states.find(state) for state in states.space.each(rows)] == [0, 1, 2]
    assert math.isnan(states[1].risk)
    assert (states[0].home_town, states[0]["home town"], states[1].home_town) == ("b", "b", None)
    with pytest.raises(bm.ModelError, match="no column 'visits'"):
        states.positions(make({"risk": [1.0]}))


@pytest.mark.parametrize("items", [[(1, 2), (2, 1)], np.array([(1, 2), (2, 1)])])
def test_a_state_may_be_a_tuple_a_dict_or_a_row(items):
    states, rows = Labels(items).named(["stock", "due"]), pd.DataFrame({"due": [1], "stock": [2]})
    ways = [(2, 1), [2, 1], np.array([2, 1]), {"due": 1, "stock": 2}, rows.iloc[0], rows]
    ways += [next(rows.itertuples()), next(rows.itertuples(index=False)), pl.DataFrame(rows)]
    assert [states.find(way) for way in ways] == [1] * len(ways)
    strangers = ["banana", (2,), ((2, 1), {}), {"stock": 2}, np.ones((2, 2)), (2.5, 1), None]
    assert [states.find(each) for each in strangers] == [None] * len(strangers)
    assert repr(pickle.loads(pickle.dumps(states[1]))) == "(stock=2, due=1)"


@pytest.mark.parametrize("scale", [1, 0.25, 2**40])
def test_many_states_are_found_as_a_dict_finds_them(scale):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.unique(rng.integers(-30, 30, (150_000, 3)), axis=0)) * scale
    asked = rng.integers(-33, 33, (5000, 3)) * scale
    states = Labels.of_columns(dict(zip("abc", rows.T, strict=True)))
    twin = {row: at for at, row in enumerate(map(tuple, rows.tolist()))}
    expected = [twin.get(row, -1) for row in map(tuple, asked.tolist())]
    assert states.positions(asked).tolist() == states.positions(asked.tolist()).tolist() == expected
    assert states.find(tuple(rows[7])) == 7


def test_a_frame_has_a_column_for_each_part():
    states = Labels([(1, "a"), (2, "b")]).named(["value", "tier"])
    rows = frame(state=(states, [1, 0]), next_state=(states, [-1, 1]), value=[5.0, 6.0])
    assert rows.columns == ["state_value", "tier", "next_state_value", "next_tier", "value"]
    assert rows.rows() == [(2, "b", None, None, 5), (1, "a", 2, "b", 6)]
    assert states.positions(rows).tolist() == [1, 0]


def test_a_plain_label_may_stand_among_named_ones():
    states = Labels([Shop(1, "pro"), "end"])
    rows = frame(state=(states, [0, 1]))
    assert rows.select("stock", "tier").rows() == [(1, "pro"), (None, None)]
    assert rows["state"][1] == "end"


def test_dict_states_are_named_by_their_keys():
    states = Labels(map(hashable, [{"x": 1, "y": 2}, {"x": 0, "y": 5}]))
    assert frame(state=(states, [1])).to_dicts() == [{"x": 0, "y": 5}]
    assert [states.find({"y": 5, "x": 0}), states.find((0, 5))] == [1, 1]


@pytest.mark.parametrize("names", [["a"], ["a", "a"], [1, 2], 7])
def test_names_must_suit_the_parts(names):
    with pytest.raises(bm.ModelError, match="state_names"):
        Labels([(1, 2)]).named(names)


def test_results_can_be_pickled_after_use():
    shop = bm.problems.lost_sales(lead_time=2, mean_demand=1)
    best = bm.solve(shop)
    for thing in best, best.policy, bm.rule(shop, leaves=2):
        action = thing.action({"stock": 0, "due_1": 1})
        assert pickle.loads(pickle.dumps(thing)).action({"stock": 0, "due_1": 1}) == action


def test_labels_that_mix_whole_numbers_and_decimals_stay_numbers(tmp_path):
    def outcomes(level, dose):
        yield 1.0, dose, -abs(level + dose - 1)

    best = bm.solve(bm.from_function(outcomes, start=0, actions=[0, 0.5, 1], discount=0.5))
    assert sorted(best.to_frame().select("state", "action").rows()) == [(0, 1), (0.5, 0.5), (1, 0)]
    bm.export(best.policy, tmp_path / "policy.csv")
    assert bm.read_policy(tmp_path / "policy.csv").action(0.5) == 0.5
