import numpy as np
import pytest
from planning.limits.programs import OBJECTIVES, best_by_program, extreme, random_arrays, shop

import bellmark as bm


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("raising", [False, True])
def test_the_curve_is_the_linear_programs(objective, raising):
    arrays = random_arrays(3, objective)
    mdp, keyword = arrays.model(), "at_least" if raising else "at_most"
    whole, rough = (bm.tradeoff(mdp, "m0", raising=raising, points=n) for n in (100, 3))
    assert whole.levels[0] == pytest.approx(extreme(arrays, "m0", not raising))
    assert whole.values[-1] == pytest.approx(best_by_program(arrays)[0])
    assert len(rough.levels) == 3
    assert whole.error_bound < 1e-5 < rough.error_bound
    for level in np.linspace(whole.levels[0], whole.levels[-1], 6)[1:-1]:
        value, prices = best_by_program(arrays, **{keyword: {"m0": level}})
        for curve in whole, rough:
            order = np.argsort(curve.levels)
            on_line = np.interp(level, curve.levels[order], curve.values[order])
            assert abs(on_line - value) <= curve.error_bound
        segment = np.flatnonzero((whole.levels > level) == raising)[-1]
        assert whole.prices[segment] == pytest.approx(prices["m0"], rel=1e-5)


def test_a_curve_may_stop_short_and_is_saved_and_drawn(tmp_path):
    curve = bm.tradeoff(shop(), "lost", to=0.25)
    assert (curve.levels[0], curve.values[0]) == pytest.approx((0.25, 12.516806))
    bm.save(curve, tmp_path / "curve.bm")
    assert bm.load(tmp_path / "curve.bm").to_frame().equals(curve.to_frame())
    (ax,) = bm.plot.figure(curve).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lost at most", "cost per step")
    assert list(ax.lines[0].get_ydata()) == list(curve.values)


def test_a_curve_with_nothing_to_trade_is_refused():
    with pytest.raises(bm.ModelError, match="give raising=False"):
        bm.tradeoff(shop(), "lost", raising=True)
