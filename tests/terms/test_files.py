"""Measures and durations in tables and logs."""

import numpy as np
import polars as pl
import pytest
from terms.naive_terms import NAMES, all_of, best_worth, model_of, random_rules

import bellmark as bm


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "xlsx"])
def test_a_table_with_measures_reads_back(suffix, tmp_path):
    rules, objective = random_rules(1, 0.1), {"discount": 0.9, "duration": "days", "minimize": True}
    bm.export(model_of(rules, **objective), path := tmp_path / f"model.{suffix}")
    given = {} if suffix == "json" else objective | {"measures": NAMES}
    best = bm.solve(bm.from_table(path, **given))
    assert all_of(best) == pytest.approx(best_worth(rules, **objective))


def jobs(header="duration"):
    rows = {"state": "idle", "action": ["quick", "slow"], "next_state": "idle", "probability": 1}
    return pl.DataFrame(rows | {"reward": [2, 5], header: [1, 10]})


@pytest.mark.parametrize("header", ["duration", "Duration (days)", "step_duration"])
@pytest.mark.parametrize("read", [bm.from_table, bm.from_log])
def test_a_column_of_durations_is_asked_about(read, header):
    rows = (
        jobs(header) if read is bm.from_table else jobs(header).rename({"probability": "episode"})
    )
    for objective in {"average": True}, {"discount": 0.9}:
        with pytest.raises(bm.ModelError, match="may be the time that each step takes"):
            read(rows, **objective)
    assert read(rows, average=True, duration=header).objective.duration == header
    assert read(rows, average=True, columns={"duration": None}).measure_names == ()


def test_the_quick_job_wins_once_time_counts():
    assert bm.solve(bm.from_table(jobs(), average=True, duration="duration")).gain == 2
    assert bm.solve(bm.from_table(jobs(), average=True, columns={"duration": None})).gain == 5


def test_a_measure_may_have_the_name_of_another_role_or_another_header(tmp_path):
    rows = jobs("time").with_columns(cost=pl.Series(["1,5", "7,25"]), Late=pl.Series([3, 0]))
    given = {"measures": ["cost", "late jobs"], "columns": {"late jobs": "late"}}
    model = bm.from_table(rows, duration="time", average=True, minimize=True, **given)
    assert bm.solve(model).measures == pytest.approx({"cost": 0.725, "late jobs": 0, "time": 1})
    bm.export(model, tmp_path / "jobs.json")
    assert bm.from_table(tmp_path / "jobs.json").to_frame().equals(model.to_frame())


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ([1, None], "row 1, the days is missing"),
        (["1", "x"], "the days is 'x'"),
        ([1, -1], "is -1"),
    ],
)
def test_faults_in_a_tables_durations_are_named(cells, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_table(
            jobs("days").with_columns(days=pl.Series(cells)), duration="days", discount=0.9
        )


def visits(**changes):
    rows = {"episode": [2, 1, 1, 2, 1], "step": [1, 2, 0, 0, 1], "state": list("bcaab")}
    rows |= {"action": "go", "reward": [5, 3, 1, 4, 2], "lost": [50, 30, 10, 40, 20]}
    return pl.DataFrame(rows | {"time": [None, None, 1, 4, 1]} | changes)


def test_a_logs_measures_stay_with_their_rewards(tmp_path):
    log = bm.from_log(visits(), measures=["lost"], duration="time", discount=0.9, ends="terminated")
    assert dict(zip(log.reward, log.durations, strict=True)) == {1: 1, 2: 1, 3: 2, 4: 4, 5: 2}
    bm.save(log, tmp_path / "log.bm")
    bm.export(log, tmp_path / "log.json")
    late = bm.from_log(
        visits().drop("time"), measures=["lost"], discount=0.9, timing="reward-after"
    )
    copies = bm.load(tmp_path / "log.bm"), bm.from_log(tmp_path / "log.json"), *log.split(0.5)
    for each in log, late, *copies:
        assert np.array_equal(each.measures["lost"], 10 * each.reward)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"time": [1, 1, None, 1, 1]}, "row 2, the time needs a number"),
        ({"time": [1, 1, 1, -1, 1]}, "row 3, the time is negative"),
        ({"lost": [1, None, 1, 1, 1]}, "row 1, the lost needs a number"),
    ],
)
def test_faults_in_a_logs_measures_are_named(changes, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_log(visits(**changes), measures=["lost"], duration="time", discount=0.9)


def test_a_log_with_a_column_called_rate_is_still_a_log():
    log = bm.simulate(bm.problems.forest(), steps=100).to_frame()
    assert bm.check(log.drop("episode").with_columns(rate=0.5)).kind == "log"


def test_durations_beside_the_rewards_are_asked_about_too():
    with pytest.raises(bm.ModelError, match="If so, move it to"):
        bm.from_table(
            jobs().drop("reward", "duration"),
            rewards=jobs()["action", "reward", "duration"],
            average=True,
        )


def test_yes_and_no_are_a_measure_and_lengths_of_time_need_a_unit():
    rows = visits(late=["yes", "no", "No", "TRUE", "no"]).drop("time")
    assert bm.from_log(rows, measures="late", discount=0.9).measures["late"].sum() == 2
    with pytest.raises(bm.ModelError, match="lengths of time"):
        bm.from_log(rows.with_columns(wait=pl.duration(days=1)), duration="wait", discount=0.9)
