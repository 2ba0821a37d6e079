"""What a run reports is what its policy earns, and it makes nothing up."""

import sys

import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm


def each_of(*learners, common):
    """Each learner compiles for seconds."""
    rare = pytest.mark.exhaustive
    return [
        pytest.param(x, id=f"{n}-{type(x).__name__}", marks=[rare] * (n >= common))
        for n, x in enumerate(learners)
    ]


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize("learner", each_of(bm.QLearning(), bm.Sarsa(), common=1))
def test_at_discount_one_the_policy_does_not_circle(learner, slippery):
    lake = bm.from_gymnasium("FrozenLake-v1", options={"is_slippery": slippery}, discount=1)
    run, best = bm.learn(lake, learner, steps=500_000, points=1), 14 / 17 if slippery else 1
    assert bm.evaluate(lake, run).start_value == pytest.approx(best, abs=0.01)
    assert run.value(0) == pytest.approx(best, abs=0.05)


def test_the_textbook_rule_breaks_its_ties_toward_an_ending():
    lake = bm.from_gymnasium("FrozenLake-v1", options={"is_slippery": False}, discount=1)
    assert bm.learn(lake, bm.QLearning(alpha=1, epsilon=1), steps=100_000, points=1).gap == 0


def test_a_loop_does_not_keep_the_value_of_a_lucky_bet():
    def step(room, action, rng):
        if action == "pace":
            return {"hall": "den", "den": "hall"}[room], 0, False
        return room, 0.6 if room == "hall" else float(rng.random() < 0.4), True

    house = bm.from_simulator(lambda rng: "den", step, ["pace", "bet"], discount=1)
    run = bm.learn(house, bm.QLearning(), steps=20_000)
    assert (run.action("den"), run.action("hall")) == ("pace", "bet")
    assert run.value("den") == pytest.approx(0.6)


MOVES = np.array(
    [
        [[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]],
        [[1, 0, 0], [0.9, 0.1, 0], [0.8, 0.1, 0.1]],
        np.eye(3),
    ]
)


def machine(penalty, actions=3, **settings):
    rewards = np.c_[[[9, 2], [5, 1], [0, -4]], np.full(3, -float(penalty))]
    return bm.from_arrays(MOVES[:actions], rewards[:, :actions], action_axis=0, **settings)


@pytest.mark.parametrize("penalty", [9999, sys.maxsize])
@pytest.mark.parametrize(
    "learner",
    each_of(
        bm.QLearning(),
        bm.Sarsa(),
        bm.ModelBased(),
        bm.RLearning(),
        bm.QLearning(lam=0.8),
        bm.Sarsa(n=4),
        bm.ExpectedSarsa(),
        bm.DoubleQLearning(),
        bm.MonteCarlo(),
        bm.DynaQ(),
        bm.QLearning(features=lambda state, action: {(state, action): 1, "bias": 1}),
        bm.PQN(),
        common=3,
    ),
)
def test_a_huge_penalty_that_can_be_avoided_harms_nothing(learner, penalty):
    settings = {"average": True} if isinstance(learner, bm.RLearning) else {"discount": 0.9}
    best = bm.solve(machine(0, actions=2, **settings))
    for seed in range(4):  # in some, the penalty is the first reward of all
        run = bm.learn(machine(penalty, **settings), learner, steps=100_000, seed=seed, points=1)
        assert [run.action(state) for state in range(3)] == [best.action(s) for s in range(3)]
        if isinstance(learner, bm.MonteCarlo):  # its values are those of exploring
            plain = bm.learn(machine(0, 2, **settings), learner, steps=100_000, seed=seed, points=1)
            assert run.values == pytest.approx(plain.values, rel=0.08)
        elif run.gain is None:
            assert run.values == pytest.approx(best.values, rel=0.08)
        else:
            assert run.gain == pytest.approx(best.gain, rel=0.05)


@pytest.mark.parametrize(
    "gamble",
    [
        [(0.5, 0, -1e9), (0.5, 0, 5)],
        [(0.01, 0, -1e12), (0.99, 0, 5)],
        [(1, "cellar", 0)],
    ],
    ids=["often", "seldom", "later"],
)
@pytest.mark.parametrize(
    "learner", each_of(bm.QLearning(), bm.QLearning(lam=0.8), bm.RLearning(), common=1)
)
def test_a_huge_penalty_that_comes_by_chance_harms_nothing(learner, gamble):
    def outcomes(state, action):
        if state == "cellar":
            return [(0.5, 0, -1e9), (0.5, 1, 0)]
        on = [(0.8, min(state + 1, 3), 3 * (state == 3)), (0.2, state, -1)]
        return {"back": [(1, max(state - 1, 0), 1)], "on": on, "gamble": gamble}[action]

    settings = {"average": True} if isinstance(learner, bm.RLearning) else {"discount": 0.95}
    mdp = bm.from_function(outcomes, start=0, actions=["back", "on", "gamble"], **settings)
    best, run = bm.solve(mdp), bm.learn(mdp, learner, steps=500_000, points=1)
    assert [run.action(state) for state in range(4)] == ["on"] * 4
    assert (run.gain or run.value(0)) == pytest.approx(best.start_value, rel=0.03)


def test_a_huge_loss_that_cannot_be_avoided_counts_in_full():
    risk = bm.from_function(
        lambda s, a: [(0.9, 0, 1), (0.1, 0, -1e6 * (1 + a))], start=0, actions=[0, 1], discount=0.5
    )
    for learner in bm.QLearning(), bm.Sarsa():
        run = bm.learn(risk, learner, steps=300_000, points=1)
        assert (run.action(0), run.value(0)) == (0, pytest.approx(-2e5, rel=0.1))


def test_a_rare_loss_does_not_forbid_a_risk_that_is_worth_taking():
    def outcomes(state, action):
        return [(1, 0, -1)] if action == "insure" else [(0.999, 0, -0.1), (0.001, 0, -200)]

    cover = bm.from_function(outcomes, start=0, actions=["insure", "risk"], discount=0.5)
    assert bm.learn(cover, bm.Sarsa(), steps=2_000_000, points=1).action(0) == "risk"


def test_a_large_cost_is_paid_once_to_escape_small_ones():
    moves = {0: {"pay": (1, -500), "wait": (0, -1)}, 1: {"rest": (1, 0), "fret": (1, -1)}}
    toll = bm.from_function(
        lambda s, a: [(1, *moves[s][a])], start=0, actions=lambda s: moves[s], discount=0.999
    )
    for seed in range(3):
        assert bm.learn(toll, bm.Sarsa(), steps=2_000_000, seed=seed, points=1).action(0) == "pay"


@pytest.mark.parametrize(
    "learner", each_of(bm.QLearning(), bm.MonteCarlo(), bm.QLearning(lam=0.8), common=2)
)
def test_a_bet_with_a_rare_loss_gets_its_true_value(learner):
    odds = {"bet": [(0.999, 0, 1), (0.001, 0, -300)], "skip": [(1, 0, 0.2)]}
    bet = bm.from_function(lambda s, a: odds[a], start=0, actions=list(odds), discount=0.9)
    for seed in range(4):
        run = bm.learn(bet, learner, steps=2_000_000, seed=seed, points=1)
        assert run.value(0) == pytest.approx(6.99, abs=0.6)


def test_a_policy_that_is_told_to_explore_is_charged_for_its_penalties():
    run = bm.learn(machine(9999, discount=0.5), bm.Sarsa(epsilon=0.3), steps=200_000, points=1)
    assert run.value(0) == pytest.approx(-1000, rel=0.15)  # a tenth of later steps pay it


def test_features_come_to_cover_the_states_that_a_good_policy_reaches():
    def step(state, action, rng):
        x = min(max(state[0] + (0.5 if action else -1.5), 0.0), 40.0)
        return (x,), 1.0 if 18 <= x <= 22 else x / 100, False

    line = bm.from_simulator(lambda rng: (0.0,), step, [0, 1], discount=0.95, max_steps=200)
    learner = bm.QLearning(features=bm.features.Tiles())
    run = bm.learn(line, learner, steps=100_000)
    assert bm.evaluate(line, run, episodes=1).score.estimate > 140  # 71 with the first range
    assert run.estimates.features.high[0] > 22
    parts = bm.learn(line, bm.learn(line, learner, steps=2100), steps=900)
    assert parts.weights == bm.learn(line, learner, steps=3000).weights


def test_a_state_that_was_never_met_has_no_value_and_no_action():
    walk = bm.from_simulator(
        lambda rng: 0, lambda s, a, rng: (min(s + a, 3), 5.0, False), [0, 1], discount=0.9
    )
    run = bm.learn(walk, steps=500)
    for ask in run.value, run.action:
        with pytest.raises(bm.ModelError, match="never met the state 30"):
            ask(30)
    assert run.policy.with_fallback(1).action(30) == 1
    assert bm.evaluate(walk.replace(start=30), run, episodes=1).start_value == pytest.approx(50)
    island = bm.from_arrays(np.eye(2)[None], [[5], [5]], action_axis=0, discount=0.9, start=0)
    run = bm.learn(island, steps=500)
    assert np.isnan([run.value(1), run.q(1, 0)]).all()


def test_what_is_not_a_state_gets_no_action_from_features():
    run = bm.learn(bm.problems.grid_4x3(), bm.QLearning(features=lambda s, a: {(s, a): 1}), steps=9)
    with pytest.raises(bm.ModelError, match="Unknown state 'banana'"):
        run.action("banana")


def test_an_infeasible_state_is_worth_minus_infinity():
    def outcomes(state, action):
        return [(1, action, -np.inf if state == "pit" else 1)]

    for settings in {"discount": 0.9}, {"horizon": 3}:
        cave = bm.from_function(outcomes, start="ledge", actions=["ledge", "pit"], **settings)
        run = bm.learn(cave, steps=20_000, points=1)
        assert (run.value("pit"), run.action("ledge"), run.gap) == (-np.inf, "ledge", 0)
        assert run.to_frame()["value"].min() == run.values.min() == -np.inf


class Market(gym.Env):
    """Stall n pays n, and each is open half the time. Stall 0 always is."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, stalls):
        self.action_space = gym.spaces.Discrete(stalls)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, self.opening()

    def opening(self):
        self.open = np.append(True, self.np_random.random(self.action_space.n - 1) < 0.5)
        return {"action_mask": self.open}

    def step(self, action):
        assert self.open[action]
        return 0, action, False, False, self.opening()


@pytest.mark.parametrize("stalls", [4, 24])
def test_a_mask_that_changes_between_visits_is_obeyed_in_targets(stalls):
    market = bm.from_gymnasium(Market(stalls), discount=0.5, max_steps=50)
    run, mean_best = bm.learn(market, steps=20_000), stalls - 2 + 0.5 ** (stalls - 1)
    assert run.q(0, 1) == pytest.approx(1 + mean_best, rel=0.05)
    assert run.action(0, mask=np.arange(stalls) < 3) == 2
    assert bm.evaluate(market, run, episodes=20).score.estimate == pytest.approx(
        50 * mean_best, 0.05
    )


@pytest.mark.parametrize("discount", [0.9, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_a_given_epsilon_or_policy_is_not_stuck_in_a_trap(discount):
    def step(state, action, rng):
        stuck = state == "stuck" or rng.random() < 0.2
        return ("stuck", 0, False) if stuck else ("home", 1, True)

    swamp = bm.from_simulator(lambda rng: "home", step, ["go"], discount=discount)
    for learner, policy in (bm.QLearning(epsilon=0.1), None), (bm.TD(), lambda state: "go"):
        run = bm.learn(swamp, learner, policy=policy, steps=60_000)
        assert run.episodes > 20
        assert run.value("home") == pytest.approx(0.8, abs=0.3)


@pytest.mark.parametrize("name", ["bais", "nonsense"])
def test_a_misspelt_initial_weight_is_refused(name):
    learner = bm.QLearning(features=lambda s, a: {"bias": 1, "size": s}, initial={name: 1})
    still = bm.from_simulator(lambda rng: 0, lambda *_: (0, 1, True), [0], discount=1)
    with pytest.raises(bm.ModelError, match=f"Unknown feature '{name}'"):
        bm.learn(still, learner, steps=1)


@pytest.mark.parametrize("learner", each_of(bm.QLearning(), bm.ModelBased(), common=1))
def test_a_log_with_no_column_for_endings_is_learned_as_its_model_is(learner):
    rows = {"state": [1, 2, 1, 1, 2] * 300, "action": ["on", "on", "stay", "on", "on"] * 300}
    rows |= {"next_state": [2, 3, 1, 2, 3] * 300, "reward": [-1, 10, -1, -1, 10] * 300}
    log = bm.from_log(rows, discount=0.9)
    assert bm.learn(log, learner).value(1) == pytest.approx(8, abs=0.1)
