"""Infinite values, missing values, odd characters and full disks, in every medium."""

import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from rich.console import Console

import bellmark as bm
from bellmark.output.colours import INFINITE, RAMP, Scale
from bellmark.output.files.as_json import dumps


def with_a_trap(**objective):
    rows = [("a", "go", "end", 1, 2), ("trap", "go", "trap", 1, 1)]
    return bm.evaluate(bm.from_table(rows, discount=1, start="a", **objective), lambda s: "go")


def test_json_tells_an_infinity_from_a_value_that_is_missing():
    fields = {"low": -np.inf, "none": np.nan, "all": np.array([1, np.inf, np.nan])}
    assert json.loads(dumps(fields)) == {
        **{"low": None, "low_infinite": -1, "none": None},
        **{"all": [1, None, None], "all_infinite": [0, 1, 0]},
    }


def test_an_infinite_value_reaches_every_table(tmp_path):
    judged = with_a_trap(minimize=True)
    assert ["trap", "inf"] in [line.split() for line in str(bm.summarize(judged)).splitlines()]
    trap = {"state": "trap", "value": None, "value_infinite": 1}
    assert trap in json.loads(dumps(judged.fields()))["states"]
    for suffix in ("json", "csv", "parquet"):
        bm.export(judged, tmp_path / f"out.{suffix}")
    assert trap in json.loads((tmp_path / "out.json").read_text())["rows"]
    assert ("trap", np.inf) in pl.read_csv(tmp_path / "out.csv").rows()
    assert ("trap", np.inf) in pl.read_parquet(tmp_path / "out.parquet").rows()


def test_a_study_of_policies_that_never_end_says_so():
    study = bm.compare(bm.problems.cliff(), bm.Sarsa(alpha=0.1), steps=5, seeds=2, points=2)
    assert json.loads(dumps(study))["summary"][0]["mean_infinite"] == -1
    ax = bm.plot.curves(study, Figure().add_subplot())
    assert [text.get_text() for text in ax.texts] == ["−∞"]
    assert ax.get_xlim()[1] >= 5


def test_an_infinite_value_is_drawn_beyond_the_scale():
    assert (Scale(0, 1).rgb(np.array([-np.inf, 0])) == [INFINITE[0], RAMP[0]]).all()
    assert (Scale(0, 1, minimize=True).rgb(np.array([np.inf])) == INFINITE[0]).all()
    ax = bm.plot.values(with_a_trap(minimize=True), Figure().add_subplot())
    (marker,) = ax.lines
    assert ax.get_xticklabels()[int(marker.get_xdata()[0])].get_text() == "trap"
    stuck = bm.evaluate(bm.problems.cliff(), lambda state: "north")
    assert "−∞" in [text.get_text() for text in bm.plot.values(stuck, Figure().subplots()).texts]
    assert ">−∞<" in stuck._repr_html_()


@pytest.mark.parametrize("bad", ["a\udc80", ("a\ud800", 1)])
def test_a_lone_surrogate_is_written_as_its_escape(tmp_path, bad):
    model = bm.from_function(
        lambda state, action: [(1, bad, 1)], start=bad, actions=["\udcff"], discount=0.5
    )
    best = bm.solve(model)
    for suffix in ("csv", "xlsx", "parquet", "json"):
        bm.export(best, path := tmp_path / f"out.{suffix}")
        assert bm.read_policy(path).action(bad) == "\udcff"
    bm.report(best, tmp_path / "page.html")
    assert r"\udcff" in (tmp_path / "page.html").read_text("utf-8")
    assert r"\udcff" in str(bm.summarize(best))
    assert best.to_frame()["action"][0] == r"\udcff"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_console_without_arrows_gets_stand_ins(monkeypatch, encoding):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    run = bm.learn(bm.problems.grid_4x3(), bm.QLearning(alpha=0.1), steps=5, explain=True)
    summary = bm.summarize(bm.solve(bm.problems.grid_4x3()))
    print(summary, bm.summarize(run), run.trace, run.trace[0], sep="\n")
    Console(file=console).print(summary)
    lines = [line.split() for line in console.buffer.getvalue().decode(encoding).splitlines()]
    assert lines.count(["S", "^", "<", "<", "<"]) >= 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_named_and_spares_the_earlier_file(tmp_path):
    code = """if True:
        import resource, numpy, polars, xlsxwriter, bellmark as bm
        table = polars.DataFrame({"x": numpy.random.default_rng(0).random(5000)})
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        for suffix in "csv", "xlsx", "parquet", "json":
            try:
                bm.export(table, f"out.{suffix}")
            except bm.ModelError as error:
                print(error)
    """
    (tmp_path / "out.csv").write_text("earlier")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.stdout.count(b"File too large"), done.stderr) == (4, b"")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "earlier"}
