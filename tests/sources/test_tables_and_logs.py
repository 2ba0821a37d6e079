import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import bellmark as bm

TABLE = """state,action,next_state,probability,reward
007,go,007,0.5,1.5
007,go,NA,0.5,-1200
NA,go,end,1,2
"""
LOG = "episode,state,action,reward,done\n1,a,x,1,no\n1,b,y,2,yes\n2,a,y,3,no\n2,b,x,4,yes\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        "\ufeffTitle\r\n\r\n" + TABLE.replace("\n", "\r\n\r\n"),
        TABLE.replace(",", " , ").replace("next_state", "Next State"),
        TABLE.replace("0.5", "1/2", 1).replace("0.5", "50%"),
        TABLE.partition("\n")[2],
        TABLE + "Total,,,2,5\n",
        TABLE.replace(",", "   "),
        TABLE.replace(",", "|"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("go,", ' "go" ,'),
        TABLE.replace("reward\n", "reward,\n").replace("1.5", "1.5,a remark"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(saved, text):
    model = bm.from_table(saved(text), discount=0.9)
    assert model.states == ("007", "NA", "end")
    assert model.outcomes("007", "go") == ((0.5, "007", 1.5, False), (0.5, "NA", -1200, False))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NA,0.5", "Na,0.5", "row 3.*looks like"),
        ("1.5", "1,5", "row 2.*more cells"),
        ("1.5", '"1,500"', "decimal="),
        ("end,1", "end,0.9", "row 4.*sum to 0.9"),
        ("reward", "cost", "minimize=True"),
    ],
)
def test_a_fault_names_its_place(saved, old, new, message):
    text = TABLE.replace(old, new).replace("0.5", "1/2")
    with pytest.raises(bm.ModelError, match=message):
        bm.from_table(saved(text), discount=0.9)


def test_check_lists_every_fault(saved):
    account = bm.check(saved(TABLE.replace("1.5", "x").replace("end,1", "end,2")))
    assert len(account.to_dict()["faults"]) == 2


def test_a_terminal_state_pays_its_own_reward_once(saved):
    rewards = saved("a,-1\nwall,None\ngoal,10\n", "rewards.csv")
    model = bm.from_table(saved("a,go,goal,1\ngoal,stay,goal,0\n"), rewards=rewards, discount=0.5)
    assert model.outcomes("a", "go") == ((1, "goal", -1, False),)
    assert model.outcomes("goal", "exit") == ((1, "goal", 10, True),)


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "s,a,r,finished\na,x,1,no\nb,y,2,yes\na,y,3,no\nb,x,4,yes\n",
        "t,s,a,r\n0,a,x,1\n1,b,y,2\n0,a,y,3\n1,b,x,4\n",
        "ep,date,s,a,r\n1,13/01/2025,b,y,2\n2,14/01/2025,b,x,4\n"
        "1,02/01/2025,a,x,1\n2,03/01/2025,a,y,3\n",
        "ep,s,a,r\n1,a,,\n1,b,x,1\n1,z,y,2\n2,a,,\n2,b,y,3\n2,z,x,4\n",
        "s,a,r,sp\na,x,1,b\nb,y,2,z\na,y,3,b\nb,x,4,z\n",
    ],
)
def test_every_form_of_log_gives_the_same_steps(saved, text):
    steps = bm.from_log(saved(text), discount=1, ends="terminated").to_frame()
    assert steps.select("state", "action", "reward", "terminated").rows() == [
        ("a", "x", 1, False),
        ("b", "y", 2, True),
        ("a", "y", 3, False),
        ("b", "x", 4, True),
    ]


def test_a_log_in_which_nothing_ends_is_questioned_at_discount_1(saved):
    with pytest.raises(bm.ModelError, match="ending or a cut-off"):
        bm.estimate(bm.from_log(saved(LOG.replace("yes", "no")), discount=1))


def test_a_binned_policy_takes_raw_values():
    rows = pd.DataFrame({"age": [0.5, 7.5] * 5, "site": "n", "a": ["run", "fix"] * 5, "r": 1})
    log = bm.from_log(rows, columns={"state": ["age", "site"]}, bins={"age": [5]}, discount=0.5)
    assert bm.recommend(log).action((6.1, "n")) == "fix"


def test_bins_name_a_column_as_columns_does(saved):
    path = saved("Site,Age (years),a,r\nn,0.5,run,1\nn,7.5,fix,1\n")
    log = bm.from_log(path, columns={"state": ["site", "age"]}, bins={"age": [5]}, discount=0.5)
    assert log.states == (("n", "[-inf, 5)"), ("n", "[5, inf)"))


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_each_number_of_a_list_is_binned(tmp_path, name):
    bm.export(bm.simulate(bm.problems.cart_pole(), steps=300), tmp_path / name)
    raw = bm.from_log(tmp_path / name, discount=0.9)
    log = bm.from_log(tmp_path / name, bins={"state": [0]}, discount=0.9)
    observed = raw.states.take(raw.state)
    signs = [tuple("[0, inf)" if x >= 0 else "[-inf, 0)" for x in each) for each in observed]
    assert log.states.take(log.state) == signs
    assert log.states.find(observed[0]) == log.state[0]


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(("one", "two"), [(1, 2), (0.5, 2.0), (True, False)])
def test_a_word_among_the_next_states_does_not_make_the_others_text(saved, read, one, two):
    text = f"s,a,sp,p,r\n{one},go,{two},1,4\n{two},go,{one},0.5,1\n{two},go,end,0.5,1\n"
    model = bm.from_table(read(saved(text)), discount=1)
    assert model.states == (one, two, "end")
    assert bm.solve(model).values == pytest.approx([10, 6, 0])
    log = bm.from_log(read(saved(text)), columns={"episode": None}, discount=0.5)
    assert log.states == (one, two, "end")


def test_floats_of_two_widths_are_the_same_states():
    rows = pl.DataFrame({"s": [0.1, 0.2], "a": 0, "sp": [0.2, 0.1], "p": 1, "r": 1})
    model = bm.from_table(rows.cast({"s": pl.Float32}), discount=0.5)
    assert bm.solve(model).value(0.1) == pytest.approx(2)


@pytest.mark.parametrize("ending", ["", "\r\n"])
@pytest.mark.parametrize(
    "form", ["{note},0,x,{reward}", "0,x,{reward},{note}", "0,x,{reward},,{note}"]
)
@pytest.mark.parametrize("rows", [(700, 800), (999,)])
@pytest.mark.parametrize(
    ("note", "sound"),
    [('5" pipe', True), ('"two, or\r\nthree, or, more,"', True), ('"open', False), ('"', False)],
)
def test_a_quote_mark_in_a_remark_loses_no_rows(saved, note, sound, rows, form, ending):
    lines = [form.format(note=note * (at in rows), reward=at) for at in range(1000)]
    header = form.replace("0,x", "s,a").format(note="note", reward="r").replace(",,note", "")
    path = saved("\r\n".join([header, *lines]) + ending)
    if sound:
        log = bm.from_log(path, columns={"episode": None}, discount=0.5)
        assert log.reward.tolist() == list(range(1000))
    else:
        with pytest.raises(bm.ModelError, match=f"quote mark out of place on line {rows[0] + 2}"):
            bm.from_log(path, discount=0.5)


@pytest.mark.parametrize(
    ("usual", "slip"),
    [
        ("like new", "like  new"),
        ("like new", "Like_new"),
        ("like new", "like-new"),
        ("worn", "worn\u200b"),
        ("level 1", "level1"),
        ("worn", "#N/A"),
    ],
)
@pytest.mark.parametrize("read", [bm.from_table, bm.from_log])
def test_a_slip_does_not_become_a_terminal_state(saved, read, usual, slip):
    text = f"s,a,sp,p,r\n{usual},go,b,1,1\nb,go,{usual},0.5,1\nb,go,{slip},0.5,1\n"
    with pytest.raises(bm.ModelError, match=r"row 4.*(looks like|formula)"):
        read(saved(text), discount=0.9)


@pytest.mark.parametrize("pair", [("x_o", "xo_"), ("bin_1_11", "bin_11_1"), ("row-1", "row1")])
def test_marks_that_mean_something_are_no_slip(pair):
    assert bm.from_table([(pair[0], "go", pair[1], 1, 1)], discount=0.9).states == pair


def test_unicode_text_from_a_spreadsheet_is_read_once_its_encoding_is_named(tmp_path):
    (path := tmp_path / "model.txt").write_text(TABLE.replace(",", "\t"), "utf-16")
    with pytest.raises(bm.ModelError, match="encoding='utf-16'"):
        bm.from_table(path, discount=0.9)
    assert bm.from_table(path, encoding="utf-16", discount=0.9).states == ("007", "NA", "end")


@pytest.mark.parametrize(
    "footer",
    ["Source: our survey\n", "\nAll costs in euros\nsee page 2\n", "Total,,,,3\n* by hand"],
)
def test_text_under_a_table_is_no_state(saved, footer, caplog):
    table = bm.from_table(saved("s,a,sp,p,r\n1,go,2,1,1\n2,go,1,1,2\n" + footer), discount=0.9)
    assert table.states == (1, 2)
    assert "left out" in caplog.text
    log = bm.from_log(saved("s,a,r,done,ep\n1,go,1,0,1\n2,go,2,0,1\n" + footer), discount=0.9)
    assert (log.states, len(log)) == ((1, 2), 2)


@pytest.mark.parametrize("ending", ["written off", "Note to self"])
def test_a_last_row_that_names_an_ending_is_kept(saved, ending):
    text = f"s,a,sp,p,r\nnew,go,{ending},1,1\n\n{ending},,,,\n"
    assert bm.from_table(saved(text), discount=1).states == ("new", ending)
    lone = bm.from_function(
        lambda state, action: [(1, state, 1)],
        states=["new", ending],
        actions=lambda state: ["go"] * (state == "new"),
        discount=0.9,
    )
    bm.export(lone, path := saved(""))
    assert bm.from_table(path, discount=0.9).states == ("new", ending)


def test_outcomes_that_never_happen_count_for_nothing(saved):
    path = saved("s,a,sp,p,r\na,go,a,100,1\na,go,b,0,\na,wait,b,0,5\na,rest,b,0,5\nb,go,a,0,1\n")
    model, facts = bm.from_table(path, discount=0.5), bm.check(path).facts
    assert (model.actions("a"), model.actions("b")) == (("go",), ())
    assert bm.solve(model).value("a") == pytest.approx(2)
    assert (facts["state_action_pairs"], facts["states_never_reached"]["first"]) == (1, ["b"])


@pytest.mark.parametrize("key", [("a", "go"), ("a", "go", "a")])
def test_rewards_may_be_a_mapping_from_pairs_or_transitions(key):
    model = bm.from_table([("a", "go", "a", 1), ("a", "no", "a", 1)], rewards={key: 3}, discount=0)
    assert [bm.solve(model).q("a", action) for action in ("go", "no")] == [3, 0]


@pytest.mark.parametrize(
    ("header", "role", "cells"),
    [
        ("t", "step", "20.5 18.1 19.3 30"),
        ("Time (h)", "time", "3 1 2 7"),
        ("time", "time", "0:30 0:20 0:25 1:45"),
    ],
)
def test_a_temperature_or_duration_does_not_sort_the_rows(saved, header, role, cells):
    rows = (f"1,{cell},{state},x,1" for cell, state in zip(cells.split(), "abcd", strict=True))
    path = saved("\n".join([f"ep,{header},s,a,r", *rows]))
    with pytest.raises(bm.ModelError, match="goes up and down"):
        bm.from_log(path, discount=0.9)
    for name, expected in (None, "abcd"), (header, "bcad"):
        log = bm.from_log(path, columns={role: name}, discount=0.9)
        assert "".join(log.to_frame()["state"]) == expected


def test_timing_is_refused_where_rows_are_whole_steps(saved):
    with pytest.raises(bm.ModelError, match="Leave out timing"):
        bm.from_log(saved("s,a,r,sp\na,x,1,b\nb,y,2,a\n"), timing="after", discount=0.9)


def test_a_second_sheet_of_steps_is_not_passed_over(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "logs.xlsx") as book:
        for title, header in ("May", ["s", "a", "r", "sp"]), ("June", ["s", "a", "r"]):
            sheet = book.add_worksheet(title)
            sheet.write_row(0, 0, header)
            sheet.write_row(1, 0, ["a", "x", 1, "a"][: len(header)])
    with pytest.raises(bm.ModelError, match="'June' has a table too"):
        bm.from_log(path, discount=0.9)
    assert len(bm.from_log(path, sheet="May", discount=0.9)) == 1


def test_an_array_is_a_table_with_no_header():
    model = bm.from_table(np.array([[0, 0, 1, 1, 5], [1, 0, 2, 1, 2.5]]), discount=1)
    assert bm.solve(model).values.tolist() == [7.5, 2.5, 0]


@pytest.mark.parametrize(
    "dates",
    [
        ("2-Jan-24", "30-Dec-23"),
        ("Jan 2, 2024", "Dec 30, 2023"),
        ("January 2, 2024", "December 30, 2023"),
        ("01-02-2024", "12-30-2023"),
        ("2024-01", "2023-12"),
        ("Apr 2024", "Mar 2024"),
        ("01.02.2024", "02.01.2024"),
        ("1/2/24 1:05 PM", "1/2/24 11:05:30 AM"),
        ("Tue, 2 Jan 2024 09:00", "Sat, 30 Dec 2023 10:00"),
        ("2024-03-31T01:30:00.5Z", "2024-03-31T07:00:00.25+05:30"),
    ],
)
def test_dates_as_spreadsheets_show_them_order_the_rows(saved, dates):
    path = saved(f"date;s;a;r\n{dates[0]};later;x;1\n{dates[1]};sooner;x;1\n")
    assert bm.from_log(path, discount=0.9).to_frame()["state"].to_list() == ["sooner", "later"]


def test_a_day_and_month_that_could_swap_are_asked_about(saved):
    path = saved("date,s,a,r\n01/02/2024,a,x,1\n02/01/2024,b,x,1\n")
    with pytest.raises(bm.ModelError, match="day_first=True or day_first=False"):
        bm.from_log(path, discount=0.9)
    for day_first, order in (True, "ba"), (False, "ab"):
        log = bm.from_log(path, day_first=day_first, discount=0.9)
        assert "".join(log.to_frame()["state"]) == order
    with pytest.raises(bm.ModelError, match="written like the others"):
        bm.from_log(saved("date,s,a,r\n13/02/2024,a,x,1\n02/14/2024,b,x,1\n"), discount=0.9)


@pytest.mark.parametrize("end", [(9, 9), 2.5])
def test_one_terminal_state_needs_no_list(end):
    rows = {"s": ["a"], "a": ["x"], "r": [1], "sp": [end]}
    assert bm.from_log(rows, terminal=end, discount=1).terminated.all()


@pytest.mark.parametrize("header", ["reward", "Takings"])
def test_rewards_may_be_on_another_sheet_under_any_name(tmp_path, header):
    with xlsxwriter.Workbook(path := tmp_path / "model.xlsx") as book:
        moves = {"state": ["a"], "action": ["go"], "next_state": ["b"], "probability": [1]}
        pl.DataFrame(moves).write_excel(book, "Moves")
        pl.DataFrame({"state": ["a", "b"], header: [1, 5]}).write_excel(book, "Money")
    reading = {"rewards": path, "columns": None if header == "reward" else {"reward": header}}
    assert bm.solve(bm.from_table(path, discount=0.5, **reading)).value("a") == pytest.approx(3.5)
    assert bm.check(path, **reading).ok


def test_a_night_shift_is_not_sorted_into_one_day(saved):
    text = "time,s,a,r\n22:00,a,x,1\n23:00,b,x,1\n00:30,c,x,1\n"
    with pytest.raises(bm.ModelError, match="past midnight"):
        bm.from_log(saved(text), discount=0.9)
    evening = saved(text.replace("00:30", "22:45"))
    shuffled = bm.from_log(evening, columns={"time": "time"}, discount=0.9)
    assert shuffled.to_frame()["state"].to_list() == ["a", "c", "b"]
