"""Small networks and shared shapes keep the time spent compiling low."""

import subprocess
import sys
from types import SimpleNamespace

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bellmark as bm

each_learner = pytest.mark.parametrize("learner", [bm.PQN(), bm.DQN()], ids=repr)
OUTCOMES = {
    ("new", "run"): [(0.7, "new", 10), (0.3, "worn", 8)],
    ("worn", "run"): [(0.6, "worn", 4), (0.4, "broken", -20)],
    ("worn", "fix"): [(1.0, "new", -3)],
    ("broken", "fix"): [(1.0, "new", -15)],
    ("broken", "sell"): [(1.0, "sold", 5)],
}


def machine(factor=1.0, **settings):
    return bm.from_function(
        lambda state, action: [(p, to, factor * paid) for p, to, paid in OUTCOMES[state, action]],
        actions=lambda state: [action for origin, action in OUTCOMES if origin == state],
        start="new",
        **settings,
    )


def assert_matches_the_planner(run, mdp, stage=0):
    best = bm.solve(mdp)
    assert run.gap == pytest.approx(0, abs=1e-6 * abs(best.start_value))
    assert run.value("new", stage) == pytest.approx(best.value("new", stage), rel=0.06)


def same_network(one, other):
    return np.array_equal(one.policy.numbers.weights, other.policy.numbers.weights)


@each_learner
def test_a_policy_from_compiled_cart_poles_balances_in_gymnasium(learner):
    policy, env = (
        bm.learn(bm.problems.cart_pole(), learner, steps=150_000).policy,
        gym.make("CartPole-v1"),
    )
    steps = 0
    for seed in range(4):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy.action(observation))
            steps, over = steps + 1, terminated or truncated
    assert steps / 4 >= 400


@each_learner
@pytest.mark.parametrize("factor", [1, 1e-6, -1e6])
def test_values_match_the_planner_in_any_units_and_for_costs(learner, factor):
    mdp = machine(factor, discount=0.8, minimize=factor < 0)
    run = bm.learn(mdp, learner, steps=40_000)
    assert_matches_the_planner(run, mdp)
    assert run.q("worn", "fix") == pytest.approx(bm.solve(mdp).q("worn", "fix"), rel=0.1)
    assert (run.action("sold"), run.value("sold")) == (None, 0)
    assert run.values.tolist() == pytest.approx([run.value(state) for state in mdp.states])
    assert run.to_frame()["action"].to_list() == [run.action(state) for state in mdp.states]
    with pytest.raises(bm.ModelError, match="not available in state 'new'"):
        run.q("new", "fix")


@pytest.mark.parametrize(
    "learner",
    [
        bm.DQN(hidden=(16,), dueling=True, prioritized=True, n=1, target_every=1024),
        bm.PQN(hidden=(16,), action_input=True, lam=0, epsilon=bm.Linear(1, 0.2, 10_000)),
    ],
    ids=repr,
)
def test_options_match_the_planner(learner):
    mdp = machine(discount=0.8)
    assert_matches_the_planner(bm.learn(mdp, learner, steps=80_000), mdp)


@each_learner
def test_a_time_limit_is_not_an_ending(learner):
    # With episodes of 3 steps, treating the cut as an ending would about halve the values.
    mdp = machine(discount=0.8, max_steps=3)
    assert_matches_the_planner(bm.learn(mdp, learner, steps=40_000), mdp)


def test_a_horizon_gives_each_stage_its_own_action():
    mdp = machine(horizon=4, final_values={"new": 2})
    run = bm.learn(mdp, bm.PQN(hidden=(16,)), steps=80_000)
    assert_matches_the_planner(run, mdp)
    assert run.value("new", 3) == pytest.approx(0.7 * 12 + 0.3 * 8, rel=0.1)
    assert (run.action("broken", 2), run.action("broken", 3)) == ("sell", "sell")


def linear_network(outputs):
    return SimpleNamespace(
        init=lambda key, inputs: {"matrix": jnp.zeros((inputs.shape[1], outputs))},
        apply=lambda parameters, inputs: inputs @ parameters["matrix"],
    )


def test_a_users_own_network_is_trained():
    mdp = machine(discount=0.8)
    run = bm.learn(mdp, bm.PQN(network=linear_network(3), alpha=0.02), steps=40_000)
    assert_matches_the_planner(run, mdp)
    with pytest.raises(bm.ModelError, match=r"It must give \(3, 3\)"):
        bm.learn(mdp, bm.PQN(network=linear_network(2)))


def test_divergence_raises_and_leaves_a_finite_answer():
    exploding = linear_network(3)
    exploding.apply = lambda parameters, inputs: jnp.exp(1e3 * inputs @ parameters["matrix"])
    with pytest.raises(bm.ConvergenceError, match="smaller alpha") as caught:
        bm.learn(machine(discount=0.8), bm.PQN(network=exploding, alpha=1), steps=20_000)
    assert np.isfinite(caught.value.partial.value("new"))


class Corridor:
    """Walk from 0 to 4. Jumping is offered only at 2, so a run meets it late."""

    def __init__(self):
        self.steps = self.place = 0

    def reset(self, rng):
        self.place = 0
        return {"place": 0}

    def step(self, state, action, rng):
        assert action in self.actions({"place": self.place})
        self.steps += 1
        self.place += {"back": -1, "on": 1, "jump": 2}[action]
        return {"place": self.place}, -1.0, False

    def actions(self, state):
        return [["on"], ["back", "on"], ["back", "on", "jump"], ["back", "on"], []][state["place"]]

    def problem(self):
        return bm.from_simulator(self.reset, self.step, self.actions, discount=1)


def test_functions_with_hidden_state_and_late_actions_are_learned_within_the_budget():
    corridor = Corridor()
    run = bm.learn(corridor.problem(), bm.PQN(max_actions=3), steps=20_001)
    assert corridor.steps == run.steps == 20_001
    assert [run.action({"place": place}) for place in range(5)] == ["on", "on", "jump", "on", None]
    assert run.value({"place": 0}) == pytest.approx(-3, abs=0.1)
    with pytest.raises(bm.ModelError, match="max_actions"):
        bm.learn(corridor.problem(), bm.PQN(max_actions=2))


def test_discrete_gymnasium_observations_are_learned():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    problem = bm.from_gymnasium(gym.Wrapper(lake), discount=0.9)
    run = bm.learn(problem, bm.DQN(hidden=(32,)), steps=20_000)
    assert bm.evaluate(problem, run.policy, episodes=2).start_value == pytest.approx(0.9**5)
    with pytest.raises(bm.ModelError, match="outside the observation space"):
        run.action(16)


@each_learner
@pytest.mark.parametrize("compiled", [True, False])
def test_slicing_and_continuing_change_nothing(learner, compiled):
    problem = (
        bm.problems.cart_pole() if compiled else bm.from_gymnasium("CartPole-v1", discount=0.99)
    )
    whole = bm.learn(problem, learner, steps=6_000, points=1)
    part = bm.learn(problem, learner, steps=1_050)  # in the middle of a trial
    continued = bm.learn(problem, bm.learn(problem, part, steps=2_001), steps=2_949)
    assert whole.curve.totals[-1] == continued.curve.totals[-1]
    assert same_network(whole, continued)
    assert same_network(whole, bm.learn(problem, part, steps=4_950))
    assert not same_network(whole, bm.learn(problem, learner, steps=6_000, seed=1))


def test_a_budget_of_episodes_is_met_exactly():
    assert bm.learn(bm.problems.cart_pole(), bm.PQN(), episodes=123).episodes == 123


class Ruinous(bm.Constant):
    """A step size that is sound at first, and later climbs the loss."""

    def formula(self):
        return SimpleNamespace(
            per=0, start=0, end=1, at=lambda totals, _: self.value * np.sign(80_000 - totals.steps)
        )


def test_a_late_collapse_costs_nothing():
    problem = bm.problems.cart_pole()

    def scores(validation):
        learner = bm.PQN(alpha=Ruinous(0.002), validation=validation)
        runs = (bm.learn(problem, learner, steps=110_000, seed=seed) for seed in range(5))
        return [bm.evaluate(problem, run.policy, episodes=5).score.estimate for run in runs]

    # Each processor rounds its own way, and one run in several scores under 400.
    assert np.median(scores(0.15)) > 400 > 200 > max(scores(0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 64}, "tuple of widths"),
        ({"worlds": 0}, "worlds must be"),
        ({"alpha": bm.InverseVisits()}, "counts no visits"),
        ({"network": len}, "init"),
        ({"dueling": True, "action_input": True}, "value per action"),
        ({"validation": 1}, "validation must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.DQN(**settings)


def test_what_cannot_be_served_is_refused():
    mdp = machine(discount=0.8)
    words = bm.from_simulator(lambda rng: "new", lambda *_: ("new", 0, True), [0], discount=1)
    growing = bm.from_simulator(lambda rng: (0,), lambda *_: ((0, 1), 0, False), [0], discount=1)
    for problem, more, message in [
        (machine(average=True), {}, "average reward"),
        (bm.simulate(mdp, steps=10), {}, "use recommend"),
        (mdp, {"policy": bm.solve(mdp).policy}, "its own actions"),
        (mdp, {"explain": True}, "no single updates"),
        (words, {}, "'new' has none"),
        (growing, {}, r"\(0, 1\) is not a state"),
    ]:
        with pytest.raises(bm.ModelError, match=message):
            bm.learn(problem, bm.PQN(), **more)


def test_jax_is_left_as_it_was_found():
    before = dict(jax.config.values)
    bm.learn(machine(discount=0.8), bm.PQN(hidden=()), steps=1_024)
    assert jax.config.values == before


def test_without_jax_the_learners_exist_and_say_what_to_install():
    code = (
        "import sys; sys.modules['jax'] = None; import bellmark as bm; bm.DQN(); "
        "bm.learn(bm.problems.cart_pole(), bm.PQN())"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "BellmarkError: PQN needs JAX" in result.stderr


def test_a_short_run_does_not_return_the_policy_of_one_early_trial():
    # Episodes are long, so a second trial would come only after the run.
    problem = bm.from_simulator(lambda rng: 0, lambda *_: (0, 1, False), [0], discount=0.999)
    early = bm.learn(problem, bm.PQN(), steps=4_000)
    assert not same_network(early, bm.learn(problem, early, steps=4_000))


def test_continuing_is_exact_while_rounds_grow():
    problem, learner = bm.problems.cart_pole(), bm.PQN(validation=0)
    whole = bm.learn(problem, learner, steps=170_000)
    assert same_network(
        whole, bm.learn(problem, bm.learn(problem, learner, steps=164_500), steps=5_500)
    )


@each_learner
@pytest.mark.parametrize("problem", [bm.problems.cart_pole(), machine(discount=0.8)], ids=repr)
def test_a_saved_run_acts_and_goes_on_as_before(learner, problem, tmp_path):
    run = bm.learn(problem, learner, steps=3_000)
    bm.save(run, tmp_path / "run")
    loaded = bm.load(tmp_path / "run")
    assert loaded.to_frame().equals(run.to_frame())
    assert same_network(*(bm.learn(each.problem, each, steps=5_000) for each in (run, loaded)))
