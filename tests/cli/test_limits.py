import pytest

MILL = """
import bellmark as bm

speeds = {"slow": (1, 0, 5), "fast": (3, 1, 4), "flat out": (4, 3, 1)}
mill = bm.from_function(
    lambda state, speed: [(1, state, speeds[speed])],
    start="on", actions=list(speeds), measures=["wear", "quality"], average=True,
)
"""


@pytest.fixture(autouse=True)
def mill(tmp_path):
    (tmp_path / "mill.py").write_text(MILL)


def test_limits_are_kept_priced_and_saved(bellmark):
    said = bellmark("solve mill.py:mill --at-most wear=2 --at-least quality=1 --save best.bm")
    assert "at most 2" in said
    found = bellmark.json("show best.bm")
    assert (found["gain"], found["measures"]["wear"]) == pytest.approx((3.5, 2))
    assert found["prices"] == pytest.approx({"wear": 0.5, "quality": 0})
    judged = bellmark.json("evaluate mill.py:mill --policy best.bm")
    assert judged["measures"] == pytest.approx(found["measures"])


def test_a_rule_from_a_saved_solution_keeps_its_limits(bellmark):
    bellmark("solve mill.py:mill --at-most wear=2 --save best.bm")
    assert "Always choose fast." in bellmark("rule best.bm")


def test_a_limit_out_of_reach_is_refused_with_the_flag_that_would_do(bellmark):
    assert "Give --at-least quality=5" in bellmark.refused(
        "solve mill.py:mill --at-least quality=6"
    )
    assert "as in --at-most lost=0.25" in bellmark.refused("solve mill.py:mill --at-most 2")
    assert "finite number" in bellmark.refused("solve mill.py:mill --at-most wear=few")


def test_the_curve_is_printed_and_written(bellmark, tmp_path):
    assert "wear at most" in bellmark("tradeoff mill.py:mill wear --out curve.csv")
    assert (tmp_path / "curve.csv").read_text().splitlines()[1] == "0.0,1.0,2.0"
    assert not bellmark.json("tradeoff mill.py:mill quality --raising --to 4.5")["at_most"]


def test_a_rule_keeps_a_limit_and_its_report_has_the_gain(bellmark, tmp_path):
    for verb in "rule", "solve":
        bellmark(f"{verb} mill.py:mill --at-most wear=2 --against always:slow --report page.html")
        page = (tmp_path / "page.html").read_text("utf-8")
        assert "This rule earns 2 (200.0%) more per step than the baseline." in page
    bellmark("solve mill.py:mill --at-most wear=2 --save best.bm")
    assert bellmark.json("rule mill.py:mill --policy best.bm")["measures"]["wear"] == 1
    assert "give --report" in bellmark.refused("solve mill.py:mill --against random")
