"""Features and networks, on loops that pay nothing and beside huge penalties."""

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning.approximation.penalty_cap import penalty_cap


def model(table, discount=1):
    return bm.from_function(
        lambda state, action: table[state][action],
        actions=lambda state: list(table.get(state, {})),
        start=0,
        discount=discount,
    )


def corridor(length, cost=0):
    def moves(at):
        prize = 1 if at == length - 1 else -cost
        return {
            "stay": [(1, at, -cost)],
            "back": [(1, max(at - 1, 0), -cost)],
            "on": [(1, at + 1, prize)],
        }

    return model({at: moves(at) for at in range(length)})


def walk(bad, length=4, **more):
    def moves(at):
        return {"back": [(1, max(at - 1, 0), -1)], "on": [(0.8, at + 1, -1), (0.2, at, -1)]}

    return model({at: {"bad": bad(at), **moves(at)} for at in range(length)} | more.get("rest", {}))


DOOMED = {-1: {"on": [(1, -2, -1)]}, -2: {"back": [(1, 0, -1e9)], "on": [(1, 0, -1e9)]}}
COIN = {"back": [(1, 0, 0)], "on": [(0.3, 2, 1), (0.7, 2, 0)]}
PROBLEMS = {
    "free corridor": lambda: corridor(5),
    "forbidden action": lambda: walk(lambda at: [(1, at, -1e9)]),
    "long corridor": lambda: corridor(20),
    "next to free": lambda: corridor(5, cost=1e-6),
    "noisy prize": lambda: model({0: {"stay": [(1, 0, 0)], "on": [(1, 1, 0)]}, 1: COIN}),
    "best to stay": lambda: model({0: {"on": [(1, 1, -1)], "stay": [(1, 0, 0)]}}),
    "lake": lambda: bm.from_gymnasium("FrozenLake-v1", options={"is_slippery": False}, discount=1),
    "slippery lake": lambda: bm.from_gymnasium("FrozenLake-v1", discount=1),
    "cliff": lambda: walk(lambda at: [(1, -1, -1e6)], 16),
    "risky short cut": lambda: walk(lambda at: [(0.9, min(at + 2, 4), -1), (0.1, at, -1e9)]),
    "trap": lambda: walk(lambda at: [(1, -1, -1)], rest=DOOMED),
    "no way round": lambda: model(
        {0: {"on": [(0.9, 1, -1), (0.1, 1, -1e6)], "bad": [(1, 1, -1e12)]}}
    ),
    "risk worth taking": lambda: model(
        {0: {"bet": [(0.999, 0, 2), (0.001, 0, -300)], "safe": [(1, 0, 1)]}}, 0.9
    ),
}
NOISY = "slippery lake", "no way round", "risk worth taking"


def one_hot(state, action):
    return {(state, action): 1}


LEARNERS = {
    "PQN": bm.PQN(),
    "DQN": bm.DQN(),
    "QLearning": bm.QLearning(features=one_hot),
    "Sarsa": bm.Sarsa(features=one_hot, lam=0.5),
}


def cases():
    for row, problem in enumerate(PROBLEMS):
        for column, learner in enumerate(LEARNERS):
            quick = row < 2 and column % 2 == 0
            yield pytest.param(problem, learner, marks=[pytest.mark.exhaustive] * (not quick))


@pytest.mark.parametrize(("problem", "learner"), list(cases()))
def test_the_policy_is_the_best_and_earns_what_is_reported(problem, learner):
    mdp, steps = PROBLEMS[problem](), 200_000 if "slippery" in problem else 80_000
    run, best = bm.learn(mdp, LEARNERS[learner], steps=steps, points=1), bm.solve(mdp).start_value
    loss, error = (0.06, 0.25) if problem in NOISY else (0.01, 0.1)
    assert bm.evaluate(mdp, run).start_value == pytest.approx(best, rel=loss)
    assert run.value(0) == pytest.approx(best, rel=error, abs=0.04)


@pytest.mark.parametrize("learner", list(LEARNERS)[::2])
@pytest.mark.parametrize(("sign", "best"), [(1, "lumpy"), (-1, "even")])
def test_free_steps_in_a_long_stream_of_rewards_are_neither_shunned_nor_sought(learner, sign, best):
    first = {"lumpy": [(1, 1, 0)], "even": [(1, 0, sign)]}
    mdp = model({0: first, 1: {"on": [(1, 0, 3 * sign)]}}, 0.999)
    steps = 40_000 if learner == "PQN" else 500_000
    assert bm.learn(mdp, LEARNERS[learner], steps=steps, points=1).action(0) == best


def test_a_penalty_that_comes_before_any_other_reward_leaves_no_huge_values():
    moves = {"bad": [(1, 1, -1e9)], "stay": [(1, 0, 0)], "on": [(0.003, 1, 1), (0.997, 0, 0)]}
    for seed in range(3):
        run = bm.learn(model({0: moves}), bm.PQN(), steps=10_000, seed=seed, points=1)
        assert run.action(0) != "bad"
        assert abs(run.value(0)) < 2


def timed(table, discount, duration):
    """`discount` is that of a step."""
    return bm.from_function(
        lambda at, action: [(p, to, (reward, duration)) for p, to, reward in table[at][action]],
        actions=lambda at: list(table.get(at, {})),
        start=0,
        discount=discount ** (1 / duration),
        duration="time",
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("duration", [1e-3, 1e3])
def test_the_unit_of_time_changes_nothing(learner, duration):
    """Values of 200 rewards, a choice that comes after 1,000 steps, and a loop of free steps."""
    wait = {at: {"on": [(1, at + 1, 1)]} for at in range(1_100)}
    late = wait | {1_100: {"bad": [(1, 1_100, 0.5)], "good": [(1, 1_100, 1)]}}
    free = {at: {"stay": [(1, at, 0)], "on": [(1, at + 1, int(at == 4))]} for at in range(5)}
    rich = {0: {"on": [(1, 0, 1)]}}
    for table, discount, state in (rich, 0.995, 0), (late, 0.99, 1_100), (free, 0.9999, 0):
        mdp = timed(table, discount, duration)
        run, best = bm.learn(mdp, LEARNERS[learner], steps=300_000, points=1), bm.solve(mdp)
        assert run.action(state) == best.action(state)
        assert run.value(state) == pytest.approx(best.value(state), rel=0.15)


@pytest.mark.parametrize("learner", list(LEARNERS)[::2])
def test_a_run_with_both_is_saved_and_goes_on_as_one_long_run(learner, tmp_path):
    moves = {"stay": [(1, 0, 0)], "bad": [(1, 0, -1e9)], "on": [(1, 1, 1)]}
    mdp, learner = model({0: moves}), LEARNERS[learner]
    bm.save(bm.learn(mdp, learner, steps=5_000), tmp_path / "run")
    loaded = bm.load(
        tmp_path / "run", **{"features": one_hot} if hasattr(learner, "features") else {}
    )
    runs = bm.learn(mdp, loaded, steps=3_000), bm.learn(mdp, learner, steps=8_000)
    assert (
        runs[0].values.tolist() == runs[1].values.tolist() == [runs[0].q(0, runs[0].action(0)), 0]
    )
    assert runs[0].curve.totals[-1].reward < -1e9  # what was paid is reported in full


@pytest.mark.parametrize(
    ("rewards", "ordinary"),
    [
        ([-1e9, -1, -1e6, -3], 4),
        ([-1e9] * 500 + [1], 2),
        ([-1, -100], np.inf),
        ([-1, -1e9, 1e9], np.inf),
        ([-1e9, 0], np.inf),
        ([-1] * 500 + [-1e-9], np.inf),
        (-(np.random.default_rng(0).random(5_000) ** 4), np.inf),
    ],
)
def test_only_losses_far_beyond_all_usual_rewards_are_capped(rewards, ordinary):
    cap = penalty_cap(1)
    for reward in rewards:
        cap.note(0, reward, False, False)
    assert cap.state["ordinary"] == ordinary
