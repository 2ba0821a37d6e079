"""A state in several columns keeps their names, their kinds and their blanks."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm

PARTS = ["risk", "age", "tier"]


def wide_rows(count=400, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"episode": np.arange(count) // 4, "risk": rng.normal(size=count).round(4)})
    rows["age"] = pd.array(rng.integers(20, 24, count), "Int64")
    rows["tier"] = rng.choice(["basic", "pro"], count)
    rows[PARTS] = rows[PARTS].mask(rng.random((count, 3)) < 0.2)
    return rows.assign(
        action=rng.choice(["none", "call"], count), reward=rng.integers(9, size=count)
    )


WAYS = {
    "frame": lambda rows, path: rows,
    "csv": lambda rows, path: rows.to_csv(path("a.csv"), index=False),
    "NA": lambda rows, path: rows.to_csv(path("a.csv"), index=False, na_rep="NA"),
    "commas": lambda rows, path: rows.to_csv(path("a.csv"), index=False, sep=";", decimal=","),
    "xlsx": lambda rows, path: rows.to_excel(path("a.xlsx"), index=False, engine="xlsxwriter"),
    "json": lambda rows, path: rows.to_json(path("a.json"), orient="records"),
}


@pytest.mark.parametrize("count", [30, 400])
@pytest.mark.parametrize("way", WAYS)
def test_numbers_categories_and_blanks_are_kept(tmp_path, way, count):
    rows = wide_rows(count)
    source = WAYS[way](rows, tmp_path.joinpath)
    source = next(tmp_path.iterdir()) if source is None else source
    log = bm.from_log(source, columns={"state": PARTS}, discount=0.9)
    assert [part.kind for part in log.state_space.parts] == ["real", "integer", "category"]
    read = log.to_frame().select(PARTS).with_columns(pl.col("tier").replace("NA", None))
    assert read.rows() == pl.from_pandas(rows[PARTS]).rows()
    assert len(log.states) == len(rows[PARTS].drop_duplicates())
    assert log.next_state[:3].tolist() == log.state[1:4].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_rows_share_a_state_just_when_all_their_parts_agree(seed):
    rng = np.random.default_rng(seed)
    parts = rng.integers([150, 2, 2, 3], size=(150, 4))[rng.integers(150, size=300)] / 2
    parts[rng.random(parts.shape) < 0.01] = np.nan
    rows = pd.DataFrame(parts, columns=list("wxyz")).assign(action="go", reward=1)
    log = bm.from_log(rows, columns={"state": list("wxyz")}, discount=0.5)
    assert np.array_equal(log.states.matrix[log.state], parts, equal_nan=True)
    assert len(log.states) == len(rows.drop_duplicates())


def test_a_word_among_measurements_is_refused_by_row(saved):
    text = wide_rows().astype({"risk": object}).replace({0.1257: "12 kg"}).to_csv(index=False)
    with pytest.raises(bm.ModelError, match="the risk is '12 kg'"):
        bm.from_log(saved(text), columns={"state": PARTS}, discount=0.9)


@pytest.mark.parametrize("one", ["1", "1.5", "low"])
@pytest.mark.parametrize(("header", "word"), [("state", "NA"), ("wear", "None"), ("wear", "-")])
def test_a_word_for_an_unknown_next_state_is_no_ending(saved, header, one, word):
    text = f"episode,{header},a,r,next_{header}\n1,{one},x,1,{one}\n1,{one},x,1,{word}\n"
    assert bm.from_log(saved(text), discount=0.5).next_state.tolist() == [0, -1]


@pytest.mark.parametrize("header", ["state", "wear"])
def test_an_ending_s_name_may_stand_among_real_next_states(saved, header):
    text = f"{header},a,r,next_{header}\n0.50,x,1,1\n1.0,x,1,0.5\n0.5,x,1,end\n"
    log = bm.from_log(saved(text), terminal="end", discount=1)
    assert (log.states, log.episodes) == ((0.5, 1, "end"), 1)


def test_codes_are_not_taken_for_numbers(saved):
    path = saved("zip,cell,a,r\n01234,1/2,x,1\n99999,2/4,x,1\n")
    log = bm.from_log(path, columns={"state": ["zip", "cell"]}, discount=0.9)
    assert log.states == (("01234", "1/2"), ("99999", "2/4"))


def test_a_blank_part_of_a_model_s_state_is_a_lapse(saved):
    text = "x,y,action,next_x,next_y,p,r\n1,1,go,1,2,1,5\n1,2,go,1,1,1,0\n"
    model = bm.from_table(saved(text), discount=0.5)
    assert (model.state_names, model.states[1].y) == (("x", "y"), 2)
    with pytest.raises(bm.ModelError, match=r"row 3, the x, y is missing"):
        bm.from_table(saved(text.replace("\n1,2", "\n,2")), discount=0.5)


def named_model(names, levels):
    states = [(number, level) for number in (0, 1) for level in levels]

    def outcomes(state, action):
        at = states.index(state)
        return [(0.5, states[(at + len(action)) % len(states)], at), (0.5, states[0], 1)]

    return bm.from_function(
        outcomes, states=states, actions=["go", "far"], state_names=names, discount=0.9
    )


NAMED = {
    "plain": (("stock", "season"), ("low", "high")),
    "reals": (("stock", "price"), (0.5, 1.25)),
    "truths": (("stock", "open"), (False, True)),
    "clashing": (("reward", "value"), ("a", "b")),
    "aliases": (("condition", "time"), ("a", "b")),
    "short": (("a", "p"), ("x", "y")),
    "texts": (("on hand", "size class"), ("7", "0.50", "=1")),
    "decimals": (("stock", "version"), ("1.1", "1.10")),
    "blank": (("stock", "due"), (None, 3)),
}


@pytest.mark.parametrize("suffix", ["frame", "csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(("names", "levels"), NAMED.values(), ids=NAMED)
def test_named_states_read_back_whole(tmp_path, names, levels, suffix):
    def written(thing):
        if suffix == "frame":
            return thing.to_frame()
        bm.export(thing, path := tmp_path / f"out.{suffix}")
        return path

    model = named_model(names, levels)
    best, back = bm.solve(model), bm.from_table(written(model), discount=0.9)
    assert back.state_names == names
    assert list(map(bm.solve(back).value, model.states)) == pytest.approx(best.values)
    log = bm.simulate(model, steps=40, seed=0).replace(state_names=names)
    assert bm.from_log(written(log), discount=0.9).to_frame().equals(log.to_frame())
    for problem in None, model:
        policy = bm.read_policy(written(best), problem)
        assert policy.actions(list(model.states)) == best.policy.actions(list(model.states))


def test_a_policy_s_parts_are_matched_by_name_and_spelling(saved):
    model = named_model(*NAMED["plain"])
    text = "Season,note,Stock,action\nLOW,,0,go\nLow,,1,far\nhigh,,0,far\nHigh,x,1,Go\n"
    policy = bm.read_policy(saved(text), model)
    assert policy.actions(list(model.states)) == ["go", "far", "far", "go"]


def test_names_are_kept_where_an_ending_has_no_parts(tmp_path):
    cell = namedtuple("cell", "x y")
    model = bm.from_function(
        lambda state, action: [(1, "end", 1, True)], start=cell(1, 2), actions=["go"], discount=1
    )
    bm.export(model, tmp_path / "out.csv")
    back = bm.from_table(tmp_path / "out.csv", discount=1)
    assert (back.states, back.state_names) == (((1, 2), "end"), ("x", "y"))
