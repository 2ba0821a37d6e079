import numpy as np
import pandas as pd
import pytest

import bellmark as bm

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(4), (4, 3)), RNG.normal(size=(4, 3))
STATES, ACTIONS = list("wxyz"), ["run", "fix", "buy"]
MODEL = bm.from_arrays(P, R, states=STATES, actions=ACTIONS, discount=0.9)
SIGMA = np.array([2, 0, 1, 1])
SHARES = RNG.dirichlet(np.ones(3), 4)


def worth(shares):
    return np.linalg.solve(
        np.eye(4) - 0.9 * np.einsum("sa,sat->st", shares, P), (shares * R).sum(1)
    )


@pytest.mark.parametrize(
    "policy",
    [
        SIGMA,
        SIGMA.tolist(),
        SIGMA.astype(float),
        np.eye(3)[SIGMA],
        [ACTIONS[at] for at in SIGMA],
        pd.Series([ACTIONS[at] for at in SIGMA], STATES)[::-1],
    ],
)
def test_an_action_for_each_state(policy):
    assert bm.evaluate(MODEL, policy).values == pytest.approx(worth(np.eye(3)[SIGMA]))


def test_probabilities_go_in_and_come_out():
    for policy in SHARES, pd.DataFrame(SHARES, STATES, ACTIONS).iloc[::-1, ::-1]:
        assert bm.evaluate(MODEL, policy).values == pytest.approx(worth(SHARES))
    assert bm.read_policy(SHARES, MODEL).to_array() == pytest.approx(SHARES)


def test_every_verb_takes_an_array():
    assert bm.markov_chain(MODEL, SIGMA).matrix.toarray() == pytest.approx(P[range(4), SIGMA])
    log = bm.simulate(MODEL, SIGMA, steps=50)
    assert (log.action == SIGMA[log.state]).all()
    assert (
        bm.evaluate(log, SIGMA).start_value
        == bm.evaluate(log, bm.read_policy(SIGMA, log)).start_value
    )


def test_what_a_learner_found_as_arrays():
    run = bm.learn(MODEL, bm.QLearning(), steps=2000)
    assert run.q_array().tolist() == [[run.q(s, a) for a in run.all_actions] for s in run.states]
    assert run.q_array().argmax(axis=1).tolist() == run.policy.to_array().tolist()


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 3}, {"minimize": True}])
def test_the_best_policy_and_q_as_arrays(objective):
    model = bm.problems.grid_4x3(discount=0.9).replace(**objective)
    best, sign = bm.solve(model), model.objective.sign
    again = bm.evaluate(model, best.policy.to_array())
    assert again.values == pytest.approx(best.values, abs=1e-5)
    q = sign * best.q_array()
    assert sign * q.max(axis=1) == pytest.approx(best.values, abs=1e-5)
    assert np.isfinite(q).sum(axis=1).tolist() == [len(model.actions(s)) for s in model.states]


def test_q_is_one_step_of_the_values():
    best = bm.solve(MODEL.replace(horizon=3))
    assert best.q_array(2) == pytest.approx(R)
    assert best.q_array(1) == pytest.approx(R + 0.9 * P @ R.max(axis=1))
    assert best.policy.all_actions == tuple(ACTIONS)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "shape"),
        ([0, 1, 2, 3], "state 'z' the policy has 3"),
        (["run", "run", "fxi", "run"], "state 'y' the policy has 'fxi'"),
        (SHARES / 2, "sum to 1"),
        ([{"w": "run"}] * 4, "an action for each state"),
    ],
)
def test_a_faulty_array_is_refused(policy, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.evaluate(MODEL, policy)


def test_numbers_that_could_be_actions_or_positions_are_asked_about():
    model = bm.from_arrays(P, R, actions=[1, 2, 3], discount=0.9)
    for policy in SIGMA, SIGMA + 1:
        assert bm.evaluate(model, policy).values == pytest.approx(worth(np.eye(3)[SIGMA]))
    with pytest.raises(bm.ModelError, match="or their positions"):
        bm.evaluate(model, [1, 2, 1, 2])


def test_a_simulator_has_no_order_for_an_array():
    with pytest.raises(bm.ModelError, match="lists its states"):
        bm.evaluate(bm.problems.cart_pole(), [0, 1])
