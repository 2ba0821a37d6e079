"""Linear learners against the textbook, update for update, on every kind of problem."""

import itertools

import interpreted
import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.model.policies.table import uniform_policy

ACTIONS, DISCOUNT, ALPHA = ("left", "right"), 0.9, 0.05


@pytest.fixture(autouse=True)
def _interpret(monkeypatch):
    interpreted.interpret(monkeypatch)


def of_pair(state, action):
    way = 1 if action == "right" else -1
    return np.array([1.0, state / 4, way * (state % 3), (state == 2) * way])


def of_state(state):
    return of_pair(state, "right")


def walk_step(state, action, rng):
    moved = state + (1 if (action == "right") == (rng.random() < 0.8) else -1)
    return max(moved, 0), rng.normal(moved), moved == 5


def walk(steps=None, **settings):
    """A noisy corridor. Its steps are appended to `steps`."""

    def step(state, action, rng):
        result = walk_step(state, action, rng)
        if steps is not None:
            steps.append((state, action, *result))
        return result

    return bm.from_simulator(lambda rng: 1, step, ACTIONS, discount=DISCOUNT, **settings)


def episodes_of(steps):
    ends = [0] + [at + 1 for at, step in enumerate(steps) if step[-1]]
    return [steps[a:b] for a, b in itertools.pairwise(ends)]


def best(weights, state):
    return max(weights @ of_pair(state, action) for action in ACTIONS)


def vector(run):
    return np.array(list(run.weights.values()))


def test_the_worked_example():
    ghost = bm.from_simulator(lambda rng: "s", lambda *_: ("x", -500, True), ["north"], discount=1)
    learner = bm.QLearning(
        features=lambda state, action: {"dot": 1, "ghost": 1},
        initial={"dot": 4, "ghost": -1},
        alpha=2 / 503,
    )
    run = bm.learn(ghost, learner, steps=1, explain=True)
    assert run.weights == pytest.approx({"dot": 2, "ghost": -3})
    assert run.q("s", "north") == pytest.approx(-1)
    assert str(run.trace) == (
        "Q(s, north) ← 3 + 0.00397614·2·(−500 − 3) = −1   w[dot] = 2, w[ghost] = −3"
    )


def test_q_learning_is_the_semi_gradient_rule():
    steps, weights = [], np.zeros(4)
    run = bm.learn(walk(steps), bm.QLearning(features=of_pair, alpha=ALPHA), steps=150)
    for state, action, after, reward, ended in steps:
        target = reward + (not ended) * DISCOUNT * best(weights, after)
        weights += ALPHA * (target - weights @ of_pair(state, action)) * of_pair(state, action)
    assert vector(run) == pytest.approx(weights)


def test_n_step_sarsa_waits_for_n_rewards():
    steps, weights = [], np.zeros(4)
    run = bm.learn(walk(steps), bm.Sarsa(features=of_pair, alpha=ALPHA, n=3), episodes=8)
    for episode in episodes_of(steps):
        for at, (state, action, *_) in enumerate(episode):
            target = sum(DISCOUNT**k * step[3] for k, step in enumerate(episode[at : at + 3]))
            if at + 3 < len(episode):
                target += DISCOUNT**3 * weights @ of_pair(*episode[at + 3][:2])
            weights += ALPHA * (target - weights @ of_pair(state, action)) * of_pair(state, action)
    assert vector(run) == pytest.approx(weights)


@pytest.mark.parametrize("lam", [0.2, 0.9, 1.0])
def test_true_online_sarsa_equals_the_online_lambda_return_algorithm(lam):
    steps, weights = [], np.zeros(4)
    learner = bm.Sarsa(features=of_pair, alpha=ALPHA, lam=lam, epsilon=0.8)
    run = bm.learn(walk(steps), learner, episodes=4)
    for episode in episodes_of(steps):
        features, start, futures = [of_pair(*step[:2]) for step in episode], weights, []
        for horizon in range(1, len(episode) + 1):
            futures.append(weights @ features[horizon] if horizon < len(episode) else 0.0)
            returns = [futures[-1]]
            for at in reversed(range(horizon)):
                blend = (1 - lam) * futures[at] + lam * returns[0]
                returns.insert(0, episode[at][3] + DISCOUNT * blend)
            weights = start.copy()
            for feature, target in zip(features[:horizon], returns, strict=False):
                weights += ALPHA * (target - weights @ feature) * feature
    assert max(map(len, episodes_of(steps))) > 12
    assert vector(run) == pytest.approx(weights, abs=1e-6)


def test_td_follows_a_policy_and_bootstraps_where_an_episode_is_cut():
    steps, weights = [], np.zeros(4)
    policy = dict.fromkeys(range(5), {"left": 0.25, "right": 0.75})  # noqa: RUF024
    learner = bm.TD(features=of_state, alpha=ALPHA)
    run = bm.learn(walk(steps, max_steps=5), learner, steps=200, policy=policy)
    for state, _, after, reward, ended in steps:
        target = reward + (not ended) * DISCOUNT * weights @ of_state(after)
        weights += ALPHA * (target - weights @ of_state(state)) * of_state(state)
    assert vector(run) == pytest.approx(weights)
    assert run.value(3) == pytest.approx(weights @ of_state(3))
    assert np.mean([step[1] == "right" for step in steps]) == pytest.approx(0.75, abs=0.1)


@pytest.mark.parametrize("kind", [bm.QLearning, bm.Sarsa, bm.ExpectedSarsa])
@pytest.mark.parametrize("minimize", [False, True])
def test_one_feature_for_each_pair_is_a_table(kind, minimize):
    model = bm.problems.grid_4x3(minimize=minimize, max_steps=20)
    settings = {"alpha": bm.InverseVisits(), "epsilon": 0.3, "initial": 0.25}
    budget = {"steps": 150, "policy": uniform_policy(model.choices), "points": 1}
    table = bm.learn(model, kind(**settings), **budget)
    learner = kind(features=lambda state, action: {(state, action): 1}, **settings)
    linear = bm.learn(model, learner, **budget)
    for state in model.states:
        for action in model.actions(state):
            assert linear.q(state, action) == pytest.approx(table.q(state, action))
        assert linear.action(state) in (*model.actions(state), None)


def log_of(rows):
    names = "state", "action", "next_state", "reward", "terminated"
    return bm.from_log(pl.DataFrame(rows, names, orient="row"), discount=DISCOUNT)


def test_a_log_of_continuous_states_offers_every_action():
    rows = [(0.5, "left", 1.5, 1.0, False), (1.5, "right", 2.5, 2.0, False)]
    rows.append((2.5, "left", 3.5, -4.0, True))
    weights = np.array([1.0, 2.0, -3.0, 0.0])
    learner = bm.QLearning(features=of_pair, alpha=ALPHA, initial=weights.copy())
    run = bm.learn(log_of(rows), learner)
    for state, action, after, reward, ended in rows:
        target = reward + (not ended) * DISCOUNT * best(weights, after)
        weights += ALPHA * (target - weights @ of_pair(state, action)) * of_pair(state, action)
    assert vector(run) == pytest.approx(weights)
    assert run.action(1.5) == run.action(1.25) == "left"


def test_a_log_of_repeating_states_offers_only_what_was_done_there():
    log = log_of([(1, "right", 2, 0.0, False), (2, "left", 3, 0.0, True)])
    run = bm.learn(log, bm.QLearning(features=of_pair, alpha=0, initial=[0, 0, -1, 0]))
    assert run.action(1) == "right"


@pytest.mark.parametrize("units", [(1e6, 1e6, 1e6, 1e6), (1e-5, 300, 1, 7e8)])
@pytest.mark.parametrize("lam", [0, 0.8])
def test_the_default_step_size_ignores_the_units_of_the_features(units, lam):
    def learned(scale):
        learner = bm.Sarsa(features=lambda s, a: of_pair(s, a) * scale, lam=lam)
        return vector(bm.learn(walk(), learner, steps=80, policy=lambda state: "right")) * scale

    assert learned(np.array(units)) == pytest.approx(learned(1.0))


def test_bairds_example_raises_with_a_remedy():
    def outcomes(state, action):
        return [(1, 6, 0)] if action == "solid" else [(1 / 6, upper, 0) for upper in range(6)]

    def features(state, action):
        if action == "dashed":
            return {("dashed", state): 1}
        return {6: 1, 7: 2} if state == 6 else {state: 2, 7: 1}

    star = bm.from_function(outcomes, start=6, actions=["solid", "dashed"], discount=0.99)
    learner = bm.QLearning(features=features, alpha=0.2, initial={6: 10, 7: 1})
    with pytest.raises(bm.ConvergenceError, match="use Sarsa") as caught:
        bm.learn(star, learner, steps=5000, policy=lambda s: {"solid": 1 / 7, "dashed": 6 / 7})
    assert 100 < max(caught.value.partial.weights.values()) < np.inf


@pytest.mark.parametrize("steps", [1, 2, 50])
def test_overflow_is_never_returned(steps):
    learner = bm.QLearning(features=lambda s, a: [1e200], alpha=1, initial=1.0)
    with pytest.raises(bm.ConvergenceError, match="smaller alpha"):
        bm.learn(walk(), learner, steps=steps)


def test_weights_are_added_as_actions_and_names_turn_up():
    """Only the newest action leads on, so trying the problem at random meets few of them."""
    ladder = bm.from_simulator(
        lambda rng: 1,
        lambda state, action, rng: (state + 1, state, action != state),
        lambda state: (-1, 0, state),
        discount=0,
    )
    polynomial = bm.features.Polynomial(0, low=0, high=1)
    for features in (polynomial, lambda s, a: {("1", a): 1} | dict.fromkeys(range(s), 1e-9)):
        learner = bm.Sarsa(features=features, alpha=1, n=2)
        run = bm.learn(ladder, learner, steps=50, policy=lambda state: state)
        weights = bm.learn(ladder, run, steps=41).weights
        assert [weights["1", rung] for rung in range(1, 91)] == pytest.approx(range(1, 91))


@pytest.mark.parametrize(
    ("problem", "learner"),
    [
        (walk, bm.Sarsa(features=of_pair, lam=0.9, initial="random")),
        (walk, bm.QLearning(features=of_state, n=4)),
        (bm.problems.grid_4x3, bm.ExpectedSarsa(features=bm.features.Radial(2))),
        (lambda: bm.from_gymnasium("CartPole-v1", discount=0.9), bm.Sarsa(features=lambda s: s)),
    ],
)
def test_continuing_gives_the_same_as_one_run(problem, learner):
    problem = problem()
    whole = bm.learn(problem, learner, steps=36, seed=3, points=1)
    halves = bm.learn(problem, bm.learn(problem, learner, steps=17, seed=3), steps=19)
    assert halves.weights == whole.weights
    assert any(whole.weights.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": lambda s, a: [np.nan]}, "finite"),
        ({"features": lambda s, a: "fast"}, "finite"),
        ({"features": lambda s, a: 3.0}, "list"),
        ({"features": lambda s, a: [1] * (s + 1)}, "same length"),
        ({"features": lambda: [1]}, "state and action"),
        ({"features": bm.features.Tiles}, "brackets"),
        ({"features": bm.features.Tiles(low=[0, 0], high=[1, 1])}, "low and high need 1"),
        ({"features": of_pair, "initial": [1, 2]}, "Give 4"),
        ({"features": of_pair, "initial": "zeros"}, "'random'"),
        ({"features": of_pair, "exploration": bm.Novelty()}, "needs a table"),
    ],
)
def test_bad_settings_say_what_to_do(settings, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(walk(), bm.QLearning(**settings), steps=20)


@pytest.mark.parametrize("kind", [tuple, np.array])
def test_the_function_always_gets_the_kind_of_state_that_it_learned_on(kind):
    state, seen = kind([1.0, 2.0]), set()
    still = bm.from_simulator(lambda rng: state, lambda *_: (state, 1, True), [0], discount=1)
    learner = bm.QLearning(features=lambda s, a: seen.add(type(s)) or s, alpha=0.2)
    assert bm.learn(still, learner, steps=1).value(np.array([1.0, 2.0])) == pytest.approx(1)
    assert seen == {type(state)}


def test_each_stage_of_a_horizon_has_weights_of_its_own():
    steady = bm.from_simulator(lambda rng: 0, lambda *_: (0, 2, False), ["go"], horizon=3)
    run = bm.learn(steady, bm.QLearning(features=lambda s, a: {"one": 1}, alpha=1), episodes=3)
    assert run.weights == {("one", "stage 0"): 6, ("one", "stage 1"): 4, ("one", "stage 2"): 2}
    assert [run.value(0, stage) for stage in range(3)] == [6, 4, 2]
    again = bm.QLearning(features=run.learner.features, initial=run.weights, alpha=0)
    assert bm.learn(steady, again, steps=1).weights == run.weights


def test_features_start_an_endless_model_over_as_a_table_does():
    def outcomes(state, action):
        return [(1, "ruined", -1 if state == "ruined" else action)]

    trap = bm.from_function(outcomes, start="fresh", actions=[0, 1], discount=0.5)
    run = bm.learn(trap, bm.QLearning(features=lambda s, a: {(s, a): 1}), steps=10_000)
    # Each eight episodes take 128 × (1 + 2 + 1 + 4 + 1 + 2 + 1) + 1,000 = 2,536 steps.
    assert (run.episodes, run.action("fresh")) == (31, 1)


def test_a_setting_of_a_feature_function_is_not_taken_for_the_action():
    bet = bm.from_simulator(lambda rng: 0, lambda s, a, rng: (0, a + 1, True), [0, 1], discount=1)
    for features in (lambda state, unit=1: [unit], lambda state, action=None: [action, 1 - action]):
        run = bm.learn(bet, bm.QLearning(features=features, alpha=1, epsilon=1), steps=50)
        assert (run.q(0, 0), run.q(0, 1)) == (1, 2)
