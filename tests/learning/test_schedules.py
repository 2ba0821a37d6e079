import numpy as np
import polars as pl
import pytest

import bellmark as bm


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (bm.Constant(0.2), [0.2, 0.2, 0.2, 0.2]),
        (bm.Linear(1, 0.5, over=2), [1, 0.75, 0.5, 0.5]),
        (bm.Exponential(1, 0.5, end=0.2), [1, 0.5, 0.25, 0.2]),
        (bm.Polynomial(2), [1, 1 / 4, 1 / 9, 1 / 16]),
        (bm.Polynomial(0.25), [1, 2**-0.25, 3**-0.25, 4**-0.25]),
        (bm.InverseVisits(), [1, 1 / 2, 1 / 3, 1 / 4]),
        (bm.RescaledLinear(2), [1, 3 / 4, 3 / 5, 3 / 6]),
        (bm.BiasCorrected(0.5), [1, 2 / 3, 4 / 7, 8 / 15]),
    ],
)
def test_the_loop_uses_each_schedule_as_stated(schedule, values):
    assert [schedule(count) for count in range(4)] == pytest.approx(values)
    assert [each.alpha for each in averaged([0] * 4, schedule).trace] == pytest.approx(values)


def averaged(rewards, alpha):
    rows = pl.DataFrame({"reward": rewards, "state": "s", "action": "a", "terminated": True})
    return bm.learn(bm.from_log(rows, discount=1), bm.TD(alpha=alpha, initial=99), explain=True)


def test_step_sizes_give_the_means_that_they_promise():
    rewards = np.random.default_rng(0).normal(size=30)
    assert averaged(rewards, bm.InverseVisits()).value("s") == pytest.approx(rewards.mean())
    weighted = np.average(rewards, weights=0.9 ** np.arange(30)[::-1])
    assert averaged(rewards, bm.BiasCorrected(0.1)).value("s") == pytest.approx(weighted)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.QLearning(alpha=1.5), "alpha must be a number from 0 to 1"),
        (lambda: bm.QLearning(alpha=bm.Linear(2, 0, 10)), "largest alpha"),
        (lambda: bm.QLearning(epsilon=float("nan")), "epsilon"),
        (lambda: bm.QLearning(epsilon=0.1, exploration=bm.Boltzmann()), "only one"),
        (lambda: bm.QLearning(exploration=0.1), "strategy"),
        (lambda: bm.Sarsa(n=2, lam=0.5), "only one"),
        (lambda: bm.Linear(1, 0, 10, per="hour"), "'step', 'episode' or 'visit'"),
    ],
)
def test_bad_settings_are_refused_at_once(make, message):
    with pytest.raises(bm.ModelError, match=message):
        make()
