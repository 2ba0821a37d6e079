"""Models as people keep them give the model that a plain table gives."""

import json
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import bellmark as bm

P = np.array(
    [[[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]], [[1, 0, 0], [0.9, 0.1, 0], [0.8, 0.1, 0.1]]]
)
R = np.array([[9, 2], [5, 1], [0, -4.0]])
NAMES, ACTIONS = ["good", "fair", "poor"], ["run", "fix"]
VALUES = np.linalg.solve(np.eye(3) - 0.9 * P[[0, 1, 1], [0, 1, 2]], R[[0, 1, 2], [0, 1, 1]])
LABELS = [NAMES, [0, 1, 2], [3, 1, -1], ["S", "I", "R"], ["A", "P", "done"]]


def assert_solves(model, names=NAMES):
    assert list(map(bm.solve(model).value, names)) == pytest.approx(VALUES)


def wide(names=NAMES):
    rows = [[s, a, *P[j, i], R[i, j]] for j, a in enumerate(ACTIONS) for i, s in enumerate(names)]
    return pd.DataFrame(rows, columns=["state", "action", *names, "reward"])


@pytest.mark.parametrize("names", LABELS, ids=str)
def test_a_column_for_each_next_state(saved, names):
    path = saved(wide(names).to_csv(index=False))
    for source in wide(names), path:
        assert_solves(bm.from_table(source, discount=0.9), names)
    assert (bm.check(path).kind, bm.check(path).ok) == ("table", True)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.replace({name: {0: None} for name in NAMES}),
        lambda rows: rows.assign(**(100 * rows[NAMES])),
        lambda rows: rows.assign(**rows[NAMES].map("{:.0%}".format)),
        lambda rows: rows.rename(columns={name: f"P({name.title()})" for name in NAMES}),
        lambda rows: rows.assign(total=1, remark="seen", id=range(6)).iloc[:, ::-1],
    ],
)
def test_such_columns_as_people_fill_them(saved, change):
    assert_solves(bm.from_table(saved(change(wide()).to_csv(index=False)), discount=0.9))


def test_a_column_for_an_ending_and_a_fault_in_its_own_row(saved):
    text = "state,action,up,down,done,reward\nup,go,0.5,,0.5,1\ndown,go,1,,,2\n"
    assert bm.solve(bm.from_table(saved(text), discount=1)).values == pytest.approx([2, 4, 0])
    with pytest.raises(bm.ModelError, match=r"row 3.*sum to 0\.8"):
        bm.from_table(saved(text.replace("go,1,", "go,0.8,")), discount=1)


def book(path, names=NAMES, moves=P, title="rewards", corner=None, **place):
    with pd.ExcelWriter(path, engine="xlsxwriter") as file:
        pd.DataFrame({"About": ["Our machine"]}).to_excel(file, sheet_name="Notes", index=False)
        for action, matrix in zip(ACTIONS, moves, strict=True):
            frame = pd.DataFrame(matrix, names, names).iloc[::-1].rename_axis(corner)
            frame.to_excel(file, sheet_name=action, **place)
        pay = pd.DataFrame(R, names, ACTIONS).rename_axis(corner)
        pay.to_excel(file, sheet_name=title, **place)
    return path


@pytest.mark.parametrize("names", LABELS, ids=str)
def test_a_sheet_for_each_action(tmp_path, names):
    assert_solves(bm.from_table(book(tmp_path / "a.xlsx", names), discount=0.9), names)


def test_such_sheets_placed_and_titled_otherwise(tmp_path):
    path = book(tmp_path / "a.xlsx", title="Money", corner="From", startrow=2, startcol=1)
    assert_solves(bm.from_table(path, discount=0.9))
    with pytest.raises(bm.ModelError, match="minimize=True"):
        bm.from_table(book(path, title="Costs"), discount=0.9)
    with pytest.raises(bm.ModelError, match=r"sheet 'fix', row 2 .*sum to 0\.5"):
        bm.from_table(book(path, moves=[P[0], P[1] * [[1], [1], [0.5]]]), discount=0.9)


def test_no_action_s_sheet_is_passed_over(tmp_path):
    frames = [pd.DataFrame(each, pd.Index(NAMES, name="state"), NAMES) for each in P]

    def read(fix):
        with pd.ExcelWriter(path := tmp_path / "a.xlsx", engine="xlsxwriter") as file:
            frames[0].to_excel(file, sheet_name="r")
            fix.to_excel(file, sheet_name="cut costs", index=False)
            pd.DataFrame(R, NAMES, ["r", "cut costs"]).to_excel(file, sheet_name="R by action")
        return bm.from_table(path, discount=0.9)

    fix = frames[1].reset_index()
    total = pd.DataFrame([[None] * 4, ["Total", 2.7, 0.2, 0.1]], columns=fix.columns)
    for each in fix.iloc[:, ::-1], fix.rename(columns=str.upper), pd.concat([fix, total]):
        assert_solves(read(each))
    with pytest.raises(bm.ModelError, match="'cut costs'"):
        read(fix.head(0))


def outcomes(i, j):
    return [(P[j, i, k], NAMES[k], R[i, j]) for k in range(3)]


NESTED = {s: {a: outcomes(i, j) for j, a in enumerate(ACTIONS)} for i, s in enumerate(NAMES)}
PAY = pd.DataFrame(R, NAMES, ACTIONS)


def test_a_dictionary_of_outcomes(saved):
    paired = {(s, a): listed for s in NESTED for a, listed in NESTED[s].items()}
    mapped = {key: {t: (p, r) for p, t, r in listed} for key, listed in paired.items()}
    for source in NESTED, paired, mapped, saved(json.dumps(NESTED), "p.json"):
        assert_solves(bm.from_table(source, discount=0.9))
    thirds = {"a": {"go": {"a": Fraction(1, 3), "b": Fraction(2, 3)}}, "b": {}}
    assert bm.solve(bm.from_table(thirds, rewards={"a": 1}, discount=1)).values[0] == pytest.approx(
        1.5
    )


@pytest.mark.parametrize(
    ("states", "actions"), [(range(5), range(2)), (range(2), range(3)), ("xyz", ["go", "stay"])]
)
def test_a_dictionary_with_the_action_first_is_not_taken_for_the_other_order(states, actions):
    evenly = [(1 / len(states), state, 1.0, False) for state in states]
    with pytest.raises(bm.ModelError, match=r"seems to be P\[action\]\[state\]"):
        bm.from_table({a: dict.fromkeys(states, evenly) for a in actions}, discount=0.5)
    model = bm.from_table({s: dict.fromkeys(actions, evenly) for s in states}, discount=0.5)
    assert bm.solve(model).values == pytest.approx(2)


def test_actions_may_be_named_for_the_states_that_they_aim_at():
    roads = {
        "a": {"b": [(0.8, "b", -1), (0.2, "a", -1)]},
        "b": {"a": [(1, "a", -1)], "goal": [(1, "goal", -1)]},
    }
    assert bm.solve(bm.from_table(roads, discount=1)).value("a") == pytest.approx(-2.25)


def test_gymnasium_s_own_dictionary(saved):
    table = gym.make("FrozenLake-v1").unwrapped.P
    for source in (
        table,
        saved(json.dumps(table), "p.json"),
        [[*each.values()] for each in table.values()],
    ):
        value = bm.solve(bm.from_table(source, discount=0.99)).value(0)
        assert value == pytest.approx(0.542026, abs=1e-5)


def test_rewards_with_a_column_for_each_action(saved):
    moves = wide().drop(columns="reward")
    for pay in PAY, PAY.to_dict("index"), saved(PAY.rename(columns=str.title).to_csv()):
        assert_solves(bm.from_table(moves, rewards=pay, discount=0.9))
    with pytest.raises(bm.ModelError, match="no reward for state 'good', action 'fix'"):
        bm.from_table(moves, rewards=PAY.rename(columns={"fix": "fxi"}), discount=0.9)


def test_a_reward_for_entering_each_state():
    pay = {"next_state": NAMES, "reward": [10, 0, -3]}
    model = bm.from_table(wide().drop(columns="reward"), rewards=pay, discount=0)
    assert [bm.solve(model).q("fair", action) for action in ACTIONS] == pytest.approx([-1.2, 9])


STEPS = {"episode": [1, 1, 2, 2], "state": list("abab"), "action": list("xyyx")}


@pytest.mark.parametrize(
    ("rewards", "earned"),
    [
        ({"a": 1, "b": 2}, [1, 2, 1, 2]),
        ({("a", "x"): 5, ("b", "x"): 7}, [5, 0, 0, 7]),
        ({"action": ["x", "y"], "reward": [3, 4]}, [3, 4, 4, 3]),
        ({"next_state": ["b", "z"], "reward": [1, 9]}, [1, 9, 1]),
        ({"a": 1, "z": 10}, [1, 0, 10, 1, 0]),
    ],
)
def test_a_log_whose_rewards_are_given_apart(rewards, earned):
    rows = STEPS | {"next_state": ["b", "z", "b", None]}
    log = bm.from_log(rows, rewards=rewards, terminal="z", discount=0.9)
    assert (log.reward.tolist(), log.episodes, log.terminated.sum()) == (earned, 2, 1)


def test_a_log_takes_its_rewards_from_one_place():
    with pytest.raises(bm.ModelError, match="Leave out rewards="):
        bm.from_log(STEPS | {"reward": [1] * 4}, rewards={"a": 1}, discount=0.9)


DIGITS = {0: ".", 1: "#", 2: "S", 3: 5}
CELLS = [[2, 0, 0], [1, 1, 0], [3, 0, 0]]


@pytest.mark.parametrize(
    ("rows", "symbols"),
    [
        ("2 0 0\n1 1 0\n3 0 0", DIGITS),
        ("200\n110\n300", DIGITS),
        ("2,0,0\n1, 1, 0\n3,0,0", DIGITS),
        ('"2";"0";"0.0";\n;;;\n1;1;0;\n3;0;0;', DIGITS),
        (CELLS, DIGITS),
        (np.array(CELLS, float), DIGITS),
        (json.dumps(CELLS), DIGITS),
        (["S . .", "# # .", "5 . ."], None),
        ([["S", ".", "."], ["#", "#", "."], [5, ".", "."]], None),
        (np.array(["SFF", "##F", "GFF"], "c"), {"G": 5}),
        ("A\nXX \n$", {" ": ".", "X": "#", "A": "S", "$": 5}),
    ],
)
def test_a_map_in_other_symbols_or_as_rows(rows, symbols):
    maze = bm.from_grid(rows, noise=0, step_reward=-1, symbols=symbols)
    assert (len(maze.states), bm.solve(maze).start_value) == (7, pytest.approx(-1))


def test_a_symbol_must_stand_for_a_cell():
    with pytest.raises(bm.ModelError, match="'x' cannot stand for 'wall'"):
        bm.from_grid("S x 1", symbols={"x": "wall"})
