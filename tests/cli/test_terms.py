"""Measures, durations, rates and stages in files, from the command line."""

from pathlib import Path

import pytest

JOBS = """state,action,next_state,probability,reward,Duration,"Late, in days",scrap
free,small,free,1,2,1,0,3
free,large,free,1,5,10,4,0
"""
OFFERS = """week,state,action,next_state,probability,reward
,listed,wait,listed,1,-1
1,listed,sell,sold,1,4
2,listed,sell,sold,1,9
"""


def test_a_column_of_durations_is_asked_about_in_flags(bellmark):
    Path("jobs.csv").write_text(JOBS)
    said = bellmark.refused("solve jobs.csv --average")
    assert "--duration Duration" in said
    assert "--column duration=" in said
    assert bellmark.json("solve jobs.csv --average --column duration=")["gain"] == 5
    assert not bellmark.json("check jobs.csv --average", status=2)["ok"]


def test_measures_are_reported_and_saved(bellmark):
    Path("jobs.csv").write_text(JOBS)
    flags = """--average --duration Duration --measures 'scrap,"Late, in days"'"""
    best = bellmark.json(f"solve jobs.csv {flags} --save best.bm")
    assert (best["gain"], best["measures"]) == (2, {"scrap": 3, "Late, in days": 0, "Duration": 1})
    other = bellmark.json("evaluate best.bm --policy always:large")
    assert (other["gain"], other["measures"]["Late, in days"]) == pytest.approx((0.5, 0.4))


def test_a_table_of_rates_is_known_by_its_header(bellmark):
    Path("lamp.csv").write_text(
        "from,action,to,rate,reward_rate\non,-,off,1,8\noff,-,on,3,0\n".replace("-", "stay")
    )
    assert bellmark.json("solve lamp.csv --average")["gain"] == pytest.approx(6)


def test_a_column_of_stages_sets_the_horizon(bellmark):
    Path("offers.csv").write_text(OFFERS)
    assert bellmark.json("solve offers.csv --column stage=week --out plan.csv")["start_value"] == 8
    again = bellmark.json("evaluate offers.csv --column stage=week --policy plan.csv")
    assert again["gap"] == 0
    assert "--horizon 2" in bellmark.refused("solve offers.csv --column stage=week --average")
