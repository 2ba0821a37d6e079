import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellmark as bm

MAP = ". . . +1\n. # . -1\nS . . .\n"


def test_moves_slip_and_exits_pay():
    grid = bm.from_grid(MAP)
    assert (2, 2) not in grid.states
    moves = {each.next_state: each.probability for each in grid.outcomes((1, 1), "north")}
    assert moves == pytest.approx({(1, 2): 0.8, (1, 1): 0.1, (2, 1): 0.1})
    assert grid.actions((4, 2)) == ("exit",)
    assert grid.outcomes((4, 2), "exit") == ((1, (4, 2), -1, True),)
    assert grid.start[grid.states.index((1, 1))] == 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MAP.replace("\n", "\r\n"),
        "\n  " + MAP.replace(" ", "\t").replace("\n", "  \n\n"),
        MAP.lower().replace("-", "−").replace("+1", "1.0"),
    ],
)
def test_a_map_as_people_save_it(tmp_path, text):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert bm.from_grid(str(tmp_path / "map.txt")).to_frame().equals(bm.from_grid(MAP).to_frame())


def test_frozen_lake_rows():
    lake = bm.from_grid("SFFF\nFHFH\nFFFH\nHFFG", noise=2 / 3, step_reward=0)
    assert bm.solve(lake).start_value == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (". . 1\nS .\n", "line 2 has 2 cells but the first row has 3"),
        (". x 1\n", "line 1, cell 2 is 'x'"),
        ("S x 1", "cell 2 is 'x'"),
        ("S nan\n", "cell 2"),
        ("# #\n", "only walls"),
        ("\n", "no cells"),
        ("missing.txt", "Cannot read missing.txt"),
    ],
)
def test_bad_maps_are_named(text, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_grid(text)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text(" \n\r.#SFHG+-019e,\0ß") | st.text(max_size=10))
def test_any_text_gives_a_model_or_a_clear_error(text):
    with contextlib.suppress(bm.BellmarkError):
        assert bm.from_grid(text).start.sum() == pytest.approx(1)
