"""The classic problems have their published answers."""

import numpy as np
import pytest

import bellmark as bm
from bellmark import problems

NAMES = [
    "forest",
    "inventory",
    "machine_replacement",
    "tandem_queue",
    "access_control",
    "gambler",
    "car_rental",
    "cliff",
    "windy_grid",
    "random_walk",
    "river_swim",
    "garnet",
    "dyna_maze",
    "maximization_bias",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_objective_replaces_the_default(name):
    mdp = getattr(problems, name)(horizon=2)
    assert (mdp.discount, mdp.objective.horizon, mdp.objective.average) == (1, 2, False)
    assert bm.solve(mdp).policy.stages == 2


def test_forest():
    assert bm.solve(problems.forest()).values == pytest.approx([26.244, 29.484, 33.484])
    assert bm.solve(problems.forest(average=True)).gain == pytest.approx(3.24)


def test_inventory():
    assert bm.solve(problems.inventory(horizon=3)).values.tolist() == [
        4.1875,
        8.0625,
        12.125,
        14.1875,
    ]
    assert bm.solve(problems.inventory(average=True)).gain == pytest.approx(2.204545, abs=1e-6)
    sales = problems.inventory(40, 3.0, 0, 0, 0, price=1).outcomes(40, 0)
    assert sum(each.probability * each.reward for each in sales) == pytest.approx(3)


def test_gambler():
    best = bm.solve(problems.gambler())
    assert [best.value(capital) for capital in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64])
    assert (best.best_actions(51), best.best_actions(64)) == ((1, 49), (11, 14, 36))


def test_car_rental():
    best = bm.solve(problems.car_rental())
    values = [best.value((cars, cars)) for cars in (0, 10, 20)]
    assert values == pytest.approx([421.4141, 574.9483, 636.9896], abs=5e-5)


def test_access_control():
    assert bm.solve(problems.access_control()).gain == pytest.approx(2.747642, abs=1e-6)


def test_random_walk():
    assert bm.solve(problems.random_walk()).values[1:-1] == pytest.approx(np.arange(-9, 10) / 10)


def test_river_swim():
    published = [1530.9640, 2097.9877, 3064.0281, 4520.8668, 6680.8748, 9875.2755]
    assert bm.solve(problems.river_swim()).values == pytest.approx(published, abs=5e-5)


def test_a_machine_is_replaced_from_some_level_on():
    best = bm.solve(problems.machine_replacement())
    actions = [best.action(level) for level in range(10)]
    assert actions == sorted(actions)
    assert best.value(9) == pytest.approx(20 + 0.95 * best.value(0))


def test_a_tandem_queue_admits_when_empty_and_rejects_when_crowded():
    best = bm.solve(problems.tandem_queue(30))
    assert (best.action((0, 0)), best.action((29, 29))) == ("admit-slow", "reject-slow")


def test_the_bets_of_maximization_bias_are_noisy_and_lose():
    mdp = problems.maximization_bias()
    chances, _, rewards, _ = zip(*mdp.outcomes("B", "bet 1"), strict=True)
    assert np.dot(chances, (np.array(rewards) + 0.1) ** 2) == pytest.approx(1)
    assert bm.solve(mdp).q("A", "left") == pytest.approx(-0.1)


def test_a_garnet_is_fixed_by_its_seed():
    first, again, other = (problems.garnet(seed=seed).pair_reward for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("name", "value"), [("cliff", -13), ("windy_grid", -15), ("dyna_maze", 0.95**13)]
)
def test_a_gridworld_has_its_shortest_path_and_its_map(name, value):
    mdp = getattr(problems, name)()
    assert bm.solve(mdp).start_value == pytest.approx(value)
    assert mdp.states[mdp.grid.cells[-1, 0]] == (1, 1)
    assert mdp.grid.directions == mdp.choices.actions
