"""Models and logs as pandas, NumPy, R and MATLAB leave them."""

import json
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pytest

import bellmark as bm

COLUMNS = ["state", "action", "next_state", "probability", "reward"]
# At discount 0.5, V(1) = 4 + V(0) / 2 and V(0) = 1 + V(1) / 2.
ROWS = [(0, 0, 1, 1, 1), (0, 1, 0, 1, 0), (1, 0, 1, 1, 2), (1, 1, 0, 1, 4)]
TABLE, VALUES = pd.DataFrame(ROWS, columns=COLUMNS), [4, 6]
MOVES = TABLE.drop(columns="reward")


def assert_read(source, values=VALUES, **options):
    best = bm.solve(bm.from_table(source, discount=0.5, **options))
    assert [best.value(0), best.value(1)] == pytest.approx(values)
    return best


def test_a_series_of_rewards_goes_by_the_names_of_its_index():
    entering = pd.Series([0, 3], pd.Index([0, 1], name="next_state"))
    assert_read(MOVES, [6, 6], rewards=entering)
    assert_read(MOVES, [3, 6], rewards=entering.rename_axis("state"))
    assert_read(MOVES, rewards=TABLE.set_index(["action", "state"]).reward)
    with pytest.raises(bm.ModelError, match="seems to hold costs"):
        assert_read(MOVES, rewards=entering.rename("cost"))


def test_a_mapping_may_pay_for_actions():
    named = MOVES.assign(action=["go", "stay", "stay", "go"])
    assert_read(named, [2, 2], rewards={"go": 1, "stay": 0})


def test_nested_rewards_go_by_state_and_then_action():
    named = MOVES.assign(action=[*"abab"])
    assert_read(named, rewards={0: {"a": 1, "b": 0}, 1: {"a": 2, "b": 4}})
    assert_read(named, rewards={"a": {0: 1, 1: 2}, "b": {0: 0, 1: 4}})
    assert_read(MOVES, rewards={0: {0: {1: 1}, 1: {0: 0}}, 1: {0: {1: 2}, 1: {0: 4}}})
    with pytest.raises(bm.ModelError, match=r"or R\[action\]\[state\]"):
        assert_read(MOVES, rewards={0: {0: 1, 1: 0}, 1: {0: 2, 1: 4}})


def test_the_names_of_axes_say_which_has_the_actions():
    P = [np.array([[0, 1], [0, 1]]), np.array([[1, 0], [1, 0]])]
    R = pd.DataFrame([[1, 0], [2, 4]]).rename_axis(index="State", columns="Action")
    for each in R, R.T, R.stack(), R.unstack():
        assert bm.solve(bm.from_arrays(P, each, discount=0.5)).values == pytest.approx(VALUES)
    with pytest.raises(bm.ModelError, match="paid on entering"):
        bm.from_arrays(P, R[0].rename_axis("next_state"), discount=0.5)


def test_records_may_be_dataclasses_that_hold_numpy_scalars():
    Row = make_dataclass("Row", COLUMNS)
    assert assert_read([Row(*map(np.array, row)) for row in ROWS]).action(1) == 1


def test_numbers_are_labels_however_programs_save_them(tmp_path):
    np.savetxt(path := tmp_path / "rows.csv", ROWS, delimiter=",")
    assert assert_read(path).action(1) == 1
    P = {s: {a: [(p, n, r)] for own, a, n, p, r in ROWS if own == s} for s in (0, 1)}
    (path := tmp_path / "P.json").write_text(json.dumps(P))
    assert assert_read(path).action(1) == 1


def test_row_names_may_have_no_header(tmp_path):
    options = {"sep": " ", "quoting": 2, "index_label": False}  # as R's write.table
    TABLE.set_axis([*"1234"]).to_csv(path := tmp_path / "rows.txt", **options)
    assert_read(path)


def test_a_tight_dict_keeps_every_level_of_its_index():
    assert_read(TABLE.set_index(["state", "action"]).to_dict("tight"))


def test_a_cell_array_is_a_list_of_matrices():
    cells = np.empty((1, 2), object)
    cells[0, 0], cells[0, 1] = np.array([[0, 1], [0, 1]]), np.array([[1, 0], [1, 0]])
    model = bm.from_arrays(cells, np.array([[1, 0], [2, 4]]), discount=0.5)
    assert bm.solve(model).values == pytest.approx(VALUES)
    with pytest.raises(bm.ModelError, match="from_arrays takes a matrix"):
        bm.from_table({"run": pd.DataFrame(cells[0, 0])}, discount=0.5)


def test_outcomes_listed_by_action_first_are_refused():
    P = {"run": {"new": [(1, "worn", 5)], "worn": [(1, "worn", 1)]}}
    with pytest.raises(bm.ModelError, match=r"P\[state\]\[action\]"):
        bm.from_table(P | {"fix": {"worn": [(1, "new", -2)]}}, discount=0.5)
    roads = {"home": {"shop": [(1, "shop", 5)], "park": [(1, "park", 1)]}}
    assert bm.solve(bm.from_table(roads, discount=0.5)).value("home") == 5


@pytest.fixture
def log():
    """Ten episodes that pass through the states 0 to 3, earning 1 in each."""
    step = np.arange(40) % 4
    rows = {"episode": np.arange(40) // 4, "state": step, "action": "go", "reward": 1}
    return pd.DataFrame(rows | {"done": step == 3})


def start_value(source, **options):
    return bm.solve(bm.estimate(bm.from_log(source, discount=0.5, **options))).value(0)


@pytest.mark.parametrize("marks", [(False, True), (0, 1), ("no", "yes")])
def test_endings_under_any_header_are_asked_about(log, marks):
    log = log.assign(state=0, over=[marks[each] for each in log.pop("done")], vip=marks[1])
    with pytest.raises(bm.ModelError, match=r"columns={'terminated': 'over'}"):
        start_value(log)
    ended = start_value(log, columns={"terminated": "over"}, ends="terminated")
    assert ended == pytest.approx(1 / (1 - 0.75 / 2))
    assert start_value(log, columns={"terminated": None}) == pytest.approx(2)
    assert start_value(log.drop(columns="over")) == pytest.approx(2)


@pytest.mark.parametrize("marks", [(1.0, 0.0), ("active", "churned")])
def test_endings_marked_by_any_value_are_asked_about(log, marks):
    log = log.assign(state=0, status=[marks[each] for each in log.pop("done")])
    assert start_value(log) == pytest.approx(2)  # at one length only, it is a clock
    with pytest.raises(bm.ModelError, match=f"'status' is {marks[1]!r} only where"):
        start_value(log.drop(index=[0, 4, 5]))


def test_endings_are_asked_about_where_only_next_states_divide_the_rows(log):
    log = log.assign(next_state=log.state + 1).rename(columns={"done": "over"})
    log.loc[3, "next_state"] = 0
    with pytest.raises(bm.ModelError, match="'over' seems to mark the endings"):
        start_value(log.drop(columns="episode"))


@pytest.mark.parametrize("form", ["Q{1} {0}", "{0} Q{1}"])
def test_quarters_order_the_rows(log, form):
    dates = [form.format(2020 + (step + 2) // 4, (step + 2) % 4 + 1) for step in log.state]
    assert start_value(log.assign(date=dates)[::-1]) == pytest.approx(1.875)


def test_ending_flags_vouch_for_the_order_of_rows(log):
    assert start_value(log.assign(fuel=9 - log.state)) == pytest.approx(1.875)
    joined = pd.concat([log[:4].drop(columns="episode")] * 10)  # its index starts afresh
    assert start_value(joined) == pytest.approx(1.875)
    with pytest.raises(bm.ModelError, match="left over: 'index'"):
        start_value(joined.drop(columns="done"))


def test_a_column_shifted_across_episodes_does_not_join_them(log):
    shifted = log.drop(columns="done").assign(next_state=log.state.shift(-1))
    assert (bm.from_log(shifted, discount=0.5, ends="truncated").next_state[3::4] == -1).all()


def test_a_next_state_that_only_repeats_the_state_is_refused(log):
    with pytest.raises(bm.ModelError, match="each next state repeats"):
        start_value(log.assign(next_state=log.state))


@pytest.mark.parametrize("objective", [{"horizon": 1}, {"discount": 0}, {"discount": 0.9}])
def test_check_asks_what_from_log_asks(log, objective):
    log = log.drop(columns="done").rename(columns={"episode": "shop"})
    try:
        bm.from_log(log, **objective)
        faults = []
    except bm.ModelError as error:
        faults = [str(error)]
    assert bm.check(log, **objective).faults == faults
    assert bool(faults) == (objective == {"discount": 0.9})


@pytest.mark.parametrize("seed", range(5))
def test_a_simulated_log_reads_back(tmp_path, seed):
    log = bm.simulate(bm.problems.forest(max_steps=20), steps=500, seed=seed)
    bm.export(log, tmp_path / "log.csv")
    assert bm.from_log(tmp_path / "log.csv", discount=0.9).to_frame().equals(log.to_frame())
