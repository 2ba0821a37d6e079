"""With no settings, on problems where textbook settings fail."""

import dataclasses

import numpy as np
import pytest

import bellmark as bm
from bellmark.model.policies.table import uniform_policy

HARD = {
    "lake": lambda: bm.from_gymnasium("FrozenLake8x8-v1", discount=0.99),
    "river": lambda: bm.problems.river_swim(40, discount=0.99, start=0),
    "inventory": lambda: bm.problems.inventory(12, 4),
    "bridge": bm.problems.bridge,
    "grid": bm.problems.grid_4x3,
}


def rescaled(mdp, scale, shift):
    table = mdp.transitions._replace(reward=mdp.transitions.reward * scale + shift)
    return dataclasses.replace(mdp, transitions=table)


def score(mdp, learner, steps):
    gaps = [bm.learn(mdp, learner, steps=steps, seed=seed, points=1).gap for seed in range(3)]
    return 1 - np.median(gaps) / bm.evaluate(mdp, uniform_policy(mdp.choices)).gap


@pytest.mark.parametrize("name", HARD)
def test_the_optimum_is_all_but_reached(name):
    mdp = rescaled(HARD[name](), 10_000, 0)
    assert score(mdp, bm.QLearning(), 5_000_000) >= 0.99
    assert score(mdp, bm.ModelBased(), 500_000 if name == "inventory" else 150_000) >= 0.99


@pytest.mark.parametrize("name", ["river", "inventory"])
def test_a_shift_of_all_rewards_changes_only_the_level(name):
    mdp = HARD[name]()
    plain, shifted = (bm.learn(each, steps=20_000) for each in (mdp, rescaled(mdp, 1, 10_000)))
    assert shifted.values - 10_000 / (1 - mdp.discount) == pytest.approx(plain.values, abs=1e-4)


def test_the_values_are_right_too():
    grid = bm.problems.grid_4x3()
    assert bm.learn(grid, bm.QLearning()).values == pytest.approx(bm.solve(grid).values, abs=0.005)


def test_an_action_that_does_nothing_is_not_mistaken_for_the_best():
    def outcomes(state, action):
        return (
            [(1, state, 0)] if action == "wait" else [(0.4, state, 1, True), (0.6, state, 0, True)]
        )

    run = bm.learn(bm.from_function(outcomes, start=0, actions=["wait", "bet"], discount=1))
    assert run.action(0) == "bet"
    assert [run.q(0, "wait"), run.q(0, "bet")] == pytest.approx([0.4, 0.4], abs=0.01)


def test_an_ending_written_as_a_loop_does_not_trap_the_learner():
    moves = np.eye(4)[[[1, 3], [2, 3], [3, 3], [3, 3]]]
    mdp = bm.from_arrays(moves, [[0, 1], [0, 1], [5, 0], [0, 0]], discount=1, start=0)
    assert bm.learn(mdp, steps=2000).value(0) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("simulated", [False, True])
def test_a_trap_does_not_use_up_the_steps(simulated):
    def outcomes(state, action):
        if state == "stuck":
            return [(1, state, 0, False)]
        if action == "risk":
            return [(0.2, "stuck", 0, False), (0.8, state, 1, False)]
        return [(1, state + 1, 1 + 20 * (state == 2), state == 2)]

    def step(state, action, rng):
        first, *others = outcomes(state, action)
        return (first if rng.random() < first[0] else others[0])[1:]

    model = bm.from_function(outcomes, start=0, actions=["risk", "safe"], discount=0.9)
    simulator = bm.from_simulator(lambda rng: 0, step, ["risk", "safe"], discount=0.9)
    for seed in range(3):
        run = bm.learn(simulator if simulated else model, bm.Sarsa(), steps=100_000, seed=seed)
        assert bm.evaluate(model, run).start_value == pytest.approx(1 + 0.9 + 0.81 * 21)


def test_long_episodes_of_a_model_with_no_trap_are_left_whole():
    corridor = bm.from_function(
        lambda place, _: [(1, place + 1, 1, place == 2999)], start=0, actions=["on"], discount=0.5
    )
    assert bm.learn(corridor, bm.Sarsa(), episodes=2).steps == 6000


def test_r_learning_finds_the_gain_of_the_access_queue():
    run = bm.learn(bm.problems.access_control(), bm.RLearning())
    assert run.gain == pytest.approx(2.747642, rel=0.02)
    assert run.gap < 0.01
