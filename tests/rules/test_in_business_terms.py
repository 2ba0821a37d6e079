"""Rules under limits, with measures, in continuous time and on models that depend on the stage."""

import runpy
from collections import namedtuple
from itertools import product

import numpy as np
import pytest
from planning.limits.programs import shop

import bellmark as bm


def reordering(low, high):
    return lambda state: (high - state.stock) * (state.stock <= low)


@pytest.fixture(scope="module")
def every_s_s_rule():
    mdp = shop()
    return [
        bm.evaluate(mdp, reordering(low, high)) for low, high in product(range(7), range(9, 24))
    ]


@pytest.mark.parametrize("limits", [{"lost": 0.25}, {"lost": 0.05}, {"lost": 0.25, "orders": 0.27}])
def test_two_cases_are_the_best_s_s_rule_that_keeps_the_limits(limits, every_s_s_rule):
    short, best = bm.rule(mdp := shop(), leaves=2, at_most=limits), bm.solve(mdp, at_most=limits)
    kept = [x for x in every_s_s_rule if all(x.measures[name] <= limits[name] for name in limits)]
    assert short.start_value <= min(each.gain for each in kept) + 1e-9
    assert short.measures == pytest.approx(bm.evaluate(mdp, short).measures)
    assert all(short.measures[name] <= limits[name] for name in limits)
    assert short.gap == pytest.approx(short.start_value - best.gain)


def test_a_solution_brings_its_limits_and_the_rule_is_saved_with_them(tmp_path):
    best = bm.solve(mdp := shop(discount=0.9), at_most={"lost": 2})
    short = bm.rule(mdp, best, leaves=2)
    assert short.measures["lost"] <= 2
    bm.save(short, tmp_path / "rule.bm")
    again = bm.load(tmp_path / "rule.bm")
    assert (again.limits, again.measures, again.problem) == (best.limits, short.measures, None)
    assert "'lost' at most 2" in str(bm.summarize(again))


def test_a_limit_that_needs_lots_drawn_has_no_rule():
    mill = bm.from_function(
        lambda state, speed: [(1, state, (speed, speed))],
        start="on",
        actions=[0, 1],
        measures=["wear"],
        average=True,
    )
    with pytest.raises(bm.ModelError, match="No rule of up to 8 cases was found that keeps 'wear'"):
        bm.rule(mill, at_most={"wear": 0.6}, at_least={"wear": 0.4})
    with pytest.raises(bm.ModelError, match="Only a model"):
        bm.rule(bm.simulate(mill, "random", steps=10), at_most={"wear": 0.6})


def naor(**settings):
    def events(queue, action):
        joins = action == "admit" and queue < 40
        yield 4, queue + joins, 10 * joins
        if queue:
            yield 5, queue - 1, 0

    return bm.from_rates(
        events,
        actions=["reject", "admit"],
        start=0,
        reward_rate=lambda queue, action: -2 * queue,
        state_names=["queue"],
        **settings,
    )


def test_naors_threshold_is_found_in_continuous_time():
    short = bm.rule(naor(average=True))
    assert short.start_value == pytest.approx(33.240198)
    assert (short.leaves, short.actions([7, 8])) == (2, ["admit", "reject"])
    assert bm.rule(naor(discount=0.8)).gap == 0


def seasons():
    def outcomes(stock, order, stage):
        for demand in (0, 4) if stage >= 3 else (0, 1):
            left, lost = max(stock + order - demand, 0), max(demand - stock - order, 0)
            yield 0.5, left, (0.1 * order + left + 3 * lost, lost)

    return bm.from_function(
        outcomes,
        states=range(9),
        actions=lambda stock, stage: range(min(9 - stock, 2 if stage == 4 else 9)),
        horizon=6,
        minimize=True,
        measures=["lost"],
        state_names=["stock"],
        start=0,
    )


def test_a_rule_follows_the_stages_and_what_each_offers(tmp_path):
    short, mdp = bm.rule(seasons()), seasons()
    assert short.gap == 0
    assert "stage" in str(short)
    assert short.start_value == pytest.approx(bm.solve(mdp).start_value)
    assert bm.evaluate(mdp, short).start_value == pytest.approx(short.start_value)
    assert (short.action(0, stage=3), short.action(0, stage=4)) == (4, 1)
    bm.export(short, tmp_path / "policy.py")
    action = runpy.run_path(tmp_path / "policy.py")["action"]
    for stage in range(6):
        chosen = [short.action(stock, stage) for stock in range(9)]
        assert chosen == short.actions(range(9), stage) == [action(x, stage) for x in range(9)]


def test_a_rule_from_another_model_takes_what_each_stage_offers():
    eager = bm.from_function(
        lambda stock, order: [(1, stock, order)],
        states=range(9),
        actions=range(5),
        state_names=["stock"],
        discount=0.5,
    )
    mdp, short = seasons(), bm.rule(eager)
    by_hand = lambda state, stage: min(short.action(state), max(mdp.actions(state, stage)))  # noqa: E731
    assert bm.evaluate(mdp, short).start_value == bm.evaluate(mdp, by_hand).start_value


def test_a_rule_keeps_a_limit_over_the_stages():
    mdp, most = seasons(), 0.9 * bm.solve(seasons()).measures["lost"]
    short, best = (
        bm.rule(mdp, at_most={"lost": most}, leaves=4),
        bm.solve(mdp, at_most={"lost": most}),
    )
    assert max(short.measures["lost"], best.measures["lost"]) <= most
    assert best.start_value <= short.start_value <= 1.2 * best.start_value


@pytest.mark.parametrize(
    "settings", [pytest.param({"average": True}, marks=pytest.mark.exhaustive), {"discount": 0.95}]
)
def test_on_a_simulator_a_rule_goes_by_time_and_has_its_measures(settings):
    def step(job, speed, rng):
        """The slow way earns more in a step, and less in a day."""
        pay, days = (3, 4) if speed == "slow" else (2, 1)
        return int(rng.integers(3)), (pay + rng.normal(), speed == "fast", days), False

    named = {"measures": ["rushed"], "duration": "days", "compile": False, **settings}
    works = bm.from_simulator(lambda rng: 0, step, ["slow", "fast"], **named)
    short = bm.rule(works, lambda job: "slow", leaves=1)
    per_day = 1 if "average" in settings else 20
    assert short.action(0) == "fast"
    assert short.start_value.estimate == pytest.approx(2 * per_day, rel=0.03)
    assert short.measures["rushed"].estimate == pytest.approx(per_day, rel=0.01)
    assert -np.inf < short.gap.low < short.gap.high < 0


def test_on_a_simulator_a_rule_takes_only_what_the_stage_offers():
    def step(state, sold, rng, stage):
        return state, sold + rng.normal(), False

    def amounts(state, stage):
        return range(2 + stage)

    market = bm.from_simulator(lambda rng: 0, step, amounts, horizon=3, compile=False)
    short = bm.rule(market, lambda state, stage: 1 + stage, leaves=1)
    assert [short.action(0, stage) for stage in range(3)] == [1, 2, 3]


@pytest.mark.exhaustive
def test_on_a_simulator_a_rule_keeps_away_from_infeasible_actions():
    def step(stock, sold, rng):
        return (
            min(stock - sold + int(rng.integers(3)), 3),
            sold if sold <= stock else -np.inf,
            False,
        )

    stall = bm.from_simulator(lambda rng: 1, step, range(4), horizon=5, compile=False)
    short = bm.rule(stall, lambda stock: stock, leaves=4)
    assert all(short.action(stock, stage) <= stock for stock in range(3) for stage in range(1, 5))
    assert short.start_value.low > 0


def test_a_rule_takes_what_a_limit_allows_where_prices_favour_all_or_nothing():
    mdp = bm.from_function(
        lambda size, grow: [(1, size + grow, (0, grow))],
        actions=lambda size: [0, 1] if size < 3 else [0],
        start=0,
        horizon=3,
        final_values=lambda size: size**2,
        measures=["spent"],
    )
    assert bm.rule(mdp, at_most={"spent": 2}, leaves=2).start_value == 4


def test_heymans_n_policy_under_a_limit_on_the_queue():
    def events(state, action):
        queue, on = state[0], action == "on"
        yield 3, (min(queue + 1, 60), on), (50 * (on and not state[1]), 0)
        if on and queue:
            yield 5, (queue - 1, on), (50 * (not state[1]), 0)

    server = bm.from_rates(
        events,
        actions=lambda state: ["off", "on"][state[0] == 60 :],
        reward_rate=lambda state, action: (2 * state[0] + 60 * (action == "on"), state[0]),
        start=(0, False),
        state_names=["queue", "running"],
        measures=["waiting"],
        average=True,
        minimize=True,
    )
    # To start at N leaves 1 + N / 2 waiting, and costs 38 + N + 60 / N.
    short = bm.rule(server, at_most={"waiting": 3.2}, leaves=4)
    assert short.start_value == pytest.approx(38 + 4 + 60 / 4)
    assert "not" not in str(short)


def test_a_loaded_rule_finds_its_parts_among_other_columns(tmp_path):
    bm.save(short := bm.rule(shop(), leaves=2), tmp_path / "rule.bm")
    cases = {"shelf": [30, 0], "stock": [0, 30]}
    chosen = bm.apply(bm.load(tmp_path / "rule.bm"), cases)["action"].to_list()
    assert chosen == [short.action((0,)), short.action((30,))]


def test_an_action_with_named_parts_is_said_with_their_names():
    order = namedtuple("Order", "regular express")
    mdp = bm.from_function(
        lambda state, action: [(1, state, action.regular)],
        actions=[order(0, 1), order(2, 0)],
        start=0,
        discount=0.5,
    )
    assert str(bm.rule(mdp)) == "Always choose (regular=2, express=0)."
