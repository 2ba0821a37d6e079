"""Nothing that a frame or a workbook says is dropped."""

import datetime as dt
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import bellmark as bm

ROWS = pd.DataFrame({"state": list("bca"), "action": ["x"] * 3, "reward": [2.0, 3, 1]})
DAYS = pd.to_datetime([dt.date(2025, 1, day) for day in (2, 3, 1)])


def order(source, **options):
    return "".join(bm.from_log(source, discount=0.9, **options).to_frame()["state"])


@pytest.mark.parametrize("orient", ["dict", "list", "series", "split", "tight", "records", "index"])
def test_every_form_of_to_dict(orient):
    assert order(ROWS.to_dict(orient)) == "bca"


@pytest.mark.parametrize("orient", [None, "split", "records", "index", "table"])
def test_every_form_of_to_json(tmp_path, orient):
    ROWS.assign(date=DAYS).to_json(tmp_path / "log.json", orient=orient, date_format="iso")
    assert order(tmp_path / "log.json") == "abc"


TIMES = {
    "dates": DAYS,
    "objects": DAYS.date,
    "periods": DAYS.to_period("D"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "zone": DAYS.tz_localize("Asia/Tokyo"),
    "quarters": ["2025Q1", "2025Q2", "2024Q4"],
    "durations": DAYS - DAYS.min(),
    "unsigned": np.array([2, 3, 1], np.uint64),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_times_of_every_type_order_the_rows(tmp_path, times):
    rows = ROWS.assign(timestamp=times)
    rows.to_parquet(tmp_path / "log.parquet")
    for source in rows, rows.set_index("timestamp"), pa.table(rows), tmp_path / "log.parquet":
        assert order(source) == "abc"


def test_times_with_different_offsets_are_instants():
    times = ["2025-01-01T10:00+05:30", "2025-01-01T06:00Z", "2025-01-01T12:00+09:00"]
    assert order(ROWS.assign(timestamp=list(map(pd.Timestamp, times)))) == "abc"


def test_unsigned_numbers_can_fall():
    rows = pl.DataFrame({"state": list("abcdef"), "action": "x", "reward": 1})
    with pytest.raises(bm.ModelError, match="up and down"):
        order(rows.with_columns(time=pl.Series([7, 30, 2, 11, 90, 5], dtype=pl.UInt8)))


def test_an_index_is_a_column(saved):
    assert order(ROWS.set_index("state")) == order(ROWS.set_index("state", drop=False)) == "bca"
    assert order(ROWS.set_axis(DAYS)) == "abc"
    assert order(ROWS.set_axis([4, 7, 9])) == order(saved(ROWS.to_csv())) == "bca"
    stacked = pd.concat([ROWS, ROWS])
    for source in stacked, saved(stacked.to_csv()), pd.concat({"p": ROWS, "q": ROWS}):
        with pytest.raises(bm.ModelError, match="left over: 'index'"):
            order(source)
    assert bm.from_log(stacked, columns={"step": "index"}, discount=0.9).episodes == 2


@pytest.mark.parametrize("form", [pd.Series, lambda cells: pd.DataFrame({"reward": cells})])
def test_rewards_by_an_index_with_no_name(form):
    moves = [("a", "go", "b", 1), ("b", "go", "b", 1)]
    model = bm.from_table(moves, rewards=form({"b": 1, "a": 5}), discount=0.5)
    assert bm.solve(model).values == pytest.approx([6, 2])


def test_a_policy_by_an_index_with_no_name():
    policy = pd.Series({"a": "go", "b": "stay"})
    for source in policy, policy.to_frame("action"), policy.to_frame("action").to_dict():
        assert bm.read_policy(source).actions(["b", "a"]) == ["stay", "go"]


def test_an_index_that_a_file_keeps_apart(tmp_path):
    ROWS.drop(columns="state").rename_axis("state").to_parquet(tmp_path / "log.parquet")
    assert bm.from_log(tmp_path / "log.parquet", discount=0.9).states == (0, 1, 2)
    with pytest.raises(bm.ModelError, match=r"'state': \['index'\]"):
        bm.from_log(ROWS.set_index("state").to_dict(), horizon=1)


def test_a_series_of_start_probabilities():
    start = pd.Series({"b": 0.75, "a": 0.25})
    model = bm.from_table([("a", "go", "b", 1, 0), ("b", "go", "a", 1, 0)], start=start, discount=0)
    assert model.start.tolist() == [0.25, 0.75]


def test_series_are_joined_by_their_labels():
    columns = {"state": ROWS.state, "action": ROWS.action, "reward": ROWS.reward.sort_values()}
    assert bm.from_log(columns, discount=0.9).reward.tolist() == [2, 3, 1]


def test_intervals_and_arrays_as_states():
    log = bm.from_log(ROWS.assign(state=pd.cut([1, 5, 1], [0, 2, 9])), discount=0.9)
    assert log.states == ("(0, 2]", "(2, 9]")
    seen = np.array([[0.5, 1], [1.5, 2], [0.25, 1]])
    for cells in seen, list(seen), seen.tolist():
        log = bm.from_log(
            {"observations": cells, "actions": [0] * 3, "rewards": [1] * 3}, horizon=1
        )
        assert log.states.matrix[log.state].tolist() == seen.tolist()


def book(tmp_path, edit):
    """Two actions, of which y pays 10 and ends. The table starts at B3."""
    headers = ["state", "action", "next_state", "probability", "reward", "terminated", "remark"]
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        workbook.add_worksheet("Notes").write("A1", "=1+1")
        sheet, plain = workbook.add_worksheet("Model"), workbook.add_format()
        sheet.merge_range("B1:G1", "Our model", plain)
        for at, row in enumerate(
            [headers, ["a", "x", "a", 1, 1, True], ["a", "y", "a", 1, 10, True]]
        ):
            sheet.write_row(at + 2, 1, row)
        edit(sheet, plain)
    return path


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet, plain: sheet.merge_range("G4:G5", "yes", plain),
        lambda sheet, plain: sheet.merge_range("B4:B5", "a", plain),
        lambda sheet, plain: sheet.merge_range("B7:G7", "Source: our own survey", plain),
        lambda sheet, plain: sheet.write_formula("F5", "=2*5", None, 10),
        lambda sheet, plain: sheet.write_formula("H5", "=NA()", None, "#N/A"),
        lambda sheet, plain: sheet.write_row("B6", ["Total", "", "", "=SUM(E4:E5)"]),
    ],
)
def test_merged_cells_and_formulas_that_are_sound_or_unused(tmp_path, edit):
    model = bm.from_table(book(tmp_path, edit), discount=0.9)
    assert bm.solve(model).value("a") == pytest.approx(10)


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("G5", "#N/A", "terminated is the error of a formula"),
        ("D5", "#DIV/0!", "next_state is the error of a formula"),
        ("F5", 0, "reward is a formula that was never calculated"),
        ("G5", "", "terminated is a formula that was never calculated"),
    ],
)
def test_a_formula_with_no_value_is_refused_by_row(tmp_path, cell, value, message):
    path = book(tmp_path, lambda sheet, _: sheet.write_formula(cell, "=A1/A2", None, value))
    with pytest.raises(bm.ModelError, match=f"row 5, the {message}"):
        bm.from_table(path, discount=0.9)


def test_an_empty_flag_is_refused_where_it_could_be_a_merged_cell(tmp_path):
    rows = [["state", "action", "reward", "done"], ["a", "x", "1", "yes"], ["a", "y", "2", ""]]
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    xml = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile(path := tmp_path / "log.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", f'<table:table table:name="Log">{xml}</table:table>')
    with pytest.raises(bm.ModelError, match="row 3, the done is empty, merged"):
        bm.from_log(path, discount=0.9)


def test_terminal_confirms_an_ending_that_looks_like_a_slip():
    rows = [("good", "run", "wron", 1, 9), ("worn", "fix", "good", 1, -2)]
    with pytest.raises(bm.ModelError, match="terminal=\\['wron'\\]"):
        bm.from_table(rows, discount=0.5)
    assert [bm.check(rows, terminal=each).ok for each in (None, ["wron"])] == [False, True]
    assert bm.solve(bm.from_table(rows, terminal="wron", discount=0.5)).value("worn") == 2.5
    assert bm.solve(bm.from_table(rows, terminal=["good"], discount=0.5)).value("worn") == -2
