import random
from functools import partial

import gymnasium as gym
import pytest
from studies_support import corridor

import bellmark as bm


def corridor_model():
    def outcomes(place, action):
        for chance, move in (0.8, action), (0.2, -action):
            yield chance, max(0, place + move), place + move == 5, place + move == 5

    return bm.from_function(outcomes, start=0, actions=[-1, 1], discount=0.9)


def test_a_model_is_evaluated_exactly():
    forest = bm.problems.forest(discount=0.9)
    found = bm.evaluate(forest, bm.solve(forest))
    assert found.values == pytest.approx([26.244, 29.484, 33.484])
    assert found.gap == pytest.approx(0, abs=1e-6)


def test_rollout_intervals_cover_the_exact_value():
    truth = bm.evaluate(corridor_model(), lambda place: 1).start_value
    found = [bm.evaluate(corridor(), lambda place: 1, episodes=40, seed=s) for s in range(60)]
    assert 52 <= sum(truth in each.interval for each in found) < 60
    assert (found[0].success_rate, found[0].score.estimate, found[0].capped) == (1, 1, 0)


def test_a_seed_fixes_the_rollouts():
    first, again, other = (bm.evaluate(corridor(), lambda place: 1, seed=s) for s in (1, 1, 2))
    assert first.interval == again.interval != other.interval


def test_episodes_that_reach_the_step_cap_are_counted_and_are_not_wins():
    found = bm.evaluate(corridor(max_steps=4), lambda place: 1, episodes=10)
    assert (found.step_cap, found.capped, found.success_rate) == (4, 10, 0)
    assert "10 cut off" in repr(found)
    assert found.to_frame()["step_cap"].to_list() == [4]


@pytest.mark.parametrize(
    ("objective", "value", "capped"),
    [({"discount": 0.9}, 20, 2), ({"average": True}, 2, 2), ({"horizon": 7}, 14, 0)],
)
def test_an_endless_simulator_is_worth_its_closed_form(objective, value, capped):
    steady = bm.from_simulator(lambda rng: 0, lambda s, a, rng: (0, 2, False), ["go"], **objective)
    found = bm.evaluate(steady, {0: "go"}, episodes=2)
    assert found.start_value == pytest.approx(value)
    assert (found.capped, found.success_rate) == (capped, None)


def test_a_log_is_evaluated_off_policy():
    model = corridor_model()
    log = bm.simulate(corridor(max_steps=1000), episodes=400)
    found = bm.evaluate(log, lambda place: 1)
    assert found.start_value == pytest.approx(bm.evaluate(model, lambda p: 1).start_value, abs=0.03)
    assert found.interval.low < found.start_value < found.interval.high


def bet(chance, noise=0.0):
    def step(state, action, rng):
        return 1, -1000 if rng.random() < chance else 2 + noise * rng.random(), True

    return bm.from_simulator(lambda rng: 0, step, ["go"], discount=1)


@pytest.mark.parametrize(("chance", "noise"), [(0.005, 0), (0.02, 0.01)])
def test_an_interval_allows_for_a_rare_loss(chance, noise):
    found = [bm.evaluate(bet(chance, noise), {0: "go"}, episodes=200, seed=s) for s in range(60)]
    assert sum(2 - 1002 * chance in each.interval for each in found) >= 56


def test_short_episodes_are_played_often_enough_to_show_a_rare_loss():
    found = [bm.evaluate(bet(0.002, noise=1), {0: "go"}, seed=seed).interval for seed in range(5)]
    assert sum(2.5 - 1002.5 * 0.002 in each for each in found) >= 4


def test_episodes_that_are_all_alike_bound_only_a_problem_with_no_chance_in_it():
    looked_further = bm.evaluate(bet(0.0005), {0: "go"})
    assert looked_further.episodes > 200
    assert 1 < looked_further.start_value < 1.9
    sure = bm.from_simulator(lambda rng: 0, lambda *_: (0, 2, True), ["go"], discount=1)
    assert bm.evaluate(sure, {0: "go"}).interval == bm.Interval(2, 2, 2)


def test_a_total_is_not_cut_short_at_discount_one():
    road = bm.from_simulator(
        lambda rng: 0, lambda s, a, rng: (s + a, -1, s == 12_000), [0, 1], discount=1
    )
    assert bm.evaluate(road, lambda place: 1, episodes=1).start_value == -12_001
    assert bm.evaluate(road, lambda place: 0, episodes=2).interval.low == float("-inf")


def test_a_problems_own_time_limit_is_not_our_step_cap():
    for car in bm.problems.mountain_car(), bm.from_gymnasium("MountainCar-v0", discount=1):
        assert bm.evaluate(car, lambda state: 1, episodes=2).capped == 0
        assert bm.evaluate(car.replace(max_steps=50), lambda state: 1, episodes=2).capped == 2


def test_an_improvement_on_a_model_is_exact_and_a_saving_counts_as_one():
    machine = bm.problems.machine_replacement()
    best, chance = bm.solve(machine), bm.evaluate(machine, "random")
    found = bm.evaluate(machine, best, against="random")
    assert found.improvement.low == found.improvement.high == pytest.approx(chance.gap)
    assert found.baseline == chance.interval
    assert "Improvement" in str(bm.summarize(found))


def stall(**settings):
    """Trade is far noisier than the 0.1 that `raise` saves on half the days."""

    def step(day, action, rng):
        return day + 1, rng.normal(0, 10) - 0.2 * (action == "raise") * (rng.random() < 0.5), False

    return bm.from_simulator(lambda rng: 0, step, ["hold", "raise"], horizon=5, **settings)


@pytest.mark.parametrize(("minimize", "truth"), [(False, -0.5), (True, 0.5)])
def test_common_random_numbers_show_a_small_improvement(minimize, truth):
    problem = stall(minimize=minimize)
    found = [
        bm.evaluate(problem, lambda day: "raise", against=lambda day: "hold", episodes=400, seed=s)
        for s in range(3)
    ]
    for each in found:
        assert truth in each.improvement
        assert (
            each.improvement.high - each.improvement.low
            < 0.5
            < each.interval.high - each.start_value
        )


def test_paired_intervals_cover_the_exact_improvement():
    truth = bm.evaluate(corridor_model(), lambda place: 1, against="random").improvement.estimate
    found = [
        bm.evaluate(corridor(), lambda place: 1, against="random", episodes=30, seed=seed)
        for seed in range(60)
    ]
    errors = [
        abs(each.improvement.estimate - truth) / (each.improvement.high - each.improvement.low)
        for each in found
    ]
    assert sum(truth in each.improvement for each in found) >= 55
    assert sum(error < 0.125 for error in errors) < 40  # it is not many times too wide


def test_a_time_limit_does_not_cut_a_discounted_value():
    truth = bm.evaluate(corridor_model(), lambda place: 1).start_value
    found = bm.evaluate(corridor(max_steps=4), lambda place: 1, episodes=200)
    assert truth in found.interval
    assert (found.start_value, found.score.estimate) == (pytest.approx(truth, rel=0.05), 0)


class Steady(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, ends, risk=lambda env: 0):
        self.ends, self.risk = ends, risk

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        over = self.age == 5
        return 0, 1.0 - self.risk(self), over and self.ends, over and not self.ends, {}


def test_what_cannot_be_played_past_its_limit_goes_on_as_it_began():
    prices = [1.0] * 5
    series = bm.from_simulator(
        lambda rng: 0, lambda day, *_: (day + 1, prices[day], False), [0], discount=0.9, max_steps=5
    )
    for problem in series, bm.from_gymnasium(Steady(ends=False), discount=0.9):
        found = bm.evaluate(problem, lambda state: 0, episodes=3).interval
        assert (found.estimate, found.low) == pytest.approx((10, 10 * (1 - 0.9**5)))


def test_an_environment_that_draws_nothing_has_an_exact_value():
    def interval(env):
        return bm.evaluate(bm.from_gymnasium(env, discount=1), lambda state: 0, episodes=5).interval

    assert interval(Steady(ends=True)) == bm.Interval(5, 5, 5)
    assert interval(gym.wrappers.TransformReward(Steady(ends=True), lambda r: 2 * r)).low == 10

    def unlucky(source, env):
        return source(env).random() < 1e-9

    private = random.Random(0)
    for source in lambda env: env.np_random, lambda env: private, lambda env: random:
        risky = Steady(True, partial(unlucky, source))
        assert interval(risky).low == float("-inf")


@pytest.mark.exhaustive
def test_the_long_run_waits_for_a_slow_passage():
    def step(broken, action, rng):
        return int(broken or rng.random() < 1e-4), 1 - broken, False

    machine = bm.from_simulator(lambda rng: 0, step, [0], average=True, compile=True)
    found = bm.evaluate(machine, bm.learn(machine, bm.RLearning(), steps=100_000), episodes=20)
    assert 0 in found.interval
    assert found.interval.high < 0.2
