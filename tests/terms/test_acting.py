"""Measures and durations where something acts: simulating, evaluating and learning."""

import numpy as np
import pytest
from terms.naive_terms import ACTIONS, NAMES, STATES, model_of, random_rules, worth

import bellmark as bm


def simulator_of(rules, **settings):
    table = rules.tolist()

    def step(state, action, rng):
        rows, draw = table[state][action], rng.random()
        _, to, reward, lost, days, ends = rows[
            (draw > rows[0][0]) + (draw > rows[0][0] + rows[1][0])
        ]
        return int(to), (reward, lost, days), ends > 0

    return bm.from_simulator(lambda rng: 0, step, range(ACTIONS), measures=NAMES, **settings)


def test_a_simulated_log_has_each_outcomes_own_measures():
    rules, objective = random_rules(0, 0.1), {"discount": 0.9, "duration": "days"}
    real = {
        (state, action, *row[1:5])
        for state, offered in enumerate(rules.tolist())
        for action, rows in enumerate(offered)
        for row in rows
    }
    simulators = [simulator_of(rules, **objective, compile=wish) for wish in (False, True)]
    frames = [
        bm.simulate(each, steps=3000).to_frame()
        for each in (model_of(rules, **objective), *simulators)
    ]
    for frame in frames:
        assert set(frame.select("state", "action", "next_state", "reward", *NAMES).rows()) <= real
    assert frames[1].equals(frames[2])


@pytest.mark.parametrize("paid", [1, (1, 2), (1, np.nan, 1), (1, 0, -1), (1, "2", 1)])
@pytest.mark.parametrize("compile", [False, True])
def test_a_simulators_faulty_measures_are_named(paid, compile):
    given = {"measures": ["lost"], "duration": "days", "average": True, "compile": compile}
    functions = lambda _: 0, lambda state, *_: (1 - state, paid, False)
    with pytest.raises(bm.ModelError, match=r"\(reward, lost, days\)|cannot be compiled"):
        bm.simulate(bm.from_simulator(*functions, [0], **given), steps=5)


@pytest.mark.parametrize(
    "objective",
    [
        {"discount": 0.9},
        {"discount": 1},
        {"horizon": 3},
        {"discount": 0.9, "duration": "days"},
        {"average": True, "duration": "days", "minimize": True},
    ],
    ids=str,
)
def test_intervals_on_a_simulator_hold_the_exact_measures_and_are_tight(objective):
    rules = random_rules(1, 0 if "average" in objective else 0.1)
    right = worth(rules, np.full((STATES, ACTIONS), 0.5), **objective)[0]
    simulator, episodes = simulator_of(rules, **objective), 20 if "average" in objective else 16_000
    found = bm.evaluate(simulator, "random", episodes=episodes)
    for interval, exact in zip([found.interval, *found.measures.values()], right, strict=True):
        width = interval.high - interval.low
        assert abs(interval.estimate - exact) <= 0.75 * width + 1e-12 < 0.1 * abs(exact) + 0.05


def test_very_short_steps_are_played_until_the_discount_has_run_its_course():
    def step(state, action, rng):
        return state, (1, 0.01), False

    simulator = bm.from_simulator(lambda rng: 0, step, [0], duration="days", discount=0.5)
    found = bm.evaluate(simulator, lambda state: 0, episodes=2)
    assert found.interval.low == pytest.approx(1 / (1 - 0.5**0.01))


def jobs(unit, **objective):
    """A quick job pays 2 a unit of time. A slow one pays more a step, and may take no time."""

    def outcomes(state, job):
        slow = [(0.5, 1 - state, (5, 20 * unit)), (0.5, state, (5, 0))]
        return [(1, 1 - state, (2, unit))] if job == "quick" else slow

    return bm.from_function(outcomes, actions=["slow", "quick"], start=0, duration="t", **objective)


def with_marks(*learners):
    """Each kind of learner is compiled anew for steps that take time."""
    slow = pytest.mark.exhaustive
    return [learners[0], *(pytest.param(each, marks=slow) for each in learners[1:])]


@pytest.mark.parametrize(
    "learner",
    with_marks(bm.QLearning(), bm.QLearning(lam=0.9), bm.DynaQ(), bm.ModelBased()),
    ids=repr,
)
def test_learners_discount_by_the_time_taken_in_any_unit(learner):
    for unit in 0.01, 100:
        run = bm.learn(jobs(unit, discount=0.99 ** (1 / unit)), learner, steps=200_000)
        assert run.value(0) == pytest.approx(2 / (1 - 0.99), rel=0.02)
        assert (run.action(0), run.gap) == ("quick", pytest.approx(0, abs=1e-9))


@pytest.mark.parametrize("learner", with_marks(bm.RLearning(), bm.ModelBased()), ids=repr)
def test_the_learned_gain_is_for_a_unit_of_time(learner):
    for unit in 0.01, 100:
        run = bm.learn(jobs(unit, average=True), learner, steps=100_000)
        assert (run.action(0), run.gain) == ("quick", pytest.approx(2 / unit, rel=0.02))


@pytest.mark.exhaustive
def test_a_network_is_not_judged_on_a_few_very_short_steps():
    run = bm.learn(jobs(0.01, discount=0.99**100), bm.PQN(), steps=60_000)
    assert run.gap == pytest.approx(0, abs=1e-9)
