"""Each part of the state has its own column or axis, in every medium."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.output.files.as_json import dumps


def paying(pay, states, actions, names):
    """A model that stays put, so that a state is worth twice its best pay."""
    return bm.from_function(
        lambda state, action: [(1, state, pay(state, action))],
        states=list(states),
        actions=actions,
        discount=0.5,
        state_names=names,
    )


@pytest.fixture(scope="module")
def best():
    def pay(state, order):
        return 100 * state[0] + 10 * state[1] + state[2] - (order != (sum(state) % 3))

    box = itertools.product(range(4), range(3), range(2))
    return bm.solve(paying(pay, box, range(3), ["stock", "due date", "value"]))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_tables_have_a_column_for_each_part(best, tmp_path):
    lines = [line.split() for line in str(bm.summarize(best)).splitlines()]
    assert ["stock", "due", "date", "state_value", "action", "value"] in lines
    assert ["1", "2", "1", "1", "242"] in lines
    row = json.loads(dumps(best.fields()))["states"][11]
    assert (row["state"], row["stock"], row["due date"], row["state_value"]) == ([1, 2, 1], 1, 2, 1)
    bm.export(best, tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["stock", "due date", "state_value", "action", "value"]
    assert written.row(11) == pytest.approx((1, 2, 1, 1, 242))


def test_a_state_with_no_parts_keeps_its_name():
    model = bm.from_function(
        lambda state, action: [(1, "end", 1)],
        start=(1, "a"),
        actions=lambda state: [] if state == "end" else ["go"],
        discount=1,
        state_names=["size", "kind"],
    )
    lines = [line.split() for line in str(bm.summarize(bm.solve(model))).splitlines()]
    assert lines[-4] == ["state", "size", "kind", "action", "value"]
    assert lines[-2:] == [["1", "a", "go", "1"], ["end", "0"]]


def test_a_plane_shows_the_states_that_were_asked_for(best, ax):
    bm.plot.policy(best, ax, x="value", y="stock", where={"due date": 2})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("value", "stock")
    assert ax.get_title() == "Planned policy: due date=2"
    key = np.array([patch.get_facecolor()[:3] for patch in ax.get_legend().get_patches()])
    drawn = np.abs(ax.images[0].get_array()[:, :, None] / 255 - key).sum(axis=3).argmin(axis=2)
    assert drawn.tolist() == [[(stock + 2 + v) % 3 for v in range(2)] for stock in range(4)]


def test_with_one_part_left_the_values_are_points(best, ax):
    bm.plot.values(best, ax, where={"stock": 3, "value": 1})
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [(0, 602), (1, 622), (2, 642)])
    assert ax.get_xlabel() == "due date"


def test_by_default_the_widest_parts_are_drawn_and_the_rest_is_said(best, ax):
    bm.plot.values(best, ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("stock", "due date")
    assert ax.get_title() == "Planned: value=0"


@pytest.mark.parametrize(
    ("focus", "words"),
    [
        ({"x": "stok"}, "stock or due date or value"),
        ({"x": "stock", "y": "stock"}, "twice"),
        ({"x": "stock", "where": {"stock": 1}}, "twice"),
        ({"where": {"stock": 9}}, "Unknown stock value 9"),
        ({"where": 3}, "does not map"),
    ],
)
def test_a_plane_that_does_not_exist_is_refused(best, ax, focus, words):
    with pytest.raises(bm.ModelError, match=words):
        bm.plot.values(best, ax, **focus)


def test_a_grid_of_real_numbers_has_round_ticks_and_a_colour_bar(ax):
    capital, shocks = np.geomspace(0.1, 3, 30).tolist(), [0.1, 0.2, 0.1 + 0.2]
    states = itertools.product(capital, shocks)
    model = paying(lambda s, a: -abs(a - s[0]), states, capital, ["capital", "shock"])
    bm.plot.policy(best := bm.solve(model), ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["0.1", "0.2", "0.3"]
    assert {1.0, 2.0, 3.0} <= set(ax.get_xticks())
    assert ax.get_legend() is None
    assert ax.child_axes[0].get_ylim() == pytest.approx((0.1, 3))
    line = bm.plot.policy(best, Figure().add_subplot(), where={"shock": 0.3})
    np.testing.assert_allclose(line.collections[0].get_offsets(), np.c_[capital, capital])


def test_a_run_that_lists_no_states_is_drawn_over_those_that_it_meets(ax):
    learner = bm.Sarsa(features=bm.features.Tiles())
    run = bm.learn(bm.problems.mountain_car(), learner, steps=2000)
    bm.plot.values(run, ax, x="velocity", where={"position": -0.5})
    speeds, heights = ax.collections[0].get_offsets().T
    assert len(speeds) == 48
    assert speeds.min() < 0 < speeds.max()
    np.testing.assert_allclose(heights, [run.value((-0.5, speed)) for speed in speeds])
    drawn = bm.plot.figure(run, y="position").axes[1]
    assert (drawn.get_xlabel(), drawn.get_title()) == ("velocity", "Learned policy")


def test_a_part_whose_values_never_recur_is_not_held(ax):
    states = list(map(tuple, np.random.default_rng(0).random((100, 3)).tolist()))
    best = bm.solve(paying(lambda s, a: a * s[0], states, [0, 1], ["risk", "age", "noise"]))
    bm.plot.policy(best, ax, x="age", y="risk")
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.array(states)[:, [1, 0]])


def test_a_part_is_held_where_the_policy_has_something_to_show(ax):
    def pay(state, fix):
        return fix == (state[0] > 1 and state[2] == 1)

    box = itertools.product(range(4), range(3), range(2))
    bm.plot.policy(bm.solve(paying(pay, box, [0, 1], ["wear", "age", "spares"])), ax)
    assert ax.get_title() == "Planned policy: spares=1"


@pytest.mark.parametrize(("side", "title", "keys"), [(4, "action", 16), (6, "8 of 36 actions", 8)])
def test_a_legend_that_leaves_actions_out_says_so(ax, side, title, keys):
    box = list(itertools.product(range(side), repeat=2))
    bm.plot.policy(bm.solve(paying(lambda state, to: to == state, box, box, ["x", "y"])), ax)
    legend = ax.get_legend()
    assert (legend.get_title().get_text(), len(legend.get_patches())) == (title, keys)
