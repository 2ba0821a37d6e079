"""Whatever is exported reads back the same, however awkward its labels."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bellmark as bm
from bellmark.model.build import group_rows
from bellmark.sources.reader import values
from bellmark.states.labels import Labels

FORMATS = ["csv", "tsv", "xlsx", "parquet", "json"]
TEXTS = [
    *("007", "7", "7.0", "1e3", "1,5", "NA", "null", "TRUE", "2025-01-31", "Total", "state"),
    *("=1+1", "-go", "@x", "'=1", "a;=b", "a,b", 'say "hi"', "it's", "#", "[1,2]", "(1, 2)"),
    *("", " a", "a ", "a\tb", "a\nb", "a\r\nb", "é", "e\u0301", "日本", "_x000D_", "Worn", "worn"),
]
POOLS = [
    TEXTS,
    [0, 1, -3, 7, 40, 2**53 + 1, -(10**17)],
    [0.5, -1.25, 1e-9, 2.0, 0.1 + 0.2, 1e20],
    [(0, 0), (1, -2), (2, 1), (10, 3), (-1, -1)],
    [("a", "b"), ("a,b", ""), ("=1", "x"), ("A", "b"), ("7", "007")],
    [1, "1", 2.5, (1,), (1, ("a", 2)), "x", False, "False"],
]


def draw(pool, count, rng):
    return [pool[at] for at in rng.choice(len(pool), count, replace=False)]


def awkward_model(seed):
    rng = np.random.default_rng(seed)
    states = draw(POOLS[seed % len(POOLS)] if seed % 2 else TEXTS, 4, rng)
    actions = draw(POOLS[seed // 2 % len(POOLS)], 2, rng)
    if seed % 4 == 3:
        states = draw(POOLS[(seed // 4 * 2 + 2) % len(POOLS)], 4, rng)
    table = {
        (state, action): list(zip(rng.dirichlet([3] * 4), states, rng.normal(size=4), strict=True))
        for state in states
        for action in actions
    }
    return bm.from_function(
        lambda state, action: table[state, action],
        start=states[0],
        actions=lambda state: [] if state is states[-1] else actions,
        discount=0.9,
    )


def outcomes(model):
    return {
        repr((state, action, each.next_state, each.reward, each.terminated)): each.probability
        for state in model.states
        for action in model.choices.available(state)
        for each in model.outcomes(state, action)
    }


def steps(log):
    states, choices = log.states, log.choices
    return repr(
        [
            (states[choices.pair_state[pair]], choices.action_of(pair), states[reached], *rest)
            for pair, reached, *rest in zip(
                log.pair, log.next_state, log.reward, log.terminated, log.truncated, strict=True
            )
        ]
    )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", range(12))
def test_what_is_exported_reads_back_the_same(tmp_path, seed, suffix):
    model, path = awkward_model(seed), tmp_path / f"out.{suffix}"
    bm.export(model, path)
    back = bm.from_table(path, discount=0.9)
    assert outcomes(back) == pytest.approx(outcomes(model), rel=1e-14)
    assert back.states[int(back.start.argmax())] == model.states[0]

    log = bm.simulate(model, episodes=10, seed=seed)
    bm.export(log, path)
    assert steps(bm.from_log(path, discount=0.9)) == steps(log)

    for result in (bm.solve(model), bm.recommend(log)):
        bm.export(result, path)
        read, own = bm.read_policy(path), result.policy
        for state in own.choices.states.take(np.flatnonzero(own.choices.counts)):
            assert read.probabilities(state) == pytest.approx(own.probabilities(state))


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 3}])
@pytest.mark.parametrize("episodes", [30, 60])
def test_exported_advice_is_worth_what_the_advice_is(tmp_path, objective, episodes):
    model = bm.problems.garnet(30, 3, 3, seed=1, max_steps=10, **objective)
    log = bm.simulate(model, episodes=episodes, seed=0)
    advice = bm.recommend(log)
    bm.export(advice, tmp_path / "advice.xlsx")
    read = bm.read_policy(tmp_path / "advice.xlsx", log)
    worth = bm.evaluate(log, advice.policy).start_value
    assert bm.evaluate(log, read).start_value == pytest.approx(worth)
    if episodes == 30:  # so thin a log keeps the practice in some states
        assert advice.to_frame()["advice"].n_unique() == 2
        with pytest.raises(bm.ModelError, match="advised action is empty"):
            bm.read_policy(advice.to_frame())


@pytest.mark.parametrize("suffix", FORMATS)
def test_labels_held_as_an_array_are_written_as_tuples_are(tmp_path, suffix):
    cells = np.array([[0, -1, 2], [10, 0, 0], [3, 3, 3]])
    model = bm.problems.garnet(3, 2, 2, discount=0.9)
    choices = dataclasses.replace(model.choices, states=Labels(cells))
    solution = bm.solve(dataclasses.replace(model, choices=choices))
    bm.export(solution, tmp_path / f"out.{suffix}")
    read = bm.read_policy(tmp_path / f"out.{suffix}")
    for cell in map(tuple, cells.tolist()):
        assert read.action(cell) == solution.policy.action(cell)


def test_lists_in_a_frame_are_written_as_json(tmp_path):
    bm.export(pl.DataFrame({"x": [[1, -2], None, [], [None, 3]], "y": 0}), tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["x"].to_list() == ["[1,-2]", None, "[]", "[null,3]"]


ROWS = {
    "state": ["007", "007", "NA"],
    "action": ["go"] * 3,
    "next_state": ["007", "NA", "end"],
    "probability": [0.5, 0.5, 1.0],
    "reward": [1.5, -2.0, 3.0],
}


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pa.record_batch,
        lambda rows: pa.table(rows).to_reader(max_chunksize=1),
        lambda rows: pa.concat_tables([pa.table(rows)[:1], pa.table(rows)[1:]]),
        lambda rows: pa.table({**rows, "state": pa.array(rows["state"]).dictionary_encode()}),
        lambda rows: pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype),
        lambda rows: {name: pa.array(cells) for name, cells in rows.items()},
    ],
)
def test_arrow_frames_read_like_plain_columns(make):
    model = bm.from_table(make(ROWS), discount=0.9)
    assert model.outcomes("007", "go") == ((0.5, "007", 1.5, False), (0.5, "NA", -2, False))
    assert model.outcomes("NA", "go") == ((1, "end", 3, True),)


def test_reading_leaves_the_users_arrays_alone():
    rows = {name: np.array(cells) for name, cells in ROWS.items()}
    rows["probability"] *= 100
    bm.from_table(rows, discount=0.9)
    assert rows["probability"].tolist() == [50, 50, 100]


@pytest.mark.parametrize(("rows", "states"), [(0, 3), (50, 4), (120_000, 500), (120_000, 10**6)])
@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_are_grouped_as_a_stable_sort_would(rows, states, shuffled):
    key = np.random.default_rng(0).integers(states * 3, size=rows)
    key = key if shuffled else np.sort(key)
    choices, raw, order = group_rows(
        Labels(range(states)),
        Labels("abc"),
        state=key // 3,
        action=key % 3,
        next_state=np.arange(rows),
        probability=np.ones(rows),
        reward=np.zeros(rows),
    )
    assert np.array_equal(order, np.argsort(key, kind="stable"))
    assert np.array_equal(raw.next_state, order)
    pairs = choices.pair_state * 3 + choices.pair_action
    assert np.array_equal(np.repeat(pairs, np.diff(raw.first)), np.sort(key))


@pytest.mark.parametrize("clashing", [False, True])
def test_a_long_column_of_texts_is_numbered_in_order_of_appearance(monkeypatch, clashing):
    monkeypatch.setattr(values, "_MANY_ROWS", 0)
    if clashing:
        monkeypatch.setattr(pl.Expr, "hash", lambda text: text.str.len_bytes().cast(pl.UInt64))
    texts = [f"label {each}" for each in np.random.default_rng(0).integers(60_000, size=100_000)]
    codes, found = values.distinct(pl.Series(texts))
    assert found.to_list() == list(dict.fromkeys(texts))
    assert found.gather(codes).to_list() == texts


def test_a_file_of_many_named_states_reads_back_the_same(tmp_path):
    model = bm.problems.garnet(5000, 1, 1, discount=0.9)
    choices = dataclasses.replace(model.choices, states=Labels(f"s{at}" for at in range(5000)))
    model = dataclasses.replace(model, choices=choices)
    bm.export(model, tmp_path / "out.csv")
    assert outcomes(bm.from_table(tmp_path / "out.csv", discount=0.9)) == outcomes(model)
