"""An infinite final value, or reward of a simulator, means that something is infeasible."""

import numpy as np
import pytest

import bellmark as bm


def must_sell(sign=1):
    return lambda stock: -sign * np.inf if stock else 0


@pytest.mark.parametrize("store", [True, False])
def test_all_stock_must_be_sold_by_the_horizon(store):
    model = bm.from_dynamics(
        lambda stock, sold, _: (stock - sold, sold**2),
        states=range(9),
        actions=lambda stock: range(min(stock, 2) + 1),
        final_values=must_sell(-1),
        start=None,
        horizon=3,
        minimize=True,
        store=store,
    ).replace(start=4)
    best = bm.solve(model)
    assert list(best.values) == [0, 1, 2, 3, 6, 9, 12, np.inf, np.inf]
    assert (best.start_value, bm.lookahead(model, 4, 3).value) == (6, 6)
    assert best.error_bound < 1e-9
    assert bm.evaluate(model, lambda stock: 0).start_value == np.inf
    assert bm.evaluate(model, bm.learn(model, bm.QLearning(), steps=5000)).start_value == 6
    assert bm.solve(model.replace(discount=0)).start_value == 0
    with pytest.raises(bm.ModelError, match="Make it finite, or -inf"):
        model.replace(minimize=False)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_a_simulators_infeasible_action_is_avoided(compile, caplog):
    def step(stock, sold, rng):
        return (stock, -np.inf, False) if sold > stock else (stock - sold, -(sold**2), False)

    given = {"horizon": 3, "final_values": must_sell(), "compile": compile}
    shop = bm.from_simulator(lambda rng: 4, step, range(3), **given)
    assert bm.evaluate(shop, bm.learn(shop, bm.QLearning(), steps=5000)).start_value == -6
    for policy in (lambda stock: 2), (lambda stock: 0):
        assert bm.evaluate(shop, policy).interval == bm.Interval(-np.inf, -np.inf, -np.inf)
        log = bm.simulate(shop, policy, episodes=1)
        assert log.truncated.tolist() == [False, True]  # it stops before the third step
    assert "leaves out the policy's 1 infeasible step" in caplog.text
    assert bm.simulate(shop, episodes=50).reward.min() == -4
