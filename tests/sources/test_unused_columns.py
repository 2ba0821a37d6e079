import numpy as np
import pytest

import bellmark as bm

STEPS = ["a,x,1", "b,x,2", "c,x,3", "d,x,4", "e,x,5", "f,x,6"]
APART = [("a", "b"), ("b", "c"), ("c", None), ("d", "e"), ("e", "f"), ("f", None)]
INTERLEAVED, BACKWARD = (0, 3, 1, 4, 2, 5), (2, 1, 0, 5, 4, 3)


def links(tmp_path, header, cells, order=range(6), **columns):
    lines = [f"{header},s,a,r", "", *(f"{cells.split()[at]},{STEPS[at]}" for at in order)]
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    steps = bm.from_log(path, columns=columns, discount=0.9).to_frame()
    return steps.select("state", "next_state").rows()


@pytest.mark.parametrize(
    ("header", "cells", "order", "role"),
    [
        ("customer_id", "7 7 7 9 9 9", range(6), "episode"),
        ("Machine", "p p p q q q", INTERLEAVED, "episode"),
        ("pump,day", "p,1 p,2 p,3 q,1 q,2 q,3", INTERLEAVED, "episode"),
        ("pump,time", "p,1 p,3 p,5 q,2 q,4 q,6", range(6), "episode"),
        ("patient,done", "p,0 p,0 p,1 q,0 q,0 q,1", INTERLEAVED, "episode"),
        ("truck", "p p p q q q", INTERLEAVED, "episode"),
        ("Kunde", "1 1 1 2 2 2", range(6), "episode"),
        (
            "seen,ep",
            "2025-01-03,p 2025-02-01,p 2025-02-09,p 2024-01-01,q 2024-05-01,q 2025-01-01,q",
            BACKWARD,
            "step",
        ),
        ("week,episode", "1,p 2,p 3,p 1,q 2,q 3,q", BACKWARD, "step"),
    ],
)
def test_a_column_that_seems_to_link_the_rows_is_asked_about(tmp_path, header, cells, order, role):
    name = header.split(",")[0]
    with pytest.raises(bm.ModelError, match=f"columns={{'{role}': '{name}'}}"):
        links(tmp_path, header, cells, order)
    assert links(tmp_path, header, cells, order, **{role: name}) == APART
    assert links(tmp_path, header, cells, order, **{role: None}) != APART


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("patient,done", "p,0 p,0 p,1 q,0 q,0 q,1"),
        ("episode,month", "p,11 p,12 p,1 q,5 q,6 q,7"),
        ("episode,operator_id", "p,1 p,2 p,1 q,2 q,2 q,1"),
    ],
)
def test_no_question_where_the_episodes_are_plain(tmp_path, header, cells):
    assert links(tmp_path, header, cells) == APART


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("id", "1 2 3 4 5 6"),
        ("operator", "p q p p q q"),
        ("site,time", "p,1 p,2 p,3 q,4 q,5 q,6"),
        ("year,quarter", "1,3 1,4 2,1 2,2 2,3 2,4"),
    ],
)
def test_one_long_story_with_columns_left_over_is_confirmed(tmp_path, header, cells):
    with pytest.raises(bm.ModelError, match=r"columns={'episode': None}"):
        links(tmp_path, header, cells)
    story = list(zip("abcdef", [*"bcdef", None], strict=True))
    assert links(tmp_path, header, cells, episode=None) == story


def test_a_counter_with_any_name_can_begin_episodes(tmp_path):
    with pytest.raises(bm.ModelError, match=r"'period'.*columns={'step': NAME}"):
        links(tmp_path, "period", "1 2 3 1 2 3")
    assert links(tmp_path, "period", "1 2 3 1 2 3", step="period") == APART


def test_environments_that_take_turns_and_count_their_own_episodes():
    rows = {"env": [0, 1] * 12, "ep": [0] * 12 + [1] * 12, "s": range(24), "a": [0] * 24}
    with pytest.raises(bm.ModelError, match=r"'episode': \['env', 'ep'\]"):
        bm.from_log(rows | {"r": [1] * 24}, discount=0.9)


def test_shuffled_visits_at_uneven_times_are_asked_about():
    rng = np.random.default_rng(0)
    rows = {"ep": np.arange(80) // 4, "s": np.arange(80) % 3, "a": [0] * 80, "r": [1] * 80}
    days = np.concatenate([rng.permutation([0, 7, 30, 90]) for _ in range(20)])
    with pytest.raises(bm.ModelError, match="'Tag' seems to order the steps"):
        bm.from_log(rows | {"Tag": days}, discount=0.9)
    assert bm.from_log(rows | {"pulse": rng.integers(50, 99, 80)}, discount=0.9).episodes == 20


def test_users_who_keep_one_action_are_asked_about_though_rows_are_not_linked():
    rng, user = np.random.default_rng(0), np.arange(300) % 50
    rows = {"reward": rng.normal(size=300), "who": user, "state": ["a"] * 300}
    with pytest.raises(bm.ModelError, match=r"columns={'episode': 'who'}"):
        bm.from_log(rows | {"action": rng.integers(2, size=50)[user]}, horizon=1)
    assert len(bm.from_log(rows | {"action": rng.integers(2, size=300)}, horizon=1)) == 300


@pytest.mark.parametrize("name", ["seed", "patient_id"])
def test_episodes_numbered_afresh_are_not_joined(tmp_path, name):
    cells = "1,1 1,1 1,1 2,1 2,1 2,1"
    with pytest.raises(bm.ModelError, match=rf"'episode': \['{name}', 'ep'\]"):
        links(tmp_path, f"{name},ep", cells)
    assert links(tmp_path, f"{name},ep", cells, episode=[name, "ep"]) == APART


def test_files_of_episodes_put_end_to_end_are_not_joined():
    rows = {"file": [*"pppppp", *"qqqqqq"], "ep": [1, 1, 1, 2, 2, 2] * 2}
    rows |= {"s": range(12), "a": [0] * 12, "r": [1] * 12}
    with pytest.raises(bm.ModelError, match="'file' seems to tell episodes apart"):
        bm.from_log(rows, discount=0.9)
    assert bm.from_log(rows, columns={"episode": ["file", "ep"]}, discount=0.9).episodes == 4
    assert bm.from_log(rows, columns={"episode": "ep"}, discount=0.9).episodes == 2


@pytest.mark.parametrize("name", ["probability", "likelihood"])
def test_a_transition_table_is_not_taken_for_a_log(name):
    rows = {"s": "aab", "a": "xxx", "sp": "abb", "r": [1, 1, 0]}
    with pytest.raises(bm.ModelError, match=f"columns={{'probability': '{name}'}}"):
        bm.from_log(rows | {name: [0.9, 0.1, 1]}, discount=0.9)
    assert len(bm.from_log(rows | {name: [0.9, 0.9, 1]}, discount=0.9)) == 3


def test_next_states_show_that_rows_are_interleaved():
    rows = {"s": "adbecf", "sp": "becfzz", "a": "xxxxxx", "r": [1] * 6}
    with pytest.raises(bm.ModelError, match="'pump' seems to tell episodes apart"):
        bm.from_log(rows | {"pump": "pqpqpq"}, discount=1, ends="terminated")
    assert len(bm.from_log(rows | {"operator_id": "ppqqpq"}, discount=0.9)) == 6
    log = bm.from_log(rows | {"pump": "pqpqpq"}, columns={"episode": "pump"}, discount=0.9)
    assert log.states.take(log.state[log.begins]) == ["a", "d"]


@pytest.mark.parametrize("clock", [{"date": "2025-01-1{}"}, {"time": "{}"}])
def test_a_panel_that_does_not_say_whose_its_rows_are_is_not_one_story(clock):
    ((header, form),) = clock.items()
    rows = {"state": list("adbecf"), "action": ["x"] * 6, "reward": [1] * 6}
    panel = rows | {header: [form.format(at // 2) for at in range(6)]}
    with pytest.raises(bm.ModelError, match=f"most rows share their '{header}'"):
        bm.from_log(panel, discount=0.9)
    assert bm.from_log(panel | {"episode": list("pqpqpq")}, discount=0.9).episodes == 2
    assert bm.from_log(panel, columns={"episode": None}, discount=0.9).episodes == 1
    assert len(bm.from_log(panel | {"next_state": list("becfzz")}, discount=0.9)) == 6
    assert len(bm.from_log(panel, horizon=1)) == 6
    story = rows | {header: [form.format(at) for at in (0, 1, 1, 2, 3, 4)]}
    assert bm.from_log(story, discount=0.9).episodes == 1
