"""A pump log whose wear is given to two decimals, so that most states have only a few rows."""

import datetime

import numpy as np
import polars as pl
import pytest

import bellmark as bm

COSTS = {"discount": 0.95, "minimize": True}


def pumps():
    rng, rows = np.random.default_rng(0), []
    for pump in range(300):
        wear, day = rng.random(), datetime.date(2025, 1, 1 + pump % 20)
        for age in range(30):
            repair = rng.random() < 0.3
            action, cost = ("repair", 12.0) if repair else ("run", wear**2)
            rows.append((day + datetime.timedelta(age), pump, round(wear, 2), action, cost))
            wear = rng.random() if repair else wear + 2 * rng.random()
    return pl.DataFrame(rows, ["date", "pump", "state", "action", "cost"], orient="row").sort(
        "date"
    )


def test_a_trend_across_states_is_not_evidence_about_one():
    # Repairing more would help in most states, but not while the pump is nearly new.
    advice = bm.recommend(bm.from_log(pumps(), columns={"episode": "pump"}, **COSTS)).to_frame()
    nearly_new = advice.filter(pl.col("state") < 1)
    repairs = nearly_new.filter(pl.col("advised_action") == "repair")
    assert len(repairs) <= 0.1 * len(nearly_new)
    assert not (repairs["evidence"] > 2).any()


@pytest.mark.parametrize(
    "rows", [pumps(), pumps().unique("date").rename({"pump": "PumpID"}).sort("date")]
)
def test_interleaved_episodes_are_not_taken_for_one(rows):
    rows = rows.with_columns(pl.col("^PumpID$") % 3)
    with pytest.raises(bm.ModelError, match="only their order links"):
        bm.from_log(rows, **COSTS)
    assert bm.from_log(rows, columns={"episode": None}, **COSTS).episodes == 1
