"""Each learner makes the same updates as its naive twin, one for one."""

from collections import defaultdict
from functools import partial

import naive_learners as naive
import numpy as np
import pytest

import bellmark as bm

PLAIN = {"alpha": naive.ALPHA, "epsilon": naive.EPSILON}
EVERYTHING = 100_000


def assert_same(trace, twin):
    twin = list(twin)
    assert len(trace) > 100
    assert [(each.state, each.action) for each in trace] == [each[:2] for each in twin]
    assert [each.new for each in trace] == pytest.approx([each[2] for each in twin], abs=1e-10)


def played(learner, **options):
    simulator, episodes = naive.recorded_simulator()
    return bm.learn(simulator, learner, episodes=40, explain=EVERYTHING, **options), episodes


FORMS = [
    ({}, partial(naive.n_step, n=1)),
    ({"n": 4}, partial(naive.n_step, n=4)),
    ({"lam": 0.8}, partial(naive.traced, lam=0.8)),
]


@pytest.mark.parametrize(("form", "twin"), FORMS)
@pytest.mark.parametrize(
    ("kind", "outlook"),
    [(bm.QLearning, naive.best), (bm.Sarsa, naive.chosen), (bm.ExpectedSarsa, naive.expected)],
)
def test_temporal_difference_control(kind, outlook, form, twin):
    run, episodes = played(kind(**PLAIN, **form))
    assert_same(run.trace, twin(episodes, outlook))
    for (state, action), value in {(u.state, u.action): u.new for u in run.trace}.items():
        assert run.q(state, action) == pytest.approx(value)


@pytest.mark.parametrize(
    ("learner", "twin"),
    [
        *[(bm.TD(alpha=naive.ALPHA, **f), partial(t, outlook=naive.best)) for f, t in FORMS],
        (bm.DirectEvaluation(alpha=naive.ALPHA), partial(naive.monte_carlo, first_visit=True)),
    ],
)
def test_prediction(learner, twin):
    run, episodes = played(learner, policy=lambda state: naive.actions(state)[-1])
    assert all(row[1] == naive.actions(row[0])[-1] for episode in episodes for row in episode)
    updates = twin(naive.without_actions(episodes))
    assert_same(run.trace, ((state // 3, None, value) for state, _, value in updates))


@pytest.mark.parametrize("first_visit", [True, False])
def test_monte_carlo_control(first_visit):
    run, episodes = played(bm.MonteCarlo(**PLAIN, first_visit=first_visit))
    assert_same(run.trace, naive.monte_carlo(episodes, first_visit))


def test_double_q():
    run, episodes = played(bm.DoubleQLearning(**PLAIN))
    assert_same(run.trace, naive.double_q(episodes, run.trace))
    assert np.mean([each.name == "Q1" for each in run.trace]) == pytest.approx(0.5, abs=0.1)
    last = {u.name: u.new for u in run.trace if (u.state, u.action) == (0, "a")}
    assert run.q(0, "a") == pytest.approx((last["Q1"] + last["Q2"]) / 2)


@pytest.mark.parametrize("prioritized", [False, True])
def test_dyna(prioritized):
    run, episodes = played(bm.DynaQ(**PLAIN, planning=3, prioritized=prioritized))
    assert len(run.trace) > 3 * run.steps
    assert_same(run.trace, naive.dyna(episodes, run.trace, prioritized))


def test_r_learning():
    simulator, episodes = naive.recorded_simulator(ends=False, average=True)
    run = bm.learn(simulator, bm.RLearning(**PLAIN, beta=0.05), steps=300, explain=EVERYTHING)
    assert_same(run.trace, naive.r_learning(episodes, 0.05))


def test_model_based_solves_the_counted_model():
    simulator, episodes = naive.recorded_simulator()
    run = bm.learn(simulator, bm.ModelBased(), steps=400)
    seen, q = defaultdict(list), defaultdict(float)
    for state, action, *outcome in (row for episode in episodes for row in episode):
        seen[state, action].append(outcome)
    for _ in range(200):
        for pair, outcomes in seen.items():
            targets = [r + (not end) * naive.DISCOUNT * naive.best(q, s) for r, s, end in outcomes]
            q[pair] = sum(targets) / len(targets)
    assert {pair: run.q(*pair) for pair in seen} == pytest.approx(dict(q), abs=1e-5)


@pytest.mark.parametrize("given", [{"k": 2.0}, {"f": lambda u, n: u + 2.0 / n}])
def test_the_exploration_function_is_inside_the_target_but_not_in_the_result(given):
    run, episodes = played(
        bm.QLearning(alpha=naive.ALPHA, exploration=bm.ExplorationFunction(**given))
    )
    hopes, visits, scores = defaultdict(float), defaultdict(int), defaultdict(lambda: 2.0)
    for state, action, reward, next_state, ended in (row for e in episodes for row in e):
        assert scores[state, action] == pytest.approx(naive.best(scores, state))
        target = reward + (not ended) * naive.DISCOUNT * naive.best(scores, next_state)
        hopes[state, action] += naive.ALPHA * (target - hopes[state, action])
        visits[state, action] += 1
        scores[state, action] = hopes[state, action] + 2.0 / (1 + visits[state, action])
    assert_same(run.trace, naive.n_step(episodes, naive.best, 1))
