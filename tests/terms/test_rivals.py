"""Numbers that would change a model's answer are never passed over, or read as something else."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import bellmark as bm

MOVES = {"state": ["free"] * 2, "action": ["small", "large"], "next_state": ["free"] * 2}
JOBS = MOVES | {"probability": [1, 1], "reward": [2, 5]}
PUMP = {"state": ["up", "down"], "action": ["run", "fix"], "next_state": ["down", "up"]}
PUMP |= {"rate": [0.1, 2], "cost": [0, 50]}


def gain(table, **given):
    return bm.solve(bm.from_table(table, average=True, **given)).gain


@pytest.mark.parametrize(
    "header",
    ["rate", "Rate (per hour)", "cost", "HoldingCost", "cost_rate", "Sojourn time", "days"],
)
def test_a_column_that_may_change_the_answer_is_asked_about(header, tmp_path):
    pd.DataFrame(JOBS | {header: [1, 10]}).to_csv(path := tmp_path / "jobs.csv", index=False)
    with pytest.raises(bm.ModelError, match="To leave it out") as asked:
        gain(path)
    assert f"columns={ {header: None} }" in str(asked.value)
    assert gain(path, columns={header: None}) == pytest.approx(5)


def test_each_answer_gives_its_own_model():
    assert gain(JOBS | {"rate": [10, 1]}, columns={"probability": None}) == pytest.approx(20)
    assert gain(JOBS | {"days": [1, 10]}, duration="days") == pytest.approx(2)
    assert gain(JOBS | {"cost": [1, 10]}, measures=["cost"]) == pytest.approx(5)
    assert gain(JOBS | {"cost": [1, 10]}, columns={"reward": "reward"}) == pytest.approx(5)
    both = MOVES | {"p": [1, 1], "profit": [2, 5], "cost": [1, 10]}
    assert gain(both, columns={"cost": None}) == pytest.approx(5)


@pytest.mark.parametrize(
    "more",
    [{"revenue": [3, 15], "cost": [1, 10]}, {"cost centre": ["north", "south"]}, {"id": [1, 2]}],
)
def test_workings_and_remarks_need_no_answer(more):
    assert gain(JOBS | more) == pytest.approx(5)


@pytest.mark.parametrize("header", ["holding cost", "revenue", "year", "timestamp"])
def test_a_profit_is_already_net_and_a_date_is_no_duration(header):
    assert gain(MOVES | {"p": [1, 1], "profit": [2, 5], header: [1, 10]}) == pytest.approx(5)


def test_time_is_not_asked_about_where_it_changes_nothing():
    assert bm.solve(bm.from_table(JOBS | {"days": [1, 10]}, horizon=2)).start_value == 10


@pytest.mark.parametrize("header", ["cost per hour", "Cost/hour", "holding cost rate"])
def test_what_may_accrue_is_asked_about(header):
    with pytest.raises(bm.ModelError, match="If it accrues"):
        gain(PUMP | {header: [1, 100]}, minimize=True, columns={"reward": "cost"})
    paid = gain(PUMP | {header: [1, 100]}, minimize=True, columns={"reward_rate": header})
    assert paid == pytest.approx((10 * 1 + 0.5 * 100 + 50) / 10.5)


@pytest.mark.parametrize("minimize", [None, True])
def test_a_reward_is_not_added_to_a_cost(minimize):
    with pytest.raises(bm.ModelError, match="only one holds costs"):
        gain(PUMP | {"reward_rate": [1, 100]}, minimize=minimize)


@pytest.mark.parametrize("header", ["cost", "stage"])
def test_rewards_given_apart_are_asked_about_too(header):
    table = MOVES | {"p": [1, 1]}
    rewards = {"action": ["small", "large"], "reward": [2, 5], header: [1, 2]}
    with pytest.raises(bm.ModelError, match="To leave it out"):
        gain(table, rewards=rewards)
    assert gain(table, rewards=rewards, columns={header: None}) == pytest.approx(5)


COSTS = pd.Series([1.0, 2.0], name="cost")


@pytest.mark.parametrize("R", [COSTS, COSTS.to_frame(), {"wait": COSTS}])
def test_an_array_of_costs_is_not_maximised_by_an_oversight(R):
    with pytest.raises(bm.ModelError, match="seems to hold costs"):
        bm.from_arrays({"wait": np.eye(2)}, R, discount=0.5)


def test_a_series_of_costs_is_taken_in_the_sense_that_is_stated():
    for minimize in (True, False):
        mdp = bm.from_arrays([np.eye(2)], COSTS, discount=0.5, minimize=minimize)
        assert bm.solve(mdp).values == pytest.approx([2, 4])
    costs = COSTS.set_axis(["small", "large"])
    with pytest.raises(bm.ModelError, match="seems to hold costs"):
        gain(MOVES | {"p": [1, 1]}, rewards=costs)
    assert gain(MOVES | {"p": [1, 1]}, rewards=costs, minimize=True) == pytest.approx(1)


PAID = namedtuple("Paid", "profit waste lost")(1, 2, 3)
BUILDERS = [
    lambda **given: bm.from_function(lambda s, a: [(1, 0, PAID)], start=0, **given),
    lambda **given: bm.from_rates(lambda s, a: [(1, 0, PAID)], start=0, **given),
    lambda **given: bm.from_dynamics(
        lambda s, a, w: ((0,), PAID), states={"x": [0]}, noise={0: 1}, **given
    ),
    lambda **given: bm.from_simulator(lambda rng: 0, lambda s, a, rng: (0, PAID, False), **given),
]


@pytest.mark.parametrize("build", BUILDERS)
def test_named_amounts_are_never_swapped(build):
    def logged(measures):
        return bm.simulate(build(actions=[0], average=True, measures=measures), "random", steps=3)

    assert list(logged(["waste", "lost"]).measures["lost"]) == [3, 3, 3]
    with pytest.raises(bm.ModelError, match=r"\(reward, lost, waste\)"):
        logged(["lost", "waste"])
