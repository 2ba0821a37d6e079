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
