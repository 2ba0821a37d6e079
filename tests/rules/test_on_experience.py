"""Rules from simulators and logs, whose intervals are checked against the truth."""

import runpy

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.rules.judges import simulator as on_simulator
from bellmark.rules.judges.log_models import LogJudge

MEANS = np.array([[1.0, 0.0], [0.6, 0.3], [0.2, 0.5], [0.5, 0.2], [0.0, 0.8], [0.1, 1.0]])


@pytest.fixture(autouse=True)
def in_a_hurry(monkeypatch):
    """A choice made from few episodes is also the more likely to flatter itself."""
    monkeypatch.setattr(on_simulator.SimulatorJudge, "allowance", 3e7)
    monkeypatch.setattr(on_simulator, "_PLAY", 4e6)
    monkeypatch.setattr(on_simulator, "_FINAL", 1e7)
    monkeypatch.setattr(LogJudge, "allowance", 1e7)


def worth(policy):
    shares = [policy.probabilities(state) for state in range(6)]
    return np.mean([sum(p * MEANS[s, a] for a, p in shares[s].items()) for s in range(6)])


def one_decision():
    def step(state, action, rng):
        return state, MEANS[state, action] + rng.normal(size=2)[action], True

    return bm.from_simulator(
        lambda rng: int(rng.integers(6)), step, [0, 1], discount=1, compile=False
    )


def check_coverage(cases, widest):
    assert sum(truth in interval for truth, interval in cases) >= 0.85 * len(cases)
    assert np.median([interval.high - interval.low for _, interval in cases]) < widest
    assert abs(np.mean([truth - interval.estimate for truth, interval in cases])) < widest / 6


def test_intervals_hold_on_a_simulator():
    best = bm.Policy(dict(enumerate(MEANS.argmax(axis=1).tolist())))
    rules = [bm.rule(one_decision(), best, 2, seed=seed) for seed in range(20)]
    check_coverage([(worth(best) - worth(each), each.gap) for each in rules], 0.2)
    check_coverage([(worth(each), each.start_value) for each in rules], 0.3)


def test_intervals_hold_on_a_log():
    gaps, values = [], []
    for seed in range(14):
        log = bm.simulate(one_decision(), episodes=900, seed=seed)
        advice = bm.recommend(log)
        short = bm.rule(log, advice, 2)
        gaps.append((worth(advice.policy) - worth(short), short.gap))
        values.append((worth(short), short.start_value))
    check_coverage(gaps, 0.25)
    check_coverage(values, 0.3)


def test_a_table_is_shortened_on_a_simulator_of_costs(monkeypatch, tmp_path):
    def step(stock, order, rng):
        left = stock + order - int(rng.integers(4))
        return max(left, 0), 6 * (order > 0) + max(left, -8 * left), False

    monkeypatch.setattr(on_simulator.SimulatorJudge, "allowance", 1e8)
    monkeypatch.setattr(on_simulator, "_PLAY", 1e7)
    settings = {"discount": 0.8, "minimize": True, "state_names": ["stock"]}
    shop = bm.from_simulator(lambda rng: 0, step, lambda s: range(9 - s), compile=False, **settings)
    wasteful = {stock: 8 - stock for stock in range(9)}
    short = bm.rule(shop, wasteful, 2)
    assert short.gap.high < 0 < short.start_value.low  # it costs less than what it shortens
    assert all(short.action(stock) in shop.actions(stock) for stock in range(9))
    bm.export(short, tmp_path / "policy.py")
    assert runpy.run_path(str(tmp_path / "policy.py"))["actions"](range(9)) == short.actions(
        range(9)
    )


def test_a_compiled_rule_plays_as_the_rule_does(monkeypatch, tmp_path):
    pole = bm.problems.cart_pole()
    monkeypatch.setattr(on_simulator, "_PLAY", 1e6)
    short = bm.rule(pole, lambda state: int(state[2] + 0.5 * state[3] > 0), 2)
    judged = bm.evaluate(pole, short, episodes=3)
    assert judged.score.estimate > 150
    assert bm.evaluate(pole, lambda state: short.action(state), episodes=3).score == judged.score
    bm.save(short, tmp_path / "rule.bm")
    assert (loaded := bm.load(tmp_path / "rule.bm")).gap == short.gap
    assert str(loaded) == str(short)


def test_a_wide_log_gives_a_rule_on_the_columns_that_matter():
    rng = np.random.default_rng(0)
    risk, noise = rng.normal(size=(2, 3000))
    blank, called = rng.random((2, 3000)) < [[0.2], [0.5]]
    rows = pl.DataFrame(
        {
            "noise": noise,
            "risk": np.where(blank, np.nan, risk),
            "action": np.where(called, "call", "wait"),
            "reward": called * np.where(blank, -1, risk - 0.5) + 0.2 * rng.normal(size=3000),
        }
    )
    short = bm.rule(bm.from_log(rows, columns={"state": ["noise", "risk"]}, horizon=1), leaves=4)
    assert short.leaves == 2
    assert "blank or" in str(short)
    assert "noise" not in str(short)
    assert short.gap.high < 0.05
    today = bm.apply(short, {"risk": [0.2, 0.8, None]})
    assert today["action"].to_list() == ["wait", "call", "wait"]


def test_a_practice_that_never_varies_is_put_into_words():
    model = bm.problems.machine_replacement(max_steps=30)
    log = bm.simulate(model, solution := bm.solve(model), steps=2000)
    short = bm.rule(log)
    assert (short.leaves, "available" in str(short)) == (2, False)
    assert short.actions(log.states) == solution.policy.actions(log.states)


def test_where_the_log_cannot_tell_the_gap_has_no_bound():
    log = bm.simulate(one_decision(), lambda state: 0 if state else {0: 0.5, 1: 0.5}, episodes=300)
    short = bm.rule(log, lambda state: 1)
    assert (short.gap.low, short.gap.high) == (-np.inf, np.inf)
    assert "cannot be told" in repr(bm.summarize(short))
