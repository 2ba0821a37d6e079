import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm
from bellmark.base.random import seeded
from bellmark.environments.adapt import adapt
from bellmark.environments.following import Trajectory
from bellmark.environments.policies import chooser_for
from bellmark.environments.returns import play_episodes
from bellmark.learning.neural.network import Numbers, Shape, action_values

PLAIN = bm.QLearning(alpha=0.1, epsilon=0.1)


def as_simulator(mdp, **settings):
    def step(state, action, rng):
        outcomes = mdp.outcomes(state, action)
        draw = rng.random() - np.cumsum([each.probability for each in outcomes])
        return outcomes[np.argmax(draw < 0)][1:]

    return bm.from_simulator(lambda rng: mdp.states[0], step, mdp.actions, **settings)


@pytest.mark.parametrize("seed", range(5))
def test_outcomes_are_drawn_with_their_probabilities_and_own_rewards(seed):
    shares = np.random.default_rng(seed).dirichlet(np.full(2 + 3 * seed, 0.5))
    outcomes = [(share, 0, reward, True) for reward, share in enumerate(shares)]
    mdp = bm.from_function(lambda s, a: outcomes, start=0, actions=["go"], discount=1)
    drawn = bm.simulate(mdp, episodes=200_000, seed=seed).reward.astype(int)
    assert np.bincount(drawn, minlength=len(shares)) / 200_000 == pytest.approx(shares, abs=0.005)


@pytest.mark.parametrize("simulated", [False, True])
def test_a_horizon_gives_a_policy_per_stage(simulated):
    settings = {"horizon": 3, "final_values": {2: 6.0, 3: 1.0}}
    mdp = bm.problems.inventory(start=0, **settings)
    run = bm.learn(as_simulator(mdp, **settings) if simulated else mdp, steps=40_000)
    best = bm.solve(mdp)
    for stage in range(3):
        assert run.value(0, stage=stage) == pytest.approx(best.value(0, stage=stage), abs=0.6)
    assert bm.evaluate(mdp, run.policy).gap < 0.2


def test_blackjack_is_learned_through_gymnasium_and_continues_exactly():
    game = bm.from_gymnasium("Blackjack-v1", discount=1)
    run = bm.learn(game, PLAIN, steps=12_000)
    assert (run.action((20, 10, 0)), run.action((11, 10, 0))) == (0, 1)
    continued = bm.learn(game, bm.learn(game, PLAIN, steps=500), steps=501)
    assert continued.to_frame().equals(bm.learn(game, PLAIN, steps=1001).to_frame())


def test_a_wrapped_environment_keeps_its_time_limit_as_a_cut_off():
    lake = gym.make("FrozenLake-v1", desc=["SF"], max_episode_steps=3)
    paid = gym.wrappers.TransformReward(lake, lambda reward: 1.0)
    run = bm.learn(bm.from_gymnasium(paid, discount=0.9), PLAIN, steps=6000)
    assert (run.episodes, run.value(0)) == (2000, pytest.approx(10, abs=0.1))


def test_the_table_grows_with_the_states_that_a_simulator_shows():
    chain = bm.from_simulator(
        lambda rng: [0], lambda s, a, rng: ([s[0] + 1], s[0], s[0] == 4999), ["on"], discount=0
    )
    run = bm.learn(chain, bm.DynaQ(alpha=1, epsilon=0, planning=1, initial={(77,): 5}), episodes=1)
    assert run.values.tolist() == list(range(5000))


def test_a_users_error_reaches_the_user():
    simulator = bm.from_simulator(lambda rng: 0, lambda s, a, rng: 1 / 0, ["go"], discount=0.9)
    with pytest.raises(ZeroDivisionError):
        bm.learn(simulator, PLAIN, steps=10)


@pytest.mark.parametrize("result", [(0, float("nan"), False), (0, 1), None, (0, "one", False)])
def test_a_bad_step_is_named(result):
    simulator = bm.from_simulator(lambda rng: 0, lambda s, a, rng: result, ["go"], discount=0.9)
    with pytest.raises(bm.ModelError, match="In state 0, action 'go'"):
        bm.learn(simulator, PLAIN, steps=10)


def test_continuous_states_are_not_put_in_a_table():
    with pytest.raises(bm.ModelError, match="features="):
        bm.learn(bm.from_gymnasium("CartPole-v1", discount=0.99), PLAIN, steps=10)


def test_unvisited_states_are_listed_and_still_get_an_action():
    grid = bm.problems.grid_4x3()
    run = bm.learn(grid, PLAIN, steps=1)
    assert set(run.unvisited) == set(grid.states) - {(1, 1)}
    assert all(run.action(state) in grid.actions(state) for state in run.unvisited)


def test_a_policy_that_never_ends_hangs_nothing():
    run = bm.learn(bm.problems.cliff(), bm.TD(alpha=0.1), policy=lambda state: "north", episodes=2)
    assert (run.steps, run.gap) == (200_000, np.inf)


def test_a_simulated_log_follows_the_policy_and_the_model():
    grid = bm.problems.grid_4x3()
    for problem in grid, as_simulator(grid, discount=1, start=(1, 1)):
        log = bm.simulate(problem, bm.solve(grid).policy, episodes=1500)
        assert (log.episodes, log.actions((1, 1))) == (1500, ("north",))
        assert log.reward.sum() / 1500 == pytest.approx(0.7053, abs=0.03)


def test_endless_simulation_is_refused_with_a_remedy():
    with pytest.raises(bm.ModelError, match="max_steps"):
        bm.simulate(bm.problems.forest(), episodes=3)
    assert len(bm.simulate(bm.problems.forest(), steps=70_000)) == 70_000


def test_an_action_listed_twice_is_simulated_as_one():
    coin = bm.from_simulator(
        lambda rng: 0, lambda state, side, rng: (0, side, True), lambda state: [0, 0, 1], discount=1
    )
    assert bm.simulate(coin, episodes=4000).reward.mean() == pytest.approx(0.5, abs=0.03)


def menu(size):
    """Each state offers ten actions of its own, or `size` if it is the first. The last is best."""

    def actions(state):
        return range(size) if state == 0 else range(size + 10 * state, size + 10 * state + 10)

    def step(state, action, rng):
        return (state + 1) % 20, float(action == actions(state)[-1]), False

    return bm.from_simulator(lambda rng: 0, step, actions, discount=0)


def test_a_table_takes_any_number_of_actions():
    run = bm.learn(menu(1500), PLAIN, steps=20)
    assert len(run.estimates.choices.actions) == 1500 + 190


@pytest.mark.parametrize("action_input", [False, True])
def test_a_network_grows_as_actions_turn_up_and_keeps_what_it_knew(action_input):
    sizes = {"reals": 2, "codes": 0, "levels": 0, "hidden": (5,), "dueling": False}
    narrow, wide = (Shape(actions=n, action_input=action_input, **sizes) for n in (3, 7))
    rng, ones = np.random.default_rng(0), np.ones(2, np.float32)
    numbers = Numbers(rng.random(narrow.weight_count, np.float32), ones, ones, ones[:1])
    grown = numbers._replace(weights=narrow.widened(numbers.weights, 7))
    rows = rng.random((4, 2), np.float32)
    assert action_values(wide, grown, rows)[:, :3] == pytest.approx(
        action_values(narrow, numbers, rows)
    )


def test_a_network_meets_more_actions_than_it_began_with():
    learner = bm.DQN(hidden=(8,))
    whole = bm.learn(menu(3), learner, steps=200)
    parts = bm.learn(whole.problem, bm.learn(whole.problem, learner, steps=9), steps=191)
    assert whole.policy.shape.actions == 256
    assert whole.action(19) in whole.problem.actions(19)
    assert whole.curve.totals[-1] == parts.curve.totals[-1]


def test_episodes_have_the_same_random_numbers_whatever_the_policy():
    def step(state, action, rng):
        return state + 1, rng.random() * (state == 0), state == action

    dice = bm.from_simulator(lambda rng: 0, step, [0, 3], discount=1)

    def first_draws(action):
        adapter = adapt(dice)
        chooser = chooser_for(bm.Policy(lambda state: action), adapter)
        return play_episodes(Trajectory(adapter, chooser, 10, seeded(0)), 5, common=True)["value"]

    assert first_draws(0).tolist() == first_draws(3).tolist()
    assert len(set(first_draws(0))) == 5
