"""Measures and durations on models, against dense algebra, from every builder."""

import numpy as np
import pytest
from scipy import sparse
from terms.naive_terms import (
    ACTIONS,
    NAMES,
    OUTCOMES,
    STATES,
    all_of,
    best_worth,
    model_of,
    random_rules,
    worth,
)

import bellmark as bm

OBJECTIVES = [
    {"discount": 0.9},
    {"discount": 0.0},
    {"discount": 1},
    {"average": True},
    {"average": True, "minimize": True},
    {"horizon": 4, "discount": 0.8},
]
timed = pytest.mark.parametrize("time", [{}, {"duration": "days"}], ids=["steps", "days"])


@timed
@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_a_random_policy_has_the_measures_of_dense_algebra(objective, time):
    for seed in range(6):
        rules = random_rules(seed, 0 if "average" in objective else 0.1)
        shares = np.random.default_rng(seed).dirichlet(np.ones(ACTIONS), STATES)
        found = bm.evaluate(model_of(rules, **objective, **time), shares)
        assert all_of(found) == pytest.approx(worth(rules, shares, **objective, **time)[0])


@timed
@pytest.mark.parametrize("objective", OBJECTIVES[:-1], ids=str)
def test_the_solution_is_the_best_of_all_policies_within_its_bound(objective, time):
    for seed in range(6):
        rules = random_rules(seed, 0 if "average" in objective else 0.1)
        best = bm.solve(model_of(rules, **objective, **time), tol=1e-9)
        right = best_worth(rules, **objective, **time)
        assert abs(best.start_value - right[0]) <= best.error_bound + 1e-13
        assert all_of(best) == pytest.approx(right)
        for state in range(STATES):
            q = [best.q(state, action) for action in range(ACTIONS)]
            assert q == pytest.approx(best.q_array()[state])
            assert q[best.action(state)] == pytest.approx(best.value(state), abs=1e-6)


def by_dynamics(rules, **settings):
    table = rules.tolist()

    def step(state, action, noise):
        _, to, reward, lost, days, ends = table[state][action][noise]
        return int(to), (reward, lost, days), ends > 0

    return bm.from_dynamics(
        step,
        states=range(STATES),
        actions=range(ACTIONS),
        noise=list(range(OUTCOMES)),
        chance=lambda state, action, noise: table[state][action][noise][0],
        start=0,
        measures=NAMES,
        **settings,
    )


@timed
@pytest.mark.parametrize("how", [{}, {"compile": True}, {"store": False}], ids=str)
def test_dynamics_give_the_same_measures(how, time):
    rules, objective = random_rules(1, 0.1), {"discount": 0.9, **time}
    if time and "store" in how:
        with pytest.raises(bm.ModelError, match="needs its table"):
            by_dynamics(rules, **objective, **how)
        return
    best = bm.solve(by_dynamics(rules, **objective, **how))
    assert all_of(best) == pytest.approx(best_worth(rules, **objective))


def test_a_compiled_function_gives_the_table_that_python_does():
    rules = random_rules(2, 0.1)
    fast, slow = (model_of(rules, discount=0.9, compile=wish) for wish in (True, False))
    assert fast.compiled
    assert fast.to_frame().equals(slow.to_frame())


def test_outcomes_that_differ_only_in_a_measure_stay_apart():
    outcomes = [(0.25, 0, (1, 0)), (0.25, 0, (1, 0)), (0.5, 0, (1, 4))]
    model = bm.from_function(lambda *_: outcomes, actions=[0], start=0, measures="x", discount=0.5)
    assert model.to_frame().select("probability", "x").rows() == [(0.5, 0), (0.5, 4)]


def test_the_reward_and_measures_may_come_as_an_array():
    def outcomes(state, action):
        return [(1, 0, np.array([1.0, 2]))]

    model = bm.from_function(outcomes, actions=[0], start=0, measures=["x"], discount=0.5)
    assert all_of(bm.solve(model)) == pytest.approx([2, 4])


def test_arrays_take_a_measure_in_any_form_of_the_reward():
    P = np.array([[[0.5, 0.5, 0], [0, 0.5, 0.5], [1, 0, 0]], np.eye(3)[[1, 2, 0]]])
    R, per_state = np.array([[1, -np.inf], [1, -np.inf], [1, -np.inf]]), np.array([1.0, 2, 4])
    per_move = np.tile(per_state[:, None], (2, 1, 3))
    measures = {
        "state": per_state,
        "pair": np.column_stack([per_state, np.full(3, np.nan)]),
        "move": per_move,
        "sparse": [sparse.csr_array(each) for each in per_move],
        "labelled": {2: 4.0, 0: 1.0, 1: 2.0},
    }
    measures = {f"by {name}": each for name, each in measures.items()}
    best = bm.solve(bm.from_arrays(P, R, measures=measures, average=True))
    assert list(best.measures.values()) == pytest.approx([0.4 * 1 + 0.4 * 2 + 0.2 * 4] * 5)
    with pytest.raises(bm.ModelError, match="'days' has no array"):
        bm.from_arrays(P, R, duration="days", average=True)
    with pytest.raises(bm.ModelError, match=r"'lost' is read as R is.*shape \(5,\)"):
        bm.from_arrays(P, R, measures={"lost": np.ones(5)}, average=True)


@pytest.mark.parametrize(
    ("paid", "settings", "said"),
    [
        ((1, 2), {}, "name them with measures="),
        (1, {"measures": ["lost"]}, r"\(reward, lost\) in the reward's place"),
        ((1, 2, 3), {"measures": ["lost"]}, r"\(reward, lost\) in the reward's place"),
        ((1, np.nan), {"measures": ["lost"]}, "the measure 'lost' .* is nan"),
        ((1, -1), {"duration": "days"}, "'days' .* is -1. Give a finite number, 0 or more"),
        ((1, 0), {"duration": "days"}, "always 0"),
        ((1, 1, 1), {"measures": ["a", "a"]}, "is taken"),
        ((1, 1), {"measures": ["reward"]}, "is taken"),
        ((1, 1), {"measures": [7]}, "named by text"),
        (1, {"measures": [f"m{at}" for at in range(33)]}, "the limit is 32"),
    ],
)
def test_faults_in_measures_are_named(paid, settings, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_function(
            lambda s, a: [(1, 1 - s, paid)], actions=[0], start=0, average=True, **settings
        )


def test_the_duration_can_be_chosen_later_among_the_measures():
    rules = random_rules(3)
    model = model_of(rules, average=True).replace(duration="days")
    assert str(model.objective) == "average per unit of time"
    assert all_of(bm.solve(model)) == pytest.approx(best_worth(rules, average=True, duration=True))
    with pytest.raises(bm.ModelError, match="no measure 'hours'"):
        model.replace(duration="hours")
    with pytest.raises(bm.ModelError, match="no measure 'lost'"):
        bm.problems.forest(measures=["lost"])


def test_measures_are_saved_and_shown(tmp_path):
    best = bm.solve(model_of(random_rules(4), discount=0.9, duration="days"))
    bm.save(best, tmp_path / "best.bm")
    again = bm.load(tmp_path / "best.bm")
    assert (again.measures, again.mdp.objective) == (best.measures, best.mdp.objective)
    assert f"{best.measures['lost']:.7g}" in str(bm.summarize(again))
