import numpy as np
import pytest

import bellmark as bm

SEEDS = range(30)


def bandit(*rewards):
    return bm.from_function(
        lambda state, arm: [(1, state, rewards[arm], True)],
        start=0,
        actions=range(len(rewards)),
        discount=1,
    )


def shares(learner, *rewards, steps=100_000):
    return bm.learn(bandit(*rewards), learner, steps=steps).estimates.visits[0] / steps


def test_epsilon_greedy_spreads_epsilon_over_all_actions():
    learner = bm.QLearning(alpha=0.5, epsilon=0.3)
    assert shares(learner, 1, 3, 2) == pytest.approx([0.1, 0.8, 0.1], abs=0.01)


def test_ties_are_broken_at_random():
    assert shares(bm.QLearning(alpha=0.5, epsilon=0), 0, 0, 0) == pytest.approx(
        [1 / 3] * 3, abs=0.01
    )


@pytest.mark.parametrize("shift", [0, 1e6])
def test_boltzmann_follows_the_softmax(shift):
    learner = bm.QLearning(alpha=1, initial=shift, exploration=bm.Boltzmann(2))
    weights = np.exp(np.array([1, 3, 2]) / 2)
    found = shares(learner, 1 + shift, 3 + shift, 2 + shift)
    assert found == pytest.approx(weights / weights.sum(), abs=0.01)


def test_boltzmann_is_exact_where_its_rough_weights_are_worst():
    rewards = np.log([1, 2**-0.56, 2**-3.56, 1e-3])
    found = shares(bm.QLearning(alpha=1, exploration=bm.Boltzmann(1)), *rewards, steps=4_000_000)
    assert found == pytest.approx(np.exp(rewards) / np.exp(rewards).sum(), abs=0.001)


def test_boltzmann_at_temperature_zero_is_greedy():
    assert shares(bm.QLearning(exploration=bm.Boltzmann(0)), -1, 0, -2)[1] > 0.999


def test_a_falling_epsilon_ends_greedy():
    learner = bm.QLearning(alpha=0.5, epsilon=bm.Linear(1, 0, over=20_000))
    assert shares(learner, 0, 1)[0] == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_novelty_takes_its_share_of_the_steps(share):
    # Of the other steps, the best arm gets half, and its quarter of the rest.
    best = shares(bm.QLearning(exploration=bm.Novelty(share)), 0, 1, 0, 0)[1]
    assert best == pytest.approx(share / 4 + (1 - share) * 0.625, abs=0.02)


def test_an_optimistic_start_tries_everything_and_reports_no_optimism():
    learner = bm.QLearning(alpha=0.5, exploration=bm.OptimisticStart(100))
    run = bm.learn(bandit(2, 2, 2), learner, steps=3)
    assert [run.q(0, arm) for arm in range(3)] == [1, 1, 1]


def share_of_seeds(problem, learner, judge, **budget):
    return np.mean([judge(bm.learn(problem, learner, seed=s, points=1, **budget)) for s in SEEDS])


def test_the_exploration_function_finds_the_far_end_of_the_bridge():
    def crosses(run):
        return run.action((2, 2)) == "east"

    bridge, hopeful = bm.problems.bridge(), bm.ExplorationFunction(k=20)
    assert (
        share_of_seeds(bridge, bm.QLearning(alpha=0.5, epsilon=0.05), crosses, episodes=300) < 0.2
    )
    assert (
        share_of_seeds(bridge, bm.QLearning(alpha=0.5, exploration=hopeful), crosses, episodes=300)
        == 1
    )


def test_sarsa_takes_the_safe_path_and_q_learning_the_edge():
    def hugs_the_edge(run):
        return all(run.action((x, 2)) == "east" for x in range(1, 12))

    cliff, plain = bm.problems.cliff(), {"alpha": 0.1, "epsilon": 0.1}
    assert share_of_seeds(cliff, bm.QLearning(**plain), hugs_the_edge, episodes=1500) == 1
    assert share_of_seeds(cliff, bm.Sarsa(**plain), hugs_the_edge, episodes=1500) == 0


def test_double_q_removes_maximisation_bias():
    def went_left(run):
        return run.steps / run.episodes - 1

    problem, plain = bm.problems.maximization_bias(), {"alpha": 0.1, "epsilon": 0.1}
    assert share_of_seeds(problem, bm.QLearning(**plain), went_left, episodes=100) > 0.55
    assert share_of_seeds(problem, bm.DoubleQLearning(**plain), went_left, episodes=100) < 0.35
