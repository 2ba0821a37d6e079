"""A new kind of result needs only its own class."""

import json

import numpy as np
import polars as pl

import bellmark as bm
from bellmark.base.charts import Line, Lines
from bellmark.model.result import Description, Result, ResultTable, labelled
from bellmark.output.files.as_json import dumps


class TradeOff(Result):
    lost, cost = np.array([0.1, 0.2]), np.array([9.0, 7.5])

    def tabulate(self):
        return ResultTable(rule=labelled(["=up", "down"]), lost=self.lost, cost=self.cost)

    def fields(self):
        return {"price": bm.Interval(15, 14, 16), "points": self.tabulate()}

    def describe(self):
        return Description("Trade-off", {"Price": "15 a unit"}, {"": self.tabulate()})

    def charts(self):
        return [Lines("Trade-off", "lost", "cost", [Line("", self.lost, self.cost)])]


def test_every_medium_takes_a_result_that_it_has_never_met(tmp_path):
    result = TradeOff()
    assert str(bm.summarize(result, rows=1)).splitlines()[-2].split() == ["=up", "0.1", "9"]
    written = json.loads(dumps(result.fields()))
    assert (written["price"]["low"], written["points"][1]["cost"]) == (14, 7.5)
    assert bm.plot.figure(result).axes[0].lines[0].get_xydata().tolist() == [[0.1, 9], [0.2, 7.5]]
    bm.export(result, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(result.to_frame())
    bm.report(result, tmp_path / "page.html")
    assert "15 a unit" in (tmp_path / "page.html").read_text("utf-8")
